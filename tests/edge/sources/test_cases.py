"""Files of the kinds that users bring, from shared/cases, against the right values in its README."""

import re
import shutil

import numpy as np
import pytest

from edge.errors import InputError
from edge.files.gis import read_features
from edge.geometry.geodesy import offsets_m
from edge.geometry.rotations import world_from_camera
from edge.sources.orthomosaic import Mosaic, is_mosaic
from edge.sources.recorded_poses import read_poses

DRIVE = {"fov": 95, "pitch": 6}


@pytest.fixture
def cases(shared):
    return shared / "cases"


def assert_is_the_drive(recording):
    """All 109 frames, at 5 a second and 10 m/s eastward from 30, -40."""
    east, north = offsets_m(
        (30, -40), np.column_stack([recording.track.latitude, recording.track.longitude])
    ).T
    assert east == pytest.approx(2 * np.arange(109), abs=1.5)
    assert north == pytest.approx(0, abs=2.5)
    assert recording.track.time_s[0] == 1_782_054_000


def test_androids_stamp_marks_the_end(cases, opened):
    assert_is_the_drive(opened(cases / "android-end-stamp", **DRIVE))


@pytest.mark.parametrize("case", ["dashcam-novatek", "camm-track"])
def test_gps_inside_a_video(cases, opened, program, monkeypatch, case):
    program("exiftool")
    assert_is_the_drive(opened(cases / case, **DRIVE))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="install ExifTool"):
        opened(cases / case, **DRIVE)


def test_djis_own_track(cases):
    track = read_poses(cases / "dji-djmd").track
    assert (track.latitude[0], track.longitude[0]) == pytest.approx((50.890765, 6.674394), abs=1e-6)
    assert track.placed.sum() == 125


@pytest.mark.parametrize("case", ["autel-xl715-pitch", "geotags-pitch-zero-is-nadir"])
def test_either_pitch_convention_looks_down(cases, opened, case):
    track = opened(cases / case).track
    seen = world_from_camera(track.yaw_deg[0], track.pitch_deg[0], track.roll_deg[0])
    assert seen == pytest.approx(world_from_camera(45, -90, 0), abs=0.02)


def test_a_pixels_digital_zoom(cases, opened):
    assert opened(cases / "digital-zoom", pitch=6).reader.camera(0).fx == pytest.approx(444, abs=1)


def test_heic_photos_are_surveyed_with_the_others(cases, play):
    frames, skipped = play(cases / "heic-photos/mixed")
    assert (len(frames), skipped) == (6, [])


@pytest.mark.parametrize("suffix", ["fit", "kml", "tcx"])
def test_tracks_of_watches_and_phones(cases, opened, tmp_path, suffix):
    for name in "clip.mp4", f"clip.{suffix}":
        shutil.copy(cases / "fit-kml-tcx-tracks" / name, tmp_path)
    assert_is_the_drive(opened(tmp_path, **DRIVE))


@pytest.mark.parametrize("name", ["geo.txt", "metashape.csv", "pix4d-no-header.csv", "rover_events.pos"])
def test_position_files_of_photogrammetry(cases, opened, name):
    folder = cases / "ppk-geotag-files"
    read, plain = (
        opened(folder / "photos", pitch=-90, telemetry=folder / "tags" / each) for each in (name, "plain.csv")
    )
    assert read.track.rows[:, 1:4] == pytest.approx(plain.track.rows[:, 1:4], rel=0, abs=1e-8)


def whole(path, **options):
    mosaic = Mosaic(path, **options)
    mosaic.checked_colours()
    return mosaic, mosaic.read((0, 0, *mosaic.size), 1)[0].astype(int)


def test_unnamed_bands_are_told_by_their_colours(cases):
    (_, unnamed), (_, right) = (
        whole(cases / "ortho-bgrn-unnamed" / name) for name in ("bgrn.tif", "rgb.tif")
    )
    assert abs(unnamed * right.mean() / unnamed.mean() - right).mean() < 4
    for name in "unnamed5.tif", "wavelengths.tif":
        assert whole(cases / "ortho-five-bands" / name)[0].rgb_bands == [3, 2, 1]


@pytest.mark.parametrize(
    "name", ["ortho-world-file/jgw.jpg", "ortho-jp2-vrt/ortho.jp2", "ortho-jp2-vrt/ortho.vrt"]
)
def test_other_rasters_read_as_a_tiff_with_a_world_file_does(cases, name):
    assert is_mosaic(cases / name)
    (other, pixels), (tiff, right) = whole(cases / name), whole(cases / "ortho-world-file/tfw_prj.tif")
    for mosaic in other, tiff:
        assert mosaic.crs.to_epsg() == 32633
        assert mosaic.map_from_pixel[:, 2] == pytest.approx([400_000, 6_480_000], rel=0, abs=1e-3)
    assert abs(pixels - right).mean() < 4


def test_a_register_zipped_in_its_folder(cases):
    folder, flat = (read_features(cases / "zip-with-folder" / name) for name in ("folder.zip", "flat.zip"))
    assert len(folder.shapes) == 28
    assert (folder.shapes == flat.shapes).all()


def test_a_renamed_gopro_video_without_a_lock_takes_no_old_position(shared, program, tmp_path):
    program("exiftool")
    locked = (shared / "data/devices/gopro/max-heromode.mp4").read_bytes()
    unlocked, count = re.subn(rb"(GPSFL\x04\0\x01)\0\0\0.", rb"\g<1>\0\0\0\0", locked, flags=re.DOTALL)
    assert count
    (tmp_path / "drive.mp4").write_bytes(unlocked)
    with pytest.raises(InputError, match="no GPS fix"):
        read_poses(tmp_path / "drive.mp4")
