"""Tiling, and the bundled detectors."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest

from edge.errors import InputError, TreeScoutError
from edge.inference.detections import Detections
from edge.inference.detector import Detector, Tiling, detect_tiled, spans
from edge.inference.model_folder import find_model
from training.datasets import read_folder
from training.detector.data import load_examples
from training.detector.settings import Settings
from training.evaluation.metrics import evaluate

TILING = Tiling(multiple_px=32, pad_value=0, nms_iou=0.4)


class BlobFinder:
    def __init__(self):
        self.shapes = []

    def __call__(self, tile):
        self.shapes.append(tile.shape[:2])
        stats = cv2.connectedComponentsWithStats(tile[..., 0])[2][1:].astype(np.float32)
        xyxy = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        return Detections(xyxy, np.full(len(xyxy), 0.9), np.ones((len(xyxy), 1)))


@pytest.mark.parametrize(("shape", "padded"), [((1, 1), (32, 32)), ((370, 660), (384, 672))])
def test_a_frame_is_one_pass(shape, padded):
    find = BlobFinder()
    assert len(detect_tiled(np.zeros((*shape, 3), np.uint8), find, TILING)) == 0
    assert find.shapes == [padded]


@pytest.mark.parametrize("size", [20, 90, 200])
def test_crowns_on_seams_are_found_once_and_whole(size):
    image = np.zeros((1500, 2900, 3), np.uint8)
    boxes = [(x, y, x + size, y + size) for x in range(3, 2700, size + 7) for y in range(5, 1300, size + 31)]
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    find = BlobFinder()
    assert sorted(map(tuple, detect_tiled(image, find, TILING).xyxy)) == boxes
    assert len(find.shapes) == 6


def test_spans_are_bounded_and_leave_no_gap():
    for length in range(1, 9000, 7):
        parts = spans(length, TILING)
        assert (parts[0].start, parts[-1].stop, parts[-1].own_stop) == (0, length, np.inf)
        assert all(part.stop - part.start <= TILING.tile_px for part in parts)
        assert all(parts[i].own_stop > parts[i + 1].own_start for i in range(len(parts) - 1))


@pytest.mark.parametrize("shape", [(50, 70), (200, 900), (700, 161), (517, 643)])
def test_a_network_of_one_size_sees_only_that_size(shape):
    image = np.zeros((*shape, 3), np.uint8)
    boxes = [(x, y, x + 20, y + 20) for x in range(3, shape[1] - 20, 27) for y in range(5, shape[0] - 20, 31)]
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    find, tiling = BlobFinder(), Tiling(1, 0, 1.0, margin_px=25, letterbox=(160, 128), smallest_px=(160, 128))
    assert sorted(map(tuple, detect_tiled(image, find, tiling).xyxy)) == boxes
    assert set(find.shapes) == {(128, 160)}


@pytest.fixture(scope="module")
def aerial():
    return Detector(find_model("aerial"), "cpu")


@pytest.fixture(scope="module")
def jallasvag(shared, aerial):
    larch = read_folder(shared / "data/aerial/larch-casebearer")
    larch.files[:] = [file for file in larch.files if file.path.name.startswith("B03_")]
    return load_examples(larch, Settings(gsd_m=aerial.spec.gsd_m, image_gsd_m=0.06), ["tree"])


@pytest.mark.parametrize("name", ["aerial", "street"])
@pytest.mark.parametrize("shape", [(1, 1), (370, 660), (40, 3000)])
def test_a_blank_image_has_no_trees(name, shape):
    detector = Detector(find_model(name), "cpu")
    found = detector(np.full((*shape, 3), 90, np.uint8))
    assert (found.xyxy.shape, found.class_scores.shape) == ((0, 4), (0, len(detector.spec.labels)))
    assert (detector.provider, detector.precision) == ("cpu", "int8")


def test_the_aerial_model_finds_the_trees_of_an_unseen_stand(aerial, jallasvag):
    pairs = [(aerial(example.image), example.xyxy) for example in jallasvag]
    assert evaluate(pairs, aerial.spec.threshold).f1 >= 0.85


def test_threads_get_the_same_boxes_inside_the_image(aerial, jallasvag):
    images = [example.image[:301, :250] for example in jallasvag[:8]]
    with ThreadPoolExecutor(4) as pool:
        for image, found in zip(images, pool.map(aerial, images), strict=True):
            assert np.array_equal(found.xyxy, aerial(image).xyxy)
            assert ((found.xyxy >= 0) & (found.xyxy <= [250, 301, 250, 301])).all()


def test_the_street_model_finds_trees_in_a_greyscale_frame(shared):
    street = Detector(find_model("street"), "cpu")
    frame = cv2.imread(sorted((shared / "data/street/kitti06-tree-row-drive/images").iterdir())[0])
    factor = street.spec.frame_px / np.sqrt(frame.shape[0] * frame.shape[1])
    assert len(street(cv2.resize(frame, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA))) >= 2


def test_an_unknown_model_names_the_bundled_ones():
    with pytest.raises(InputError, match=r"areal: .*aerial, street"):
        find_model("areal")


def test_a_damaged_or_missing_file_is_refused(tmp_path):
    model = find_model(shutil.copytree(find_model("street").folder, tmp_path / "copy"))
    path = model.folder / model.manifest.detector.variants["int8"].file
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"int8\.onnx: is damaged"):
        Detector(model, "cpu")
    path.unlink()
    with pytest.raises(InputError, match=r"int8\.onnx: .*missing"):
        Detector(model, "cpu")


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="needs a machine with no GPU")
@pytest.mark.parametrize("driver", [False, True])
def test_a_missing_gpu_is_refused_by_name_and_passed_over_by_auto(driver, monkeypatch, capsys):
    monkeypatch.setattr("edge.inference.providers.find_gpu", lambda: driver)
    for provider in "cuda", "tensorrt":
        with pytest.raises(TreeScoutError, match=f"provider {provider} cannot be used"):
            Detector(find_model("street"), provider)
    assert Detector(find_model("street")).provider == "cpu"
    assert capsys.readouterr().out == ""


def test_opening_a_detector_is_quiet_and_imports_nothing_heavy():
    code = (
        "import sys; from edge.inference import detector, model_folder;"
        "detector.Detector(model_folder.find_model('aerial'));"
        "assert not {'torch', 'scipy', 'onnx'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[3], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
