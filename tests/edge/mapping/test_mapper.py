import csv
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine

import treescout
from edge.geometry.camera import Camera, Mount
from tests.surveys import GROUND_M, WIDE, drive, flight

FISHEYE = Camera(
    width=1600, height=1600, fx=480, fy=480, cx=800, cy=800, model="fisheye", distortion=(0.02, 0, 0, 0)
)
PANORAMA = Camera.from_fov(4000, 2000, 360)
RIG = {
    name: WIDE.model_copy(update={"mount": Mount(yaw=yaw)}) for name, yaw in (("left", -50), ("right", 50))
}


def test_a_drive_gives_each_tree_once_with_its_size_health_and_times(tmp_path):
    scene = drive()
    log = scene.locate(tmp_path)
    assert scene.f1(log, reach_m=1.0) > 0.97
    for tree, row in scene.pairs(log):
        _, _, height, crown = scene.trees[row]
        assert tree.height_m == pytest.approx(height, rel=0.15)
        assert tree.crown_m == pytest.approx(crown, rel=0.15)
        assert tree.top_altitude_m == pytest.approx(GROUND_M + height, abs=1.5)
        assert tree.health == tree.label == scene.grades[row]
        assert "2026-06-02T09:00:00.000Z" <= tree.first_seen < tree.last_seen < "2026-06-02T09:00:25"
        assert tree.error_m > np.hypot(*(scene.plane(tree.longitude, tree.latitude) - scene.trees[row, :2]))


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"cameras": {"": FISHEYE}}, id="fisheye"),
        pytest.param({"cameras": {"": PANORAMA}, "step_m": 8.0}, id="panorama"),
        pytest.param({"cameras": RIG, "step_m": 3.0}, id="two cameras"),
        pytest.param({"origin": (-16.8, 179.9999), "bend_deg": 80}, id="longitude 180"),
        pytest.param({"origin": (78.2, 15.6), "bend_deg": -80}, id="far north"),
    ],
)
def test_street_cameras_and_places(tmp_path, options):
    scene = drive(**options)
    assert scene.f1(scene.locate(tmp_path)) > 0.95


def test_boxes_that_are_too_small_close_by_hardly_move_street_trees(tmp_path):
    scene = drive(size_power=0.15)
    assert scene.f1(scene.locate(tmp_path), reach_m=1.0) > 0.9


@pytest.mark.parametrize("roll", [90, 180])
def test_a_street_camera_on_its_side_or_head(tmp_path, roll):
    scene = drive()
    scene.poses[:, 6] = scene.logged[:, 6] = roll
    assert scene.f1(scene.locate(tmp_path)) > 0.95


@pytest.mark.parametrize("off_deg", [6, 40, -90, 180])
def test_a_camera_that_does_not_face_the_way_it_travels(tmp_path, off_deg):
    scene = drive(length_m=400)
    scene.poses[:, 4] += off_deg
    assert scene.f1(scene.locate(tmp_path)) > 0.9


