import csv
import json
import random
import subprocess
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from edge.errors import InputError
from edge.geometry.camera import Camera
from edge.geometry.rotations import world_from_camera
from edge.telemetry.photo_tags import PhotoTags, read_tags, read_xmp
from edge.telemetry.photos import geotiff_gsd_m, photo_lens, photo_pose, photos_track

NINE_UTC_S = 1_780_390_800
GPS = {"GPSLatitude": (33, 30, 0), "GPSLatitudeRef": "S", "GPSLongitude": (70, 15, 0), "GPSLongitudeRef": "W"}
GIMBAL = {
    "GimbalYawDegree": "+30",
    "GimbalPitchDegree": "-90",
    "GimbalRollDegree": "0",
    "FlightYawDegree": "25",
}
FIELDS = {"GPSLatitude": "latitude", "GPSLongitude": "longitude", "GPSLongtitude": "longitude"}
FIELDS |= {"RelativeAltitude": "height_m", "Height": "height_m", "AltitudeAMSL": "altitude_m"}
FIELDS |= {
    name.format(angle): f"{angle.lower()}_deg"
    for name in ("Gimbal{}Degree", "CameraOrientationNED{}", "Camera{}")
    for angle in ("Yaw", "Pitch", "Roll")
}


def tags(exif=None, xmp=None, size=(4000, 3000), turns=0):
    return PhotoTags(size, turns, GPS | (exif or {}), xmp or {})


def pose_of(photo):
    return photos_track([photo_pose(photo)]).pose(0)


def test_every_real_maker(shared):
    folder = shared / "data/devices/photos"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if "GPSLatitude" in expected:
            pose = pose_of(read_tags(folder / name))
            for field in FIELDS.keys() & expected.keys():
                assert getattr(pose, FIELDS[field]) == pytest.approx(expected[field], abs=1e-6), name
            if "GPSAltitude" in expected and "AltitudeAMSL" not in expected:
                assert pose.altitude_m == pytest.approx(expected["GPSAltitude"], abs=0.01), name


def test_maker_note_angles(shared):
    folder = shared / "data/aerial/flight-sheffield-cross-gcp"
    for row in csv.DictReader((folder / "exiftool_reference.csv").read_text().splitlines()):
        pose = pose_of(read_tags(folder / "images" / row["SourceFile"]))
        expected = [float(row[name]) for name in ("CameraYaw", "CameraPitch", "CameraRoll", "GPSAltitude")]
        assert [pose.yaw_deg, pose.pitch_deg, pose.roll_deg, pose.altitude_m] == pytest.approx(
            expected, abs=1e-3
        )


def test_rays_agree_with_a_solved_flight(shared):
    folder = shared / "data/aerial/flight-tuniu-rtk-oblique"
    solved = json.loads((folder / "opensfm/reconstruction.json").read_text())[0]
    (lens,) = solved["cameras"].values()
    focal, cx, cy = (1368 * lens[name] for name in ("focal_x", "c_x", "c_y"))
    terms = [lens[name] for name in ("k1", "k2", "p1", "p2", "k3")]
    camera = Camera(width=1368, height=912, fx=focal, fy=focal, cx=684 + cx, cy=456 + cy, distortion=terms)
    pixels = np.mgrid[0:1368:13j, 0:912:9j].reshape(2, -1).T
    for name, shot in solved["shots"].items():
        photo = read_tags(folder / "images" / f"{name}.tif")
        pose = pose_of(photo)
        ours = (
            photo_lens(photo).unproject(pixels)
            @ world_from_camera(pose.yaw_deg, pose.pitch_deg, pose.roll_deg).T
        )
        theirs = camera.unproject(pixels) @ cv2.Rodrigues(np.array(shot["rotation"]))[0]
        assert np.degrees(np.arccos((ours * theirs).sum(1))).max() < 1.7


def test_a_mercator_pixel_is_measured_on_the_ground(shared):
    folder = shared / "data/aerial/orthomosaics"
    assert geotiff_gsd_m(read_tags(folder / "oam_orchard_10cm.tif")) == pytest.approx(0.0776, abs=0.001)
    assert geotiff_gsd_m(read_tags(folder / "australia_woodland_1p8cm.tif")) == pytest.approx(0.018, abs=1e-4)


