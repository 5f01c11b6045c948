"""Bundle adjustment: the poses and calibration that best fit the tie points and the logged poses.

A tie point is a feature of one frame, its anchor, that was found again in earlier frames. Its only unknown is
its inverse depth along the anchor's ray. That stays well behaved in a hover, where depth cannot be measured,
and makes the Schur complement a division.

Image points are in normalised coordinates (x/z and y/z) of the lens as it was stated.
"""

from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Columns, Floats, Ints, Mask
from edge.geometry.rotations import cross_matrices, from_rotation_vectors

# The calibration's terms, which all frames share.
LENS = slice(0, 6)  # see `corrected`
LAG = 6  # seconds by which a fix is older than its photo
MOUNT = slice(7, 10)  # the camera's turn from its logged attitude, in radians about its own axes
TERMS = 10
TERM_SIGMAS = np.array([0.03, 0.05, 0.02, 0.005, 0.01, 0.01, 0.4, 0.035, 0.035, 0.035])
LENS_LIMITS = 8 * TERM_SIGMAS[LENS]

OUTLIER_SIGMAS = 2.0  # where the Cauchy loss halves a weight
CORRELATED = 2.0  # wind and a rolling shutter move neighbouring points alike, so many count as fewer
INLIER_SIGMAS = 3.0  # an observation further off than this is not counted as support
YAW_SIGMA_RAD = 0.3  # a logged yaw matters only where nothing else gives one
HELD_SIGMAS = np.repeat([0.001, 0.05], 3)  # radians and metres by which a held frame may turn and shift
DEPTH_DAMPING = 1.0  # a step may change an inverse depth by about its usual value
DEPTH_RANGE = (0.1, 6.0)  # inverse depths, over the usual one
MEASURED_DEPTH = 0.1  # a depth whose standard error is a larger share than this counts as unknown
FROZEN = 1e12  # the information of a term that is not to move
SETTLED_M = 0.03  # a step that moves no frame's ground further than this is the last


@dataclass(frozen=True)
class Calibration:
    """A Gaussian belief about the terms that all frames share."""

    mean: Floats
    information: Floats

    @classmethod
    def assumed(cls, sigmas: Floats = TERM_SIGMAS) -> "Calibration":
        return cls(np.zeros(TERMS), np.diag(sigmas**-2))

    def towards(self, posterior: "Calibration", share: float) -> "Calibration":
        """With a share of what an adjustment taught: windows overlap, and must not count frames twice."""
        information = self.information + share * (posterior.information - self.information)
        pull = share * posterior.information @ (posterior.mean - self.mean)
        return Calibration(self.mean + np.linalg.solve(information, pull), information)


@dataclass
class Cameras(Columns):
    """Frames' present estimates, beside what was logged of them."""

    position_m: Floats
    world_from_camera: Floats
    drop_m: Floats
    """The height above the scene."""
    logged_m: Floats
    logged_rotation: Floats
    velocity_m_s: Floats
    sigma_m: Floats
    """(N, 3): of the logged position."""


@dataclass(frozen=True)
class TieObservations:
    """For A anchors, each with K partner frames and M tie points, padded."""

    anchor: Ints
    """(A,): rows of the Cameras."""
    partner: Ints
    """(A, K)."""
    in_anchor: Floats
    """(A, 2, M)."""
    in_partner: Floats
    """(A, K, 2, M)."""
    seen: Mask
    """(A, K, M)."""
    noise: Floats
    """(A,): an image point's standard error."""


