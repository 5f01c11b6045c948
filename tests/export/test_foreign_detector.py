"""ONNX files in each tool's layout. benchmarks/foreign.py checks the same against the real tools."""

import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from edge.detect import detect
from edge.inference import providers
from edge.inference.detector import Detector
from edge.inference.model_folder import find_model

pytestmark = pytest.mark.filterwarnings("ignore")

YOLOV5 = {"stride": 32, "names": {0: "Dead", 1: "healthy"}}
ULTRALYTICS = {**YOLOV5, "author": "Ultralytics", "task": "detect", "imgsz": [64, 64], "end2end": False}
NAMED = ["--classes", "Dead, healthy"]
AERIAL = ["--gsd", 0.1]


@pytest.fixture
def toy(onnx, tmp_path):
    from tests.export.toys import Toy, write_onnx

    return lambda layout, *more, **options: write_onnx(tmp_path / "toy.onnx", Toy(layout), *more, **options)


@pytest.mark.parametrize(
    ("layout", "file", "options"),
    [
        ("yolov5", {"metadata": YOLOV5, "opset": 12}, []),
        ("yolov5", {}, [*NAMED, "--layout", "yolov5"]),
        ("yolov8", {"metadata": ULTRALYTICS, "opset": 19}, []),
        ("yolov8", {"metadata": ULTRALYTICS, "dynamic": True}, []),
        ("yolov8", {"metadata": ULTRALYTICS, "shape": (3, 3, 64, 64)}, []),
        ("yolo26", {"metadata": {**ULTRALYTICS, "end2end": True}}, []),
        ("yolo26", {"metadata": {**ULTRALYTICS, "args": {"nms": True}}, "dynamic": True}, []),
        ("scaled-yolov4", {"opset": 12}, [*NAMED, "--anchors", "[12,10], [50,60]"]),
        ("treescout", {}, [*NAMED, "--layout", "treescout", "--pixels", "rgb"]),
    ],
)
def test_each_layout_gives_its_boxes_and_grades(
    toy, export, images, finds_the_crowns, out, layout, file, options
):
    export(toy(layout, **file), *AERIAL, "--images", images, *options)
    assert [row["health"] for row in finds_the_crowns()] == ["dead", "healthy", "healthy"]
    variants = find_model(out).manifest.detector.variants
    assert list(variants) == ["fp32", "fp16", "int8", "int8-tensorrt"]
    assert {(each.parity.trees, each.parity.lost, each.parity.gained) for each in variants.values()} == {
        (6, 0, 0)
    }


@pytest.mark.parametrize(
    ("shapes", "layout"),
    [
        ([(1, 84, 8400)], "yolov8"),
        ([(1, 6, 8500)], "yolov8"),
        ([(1, 25200, 85), (1, 3, 80, 80, 85)], "yolov5"),
        ([(1, 25200, 6)], None),
        ([(1, 300, 6)], None),
        ([(1, 8400, 85)], None),
        ([(1, 3, 80, 80, 6), (1, 3, 40, 40, 6)], "scaled-yolov4"),
    ],
)
def test_only_the_count_of_cells_proves_a_layout(onnx, shapes, layout):
    from export.layouts import sure_layout

    assert sure_layout(shapes, (640, 640)) == layout


@pytest.mark.parametrize(
    ("layout", "file", "options", "message"),
    [
        ("yolo26", {}, AERIAL, "--layout yolov5|yolov8|yolo26"),
        ("yolov8", {"metadata": ULTRALYTICS}, [], "with --gsd; or --view street"),
        ("yolov8", {"metadata": ULTRALYTICS}, [*AERIAL, "--view", "street"], "--gsd is for aerial"),
        ("yolov8", {}, [*AERIAL, "--layout", "yolov8"], "does not name its 2 classes"),
        ("yolov8", {"metadata": ULTRALYTICS}, [*AERIAL, "--classes", "a,b,c"], "scores 2 classes, but 3"),
        ("yolov8", {"metadata": ULTRALYTICS}, [*AERIAL, "--classes", "a,a"], "share a name"),
        ("yolov8", {"metadata": ULTRALYTICS}, [*AERIAL, "--grade", "oak=dead"], "classes are Dead, healthy"),
        ("yolov8", {"metadata": ULTRALYTICS}, [*AERIAL, "--layout", "yolo26"], "not the layout of yolo26"),
        ("yolov8", {"metadata": ULTRALYTICS}, [*AERIAL, "--size", 96], "takes only 64×64"),
        ("yolov8", {"metadata": {**ULTRALYTICS, "task": "segment"}}, AERIAL, "is a segment model"),
        ("yolov8", {"metadata": {**ULTRALYTICS, "names": 5}}, AERIAL, "metadata cannot be read"),
        ("yolov8", {"metadata": ULTRALYTICS}, [*AERIAL, "--precision", "int8"], "give --images"),
        ("yolov5", {"metadata": YOLOV5, "dynamic": True}, AERIAL, "give --size"),
        ("scaled-yolov4", {}, [*AERIAL, *NAMED], "--anchors with 4 numbers"),
        ("treescout", {}, [*AERIAL, *NAMED, "--pixels", "rgb"], "--layout treescout"),
        ("treescout", {}, [*AERIAL, *NAMED, "--layout", "treescout"], "--pixels"),
    ],
)
def test_what_a_file_does_not_say_is_asked(toy, export, layout, file, options, message):
    assert message in export(toy(layout, **file), *options, refused=True)