def test_hemispheres_and_the_sign_of_an_altitude():
    pose = pose_of(tags({"GPSAltitude": 12.5, "GPSAltitudeRef": b"\1"}))
    assert (pose.latitude, pose.longitude, pose.altitude_m, pose.time_s) == (-33.5, -70.25, -12.5, None)


@pytest.mark.parametrize("exif", [{"GPSStatus": "V"}, {"GPSLatitude": (0, 0, 0), "GPSLongitude": (0, 0, 0)}])
def test_no_fix_is_no_position(exif):
    assert not photos_track([photo_pose(tags(exif))]).placed.any()


@pytest.mark.parametrize(
    ("exif", "xmp", "hours"),
    [
        ({}, {}, 2),
        ({"OffsetTimeOriginal": "+02:00"}, {}, 0),
        ({"GPSDateStamp": "2026:06:02", "GPSTimeStamp": (8, 59, 58)}, {}, 0),
        ({}, {"UTCAtExposure": "2026-06-02T09:00:18.5"}, 0),
    ],
)
def test_the_zone_is_taken_from_whatever_tells_it(exif, xmp, hours):
    pose = pose_of(tags({"DateTimeOriginal": "2026:06:02 11:00:00", "SubsecTimeOriginal": "25"} | exif, xmp))
    assert (pose.time_s, pose.utc) == (NINE_UTC_S + 3600 * hours + 0.25, not hours)


@pytest.mark.parametrize(
    ("xmp", "turns", "angles"),
    [
        (GIMBAL, 1, (30, -90, -90)),
        (GIMBAL | {"GimbalYawDegree": "0"}, 0, (25, -90, 0)),
        (GIMBAL | {"GimbalYawDegree": "0", "GimbalPitchDegree": "0"}, 0, (25, None, 0)),
        ({"Camera:Yaw": "40", "Camera:Pitch": "10", "Camera:Roll": "0"}, 0, (40, -80, 0)),
        # With its right wing down, a northbound airframe's camera looks west.
        ({"Camera:Yaw": "0", "Camera:Pitch": "0", "Camera:Roll": "10"}, 0, (-90, -80, 90)),
    ],
)
def test_angles(xmp, turns, angles):
    pose = pose_of(tags(xmp=xmp, turns=turns))
    assert (pose.yaw_deg, pose.pitch_deg, pose.roll_deg) == pytest.approx(angles)


@pytest.mark.parametrize(
    ("size", "exif", "focal"),
    [
        ((4000, 3000), {}, None),
        ((4000, 3000), {"FocalLengthIn35mmFilm": 0}, None),
        ((4000, 3000), {"FocalLengthIn35mmFilm": 20}, 2311),
        ((1000, 562), {"FocalLengthIn35mmFilm": 20, "ExifImageWidth": 4000}, 578),
        ((5472, 3078), {"FocalLengthIn35mmFilm": 24, "Make": "DJI", "Model": "FC6310"}, 3648),
        ((4864, 3648), {"FocalLengthIn35mmFilm": 24, "Make": "DJI", "Model": "FC6310"}, 3648),
        ((4000, 3000), {"FocalLengthIn35mmFilm": 24, "Make": "DJI", "DigitalZoomRatio": 2}, None),
        ((900, 675), {"FocalLength": 4.3, "FocalPlaneXResolution": 16393, "ExifImageWidth": 4000}, 624),
        ((48, 36), {"FocalLength": 5.2, "FocalPlaneXResolution": 13651, "ExifImageWidth": 48}, None),
    ],
)
def test_focal_lengths(size, exif, focal):
    lens = photo_lens(tags(exif, size=size))
    assert (lens and round(lens.fx)) == focal


def test_dewarp_data_is_for_photos_that_the_camera_left_distorted():
    xmp = {"DewarpData": "2018-09-07;3600,3590,-4,24,-0.2,0.1,0,0,0", "DewarpFlag": "0"}
    xmp |= {"drone-dji:CalibratedFocalLength": "3660", "CalibratedOpticalCenterX": "2736"}
    photo = tags(xmp=xmp, size=(1368, 770))
    lens = photo_lens(photo)
    assert (lens.fx, lens.cx, lens.cy, lens.distortion[0]) == (900, 683, 391, -0.2)
    lens = photo_lens(replace(photo, xmp=xmp | {"DewarpFlag": "1"}))
    assert (lens.fx, lens.distortion) == (915, ())


