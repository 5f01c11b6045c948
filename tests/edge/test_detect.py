import csv
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edge.detect import detect
from edge.errors import InputError, TreeScoutError
from edge.inference.detections import Detections
from edge.inference.detector import Detector
from edge.sources.photos import DecodedPhoto
from edge.sources.standalone import TRIAL_PICTURES
from treescout.cli import main


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for seed, name in enumerate(["=a.jpg", "b.png"]):
        cv2.imwrite(f"photos/{name}", np.random.default_rng(seed).integers(0, 255, (300, 400, 3), np.uint8))
    return tmp_path / "photos"


@pytest.fixture
def middle_box(monkeypatch):
    """Every detector finds one tree, in the middle half of whatever it is shown."""

    def find(self, image, threshold=None, as_source=False):
        xyxy = np.array([[1, 1, 3, 3]]) * (image.shape[1::-1] * 2) / 4
        return Detections(xyxy, np.array([0.9]), np.eye(1, len(self.spec.labels)))

    monkeypatch.setattr(Detector, "__call__", find)


def test_boxes_are_in_the_pictures_own_pixels(photos, middle_box):
    found = detect(photos, gsd=0.05)
    rows = list(csv.reader(found.out.read_text().splitlines()))
    assert rows[0] == ["image_path", "xmin", "ymin", "xmax", "ymax", "label", "score", "health"]
    assert [row[:5] for row in rows[1:]] == [
        [name, "100.0", "75.0", "300.0", "225.0"] for name in ("'=a.jpg", "b.png")
    ]
    assert found.boxes[0].image_path == "=a.jpg"
    assert sorted(path.name for path in found.draw.glob("*.jpg")) == ["=a-trees.jpg", "b-trees.jpg"]


def test_nothing_is_overwritten_and_drawings_are_not_taken_for_photos(photos, middle_box):
    first, second = detect("."), detect(".")
    assert [str(each) for each in (first.out, second.out, second.draw)] == [
        "detections.csv",
        "detections-2.csv",
        "detections-2",
    ]
    assert second.pictures == 2
    before = first.out.read_text()
    third = detect(photos / "b.png", out=first.out, draw=first.draw)
    assert third.set_aside.read_text() == before
    assert (first.draw / "b-trees.jpg").exists()
    with pytest.raises(InputError, match="not a table of detections"):
        detect(photos, out=photos / "b.png")


def test_an_unreadable_photo_is_skipped_or_refused_with_nothing_written(photos):
    (photos / "cut.jpg").write_bytes((photos / "=a.jpg").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cut\.jpg: .*truncated"):
        detect(photos / "cut.jpg")
    assert [path.name for path in photos.parent.iterdir()] == ["photos"]
    found = detect(photos, model="street")
    assert (found.pictures, len(found.faults)) == (2, 1)


@pytest.mark.parametrize("options", [{"gsd": 0}, {"gsd": float("nan")}, {"gsd": 0.1, "model": "street"}])
def test_a_senseless_gsd_is_refused(photos, options):
    with pytest.raises(TreeScoutError, match="--gsd"):
        detect(photos, **options)


def test_the_command_names_its_model_and_keeps_data_and_messages_apart(photos):
    result = CliRunner().invoke(main, ["detect", "photos/b.png", "--out", "-"])
    assert result.stdout.startswith("image_path,")
    assert "Model:  " in result.stderr
    assert "Model" not in result.stdout


@pytest.mark.parametrize(
    ("folder", "view"),
    [
        ("aerial/campo-grande-urban-trees", "aerial"),
        ("aerial/larch-casebearer", "aerial"),
        ("street/kitti06-tree-row-drive", "street"),
        ("street/orchard-track-trees", "street"),
    ],
)
def test_a_photo_with_no_tags_shows_its_view(shared, photos, folder, view):
    found = detect(min((shared / "data" / folder / "images").iterdir()))
    assert found.models[0].startswith(f"{view} (from the look")


def test_real_files_say_their_own_view_and_scale(shared, photos):
    found = detect(shared / "data/aerial/flight-brighton-beach/images/DJI_0022.JPG")
    assert found.models == ["aerial (from the camera's pitch)"]
    assert float(found.scales[0].split()[0]) == pytest.approx(0.035, rel=0.4)
    assert found.boxes


@pytest.mark.parametrize("height", [b"+120.0", b"+13.30"])
def test_a_height_that_is_three_times_out_does_not_set_the_scale(shared, photos, height):
    jpeg = (shared / "data/aerial/flight-brighton-beach/images/DJI_0022.JPG").read_bytes()
    wrong, changes = re.subn(rb'(?<=RelativeAltitude=")[-+.0-9]{6}', height, jpeg)
    assert changes
    Path("slope.jpg").write_bytes(wrong)
    (scale,) = detect("slope.jpg").scales
    assert "estimated from the crowns" in scale
    assert float(scale.split()[0]) == pytest.approx(0.035, rel=0.4)


def test_a_photo_is_decoded_once_for_its_scale_and_its_trees(shared, photos, middle_box, monkeypatch):
    flight, decode, decoded = (
        sorted((shared / "data/aerial/flight-jwcate-park/images").iterdir()),
        DecodedPhoto._decode,
        [],
    )
    Path("flight").mkdir()
    for photo in flight[:6]:
        shutil.copy(photo, "flight")
    monkeypatch.setattr(DecodedPhoto, "_decode", lambda *given: decoded.append(1) or decode(*given))
    assert detect("flight").pictures == 6
    assert len(decoded) == 6 + TRIAL_PICTURES


def test_a_video_is_sampled_once_a_second(shared, photos):
    video = shutil.copy(next((shared / "data/devices/dji_video").glob("*.MP4")), "clip.mp4")
    assert detect(video, model="street").pictures == 4
