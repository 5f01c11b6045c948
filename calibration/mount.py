"""A camera's mounting angles and clock offset, from an ordinary survey's log.

A stretch of the survey is mapped afresh, and then adjusted as a whole with the mounts among the unknowns.
The mapper's window cannot tell a late clock from a tree further along, nor a sideways tilt from a tree
further across. Turns, and passes in opposite directions, can.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from calibration.camera_writer import lens_keys, update_camera
from edge.arrays import Floats, Ints, stacked
from edge.errors import InputError, TreeScoutError
from edge.geometry.camera import LONGEST_ARM_M, Camera, Mount, Rig, read_rig
from edge.geometry.geodesy import step_m
from edge.geometry.pose import PosedFrame
from edge.geometry.rotations import mount_angles
from edge.log.database import reading, writing
from edge.log.map_tables import MapTables
from edge.log.observations import Record, RecordedFrame
from edge.log.solving import recalibrated
from edge.mapping.mapper import Mapper
from edge.mapping.measurement import Edges, Observation, Trajectory, pose_jacobian, residuals
from edge.mapping.sensors import AERIAL, SENSORS, STREET, GaussMarkov, Sensor
from edge.mapping.tracking import TrackBatch
from edge.mapping.tracks import Tracks
from edge.telemetry.clocks import shifted_frames

SIGHTINGS_PER_FRAME = 30  # more no longer sharpen a pose beyond what the GPS can check
NUDGE_S = 0.7  # speed is taken over this each way: over less, jitter passes for changes that date the clock

# Where an edge's weight halves, round by round: passes start metres apart, and must first be pulled together.
OUTLIER_SIGMAS = (40.0, 15.0, 6.0, 3.0, 3.0)
POSE_OUTLIER_SIGMAS = 4.0  # the same for a logged pose, such as one in a strip with the wrong yaw
LOOSEST = np.array([*[np.radians(10.0)] * 3, 1.0])  # radians and seconds: all that is assumed of a mount
# The mapper leaves street positions alone, but passes cannot be joined unless they are free to move.
ROAD_GPS_M = GaussMarkov(0.8, 60.0, 0.15)
ROAD_LEVEL_M = GaussMarkov(0.1, 10.0, 0.03)  # heights on a street are from the road, which the camera follows

MOST_FRAMES = {True: 500, False: 2500}  # aerial or not: several strips or streets, solved within a minute
FEWEST_FRAMES = 8
ROUNDS = 4  # of mapping and adjusting: the first map, made with the wrong mount, joins few of its passes
TERMS = ("pitch", "yaw", "roll", "clock_offset")  # turns about the camera's right, down and forward; seconds
UNITS = np.array([*[np.degrees(1)] * 3, 1.0])
USEFUL = np.array([0.3, 0.3, 0.3, 0.04])  # the standard error within which a term counts as determined
ROUGH = np.array([1.5, 1.5, 1.5, 0.1])  # or within which it does if it is plainly not its old value
GROSS_RAD = np.radians(10.0)  # a turn too large to solve as a small one
STEEP_DEG = 45.0  # from here on, a mount's yaw and roll are more and more one angle


@dataclass(frozen=True)
class MappedStretch:
    observations: list[Observation]
    """As logged, for the frames that the mapper used."""
    corrections: Floats
    """(frames, 6): the turn and shift that the mapper found for each."""
    rates: Floats
    """(frames, 6): how the logged pose turns and shifts, a second."""
    trees: Tracks
    edges: Edges
    frame: Ints
    tree: Ints
    noise_scale: float


def map_afresh(
    frames: Sequence[RecordedFrame], posed: Sequence[PosedFrame], sensor: Sensor
) -> MappedStretch | None:
    """Maps the frames' sightings with the poses and cameras of `posed`. None if no tree is found."""
    solved: dict[int, Observation] = {}
    ended: list[Tracks] = []
    noise_scales: list[float] = []

    def watch(batch: TrackBatch) -> None:
        solved.update({tracked.observation.serial: tracked.corrected() for tracked in batch.frames})
        ended.append(batch.tracks)
        noise_scales.append(batch.noise.scale)

    with tempfile.TemporaryDirectory() as folder, writing(Path(folder, "trial.db")) as database:
        survey = Record(database).add_survey("trial", "", sensor.name, {})
        mapper = Mapper(MapTables(database), sensor, survey.number, watch=watch)
        for stored, each in zip(frames, posed, strict=True):
            unrated = replace(
                stored, sightings=replace(stored.sightings, votes=stored.sightings.votes[:, :0])
            )
            mapper.add(each, unrated.sightings, unrated.first_sighting, unrated.rate_crops)
        mapper.finish()
        rows = database.execute(
            "SELECT sighting, landmark FROM members JOIN trees USING (landmark) ORDER BY 1"
        )
        members = np.array(rows.fetchall(), int)
    if not len(members):
        return None

    every = _observations(frames, posed, sensor)
    observations = [every[serial] for serial in sorted(solved)]
    ids = np.concatenate([observation.sighting_ids for observation in observations])
    frame = np.repeat(np.arange(len(observations)), [len(observation.edges) for observation in observations])
    members = _thinned(members[np.isin(members[:, 0], ids)], len(observations))
    row = np.searchsorted(ids, members[:, 0])
    tree = np.unique(members[:, 1], return_inverse=True)[1]
    tracks = stacked(ended)
    tracks = tracks[np.isin(tracks.track, members[:, 0])]
    tree_of_track = tree[np.searchsorted(members[:, 0], tracks.track)]
    longest = np.lexsort((-tracks.views, tree_of_track))
    known, first = np.unique(tree_of_track[longest], return_index=True)
    kept = np.isin(tree, known)
    return MappedStretch(
        observations,
        _changes(observations, [solved[observation.serial] for observation in observations]),
        _rates(frames, posed, sensor)[sorted(solved)],
        tracks[longest[first]],
        stacked([observation.edges for observation in observations])[row[kept]],
        frame[row[kept]],
        np.searchsorted(known, tree[kept]),
        float(np.median(noise_scales)),
    )


