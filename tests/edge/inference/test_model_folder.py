"""Model folders that earlier releases wrote still open, and give the same trees.

Each archive holds a toy detector and health network as that format's `export` wrote them, a picture of one
red and two green crowns, and the table that the last release's `detect` made of it.
"""

import csv
import tarfile
from pathlib import Path

import pytest

from edge.detect import detect
from edge.inference.model_folder import BUNDLED_NAMES, find_model
from edge.inference.predictor import Predictor


@pytest.fixture(params=[1, 2])
def released(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return request.param, tmp_path


def test_a_released_folder_gives_its_recorded_boxes_and_grades(released):
    _, folder = released
    found = detect(folder / "crowns.png", model=folder / "model", gsd=0.1, out=folder / "now.csv")
    recorded = list(csv.DictReader((folder / "detections.csv").read_text().splitlines()))
    assert sorted(row["health"] for row in recorded) == ["dead", "healthy", "healthy"]
    recorded.sort(key=lambda row: float(row["ymin"]))
    for box, row in zip(sorted(found.boxes, key=lambda box: box.ymin), recorded, strict=True):
        assert (box.label, box.health) == (row["label"], row["health"])
        for column in "xmin", "ymin", "xmax", "ymax", "score":
            assert getattr(box, column) == pytest.approx(float(row[column]), abs=0.02)


def test_only_format_2_has_self_tests_and_its_first_choice_passes_them(released):
    number, folder = released
    predictor = Predictor(folder / "model", provider="cpu")
    for session in predictor.detector.session, predictor.rater.session:
        assert (session.self_tested, session.reason) == (number == 2, "")


@pytest.mark.parametrize("name", BUNDLED_NAMES)
def test_a_bundled_detector_states_the_recall_that_reports_quote(name):
    assert find_model(name).manifest.detector.recall
