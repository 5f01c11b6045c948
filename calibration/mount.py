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
from edge.geometry.camera import Camera, Mount
from edge.geometry.camera_file import LONGEST_ARM_M, Rig, read_rig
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
STEEP_DEG = 45.0  # from here on, a mount's yaw and roll are more and more one angle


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
    logged = {each.shot.camera_name: each.shot.camera for each in frames if each.shot.camera}
    rig = read_rig(out) if out.exists() else None
    arm = {"lever_arm": lever_arm} if lever_arm else {}
    start = {}
    for name, camera in logged.items():
        own = rig.camera(name) if rig else camera
        start[name] = _with(own, **camera.mount.model_dump() | own.mount.model_dump(exclude_unset=True) | arm)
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
    log: Path, frames: list[Recorded], sensor: Sensor, start: Rig, progress: Callable[[int, int], None] | None
) -> tuple[dict[str, Camera], Floats]:
    """The cameras, and for each the standard errors of TERMS."""
    cameras, names, shots = start.cameras, list(start.cameras), [each.shot for each in frames]
    for done in range(ROUNDS):
        if progress:
            progress(done * len(frames), ROUNDS * len(frames))
        mapped = map_afresh(frames, recalibrated(shots, Rig(start.path, cameras)), sensor)
        if mapped is None or len(mapped.views) < FEWEST_FRAMES:
            raise InputError(log, "too few trees were followed to measure a mount")
        camera = np.array([names.index(view.shot.camera_name) for view in mapped.views])
        change, error = _change(mapped, camera, len(names), sensor)
        known = np.isfinite(error)
        cameras = {name: _changed(cameras[name], (change * known)[n]) for n, name in enumerate(names)}
        if known.any() and (abs(change) < error)[known].all():
            break
    return cameras, error


def _solution(name: str, start: Camera, solved: Camera, error: Floats) -> MountSolution:
    """With what the survey does not determine put back."""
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
        camera = _with(solved, **{term: getattr(start.mount, term) for term in unknown})
    return MountSolution(name, camera, dict(zip(TERMS, (2 * error).tolist(), strict=True)), unknown)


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
