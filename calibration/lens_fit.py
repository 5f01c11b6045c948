"""Bundle adjustment of one lens model and the board's pose in each view."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.spatial.transform import Rotation

from calibration.board import BoardView
from edge.arrays import Floats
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


@dataclass(frozen=True)
class LensFit:
    camera: Camera
    poses: Floats
    """For each view, the board's rotation vector and its position in squares, in the camera's frame."""
    errors_px: list[Floats]
    """For each view, how far each corner lies from where the lens puts it."""
    focal_doubt: float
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
        """Cauchy's."""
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
    doubt = float(np.sqrt(abs(variance)) / unknowns[0])
    return LensFit(bundle.camera(unknowns), bundle.poses(unknowns), errors_px, doubt)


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
