import numpy as np
import pytest
from PIL import Image

from edge.geometry.camera import Camera
from edge.inference.scaling import MAX_SCALED_PIXELS, resized, scaled_size, street_factor
from edge.sources.photos import DecodedPhoto
from edge.telemetry.photo_tags import read_tags


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".png"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_photos_are_upright_and_in_bgr(tmp_path, suffix, orientation, turns):
    stored = np.zeros((64, 96, 3), np.uint8)
    stored[:32, :48, 0] = 255
    exif = Image.Exif()
    exif[274] = orientation
    path = tmp_path / f"photo{suffix}"
    Image.fromarray(stored).save(path, exif=exif)
    upright, size = np.rot90(stored, -turns)[..., ::-1], read_tags(path).size
    assert size == upright.shape[1::-1]
    assert np.abs(DecodedPhoto(path, size, 8).colour(size).astype(int) - upright).mean() < 3


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    Image.fromarray(np.full((8, 8), 0x4000, np.uint16)).save(tmp_path / "deep.png")
    assert (DecodedPhoto(tmp_path / "deep.png", (8, 8), 8).colour((8, 8)) == 0x40).all()


def test_shrinking_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (900, 600))
    assert resized(stripes, (170, 127)).std() < 25


def test_scaled_sizes_are_bounded():
    assert np.prod(scaled_size((8000, 6000), 3)) == pytest.approx(MAX_SCALED_PIXELS, rel=0.01)
    assert scaled_size((400, 300), 100) == (1600, 1200)
    assert min(scaled_size((4000, 3000), 1e-6)) == 32


def test_a_panorama_keeps_a_street_cameras_angular_resolution():
    plain, panorama = Camera.from_fov(1920, 1080, 83), Camera.from_fov(5760, 2880, 360)
    focals = [lens.fx * street_factor((lens.width, lens.height), lens, 400) for lens in (plain, panorama)]
    assert focals[0] == pytest.approx(focals[1], rel=0.02)
