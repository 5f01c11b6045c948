"""Teaching the bundled models from drawn crowns, through the command line."""

import csv
import shutil
import subprocess
import sys
from itertools import compress

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edge.inference.detections import Detections, Sightings
from edge.inference.detector import Detector
from edge.inference.health import HealthRater
from edge.inference.model_folder import find_model
from edge.inference.predictor import Predictor
from edge.inference.verdicts import verdicts
from edge.log.database import writing
from edge.log.trees import Ruling, correct
from tests.forests import logged, rule
from tests.surveys import drive
from training import teaching
from training.health.examples import find_examples
from treescout import read_trees
from treescout.cli import main

GREEN, RED, GREY, BLUE = (40, 170, 40), (40, 60, 190), (190, 190, 190), (200, 90, 30)


def treescout(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def crown(colour, seed):
    random = np.random.default_rng(seed)
    leaves = cv2.resize(random.uniform(0.4, 1.2, (16, 16)), (60, 60))
    return (leaves[..., None] * colour).astype(np.uint8)


def folder_of(name, classes, count=4):
    for class_name, colour in classes.items():
        (name / class_name).mkdir(parents=True)
        for seed in range(count):
            cv2.imwrite(name / class_name / f"{seed}.png", crown(colour, seed))
    return name


def judged(model, *colours):
    rater = HealthRater(find_model(model), "cpu")
    votes = [rater(crown(colour, 99), np.array([[0, 0, 60, 60]])) for colour in colours]
    return verdicts(np.concatenate(votes), rater.spec.labels)


@pytest.fixture(autouse=True)
def _inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("model", ["aerial", "street"])
@pytest.mark.parametrize("count", [1, 4])
def test_a_folders_grades_replace_the_models(tmp_path, model, count):
    crops = folder_of(tmp_path / "crops", {"Healthy": BLUE, "rusty": RED, "dead": GREY}, count)
    result = treescout("teach", crops, "--model", model, "--grade", "rusty=damaged")
    said = judged("taught", BLUE, RED, GREY)
    assert (said.health, said.label) == (["healthy", "damaged", "dead"], ["healthy", "rusty", "dead"])
    assert ("Dropped: high_damage, light_damage" in result.stderr) == (model == "aerial")
    assert find_model("taught").manifest.detector == find_model(model).manifest.detector


@pytest.mark.parametrize(
    ("classes", "graded"),
    [
        ({"Tilia": GREY, "Acer": (60, 60, 60)}, False),
        ({"healthy": GREEN, "dead": RED}, False),
        ({"healthy": (60, 60, 60), "dead": GREY}, True),
    ],
    ids=["species", "grades in colour", "grades in grey"],
)
def test_a_street_model_grades_monochrome_pictures_only_if_taught_from_them(tmp_path, classes, graded):
    treescout("teach", folder_of(tmp_path / "crops", classes), "--model", "street")
    predictor, box = Predictor("taught", provider="cpu"), np.array([[0.0, 0, 60, 60]])
    seen = Sightings(np.ones(1), np.zeros((1, len(predictor.labels))), xyxy=box)
    votes, _ = predictor.rate(crown(GREY, 99), (60, 60), seen, np.ones(1, bool))
    assert (verdicts(votes, predictor.labels).health != ["unrated"]) == graded


def test_kept_classes_are_taught_by_their_grade(tmp_path):
    treescout("teach", folder_of(tmp_path / "crops", {"healthy": BLUE, "damaged": RED}), "--keep")
    before, after = (find_model(name).manifest.health for name in ("aerial", "taught"))
    assert set(after.labels) == set(before.labels)
    assert judged("taught", BLUE, RED).health == ["healthy", "damaged"]
    assert judged("taught", GREY).health == judged("aerial", GREY).health


def test_one_new_class_joins_those_that_are_kept(tmp_path):
    treescout("teach", folder_of(tmp_path / "crops", {"Blue": BLUE}), "--grade", "blue=dead", "--keep")
    assert judged("taught", BLUE).label == ["Blue"]
    assert judged("taught", GREEN, RED).label == judged("aerial", GREEN, RED).label


def test_species_leave_health_as_it_was_and_reach_the_detections(tmp_path, monkeypatch):
    crops = folder_of(tmp_path / "crops", {"Picea_abies": GREEN, "=beech": RED, "other": BLUE})
    assert "Picea_abies (a species), 4 of 4 examples right" in treescout("teach", crops).stderr
    before, after = (judged(model, GREEN, RED, BLUE) for model in ("aerial", "taught"))
    assert after.species == ["Picea abies", "=beech", None]
    np.testing.assert_equal(after[:3], before[:3])

    def whole(self, image, threshold=None, as_source=False):
        return Detections(
            np.array([[0, 0, *image.shape[1::-1]]]), np.ones(1), np.eye(1, len(self.spec.labels))
        )

    monkeypatch.setattr(Detector, "__call__", whole)
    table = treescout(
        "detect", crops / "=beech/0.png", "--model", "taught", "--gsd", 0.1, "--out", "-"
    ).stdout
    assert next(csv.DictReader(table.splitlines()))["species"] == "'=beech"


@pytest.fixture
def reviewed(tmp_path):
    """A street log whose trees are in turn green limes that are healthy and grey planes that are dead."""
    log = drive().locate(tmp_path)
    trees = read_trees(log)[:7]
    with writing(log) as database:
        for n, tree in enumerate(trees):
            colour, *said = [(GREEN, "healthy", "Tilia"), (GREY, "dead", "Platanus")][n % 2]
            database.execute(
                "INSERT INTO photos SELECT landmark, ? FROM mapped_trees WHERE tree_id = ?",
                (cv2.imencode(".jpg", crown(colour if n < 6 else BLUE, n))[1].tobytes(), tree.tree_id),
            )
            correct(database, tree.tree_id, Ruling("confirmed", *said) if n < 6 else Ruling("rejected"))
        database.execute("UPDATE mapped_trees SET photo = landmark")
    return log


def test_a_logs_reviewed_trees_teach_grades_and_species(reviewed):
    result = treescout("teach", reviewed, "--out", "ours")
    assert "healthy (healthy), 3 of 3" in result.stderr
    said = judged("ours", GREEN, GREY)
    assert (said.health, said.species) == (["healthy", "dead"], ["Tilia", "Platanus"])
    assert "holds street photos" in treescout("teach", reviewed, "--model", "aerial").stderr


def surveyed(log, pictures, gap_m=10):
    """An aerial log with a tree for each picture, in a row."""
    logged(log, [(gap_m * n, 0) for n in range(len(pictures))])
    with writing(log) as database:
        for n, picture in enumerate(pictures):
            jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
            database.execute("UPDATE photos SET jpeg = ? WHERE sighting = ?", (jpeg, n))
    return log


def flagged(model, pictures):
    rater = HealthRater(find_model(model), "cpu")
    votes = [rater(each, np.array([[0, 0, *each.shape[1::-1]]])) for each in pictures]
    return np.isin(verdicts(np.concatenate(votes), rater.spec.labels).health, ("damaged", "dead"))


@pytest.fixture
def dead(shared):
    folder = shared / "data/aerial/neon-alive-dead-crops/test/Dead"
    return [cv2.imread(path) for path in sorted(folder.iterdir())[:100]]


def test_what_was_rejected_is_no_longer_sick_and_dead_crowns_still_are(tmp_path, shared, dead):
    pictures = map(cv2.imread, sorted((shared / "data/aerial/treeless/images").iterdir())[::2])
    patches = [
        each[y : y + 60, x : x + 60] for each in pictures for x in (0, 200, 400) for y in (0, 150, 280)
    ]
    false_alarms = list(compress(patches, flagged("aerial", patches)))[:12]
    log = surveyed(tmp_path / "a.db", false_alarms)
    for n in range(len(false_alarms)):
        rule(log, f"a-{n}", "rejected")
    assert "Use it with --model taught" in treescout("teach", log).stderr
    assert flagged("taught", false_alarms).mean() < 0.1
    assert flagged("taught", dead).mean() > flagged("aerial", dead).mean() - 0.05


def test_what_was_rejected_outranks_a_detector_that_grades(tmp_path, monkeypatch):
    crops = folder_of(tmp_path / "crops", {"healthy": GREEN, "dead": GREY, "not_a_tree": BLUE})
    treescout("teach", crops, "--model", "larch")
    surely_sick = Detections(np.array([[0, 0, 60, 60]]), np.ones(1), np.array([[0, 0, 0, 1.0]]))
    monkeypatch.setattr(Detector, "__call__", lambda *_: surely_sick)
    predictor, picture = Predictor("taught", provider="cpu"), crown(BLUE, 9)
    votes = predictor.predict(picture, picture, (60, 60)).votes
    assert verdicts(votes, predictor.labels)[:2] == (["unrated"], ["not_a_tree"])


def test_a_rejected_mark_on_a_listed_crown_is_no_example(tmp_path):
    log = surveyed(tmp_path / "a.db", [crown(GREEN, 0)] * 2, gap_m=1.8)
    rule(log, "a-0", "rejected")
    assert "has no reviewed trees" in treescout("teach", log).stderr


def test_a_model_that_grades_the_examples_worse_is_not_recommended(tmp_path):
    colours = {"healthy": (GREEN, RED), "dead": ((40, 170, 110), (120, 60, 190))}
    for grade, pair in colours.items():
        (tmp_path / "few" / grade).mkdir(parents=True)
        for n, colour in enumerate(pair):
            folder_of(tmp_path / "many", {f"{grade}{n}": colour})
            cv2.imwrite(f"few/{grade}/{n}.png", crown(colour, 0))
    grades = [f"--grade={grade}{n}={grade}" for grade in colours for n in (0, 1)]
    treescout("teach", "many", "--out", "base", *grades)
    said = treescout("teach", "few", "--model", "base").stderr
    assert "worse than base does, so go on with base" in said
    assert "Use it" not in said


def test_classes_that_it_cannot_tell_apart_are_not_recommended(tmp_path):
    folder_of(tmp_path / "alike", {"healthy": GREEN, "damaged": GREEN})
    assert "little better than a guess" in treescout("teach", "alike", "--model", "street").stderr
    folder_of(tmp_path / "unlike", {"healthy": GREEN, "damaged": RED})
    assert "Use it" in treescout("teach", "unlike", "--model", "street", "--keep").stderr


def test_grades_that_would_make_it_forget_the_sick_are_withheld(tmp_path, dead, monkeypatch):
    monkeypatch.setattr(teaching, "REHEARSAL_WEIGHTS", (0.01,))
    log = surveyed(tmp_path / "a.db", dead[:20])
    for n in range(20):
        rule(log, f"a-{n}", "confirmed", "healthy")
    assert "Your grades made it worse, so it grades as aerial does" in treescout("teach", log).stderr
    assert (flagged("taught", dead) == flagged("aerial", dead)).all()


def test_a_logs_reviewed_trees_train_a_network(torch, reviewed):
    treescout("train", "health", reviewed, "--no-pretrained", "--steps", 1, "--batch", 8)
    checkpoint = torch.load("health.pt")
    assert (checkpoint["view"], [each["name"] for each in checkpoint["labels"]]) == (
        "street",
        ["healthy", "dead", "not_a_tree"],
    )


def test_a_street_photo_and_a_whole_trees_crop_give_the_same_crown(tmp_path, reviewed):
    from_log = find_examples([reviewed])[0]
    (tmp_path / "crops/tree").mkdir(parents=True)
    cv2.imwrite("crops/tree/0.png", np.vstack([next(from_log.pictures()), np.zeros((40, 60, 3), np.uint8)]))
    assert (find_examples([tmp_path / "crops"])[0].crops(48, 0.6)[0] == from_log.crops(48, 0.6)[0]).all()


@pytest.mark.parametrize(
    ("classes", "options", "cause"),
    [
        (["oak"], [], "has one species"),
        (["dead"], [], "has one grade"),
        (["dead", "sick"], [], "sick: is beside folders of grades and is not one: give --grade sick="),
        (["oak", "ash"], ["--grade", "elm=dead"], "--grade names elm"),
        (["oak", "ash"], ["--out", "crops"], "crops: already exists"),
        (["oak", "ash"], ["crops/oak"], "needs a sub-folder for each class"),
        (["oak", "ash"], ["crops/oak/0.png"], "0.png"),
    ],
)
def test_unusable_examples_are_refused_with_nothing_written(tmp_path, classes, options, cause):
    result = treescout("teach", folder_of(tmp_path / "crops", dict.fromkeys(classes, GREEN), 1), *options)
    assert result.exit_code != 0
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["crops"]


def test_a_model_that_lacks_a_file_leaves_nothing_behind(tmp_path):
    (shutil.copytree(find_model("aerial").folder, tmp_path / "base") / "detector-fp32.onnx").unlink()
    crops = folder_of(tmp_path / "crops", {"oak": GREEN, "ash": RED}, 1)
    assert "detector-fp32.onnx" in treescout("teach", crops, "--model", "base").stderr
    assert not (tmp_path / "taught").exists()


def test_teaching_needs_no_extra(tmp_path):
    folder_of(tmp_path / "crops", {"oak": GREEN, "ash": RED}, 1)
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'timm', 'onnx', 'matplotlib']))"
    script = f"{blocked}; from treescout.cli import main; main(['teach', 'crops'])"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (tmp_path / "taught/manifest.json").exists()
