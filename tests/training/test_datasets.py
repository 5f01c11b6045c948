import cv2
import numpy as np
import pytest

from edge.errors import InputError
from training.datasets import read_class_names, read_folder, read_picture


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "labels").mkdir()
    for name in "ab":
        cv2.imwrite(
            tmp_path / f"images/{name}.jpg", np.random.default_rng(0).integers(0, 255, (64, 64, 3), "u1")
        )
    (tmp_path / "labels/a.txt").write_text("0 0.5 0.25 0.2 0.1\r\n\r\n")
    return tmp_path


def test_boxes_become_corners_and_an_unlabelled_image_is_empty(folder):
    labelled = read_folder(folder)
    assert labelled.class_names == ["tree"]
    assert labelled.files[0].xyxy == pytest.approx(np.array([[0.4, 0.2, 0.6, 0.3]]))
    assert labelled.files[1].xyxy.shape == (0, 4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("labels/a.txt", "0 .5 .5 .1 .1\n0 .5 .5 .1", r"a.txt: line 2: .*found 4 values"),
        ("labels/a.txt", "0 120 80 30 30", r"a.txt: line 1: .*fractions"),
        ("labels/a.txt", "0 .5 nan .1 .1", r"a.txt: line 1: .*fractions"),
        ("labels/a.txt", "oak .5 .5 .1 .1", r"a.txt: line 1: .*oak"),
        ("labels/a.txt", "1 .5 .5 .1 .1", r"a.txt: line 1: class 1 .*classes.txt"),
        ("classes.txt", "oak\n\nash", r"classes.txt: line 2"),
        ("dataset.toml", "gsd = 0.1", r"dataset.toml: gsd: "),
        ("dataset.toml", "gsd_m = ", r"dataset.toml: "),
    ],
)
def test_a_bad_file_is_named(folder, name, text, message):
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_folder(folder)


def test_labels_that_match_no_image_are_refused(folder):
    (folder / "labels/a.txt").rename(folder / "labels/a.jpg.txt")
    with pytest.raises(InputError, match="named after an image"):
        read_folder(folder)


def test_a_truncated_image_is_refused(folder):
    path = folder / "images/a.jpg"
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(InputError, match=r"a\.jpg: cannot be read"):
        read_picture(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_class_names_are_read_as_notepad_saves_them(tmp_path, encoding):
    (tmp_path / "classes.txt").write_bytes("Fichte grün\r\ndead\r\n".encode(encoding))
    assert read_class_names(tmp_path / "classes.txt") == ["Fichte grün", "dead"]
