import re
import shutil
import sqlite3
from contextlib import closing
from functools import partial

import cv2
import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from pyproj import Transformer
from rasterio.transform import from_origin
from rasterio.warp import Resampling, reproject

import treescout
from edge.geometry.geodesy import positions_at
from edge.log import writer
from office.merge import merge
from office.offload import offload
from tests.mosaics import write_mosaic
from treescout.cli import main
from treescout.demo.scenes import GROUND_ALTITUDE_M, ORIGIN, flight_scene

survey = partial(treescout.run, bands="1,2,3")  # a patchwork would be taken for a colour ramp


def pixels(path):
    with rasterio.open(path) as raster:
        return raster.read()


def mosaic_of(log):
    return pixels(treescout.mosaic(log, log.with_suffix(".tif")).out)


def sampled(path, positions):
    with rasterio.open(path) as raster:
        x, y = Transformer.from_crs(4326, raster.crs, always_xy=True).transform(*positions.T[::-1])
        return np.array(list(raster.sample(zip(x, y, strict=True))), float)


def patchwork(side=500):
    squares = np.random.default_rng(0).integers(30, 220, (side // 100, side // 100, 3), np.uint8)
    return cv2.resize(squares, (side, side), interpolation=cv2.INTER_NEAREST)


def test_a_flights_crowns_stand_where_they_should_in_colour_and_in_height(flown, tmp_path):
    out, surface = tmp_path / "mosaic.tif", tmp_path / "surface.tif"
    arguments = ["mosaic", flown / "whole.db", "--out", out, "--surface", surface]
    assert "EPSG:32624" in CliRunner().invoke(main, list(map(str, arguments))).stderr
    with rasterio.open(out) as raster:
        assert (raster.res, raster.colorinterp[3].name) == ((0.25, 0.25), "alpha")
    trees = flight_scene(np.random.default_rng(0)).trees
    positions = positions_at(ORIGIN, np.array([(tree.east_m, tree.north_m) for tree in trees]))
    red, green, _, alpha = sampled(out, positions).T
    health = np.array([tree.health for tree in trees])
    assert alpha.all()
    assert (green > red)[health == "healthy"].mean() > 0.9
    assert (green > red)[health == "damaged"].mean() < 0.3
    heights_m = sampled(surface, positions)[:, 0] - GROUND_ALTITUDE_M
    assert np.median(abs(heights_m - [tree.height_m for tree in trees])) < 3


@pytest.mark.parametrize(
    ("crs", "corner", "written_in"),
    [
        ("EPSG:32633", (400_000, 6_400_000), "EPSG:32633"),
        ("EPSG:32760", (819_420, 8_118_000), "EPSG:327(60|01)"),  # across the 180th meridian
        ("EPSG:3413", (100_000, 100_000), "EPSG:32661"),  # near the pole
    ],
)
def test_an_orthomosaic_comes_back_in_its_place(tmp_path, crs, corner, written_in):
    picture, place = patchwork(), from_origin(*corner, 0.125, 0.125)
    survey(write_mosaic(tmp_path / "in.tif", picture, crs=crs, transform=place), tmp_path / "log.db")
    made = treescout.mosaic(tmp_path / "log.db", tmp_path / "out.tif")
    assert re.fullmatch(written_in, made.crs)
    assert made.hectares == pytest.approx(0.39, rel=0.1)
    back = np.zeros((3, 500, 500), np.uint8)
    with rasterio.open(made.out) as raster:
        bands = rasterio.band(raster, (3, 2, 1))
        reproject(bands, back, dst_transform=place, dst_crs=crs, resampling=Resampling.bilinear)
    assert np.median(abs(back.transpose(1, 2, 0) - picture.astype(int))) < 4
    shift_px, _ = cv2.phaseCorrelate(
        *(np.float32(each[20:-20, 20:-20]) for each in (back[1], picture[..., 1]))
    )
    assert np.hypot(*shift_px) < 1


def test_it_survives_a_power_cut_offloading_and_merging(flown, tmp_path, monkeypatch):
    def cut(done, total):
        if done == total:
            raise KeyboardInterrupt

    monkeypatch.setattr(writer, "COMMIT_S", 0)
    log = tmp_path / "unit/cut.db"
    log.parent.mkdir()
    with pytest.raises(KeyboardInterrupt):
        treescout.run(flown / "photos", log, progress=cut)
    with closing(sqlite3.connect(log)) as database:
        assert database.execute("SELECT solved_by FROM surveys").fetchall() == [(None,)]
    before = log.read_bytes()
    whole = pixels(treescout.mosaic(flown / "whole.db", tmp_path / "whole.tif").out)
    assert np.array_equal(mosaic_of(log), whole)
    assert log.read_bytes() == before

    (tmp_path / "drive").mkdir()
    (copied,) = offload([log], tmp_path / "drive", "unit", False).logs
    merge([copied.copy], tmp_path / "merged.db")
    merge([tmp_path / "merged.db"], tmp_path / "again.db")
    assert np.array_equal(mosaic_of(tmp_path / "again.db"), whole)


def test_a_merged_log_shows_the_latest_visit_and_each_site(tmp_path):
    for name, picture, east_m, date in (
        ("new", patchwork() // 2, 0, "2026-08-01"),
        ("old", patchwork(), 0, "2025-08-01"),
        ("far", patchwork(), 30_000, "2025-08-01"),
    ):
        place = from_origin(400_000 + east_m, 6_400_000, 0.125, 0.125)
        survey(
            write_mosaic(tmp_path / f"{name}.tif", picture, transform=place),
            tmp_path / f"{name}.db",
            date=date,
        )
    merge(sorted(tmp_path.glob("*.db")), tmp_path / "all/all.db")
    made = treescout.mosaic(tmp_path / "all/all.db", tmp_path / "all/all.tif")
    assert made.out.stat().st_size < 2e6
    with rasterio.open(made.out) as raster:
        near, far = raster.sample([(400_031.2, 6_399_968.8), (430_031.2, 6_399_968.8)])
    assert near[2::-1].tolist() == pytest.approx(patchwork()[250, 250] / 2, abs=10)
    assert far[2::-1].tolist() == pytest.approx(patchwork()[250, 250].tolist(), abs=10)


def test_only_its_own_files_are_replaced_and_each_refusal_names_its_cause(tmp_path):
    source, log, out = (
        write_mosaic(tmp_path / "in.tif", patchwork()),
        tmp_path / "log.db",
        tmp_path / "out.tif",
    )
    survey(source, log)
    before, bare = source.read_bytes(), shutil.copy(log, tmp_path / "bare.db")
    with closing(sqlite3.connect(bare)) as database:
        database.executescript("DELETE FROM mosaic_tiles; DELETE FROM mosaics")
    for arguments, cause in (
        ([log, "--out", source], "did not write it"),
        ([log, "--out", log], "should end in .tif"),
        ([log, "--out", out, "--surface", out], "is also --out"),
        ([log, "--out", out, "--surface", tmp_path / "surface.tif"], "has no surface"),
        ([log, "--out", out, "--crs", "EPSG:4326"], "is in degrees"),
        ([bare, "--out", out], "has no mosaic"),
    ):
        result = CliRunner().invoke(main, ["mosaic", *map(str, arguments)])
        assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
        assert cause in result.stderr
    assert (source.read_bytes(), out.exists()) == (before, False)
    assert treescout.mosaic(log, out).crs == "EPSG:32633"
    made = treescout.mosaic(log, out, crs="EPSG:3006")
    assert (made.crs, made.warnings) == ("EPSG:3006", [])
    result = CliRunner().invoke(main, ["mosaic", str(log), "--out", str(out), "--crs", "EPSG:32733"])
    assert result.exit_code == 0
    assert "Warning: --crs: WGS 84 / UTM zone 33S is meant for another part of the world" in result.stderr


def test_swings_of_exposure_and_white_balance_are_evened_out(flown, tmp_path):
    shutil.copytree(flown, tmp_path / "swung", ignore=shutil.ignore_patterns("*.db"))
    for number, photo in enumerate(sorted((tmp_path / "swung/photos").iterdir())):
        gain = np.array([1.35, 1.25, 1.1]) ** (-1) ** number
        cv2.imwrite(str(photo), cv2.transform(cv2.imread(str(photo)), np.diag(gain)))
    treescout.run(tmp_path / "swung/photos", tmp_path / "swung.db")
    steps_m = np.stack(np.meshgrid(np.arange(-5, 85, 0.5), np.arange(-15, -5, 0.5), indexing="ij"), -1)
    meadow = positions_at(ORIGIN, steps_m.reshape(-1, 2))
    swung, steady = (
        sampled(treescout.mosaic(log, tmp_path / "out.tif").out, meadow)[:, :3].reshape(18, -1, 3).mean(1)
        for log in (tmp_path / "swung.db", flown / "whole.db")
    )
    change = np.log(swung / steady)  # every 5 m. In the photos it swings between 0.3 and -0.3
    assert change.std(0).max() < 0.3 / 5
    assert abs(np.diff(change, axis=0)).max() < 0.6 / 5
