"""Rasters whose bands have no names, rasters that are no picture, and files that cannot be read."""

import cv2
import numpy as np
import pytest
import rasterio

from edge.errors import InputError
from edge.settings import Settings
from edge.sources.card import NOT_READ, find_recordings
from edge.sources.orthomosaic import Mosaic, why_no_picture
from tests.mosaics import UTM, write_mosaic
from treescout.batches import run_batch


@pytest.fixture(scope="module")
def park(shared):
    """A real picture of trees and grass."""
    photo = sorted((shared / "data/aerial/flight-brighton-beach").rglob("*.[jJ][pP][gG]"))[8]
    return cv2.resize(cv2.imread(str(photo)), (640, 360), interpolation=cv2.INTER_AREA)


def greenness(bgr):
    blue, green, red = cv2.split(bgr.astype(np.float32))
    return np.clip(
        cv2.GaussianBlur((2 * green - red - blue) / (red + green + blue + 1), (0, 0), 1) / 0.2, 0, 1
    )


def with_bands(path, bgr, letters):
    """Twelve bits of blue, green, red, the red edge and a likely infrared, in this order, unnamed."""
    light = dict(zip("BGR", cv2.split(bgr.astype(np.float32)), strict=True))
    light["N"] = np.maximum(light["R"], light["G"]) * (1.1 + 2 * greenness(bgr))
    light["E"] = (light["R"] + light["N"]) / 2
    shape = {"count": len(letters), "height": bgr.shape[0], "width": bgr.shape[1], "dtype": "uint16"}
    place = {"crs": UTM, "transform": rasterio.Affine(0.1, 0, 4e5, 0, -0.1, 64e5)}
    with rasterio.open(path, "w", driver="GTiff", **shape, **place) as raster:
        raster.write(np.array([light[letter] * 16 for letter in letters], "u2"))
    return path


@pytest.mark.parametrize("letters", ["RGB", "RGBN", "BGRN", "BGREN", "RGBEN"])
def test_unnamed_bands_in_natural_colour_are_found(park, tmp_path, letters):
    mosaic = Mosaic(with_bands(tmp_path / "a.tif", park, letters))
    mosaic.checked_colours()
    assert mosaic.rgb_bands == [letters.index(letter) + 1 for letter in "RGB"]


@pytest.mark.parametrize("letters", ["NRG", "NGB", "RGN", "GREN", "NRGB", "BGR"])
def test_false_colour_is_refused_until_the_bands_are_given(park, tmp_path, letters):
    path = with_bands(tmp_path / "a.tif", park, letters)
    with pytest.raises(InputError, match="--bands"):
        Mosaic(path).checked_colours()
    assert Mosaic(path, (3, 2, 1)).rgb_bands == [3, 2, 1]


def test_a_grey_scene_does_not_tell_its_bands(park, tmp_path):
    grey = cv2.cvtColor(cv2.cvtColor(park, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    with pytest.raises(InputError, match="colours do not tell"):
        Mosaic(with_bands(tmp_path / "a.tif", grey, "BGRN"))


@pytest.mark.parametrize("profile", [{}, {"compress": "jpeg", "photometric": "ycbcr"}], ids=["exact", "JPEG"])
@pytest.mark.parametrize("ramp", [cv2.COLORMAP_JET, cv2.COLORMAP_VIRIDIS, cv2.COLORMAP_SUMMER])
def test_an_index_drawn_in_colours_is_no_picture(park, tmp_path, ramp, profile):
    drawn = cv2.applyColorMap((greenness(park) * 255).astype(np.uint8), ramp)
    assert "NDVI" in why_no_picture(write_mosaic(tmp_path / "a.tif", drawn, **profile), None)
    assert why_no_picture(write_mosaic(tmp_path / "Crown_Heights.tif", park, **profile), None) is None


def test_a_batch_names_the_index_maps_and_heights_that_it_leaves_out(park, tmp_path):
    index = (greenness(park) * 255).astype(np.uint8)
    write_mosaic(tmp_path / "health.tif", cv2.applyColorMap(index, cv2.COLORMAP_JET))
    write_mosaic(tmp_path / "dsm.tif", index[..., None], photometric="minisblack")
    notes = []
    done = run_batch([tmp_path], tmp_path / "a.db", Settings(), None, 1, None, print, notes.append)
    assert not done.surveyed
    assert [note.split(" was left out")[0] for note in notes] == [
        str(tmp_path / "dsm.tif"),
        str(tmp_path / "health.tif"),
    ]


@pytest.mark.parametrize("tile", ["../gone.tif", "/vsizip/a.zip/a.tif", "notes.txt"])
def test_a_vrt_joins_only_pictures_that_are_there(tmp_path, tile):
    (tmp_path / "notes.txt").write_text("no picture")
    source = f'<SimpleSource><SourceFilename relativeToVRT="1">{tile}</SourceFilename></SimpleSource>'
    (tmp_path / "a.vrt").write_text(
        f'<VRTDataset><VRTRasterBand band="1">{source}</VRTRasterBand></VRTDataset>'
    )
    with pytest.raises(InputError, match=r"a\.vrt: (its tile|names)"):
        Mosaic(tmp_path / "a.vrt")


def test_a_raw_photo_is_named_unless_its_jpeg_is_there(plain, tmp_path):
    plain.photos(tmp_path, [0, 10])
    for name in "0.DNG", "7.DNG", "8.dng":
        (tmp_path / name).touch()
    (skipped,) = find_recordings(tmp_path).left_out
    assert (skipped.reason, skipped.count) == (NOT_READ, 2)
    assert "7.DNG: is a raw photo: convert it to JPEG" in skipped.fault
    with pytest.raises(InputError, match="is a raw photo"):
        find_recordings(tmp_path / "0.DNG")
