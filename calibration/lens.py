"""Lens calibration from views of a board: which views and which model to trust, and when to refuse.

Each model is fitted by a bundle adjustment of the lens and of the board's pose in every view.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from calibration.board import MIN_CORNERS, BoardView
from edge.arrays import Floats
from edge.errors import TreeScoutError
from edge.geometry.camera import Camera
from edge.geometry.rotations import from_rotation_vectors

LensModel: TypeAlias = Literal["pinhole", "fisheye"]

FIRST_FOCALS = np.geomspace(0.18, 6.0, 14)  # in picture diagonals: from a circular fisheye to a 250 mm lens
ROBUST_DIAGONALS = 1e-3  # a corner further off than this is probably not a corner, and loses its say
MAX_ROUNDS = 40  # sound views converge in about ten
CONVERGED = 1e-5  # of the cost
DAMPINGS = np.geomspace(1e-8, 1e2, 6)
NUDGE = 1e-6  # for derivatives by differences
BEHIND_PX = 1e4  # stands for the error of a corner that a trial step put behind a pinhole

# Each model with its free distortion terms, simplest first: spare terms run wild where no board was seen.
CANDIDATES: tuple[tuple[LensModel, int], ...] = (
    ("pinhole", 4),
    ("pinhole", 5),
    ("fisheye", 2),
    ("fisheye", 4),
)
WORTHWHILE = 1.05  # a simpler model is preferred until its error is this many times the best
MIN_VIEWS = 5  # three determine a lens, but leave nothing to check it by
MAX_VIEWS = 60  # more add time but no accuracy
SAME_VIEW_DIAGONALS = 0.015  # a board that moved less repeats its errors rather than averaging them
SAME_VIEW_SHARE = 0.8  # of the corners, since the same view may be read with a row more or less
OUTLIER_MEDIANS = 5.0  # of the corners' error; Gaussian noise never gets there
OUTLIER_SHARE = 0.3  # a view with more outliers than this is blurred, bent or misread as a whole
FINEST_PX = 0.1  # no real corner is found better, whatever the residuals say
MAX_ERROR_DIAGONALS = 1.5e-3  # 3.3 px in 1080p: several times what a flat board in focus gives
MIN_TILT_DEG = 15.0  # between two views; parallel boards look the same near with a wide lens as far without
MIN_COVERAGE = 0.3  # of the picture; with less, most of the distortion is extrapolated
MAX_FOCAL_ERROR = 0.005  # one standard error, so that the focal length is within 1% at two
ROUND_TRIP_PX = 0.5  # a pinhole's polynomial that cannot be undone this well folds inside the picture


@dataclass(frozen=True)
class LensFit:
    camera: Camera
    poses: Floats
    """For each view, the board's rotation vector and its position in squares, in the camera's frame."""
    errors_px: list[Floats]
    """For each view, how far each corner lies from where the lens puts it."""
    focal_error_per_px: float
    """The standard error of the focal length, as a share of it, for each pixel of error in the corners."""


class _Bundle:
    """The unknowns are fx, fy, cx, cy, the free distortion terms, and then six for each view."""

    def __init__(self, views: list[BoardView], camera: Camera, terms: int) -> None:
        self.base, self.lens_size = camera, 4 + terms
        self.view = np.repeat(np.arange(len(views)), [len(view.pixels) for view in views])
        self.pixels = np.vstack([view.pixels for view in views])
        self.squares = np.vstack([view.squares for view in views])
        self.robust_px = ROBUST_DIAGONALS * np.hypot(camera.width, camera.height)

    def camera(self, unknowns: Floats) -> Camera:
        fx, fy, cx, cy, *free = unknowns[: self.lens_size].tolist()
        distortion = (*free, *self.base.distortion[len(free) :])
        return self.base.model_copy(update={"fx": fx, "fy": fy, "cx": cx, "cy": cy, "distortion": distortion})

    def poses(self, unknowns: Floats) -> Floats:
        return unknowns[self.lens_size :].reshape(-1, 6)

    def residuals(self, unknowns: Floats) -> Floats:
        poses = self.poses(unknowns)
        axes = from_rotation_vectors(poses[:, :3])[self.view, :, :2]
        points = np.einsum("nij,nj->ni", axes, self.squares) + poses[self.view, 3:]
        offsets: Floats = self.camera(unknowns).project(points) - self.pixels
        return np.where(np.isfinite(offsets), offsets, BEHIND_PX)

    def cost(self, residuals: Floats) -> float:
        """The Cauchy loss."""
        return float(np.log1p((residuals**2).sum(1) / self.robust_px**2).sum())

    def normal_equations(self, unknowns: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """No view's pose moves another's corners, so one nudge serves all views at once."""
        weight = (1 + (residuals**2).sum(1, keepdims=True) / self.robust_px**2) ** -0.5
        slopes = []
        for which in range(self.lens_size + 6):
            nudged = unknowns.copy()
            nudged[which if which < self.lens_size else slice(which, None, 6)] += NUDGE
            slopes.append(((self.residuals(nudged) - residuals) * weight / NUDGE).ravel())
        by_lens, by_pose = np.split(np.column_stack(slopes), [self.lens_size], axis=1)
        columns = 6 * np.repeat(self.view, 2)[:, None] + np.arange(6)
        poses = csr_array((by_pose.ravel(), columns.ravel(), np.arange(0, by_pose.size + 1, 6)))
        jacobian = hstack([csr_array(by_lens), poses], format="csr")
        return (jacobian.T @ jacobian).toarray(), jacobian.T @ (residuals * weight).ravel()


def first_guess(views: list[BoardView], width: int, height: int) -> tuple[Camera, Floats]:
    """The ideal fisheye that suits the views best. It is near any lens's middle, and can see any view."""
    guesses = []
    for focal in (FIRST_FOCALS * np.hypot(width, height)).tolist():
        camera = Camera(
            width=width, height=height, fx=focal, fy=focal, cx=width / 2, cy=height / 2, model="fisheye"
        )
        poses = np.array([_board_pose(view.squares, camera.unproject(view.pixels)) for view in views])
        bundle = _Bundle(views, camera, 0)
        guesses.append((bundle.cost(bundle.residuals(_unknowns(camera, 0, poses))), camera, poses))
    return min(guesses, key=lambda guess: guess[0])[1:]


