import numpy as np
import pytest

from edge.inference.detections import Detections
from edge.inference.model_folder import Label, Parity, find_model
from export.parity import ParityTrial, compare, tolerance_fault

pytestmark = pytest.mark.filterwarnings("ignore")


def boxes(*rows):
    xyxy = np.array([[x, 0, x + 10, 10] for x, _ in rows], float).reshape(-1, 4)
    return Detections(xyxy, np.ones(len(rows)), np.eye(3)[[number for _, number in rows]])


def test_differences_are_counted_in_trees():
    labels = [Label(name="ok", health="healthy"), *(Label(name=name, health="damaged") for name in "ab")]
    spec = find_model("street").manifest.detector.model_copy(update={"labels": labels})
    source = ParityTrial([boxes(), boxes((0, 0), (20, 1), (40, 1), (60, 0))], 3.0)
    exported = ParityTrial([boxes((0, 0)), boxes((80, 0), (40, 2), (23, 0), (0, 0))], 2.0)
    expected = Parity(trees=4, lost=1, gained=2, regraded=1, shift_px=0.5, shift_share=0.05, speed_up=1.5)
    assert compare(source, exported, spec) == expected


@pytest.mark.parametrize(
    ("precision", "counts", "share", "message"),
    [
        ("int8", {"lost": 10, "gained": 10}, None, None),
        ("int8", {"gained": 11}, None, "11 trees gained in 100, where 10 are allowed"),
        ("int8", {"lost": 2}, 0.01, "2 trees lost"),
        ("fp16", {"regraded": 3}, None, "3 trees regraded"),
        ("fp32", {"lost": 1}, None, "1 trees lost"),
        ("fp32", {"shift_share": 0.01}, None, "shift by 1.0% of a side"),
    ],
)
def test_each_precision_has_its_tolerance(precision, counts, share, message):
    said = tolerance_fault(Parity(trees=100, speed_up=1, **counts), precision, share)
    assert message in said if message else said is None


@pytest.fixture
def delicate(torch, onnx, tmp_path, images):
    """One huge channel makes INT8's steps too coarse for the two that matter."""
    from tests.export.toys import Toy, write_onnx

    toy = Toy()
    toy.colours.bias.data[2] = 2000
    path = write_onnx(tmp_path / "toy.onnx", toy)
    return path, "--gsd", 0.1, "--layout", "yolov8", "--classes", "a,b", "--images", images


def test_a_precision_that_was_asked_for_and_fails_leaves_no_folder(delicate, export):
    assert "int8 export failed, and nothing was saved: 6 trees lost in 6" in export(
        *delicate, "--precision", "int8", refused=True
    )


def test_any_other_that_fails_is_left_out(delicate, export, out, finds_the_crowns):
    assert "Left out, int8: 6 trees lost" in export(*delicate)
    assert "Left out, int8: 6 trees lost" in (out / "README.md").read_text()
    assert not (out / "detector-int8.onnx").exists()
    assert len(finds_the_crowns()) == 3


def test_a_graph_that_differs_from_its_source_fails_even_without_images(torch, tmp_path, export, monkeypatch):
    from tests.export.toys import Toy

    forward = Toy.forward
    monkeypatch.setattr(Toy, "forward", lambda toy, x: forward(toy, x) + 5 * torch.onnx.is_in_onnx_export())
    torch.save(Toy().state_dict(), tmp_path / "toy.pt")
    options = ["--gsd", 0.1, "--layout", "yolov8", "--classes", "a,b", "--size", 64]
    assert "fp32 export failed" in export(
        tmp_path / "toy.pt", *options, "--factory", "tests.export.toys:Toy", refused=True
    )


def test_tensorrt_is_refused_before_any_work(delicate, export, monkeypatch):
    monkeypatch.setattr("edge.inference.providers.find_gpu", lambda: None)
    assert "provider tensorrt cannot be used" in export(*delicate, "--tensorrt", refused=True)
