"""Landmarks: what one or more passes learnt of a tree, in a form that can be fused without its sightings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.arrays import Columns, Floats, Mask
from edge.inference.model_folder import Label
from edge.inference.season import holds_against

GPS_MEMORY_S = 60.0  # a receiver's error is mostly new after this long
GPS_SHARED = 0.5  # the share of its variance that passes never average away: multipath, the datum, the mount
RADIUS_95 = 2.45  # standard deviations that hold 95% of a round two-dimensional error
VISIT_S = 3600.0  # sightings of a tree with no such pause between them are of one state of its health
FRAME_BITS = 52  # the whole numbers that a float holds exactly

FEWEST_VIEWS = 3  # any two rays may meet by chance
VAGUEST_M = 2.3  # standard error, apart from the GPS's, past which a tree of three views is not on the map
VAGUEST_OFTEN_SEEN_M = 4.0  # more views leave no doubt that it is there, so the limit rises with them to this
ROUGH_FIXES = 2.0  # where the GPS is poor, a much-seen tree may be this many times as vague as its fixes,
VAGUEST_ROUGH_M = 10.0  # up to this
LEAST_SUPPORT = 0.25  # mean score over the frames that should have shown the tree, a miss counting as zero
PAIR_SUPPORT = 0.5  # the same for a tree that had only two such frames


@dataclass
class Landmarks(Columns):
    """All fields are floats, with NaN for unknown. The log stores them in this order, which is fixed."""

    landmark: Floats
    """The id of its earliest sighting."""
    latitude: Floats
    longitude: Floats
    variance_east: Floats
    variance_north: Floats
    covariance: Floats
    """The two variances and the covariance are of the triangulation alone, in square metres."""
    gps_variance: Floats
    top_altitude_m: Floats
    height_m: Floats
    crown_m: Floats
    size_weight: Floats
    """The weight of the three sizes above, when they are averaged with another pass's."""
    views: Floats
    support: Floats
    """The sum of its sightings' scores."""
    chances: Floats
    """Frames that should have shown it."""
    fewest_views: Floats
    """The views that it needs to be confirmed. Infinite for a lone box, since those meet by chance."""
    passes: Floats
    first_seen_s: Floats
    last_seen_s: Floats
    utc: Floats
    survey: Floats
    clock_s: Floats
    frame: Floats
    """The survey, clock and frame are those of its latest sighting."""
    frame_bits: Floats
    """Bit k: it was seen k frames before that. Two things seen in one frame are not one tree."""
    photo: Floats
    """The sighting with its best photo."""
    photo_quality: Floats
    votes: Floats
    """(N, K): each label's probability, summed over views by their weight."""

    @classmethod
    def unknown(cls, count: int, labels: int) -> "Landmarks":
        """With every field NaN, to be filled in."""
        return cls.from_matrix(np.full((count, SCALARS + labels), np.nan))

    def matrix(self) -> Floats:
        return np.column_stack(list(vars(self).values()))

    @classmethod
    def from_matrix(cls, matrix: Floats) -> "Landmarks":
        return cls(*matrix[:, :SCALARS].T, matrix[:, SCALARS:])  # type: ignore[call-arg]

    @property
    def positions(self) -> Floats:
        return np.column_stack([self.latitude, self.longitude])

    @property
    def spread(self) -> Floats:
        """(N, 2, 2): the triangulation's covariance matrices."""
        terms = [self.variance_east, self.covariance, self.covariance, self.variance_north]
        return np.column_stack(terms).reshape(-1, 2, 2)

    @property
    def worst_variance(self) -> Floats:
        """Along the direction that is least known."""
        mean = (self.variance_east + self.variance_north) / 2
        worst: Floats = mean + np.hypot(self.variance_east - mean, self.covariance)
        return worst

    @property
    def error_m(self) -> Floats:
        error: Floats = RADIUS_95 * np.sqrt(self.worst_variance + self.gps_variance)
        return error

    @property
    def confirmed(self) -> Mask:
        support = np.where(self.views >= FEWEST_VIEWS, LEAST_SUPPORT, PAIR_SUPPORT)
        rough_m = np.minimum(ROUGH_FIXES * np.sqrt(self.gps_variance), VAGUEST_ROUGH_M)
        by_views_m = np.clip(VAGUEST_M * self.views / FEWEST_VIEWS, VAGUEST_M, VAGUEST_OFTEN_SEEN_M)
        vaguest_m = np.fmax(by_views_m, rough_m * (self.views > FEWEST_VIEWS))
        confirmed: Mask = (
            (self.views >= self.fewest_views)
            & (self.support >= support * self.chances)
            & (self.worst_variance <= vaguest_m**2)
        )
        return confirmed


SCALARS = len(Landmarks.__annotations__) - 1


def same_pass(a: Landmarks, b: Landmarks) -> Mask:
    close: Mask = (a.survey == b.survey) & (abs(a.clock_s - b.clock_s) < GPS_MEMORY_S / 6)
    return close


