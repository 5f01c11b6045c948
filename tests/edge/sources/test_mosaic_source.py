import json
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine, from_origin
from rasterio.warp import calculate_default_transform, reproject
from scipy.spatial import KDTree

import treescout
from edge.errors import InputError
from edge.geometry.geodesy import offsets_m
from edge.inference.detector import Detector
from edge.inference.model_folder import find_model
from edge.log import writer
from edge.sources.mosaic_source import rectangles
from tests.mosaics import NORTH, UTM, WEST, on_map, write_mosaic

PIXEL_M = 0.12
ORIGIN = tuple(on_map([[0, 0]], crs="EPSG:4326")[0, ::-1])


def metres(log):
    return offsets_m(
        ORIGIN, np.array([[tree.latitude, tree.longitude] for tree in treescout.read_trees(log)])
    )


def share_near(these, those, reach_m):
    return (KDTree(those).query(these)[0] < reach_m).mean()


@pytest.fixture(scope="module")
def forest(shared):
    """Ten larch tiles, which make two windows."""
    paths = sorted((shared / "data/aerial/larch-casebearer/images").glob("B03_*"))[:10]
    tiles = [cv2.resize(cv2.imread(str(path)), (320, 320), interpolation=cv2.INTER_AREA) for path in paths]
    return np.vstack([np.hstack(tiles[:5]), np.hstack(tiles[5:])])


