"""Labels to boxes through the command line, on discs of two colours."""

import sys

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edge.inference.detector import Detector
from edge.inference.models import find_model
from training.detector.settings import Settings
from training.evaluation import evaluate
from treescout.cli import main

COLOURS = {"healthy": (40, 200, 40), "Dead": (240, 240, 240)}
QUICK = ["--no-pretrained", "--crop-px", 64, "--gsd", 0.12]


def treescout(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def scene(seed):
    random = np.random.default_rng(seed)
    image = random.integers(20, 60, (96, 144, 3), np.uint8)
    centres = np.array([(x, y) for x in (24, 72, 120) for y in (24, 72)]) + random.integers(-8, 9, (6, 2))
    radii, classes = random.integers(10, 16, (6, 1)), random.integers(0, 2, 6)
    for centre, radius, number in zip(centres, radii, classes, strict=True):
        cv2.circle(image, centre.tolist(), int(radius[0]), list(COLOURS.values())[number], -1)
    return image, np.hstack([centres - radii, centres + radii]), classes


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("discs")
    (folder / "images").mkdir()
    (folder / "labels").mkdir()
    (folder / "classes.txt").write_text("\n".join(COLOURS))
    for seed in range(30):
        image, xyxy, classes = scene(seed)
        cv2.imwrite(folder / f"images/{seed}.png", image)
        xywh = np.hstack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]]) / [144, 96, 144, 96]
        np.savetxt(folder / f"labels/{seed}.txt", np.column_stack([classes, xywh]), "%g")
    return folder


@pytest.fixture(scope="module")
def checkpoint(torch, data, tmp_path_factory):
    torch.set_num_threads(1)
    path = tmp_path_factory.mktemp("trained") / "discs.pt"
    result = treescout(
        "train", "detector", data, *QUICK, "--steps", 120, "--learning-rate", 0.004, "--out", path
    )
    assert result.exit_code == 0, result.output
    assert "step 120/120" in result.stderr
    return path


@pytest.mark.parametrize(("precision", "own_images"), [("fp32", False), ("int8", False), ("int8", True)])
def test_an_exported_detector_finds_and_grades_new_trees(checkpoint, data, tmp_path, precision, own_images):
    images = ["--images", data] if own_images else []
    assert (
        treescout("export", checkpoint, "--out", tmp_path, "--precision", precision, *images).exit_code == 0
    )
    detector = Detector(find_model(tmp_path), "cpu")
    assert detector.precision == precision
    assert [label.health for label in detector.spec.labels] == ["healthy", "dead"]

    scenes = [scene(seed) for seed in range(100, 110)]
    assert evaluate([(detector(image), xyxy) for image, xyxy, _ in scenes], 0).f1 > 0.9
    image, xyxy, classes = scenes[0]
    found = detector(image)
    nearest = np.abs(found.xyxy[:, None] - xyxy).sum(axis=2).argmin(axis=1)
    assert found.class_scores.argmax(axis=1).tolist() == classes[nearest].tolist()


def test_an_interrupted_run_resumes_to_the_same_weights(torch, data, tmp_path, monkeypatch):
    from training.detector import train

    monkeypatch.setattr(train, "STEPS_BETWEEN_CHECKPOINTS", 2)
    settings = Settings(image_gsd_m=0.12, pretrained=False, crop_px=64, steps=4)
    next(step for step in train.train_detector([data], [], tmp_path / "cut.pt", settings) if step.figures)
    treescout("train", "detector", data, *QUICK, "--steps", 4, "--out", tmp_path / "cut.pt", "--resume")
    treescout("train", "detector", data, *QUICK, "--steps", 4, "--out", tmp_path / "whole.pt")
    cut, whole = (torch.load(tmp_path / name, weights_only=True) for name in ("cut.pt", "whole.pt"))
    assert cut["kind"] == "detector"
    torch.testing.assert_close(cut["learner"]["average"], whole["learner"]["average"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (QUICK, "already exists: continue it with --resume"),
        ([*QUICK, "--resume", "--single-class"], "was trained on other classes"),
        ([*QUICK, "--resume", "--view", "street"], "was trained with another view"),
        ([*QUICK, "--resume", "--steps", 120], "has already done 120 steps"),
        (["--resume"], "ground resolution unknown: give --gsd"),
        (["--crop-px", 100], "multiple of 32"),
    ],
)
def test_a_checkpoint_survives_a_wrong_command(checkpoint, data, options, message):
    before = checkpoint.read_bytes()
    result = treescout("train", "detector", data, "--out", checkpoint, *options)
    assert result.exit_code == 1
    assert message in result.stderr
    assert checkpoint.read_bytes() == before


@pytest.mark.parametrize("length", [0, 3, 100_000])
def test_a_truncated_checkpoint_is_refused(checkpoint, tmp_path, length):
    (tmp_path / "cut.pt").write_bytes(checkpoint.read_bytes()[:length])
    result = treescout("export", tmp_path / "cut.pt", "--out", tmp_path / "model")
    assert "cut.pt: not a checkpoint" in result.stderr
    assert not (tmp_path / "model").exists()


def test_without_torch_the_extra_is_named(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "training.detector.train", raising=False)
    result = treescout("train", "detector", data)
    assert result.exit_code == 1
    assert result.stderr.count("\n") == 1
    assert "treescout[train]" in result.stderr
