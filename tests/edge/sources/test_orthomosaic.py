import cv2
import numpy as np
import pytest
import rasterio
from rasterio.transform import from_origin

from edge.errors import InputError
from edge.inference.model_folder import DetectorSpec
from edge.sources.orthomosaic import Mosaic, plan_windows, unmarked_border
from tests.mosaics import write_mosaic

PICTURE = cv2.resize(np.random.default_rng(0).integers(20, 250, (12, 16, 3), "u1"), (768, 576))


@pytest.mark.parametrize(
    ("crs", "corner", "step", "metres"),
    [
        ("EPSG:3857", (0, 8_399_738), 0.2, (0.1, 0.1)),  # at 60° north, where Mercator doubles lengths
        ("EPSG:4326", (10, 60), 1e-6, (0.0558, 0.1114)),
        ("EPSG:2263", (984_250, 200_000), 0.5, (0.1524, 0.1524)),  # in feet
    ],
)
def test_a_pixel_is_measured_on_the_ground(tmp_path, crs, corner, step, metres):
    path = write_mosaic(tmp_path / "a.tif", PICTURE, crs=crs, transform=from_origin(*corner, step, step))
    assert Mosaic(path).pixel_m == pytest.approx(metres, rel=0.005)


@pytest.mark.parametrize("shrink", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("profile", "overviews"),
    [
        ({}, []),
        ({"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate"}, [2]),
        ({"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 95}, []),
        ({"interleave": "band"}, []),
    ],
)
def test_every_layout_reads_as_the_same_picture(tmp_path, profile, overviews, shrink):
    path = write_mosaic(tmp_path / "a.tif", PICTURE, **profile)
    if overviews:
        with rasterio.open(path, "r+") as raster:
            raster.build_overviews(overviews, rasterio.enums.Resampling.average)
    image, known = Mosaic(path).read((120, 60, 720, 540), shrink)
    expected = cv2.resize(PICTURE[60:540, 120:720], None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA)
    assert abs(image.astype(int) - expected).mean() < 2
    assert known.all()


def test_jpeg_tiles_keep_their_mask_and_one_that_is_cut_off_is_reported(tmp_path):
    path = write_mosaic(tmp_path / "a.tif", PICTURE, tiled=True, compress="jpeg", photometric="ycbcr")
    (tmp_path / "cut.tif").write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="not a readable GeoTIFF"):
        Mosaic(tmp_path / "cut.tif").read((0, 0, 768, 576), 1)
    with rasterio.open(path, "r+") as raster:
        raster.write_mask(np.tile(np.arange(768) >= 200, (576, 1)))
    image, known = Mosaic(path).read((100, 0, 768, 576), 1)
    assert abs(image.astype(int) - PICTURE[:, 100:]).mean() < 2
    assert known[:, 100:].all()
    assert not known[:, :100].any()


@pytest.mark.parametrize("kind", ["value", "alpha", "mask", "nan"])
def test_each_way_to_mark_no_data_is_honoured(tmp_path, kind):
    picture, has_data = PICTURE.copy(), np.ones(PICTURE.shape[:2], bool)
    has_data[:, :200] = False
    picture[300:, :, 0] = 0  # a shadow, in one colour only
    path = tmp_path / "a.tif"
    if kind == "value":
        write_mosaic(path, picture * has_data[..., None], nodata=0)
    elif kind == "alpha":
        write_mosaic(path, np.dstack([picture, has_data * np.uint8(255)]), alpha="yes")
    elif kind == "nan":
        write_mosaic(path, np.where(has_data[..., None], picture / np.float32(255), np.nan))
    else:
        with rasterio.open(write_mosaic(path, picture), "r+") as raster:
            raster.write_mask(has_data)
    assert (Mosaic(path).read((0, 0, 768, 576), 2)[1] == has_data[::2, ::2]).all()


def test_twelve_bit_bands_are_found_by_name_and_stretched(tmp_path):
    with rasterio.open(write_mosaic(tmp_path / "a.tif", PICTURE)) as raster:
        profile = raster.profile | {"count": 5, "dtype": "uint16"}
    with rasterio.open(tmp_path / "b.tif", "w", **profile) as raster:
        raster.write(PICTURE.transpose(2, 0, 1)[[0, 1, 2, 1, 1]].astype("u2") * 16)
    with rasterio.open(tmp_path / "b.tif", "r+") as raster:
        raster.descriptions = "Blue", "Green", "Red", "Red edge", "NIR"
    assert abs(Mosaic(tmp_path / "b.tif").read((0, 0, 768, 576), 1)[0].astype(int) - PICTURE).mean() < 12


@pytest.mark.parametrize(("border", "dtype"), [(65535, "u2"), (0, "u2"), (-3.4e38, "f4")])
def test_a_deep_picture_is_stretched_by_its_ground_however_wide_its_border(tmp_path, border, dtype):
    deep = np.full((1200, 1600, 3), border, dtype)
    deep[70:160, 70:210] = PICTURE[:90, :140].astype(dtype) * 16
    image = Mosaic(write_mosaic(tmp_path / "a.tif", deep)).read((70, 70, 210, 160), 1)[0]
    assert abs(image - PICTURE[:90, :140] * (255 / PICTURE[:90, :140].max())).mean() < 8


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (("Red edge-717", "Blue-475", "Green-560", "Red-668", "NIR-842"), [1, 0, 1, 2, 1]),
        (("B", "G", "R", "NIR"), [0, 1, 2, 1]),
        (("Green", "Red", "RedEdge", "NIR"), None),
        (("NIR", "Red", "Green"), None),
    ],
)
def test_bands_are_known_by_any_usual_name_and_false_colour_is_refused(tmp_path, names, order):
    with rasterio.open(write_mosaic(tmp_path / "a.tif", PICTURE)) as raster:
        profile = raster.profile | {"count": len(names), "photometric": "minisblack" if order else "rgb"}
    with rasterio.open(tmp_path / "b.tif", "w", **profile) as raster:
        raster.write(PICTURE.transpose(2, 0, 1)[order or [0] * len(names)])
        raster.descriptions = names
    if order:
        assert (Mosaic(tmp_path / "b.tif").read((0, 0, 768, 576), 1)[0] == PICTURE).all()
    else:
        with pytest.raises(InputError, match="export it as an RGB picture"):
            Mosaic(tmp_path / "b.tif")