@dataclass(frozen=True)
class Adjusted:
    cameras: Cameras
    terms: Floats
    support: Ints
    """(A, K): the observations that fit."""
    points_m: Floats
    """(A, M, 3): NaN where the point does not fit or has no parallax."""
    information: Floats
    """Of each frame's turn and shift, and then the calibration's terms."""

    def uncertainty(self) -> tuple[Calibration, Floats]:
        """The belief about the calibration, and the standard error of the ground under each frame."""
        covariance, count = np.linalg.inv(self.information), len(self.cameras)
        each = np.arange(count)
        own = covariance[:-TERMS, :-TERMS].reshape(count, 6, count, 6)[each, :, each]
        drop = self.cameras.drop_m
        east = own[:, 3, 3] - 2 * drop * own[:, 1, 3] + drop**2 * own[:, 1, 1]
        north = own[:, 4, 4] + 2 * drop * own[:, 0, 4] + drop**2 * own[:, 0, 0]
        turned = (drop / 2) ** 2 * own[:, 2, 2]
        belief = Calibration(self.terms, np.linalg.inv(covariance[-TERMS:, -TERMS:]))
        return belief, np.sqrt((east + north + turned) / 2)


def corrected(points: Floats, terms: Floats) -> Floats:
    """Image points of shape (..., 2, M), with the calibration's change to the lens.

    The terms are a scale, two of radial distortion, a stretch of the height (which is also what a rolling
    shutter does in forward flight), and a shift of the principal point.
    """
    radius2 = (points * points).sum(-2, keepdims=True)
    scale, second, fourth, stretch, right, down = terms[LENS]
    linear = np.array([[1 + scale], [1 + scale + stretch]])
    result: Floats = points * (linear + radius2 * (second + radius2 * fourth)) + np.array([[right], [down]])
    return result


def adjust(
    cameras: Cameras,
    held: Mask,
    observations: TieObservations,
    terms: Floats,
    belief: Calibration | None,
    tilt_sigma_rad: float,
    rounds: int,
) -> Adjusted | None:
    """Gauss-Newton from the present estimates. Returns None if it diverges.

    `held` frames are kept near those estimates, and not near their logged poses. Without a `belief`, the
    calibration's terms stay as they are.
    """
    start, ties = cameras, _TieEquations(observations, cameras, terms, free_lens=belief is not None)
    belief = belief or Calibration(terms, FROZEN * np.eye(TERMS))
    fitted_before = ties.fitting(cameras, terms).sum()
    for _ in range(rounds):
        system = ties.reduced(cameras, terms)
        _add_priors(system, cameras, start, held, terms, tilt_sigma_rad)
        information, gradient = system[:-1, :-1], system[:-1, -1]
        information[-TERMS:, -TERMS:] += belief.information
        gradient[-TERMS:] += belief.information @ (terms - belief.mean)
        step = -np.linalg.solve(information, gradient)  # every term has a prior, so it is never singular
        if not np.isfinite(step).all():
            return None
        ties.step(step)
        turn, shift = np.hsplit(step[:-TERMS].reshape(-1, 6), 2)
        rotations = from_rotation_vectors(turn) @ cameras.world_from_camera
        cameras = replace(cameras, position_m=cameras.position_m + shift, world_from_camera=rotations)
        terms = terms + step[-TERMS:]
        terms[LENS] = np.clip(terms[LENS], -LENS_LIMITS, LENS_LIMITS)
        if max(abs(shift).max(), abs(turn * cameras.drop_m[:, None]).max()) < SETTLED_M:
            break
    support, points_m = ties.results(cameras, terms)
    if 2 * support.sum() < fitted_before:
        return None
    return Adjusted(cameras, terms, support, points_m, information)