def _observations(
    frames: Sequence[RecordedFrame], posed: Sequence[PosedFrame], sensor: Sensor
) -> list[Observation]:
    trajectory = Trajectory(sensor)
    return [
        trajectory.observe(frame, each.sightings, each.first_sighting)
        for each, frame in zip(frames, posed, strict=True)
    ]


def _rates(frames: Sequence[RecordedFrame], posed: Sequence[PosedFrame], sensor: Sensor) -> Floats:
    """How fast each logged pose turns and shifts.

    The difference is central: a one-sided one holds the frame's own jitter, which looks like a late clock.
    """
    names = {frame.camera_name for frame in posed}
    earlier, later = (shifted_frames(posed, dict.fromkeys(names, side * NUDGE_S)) for side in (-1, 1))
    a, b = earlier[0].pose, later[0].pose
    # Each trajectory has its origin at its own first frame.
    start_m = np.append(step_m(a.latitude, a.longitude, b.latitude, b.longitude), 0.0)
    return _changes(_observations(frames, earlier, sensor), _observations(frames, later, sensor), start_m) / (
        2 * NUDGE_S
    )


def _changes(
    before: Sequence[Observation], after: Sequence[Observation], shift_m: Floats | float = 0.0
) -> Floats:
    pairs = list(zip(before, after, strict=True))
    turns = Rotation.from_matrix([b.world_from_camera @ a.world_from_camera.T for a, b in pairs]).as_rotvec()
    return np.column_stack([turns, np.array([b.origin_m - a.origin_m for a, b in pairs]) + shift_m])


