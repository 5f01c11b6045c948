"""Making a log's map again from its record, perhaps with other cameras or by the baseline method."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge.errors import InputError, TreeScoutError
from edge.geometry.camera import Camera, Mount, Rig, fitted_lens
from edge.geometry.map_window import ORTHOMOSAIC
from edge.geometry.pose import PosedFrame
from edge.log.flights import Flight
from edge.log.map_tables import MapTables, read_bookmark
from edge.log.observations import Record, RecordedFrame, Survey
from edge.log.placements import adopt_added_trees
from edge.mapping.evidence import Ground
from edge.mapping.gps_lag import without_lag
from edge.mapping.landmarks import Landmarks
from edge.mapping.mapper import Mapper, MosaicMapper
from edge.mapping.measurement import Trajectory
from edge.mapping.sensors import AERIAL, GPS_ERROR_M, SENSORS
from edge.telemetry.clocks import shifted_frames

TRACKED_SHARE = 0.4  # of a flight's boxes: if fewer make trees, its frames hardly overlap
SAME_LENS = 0.03  # of the focal length: about what a calibration changes


def open_ground(terrain: Path | None) -> Ground | None:
    if terrain is None:
        return None
    from edge.geometry.terrain import Terrain

    return Terrain(terrain).altitudes_m


def survey_ground(survey: Survey) -> Ground | None:
    terrain = survey.details.get("terrain")
    if terrain and not Path(terrain).is_file():
        raise InputError(
            terrain, "this log's tree heights came from it: run locate on the log with --terrain"
        )
    return open_ground(Path(terrain) if terrain else None)


def new_mapper(tables: MapTables, survey: Survey) -> Mapper:
    if survey.sensor == ORTHOMOSAIC:
        return MosaicMapper(tables, survey.number)
    return Mapper(tables, SENSORS[survey.sensor], survey.number, survey_ground(survey))


def new_flight(database: sqlite3.Connection, survey: Survey) -> Flight | None:
    return Flight(database, survey) if survey.sensor == AERIAL.name else None


def replay(frames: Iterable[RecordedFrame], mapper: Mapper, step: Callable[[], None] = lambda: None) -> None:
    """Feeds logged frames to the mapper. Their crops were rated when they were logged."""
    for stored in frames:
        mapper.add(stored.frame, stored.sightings, stored.first_sighting, stored.rate_crops)
        step()


def solve_again(
    database: sqlite3.Connection, step: Callable[[], None] = lambda: None, sorted_survey: Survey | None = None
) -> None:
    """Replaces the map, but not its trees' ids.

    The frames of `sorted_survey` were logged in another order, so they are tied to each other again.
    """
    record, tables = Record(database), MapTables(database, tidy_photos=False)
    for survey in record.surveys():
        if bookmark := read_bookmark(database, survey):
            tables.adopt(bookmark.in_view)  # so that their ids are kept too
    with tables.keeping_ids():
        tables.clear()
        for survey in record.surveys():
            flight = new_flight(database, survey)
            if flight:
                flight.replay_all(bool(sorted_survey and sorted_survey.key == survey.key), step)
            tables.begin_provisional(survey)
            if flight and len(flight.solver):
                _map_by_pictures(flight, tables, survey)
                if survey.details.get("live"):
                    flight.drop_imagery()
            elif lag_s := _map_by_boxes(record.frames(survey), tables, survey, step).gps_lag.lag_s:
                tables.withdraw()
                _map_by_boxes(_without_lag(record, survey, lag_s), tables, survey)
            tables.keep_provisional()
            record.mark(survey, survey.complete, "map")
    adopt_added_trees(database)


def solve_flight(
    database: sqlite3.Connection,
    flight: Flight,
    survey: Survey,
    lag_s: float = 0.0,
    published: set[int] | None = None,
) -> None:
    """Replaces the provisional trees of the log's last survey, if pictures or a known lag can do better.

    The new ones are provisional too, so the flight may go on. `published` is as in `MapTables`.
    """
    if not (len(flight.solver) or lag_s):
        return
    tables = MapTables(database, tidy_photos=False)
    tables.published = published
    tables.begin_provisional(survey)
    with tables.keeping_ids():
        tables.withdraw()
        if len(flight.solver):
            _map_by_pictures(flight, tables, survey)
        else:
            _map_by_boxes(_without_lag(Record(database), survey, lag_s), tables, survey)
    adopt_added_trees(database)


class NoTimeError(Exception):
    """Raised from a flight's `heartbeat`, when something more urgent than solving it has come up."""


