"""Logs of trees at given places, made without mapping anything."""

import sqlite3
from contextlib import closing
from datetime import datetime

import numpy as np
from click.testing import CliRunner

from edge.geometry.camera import Camera
from edge.geometry.geodesy import offsets_m, positions_at
from edge.geometry.pose import Pose, PosedFrame
from edge.inference.detections import Sightings
from edge.log.database import writing
from edge.log.observations import Record
from edge.log.trees import Ruling, correct
from treescout.cli import main

ORIGIN = (52.25, -1.5)
NOTHING = Sightings(np.zeros(0), np.zeros((0, 0)), np.zeros((0, 4)))


def forest(seed=0, side=14, gap_m=6.0, jitter_m=1.5):
    grid = np.stack(np.meshgrid(*[np.arange(side) * gap_m] * 2), -1).reshape(-1, 2)
    return grid + np.random.default_rng(seed).uniform(-jitter_m, jitter_m, grid.shape)


def logged(
    path, at_m, key=None, day="2026-06-01", health="healthy", east_m=(-10, 100), origin=ORIGIN, ids=None
):
    """Its frames cover `east_m`, and from 20 m south of the origin to 100 m north."""
    key, at_m = key or path.stem, np.array(at_m, float).reshape(-1, 2)
    stations = [(x, 40.0) for x in np.arange(east_m[0], east_m[1] + 1, 10) for _ in range(3)]
    stations = np.array(stations) + np.tile([(0, -3), (0, 0), (0, 3)], (len(stations) // 3, 1))
    camera = Camera(width=120, height=1260, fx=1000, fy=1000, cx=60, cy=630)
    time_s = day and datetime.fromisoformat(f"{day}T09:00:00+00:00").timestamp()
    with writing(path) as database:
        record = Record(database)
        survey = record.add_survey(key, path.name, "aerial", {})
        for n, place in enumerate(positions_at(origin, stations).tolist()):
            pose = Pose(*place, time_s, yaw_deg=0, pitch_deg=-90)
            record.add_frame(
                survey, PosedFrame(f"{key}{n}", str(n), pose, camera, drop_m=100), NOTHING, 1, {}
            )
        record.mark(survey, True, "map")
        grades, seen = np.broadcast_to(health, len(at_m)).tolist(), day and f"{day}T09:00:00.000Z"
        for n, (place, grade) in enumerate(zip(positions_at(origin, at_m).tolist(), grades, strict=True)):
            rating = (grade, None, None) if grade == "unrated" else (grade, grade, 0.9)
            name = f"{key}-{n if ids is None else ids[n]}"
            row = (name, *place, 2.2, None, 20, 4, *rating, None, 10, seen, seen, n, n)
            database.execute(f"INSERT INTO mapped_trees VALUES (?{',?' * 15})", row)
            database.execute("INSERT INTO photos VALUES (?,?)", (n, name.encode()))
    return path


def places_m(trees, origin=ORIGIN):
    return offsets_m(origin, np.array([(tree.latitude, tree.longitude) for tree in trees]))


def rule(log, tree_id, *said):
    with writing(log) as database:
        correct(database, tree_id, Ruling(*said))


def rows(log, query):
    with closing(sqlite3.connect(log)) as database:
        return database.execute(query).fetchall()


def command(*words, fails=False):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result
