"""Noise models: how far the logged poses of a drone, a vehicle or a sensor of bearings can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import radians

import numpy as np

from edge.arrays import Floats, Ints

GPS_ERROR_M = 1.0  # standard error of a fix that states none: an uncorrected receiver on a street
SURE_SCORE = 0.5  # a detector's own threshold
ROUGHEST = 6.0  # times the usual: a heading from a slow, noisy track, or a camera in the hand
GLITCH_SIGMAS, MOST_GLITCHES = 4.5, 3  # in one window
USUAL_ROUGHNESS = 0.75  # what an adjustment shows of errors that are as assumed, since it also smooths them

SHUTTER_JITTER_M = 0.05  # even an exact fix is not taken exactly at the exposure

MEDIAN_SIGMAS = 0.6745  # the median size of a standard normal error
NOISE_SCALES = (0.6, 2.5)  # the range within which the sightings' measured noise is believed
PERSISTENT = 0.35  # the correlation of consecutive errors of size from which they count as one error
PERSISTENCE_VIEWS = 6  # the fit to a shorter track absorbs whatever its errors have in common
SIZE_BIAS_SIGMA, MOST_SIZE_BIAS = 0.1, 0.3  # before it is measured, and the most that is believed
SIZE_BIAS_MEMORY = 0.95  # the share of its evidence that lasts from one adjustment to the next
SIZE_DISCOUNT = 0.5  # for errors that persist
RANGE_SLACKS = (0.05, 0.12)  # for errors that do not and that do: boxes far down a row mislead


@dataclass(frozen=True)
class GaussMarkov:
    """The error of one term of a pose: first-order Gauss-Markov drift, plus white noise in every frame."""

    drift: float
    """The standard deviation of the slow part."""
    correlation_s: float
    jitter: float
    """The standard deviation of the white noise."""

    def covariance(self, clock_s: Floats) -> Floats:
        together = np.exp(-abs(clock_s[:, None] - clock_s) / self.correlation_s)
        covariance: Floats = self.drift**2 * together + self.jitter**2 * np.eye(len(clock_s))
        return covariance

    def measured(self, errors: Floats, clock_s: Floats, usual: "GaussMarkov") -> "GaussMarkov":
        """This model, scaled towards the size of the given errors (one a frame), but never below `usual`."""
        correlation = np.exp(-np.diff(clock_s) / self.correlation_s)
        apart = correlation < 1
        if apart.sum() < 4:
            return self
        expected2 = self.drift**2 * (1 - correlation**2) + 2 * self.jitter**2
        steps2 = (errors[1:] - correlation * errors[:-1]) ** 2 / expected2
        factor = self.drift / usual.drift * np.sqrt(np.minimum(steps2[apart], 9).mean()) / USUAL_ROUGHNESS
        factor = float(np.clip(np.sqrt(factor * self.drift / usual.drift), 1, ROUGHEST))
        return replace(usual, drift=factor * usual.drift, jitter=factor * usual.jitter)


def pose_information(pose_noise: Sequence[GaussMarkov], clock_s: Floats, errors: Floats) -> Floats:
    """The information matrix of a window's pose errors, ordered by frame and then by term.

    A frame whose `errors` are far from what its neighbours' predict is a glitch, and gets almost no weight.
    """
    covariance = np.array([noise.covariance(clock_s) for noise in pose_noise])
    inverse, frame = np.linalg.inv(covariance), np.arange(len(clock_s))
    for _ in range(MOST_GLITCHES):
        precision = inverse[:, frame, frame]
        unexplained = (inverse @ errors.T[..., None])[..., 0] / precision
        surprise = unexplained**2 * precision
        worst = surprise.max(0).argmax()
        if surprise[:, worst].max() < GLITCH_SIGMAS**2:
            break
        covariance[:, worst, worst] += (10 * unexplained[:, worst]) ** 2
        inverse = np.linalg.inv(covariance)
    information = np.zeros((len(clock_s) * len(pose_noise),) * 2)
    for axis, block in enumerate(inverse):
        information[axis :: len(pose_noise), axis :: len(pose_noise)] = block
    return information


@dataclass(frozen=True)
class BoxNoise:
    """How rough a survey's sightings are, as measured while it goes."""

    scale: float = 1.0
    """Times the usual noise."""
    street_boxes: bool = False
    persistence: float = 1.0
    """How far a street box's errors repeat from frame to frame, from 0 to 1. Errors that do never average
    away: a detector that draws a near tree too small and a far one too large stretches its range."""
    size_bias_evidence: tuple[float, float] = (0.0, 0.0)
    """The information-weighted sum of the measurements of `size_bias`, and their total information."""

    @property
    def size_bias(self) -> float:
        """A street tree's box is too large in proportion to its range raised to this power."""
        weighted, information = self.size_bias_evidence
        return min(max(weighted / (information + SIZE_BIAS_SIGMA**-2), -MOST_SIZE_BIAS), MOST_SIZE_BIAS)

    def with_size_bias_step(self, step: float, information: float) -> "BoxNoise":
        """Takes an adjustment's measurement of how far `size_bias` is out."""
        new = (self.size_bias + step) * information, information
        weighted, information = (SIZE_BIAS_MEMORY * np.array(self.size_bias_evidence) + new).tolist()
        return replace(self, size_bias_evidence=(weighted, information))

    @property
    def size_discount(self) -> float:
        """The share of an error in a box's size that is ignored."""
        return SIZE_DISCOUNT * self.persistence if self.street_boxes else 0.0

    @property
    def range_slack(self) -> float:
        """The share of a track's range that is added to its uncertainty each frame."""
        return float(np.interp(self.persistence, (0, 1), RANGE_SLACKS)) if self.street_boxes else 0.0

    def measured(self, error: Floats, track: Ints, fitted_views: float) -> "BoxNoise":
        """Moved towards what an adjustment left. `error` is (N, 4), in time order, and 0 where unknown.

        Fitting a track absorbs the errors of about `fitted_views` sightings.
        """
        views = np.bincount(track)[track]
        sizes = (abs(error) / np.sqrt(np.maximum(1 - fitted_views / views, 0.1))[:, None])[views >= 3]
        sizes = np.sort(sizes[sizes > 0])
        if not len(sizes):
            return self
        scale = self.scale * (sizes[len(sizes) // 2] / MEDIAN_SIGMAS) ** _pace(len(sizes))
        long = views >= PERSISTENCE_VIEWS
        persistence = self._measured_persistence(error[long], track[long]) if self.street_boxes else 1.0
        return replace(self, scale=float(np.clip(scale, *NOISE_SCALES)), persistence=persistence)

    def _measured_persistence(self, error: Floats, track: Ints) -> float:
        order = np.argsort(track, kind="stable")
        one, opposite = np.hsplit(error[order], 2)
        size = np.where(one * opposite == 0, 0, one + opposite).clip(-3, 3)
        paired = (np.diff(track[order]) == 0)[:, None] & (size[1:] * size[:-1] != 0)
        before, after = size[:-1][paired], size[1:][paired]
        correlation = 2 * (before @ after) / (before @ before + after @ after + 1e-9)
        change = np.clip(correlation / PERSISTENT, 0, 1) - self.persistence
        return float(self.persistence + _pace(len(before)) * change)


def _pace(errors: int) -> float:
    """The share of the way that an estimate moves towards a measurement from so many errors."""
    return 0.5 * errors / (errors + 30)


@dataclass(frozen=True)
class Sensor:
    """The mapper's settings for one kind of survey."""

    name: str
    tilt_rad: GaussMarkov
    yaw_rad: GaussMarkov
    position_m: GaussMarkov | None
    """None where positions are left alone: on a street, boxes that may move the track make it diverge."""
    mount_tilt_rad: float
    mount_yaw_rad: float
    """How far the mount or compass may be off before the survey says otherwise."""
    window: int
    """Frames adjusted together: the whole time that a tree is in view, and some either side."""
    stride: int
    """Frames between adjustments."""
    patience_m: float
    """Travel without a sighting before a track ends: the length of a parked lorry."""
    association_rounds: int
    """Rounds of matching and turning the frame to fit. A closed canopy needs a second look."""
    reassociations: int
    """Rounds of pairing a window's sightings again. From the air, ranges are known from the first box on."""
    trees_per_m2: float
    """The density of trees not yet mapped, against which a revisit's join is weighed."""

    @property
    def pose_noise(self) -> list[GaussMarkov]:
        """For each term of a frame's correction: turns about east, north and up, then shifts along them."""
        return [self.tilt_rad, self.tilt_rad, self.yaw_rad, *self.position_noise(None)]

    def position_noise(self, accuracy_m: float | None) -> list[GaussMarkov]:
        """For east, north and up, scaled to the accuracy that the receiver states, if it states one."""
        if self.position_m is None:
            return []
        usual, drift = self.position_m, accuracy_m or self.position_m.drift
        jitter = max(usual.jitter * drift / usual.drift, SHUTTER_JITTER_M)
        return [GaussMarkov(drift, usual.correlation_s, jitter)] * 3


AERIAL = Sensor(
    name="aerial",
    tilt_rad=GaussMarkov(radians(0.3), 20.0, radians(0.4)),
    yaw_rad=GaussMarkov(radians(2.0), 20.0, radians(0.6)),
    position_m=GaussMarkov(0.8, 60.0, 0.2),
    mount_tilt_rad=radians(1.0),
    mount_yaw_rad=radians(6.0),
    window=14,
    stride=4,
    patience_m=0.0,
    association_rounds=2,
    reassociations=0,
    trees_per_m2=0.004,
)
STREET = Sensor(
    name="street",
    tilt_rad=GaussMarkov(radians(0.7), 1.5, radians(0.1)),
    yaw_rad=GaussMarkov(radians(0.8), 3.0, radians(0.15)),
    position_m=None,
    mount_tilt_rad=radians(2.0),
    mount_yaw_rad=radians(6.0),
    window=56,
    stride=20,
    patience_m=20.0,
    association_rounds=1,
    reassociations=2,
    trees_per_m2=0.0004,
)
BEARINGS = Sensor(
    name="bearings",
    tilt_rad=GaussMarkov(radians(0.01), 1.0, radians(0.01)),
    yaw_rad=GaussMarkov(radians(0.7), 3.0, radians(0.1)),
    position_m=None,
    mount_tilt_rad=radians(0.01),
    mount_yaw_rad=radians(3.0),
    window=56,
    stride=14,
    patience_m=20.0,
    association_rounds=1,
    reassociations=1,
    trees_per_m2=0.002,
)
SENSORS = {sensor.name: sensor for sensor in (AERIAL, STREET, BEARINGS)}
