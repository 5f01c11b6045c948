import csv
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import treescout
from edge.geometry.terrain import Terrain
from edge.inference.model_folder import find_model
from treescout.cli import main


def test_each_tree_has_a_grade_and_one_photo_and_the_log_says_what_ran(flown):
    trees = treescout.read_trees(flown / "whole.db")
    assert len(trees) > 30
    for tree in trees:
        assert tree.health != "unrated"
        assert 0 < tree.health_confidence <= 1
        photo = np.frombuffer(treescout.read_photo(flown / "whole.db", tree.tree_id), np.uint8)
        assert 10 < max(cv2.imdecode(photo, cv2.IMREAD_COLOR).shape) <= 128
    with closing(sqlite3.connect(flown / "whole.db")) as log:
        assert (
            log.execute("SELECT count(*) FROM photos").fetchone()
            == log.execute("SELECT count(photo) FROM landmarks").fetchone()
        )
        details = json.loads(log.execute("SELECT details FROM surveys").fetchone()[0])
    variants = find_model("aerial").manifest.detector.variants
    assert details["models"]["detector"] in [variant.sha256 for variant in variants.values()]


def test_the_same_photos_elsewhere_add_nothing(flown, tmp_path):
    shutil.copytree(flown, tmp_path / "copy")
    result = CliRunner().invoke(
        main, ["run", str(tmp_path / "copy/photos"), "--log", str(tmp_path / "copy/whole.db")]
    )
    assert "0 used" in result.stderr
    assert "already in the log" in result.stderr
    assert treescout.read_trees(tmp_path / "copy/whole.db") == treescout.read_trees(flown / "whole.db")


def test_solving_again_needs_no_pictures_and_gives_the_same_trees(flown, tmp_path):
    treescout.locate(flown / "whole.db", tmp_path / "again.db")
    assert treescout.read_trees(tmp_path / "again.db") == treescout.read_trees(flown / "whole.db")


