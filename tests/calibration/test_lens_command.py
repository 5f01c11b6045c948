import json
from pathlib import Path

import av
import cv2
import numpy as np
import PIL.Image
import pytest
from click.testing import CliRunner

from calibration.board_sheet import draw_sheet
from edge.geometry.camera import Camera, read_rig
from treescout.cli import main

CAMERA = Camera(width=640, height=480, fx=500, fy=500, cx=326, cy=235, distortion=(-0.15, 0.04, 0, 0))
ORIENTATION_TAG, TURNED_CLOCKWISE = 274, 6


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def pictures(photograph):
    sheet = np.asarray(draw_sheet().convert("L").reduce(5))
    places = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    return [photograph(sheet, CAMERA, (0.4 * y, -0.4 * x, 0.1), (140 * x, 100 * y, 640)) for x, y in places]


def calibrate(*arguments):
    return CliRunner().invoke(main, ["calibrate", *map(str, arguments)], catch_exceptions=False)


def save(pictures):
    Path("photos").mkdir()
    for index, picture in enumerate(pictures):
        cv2.imwrite(f"photos/{index}.jpg", picture)


def assert_saved_the_true_lens():
    camera = read_rig(Path("camera.toml")).camera()
    assert (camera.width, camera.height, camera.model) == (640, 480, "pinhole")
    assert (camera.fx, camera.fy, camera.cx, camera.cy) == pytest.approx((500, 500, 326, 235), abs=0.45)


def test_photos_of_the_printed_board_give_the_lens_and_the_odd_ones_are_named(pictures):
    save([*pictures, pictures[0] // 2, np.zeros_like(pictures[0]), pictures[0][::2, ::2]])
    exif = PIL.Image.Exif()
    exif[ORIENTATION_TAG] = TURNED_CLOCKWISE
    PIL.Image.fromarray(pictures[2]).save("photos/2.jpg", exif=exif, quality=95)
    Path("photos/cut.jpg").write_bytes(Path("photos/1.jpg").read_bytes()[:9000])
    result = calibrate("lens", "photos")
    assert_saved_the_true_lens()
    assert result.stdout.count(" corners ") == len(pictures)
    assert "9.jpg   not used: much like another\n10.jpg  no board found" in result.stdout
    assert "11.jpg: it is 320×240" in result.stderr
    assert "cut.jpg: cannot be read" in result.stderr


def test_a_video_gives_the_lens(pictures):
    with av.open("board.mp4", "w") as video:
        stream = video.add_stream("mpeg4", 5, width=640, height=480, bit_rate=8_000_000)
        for picture in pictures:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        video.mux(stream.encode())
    assert "0.200 s" in calibrate("lens", "board.mp4").stdout
    assert_saved_the_true_lens()


@pytest.mark.parametrize(("brightness", "cause"), [(1, "at least 5"), (0, "no board found")])
def test_a_refusal_is_one_line_and_writes_nothing(pictures, brightness, cause):
    save([picture * brightness for picture in pictures[:2]])
    result = calibrate("lens", "photos")
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: photos: ")
    assert cause in result.stderr
    assert not Path("camera.toml").exists()


@pytest.mark.parametrize(("model", "focal_key"), [("pinhole", "fx"), ("fisheye", "a0")])
def test_real_boards_agree_with_their_references(shared, model, focal_key):
    folder = shared / "data/devices/calibration"
    reference = json.loads((folder / "expected.json").read_text())[model]["reference"]
    assert calibrate("lens", folder / model).exit_code == 0
    camera = read_rig(Path("camera.toml")).camera()
    assert camera.model == model
    assert camera.fx == pytest.approx(reference[focal_key], rel=0.01)
    assert (camera.cx - 0.5, camera.cy - 0.5) == pytest.approx((reference["cx"], reference["cy"]), abs=3)


def test_the_board_is_saved_but_never_over_a_file():
    assert calibrate("board").exit_code == 0
    assert Path("board.pdf").read_bytes().startswith(b"%PDF")
    Path("mine.png").write_text("mine")
    assert "mine.png: File exists" in calibrate("board", "--out", "mine.png").stderr
    assert Path("mine.png").read_text() == "mine"
    assert ".pdf or .png" in calibrate("board", "--out", "board.doc").stderr
