import pytest

from edge.errors import InputError
from edge.inference.model_folder import DetectorSpec, HealthSpec, Label, read_manifest
from export.folder import add_part
from export.network import UNWRITTEN

DETECTOR = DetectorSpec(
    variants=UNWRITTEN,
    labels=[Label(name="tree")],
    size_multiple_px=32,
    pad_value=128,
    gsd_m=0.1,
    threshold=0.4,
    nms_iou=0.4,
)
HEALTH = HealthSpec(
    variants=UNWRITTEN,
    labels=[Label(name="dead", health="dead")],
    crop_px=48,
    temperature=1,
    references={"dead": [[1.0]]},
)


def files(spec):
    return {f"{type(spec).__name__}.onnx": b"graph"}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("specs", [(DETECTOR, HEALTH), (HEALTH, DETECTOR)])
def test_a_folder_takes_one_of_each_part_in_either_order(tmp_path, specs):
    for spec in specs:
        add_part(tmp_path / "new/model", "aerial", spec, files(spec), "card")
    manifest = read_manifest(tmp_path / "new/model")
    assert (manifest.detector, manifest.health) == (DETECTOR, HEALTH)
    assert len(contents(tmp_path / "new")) == 6


@pytest.mark.parametrize(
    ("folder", "view", "spec", "message"),
    [
        ("model", "aerial", HEALTH, "already holds a health network"),
        ("model", "street", DETECTOR, "for the aerial view"),
        ("model", "aerial", DETECTOR, "README.md: already exists"),
        ("model/README.md/new", "aerial", DETECTOR, "README.md: is a file"),
        (".", "aerial", DETECTOR, "not a model folder"),
    ],
)
def test_nothing_is_overwritten(tmp_path, folder, view, spec, message):
    add_part(tmp_path / "model", "aerial", HEALTH, files(HEALTH), "card")
    (tmp_path / "model/README.md").write_text("my notes")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        add_part(tmp_path / folder, view, spec, files(spec), "card")
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_nothing_behind(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="No space"):
        add_part(tmp_path / "new/model", "aerial", DETECTOR, files(DETECTOR), "card")
    assert not contents(tmp_path)
