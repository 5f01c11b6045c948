"""Labels to boxes through the command line, on discs of two colours."""

import csv
import sys

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edge.inference.detector import Detector
from edge.inference.model_folder import find_model
from training.detector.data import read_data
from training.detector.settings import Settings
from training.evaluation.metrics import evaluate
from treescout.cli import main

COLOURS = {"healthy": (40, 200, 40), "Dead": (240, 240, 240)}
QUICK = ["--no-pretrained", "--crop-px", 64, "--gsd", 0.12, "--colour", 0.5, "--mosaic", 0, "--device", "cpu"]
BRIEF = [*QUICK, "--steps", 2, "--batch", 2]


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
    assert "step 120 (100%)" in result.stderr
    assert cv2.imread(path.with_name("discs-curves.png")).std() > 0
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

    def cut_power(progress):
        if progress.step == 2:
            raise KeyboardInterrupt

    settings = Settings(
        image_gsd_m=0.12, pretrained=False, crop_px=64, steps=4, colour=0.5, mosaic=0, device="cpu"
    )
    monkeypatch.setattr(train, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        train.train_detector(
            read_data([data], [], settings), tmp_path / "cut.pt", settings, on_step=cut_power
        )
    treescout("train", "detector", data, *QUICK, "--steps", 4, "--out", tmp_path / "cut.pt", "--resume")
    treescout("train", "detector", data, *QUICK, "--steps", 4, "--out", tmp_path / "whole.pt", "--workers", 1)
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
        ([*QUICK, "--resume", "--network", "yolov5n"], "was trained with another network"),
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
    for name in "training.detector.train", "training.detector.ensemble", "training.checkpoint":
        monkeypatch.delitem(sys.modules, name, raising=False)
    result = treescout("train", "detector", data)
    assert result.exit_code == 1
    assert result.stderr.count("\n") == 1
    assert "treescout[train]" in result.stderr


def succeed(*arguments):
    result = treescout(*arguments)
    assert result.exit_code == 0, result.output
    return result


def table(result):
    return list(csv.DictReader(result.stdout.splitlines()))


def saved(path):
    from training.detector.saved import read_detector

    return read_detector(path)


def test_fine_tuning_starts_where_the_earlier_detector_ended(checkpoint, data, tmp_path):
    out = tmp_path / "part.pt"
    succeed(
        "train",
        "detector",
        data,
        *QUICK,
        "--steps",
        2,
        "--start",
        checkpoint,
        "--include",
        "1*",
        "--out",
        out,
    )
    assert saved(out)["class_means"]["ap50"] > 0.8
    assert saved(out)["trained_on"][0]["images"] < 11


def test_a_slimmed_detector_keeps_what_it_knew_and_can_be_fine_tuned_again(checkpoint, data, tmp_path):
    slimming = ["--network", "slim", "--start", checkpoint]
    succeed("train", "detector", data, *QUICK, "--steps", 2, *slimming, "--out", tmp_path / "slim.pt")
    assert saved(tmp_path / "slim.pt")["class_means"]["ap50"] > 0.8
    succeed("export", tmp_path / "slim.pt", "--out", tmp_path / "model", "--precision", "fp32")
    succeed("train", "detector", data, *BRIEF, "--start", tmp_path / "model", "--out", tmp_path / "again.pt")
    assert saved(tmp_path / "again.pt")["settings"]["network"] == "slim"


def test_fine_tuning_takes_the_view_of_a_bundled_model(torch, data, tmp_path):
    succeed(
        "train", "detector", data, *BRIEF, "--start", "street", "--frame-px", 96, "--out", tmp_path / "s.pt"
    )
    assert saved(tmp_path / "s.pt")["settings"]["view"] == "street"


def test_a_teacher_pulls_a_student_towards_its_own_answers(torch, checkpoint):
    from training.detector.loss import teacher_loss
    from training.detector.saved import build_network, saved_networks

    teacher, student = saved_networks(saved(checkpoint))[0], build_network("treescout", 2)
    images = saved(checkpoint)["samples"][:8]
    taught = teacher(images)
    optimiser, losses = torch.optim.Adam(student.parameters(), 0.003), []
    for _ in range(10):
        optimiser.zero_grad()
        losses.append(teacher_loss(student(images), taught, Settings()))
        losses[-1].backward()
        optimiser.step()
    assert teacher_loss(taught, taught, Settings()) < losses[-1] < 0.8 * losses[0]


def test_a_teacher_is_not_followed_on_a_labelled_tree_that_it_missed(torch):
    from training.detector.augment import Crop
    from training.detector.batches import as_batch
    from training.detector.cells import Cells
    from training.detector.loss import trusted_cells

    trees = np.array([[0, 0, 24, 24], [32, 32, 56, 56]], np.float32)
    crop = Crop(np.zeros((64, 64, 3), np.uint8), trees, np.zeros(2, int), np.ones((64, 64), np.float32))
    batch = as_batch([crop], [8])
    boxes_the_first = Cells(torch.tensor(trees[0]).expand(1, 64, 4), torch.full((1, 64), 2.0), None, None)
    doubted = torch.nonzero(trusted_cells(boxes_the_first, batch)[0] == 0).flatten()
    assert doubted.tolist() == sorted(batch.cell[batch.tree == 1].tolist())
    assert len(doubted)


def test_folds_export_as_one_model(checkpoint, data, tmp_path):
    options = [*QUICK, "--steps", 2, "--start", checkpoint, "--teacher", checkpoint, "--folds", 2]
    succeed("train", "detector", data, *options, "--out", tmp_path / "all.pt")
    assert saved(tmp_path / "all.pt")["figures"]["trees"] == 180
    succeed("export", tmp_path / "all.pt", "--out", tmp_path / "model", "--precision", "fp32")
    assert "The mean of 2 networks" in (tmp_path / "model/README.md").read_text()
    detector = Detector(find_model(tmp_path / "model"), "cpu")
    assert evaluate([(detector(image), xyxy) for image, xyxy, _ in map(scene, range(100, 105))], 0).f1 > 0.9

    parts = [tmp_path / "all-fold1.pt", tmp_path / "all.pt"]
    succeed("train", "ensemble", *parts, "--val", data, "--out", tmp_path / "three.pt")
    assert len(saved(tmp_path / "three.pt")["members"]) == 3


def test_tuned_thresholds_reach_the_model_folder(checkpoint, data, tmp_path):
    result = succeed("tune", "thresholds", checkpoint, data, "--recall", 0.5, "--out", tmp_path / "sure.pt")
    assert len(table(result)) == 16 * 16
    sure = saved(tmp_path / "sure.pt")
    assert sure["figures"]["recall"] >= 0.5
    succeed("export", tmp_path / "sure.pt", "--out", tmp_path / "sure", "--precision", "fp32")
    spec = find_model(tmp_path / "sure").manifest.detector
    assert (spec.threshold, spec.nms_iou) == (sure["figures"]["threshold"], sure["nms_iou"])

    options = ["thresholds", tmp_path / "sure", data, "--gsd", 0.12, "--balance", "--out", tmp_path / "even"]
    result = succeed("tune", *options)
    assert f"threshold {Detector(find_model(tmp_path / 'even'), 'cpu').spec.threshold:.2f} " in result.stderr
    assert "already exists" in treescout("tune", *options).stderr


def test_the_box_size_that_fits_the_trees_wins(checkpoint, data, tmp_path):
    options = [
        "box-size",
        data,
        *QUICK,
        "--steps",
        1,
        "--start",
        checkpoint,
        "--match-iou",
        0.5,
        "--out",
        tmp_path,
    ]
    result = succeed("tune", *options, "--try", 0.8, "--try", 3)
    assert [row["candidate"] for row in table(result)] == ["box-0.8m", "box-3m"]
    assert f"Best: {tmp_path / 'box-3m.pt'}" in result.stderr
    assert "step" not in succeed("tune", *options, "--try", 3).stderr.replace(str(tmp_path), "")
    assert "other data or options" in treescout("tune", *options, "--try", 3, "--seed", 1).stderr


def test_a_network_of_the_papers_family_is_compared_and_exported(torch, data, tmp_path):
    from training.detector.start import read_start

    result = treescout("tune", "model-size", data, *BRIEF, "--try", "yolov5n", "--out", tmp_path)
    assert 1.5e6 < int(table(result)[0]["parameters"]) < 2e6
    succeed("export", tmp_path / "yolov5n.pt", "--out", tmp_path / "model", "--precision", "fp32")
    assert len(Detector(find_model(tmp_path / "model"), "cpu")(scene(0)[0], 0))

    # Fine-tuning finds every layer again in the exported file.
    images = saved(tmp_path / "yolov5n.pt")["samples"][:2]
    trained, read = (read_start(str(tmp_path / name)).network for name in ("yolov5n.pt", "model"))
    torch.testing.assert_close(read(images), trained(images), atol=1e-3, rtol=1e-3)


def test_evolution_starts_from_the_given_options_and_goes_on_where_it_stopped(checkpoint, data, tmp_path):
    options = ["evolve", data, *BRIEF, "--start", checkpoint, "--population", 2, "--out", tmp_path]
    first = table(succeed("tune", *options, "--trials", 2))
    assert (first[0]["colour"], first[0]["mosaic"]) == ("0.5", "0")
    result = succeed("tune", *options, "--trials", 3)
    assert table(result)[:2] == first
    assert "trial 1," not in result.stderr
    best = max(table(result), key=lambda row: float(row["fitness"]))
    assert f"fitness {float(best['fitness']):.2f}"[:11] in result.stderr
    assert len({row["learning_rate"] for row in table(result)}) > 1
    assert "other data or options" in treescout("tune", *options, "--batch", 3).stderr