def test_mangled_tags_are_read_or_refused(tmp_path):
    exif, path, rng = Image.Exif(), tmp_path / "photo.jpg", random.Random(0)
    exif.update({271: "DJI", 274: 6})
    exif[0x8825] = {1: "S", 2: (33.0, 30.0, 0.0), 3: "W", 4: (70.0, 15.0, 0.0), 6: 12.5}
    exif[0x8769] = {0x9003: "2026:06:02 11:00:00", 0x9291: "25", 0xA405: 24, 0xA210: 2, 0x920A: 4.5}
    Image.new("RGB", (16, 12)).save(
        path, exif=exif, xmp=b'<a d:GimbalPitchDegree="-90" d:GimbalYawDegree="5"/>'
    )
    whole = path.read_bytes()
    assert pose_of(read_tags(path)).pitch_deg == -90
    for _ in range(400):
        content = bytearray(whole)
        for _ in range(4):
            content[rng.randrange(20, 400)] = rng.choice([0, 1, 2, 5, 7, 10, 11, 12, 255, rng.randrange(256)])
        path.write_bytes(content)
        with suppress(InputError):
            photo = read_tags(path)
            photos_track([photo_pose(photo)])
            photo_lens(photo)


@pytest.mark.parametrize(
    ("make", "film_mm", "zoom", "as_mm"),
    [
        ("Google", 24, 2, 48),
        ("Apple", 48, 2, 48),
        ("samsung", 23, 3, 69),  # no phone's lens is 8 mm
        ("samsung", 26, 1.5, None),
        ("Google", 48, 2, None),
        ("Canon", 28, 1.02, 28),
        ("Canon", 28, 100, 28),
    ],
)
def test_digital_zoom_is_counted_once_or_asked_about(make, film_mm, zoom, as_mm):
    lens = photo_lens(tags({"Make": make, "FocalLengthIn35mmFilm": film_mm, "DigitalZoomRatio": zoom}))
    assert (lens and lens.fx) == (as_mm and pytest.approx(as_mm * 5000 / 43.2666))


@pytest.mark.parametrize(
    ("model", "written", "pitch"),
    [("XT705", 0, -90), ("XT705", 30, -60), ("XT709", -80, -80), ("XL715", -40, -40)],
)
def test_pix4ds_pitch_tag_may_hold_a_gimbals(model, written, pitch):
    angles = {"Camera:Yaw": "10", "Camera:Pitch": str(written), "Camera:Roll": "0"}
    assert pose_of(tags({"Make": "Camera", "Model": model}, angles)).pitch_deg == pitch


@pytest.mark.parametrize("written", ["33,30.0S", "33,30,0S", "-33.5", "33.5S", "33.5 S"])
def test_degrees_in_xmp(written):
    xmp = read_xmp(f'<x exif:GPSLatitude="{written}" exif:GPSLongitude="70,15E"/>'.encode())
    pose = pose_of(PhotoTags((4, 3), 0, {}, xmp))
    assert (pose.latitude, pose.longitude) == (-33.5, 70.25)


@pytest.mark.parametrize("sidecar", [False, True])
def test_tags_that_an_editor_moved_into_xmp(shared, program, tmp_path, sidecar):
    original, moved = shared / "cases/autel-xl715-pitch/photos/IMG_0001.JPG", tmp_path / "a.jpg"
    Image.open(original).save(moved)
    to_xmp = ["-tagsFromFile", original, "-xmp:all<exif:all", "-xmp:all<composite:gpsl*"]
    subprocess.run([program("exiftool"), "-q", *to_xmp, tmp_path / "a.xmp" if sidecar else moved], check=True)
    read, right = read_tags(moved), read_tags(original)
    assert "GPSLatitude" not in read.exif
    assert photo_pose(read).values[:3] == pytest.approx(photo_pose(right).values[:3], rel=0, abs=1e-5)
    assert (photo_pose(read).clock_s, photo_lens(read)) == (photo_pose(right).clock_s, photo_lens(right))
