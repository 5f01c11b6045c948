import sqlite3
from contextlib import closing

import pytest

import treescout
from calibration.camera_writer import update_camera
from edge.geometry.camera import Camera
from edge.log import writer
from tests.surveys import PowerCutError, cut_at, drive, flight


def test_the_same_sightings_again_add_nothing(tmp_path):
    log = drive().locate(tmp_path)
    before = treescout.read_trees(log)
    renamed = (tmp_path / "sightings.csv").rename(tmp_path / "copy.csv")
    summary = treescout.locate(renamed, log, camera=tmp_path / "camera.toml")
    assert (summary.frames_used, summary.new_trees) == (0, 0)
    assert treescout.read_trees(log) == before


@pytest.mark.parametrize(("make", "frames"), [(drive, 33), (flight, 13)])
def test_a_survey_that_is_cut_keeps_its_trees_and_resumes_to_the_same_map(
    tmp_path, monkeypatch, make, frames
):
    monkeypatch.setattr(writer, "COMMIT_S", 0.0)
    whole = treescout.read_trees(make().locate(tmp_path))
    sightings, camera, log = tmp_path / "sightings.csv", tmp_path / "camera.toml", tmp_path / "cut.db"
    with pytest.raises(PowerCutError):
        treescout.locate(sightings, log, camera=camera, progress=cut_at(frames))
    assert 0 < len(treescout.read_trees(log)) < len(whole)
    assert treescout.locate(sightings, log, camera=camera).frames_skipped == {"already in the log": frames}
    assert treescout.read_trees(log) == whole


def test_solving_again_changes_nothing_by_itself(tmp_path):
    log = flight().locate(tmp_path)
    before = treescout.read_trees(log)
    treescout.locate(log)
    assert treescout.read_trees(log) == before


def test_solving_with_another_camera_moves_trees_and_keeps_their_ids(tmp_path):
    scene = drive()
    log = scene.locate(tmp_path)
    untouched, before = log.read_bytes(), {row: tree for tree, row in scene.pairs(log)}
    update_camera(tmp_path / "camera.toml", {"mount": {"lever_arm": [0.0, 1.0, 0.0], "clock_offset": 0.05}})
    treescout.locate(log, tmp_path / "again.db", camera=tmp_path / "camera.toml")
    assert log.read_bytes() == untouched
    pairs = scene.pairs(tmp_path / "again.db", reach_m=3)
    assert len(pairs) == len(before)
    for tree, row in pairs:
        assert tree.tree_id == before[row].tree_id
        assert (tree.latitude - before[row].latitude) * 111_300 == pytest.approx(1.5, abs=0.3)


def test_a_tree_keeps_its_id_when_it_loses_its_earliest_sighting(tmp_path):
    log = drive().locate(tmp_path)
    before = {tree.tree_id for tree in treescout.read_trees(log) if tree.views > 5}
    with closing(sqlite3.connect(log)) as database, database:
        database.execute(
            "UPDATE sightings SET top = 5 * (sighting % 99) + 60, bottom = 5 * (sighting % 99) + 70"
            " WHERE sighting IN (SELECT landmark FROM trees)"
        )
    treescout.locate(log)
    assert {tree.tree_id for tree in treescout.read_trees(log)} >= before


def test_a_copy_never_replaces_a_file(tmp_path):
    log = drive().locate(tmp_path)
    (tmp_path / "mine.db").write_text("notes")
    with pytest.raises(treescout.InputError, match=r"mine\.db: already exists"):
        treescout.locate(log, tmp_path / "mine.db")
    assert (tmp_path / "mine.db").read_text() == "notes"


def test_a_failed_solve_leaves_the_old_map(tmp_path):
    log = drive().locate(tmp_path)
    before = treescout.read_trees(log)
    with pytest.raises(PowerCutError):
        treescout.locate(log, progress=cut_at(60))
    assert treescout.read_trees(log) == before


def test_the_baseline_maps_a_clean_drive_and_never_replaces_a_map(tmp_path):
    scene = drive(step_m=6)
    log = scene.locate(tmp_path, method="bearings")
    assert scene.f1(log, reach_m=3) > 0.5
    with pytest.raises(treescout.InputError, match="new file"):
        treescout.locate(log, method="bearings")


def test_a_file_that_has_grown_adds_only_its_new_frames(tmp_path):
    scene = drive()
    sightings, camera = scene.write(tmp_path)
    lines = sightings.read_text().splitlines(keepends=True)
    early = [line for line in lines[1:] if int(line.split(",")[0]) < 60]
    (tmp_path / "early.csv").write_text("".join([lines[0], *early]))
    treescout.locate(tmp_path / "early.csv", tmp_path / "log.db", camera=camera)
    summary = treescout.locate(sightings, tmp_path / "log.db", camera=camera)
    assert (summary.frames_used, summary.frames_skipped) == (60, {"already in the log": 60})
    assert scene.f1(tmp_path / "log.db") > 0.9


def test_other_options_for_a_logged_survey_are_not_ignored_silently(tmp_path):
    log = drive().locate(tmp_path)
    summary = treescout.locate(tmp_path / "sightings.csv", log, camera=tmp_path / "camera.toml", pitch=3)
    assert "use a new --log" in summary.faults[0]


def test_a_camera_file_changes_only_the_surveys_made_with_its_lens(tmp_path):
    log = flight(strips=1).locate(tmp_path / "air")
    flown = treescout.read_trees(log)
    sightings, camera = drive(cameras={"": Camera.from_fov(1600, 1200, 100)}, origin=(50, 8)).write(
        tmp_path / "van"
    )
    treescout.locate(sightings, log, camera=camera)
    driven = treescout.read_trees(log)[len(flown) :]
    update_camera(camera, {"mount": {"lever_arm": [0.0, 1.0, 0.0]}})
    treescout.locate(log, camera=camera)
    assert treescout.read_trees(log)[: len(flown)] == flown
    assert treescout.read_trees(log)[len(flown)].latitude > driven[0].latitude + 5e-6
    update_camera(camera, {"fx": 2000.0})
    with pytest.raises(treescout.InputError, match="several cameras"):
        treescout.locate(log, camera=camera)


@pytest.mark.parametrize("later_first", [False, True])
def test_a_later_visit_s_health_is_not_outvoted_by_an_earlier_one_s(tmp_path, later_first):
    spring, autumn = drive(back=True), drive(step_m=4)
    spring.grades, autumn.grades = (["healthy"] * len(spring.trees), ["dead"] * len(spring.trees))
    autumn.logged[:, 0] += 120 * 86400
    for scene in (autumn, spring) if later_first else (spring, autumn):
        log = scene.locate(tmp_path)
    again = [tree for tree in treescout.read_trees(log) if tree.first_seen < "2026-07" < tree.last_seen]
    assert len(again) > 30
    assert {tree.health for tree in again} == {"dead"}
