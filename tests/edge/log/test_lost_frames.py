import os
import shutil

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import treescout
from edge.log.database import reading
from edge.log.lost_frames import Losses, LostFrame, read_losses
from office.coverage import read_coverage
from office.merge import merge
from tests.mosaics import write_mosaic
from treescout.cli import main


def spoilt(flown, folder, spoil, which=slice(None)):
    """A copy of the flight with some photos changed, and their names."""
    shutil.copytree(flown, folder, ignore=shutil.ignore_patterns("*.db"))
    photos = sorted((folder / "photos").iterdir())[which]
    for photo in photos:
        cv2.imwrite(str(photo), spoil(cv2.imread(str(photo))))
    return [photo.name for photo in photos]


def hectares(log):
    with reading(log) as database:
        return read_coverage(database).hectares


def test_a_sound_flight_loses_nothing(flown):
    with reading(flown / "whole.db") as database:
        losses = read_losses(database)
    assert (losses.lost, losses.headline, losses.lines()) == ((), None, [])
    assert losses.frames > 10


def test_fogged_photos_are_named_and_their_ground_is_not_searched_even_after_merging(flown, tmp_path):
    names = spoilt(flown, tmp_path / "fog", lambda image: image // 10 + 190, slice(0, 7))
    summary = treescout.run(tmp_path / "fog/photos", tmp_path / "log.db")
    assert [frame.name for frame in summary.losses.by_cause["fog or haze"]] == names
    assert summary.losses.lines()[0].startswith(f"7 frames, fog or haze: {names[0]} to {names[-1]}.")
    assert (summary.losses.headline, summary.why_no_trees) == (None, None)
    assert 0 < hectares(tmp_path / "log.db") < 0.9 * hectares(flown / "whole.db")
    assert treescout.locate(tmp_path / "log.db").losses == summary.losses

    merge([tmp_path / "log.db"], tmp_path / "merged.db")
    merge([tmp_path / "merged.db"], tmp_path / "again.db")
    with reading(tmp_path / "again.db") as database:
        assert read_losses(database) == summary.losses


def test_a_flight_whose_photos_are_mostly_damaged_says_so(flown, tmp_path):
    for name in spoilt(flown, tmp_path / "cut", lambda image: image, slice(4, None)):
        os.truncate(tmp_path / "cut/photos" / name, 20_000)
    headline = treescout.run(tmp_path / "cut/photos", tmp_path / "log.db").headline
    assert "18 of 22 frames could not be used (chief cause: unreadable)" in headline


def test_a_flight_in_the_dark_says_so_first(flown, tmp_path):
    spoilt(flown, tmp_path / "dark", lambda image: image // 16 + 12)
    log = tmp_path / "log.db"
    said = CliRunner().invoke(main, ["run", str(tmp_path / "dark/photos"), "--log", str(log)]).stderr
    assert said.startswith("This survey mostly failed")
    assert "too dark" in said.splitlines()[0]
    assert hectares(log) == 0
    assert {tree.health for tree in treescout.read_trees(log)} <= {"unrated"}


@pytest.mark.parametrize(
    ("colour", "reason", "searched"), [((60, 140, 90), "found none", True), ((200, 200, 200), "fog", False)]
)
def test_a_survey_with_no_trees_says_why(tmp_path, colour, reason, searched):
    field = (np.random.default_rng(0).normal(colour, 3, (600, 600, 3))).astype(np.uint8)
    summary = treescout.run(write_mosaic(tmp_path / "field.tif", field), tmp_path / "log.db", bands="1,2,3")
    assert reason in summary.why_no_trees
    assert (hectares(tmp_path / "log.db") > 0) == searched


def test_runs_of_lost_frames_are_named_by_their_ends_and_a_long_list_is_cut():
    numbers = [0, 2, 3, 5, 6, 7, *range(10, 40, 2)]
    losses = Losses(100, tuple(LostFrame("key", f"{n}.jpg", "blurred", 0, 0, None, n) for n in numbers))
    (line,) = losses.lines()
    assert "0.jpg, 2.jpg, 3.jpg, 5.jpg to 7.jpg, 10.jpg, 12.jpg, 14.jpg and 12 more." in line