def shared_frames(a: Landmarks, b: Landmarks) -> Floats:
    """How many recent frames saw both."""
    first, second = _aligned_bits(a, b)
    # A Jetson's ONNX Runtime needs NumPy 1, which cannot count bits.
    shared: Floats = np.unpackbits((first & second)[:, None].view(np.uint8), axis=1).sum(1, float)
    return shared


def _aligned_bits(a: Landmarks, b: Landmarks) -> tuple[Floats, Floats]:
    """Both sides' `frame_bits`, counted back from the later one's last frame."""
    latest = np.where(
        a.survey == b.survey, np.maximum(a.frame, b.frame), np.where(a.survey > b.survey, a.frame, b.frame)
    )
    survey = np.maximum(a.survey, b.survey)

    def aligned(each: Landmarks) -> Floats:
        lag = np.where(each.survey == survey, np.minimum(latest - each.frame, FRAME_BITS), FRAME_BITS)
        bits: Floats = (each.frame_bits.astype(np.int64) << lag.astype(np.int64)) & (2**FRAME_BITS - 1)
        return bits

    return aligned(a), aligned(b)


def _current_appearance(
    these: Landmarks, others: Landmarks, labels: Sequence[Label]
) -> tuple[Floats, Floats]:
    """Votes and photo quality, or zero if a later visit has its own: last month must not outvote today.

    But a visit out of the leaf-on season gives way to a grade from any other.
    """
    outdated = others.last_seen_s - these.last_seen_s > VISIT_S
    if (apart := abs(others.first_seen_s - these.first_seen_s) > VISIT_S).any():
        outdated &= ~holds_against(these.votes, others.votes, labels)
        outdated |= apart & holds_against(others.votes, these.votes, labels)
    votes = these.votes * ~(outdated & others.votes.any(1))[:, None]
    return votes, these.photo_quality * ~(outdated & (others.photo_quality > 0))


def fused(
    a: Landmarks, b: Landmarks, b_from_a_m: Floats, labels: Sequence[Label]
) -> tuple[Landmarks, Floats]:
    """Fuses each pair. Returns them still at `a`'s position, and the step east and north to the new one."""
    together = same_pass(a, b)
    # Within one pass, or with a lone box, none of the GPS's error averages away.
    shared = np.where(together | (a.passes * b.passes == 0), 1.0, GPS_SHARED)
    covariance_a, covariance_b = (
        each.spread + ((1 - shared) * each.gps_variance)[:, None, None] * np.eye(2) for each in (a, b)
    )
    gain = covariance_a @ np.linalg.inv(covariance_a + covariance_b)
    keep = np.eye(2) - gain
    spread = keep @ a.spread @ keep.swapaxes(1, 2) + gain @ b.spread @ gain.swapaxes(1, 2)
    share = gain.trace(axis1=1, axis2=2) / 2
    gps_a, gps_b = (1 - share) * np.sqrt(a.gps_variance), share * np.sqrt(b.gps_variance)
    b_later = (b.survey > a.survey) | ((b.survey == a.survey) & (b.frame > a.frame))
    fewest_views = np.minimum(a.fewest_views, b.fewest_views)  # 1 for an orthomosaic's tree, which stays sure
    votes_a, quality_a = _current_appearance(a, b, labels)
    votes_b, quality_b = _current_appearance(b, a, labels)
    b_better, bits = quality_b > quality_a, _aligned_bits(a, b)

    def size(of_a: Floats, of_b: Floats) -> Floats:
        mean = (of_a * a.size_weight + of_b * b.size_weight) / (a.size_weight + b.size_weight)
        return np.where(np.isnan(mean), np.fmax(of_a, of_b), mean)

    both = Landmarks(
        landmark=np.minimum(a.landmark, b.landmark),
        latitude=a.latitude,
        longitude=a.longitude,
        variance_east=spread[:, 0, 0],
        variance_north=spread[:, 1, 1],
        covariance=spread[:, 0, 1],
        gps_variance=gps_a**2 + gps_b**2 + 2 * shared * gps_a * gps_b,
        top_altitude_m=size(a.top_altitude_m, b.top_altitude_m),
        height_m=size(a.height_m, b.height_m),
        crown_m=size(a.crown_m, b.crown_m),
        size_weight=a.size_weight + b.size_weight,
        views=a.views + b.views,
        support=a.support + b.support,
        chances=np.where(
            together, np.maximum(np.maximum(a.chances, b.chances), a.views + b.views), a.chances + b.chances
        ),
        fewest_views=fewest_views,
        passes=np.where(together, np.maximum(a.passes, b.passes), a.passes + b.passes),
        first_seen_s=np.fmin(a.first_seen_s, b.first_seen_s),
        last_seen_s=np.fmax(a.last_seen_s, b.last_seen_s),
        utc=np.minimum(a.utc, b.utc),
        survey=np.maximum(a.survey, b.survey),
        clock_s=np.where(b_later, b.clock_s, a.clock_s),
        frame=np.where(b_later, b.frame, a.frame),
        frame_bits=(bits[0] | bits[1]).astype(float),
        photo=np.where(b_better, b.photo, a.photo),
        photo_quality=np.maximum(quality_a, quality_b),
        votes=votes_a + votes_b,
    )
    return both, (gain @ b_from_a_m[..., None])[..., 0]
