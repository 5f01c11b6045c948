import shutil

import cv2
import numpy as np
import pytest

from edge.errors import InputError
from edge.inference.detections import Detections, Sightings
from edge.inference.model_folder import Label, find_model
from edge.inference.predictor import Predictor, choose_models
from edge.inference.verdicts import verdicts

IMAGE, BOX = np.full((60, 60, 3), (40, 150, 60), np.uint8), np.array([[0, 0, 60, 60.0]])
LABELS = [
    Label(name="green", health="healthy"),
    Label(name="yellow", health="damaged"),
    Label(name="red", health="damaged", species="Pinus"),
    Label(name="ground"),
    Label(name="oak", species="Quercus"),
    Label(name="other", species=""),
]


@pytest.mark.parametrize(
    ("votes", "said"),
    [
        ([0, 0, 0, 0, 0, 0], ("unrated", None, np.nan, None)),
        ([0.4, 0.35, 0.25, 0, 0, 0], ("damaged", "yellow", 0.6, None)),
        ([0.1, 0, 0.9, 0, 0, 0], ("damaged", "red", 0.9, "Pinus")),
        ([0.6, 0.4, 0, 0, 9, 1], ("healthy", "green", 0.6, "Quercus")),
        ([0.6, 0.4, 0, 0, 0.4, 0.6], ("healthy", "green", 0.6, None)),
        ([0, 0, 0, 0, 0.9, 0.1], ("unrated", "oak", np.nan, "Quercus")),
        ([0, 0.2, 0.1, 0.7, 0, 0], ("unrated", "ground", np.nan, None)),
    ],
)
def test_grades_and_species_are_decided_apart(votes, said):
    np.testing.assert_equal(next(zip(*verdicts(np.array([votes], float), LABELS), strict=True)), said)


def judge(predictor, class_scores, image=IMAGE):
    """The verdict on one box, to which the detector gives these class scores."""
    predictor.detector = lambda *arguments: Detections(BOX, np.ones(1), np.array([class_scores]))
    return verdicts(predictor.predict(image, image, (60, 60)).votes, predictor.labels)


def with_classes(folder, *labels):
    """The bundled model, as if its detector's classes meant these."""
    model = find_model("aerial")
    shutil.copytree(model.folder, folder, dirs_exist_ok=True)
    detector = model.manifest.detector.model_copy(update={"labels": list(labels)})
    (folder / "manifest.json").write_bytes(
        model.manifest.model_copy(update={"detector": detector}).to_bytes()
    )
    return Predictor(folder, provider="cpu")


def test_an_unrated_copy_silences_every_grade_and_leaves_the_first_as_it_was(tmp_path):
    predictor = with_classes(tmp_path, LABELS[1])
    leafy = cv2.add(
        IMAGE,
        cv2.resize(np.random.default_rng(0).integers(0, 90, (15, 15, 1), np.uint8).repeat(3, 2), (60, 60)),
    )
    assert judge(predictor.unrated(), [1.0], leafy).health == ["unrated"]
    assert predictor.unrated().labels == predictor.labels
    assert judge(predictor, [1.0], leafy).health != ["unrated"]


def test_a_detectors_grade_withdraws_a_doubtful_alarm_but_raises_none(tmp_path):
    predictor = with_classes(tmp_path, *LABELS[:2])
    spec = predictor.rater.spec
    grades = [label.health for label in spec.labels]

    def said(sick, class_scores):
        rated = np.zeros((1, len(grades)))
        rated[0, [grades.index("healthy"), grades.index("damaged")]] = 1 - sick, sick
        predictor.rater = type("Rater", (), {"spec": spec, "__call__": lambda *arguments: rated})()
        return judge(predictor, class_scores).health[0]

    assert [said(0.6, [0.9, 0.1]), said(0.6, [0.1, 0.9])] == ["healthy", "damaged"]
    assert [said(0.97, [1.0, 0.0]), said(0.4, [0.0, 1.0])] == ["damaged", "healthy"]


@pytest.mark.parametrize(("model", "class_scores"), [("aerial", [0, 0, 0, 1.0]), ("street", [1.0])])
def test_a_monochrome_picture_is_unrated(model, class_scores):
    predictor = Predictor(model, provider="cpu")
    assert judge(predictor, class_scores, IMAGE[..., [1, 1, 1]]).health == ["unrated"]


def test_only_the_wanted_sightings_are_rated_and_photographed():
    predictor = Predictor("aerial", provider="cpu")
    boxes = np.array([[0, 0, 40, 40.0], [40, 20, 120, 60]])
    sightings = Sightings(np.ones(2), np.zeros((2, len(predictor.labels))), boxes)
    votes, photos = predictor.rate(IMAGE, (120, 120), sightings, np.array([False, True]))
    assert votes.sum(axis=1) == pytest.approx([0, 1])
    assert not sightings.votes.any()
    assert list(photos) == [1]
    assert cv2.imdecode(np.frombuffer(photos[1].crown, np.uint8), cv2.IMREAD_COLOR).shape == (20, 40, 3)


def test_a_detectors_species_stand_beside_the_health_net_only_where_they_win(tmp_path):
    predictor = with_classes(tmp_path, LABELS[4], Label(name="tree"))
    assert judge(predictor, [0.8, 0.2]).species == ["Quercus"]
    assert judge(predictor, [0.2, 0.8]).species == [None]


def test_only_a_model_with_no_grades_says_how_to_teach(tmp_path):
    assert Predictor(None, "aerial", "cpu").advice is None
    assert Predictor(None, "street", "cpu").advice is None
    model = find_model("street")
    shutil.copytree(model.folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "manifest.json").write_bytes(model.manifest.model_copy(update={"health": None}).to_bytes())
    assert "treescout teach" in Predictor(tmp_path, provider="cpu").advice


def test_a_model_of_the_other_view_is_refused():
    with pytest.raises(InputError, match="is for street views"):
        choose_models("street", "aerial")


def test_sensitivity_decides_a_doubtful_grade_and_leaves_a_clear_one():
    predictor = Predictor("larch", provider="cpu")
    grades = [label.health for label in predictor.spec.labels]

    def said(sensitivity, sick):
        scores = np.zeros(len(grades))
        scores[[grades.index("healthy"), grades.index("damaged")]] = 1 - sick, sick
        return judge(predictor.with_sensitivity(sensitivity), scores).health[0]

    assert [said(each, 0.3) for each in ("normal", "high")] == ["healthy", "damaged"]
    assert [said(each, 0.7) for each in ("low", "normal")] == ["healthy", "damaged"]
    assert [said("high", 0.02), said("low", 0.98)] == ["healthy", "damaged"]


def test_high_sensitivity_keeps_a_faint_box_only_if_it_looks_sick():
    predictor = Predictor("larch", provider="cpu")
    grades = [label.health for label in predictor.spec.labels]
    classes = np.eye(len(grades))[[grades.index("healthy"), grades.index("damaged")]]
    faint = Detections(np.vstack([BOX, BOX / 2]), np.full(2, 0.7 * predictor.spec.threshold), classes)
    predictor.detector = lambda image, lowest, as_source: faint[faint.score >= lowest]
    assert not len(predictor.with_sensitivity("low").predict(IMAGE, IMAGE, (60, 60)))
    found = predictor.with_sensitivity("high").predict(IMAGE, IMAGE, (60, 60))
    assert verdicts(found.votes, predictor.labels).health == ["damaged"]
