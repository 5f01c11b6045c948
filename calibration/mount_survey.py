"""A stretch of a logged survey, mapped afresh, as the raw material for measuring a mount."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from edge.arrays import Floats, Ints
from edge.columns import stacked
from edge.frames.frame import Shot
from edge.geometry.earth import step_m
from edge.log.database import writing
from edge.log.map_tables import MapTables
from edge.log.record import Record, Recorded
from edge.mapping.edges import Edges
from edge.mapping.mapper import Mapper
from edge.mapping.sensors import Sensor
from edge.mapping.tracker import Followed
from edge.mapping.tracks import Tracks
from edge.mapping.views import Path as Route
from edge.mapping.views import View
from edge.telemetry.clocks import shifted_shots

SIGHTINGS_PER_FRAME = 30  # more no longer sharpen a pose beyond what the GPS can check
NUDGE_S = 0.7  # speed is taken over this each way: over less, jitter passes for changes that date the clock


@dataclass(frozen=True)
class Mapped:
    views: list[View]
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


def map_afresh(frames: Sequence[Recorded], shots: Sequence[Shot], sensor: Sensor) -> Mapped | None:
    """`shots` replace the frames' own. None if no tree is found."""
    solved: dict[int, View] = {}
    ended: list[Tracks] = []
    noise_scales: list[float] = []

    def watch(followed: Followed) -> None:
        solved.update({held.view.serial: held.corrected() for held in followed.frames})
        ended.append(followed.tracks)
        noise_scales.append(followed.noise_scale)

    with tempfile.TemporaryDirectory() as folder, writing(Path(folder, "trial.db")) as database:
        survey = Record(database).add_survey("trial", "", sensor.name, {})
        mapper = Mapper(MapTables(database), sensor, survey.number, watch=watch)
        for stored, shot in zip(frames, shots, strict=True):
            mapper.match(shot, stored.sighted, stored.first_sighting)
            mapper.update(stored.sighted.votes[:, :0], stored.photographed)
        mapper.finish()
        rows = database.execute(
            "SELECT sighting, landmark FROM members JOIN trees USING (landmark) ORDER BY 1"
        )
        members = np.array(rows.fetchall(), int)
    if not len(members):
        return None

    every = _views(frames, shots, sensor)
    views = [every[serial] for serial in sorted(solved)]
    ids = np.concatenate([view.first_sighting + np.arange(len(view.edges)) for view in views])
    frame = np.repeat(np.arange(len(views)), [len(view.edges) for view in views])
    members = _thinned(members[np.isin(members[:, 0], ids)], len(views))
    row = np.searchsorted(ids, members[:, 0])
    tree = np.unique(members[:, 1], return_inverse=True)[1]
    tracks = stacked(ended)
    tracks = tracks[np.isin(tracks.track, members[:, 0])]
    tree_of_track = tree[np.searchsorted(members[:, 0], tracks.track)]
    longest = np.lexsort((-tracks.views, tree_of_track))
    known, first = np.unique(tree_of_track[longest], return_index=True)
    kept = np.isin(tree, known)
    return Mapped(
        views,
        _changes(views, [solved[view.serial] for view in views]),
        _rates(frames, shots, sensor)[sorted(solved)],
        tracks[longest[first]],
        stacked([view.edges for view in views])[row[kept]],
        frame[row[kept]],
        np.searchsorted(known, tree[kept]),
        float(np.median(noise_scales)),
    )


def _views(frames: Sequence[Recorded], shots: Sequence[Shot], sensor: Sensor) -> list[View]:
    route = Route(sensor)
    return [
        route.view(shot, each.sighted, each.first_sighting) for each, shot in zip(frames, shots, strict=True)
    ]


def _rates(frames: Sequence[Recorded], shots: Sequence[Shot], sensor: Sensor) -> Floats:
    """From both sides: one side's speed holds the frame's own jitter, which would pass for a late clock."""
    names = {shot.camera_name for shot in shots}
    earlier, later = (shifted_shots(shots, dict.fromkeys(names, side * NUDGE_S)) for side in (-1, 1))
    a, b = earlier[0].pose, later[0].pose
    start_m = np.append(
        step_m(a.latitude, a.longitude, b.latitude, b.longitude), 0.0
    )  # each path's own origin
    return _changes(_views(frames, earlier, sensor), _views(frames, later, sensor), start_m) / (2 * NUDGE_S)


def _changes(before: Sequence[View], after: Sequence[View], shift_m: Floats | float = 0.0) -> Floats:
    pairs = list(zip(before, after, strict=True))
    turns = Rotation.from_matrix([b.world_from_camera @ a.world_from_camera.T for a, b in pairs]).as_rotvec()
    return np.column_stack([turns, np.array([b.origin_m - a.origin_m for a, b in pairs]) + shift_m])


def _thinned(members: Ints, frames: int) -> Ints:
    """Whole trees, evenly through the survey."""
    order = np.unique(members[:, 1], return_inverse=True)[1]
    kept: Ints = members[order % max(len(members) // (SIGHTINGS_PER_FRAME * frames), 1) == 0]
    return kept
