"""A camera's mounting angles and clock offset, from an ordinary survey's log."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from calibration.camera_writer import lens_keys, update_camera
from calibration.mount_adjustment import adjust_mounts
from calibration.mount_survey import Mapped, map_afresh
from edge.arrays import Floats, Ints
from edge.errors import InputError, TreeScoutError
from edge.geometry.camera import LONGEST_ARM_M, Camera, Mount
from edge.geometry.camera_file import Rig, read_rig
from edge.geometry.rotations import mount_angles
from edge.log.database import reading
from edge.log.record import Record, Recorded
from edge.mapping.sensors import AERIAL, SENSORS, STREET, Sensor
from edge.survey.recalibration import recalibrated

MOST_FRAMES = {True: 500, False: 2500}  # aerial or not: several strips or streets, solved within a minute
FEWEST_FRAMES = 8
ROUNDS = 4  # of mapping and adjusting: the first map, made with the wrong mount, joins few of its passes
TERMS = ("pitch", "yaw", "roll", "clock_offset")  # turns about the camera's right, down and forward; seconds
UNITS = np.array([*[np.degrees(1)] * 3, 1.0])
USEFUL = np.array([0.3, 0.3, 0.3, 0.04])  # the standard error within which a term counts as determined
ROUGH = np.array([1.5, 1.5, 1.5, 0.1])  # or within which it does if it is plainly not its old value
GROSS_RAD = np.radians(10.0)  # a turn too large to solve as a small one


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
    """Starts from `out` if it exists, else from the log's own cameras, and writes the mounts to it."""
    if lever_arm and not (np.abs(lever_arm) <= LONGEST_ARM_M).all():
        raise TreeScoutError(f"--lever-arm: should be three lengths in metres, up to {LONGEST_ARM_M:g}")
    frames, sensor = _longest_survey(log)
    shots = [each.shot for each in frames]
    logged = {shot.camera_name: shot.camera for shot in shots if shot.camera}
    rig = read_rig(out) if out.exists() else Rig(out, logged)
    start = {name: rig.camera(name) for name in logged}
    if lever_arm:
        start = {name: _with(camera, lever_arm=lever_arm) for name, camera in start.items()}

    cameras, names = dict(start), list(start)
    with threadpool_limits(1, "blas"):
        for done in range(ROUNDS):
            if progress:
                progress(done * len(frames), ROUNDS * len(frames))
            mapped = map_afresh(frames, recalibrated(shots, Rig(out, cameras)), sensor)
            if mapped is None or len(mapped.views) < FEWEST_FRAMES:
                raise InputError(log, "too few trees were followed to measure a mount")
            camera = np.array([names.index(view.shot.camera_name) for view in mapped.views])
            change, error = _change(mapped, camera, len(names), sensor)

            cameras = {
                name: _changed(cameras[name], (change * (error < np.inf))[n]) for n, name in enumerate(names)
            }
            if (abs(change) < error)[np.isfinite(error)].all() and np.isfinite(error).any():
                break
    moved = np.array(
        [[getattr(cameras[n].mount, t) - getattr(start[n].mount, t) for t in TERMS] for n in names]
    )
    known = (error * UNITS <= USEFUL) | ((abs(moved) > 3 * error * UNITS) & (error * UNITS <= ROUGH))
    if not known.any():
        raise InputError(log, "the survey determines neither angles nor clock: pass the same trees both ways")

    solutions = []
    for n, name in enumerate(names):
        unknown = [term for term, sure in zip(TERMS, known[n], strict=True) if not sure]
        solved = _with(cameras[name], **{term: getattr(start[name].mount, term) for term in unknown})
        solutions.append(
            MountSolution(
                name, solved, dict(zip(TERMS, (2 * error[n] * UNITS).tolist(), strict=True)), unknown
            )
        )
    _save(out, solutions, out.exists())
    return solutions


def _longest_survey(log: Path) -> tuple[list[Recorded], Sensor]:
    with reading(log) as database:
        record = Record(database)
        surveys = [survey for survey in record.surveys() if survey.sensor in (AERIAL.name, STREET.name)]
        if not surveys:
            raise InputError(log, "holds no survey made with a camera")
        survey = max(surveys, key=record.frame_count)
        sensor = SENSORS[survey.sensor]
        frames = list(islice(record.frames(survey), MOST_FRAMES[sensor is AERIAL]))
    lenses = Counter((each.shot.camera_name, each.shot.camera) for each in frames)
    usual = dict(pair for pair, _ in reversed(lenses.most_common()))  # a folder may mix two cameras' photos
    return [each for each in frames if each.shot.camera == usual[each.shot.camera_name]], sensor


def _change(mapped: Mapped, camera: Ints, cameras: int, sensor: Sensor) -> tuple[Floats, Floats]:
    """And its standard error, which is unknown while a camera points quite another way than is logged."""
    axes = np.array([view.world_from_camera for view in mapped.views])
    turns = Rotation.from_rotvec((mapped.corrections[:, None, :3] @ axes)[:, 0])
    change, error = np.zeros((cameras, 4)), np.full((cameras, 4), np.inf)
    for n in np.unique(camera):
        own = turns[camera == n]
        if np.median(own.magnitude()) > GROSS_RAD:
            change[n, :3], error[n, :3] = own.mean().as_rotvec(), GROSS_RAD
    if not change.any():
        adjusted = adjust_mounts(mapped, camera, sensor)
        change[: len(adjusted.change)], error[: len(adjusted.change)] = (
            adjusted.change,
            adjusted.standard_error,
        )
    return change, error


def _changed(camera: Camera, change: Floats) -> Camera:
    mount = camera.mount
    turned = mount.rotation @ Rotation.from_rotvec(change[:3]).as_matrix()
    yaw, pitch, roll = (round(angle, 2) for angle in mount_angles(turned))
    return _with(
        camera, yaw=yaw, pitch=pitch, roll=roll, clock_offset=round(mount.clock_offset + float(change[3]), 3)
    )


def _with(camera: Camera, **terms: object) -> Camera:
    return camera.model_copy(update={"mount": Mount.model_validate(camera.mount.model_dump() | terms)})


def _save(out: Path, solutions: list[MountSolution], existing: bool) -> None:
    for each in solutions:
        lens = {} if existing else lens_keys(each.camera)
        update_camera(out, lens | {"mount": each.camera.mount.model_dump(mode="json")}, each.name)