def test_a_revisit_with_another_gps_error_joins_the_same_trees(tmp_path):
    scene = drive(back=True)
    scene.logged[len(scene.logged) // 2 :, 1:3] += (2.0, -1.5)
    log = scene.locate(tmp_path)
    assert scene.f1(log) > 0.95
    assert np.median([tree.views for tree in treescout.read_trees(log)]) > 18


def test_a_later_survey_joins_the_trees_resting_in_the_log(tmp_path):
    scene = drive()
    log = scene.locate(tmp_path)
    before = {tree.tree_id: tree.views for tree in treescout.read_trees(log)}
    scene.logged += (86400, 1.0, 1.0, 0, 0, 0, 0)
    sightings, camera = scene.write(tmp_path / "next day", seed=1)
    assert treescout.locate(sightings, log, camera=camera).new_trees == 0
    assert all(tree.views > before[tree.tree_id] for tree in treescout.read_trees(log))


def reversed_strip(scene):
    scene.logged[13:26, 4] += 180


def stuck_yaw(scene):
    scene.logged[:, 4] = 0


def rolled_over(scene):
    scene.logged[:, 6] = 180


def compass_bias(scene):
    scene.logged[:, 4] += 9


def over_a_ridge(scene):
    scene.logged[:, 3] += 60


def gps_glitch(scene):
    scene.logged[[6, 20], 1:3] += (4, -5)


@pytest.mark.parametrize(
    "fault", [reversed_strip, stuck_yaw, rolled_over, compass_bias, over_a_ridge, gps_glitch]
)
def test_a_flight_corrects_its_poses(tmp_path, fault):
    scene = flight()
    fault(scene)
    assert scene.f1(scene.locate(tmp_path)) > 0.95


@pytest.mark.parametrize("pitch", [-90, -60, -40])
def test_nadir_and_oblique_flights_measure_crowns_but_guess_no_heights(tmp_path, pitch):
    scene = flight(pitch=pitch)
    log = scene.locate(tmp_path)
    assert scene.f1(log, reach_m=1.0) > 0.95
    pairs = scene.pairs(log)
    assert np.median([abs(tree.crown_m - scene.trees[row, 3]) for tree, row in pairs]) < 0.3
    assert np.median([abs(tree.top_altitude_m - GROUND_M - scene.trees[row, 2]) for tree, row in pairs]) < 1
    assert all(tree.height_m is None for tree, _ in pairs)


def test_terrain_gives_aerial_heights(tmp_path):
    profile = {"width": 50, "height": 50, "count": 1, "dtype": "float32", "crs": "EPSG:4326"}
    with rasterio.open(
        tmp_path / "dem.tif", "w", transform=Affine(4e-4, 0, 11.99, 0, -4e-4, 57.01), **profile
    ) as dem:
        dem.write(np.full((1, 50, 50), GROUND_M, np.float32))
    scene = flight(strips=2)
    pairs = scene.pairs(scene.locate(tmp_path, terrain=tmp_path / "dem.tif"))
    assert np.median([abs(tree.height_m - scene.trees[row, 2]) for tree, row in pairs]) < 1


@pytest.mark.parametrize("make", [flight, drive])
def test_frames_that_fit_nothing_make_next_to_no_trees(tmp_path, make):
    scene = make()
    scene.poses[:] = np.random.default_rng(0).permutation(scene.poses)
    scene.poses[:, 4] += np.random.default_rng(1).uniform(-25, 25, len(scene.poses))
    sightings, camera = scene.write(tmp_path)
    summary = treescout.locate(sightings, tmp_path / "log.db", camera=camera)
    assert summary.frames_lost > summary.frames_used / 2
    assert summary.new_trees <= 0.1 * len(scene.trees)


def test_a_standstill_does_not_outvote_other_views(tmp_path):
    scene = drive()
    scene.poses = scene.logged = np.insert(scene.poses, 40, np.repeat(scene.poses[40:41], 100, 0), 0)
    scene.logged[:, 0] = np.arange(len(scene.logged)) / 5
    sightings, camera = scene.write(tmp_path)
    with sightings.open() as file:
        rows = list(csv.reader(file))
    for row in rows[1:]:
        row[-1] = "dead" if 40 <= int(row[0]) <= 140 else row[-1] and "healthy"
    with sightings.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    treescout.locate(sightings, tmp_path / "log.db", camera=camera)
    assert {tree.health for tree in treescout.read_trees(tmp_path / "log.db")} == {"healthy"}
    assert scene.f1(tmp_path / "log.db") > 0.95


@pytest.mark.parametrize(
    ("noise_deg", "step_m", "ranged", "least_f1"), [(1, 2, False, 0.9), (4, 6, True, 0.8)]
)
def test_bare_bearings(tmp_path, noise_deg, step_m, ranged, least_f1):
    scene, rng = drive(length_m=500, step_m=step_m), np.random.default_rng(0)
    with (tmp_path / "bearings.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["frame", "time", "latitude", "longitude", "bearing", "range"])
        for n, pose in enumerate(scene.poses):
            offset = scene.trees[:, :2] - pose[1:3]
            for row in np.flatnonzero(np.hypot(*offset.T) < 18):
                scene.views[row] += 1
                bearing = np.degrees(np.arctan2(*offset[row])) + rng.normal(0, noise_deg)
                rough = np.hypot(*offset[row]) * rng.lognormal(0, 0.2) if ranged else ""
                rows.writerow([n, *scene.pose_cells(pose)[:3], bearing, rough])
    treescout.locate(tmp_path / "bearings.csv", tmp_path / "log.db")
    assert scene.f1(tmp_path / "log.db") > least_f1
    tree = treescout.read_trees(tmp_path / "log.db")[0]
    assert (tree.health, tree.height_m, tree.crown_m, tree.top_altitude_m) == ("unrated", None, None, None)


@pytest.mark.parametrize(("ranges_m", "trees"), [((11, 9), 1), ((3, 30), 0), (("", ""), 0)])
def test_two_bearings_make_a_tree_only_if_their_ranges_agree(tmp_path, ranges_m, trees):
    scene = drive(step_m=12)
    scene.trees = np.array([[8, scene.poses[0, 2] + 6]])
    with (tmp_path / "bearings.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["frame", "time", "latitude", "longitude", "bearing", "range"])
        for n, seen in enumerate(zip((53.1, 126.9), ranges_m, strict=True)):
            rows.writerow([n, *scene.pose_cells(scene.poses[n])[:3], *seen])
    treescout.locate(tmp_path / "bearings.csv", tmp_path / "log.db")
    assert (
        len(treescout.read_trees(tmp_path / "log.db")) == len(scene.pairs(tmp_path / "log.db", 0.5)) == trees
    )


def test_sparse_bearings_with_rough_ranges_tell_close_trees_apart(tmp_path):
    scene, rng = drive(length_m=600, step_m=10), np.random.default_rng(0)
    scene.trees = np.vstack([scene.trees + np.array([0, north, 0, 0]) for north in (0, 3.5)])
    scene.views = np.zeros(len(scene.trees), int)
    with (tmp_path / "bearings.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["frame", "latitude", "longitude", "bearing", "range"])
        for n, pose in enumerate(scene.poses):
            offset = (scene.trees[:, :2] - pose[1:3]) @ (1j, 1)
            for row in np.flatnonzero((abs(offset) < 20) & (rng.random(len(offset)) < 0.75)):
                scene.views[row] += 2  # so that a pair is due
                bearing = np.angle(offset[row], deg=True) + rng.normal(0, 1.5)
                rows.writerow(
                    [n, *scene.pose_cells(pose)[1:3], bearing, abs(offset[row]) * rng.lognormal(0, 0.2)]
                )
    treescout.locate(tmp_path / "bearings.csv", tmp_path / "log.db")
    assert scene.f1(tmp_path / "log.db") > 0.8


@pytest.mark.parametrize(("paused_at", "turned_at"), [(10, 0), (70, 70), (400, 70)])
def test_finding_the_yaw_again_gives_no_sighting_to_two_trees(tmp_path, paused_at, turned_at):
    scene = drive(length_m=400)
    scene.logged[paused_at:, 0] += 120
    scene.logged[turned_at:, 4] += 90
    assert scene.f1(scene.locate(tmp_path)) > 0.8
    with closing(sqlite3.connect(tmp_path / "log.db")) as log:
        rows, sightings = log.execute("SELECT count(*), count(DISTINCT sighting) FROM members").fetchone()
    assert rows == sightings > 0


def test_a_detector_whose_scores_are_all_low_still_makes_trees(tmp_path):
    scene = drive()
    sightings, camera = scene.write(tmp_path)
    sightings.write_text(sightings.read_text().replace(",0.8,", ",0.2,"))
    treescout.locate(sightings, tmp_path / "log.db", camera=camera)
    assert scene.f1(tmp_path / "log.db") > 0.95
