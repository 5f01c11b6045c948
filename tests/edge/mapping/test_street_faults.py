"""Drives whose poses are wrong in ways that only the sightings can show."""

import csv
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest

import treescout
from edge.geometry.camera import Mount
from tests.surveys import WIDE, drive


def rewrite(path, change):
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        change(row)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.parametrize("facing", [0, 90, 180])
@pytest.mark.parametrize("frames_back", [5, 25])
def test_reversing_with_no_compass_doubles_no_tree(tmp_path, facing, frames_back):
    scene = drive(length_m=300)
    turn = 70 - frames_back
    scene.poses = scene.poses[np.r_[0:70, 68:turn:-1, turn:150]]
    scene.poses[:, 0] = np.arange(len(scene.poses)) / 5
    scene.poses[:, 4] += facing
    scene.logged = scene.poses
    sightings, camera = scene.write(tmp_path)
    treescout.locate(sightings, tmp_path / "compass.db", camera=camera)
    rewrite(sightings, lambda row: row.update(yaw=""))
    summary = treescout.locate(sightings, tmp_path / "log.db", camera=camera, facing=facing)
    assert summary.frames_lost == 0
    assert scene.f1(tmp_path / "log.db") >= scene.f1(tmp_path / "compass.db") > 0.95


def test_turning_round_on_the_spot_is_not_taken_for_reversing(tmp_path):
    scene = drive(length_m=300)
    scene.poses = scene.logged = scene.poses[np.r_[0:100, 98:0:-1]]
    scene.poses[:, 0] = np.arange(len(scene.poses)) * 1.5
    scene.poses[100:, 4] += 180
    sightings, camera = scene.write(tmp_path)
    rewrite(sightings, lambda row: row.update(yaw=""))
    assert treescout.locate(sightings, tmp_path / "log.db", camera=camera).frames_lost == 0
    assert scene.f1(tmp_path / "log.db") > 0.97


def uneven_drive(**options):
    """Evenly spaced trees fit as well a step further on, so these are not."""
    scene, rng = drive(length_m=300, **options), np.random.default_rng(3)
    scene.trees[:, :2] += rng.uniform(-1, 1, (len(scene.trees), 2)) * (1, 4)
    return scene


def with_late_clock(scene, late_s):
    """Each frame gets the pose of a later moment, at the scene's 10 m/s."""
    step, count = round(late_s * 5), len(scene.poses)
    ends = [0, *np.flatnonzero(np.diff(scene.poses[:, 0]) > 20) + 1, count]
    rows = np.concatenate([np.arange(a + max(-step, 0), b - max(step, 0)) for a, b in pairwise(ends)])
    scene.poses, scene.logged = scene.poses[rows], scene.poses[rows + step]
    return scene


@pytest.mark.parametrize("late_s", [1.2, -3])
def test_a_corner_shows_a_late_clock(tmp_path, late_s):
    scene = with_late_clock(drive(length_m=300, bend_deg=70), late_s)
    log = scene.locate(tmp_path)
    assert scene.f1(log) > 0.9
    assert not treescout.locate(log).notes  # it is corrected only once
    assert scene.f1(log) > 0.9


def test_a_given_clock_offset_is_kept(tmp_path):
    scene = with_late_clock(drive(length_m=300, bend_deg=70), 1.2)
    scene.cameras = {"": WIDE.model_copy(update={"mount": Mount(clock_offset=-0.4)})}
    sightings, camera = scene.write(tmp_path)
    assert not treescout.locate(sightings, tmp_path / "log.db", camera=camera).notes


def test_a_straight_street_driven_both_ways_shows_a_late_clock(tmp_path):
    scene = with_late_clock(uneven_drive(back=True), 1.2)
    assert scene.f1(scene.locate(tmp_path)) > 0.95