@pytest.mark.parametrize("level", [0, 255])
def test_a_flat_border_is_no_data_but_a_flat_patch_inside_is_not(level):
    picture = PICTURE.copy()
    picture[200:300, 400:500] = level
    assert unmarked_border(picture) is None
    picture[:, :100] = level
    assert np.array_equal(np.flatnonzero(unmarked_border(picture).any(0)), np.arange(100))


@pytest.mark.parametrize("shrink", [1, 3])
def test_every_pixel_is_owned_by_a_window_that_sees_it(shrink):
    spec = DetectorSpec.model_construct(gsd_m=0.12, size_multiple_px=32, pad_value=114, nms_iou=0.5)
    windows = plan_windows((9000, 6000), np.array([0.04, 0.05]), spec, shrink)
    assert len(windows) == 3 * 3
    pixels = np.random.default_rng(0).random((2000, 2)) * (9000, 6000)
    assert sum(window.owns(pixels) for window in windows).min() == 1
    for window in windows:
        corners = window.to_source(np.array([(0, 0), window.scaled]))
        assert corners.ravel() == pytest.approx(window.bounds)
        assert ((corners[0] <= pixels) & (pixels < corners[1])).all(1)[window.owns(pixels)].all()
        assert window.step * (0.04, 0.05) == pytest.approx([0.12, 0.12], rel=0.005)