@pytest.fixture(scope="module")
def surveyed(forest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ortho")
    mosaic = write_mosaic(folder / "forest.tif", forest, PIXEL_M)
    assert treescout.run(mosaic, folder / "log.db").frames_used == 2
    return mosaic, folder / "log.db"


def test_each_crown_is_logged_once_where_it_stands(forest, surveyed):
    xyxy = Detector(find_model("aerial"), "cpu")(forest).xyxy
    expected = offsets_m(ORIGIN, on_map((xyxy[:, :2] + xyxy[:, 2:]) / 2, PIXEL_M, "EPSG:4326")[:, ::-1])
    log = surveyed[1]
    trees, logged = treescout.read_trees(log), metres(log)
    assert len(trees) == pytest.approx(len(expected), rel=0.02)
    assert share_near(expected, logged, 0.3) > 0.95
    assert not KDTree(logged).query_pairs(0.4)
    assert any(tree.views == 2 for tree in trees)
    widths_m = (xyxy[:, 2:] - xyxy[:, :2]).mean(1) * PIXEL_M
    assert np.median([tree.crown_m for tree in trees]) == pytest.approx(np.median(widths_m), rel=0.03)
    assert all(2 < tree.error_m < 4 and tree.height_m is None for tree in trees)
    assert sum(tree.health != "unrated" for tree in trees) > 0.9 * len(trees)
    assert all(treescout.read_photo(log, tree.tree_id).startswith(b"\xff\xd8") for tree in trees[::40])
    with closing(sqlite3.connect(log)) as database:
        assert database.execute("SELECT sensor, complete FROM surveys").fetchall() == [("orthomosaic", 1)]


@pytest.mark.parametrize("crs", ["EPSG:3857", "EPSG:4326", "EPSG:3035"])
def test_the_same_ground_in_another_projection_gives_the_same_trees(surveyed, tmp_path, crs):
    with rasterio.open(surveyed[0]) as source:
        transform, width, height = calculate_default_transform(UTM, crs, 3200, 1280, *source.bounds)
        grid = {"crs": crs, "transform": transform, "width": width, "height": height, "nodata": 0}
        with rasterio.open(tmp_path / "a.tif", "w", **source.profile | grid) as target:
            reproject(rasterio.band(source, (1, 2, 3)), rasterio.band(target, (1, 2, 3)), resampling=1)
    treescout.run(tmp_path / "a.tif", tmp_path / "a.db")
    assert share_near(metres(surveyed[1]), metres(tmp_path / "a.db"), 0.7) > 0.8


def test_a_mosaic_stored_south_up_gives_the_same_trees(forest, surveyed, tmp_path):
    transform = Affine(PIXEL_M, 0, WEST, 0, PIXEL_M, NORTH - len(forest) * PIXEL_M)
    treescout.run(write_mosaic(tmp_path / "a.tif", forest[::-1], transform=transform), tmp_path / "a.db")
    assert share_near(metres(surveyed[1]), metres(tmp_path / "a.db"), 0.7) > 0.8


def test_solving_again_and_running_again_change_nothing(surveyed, tmp_path):
    mosaic, log = surveyed
    treescout.locate(log, tmp_path / "again.db")
    assert treescout.run(mosaic, tmp_path / "again.db").frames_skipped == {"already in the log": 2}
    assert treescout.read_trees(tmp_path / "again.db") == treescout.read_trees(log)


def test_a_cut_run_goes_on_to_the_same_log(surveyed, tmp_path, monkeypatch):
    def cut(done, total):
        raise KeyboardInterrupt

    monkeypatch.setattr(writer, "COMMIT_S", 0)
    with pytest.raises(KeyboardInterrupt):
        treescout.run(surveyed[0], tmp_path / "a.db", progress=cut)
    assert 0 < len(treescout.read_trees(tmp_path / "a.db")) < len(treescout.read_trees(surveyed[1]))
    assert treescout.run(surveyed[0], tmp_path / "a.db").frames_used == 1
    assert treescout.read_trees(tmp_path / "a.db") == treescout.read_trees(surveyed[1])


def test_a_second_mosaic_placed_two_metres_off_adds_few_trees(forest, surveyed, tmp_path):
    treescout.locate(surveyed[1], tmp_path / "a.db")
    moved = write_mosaic(tmp_path / "a.tif", forest, transform=from_origin(WEST + 2, NORTH, PIXEL_M, PIXEL_M))
    summary = treescout.run(moved, tmp_path / "a.db")
    assert abs(summary.new_trees) < 0.02 * sum(summary.trees.values())


def area_file(path, pixels):
    ring = on_map([*pixels, pixels[0]], PIXEL_M, "EPSG:4326").tolist()
    path.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    return path


def test_only_the_area_is_searched(surveyed, tmp_path):
    area = area_file(tmp_path / "area.geojson", [[0, 0], [500, 0], [500, 640], [0, 640]])
    summary = treescout.run(surveyed[0], tmp_path / "a.db", area=area)
    assert summary.frames_skipped == {"outside --area": 1}
    everywhere = treescout.read_trees(surveyed[1])
    to_utm = rasterio.warp.transform(
        "EPSG:4326", UTM, *zip(*[(t.longitude, t.latitude) for t in everywhere], strict=True)
    )
    assert sum(summary.trees.values()) == (np.array(to_utm[0]) < WEST + 500 * PIXEL_M).sum()


def test_no_data_holds_no_trees_and_is_not_searched(forest, tmp_path):
    alpha = np.full(forest.shape[:2], 255, np.uint8)
    alpha[:, 500:] = 0
    mosaic = write_mosaic(tmp_path / "a.tif", np.dstack([forest, alpha]), PIXEL_M, alpha="yes")
    assert treescout.run(mosaic, tmp_path / "a.db").frames_skipped == {"no data": 1}
    assert 55 < metres(tmp_path / "a.db")[:, 0].max() < 63  # the grid is turned 1.4° from north


def test_a_file_cut_short_gives_its_readable_part_and_a_warning(forest, tmp_path):
    mosaic = write_mosaic(tmp_path / "a.tif", forest.transpose(1, 0, 2), PIXEL_M)
    mosaic.write_bytes(mosaic.read_bytes()[:-300_000])
    summary = treescout.run(mosaic, tmp_path / "a.db")
    assert (summary.frames_used, summary.frames_skipped) == (1, {"unreadable": 1})
    assert "a.tif: not a readable GeoTIFF" in summary.faults[0]


@pytest.mark.parametrize(
    ("profile", "options", "message"),
    [
        ({"crs": None}, {}, "names no coordinate system"),
        ({"transform": from_origin(WEST, NORTH, 10, 10)}, {}, "pixels are 10 m wide"),
        ({}, {"pitch": -90}, "--pitch means nothing"),
        ({}, {"area": "far.geojson"}, r"far\.geojson: lies outside a\.tif"),
    ],
)
def test_what_cannot_be_surveyed_is_refused_before_a_log_is_made(
    tmp_path, monkeypatch, profile, options, message
):
    monkeypatch.chdir(tmp_path)
    area_file(tmp_path / "far.geojson", [[900, 0], [950, 0], [950, 50]])
    with pytest.raises(InputError, match=message):
        treescout.run(
            write_mosaic(tmp_path / "a.tif", np.ones((64, 64, 3), "u1"), **profile), "a.db", **options
        )
    assert not (tmp_path / "a.db").exists()


def test_a_mosaic_s_folder_is_refused_with_what_to_do(tmp_path):
    write_mosaic(tmp_path / "wood.tif", np.full((64, 64, 3), 90, np.uint8), PIXEL_M)
    with pytest.raises(InputError, match=r"wood\.tif: is an orthomosaic: name the file itself"):
        treescout.run(tmp_path, tmp_path / "log.db")


def test_rectangles_hold_each_true_cell_once():
    random = np.random.default_rng(0)
    for _ in range(50):
        cells = random.random((6, 7)) < random.random()
        counts = np.zeros(cells.shape, int)
        for left, top, right, bottom in rectangles(cells):
            counts[top:bottom, left:right] += 1
        assert (counts == cells).all()
    assert rectangles(np.ones((3, 4), bool)) == [(0, 0, 4, 3)]