@contextmanager
def undone_if_no_time(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("SAVEPOINT solving")
    try:
        yield
    except NoTimeError:
        database.execute("ROLLBACK TO solving")
    database.execute("RELEASE solving")


def _map_by_pictures(flight: Flight, tables: MapTables, survey: Survey) -> None:
    """On the surface if it can. Where the pictures hardly match, the boxes may still hold the poses."""
    flight.refine()
    flight.save_tiles()
    if not (flight.has_tiles and flight.mostly_tied):
        _map_by_boxes(flight.refined(), tables, survey, flight.heartbeat)
        if not flight.has_tiles or tables.share_on_trees(survey) >= TRACKED_SHARE:
            return
        tables.withdraw()
    flight.place_trees(tables, survey_ground(survey))


def _map_by_boxes(
    frames: Iterable[RecordedFrame],
    tables: MapTables,
    survey: Survey,
    step: Callable[[], None] = lambda: None,
) -> Mapper:
    mapper = new_mapper(tables, survey)
    replay(frames, mapper, step)
    mapper.finish()
    return mapper


def _without_lag(record: Record, survey: Survey, lag_s: float) -> Iterator[RecordedFrame]:
    poses = without_lag([frame.pose for frame in record.each_frame(survey)], lag_s)
    for stored, pose in zip(record.frames(survey), poses, strict=True):
        yield replace(stored, frame=replace(stored.frame, pose=pose))


def refuse_merged(log: Path, database: sqlite3.Connection) -> None:
    if any(survey.solved_by == "merge" for survey in Record(database).surveys()):
        raise InputError(
            log, "is a merged inventory, with no sightings: use the surveys' own logs, and merge"
        )


def terrain_faults(database: sqlite3.Connection, terrain: Path | None) -> list[str]:
    if terrain and database.execute("SELECT count(*) > 0 AND count(height_m) = 0 FROM trees").fetchone()[0]:
        return [f"{terrain}: gave no tree a height: it does not cover them, or lies above or far below them"]
    return []


def recalibrated(frames: Sequence[PosedFrame], rig: Rig) -> list[PosedFrame]:
    """The frames as if logged with these cameras. Poses move by the change in each one's clock offset."""
    cameras: dict[tuple[str, Camera | None], Camera] = {}
    shift_s: dict[str, float] = {}
    for name, old in {(frame.camera_name, frame.camera) for frame in frames}:
        assert old is not None
        given = rig.camera(name)
        new = fitted_lens(given, (old.width, old.height), 0)
        if new is None:
            sizes = f"{given.width}×{given.height} pictures, not the log's {old.width}×{old.height}"
            raise InputError(rig.path, f"is for {sizes}")
        cameras[name, old] = new
        shift_s[name] = new.mount.clock_offset - old.mount.clock_offset
    return shifted_frames(
        [replace(frame, camera=cameras[frame.camera_name, frame.camera]) for frame in frames], shift_s
    )


def recalibrate_log(record: Record, rig: Rig) -> None:
    """Where a name covers several cameras, as a van's and a drone's, only that with this lens changes."""
    surveys = [survey for survey in record.surveys() if survey.sensor in SENSORS]
    known = {(survey.sensor, *pair) for survey in surveys for pair in record.cameras(survey)}
    chosen = set[tuple[str, str, Camera]]()
    for name in {name for _, name, _ in known}:
        own = {each for each in known if each[1] == name}
        if len({(sensor, _lens(camera)) for sensor, _, camera in own}) > 1:
            own = {each for each in own if _alike(each[2], rig.camera(name))}
            if len({sensor for sensor, _, _ in own}) != 1:
                raise InputError(
                    rig.path, "the log holds several cameras, and its lens does not single one out"
                )
        chosen |= own
    for survey in surveys:
        frames = record.posed_frames(survey).items()
        changing = {
            n: frame for n, frame in frames if (survey.sensor, frame.camera_name, frame.camera) in chosen
        }
        for number, frame in zip(changing, recalibrated(list(changing.values()), rig), strict=True):
            record.replace_pose_and_camera(number, frame)


def _lens(camera: Camera) -> Camera:
    return camera.model_copy(update={"mount": Mount()})


def _alike(logged: Camera, given: Camera) -> bool:
    resized = fitted_lens(given, (logged.width, logged.height), 0)
    return resized is not None and abs(resized.fx / logged.fx - 1) < SAME_LENS


def solve_by_baseline(database: sqlite3.Connection) -> None:
    """Replaces the map with the three-station method's, for comparison with the mapper's."""
    from edge.mapping.baseline import three_station_trees

    record, tables = Record(database), MapTables(database)
    tables.clear()
    rows, votes, stations = [np.zeros((0, 7))], [np.zeros((0, len(record.labels())))], 0
    for survey in record.surveys():
        if survey.sensor not in SENSORS:
            raise TreeScoutError("--method bearings needs a camera's rays, and this log holds an orthomosaic")
        trajectory, first_station = Trajectory(SENSORS[survey.sensor]), stations
        for stored in record.frames(survey):
            observation = trajectory.observe(stored.frame, stored.sightings, stored.first_sighting)
            pose = stored.frame.pose
            station = first_station + observation.station
            common = np.array([pose.latitude, pose.longitude, station, pose.time_s, pose.utc], float)
            bearing = np.degrees(np.arctan2(*observation.edges.ray[:, :2].T))
            ids = stored.first_sighting + np.arange(len(bearing))
            rows.append(np.column_stack([np.tile(common, (len(ids), 1)), bearing, ids]))
            votes.append(stored.sightings.votes)
            stations = station + 1
        record.mark(survey, survey.complete, "bearings")
    seen = np.concatenate(rows)
    positions, spread_m, tree = three_station_trees(seen[:, :2], seen[:, 2].astype(int), seen[:, 5])
    used = tree >= 0
    tree, used_votes = tree[used], np.concatenate(votes)[used]
    _, _, _, time_s, utc, _, sighting = seen[used].T

    trees = Landmarks.unknown(len(positions), used_votes.shape[1])
    trees.latitude, trees.longitude = positions.T
    trees.variance_east[:] = trees.variance_north[:] = spread_m**2 / 2
    trees.covariance[:], trees.gps_variance[:], trees.votes[:] = 0.0, GPS_ERROR_M**2, 0.0
    trees.views[:] = np.bincount(tree, minlength=len(trees))
    np.add.at(trees.votes, tree, used_votes)
    np.fmin.at(trees.landmark, tree, sighting)
    np.fmin.at(trees.utc, tree, utc)
    np.fmin.at(trees.first_seen_s, tree, time_s)
    np.fmax.at(trees.last_seen_s, tree, time_s)
    tables.add_members(trees.landmark[tree].astype(int), sighting.astype(int))
    tables.publish(trees)