@pytest.mark.parametrize("length", [0, 5, 500])
def test_a_damaged_file_is_refused(toy, export, length):
    path = toy("yolov8")
    path.write_bytes(path.read_bytes()[:length])
    assert "toy.onnx: not an ONNX file" in export(path, *AERIAL, refused=True)


def test_an_fp16_file_is_taken_as_its_converter_leaves_it(toy, onnx, export, images, finds_the_crowns):
    path = toy("yolov8", ULTRALYTICS)
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = convert_float_to_float16(onnx.load(path), keep_io_types=True)
    assert {each.data_type for each in model.graph.initializer} == {onnx.TensorProto.FLOAT16}
    assert "images" not in model.graph.node[0].input  # its casts come last, out of order
    onnx.save(model, path)
    export(path, *AERIAL, "--images", images, "--precision", "fp16")
    finds_the_crowns()


def test_weights_come_from_the_files_own_companion_unless_trusted(toy, onnx, export, finds_the_crowns, out):
    def split(location):
        path = toy("yolov8", ULTRALYTICS)
        onnx.save(onnx.load(path), path, save_as_external_data=True, location=location, size_threshold=100)
        return path

    assert "would copy the file 'diary.txt'" in export(split("diary.txt"), *AERIAL, refused=True)
    export(split("diary.txt"), *AERIAL, "--trust")
    shutil.rmtree(out)
    path = split("toy.onnx.data")
    export(path, *AERIAL)
    finds_the_crowns()
    shutil.rmtree(out)
    path.with_name("toy.onnx.data").unlink()
    assert "its weights cannot be read" in export(path, *AERIAL, refused=True)


def test_a_model_folders_graph_reads_no_other_file(toy, onnx, tmp_path, monkeypatch):
    path = toy("yolov8")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="diary.txt", size_threshold=100)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(providers.RunError):
        providers.load_graph(path.read_bytes())


@pytest.mark.parametrize(
    ("layout", "change", "metadata", "message"),
    [
        ("yolov8", lambda rows: rows / 64, ULTRALYTICS, "boxes as shares of the picture"),
        ("yolov8", lambda rows: rows[..., [*range(64), *range(20)]], YOLOV5, "--layout yolov5|yolov8"),
        ("yolo26", lambda rows: rows * (rows > 1), {**YOLOV5, "names": ["tree"]}, "|yolo26"),
    ],
)
def test_metadata_that_the_outputs_belie_is_not_believed(
    onnx, tmp_path, export, layout, change, metadata, message
):
    from tests.export.toys import Toy, write_onnx

    fork = Toy(layout)
    fork.register_forward_hook(lambda module, given, rows: change(rows))
    assert message in export(write_onnx(tmp_path / "fork.onnx", fork, metadata), *AERIAL, refused=True)


def test_a_folder_named_like_a_bundled_model_is_told_apart(toy, export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert export(toy("yolov8", ULTRALYTICS), *AERIAL, "--out", "aerial").endswith("--model ./aerial\n")


def test_classes_map_to_grades_and_species_or_are_ignored(toy, export, images, out):
    names = [
        "--classes",
        "dead,larch",
        "--ignore",
        "dead",
        "--species",
        "larch=Larix",
        "--grade",
        "larch=damaged",
    ]
    assert "nothing proves it" in export(
        toy("yolov8", ULTRALYTICS), *AERIAL, *names, "--grade", "dead=unrated"
    )
    detector = Detector(find_model(out))
    assert list(detector.spec.variants) == ["fp32"]
    assert [(label.health, label.species) for label in detector.spec.labels] == [
        (None, None),
        ("damaged", "Larix"),
    ]
    assert detector(cv2.imread(images / "0.png")).class_scores.argmax(1).tolist() == [1, 1]


def test_pictures_are_centred_or_tiled_to_the_one_size(toy, export, out):
    export(toy("yolov8", ULTRALYTICS), "--view", "street", "--precision", "fp32")
    detector = Detector(find_model(out))
    assert detector.spec.frame_px_for((1280, 320)) == 32
    short = np.zeros((48, 64, 3), np.uint8)
    short[16:24, 8:16, 1] = 255
    assert detector(short).xyxy.tolist() == [[6, 15, 18, 25]]


def test_detect_samples_a_large_picture_as_the_tools_do(toy, export, out, tmp_path):
    export(toy("yolov8", ULTRALYTICS), "--view", "street", "--precision", "fp32")
    large = np.zeros((256, 256, 3), np.uint8)
    # One bilinear step to a quarter reads only the middle two of each four columns. Its mean is no tree.
    large[64:96, 32:64, 1] = np.tile([0, 255, 255, 0], 8)
    cv2.imwrite(tmp_path / "large.png", large)
    found = detect(tmp_path / "large.png", model=out, out=tmp_path / "boxes.csv")
    assert [(box.xmin, box.ymin, box.xmax, box.ymax) for box in found.boxes] == [(24, 60, 72, 100)]


def test_an_onnx_file_needs_no_torch(toy, images, out):
    arguments = ["export", toy("yolov8", ULTRALYTICS), "--out", out, *AERIAL, "--images", images]
    code = "import sys, treescout.cli as c; c.main(standalone_mode=False); assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert done.stderr.startswith("| File")