class _TieEquations:
    """The tie points' depths, and their normal equations with those depths eliminated."""

    def __init__(
        self, observations: TieObservations, cameras: Cameras, terms: Floats, free_lens: bool
    ) -> None:
        self._observed, self._lens_terms = observations, LENS.stop if free_lens else 0
        self._size = 6 * len(cameras) + TERMS + 1  # the last column holds the gradient
        anchors, partners = observations.partner.shape
        own = 6 * observations.anchor[:, None] + np.arange(6)
        others = 6 * observations.partner[..., None] + np.arange(6)
        shared = np.append(6 * len(cameras) + np.arange(self._lens_terms), self._size - 1)
        common = np.hstack([own, np.tile(shared, (anchors, 1))])
        self._anchor_columns = np.hstack([common, others.reshape(anchors, -1)])
        pair_columns = np.concatenate([np.repeat(common[:, None], partners, 1), others], 2)
        self._cells = np.concatenate(
            [_cells(pair_columns, self._size), _cells(self._anchor_columns, self._size)]
        )
        self._usual = 1 / cameras.drop_m[observations.anchor, None]
        self._inverse_depth = self._triangulated(cameras, terms)

    def reduced(self, cameras: Cameras, terms: Floats) -> Floats:
        """The information matrix of the poses and the calibration, with the gradient as a last column."""
        observed = self._observed
        ray, base, towards, in_partner, residual = self._reprojected(cameras, terms)
        axes = cameras.world_from_camera[observed.partner].swapaxes(2, 3)[..., None]
        weight = self._root_weights(residual, in_partner[:, :, 2])
        flat = in_partner[:, :, :2] / in_partner[:, :, 2:]
        by_world = axes[:, :, :2] - flat[:, :, :, None] * axes[:, :, 2:]
        by_world *= (weight / in_partner[:, :, 2])[:, :, None, None]
        x, y, z = np.moveaxis(by_world, 3, 0)  # each (A, K, 2, M)

        anchors, partners, _, points = residual.shape
        # The Jacobian. Its third axis holds the anchor's turn and shift (3 each), the lens's terms if they
        # are free, the residual itself (1), and the partner's turn and shift (3 each).
        slopes = np.empty((anchors, partners, 13 + self._lens_terms, 2, points))
        _cross_into(slopes[:, :, 0:3], np.moveaxis(ray, 1, 0)[:, :, None, None], (x, y, z))
        slopes[:, :, 3:6] = by_world.swapaxes(2, 3) * self._inverse_depth[:, None, None, None]
        slopes[:, :, -7] = residual * weight[:, :, None]
        _cross_into(slopes[:, :, -6:-3], (x, y, z), np.moveaxis(towards, 2, 0)[:, :, :, None])
        slopes[:, :, -3:] = -slopes[:, :, 3:6]
        if self._lens_terms:
            moves = cameras.world_from_camera[observed.anchor, None, :, :2] @ _lens_slopes(observed.in_anchor)
            # Slopes at the observed point would share its noise, and favour a lens that shrinks the picture.
            predicted = observed.in_partner + np.clip(residual / (1 + terms[0]), -0.5, 0.5)
            slopes[:, :, 6:-7] = np.einsum("akrwm,atwm->aktrm", by_world, moves)
            slopes[:, :, 6:-7] -= _lens_slopes(predicted) * weight[:, :, None, None]
        by_depth = (by_world * base[:, :, None, :, None]).sum(3)

        rows = slopes.reshape(anchors, partners, -1, 2 * points)
        coupling = np.einsum("aktrm,akrm->aktm", slopes, by_depth)
        self._coupling = np.hstack(
            [coupling[:, :, :-6].sum(1), coupling[:, :, -6:].reshape(anchors, -1, points)]
        )
        self._depth_information = (by_depth * by_depth).sum((1, 2)) + (DEPTH_DAMPING / self._usual) ** 2
        eliminated = (self._coupling / self._depth_information[:, None]) @ self._coupling.swapaxes(1, 2)
        values = np.concatenate([(rows @ rows.swapaxes(2, 3)).ravel(), -eliminated.ravel()])
        return np.bincount(self._cells, values, self._size**2).reshape(self._size, self._size)

    def step(self, step: Floats) -> None:
        """Back-substitution: moves the depths to suit this step of the poses. Call `reduced` first."""
        change = np.append(step, 1.0)[self._anchor_columns][:, None] @ self._coupling
        self._inverse_depth = self._limited(self._inverse_depth - change[:, 0] / self._depth_information)

    def fitting(self, cameras: Cameras, terms: Floats) -> Mask:
        observed, residual = self._observed, self._reprojected(cameras, terms)[-1]
        limit2 = (INLIER_SIGMAS * observed.noise[:, None, None]) ** 2
        fits: Mask = observed.seen & ((residual * residual).sum(2) < limit2)
        return fits

    def results(self, cameras: Cameras, terms: Floats) -> tuple[Ints, Floats]:
        """`Adjusted.support` and `Adjusted.points_m`."""
        fits, ray = self.fitting(cameras, terms), self._rays(cameras, terms)[0]
        measured = self._depth_information * (MEASURED_DEPTH * self._inverse_depth) ** 2 > 1
        depth_m = np.where(fits.any(1) & measured, 1 / self._inverse_depth, np.nan)
        points_m = cameras.position_m[self._observed.anchor, None] + (ray * depth_m[:, None]).swapaxes(1, 2)
        return fits.sum(2), points_m

    def _rays(self, cameras: Cameras, terms: Floats) -> tuple[Floats, Floats]:
        """In the world: the anchors' rays to unit depth, and the steps to the anchors from their partners."""
        observed = self._observed
        rotation = cameras.world_from_camera[observed.anchor]
        ray = rotation[:, :, :2] @ corrected(observed.in_anchor, terms) + rotation[:, :, 2:]
        return ray, cameras.position_m[observed.anchor, None] - cameras.position_m[observed.partner]

    def _reprojected(self, cameras: Cameras, terms: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        ray, base = self._rays(cameras, terms)
        towards = ray[:, None] + base[..., None] * self._inverse_depth[:, None, None]
        in_partner = cameras.world_from_camera[self._observed.partner].swapaxes(2, 3) @ towards
        np.maximum(in_partner[:, :, 2], 1e-3, out=in_partner[:, :, 2])
        residual = in_partner[:, :, :2] / in_partner[:, :, 2:] - corrected(self._observed.in_partner, terms)
        return ray, base, towards, in_partner, residual

    def _triangulated(self, cameras: Cameras, terms: Floats) -> Floats:
        """First inverse depths, by linear least squares with a weak pull towards the scene's level."""
        observed = self._observed
        ray, base = self._rays(cameras, terms)
        partner_from_world = cameras.world_from_camera[observed.partner].swapaxes(2, 3)
        ray, base = partner_from_world @ ray[:, None], partner_from_world @ base[..., None]
        found = corrected(observed.in_partner, terms)
        gap = found * ray[:, :, 2:] - ray[:, :, :2]
        closing = (base[:, :, :2] - found * base[:, :, 2:]) * observed.seen[:, :, None]
        pull = (2 * observed.noise[:, None] / self._usual) ** 2
        return self._limited(
            ((gap * closing).sum((1, 2)) + pull * self._usual) / ((closing * closing).sum((1, 2)) + pull)
        )

    def _limited(self, inverse_depth: Floats) -> Floats:
        limited: Floats = np.clip(inverse_depth, DEPTH_RANGE[0] * self._usual, DEPTH_RANGE[1] * self._usual)
        return limited

    def _root_weights(self, residual: Floats, depth: Floats) -> Floats:
        """A pair's ties are all far off while its poses are, so outliers are judged within the pair."""
        seen = self._observed.seen & (depth > 0.01)
        error2 = (residual * residual).sum(2)
        ranked = np.sort(np.where(seen, error2, np.inf), 2)
        median2 = np.take_along_axis(ranked, seen.sum(2, keepdims=True) // 2, 2)
        variance = np.maximum(self._observed.noise[:, None, None] ** 2, median2 / 2)
        weights: Floats = seen / CORRELATED / np.sqrt(variance + error2 / OUTLIER_SIGMAS**2)
        return weights


def _cells(columns: Ints, size: int) -> Ints:
    """Where the square blocks over these columns lie in a flattened matrix."""
    cells: Ints = (columns[..., None] * size + columns[..., None, :]).ravel()
    return cells


def _lens_slopes(points: Floats) -> Floats:
    """Of `corrected` by each term: (..., 6, 2, M)."""
    radius2 = (points * points).sum(-2, keepdims=True)
    slopes = np.zeros((*points.shape[:-2], 6, *points.shape[-2:]))
    slopes[..., 0, :, :] = points
    slopes[..., 1, :, :] = points * radius2
    slopes[..., 2, :, :] = points * radius2**2
    slopes[..., 3, 1, :] = points[..., 1, :]
    slopes[..., 4, 0, :] = slopes[..., 5, 1, :] = 1
    return slopes


def _cross_into(out: Floats, a: Floats | tuple[Floats, ...], b: Floats | tuple[Floats, ...]) -> None:
    """The cross product of vectors given as three components, into the third axis. NumPy's is slower."""
    for axis, (i, j) in enumerate(((1, 2), (2, 0), (0, 1))):
        np.subtract(a[i] * b[j], a[j] * b[i], out=out[:, :, axis])


def attitude_errors(cameras: Cameras, terms: Floats) -> tuple[Floats, Floats]:
    """Each frame's tilt about east and north, and its turn about the vertical, from the logged attitude."""
    mounted = cameras.logged_rotation @ from_rotation_vectors(terms[MOUNT])
    change = cameras.world_from_camera @ mounted.swapaxes(1, 2)
    tilt = np.column_stack([-change[:, 1, 2], change[:, 0, 2]])
    return tilt, np.arctan2(change[:, 1, 0] - change[:, 0, 1], change[:, 0, 0] + change[:, 1, 1])


def _add_priors(
    system: Floats, cameras: Cameras, start: Cameras, held: Mask, terms: Floats, tilt_sigma_rad: float
) -> None:
    """Ties each frame to its logged pose, or a held one to its `start`, in the matrix from `reduced`."""
    count = len(cameras)
    slopes = np.zeros((count, 6, 6 + TERMS + 1))
    slopes[:, :, :6] = np.eye(6)
    slopes[:, 3:, 6 + LAG] = -cameras.velocity_m_s
    slopes[:, :2, 6 + MOUNT.start : 6 + MOUNT.stop] = -cameras.world_from_camera[:, :2]
    error = slopes[..., -1]
    error[:, :2], error[:, 2] = attitude_errors(cameras, terms)
    error[:, 3:] = cameras.position_m - cameras.logged_m - terms[LAG] * cameras.velocity_m_s
    sigmas = np.hstack(
        [np.tile([tilt_sigma_rad, tilt_sigma_rad, YAW_SIGMA_RAD], (count, 1)), cameras.sigma_m]
    )
    surprise = (error / sigmas / OUTLIER_SIGMAS) ** 2
    for pair in (slice(0, 2), slice(3, 5)):  # east and north are judged together
        surprise[:, pair] = surprise[:, pair].mean(1, keepdims=True)
    sigmas *= np.sqrt(1 + surprise)

    turned = cameras.world_from_camera[held] @ start.world_from_camera[held].swapaxes(1, 2)
    slopes[held, :, 6:] = 0
    error[held, :3] = (turned[:, None] * cross_matrices(np.eye(3))).sum((2, 3)) / 2
    error[held, 3:] = cameras.position_m[held] - start.position_m[held]
    sigmas[held] = HELD_SIGMAS

    slopes /= sigmas[..., None]
    products = slopes.swapaxes(1, 2) @ slopes
    shared = 6 * count  # the first row of the calibration's terms
    each = np.arange(shared).reshape(count, 6)
    system[each[:, :, None], each[:, None]] += products[:, :6, :6]
    system[:shared, shared:] += products[:, :6, 6:].reshape(shared, -1)
    system[shared:, :shared] += products[:, :6, 6:].reshape(shared, -1).T
    system[shared:, shared:] += products[:, 6:, 6:].sum(0)


def triangulate(cameras: Cameras, observations: TieObservations, terms: Floats) -> Floats:
    """The tie points for poses that stay as they are, as in `Adjusted.points_m`."""
    ties = _TieEquations(observations, cameras, terms, free_lens=False)
    ties.step(np.zeros(len(ties.reduced(cameras, terms)) - 1))
    return ties.results(cameras, terms)[1]
