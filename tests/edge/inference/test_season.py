import shutil
import tempfile
from collections import Counter
from datetime import datetime

import numpy as np
import pytest

import treescout
from edge.geometry.pose import Pose
from edge.inference.model_folder import Label
from edge.inference.season import SEASON_NOTE, is_leaf_off, leaf_off_votes, with_season_labels
from edge.inference.verdicts import verdicts
from edge.log.database import reading
from office.review.trees import read_rows
from tests.forests import rule

LABELS = with_season_labels([Label(name=each, health=each) for each in ("healthy", "damaged", "dead")])
GREEN, RED, YELLOW, GREY = (50, 110, 70), (70, 90, 140), (40, 170, 200), (150, 150, 150)
RATED = {GREEN: 0, RED: 1, YELLOW: 1, GREY: 2}


@pytest.mark.parametrize(
    ("latitude", "day", "leaf_off"),
    [
        (41.4, "2016-11-22", True),
        (41.4, "2016-07-01", False),
        (49.0, "2026-04-10", True),
        (49.0, "2026-09-20", False),
        (66.0, "2026-09-20", True),
        (-37.8, "2026-07-01", True),
        (-37.8, "2026-01-01", False),
        (10.0, "2024-12-31", False),
        (-10.0, "2024-07-01", False),
        (49.0, "2000-01-01", False),  # a clock that was never set
    ],
)
def test_the_season_goes_by_the_place_and_date_unless_it_is_given(latitude, day, leaf_off):
    pose = Pose(latitude, 8.0, datetime.fromisoformat(f"{day}T12:00+00:00").timestamp())
    assert [is_leaf_off(each, pose) for each in ("auto", "leaf-on", "leaf-off")] == [leaf_off, False, True]
    assert not is_leaf_off("auto", Pose(latitude, 8.0))


@pytest.mark.parametrize("street", [False, True])
@pytest.mark.parametrize(
    ("crown", "others", "health"),
    [
        (RED, [GREEN] * 8, "damaged"),
        (RED, [GREEN, GREY, RED, YELLOW] * 2, "unrated"),
        (RED, [], "unrated"),
        (YELLOW, [GREEN] * 8, "unrated"),
        (GREY, [GREEN] * 8, "unrated"),
        (GREEN, [GREY] * 8, "healthy"),
    ],
)
def test_out_of_season_only_a_red_crown_in_a_green_wood_is_flagged(crown, others, health, street):
    colours = [crown, *others]
    image = np.array([colours], np.uint8).repeat(20, 0).repeat(20, 1)
    xyxy = np.array([[20 * n, 0, 20 * n + 20, 20] for n in range(len(colours))], float)
    votes = np.eye(len(LABELS))[[RATED[each] for each in colours]]
    said = verdicts(leaf_off_votes(votes, LABELS, image, xyxy, street), LABELS).health[0]
    assert said == ("unrated" if street and health == "damaged" else health)


def test_street_trees_are_graded_in_summer_and_bare_ones_are_unrated_in_winter(shared, tmp_path):
    def said(pattern, season):
        photos = tempfile.mkdtemp(dir=tmp_path)
        for photo in sorted((shared / "data/street/park-trees-all-seasons/images").glob(pattern))[:12]:
            shutil.copy(photo, photos)
        return Counter(box.health for box in treescout.detect(photos, model="street", season=season).boxes)

    # The dates are among those that the model did not learn from.
    for pattern, health in ("*-20070[12]*", "healthy"), ("*-20100[1-8]*", "damaged"), ("*-210[12]*", "dead"):
        grades = said(pattern, "leaf-on")
        assert grades[health] >= grades.total() / 3 > 1
    assert said("*-210[12]*", "leaf-off").keys() - {"healthy"} == {"unrated"}


def test_autumn_woods_are_unrated_with_the_reason_unless_the_season_is_given(shared, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for photo in sorted((shared / "data/aerial/flight-garfield-autumn/images").iterdir())[7:12]:
        shutil.copy(photo, photos)
    summary = treescout.run(photos, tmp_path / "auto.db")
    assert summary.trees["unrated"] > summary.trees["damaged"] + summary.trees["dead"] == 0
    assert SEASON_NOTE in summary.notes
    summary = treescout.run(photos, tmp_path / "given.db", season="leaf-on")
    assert summary.trees["damaged"] + summary.trees["dead"] > 0
    assert SEASON_NOTE not in summary.notes
    found = treescout.detect(min(photos.iterdir()), gsd=0.04, out=tmp_path / "boxes.csv")
    assert {"unrated"} <= {box.health for box in found.boxes} <= {"unrated", "healthy"}
    assert found.notes == [SEASON_NOTE]


def test_an_autumn_flight_into_the_same_log_keeps_the_summer_s_grades_and_regrades(shared, tmp_path):
    log = tmp_path / "log.db"

    def fly(month):
        (photos := tmp_path / month).mkdir()
        for photo in sorted((shared / "data/aerial/flight-brighton-beach/images").iterdir())[:4]:
            (photos / photo.name).write_bytes(
                photo.read_bytes().replace(b"2016:06:", f"2016:{month}:".encode())
            )
        treescout.run(photos, log)
        return {tree.tree_id: tree for tree in treescout.read_trees(log)}

    healthy = [tree for tree in fly("06").values() if tree.health == "healthy"]
    rule(log, regraded := max(healthy, key=lambda tree: tree.views).tree_id, "confirmed", "dead")
    autumn = fly("11")
    assert (autumn[regraded].health, autumn[regraded].last_seen[:7]) == ("dead", "2016-11")
    with reading(log) as database:
        assert [(row.health, row.status) for row in read_rows(database, [regraded])] == [
            ("dead", "confirmed")
        ]
    again = [autumn[tree.tree_id] for tree in healthy if tree.tree_id != regraded and tree.tree_id in autumn]
    assert sum(tree.last_seen > "2016-11" for tree in again) > 10
    assert {(tree.health, tree.label) for tree in again} == {("healthy", healthy[0].label)}