@pytest.mark.parametrize(("offset_m", "released"), [((0, 12), False), ((-30, 38), False), ((20, 5), True)])
def test_a_second_drive_that_lies_off_the_first_doubles_no_tree(tmp_path, offset_m, released):
    scene = uneven_drive(back=True)
    log = scene.locate(tmp_path)
    if released:  # 0.2.0 kept no single passes
        with closing(sqlite3.connect(log)) as database, database:
            database.execute("DELETE FROM pass_landmarks")
    before = {tree.tree_id for tree in treescout.read_trees(log)}
    scene.logged[:, :3] += (86400, *offset_m)
    sightings, camera = scene.write(tmp_path / "second", seed=1)
    summary = treescout.locate(sightings, log, camera=camera)
    assert {tree.tree_id for tree in treescout.read_trees(log)} == before
    assert scene.f1(log) > 0.95
    assert "were moved onto it" in summary.notes[0]


def test_a_parallel_street_is_not_moved_onto_the_first(tmp_path):
    log = uneven_drive().locate(tmp_path)
    other = drive(length_m=300)
    other.trees[:, :2] += np.random.default_rng(4).uniform(-1, 1, (len(other.trees), 2)) * (1, 4) + (40, 0)
    other.trees[:, 2] = other.trees[::-1, 2]
    other.poses[:, :2] += (600, 40)
    other.logged = other.poses
    sightings, camera = other.write(tmp_path / "second")
    summary = treescout.locate(sightings, log, camera=camera)
    assert (summary.notes, summary.faults) == ((), [])
    assert len(other.pairs(log)) >= len(other.trees) - 2


def test_a_slow_walk_along_an_evenly_planted_row_is_left_alone(tmp_path):
    scene = drive(length_m=600, step_m=3)
    scene.trees = np.array([[side, north, 9, 4.5] for side in (-8, 8) for north in range(30, 600, 32)], float)
    scene.poses[:, 0] *= 10
    scene.logged = scene.poses
    assert scene.f1(scene.locate(tmp_path)) > 0.95


def test_a_tree_whose_top_is_never_in_the_picture_has_no_height(tmp_path):
    scene = drive()
    sightings, camera = scene.write(tmp_path)
    rewrite(sightings, lambda row: row.update(top=row["top"] and 0))
    treescout.locate(sightings, tmp_path / "log.db", camera=camera)
    assert {(tree.height_m, tree.top_altitude_m) for tree in treescout.read_trees(tmp_path / "log.db")} == {
        (None, None)
    }


def rig():
    return {name: WIDE.model_copy(update={"mount": Mount(yaw=yaw)}) for name, yaw in (("a", 0), ("b", 180))}


def test_skew_between_a_rigs_stamps_is_removed(tmp_path):
    scene = drive(length_m=300, cameras=rig())
    sightings, camera = scene.write(tmp_path)

    def skew(row):
        row["time"] = (
            datetime.fromisoformat(row["time"]) + timedelta(seconds=4 * (row["camera"] == "b"))
        ).isoformat()

    rewrite(sightings, skew)
    summary = treescout.locate(sightings, tmp_path / "log.db", camera=camera)
    assert "-4.0 s was added to the clock of camera b" in summary.notes[0]
    assert scene.f1(tmp_path / "log.db") > 0.95


def test_a_rigs_camera_whose_late_clock_moved_its_positions_is_brought_back(tmp_path):
    scene = uneven_drive(cameras=rig())
    sightings, camera = scene.write(tmp_path)

    def late(row):
        if row["camera"] == "b":
            row["time"], row["latitude"], *_ = scene.pose_cells(
                scene.poses[int(row["frame"])] + (2, 0, 20, 0, 0, 0, 0)
            )

    rewrite(sightings, late)
    summary = treescout.locate(sightings, tmp_path / "log.db", camera=camera)
    assert "-2.0 s was added to the clock of camera b" in summary.notes[0]
    assert scene.f1(tmp_path / "log.db") > 0.95
