import numpy as np
import pytest
import rasterio
from pyproj import Transformer
from rasterio.transform import Affine

from edge.errors import InputError
from edge.geometry.terrain import Terrain

DEGREE_CELLS = Affine(1, 0, 10, 0, -1, 50)


@pytest.fixture
def write(tmp_path):
    def write(cells, crs="EPSG:4326", transform=DEGREE_CELLS, nodata=None, **band):
        bands = np.array(cells, ndmin=3)
        shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
        path = tmp_path / "dem.tif"
        with rasterio.open(
            path, "w", "GTiff", crs=crs, transform=transform, nodata=nodata, dtype=bands.dtype, **shape
        ) as raster:
            for name, value in band.items():
                setattr(raster, name, [value])
            raster.write(bands)
        return path

    return write


@pytest.mark.parametrize(
    ("position", "altitude_m"),
    [
        ((49.5, 10.5), 100),
        ((48.5, 11.5), 400),
        ((49.5, 10.75), 125),
        ((49.0, 11.0), 250),
        pytest.param((49.9, 10.1), 100, id="the outer half of an edge cell"),
        ((50.1, 10.5), np.nan),
        ((49.5, 12.1), np.nan),
        ((np.nan, np.nan), np.nan),
    ],
)
def test_worked_altitudes(write, position, altitude_m):
    terrain = Terrain(write([[100.0, 200.0], [300.0, 400.0]]))
    assert terrain.altitudes_m(np.array([position])) == pytest.approx([altitude_m], nan_ok=True)
    assert terrain.altitudes_m(np.empty((0, 2))).shape == (0,)


@pytest.mark.parametrize("crs", ["EPSG:32610", "EPSG:3857", "EPSG:2227"])
def test_a_slope_is_exact_across_tiles_of_a_turned_grid(write, crs):
    to_earth = Transformer.from_crs(crs, "EPSG:4326")
    x, y = to_earth.transform(37.5, -122.0, direction="INVERSE")
    rows, columns = np.indices((600, 700)) + 0.5
    terrain = Terrain(write(columns + 2 * rows, crs, Affine(2, 0.5, x, 0.5, -2, y)))
    column, row = np.random.default_rng(0).uniform(0.5, (699.5, 599.5), (3000, 2)).T
    positions = np.column_stack(to_earth.transform(x + 2 * column + 0.5 * row, y + 0.5 * column - 2 * row))
    assert terrain.altitudes_m(positions) == pytest.approx(column + 2 * row, abs=0.01)
    assert np.isnan(terrain.altitudes_m(np.array([[0.0, -33.0], [-90.0, 0.0]]))).all()


def test_a_grid_may_run_past_longitude_180(write):
    terrain = Terrain(write([[10.0, 20.0]], transform=Affine(1, 0, 179, 0, -1, 50)))
    positions = np.array([[49.5, 179.5], [49.5, -180], [49.5, -179.5]])
    assert terrain.altitudes_m(positions) == pytest.approx([10, 15, 20])


@pytest.mark.parametrize(("mark", "nodata"), [(0.0, 0), (np.nan, None), (-9999.0, None), (-3.4e38, None)])
def test_cells_without_data_are_unknown_and_spoil_no_neighbour(write, mark, nodata):
    terrain = Terrain(write([[100.0, mark]], nodata=nodata))
    altitudes = terrain.altitudes_m(np.array([[49.5, 10.9], [49.5, 11.1]]))
    assert altitudes == pytest.approx([100, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("options", "altitude_m"),
    [
        ({"scales": 0.1, "offsets": 50.0}, 150),
        ({"units": "ft"}, 304.8),
        ({"units": "ft", "scales": 0.5, "offsets": 500.0}, 304.8),
        ({"crs": "EPSG:4269+6360"}, 304.8006),
    ],
)
def test_stated_scales_and_units_give_metres(write, options, altitude_m):
    terrain = Terrain(write(np.int16([[1000]]), **options))
    assert terrain.altitudes_m(np.array([[49.5, 10.5]])) == pytest.approx([altitude_m])


def test_a_raster_larger_than_memory_is_read_in_windows(tmp_path):
    path = tmp_path / "country.tif"
    layout = {"tiled": True, "blockxsize": 1024, "blockysize": 1024, "sparse_ok": True, "nodata": -1}
    cells = Affine(1e-5, 0, 10, 0, -1e-5, 50)
    with rasterio.open(
        path, "w", "GTiff", 300_000, 300_000, 1, "EPSG:4326", cells, "float32", **layout
    ) as raster:
        raster.write(np.full((1, 4, 4), 77, "float32"), window=((199_998, 200_002), (99_998, 100_002)))
    altitudes = Terrain(path).altitudes_m(np.array([[48.0, 11.0], [49.9, 12.9]]))
    assert altitudes == pytest.approx([77, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        ([[1.0]], {"crs": None}, "not georeferenced"),
        ([[1.0]], {"crs": 'LOCAL_CS["site",UNIT["metre",1]]'}, "not tied to the earth"),
        ([[1.0]], {"units": "degC"}, "not metres or feet"),
        (np.ones((3, 2, 2), "uint8"), {}, "3 bands"),
    ],
)
def test_other_rasters_are_refused(write, cells, options, cause):
    with pytest.raises(InputError, match=f"dem.tif: .*{cause}"):
        Terrain(write(cells, **options))


def test_missing_foreign_and_truncated_files_are_refused(write, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        Terrain(tmp_path / "none.tif")
    path = write(np.ones((30, 300)))
    for content in (path.read_bytes()[:20_000], b"not a raster"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a readable GeoTIFF"):
            Terrain(path).altitudes_m(np.array([[25.0, 11.0]]))