def _thinned(members: Ints, frames: int) -> Ints:
    """Keeps about SIGHTINGS_PER_FRAME, by dropping whole trees evenly through the survey."""
    order = np.unique(members[:, 1], return_inverse=True)[1]
    kept: Ints = members[order % max(len(members) // (SIGHTINGS_PER_FRAME * frames), 1) == 0]
    return kept


@dataclass(frozen=True)
class MountChange:
    """A row for each camera: a turn about its right, down and forward axes, then seconds."""

    change: Floats
    standard_error: Floats


def adjust_mounts(mapped: MappedStretch, camera: Ints, sensor: Sensor) -> MountChange:
    """`camera` numbers each frame's camera from 0."""
    frames, cameras = len(mapped.observations), camera.max() + 1
    pose_noise = (
        sensor.pose_noise if sensor.position_m else [*sensor.pose_noise, ROAD_GPS_M, ROAD_GPS_M, ROAD_LEVEL_M]
    )
    effect = np.zeros((frames, 6, 4))
    effect[:, :3, :3] = [observation.world_from_camera for observation in mapped.observations]
    effect[..., 3] = mapped.rates
    # Unknowns: each frame's correction, the slow drift within it, and the mounts.
    identity = sparse.identity(6 * frames, format="csr")
    jitter_from_unknowns = sparse.hstack(
        [identity, -identity, -_blocks(effect, camera, cameras)], format="csr"
    )
    jitter = np.tile([noise.jitter for noise in pose_noise], frames)
    drift = _drift_information(
        pose_noise, np.array([observation.clock_s for observation in mapped.observations])
    )
    steady = sparse.block_diag(
        [0 * identity, drift, sparse.diags(np.tile(LOOSEST**-2, cameras))], format="csr"
    )

    unknowns = np.r_[mapped.corrections.ravel(), np.zeros(6 * frames + 4 * cameras)]
    state, trust = mapped.trees.state, np.ones(6 * frames)
    for outlier_sigmas in OUTLIER_SIGMAS:
        by_tree, by_pose, error = _weighted_residuals(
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


def _weighted_residuals(
    mapped: MappedStretch, corrections: Floats, state: Floats, outlier_sigmas: float
) -> tuple[Floats, Floats, Floats]:
    origins = np.array([observation.origin_m for observation in mapped.observations]) + corrections[:, 3:]
    edges = mapped.edges.rotated(Rotation.from_rotvec(corrections[:, :3]).as_matrix()[mapped.frame])
    error, jacobian = residuals(edges, state[mapped.tree], origins[mapped.frame], mapped.noise_scale)
    root = (1 + (error / outlier_sigmas) ** 2) ** -0.5
    jacobian = jacobian * root[..., None]
    return jacobian[..., :5], pose_jacobian(jacobian, 6), (error * root).ravel()


def _blocks(blocks: Floats, column: Ints, columns: int) -> sparse.csr_matrix:
    """One block in each row of blocks."""
    count, height, width = blocks.shape
    return sparse.bsr_matrix(
        (blocks, column, np.arange(count + 1)), (count * height, columns * width)
    ).tocsr()


def _drift_information(pose_noise: list[GaussMarkov], clock_s: Floats) -> sparse.csr_matrix:
    drift, correlation_s = np.array([[noise.drift, noise.correlation_s] for noise in pose_noise]).T
    correlation = np.exp(-np.maximum(np.diff(clock_s, prepend=-np.inf), 1e-3)[:, None] / correlation_s)
    innovation = sparse.identity(correlation.size) - sparse.diags(correlation[1:].ravel(), -len(pose_noise))
    return (innovation.T @ sparse.diags(1 / (drift**2 * (1 - correlation**2)).ravel()) @ innovation).tocsr()


@dataclass(frozen=True)
class MountSolution:
    name: str
    camera: Camera
    error: dict[str, float]
    """Each term's 95% bound, in degrees or seconds."""
    undetermined: list[str]
    """Terms that the survey cannot give, and that keep their old values."""


def calibrate_mount(
    log: Path,
    out: Path,
    lever_arm: tuple[float, float, float] | None,
    progress: Callable[[int, int], None] | None = None,
) -> list[MountSolution]:
    """Starts from the log's cameras, with whatever `out` says of them, and writes the mounts to it."""
    if lever_arm and not (np.abs(lever_arm) <= LONGEST_ARM_M).all():
        raise TreeScoutError(f"--lever-arm: should be three lengths in metres, up to {LONGEST_ARM_M:g}")
    frames, sensor = _longest_survey(log)
    logged = {each.frame.camera_name: each.frame.camera for each in frames if each.frame.camera}
    rig = read_rig(out) if out.exists() else None
    arm = {"lever_arm": lever_arm} if lever_arm else {}
    start = {}
    for name, camera in logged.items():
        own = rig.camera(name) if rig else camera
        start[name] = _with_mount(
            own, **camera.mount.model_dump() | own.mount.model_dump(exclude_unset=True) | arm
        )
    with threadpool_limits(1, "blas"):
        cameras, errors = _adjusted(log, frames, sensor, Rig(out, start), progress)
    solutions = [
        _solution(name, start[name], cameras[name], errors[n] * UNITS) for n, name in enumerate(start)
    ]
    if all(len(each.undetermined) == len(TERMS) for each in solutions):
        raise InputError(log, "the survey determines neither angles nor clock: pass the same trees both ways")
    for each in solutions:
        # A zero that nothing measured is left out: written, it would count as known.
        terms = each.camera.mount.model_dump(mode="json")
        stated = each.camera.mount.model_dump(exclude_defaults=True) | arm
        if rig:
            stated |= rig.camera(each.name).mount.model_dump(exclude_unset=True)
        mount = {t: terms[t] for t in terms if t in stated or (t in TERMS and t not in each.undetermined)}
        update_camera(out, ({} if rig else lens_keys(each.camera)) | {"mount": mount}, each.name)
    return solutions


def _adjusted(
    log: Path,
    frames: list[RecordedFrame],
    sensor: Sensor,
    start: Rig,
    progress: Callable[[int, int], None] | None,
) -> tuple[dict[str, Camera], Floats]:
    """The cameras, and for each the standard errors of TERMS."""
    cameras, names, posed = start.cameras, list(start.cameras), [each.frame for each in frames]
    for done in range(ROUNDS):
        if progress:
            progress(done * len(frames), ROUNDS * len(frames))
        mapped = map_afresh(frames, recalibrated(posed, Rig(start.path, cameras)), sensor)
        if mapped is None or len(mapped.observations) < FEWEST_FRAMES:
            raise InputError(log, "too few trees were followed to measure a mount")
        camera = np.array([names.index(observation.frame.camera_name) for observation in mapped.observations])
        change, error = _change(mapped, camera, len(names), sensor)
        known = np.isfinite(error)
        cameras = {name: _changed(cameras[name], (change * known)[n]) for n, name in enumerate(names)}
        if known.any() and (abs(change) < error)[known].all():
            break
    return cameras, error


def _solution(name: str, start: Camera, solved: Camera, error: Floats) -> MountSolution:
    """The solved camera, with the old value of each term that the survey does not determine."""
    steep = abs(start.mount.pitch) > STEEP_DEG or abs(solved.mount.pitch) > STEEP_DEG
    moved = np.array([getattr(solved.mount, term) - getattr(start.mount, term) for term in TERMS])
    if steep:
        moved[:3] = Rotation.from_matrix(start.mount.rotation.T @ solved.mount.rotation).as_rotvec(
            degrees=True
        )
    known = (error <= USEFUL) | ((abs(moved) > 3 * error) & (error <= ROUGH))
    unknown = [term for term, sure in zip(TERMS, known, strict=True) if not sure]
    if steep:
        camera = _changed(start, moved * known / UNITS)
    else:
        camera = _with_mount(solved, **{term: getattr(start.mount, term) for term in unknown})
    return MountSolution(name, camera, dict(zip(TERMS, (2 * error).tolist(), strict=True)), unknown)


def _longest_survey(log: Path) -> tuple[list[RecordedFrame], Sensor]:
    with reading(log) as database:
        record = Record(database)
        surveys = [survey for survey in record.surveys() if survey.sensor in (AERIAL.name, STREET.name)]
        if not surveys:
            raise InputError(log, "holds no survey made with a camera")
        survey = max(surveys, key=record.frame_count)
        sensor = SENSORS[survey.sensor]
        frames = list(islice(record.frames(survey), MOST_FRAMES[sensor is AERIAL]))
    lenses = Counter((each.frame.camera_name, each.frame.camera) for each in frames)
    usual = dict(pair for pair, _ in reversed(lenses.most_common()))  # a folder may mix two cameras' photos
    return [each for each in frames if each.frame.camera == usual[each.frame.camera_name]], sensor


def _change(mapped: MappedStretch, camera: Ints, cameras: int, sensor: Sensor) -> tuple[Floats, Floats]:
    """The change to each mount, and its standard error. A camera that is far out gets only a rough turn."""
    axes = np.array([observation.world_from_camera for observation in mapped.observations])
    turns = Rotation.from_rotvec((mapped.corrections[:, None, :3] @ axes)[:, 0])
    change, error = np.zeros((cameras, 4)), np.full((cameras, 4), np.inf)
    for n in np.unique(camera):
        own = turns[camera == n]
        if np.median(own.magnitude()) > GROSS_RAD:
            change[n, :3], error[n, :3] = own.mean().as_rotvec(), GROSS_RAD
    if not change.any():
        adjusted = adjust_mounts(mapped, camera, sensor)
        change[: len(adjusted.change)] = adjusted.change
        error[: len(adjusted.change)] = adjusted.standard_error
    return change, error


def _changed(camera: Camera, change: Floats) -> Camera:
    mount = camera.mount
    turned = mount.rotation @ Rotation.from_rotvec(change[:3]).as_matrix()
    yaw, pitch, roll = (round(angle, 2) for angle in mount_angles(turned))
    return _with_mount(
        camera, yaw=yaw, pitch=pitch, roll=roll, clock_offset=round(mount.clock_offset + float(change[3]), 3)
    )


def _with_mount(camera: Camera, **terms: object) -> Camera:
    return camera.model_copy(update={"mount": Mount.model_validate(camera.mount.model_dump() | terms)})
