import csv
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import treescout
from edge.detect import COLOURS, LEGEND_PX
from edge.log.database import reading
from edge.log.marks import FrameMarks, read_marked_trees
from edge.log.observations import Record
from edge.sources.finding import PictureFinder
from edge.sources.kept_frames import FrameKeeper
from edge.sources.photos import DecodedPhoto
from office.merge import merge
from treescout.cli import main


def marked(path, health):
    """How many pixels have this health's colour."""
    picture = cv2.imread(str(path))[:-LEGEND_PX].astype(int)
    return np.count_nonzero(abs(picture - COLOURS[health]).max(2) < 100)


def changed(flown, tmp_path, sql):
    log = shutil.copy(flown / "whole.db", tmp_path / "log.db")
    with closing(sqlite3.connect(log)) as database:
        database.executescript(sql)
    return log


def test_every_tree_is_marked_on_the_photos_in_the_colour_that_the_log_gives_it(flown, tmp_path):
    log = changed(flown, tmp_path, "UPDATE mapped_trees SET health = 'dead'")
    drawn, photos = treescout.draw(log, tmp_path / "out"), sorted((flown / "photos").iterdir())
    assert [path.name for path in drawn.pictures] == [f"{photo.stem}-trees.jpg" for photo in photos]
    assert (drawn.trees, drawn.faults) == (len(treescout.read_trees(log)), [])
    assert marked(drawn.pictures[5], "dead") > 1000 > 10 * marked(drawn.pictures[5], "healthy")
    drawing, photo = cv2.imread(str(drawn.pictures[5]))[:-LEGEND_PX], cv2.imread(str(photos[5]))
    assert np.median(cv2.absdiff(drawing, photo)) < 4
    with pytest.raises(treescout.InputError, match="already exists"):
        treescout.draw(log, tmp_path / "out")


def test_a_tree_that_the_detector_missed_in_a_photo_is_marked_where_it_stands(flown, tmp_path):
    def marks(log):
        with reading(log) as database:
            return FrameMarks(database, Record(database).surveys()[0], read_marked_trees(database)).of(6)

    boxed, projected = marks(flown / "whole.db"), marks(changed(flown, tmp_path, "DELETE FROM members"))
    boxed = boxed[boxed.detected]
    both, ours, theirs = np.intersect1d(boxed.tree, projected.tree, return_indices=True)
    assert len(both) > 0.8 * len(boxed) > 15
    assert not projected.detected.any()
    assert np.median(abs(boxed.xyxy[ours] - projected.xyxy[theirs])) < 8


def test_photos_that_moved_are_known_by_their_content_and_names_are_never_paths(flown, tmp_path):
    log = changed(
        flown,
        tmp_path,
        "UPDATE surveys SET source = 'gone', details = '{}'; UPDATE frames SET name = '../../x.jpg'",
    )
    (tmp_path / "moved").mkdir()
    for number, photo in enumerate(sorted((flown / "photos").iterdir())[:3]):
        shutil.copy(photo, tmp_path / f"moved/{number}.jpg")
    arguments = ["draw", log, "--out", tmp_path / "out", "--source", tmp_path / "moved"]
    assert "frames of gone are not in" in CliRunner().invoke(main, list(map(str, arguments))).stderr
    assert len(list((tmp_path / "out").glob("x-trees*.jpg"))) == 3

    without = treescout.draw(log, tmp_path / "map")
    assert "--source" in without.faults[0]
    assert without.pictures[0].name.startswith("map-")


def test_a_merged_log_is_drawn_on_its_mosaic(flown, tmp_path):
    merge([flown / "whole.db"], tmp_path / "all.db")
    drawn = treescout.draw(tmp_path / "all.db", tmp_path / "out")
    assert drawn.trees == len(treescout.read_trees(tmp_path / "all.db"))
    assert sum(marked(path, "healthy") for path in drawn.pictures) > 1000


def test_a_videos_frames_are_found_by_their_seconds(flown, tmp_path):
    photos = sorted((flown / "photos").iterdir())[2:8]
    with av.open(tmp_path / "flight.mp4", "w") as video:
        stream = video.add_stream("libx264", 1, {"crf": "14", "preset": "ultrafast"}, width=960, height=720)
        for photo in photos:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(cv2.imread(str(photo)), "bgr24")))
        video.mux(stream.encode())
    with (flown / "poses.csv").open() as file, (tmp_path / "poses.csv").open("w", newline="") as own:
        heading, *rows = (row[:-1] for row in csv.reader(file))
        timed = [[f"2026-06-21T15:00:0{n}Z", *row[1:]] for n, row in enumerate(rows[2:8])]
        csv.writer(own).writerows([heading, *timed])
    options = {"telemetry": tmp_path / "poses.csv", "camera": flown / "camera.toml"}
    treescout.run(tmp_path / "flight.mp4", tmp_path / "log.db", **options)
    shutil.copy(tmp_path / "flight.mp4", tmp_path / "chapter-2.mp4")
    (tmp_path / "flight.mp4").write_bytes(b"as if this were an earlier chapter")
    drawn = treescout.draw(tmp_path / "log.db", tmp_path / "out")
    assert drawn.trees > 10
    for path in drawn.pictures:
        photo = cv2.imread(str(photos[int(path.name.removeprefix("flight-")[:4])]))
        assert np.median(cv2.absdiff(cv2.imread(str(path))[:-LEGEND_PX], photo)) < 6


def test_a_live_surveys_kept_frames_are_known_by_their_times(flown, tmp_path):
    with reading(flown / "whole.db") as database:
        logged = list(Record(database).each_frame(Record(database).surveys()[0]))[:3]
    frames = [replace(frame, key=f"live:{n}", name=f"live@{n}.000") for n, frame in enumerate(logged)]
    with closing(FrameKeeper(tmp_path)) as keeper:
        for frame, original in zip(frames[:2], logged, strict=False):
            keeper.keep(frame, DecodedPhoto(flown / "photos" / original.name, (960, 720), 960))
    finder = PictureFinder()
    finder.search(tmp_path)
    assert [finder.photo(frame).path.name for frame in frames[:2]] == ["0000001.jpg", "0000002.jpg"]
    assert not finder.has(frames[2])
