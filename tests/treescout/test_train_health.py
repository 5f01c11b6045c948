"""Crops to ratings through the command line, on discs of three colours."""

import shutil
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edge.inference.health import HealthRater
from edge.inference.model_folder import find_model
from treescout.cli import main

COLOURS = {"healthy": (40, 170, 40), "red": (40, 60, 190), "dead": (190, 190, 190)}
QUICK = ["--no-pretrained", "--batch", 24, "--grade", "red=damaged"]


def treescout(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def disc(name, seed):
    random = np.random.default_rng(seed)
    image = random.integers(20, 60, (40, 40, 3), np.uint8)
    return cv2.circle(image, (20, 20), int(random.integers(15, 20)), COLOURS[name], -1)


@pytest.fixture(scope="module")
def data(torch, tmp_path_factory):
    torch.set_num_threads(1)
    source = tmp_path_factory.mktemp("discs")
    for folder in [*COLOURS, "red+dead"]:
        (source / folder).mkdir()
        for seed, name in enumerate(folder.split("+") * 6):
            cv2.imwrite(source / folder / f"{seed}.jpg", disc(name, seed))
    return source


@pytest.fixture(scope="module")
def checkpoint(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "health.pt"
    result = treescout("train", "health", data, *QUICK, "--steps", 60, "--out", path)
    assert result.exit_code == 0, result.output
    assert "red+dead: 2 of 2 validation crops right" in result.stderr
    return path


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_an_exported_network_rates_unseen_crowns(checkpoint, data, tmp_path, precision):
    result = treescout("export", checkpoint, "--out", tmp_path, "--precision", precision, "--images", data)
    assert result.exit_code == 0, result.output
    rater = HealthRater(find_model(tmp_path), "cpu")
    image = np.hstack([disc(name, 100) for name in COLOURS])
    probabilities = rater(image, np.array([[x, 0, x + 40, 40] for x in (0, 40, 80)]))
    assert precision in rater.spec.variants
    assert [label.health for label in rater.spec.labels] == ["healthy", "damaged", "dead"]
    assert (probabilities.diagonal() > 0.8).all()
    assert "red+dead | 10 |" in (tmp_path / "HEALTH.md").read_text()


def test_the_seed_decides_the_checkpoint_and_loading_it_runs_no_code(torch, data, tmp_path):
    references = []
    for number, seed in enumerate([1, 1, 2]):
        out = tmp_path / f"{number}.pt"
        treescout("train", "health", data, "--val", data, *QUICK, "--steps", 2, "--seed", seed, "--out", out)
        references.append(torch.load(out, weights_only=True)["references"])
    assert torch.equal(references[0], references[1])
    assert not torch.equal(references[0], references[2])


def test_the_papers_loss_and_optimiser_learn(data, tmp_path):
    options = "--loss", "margin", "--optimiser", "sgd", "--learning-rate", 0.01, "--steps", 30
    result = treescout("train", "health", data, "--val", data, *QUICK, *options, "--out", tmp_path / "a.pt")
    assert all(f"/{name}: 6 of 6" in result.stderr for name in COLOURS)


def test_a_checkpoint_is_never_overwritten(checkpoint, data):
    before = checkpoint.read_bytes()
    result = treescout("train", "health", data, *QUICK, "--out", checkpoint)
    assert f"{checkpoint}: already exists" in result.stderr
    assert checkpoint.read_bytes() == before


def test_a_truncated_crop_is_refused_by_name(data, tmp_path):
    crop = shutil.copytree(data, tmp_path / "data") / "dead/3.jpg"
    crop.write_bytes(crop.read_bytes()[:-100])
    result = treescout("train", "health", tmp_path / "data", *QUICK, "--out", tmp_path / "health.pt")
    assert f"{crop}: cannot be read" in result.stderr
    assert not (tmp_path / "health.pt").exists()


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--grade", "red", "expected CLASS=GRADE"),
        ("--grade", "red=ill", "'ill' is not one of"),
        ("--grade", "blue=dead", "no class has that name"),
        ("--repeat", "{data}=2", "needs a class folder"),
        ("--repeat", "{data}/red=nan", "must be from 0.001 to 1000"),
    ],
)
def test_a_wrong_option_is_refused_with_the_cause(data, tmp_path, option, value, cause):
    result = treescout(
        "train", "health", data, *QUICK, option, value.format(data=data), "--out", tmp_path / "a"
    )
    assert result.exit_code != 0
    assert cause in result.stderr


def test_an_interrupted_run_resumes_to_the_same_weights(torch, data, tmp_path, monkeypatch):
    from training.health import train

    monkeypatch.setattr(train, "FEWEST_STEPS_BETWEEN_SAVES", 2)
    options = "train", "health", data, *QUICK, "--steps", 4, "--out"
    treescout(*options, tmp_path / "whole.pt")
    with monkeypatch.context() as patch:
        patch.setattr(train, "draw_curves", Mock(side_effect=KeyboardInterrupt))
        assert treescout(*options, tmp_path / "cut.pt").exit_code != 0
    assert (
        "was started with seed 0" in treescout(*options, tmp_path / "cut.pt", "--resume", "--seed", 1).stderr
    )
    assert treescout(*options, tmp_path / "cut.pt", "--resume").exit_code == 0
    whole, cut = (torch.load(tmp_path / name) for name in ("whole.pt", "cut.pt"))
    assert torch.equal(whole["weights"]["head.0.weight"], cut["weights"]["head.0.weight"])
    assert torch.equal(whole["references"], cut["references"])
    assert (tmp_path / "cut-curves.png").exists()
    assert "has finished" in treescout(*options, tmp_path / "cut.pt", "--resume").stderr


def test_a_checkpoint_with_no_look_loads_and_rates_the_same(torch, checkpoint):
    from training.health.network import load_branch

    saved = torch.load(checkpoint)
    weights = {name: value for name, value in saved["weights"].items() if name.startswith(("stages", "head"))}
    plain, full = (
        load_branch(each)(saved["samples"][:4]) for each in ({"weights": weights, "settings": {}}, saved)
    )
    assert torch.equal(plain[:, :32], full[:, :32])
    assert not plain[:, 32:].any()
    assert full[:, 32:].any()