def fit_lens(views: list[BoardView], start: Camera, poses: Floats, model: LensModel, terms: int) -> LensFit:
    """Levenberg-Marquardt, with the first `terms` distortion terms free and the rest zero."""
    kept = start.distortion[:terms] if model == start.model else ()
    distortion = kept + (0.0,) * (max(terms, 4) - len(kept))
    bundle = _Bundle(views, start.model_copy(update={"model": model, "distortion": distortion}), terms)
    unknowns = _unknowns(bundle.base, terms, poses)
    residuals = bundle.residuals(unknowns)
    for _ in range(MAX_ROUNDS):
        cost = bundle.cost(residuals)
        normal, gradient = bundle.normal_equations(unknowns, residuals)
        for damping in DAMPINGS:
            trial = unknowns - np.linalg.solve(_damped(normal, damping), gradient)
            trial_residuals = bundle.residuals(trial)
            if bundle.cost(trial_residuals) < cost and trial[:2].min() > 0:
                unknowns, residuals = trial, trial_residuals
                break
        if cost - bundle.cost(residuals) < CONVERGED * cost:
            break
    variance = np.linalg.solve(_damped(normal, 1e-12), np.eye(len(unknowns), 1))[0, 0]
    errors_px = np.split(np.hypot(*residuals.T), np.flatnonzero(np.diff(bundle.view)) + 1)
    focal_error_per_px = float(np.sqrt(abs(variance)) / unknowns[0])
    return LensFit(bundle.camera(unknowns), bundle.poses(unknowns), errors_px, focal_error_per_px)


def _damped(normal: Floats, damping: float) -> Floats:
    damped: Floats = normal + damping * np.diag(normal.diagonal() + 1)
    return damped


def _unknowns(camera: Camera, terms: int, poses: Floats) -> Floats:
    return np.concatenate(
        [[camera.fx, camera.fy, camera.cx, camera.cy], camera.distortion[:terms], poses.ravel()]
    )


def _board_pose(squares: Floats, rays: Floats) -> Floats:
    """From a homography onto rays, since OpenCV's solvers take no ray past 90° from the axis."""
    middle = squares.mean(0)
    plane = np.column_stack([squares - middle, np.ones(len(squares))])
    equations = np.einsum("nij,nk->nijk", np.cross(rays[:, None], np.eye(3)), plane).reshape(-1, 9)
    homography = np.linalg.eigh(equations.T @ equations)[1][:, 0].reshape(3, 3)
    homography *= np.sign(rays.mean(0) @ homography[:, 2])
    left, sizes, right = np.linalg.svd(homography[:, :2], full_matrices=False)
    axes = left @ right
    rotation = Rotation.from_matrix(np.column_stack([axes, np.cross(*axes.T)]))
    return np.concatenate([rotation.as_rotvec(), homography[:, 2] / sizes.mean() - axes @ middle])


class WeakViewsError(TreeScoutError):
    """The views do not determine the lens. The message says what to film instead."""


@dataclass(frozen=True)
class ViewError:
    name: str
    corners: int
    error_px: float
    """Root mean square over the corners counted."""
    used: bool


@dataclass(frozen=True)
class LensSolution:
    camera: Camera
    views: list[ViewError]
    error_px: float
    focal_error: float
    """The focal length's standard error, as a share of it."""
    coverage: float
    """The share of the picture that lies among the corners seen."""


