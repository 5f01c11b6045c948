"""Drives whose poses are wrong in ways that only the sightings can show."""

import csv

import numpy as np
import pytest

import treescout
from tests.surveys import drive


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
