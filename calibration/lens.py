"""From views of a board to a lens: which views and which model to trust, and when to refuse."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from calibration.board import MIN_CORNERS, BoardView
from calibration.lens_fit import ROBUST_DIAGONALS, LensFit, LensModel, first_guess, fit_lens
from edge.arrays import Floats
from edge.errors import TreeScoutError
from edge.geometry.camera import Camera
from edge.geometry.rotations import from_rotation_vectors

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
STRAY_MEDIANS = 5.0  # of the corners' error; Gaussian noise never gets there
STRAY_SHARE = 0.3  # a view with more strays than this is blurred, bent or misread as a whole
FINEST_PX = 0.1  # no real corner is found better, whatever the residuals say
MAX_ERROR_DIAGONALS = 1.5e-3  # 3.3 px in 1080p: several times what a flat board in focus gives
MIN_TILT_DEG = 15.0  # between two views; parallel boards look the same near with a wide lens as far without
MIN_COVERAGE = 0.3  # of the picture; with less, most of the distortion is extrapolated
MAX_FOCAL_ERROR = 0.005  # one standard error, so that the focal length is within 1% at two
ROUND_TRIP_PX = 0.5  # a pinhole's polynomial that cannot be undone this well folds inside the picture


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
    sound = _without_strays(views, rough.errors_px, diagonal_px)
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
        fit.focal_doubt * max(error_px, FINEST_PX),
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


def _without_strays(
    views: list[BoardView], errors_px: list[Floats], diagonal_px: float
) -> dict[int, BoardView]:
    limit_px = max(STRAY_MEDIANS * np.median(np.concatenate(errors_px)), ROBUST_DIAGONALS * diagonal_px)
    sound = {}
    for index, (view, errors) in enumerate(zip(views, errors_px, strict=True)):
        near = errors < limit_px
        if near.sum() >= max(MIN_CORNERS, (1 - STRAY_SHARE) * len(near)):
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
