"""Corrections made in the review become boxes for a detector and examples for `teach`."""

import shutil

import cv2
import numpy as np
import pytest

import treescout
from edge.log.database import reading, writing
from edge.log.photos import tree_photos
from office.examples import reviewed_photos
from office.merge import merge
from office.review.actions import Judge, Put, Review, Shown
from office.review.trees import read_cards, read_rows
from tests.forests import command
from training.labels.options import LabelOptions
from training.labels.reading import read_labels


@pytest.fixture(scope="module", params=["flight", "orthomosaic"])
def surveyed(request, shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    source = shared / "data/aerial/orthomosaics/oam_orchard_10cm.tif"
    if request.param == "flight":
        (source := folder / "photos").mkdir()
        for photo in sorted((shared / "data/aerial/flight-jwcate-park/images").glob("*.[jJ][pP][gG]"))[:8]:
            shutil.copy(photo, source)
    command("run", source, "--log", folder / "a.db")
    return folder / "a.db"


@pytest.fixture
def log(surveyed, tmp_path):
    return shutil.copy(surveyed, tmp_path / "a.db")


def judge(log, tree_id, verdict):
    with reading(log) as database:
        (row,) = read_rows(database, [tree_id])
    shown = Shown(tree_id=tree_id, health=row.health, status=row.status)
    Review(log).act(Judge(action="judge", trees=[shown], verdict=verdict))


def replace_by_added(log):
    """Rejects the best-seen tree, and adds a dead one in its place. Returns the first, and the new id."""
    tree = max(treescout.read_trees(log), key=lambda tree: (tree.views, -abs(tree.crown_m - 5)))
    judge(log, tree.tree_id, "reject")
    where = {"latitude": tree.latitude, "longitude": tree.longitude, "crown_m": tree.crown_m}
    (added,) = Review(log).act(Put(action="put", trees=[], **where)).after
    judge(log, added, "dead")
    return tree, added


def boxes(log, name):
    scenes = read_labels([log], LabelOptions()).scenes
    return {scene.name: scene.trees.xyxy[scene.trees.name == name] for scene in scenes}


def test_an_added_tree_is_boxed_where_the_detector_boxes_that_crown(log, tmp_path):
    confirmed = shutil.copy(log, tmp_path / "b.db")
    tree, _ = replace_by_added(log)
    judge(confirmed, tree.tree_id, "dead")
    added, detected = boxes(log, "dead"), boxes(confirmed, "dead")
    assert added.keys() == detected.keys()
    errors = [abs(added[name] - box).max() / np.ptp(box[0, ::2]) for name, box in detected.items()]
    assert np.median(errors) < 0.3


def test_only_reviewed_trees_are_learnt_and_a_rejected_mark_is_background(log):
    with pytest.raises(treescout.TreeScoutError, match="no tree that was confirmed, added or moved"):
        boxes(log, "dead")
    tree, _ = replace_by_added(log)
    other = max(treescout.read_trees(log), key=lambda each: abs(each.latitude - tree.latitude))
    judge(log, other.tree_id, "damaged")
    marks = boxes(log, "damaged")
    judge(log, other.tree_id, "reject")
    scenes = read_labels([log], LabelOptions()).scenes
    assert {name for scene in scenes for name in scene.trees.name[~scene.trees.doubtful]} == {"dead"}
    assert any(scene.trees.doubtful.any() for scene in scenes)
    assert [scene.name for scene in scenes] == list(marks)
    assert not any((scene.trees.xyxy == box).all(1).any() for scene in scenes for box in marks[scene.name])


def test_an_added_tree_keeps_its_photo_and_its_box_through_merging(log, tmp_path):
    tree, added = replace_by_added(log)
    merge([log], merged := tmp_path / "m.db")
    with reading(merged) as database:
        (example,) = reviewed_photos(database)
        (landmark,) = database.execute("SELECT landmark FROM trees WHERE tree_id = ?", (added,)).fetchone()
        assert tree_photos(database, landmark)
    assert (example.grade, example.jpeg) == ("dead", treescout.read_photo(merged, added))
    photos = [
        cv2.imdecode(np.frombuffer(treescout.read_photo(log, each), np.uint8), cv2.IMREAD_COLOR)
        for each in (tree.tree_id, added)
    ]
    # The two may be from different frames, with other ground in their corners.
    colours = [cv2.resize(photo, (40, 40))[10:30, 10:30].mean((0, 1)) for photo in photos]
    assert colours[1] == pytest.approx(colours[0], abs=20)
    assert "1 dead" in command("labels", merged, "--out", tmp_path / "labels", "--split", "100").stderr


def test_a_close_up_shows_the_same_crown_from_the_surveys_own_picture(log):
    tree, added = replace_by_added(log)
    for tree_id in tree.tree_id, added:
        jpeg, crown = Review(log).close_up(tree_id, 0)
        picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
        left, top, right, bottom = (np.array(crown) * (picture.shape[1::-1] * 2)).astype(int)
        kept = cv2.imdecode(np.frombuffer(treescout.read_photo(log, tree_id), np.uint8), cv2.IMREAD_COLOR)
        assert picture[top:bottom, left:right].mean((0, 1)) == pytest.approx(kept.mean((0, 1)), abs=8)


def test_the_mosaic_stands_in_for_a_tree_with_no_photo(log):
    tree = max(treescout.read_trees(log), key=lambda tree: tree.views)
    with writing(log) as database:
        database.execute("DELETE FROM photos")
        database.execute("DELETE FROM wide_photos")
        assert len(read_cards(database, [tree.tree_id], 3)[0]["photos"]) == 1


@pytest.mark.parametrize("surveyed", ["orthomosaic"], indirect=True)
def test_a_detector_trains_on_a_log(torch, log, tmp_path):
    for tree in treescout.read_trees(log)[::10]:
        judge(log, tree.tree_id, "healthy")
    quick = "--no-pretrained", "--steps", 1, "--batch", 2, "--crop-px", 64
    command("train", "detector", log, *quick, "--out", tmp_path / "d.pt")
    assert (tmp_path / "d.pt").exists()