def solve_lens(
    views: list[BoardView], width: int, height: int, model: LensModel | None = None
) -> LensSolution:
    """Views that repeat another are left out of the solution's list."""
    diagonal_px = float(np.hypot(width, height))
    views = _distinct(views, diagonal_px)
    _require_enough(len(views))
    rough = fit_lens(views, *first_guess(views, width, height), "fisheye", 4)
    sound = _without_outliers(views, rough.errors_px, diagonal_px)
    _require_enough(len(sound))
    used = list(sound.values())
    fit = _simplest_good_fit(used, rough.camera, rough.poses[list(sound)], model)
    errors_px = dict(enumerate(rough.errors_px)) | dict(zip(sound, fit.errors_px, strict=True))
    error_px = _rms(np.concatenate(fit.errors_px))
    hull = ConvexHull(np.vstack([view.pixels for view in used]), qhull_options="QJ")
    solution = LensSolution(
        fit.camera,
        [ViewError(views[i].name, len(errors), _rms(errors), i in sound) for i, errors in errors_px.items()],
        error_px,
        fit.focal_error_per_px * max(error_px, FINEST_PX),
        hull.volume / (width * height),
    )
    _require_determined(solution, _widest_tilt_deg(fit.poses), diagonal_px)
    return solution


def _distinct(views: list[BoardView], diagonal_px: float) -> list[BoardView]:
    """Picks each next view as the one least like those already picked."""
    trees = [KDTree(view.pixels) for view in views]
    novelty_px, picked = np.full(len(views), np.inf), list[int]()
    while len(picked) < MAX_VIEWS and novelty_px.max(initial=0) > SAME_VIEW_DIAGONALS * diagonal_px:
        new = int(novelty_px.argmax())
        picked.append(new)
        moved_px = [np.quantile(trees[new].query(view.pixels)[0], SAME_VIEW_SHARE) for view in views]
        novelty_px = np.minimum(novelty_px, moved_px)
    return [views[index] for index in sorted(picked)]


def _without_outliers(
    views: list[BoardView], errors_px: list[Floats], diagonal_px: float
) -> dict[int, BoardView]:
    limit_px = max(OUTLIER_MEDIANS * np.median(np.concatenate(errors_px)), ROBUST_DIAGONALS * diagonal_px)
    sound = {}
    for index, (view, errors) in enumerate(zip(views, errors_px, strict=True)):
        near = errors < limit_px
        if near.sum() >= max(MIN_CORNERS, (1 - OUTLIER_SHARE) * len(near)):
            sound[index] = replace(view, squares=view.squares[near], pixels=view.pixels[near])
    return sound


def _simplest_good_fit(
    views: list[BoardView], start: Camera, poses: Floats, model: LensModel | None
) -> LensFit:
    fits = [fit_lens(views, start, poses, kind, terms) for kind, terms in CANDIDATES if model in (None, kind)]
    fits = [fit for fit in fits if fit.camera.model == "fisheye" or _holds_to_the_corners(fit.camera)]
    if not fits:
        raise WeakViewsError(
            "no pinhole lens fits out to the picture's corners: show the board there, or use --model fisheye"
        )
    errors_px = [_rms(np.concatenate(fit.errors_px)) for fit in fits]
    return next(
        fit for fit, error in zip(fits, errors_px, strict=True) if error <= WORTHWHILE * min(errors_px)
    )


def _holds_to_the_corners(camera: Camera) -> bool:
    corners = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]) * (camera.width, camera.height)
    return bool(np.abs(camera.project(camera.unproject(corners)) - corners).max() < ROUND_TRIP_PX)


def _widest_tilt_deg(poses: Floats) -> float:
    normals = from_rotation_vectors(poses[:, :3])[:, :, 2]
    return float(np.degrees(np.arccos(min(np.abs(normals @ normals.T).min(), 1.0))))


def _require_enough(count: int) -> None:
    if count < MIN_VIEWS:
        raise WeakViewsError(
            f"a lens needs at least {MIN_VIEWS} sharp and different views of the board, and this has {count}"
        )


def _require_determined(solution: LensSolution, tilt_deg: float, diagonal_px: float) -> None:
    if solution.error_px > MAX_ERROR_DIAGONALS * diagonal_px:
        raise WeakViewsError(
            f"no one lens fits these views (they are {solution.error_px:.1f} px off): "
            "keep the board flat and sharp, the zoom fixed and stabilisation off"
        )
    if tilt_deg < MIN_TILT_DEG:
        raise WeakViewsError(
            "the board faces the same way in every view, which leaves the focal length open: "
            "tilt it by 30° or so to each side"
        )
    if solution.coverage < MIN_COVERAGE:
        raise WeakViewsError(
            f"the board covers only {solution.coverage:.0%} of the picture over all views: "
            "bring it closer, and out to the edges and corners"
        )
    if solution.focal_error > MAX_FOCAL_ERROR:
        raise WeakViewsError(
            f"these views fix the focal length only to {2 * solution.focal_error:.1%}: "
            "add views with the board close and well tilted"
        )


def _rms(errors_px: Floats) -> float:
    return float(np.sqrt(np.mean(errors_px**2)))
