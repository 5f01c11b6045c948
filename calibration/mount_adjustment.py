"""One adjustment of a whole stretch, with each camera's mount and clock among the unknowns.

The mapper's window cannot tell a late clock from a tree further along, nor a sideways tilt from a tree
further across. Passes in opposite directions, and turns, can; this joins them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from calibration.mount_survey import Mapped
from edge.arrays import Floats, Ints
from edge.mapping.edges import misfit
from edge.mapping.matching import pose_slopes
from edge.mapping.sensors import Sensor
from edge.mapping.wander import Wander

# Where an edge's weight halves, round by round: passes start metres apart, and must first be pulled together.
OUTLIER_SIGMAS = (40.0, 15.0, 6.0, 3.0, 3.0)
POSE_OUTLIER_SIGMAS = 4.0  # the same for a logged pose, such as one in a strip with the wrong yaw
LOOSEST = np.array([*[np.radians(10.0)] * 3, 1.0])  # radians and seconds: all that is assumed of a mount
ROAD_GPS_M = Wander(
    0.8, 60.0, 0.15
)  # the mapper leaves street positions alone, but joined passes need them free
ROAD_LEVEL_M = Wander(0.1, 10.0, 0.03)  # heights on a street are from the road, which the camera follows


@dataclass(frozen=True)
class MountChange:
    """A row for each camera: a turn about its right, down and forward axes, then seconds."""

    change: Floats
    standard_error: Floats


def adjust_mounts(mapped: Mapped, camera: Ints, sensor: Sensor) -> MountChange:
    """`camera` numbers each frame's camera from 0."""
    frames, cameras = len(mapped.views), camera.max() + 1
    wanders = sensor.wanders if sensor.position_m else [*sensor.wanders, ROAD_GPS_M, ROAD_GPS_M, ROAD_LEVEL_M]
    effect = np.zeros((frames, 6, 4))
    effect[:, :3, :3], effect[..., 3] = [view.world_from_camera for view in mapped.views], mapped.rates
    # Unknowns: each frame's correction, the slow drift within it, and the mounts.
    identity = sparse.identity(6 * frames, format="csr")
    jitter_from_unknowns = sparse.hstack(
        [identity, -identity, -_blocks(effect, camera, cameras)], format="csr"
    )
    jitter = np.tile([wander.jitter for wander in wanders], frames)
    drift = _drift_information(wanders, np.array([view.clock_s for view in mapped.views]))
    steady = sparse.block_diag(
        [0 * identity, drift, sparse.diags(np.tile(LOOSEST**-2, cameras))], format="csr"
    )

    unknowns = np.r_[mapped.corrections.ravel(), np.zeros(6 * frames + 4 * cameras)]
    state, trust = mapped.trees.state, np.ones(6 * frames)
    for outlier_sigmas in OUTLIER_SIGMAS:
        by_tree, by_pose, error = _sightings(
            mapped, unknowns[: 6 * frames].reshape(-1, 6), state, outlier_sigmas
        )
        own = np.zeros((len(state), 5, 5))
        np.add.at(own, mapped.tree, by_tree.swapaxes(1, 2) @ by_tree)
        trees, poses = _blocks(by_tree, mapped.tree, len(state)), _blocks(by_pose, mapped.frame, frames)
        covariance = _blocks(
            np.linalg.inv(own + mapped.trees.prior_information), np.arange(len(state)), len(state)
        )
        tree_gradient = (
            trees.T @ error
            + (mapped.trees.prior_information @ (state - mapped.trees.prior)[..., None]).ravel()
        )
        coupling = (trees.T @ poses).tocsr()
        reduced = (poses.T @ poses - coupling.T @ (covariance @ coupling)).tocsr()
        reduced.resize(steady.shape)

        prior = steady + jitter_from_unknowns.T @ sparse.diags(trust / jitter**2) @ jitter_from_unknowns
        gradient = prior @ unknowns
        gradient[: 6 * frames] += poses.T @ error - coupling.T @ (covariance @ tree_gradient)
        solver = splu(
            (prior + reduced).tocsc(), "COLAMD", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        step = -solver.solve(gradient)
        unknowns += step
        state = state - (covariance @ (tree_gradient + coupling @ step[: 6 * frames])).reshape(-1, 5)
        trust = 1 / (1 + (jitter_from_unknowns @ unknowns / jitter / POSE_OUTLIER_SIGMAS) ** 2) ** 2

    last = np.zeros((len(unknowns), 4 * cameras))
    last[-4 * cameras :] = np.eye(4 * cameras)
    variance = solver.solve(last)[-4 * cameras :].diagonal()
    return MountChange(unknowns[-4 * cameras :].reshape(-1, 4), np.sqrt(abs(variance)).reshape(-1, 4))


def _sightings(
    mapped: Mapped, corrections: Floats, state: Floats, outlier_sigmas: float
) -> tuple[Floats, Floats, Floats]:
    origins = np.array([view.origin_m for view in mapped.views]) + corrections[:, 3:]
    edges = mapped.edges.turned(Rotation.from_rotvec(corrections[:, :3]).as_matrix()[mapped.frame])
    error, slope = misfit(edges, state[mapped.tree], origins[mapped.frame], mapped.noise_scale)
    root = (1 + (error / outlier_sigmas) ** 2) ** -0.5
    slope = slope * root[..., None]
    return slope[..., :5], pose_slopes(slope, 6), (error * root).ravel()


def _blocks(blocks: Floats, column: Ints, columns: int) -> sparse.csr_matrix:
    """One block in each row of blocks."""
    count, height, width = blocks.shape
    return sparse.bsr_matrix(
        (blocks, column, np.arange(count + 1)), (count * height, columns * width)
    ).tocsr()


def _drift_information(wanders: list[Wander], clock_s: Floats) -> sparse.csr_matrix:
    drift, memory_s = np.array([[wander.drift, wander.memory_s] for wander in wanders]).T
    kept = np.exp(-np.maximum(np.diff(clock_s, prepend=-np.inf), 1e-3)[:, None] / memory_s)
    news = sparse.identity(kept.size) - sparse.diags(kept[1:].ravel(), -len(wanders))
    return (news.T @ sparse.diags(1 / (drift**2 * (1 - kept**2)).ravel()) @ news).tocsr()