def test_damaged_photos_and_missing_positions_are_skipped_and_counted(flown, tmp_path):
    folder = Path(shutil.copytree(flown, tmp_path / "copy"))
    photos = sorted((folder / "photos").iterdir())
    photos[3].write_bytes(photos[3].read_bytes()[:20_000])
    photos[9].write_bytes(b"not a photo")
    with (folder / "poses.csv").open() as file:
        rows = list(csv.reader(file))
    rows[15][1:3] = "", ""
    with (folder / "poses.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    summary = treescout.run(folder / "photos", tmp_path / "log.db")
    assert summary.frames_skipped == {"unreadable": 2, "no position": 1}
    assert all(any(photos[n].name in fault for fault in summary.faults) for n in (3, 9))
    assert summary.new_trees > 0.7 * len(treescout.read_trees(flown / "whole.db"))


def test_a_refused_run_names_its_cause_and_makes_no_log(flown, tmp_path):
    shutil.copytree(flown / "photos", tmp_path / "alone/photos")
    for arguments, cause in (
        ([tmp_path / "alone/photos"], "treescout detect"),
        ([tmp_path / "nothing.mp4"], "nothing.mp4"),
        ([flown / "photos", "--model", "street"], "looks down"),
        ([flown / "photos", "--pitch", "-120"], "--pitch"),
        ([flown / "photos", "--terrain", flown / "poses.csv"], "poses.csv"),
    ):
        result = CliRunner().invoke(main, ["run", *map(str, arguments), "--log", str(tmp_path / "log.db")])
        assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
        assert cause in result.stderr
        assert not (tmp_path / "log.db").exists()


def test_a_killed_run_leaves_a_sound_log_and_resumes_to_the_same_trees(flown, tmp_path):
    log = tmp_path / "log.db"
    slowly = "import sys, time, treescout; treescout.run(*sys.argv[1:], progress=lambda *_: time.sleep(0.3))"
    with subprocess.Popen([sys.executable, "-c", slowly, flown / "photos", log]) as process:
        trees = []
        while not trees and process.poll() is None:
            time.sleep(0.05)
            with suppress(OSError, treescout.InputError):
                trees = treescout.read_trees(log)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert treescout.read_trees(log)
    assert treescout.run(flown / "photos", log).frames_skipped["already in the log"] > 0
    assert treescout.read_trees(log) == treescout.read_trees(flown / "whole.db")
    assert [path.name for path in tmp_path.iterdir()] == ["log.db"]


@pytest.mark.parametrize("every_frame", [False, True])
def test_a_video_with_a_pose_csv_gives_the_trees_that_its_photos_do(flown, tmp_path, every_frame):
    photos = [cv2.imread(str(path)) for path in sorted((flown / "photos").iterdir())]
    with (flown / "poses.csv").open() as file:
        header, *poses = csv.reader(file)
    with (
        av.open(tmp_path / "flight.mp4", "w") as video,
        (tmp_path / "poses.csv").open("w", newline="") as file,
    ):
        stream, rows = (
            video.add_stream("libx264", 1, {"preset": "ultrafast", "crf": "16", "g": "2"}),
            csv.writer(file),
        )
        stream.height, stream.width = photos[0].shape[:2]
        rows.writerow(header[:-1])
        for second in range(2 * len(photos)):  # it hovers for a second at each place
            video.mux(stream.encode(av.VideoFrame.from_ndarray(photos[second // 2], format="bgr24")))
            rows.writerow([second, *poses[second // 2][1:-1]])
        video.mux(stream.encode())
    summary = treescout.run(
        tmp_path / "flight.mp4", tmp_path / "log.db", camera=flown / "camera.toml", every_frame=every_frame
    )
    assert summary.frames_used == 2 * len(photos) if every_frame else summary.frames_used <= len(photos)
    assert summary.new_trees == pytest.approx(len(treescout.read_trees(flown / "whole.db")), rel=0.15)


def scored(shared, truth, log):
    score = [sys.executable, "-B", shared / "scenes/score.py", truth, log, "2"]
    return json.loads(subprocess.run(score, capture_output=True, check=True).stdout)


def test_a_real_drive_finds_its_row_of_trees(shared, tmp_path):
    folder = shared / "data/street/kitti06-tree-row-drive"
    summary = treescout.run(folder / "images", tmp_path / "log.db")
    assert summary.model.startswith("street")
    assert "Grades need pictures that are in colour" in summary.notes[-1]
    assert summary.notes[-1] not in treescout.run(folder / "images", tmp_path / "log.db").notes
    assert scored(shared, folder / "truth.csv", tmp_path / "log.db")["recall"] >= 0.75


def test_a_real_summer_flight_is_mostly_healthy(shared, tmp_path):
    summary = treescout.run(shared / "data/aerial/flight-brighton-beach/images", tmp_path / "log.db")
    assert summary.new_trees >= 20
    assert summary.trees["healthy"] >= 0.9 * summary.new_trees


def test_frames_that_had_no_position_are_added_once_they_have(flown, tmp_path):
    lines = (flown / "poses.csv").read_text().splitlines(keepends=True)
    (tmp_path / "poses.csv").write_text("".join(lines[:12]))
    first = treescout.run(flown / "photos", tmp_path / "log.db", telemetry=tmp_path / "poses.csv")
    second = treescout.run(flown / "photos", tmp_path / "log.db", telemetry=flown / "poses.csv")
    assert second.frames_used == first.frames_skipped["no position"]
    trees = treescout.read_trees(tmp_path / "log.db")
    assert len(trees) == pytest.approx(len(treescout.read_trees(flown / "whole.db")), rel=0.05)


def test_a_folder_that_grows_keeps_a_photo_for_every_tree(flown, tmp_path):
    (tmp_path / "photos").mkdir()
    for n, photo in enumerate(sorted((flown / "photos").iterdir()), 1):
        shutil.copy(photo, tmp_path / "photos")
        if n % 7 == 0:
            treescout.run(
                tmp_path / "photos",
                tmp_path / "log.db",
                telemetry=flown / "poses.csv",
                camera=flown / "camera.toml",
            )
    trees = treescout.read_trees(tmp_path / "log.db")
    assert trees
    assert all(treescout.read_photo(tmp_path / "log.db", tree.tree_id) for tree in trees)


def test_exact_fixes_are_not_moved_on_a_real_oblique_flight(shared, tmp_path):
    folder = shared / "data/aerial/flight-tuniu-rtk-oblique"
    treescout.run(folder / "images", tmp_path / "log.db")
    trees = treescout.read_trees(tmp_path / "log.db")
    surface = Terrain(folder / "odm_dem/dsm.tif").altitudes_m(
        np.array([(t.latitude, t.longitude) for t in trees])
    )
    assert np.nanmedian(abs(surface - [tree.top_altitude_m for tree in trees])) < 5


def test_filling_a_gap_later_gives_the_whole_map_and_keeps_ids(flown, tmp_path):
    lines = (flown / "poses.csv").read_text().splitlines(keepends=True)
    (tmp_path / "poses.csv").write_text("".join(lines[:5] + lines[6:]))
    treescout.run(flown / "photos", tmp_path / "log.db", telemetry=tmp_path / "poses.csv")
    before = treescout.read_trees(tmp_path / "log.db")
    summary = treescout.run(flown / "photos", tmp_path / "log.db", telemetry=flown / "poses.csv")
    after, whole = treescout.read_trees(tmp_path / "log.db"), treescout.read_trees(flown / "whole.db")
    assert summary.frames_used == 1
    assert sum(tree.views for tree in after) == pytest.approx(sum(tree.views for tree in whole), rel=0.03)
    assert len({tree.tree_id for tree in before} - {tree.tree_id for tree in after}) <= 0.05 * len(before)
    assert all(treescout.read_photo(tmp_path / "log.db", tree.tree_id) for tree in after)
