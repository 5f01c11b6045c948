"""The pictures' own motion against the tags."""

import cv2
import numpy as np
import pytest

from edge.errors import InputError
from edge.geometry.rotations import world_from_camera
from tests import recorders

NINE_UTC_S = 1_780_390_800
EASTS = range(0, 60, 12)


def attitude(recording):
    track = recording.track
    return world_from_camera(track.yaw_deg[0], track.pitch_deg[0], track.roll_deg[0])


@pytest.mark.parametrize("cells", ["90,0,0", "90,90,0", ",0,", "270,0.2,0.2"])
def test_a_tables_level_pitch_is_turned_down_if_the_ground_slides_under_it(plain, tmp_path, opened, cells):
    recording = opened(plain.photos(tmp_path, EASTS, "yaw,pitch,roll", cells), fov=90)
    assert recording.view == "aerial"
    assert attitude(recording) == pytest.approx(
        world_from_camera(int(cells[:-1].split(",")[0] or 90), -90, 0), abs=0.01
    )
    assert "taken to look down" in recording.info.notes[0]


def test_a_given_pitch_is_obeyed_with_a_note(plain, tmp_path, opened):
    recording = opened(plain.photos(tmp_path, EASTS), fov=90, pitch=0)
    assert recording.view == "street"
    assert "--pitch is -90" in recording.info.notes[0]


def test_a_camera_that_faces_a_wall_stays_level(plain, tmp_path, opened):
    plain.photos(tmp_path, EASTS, "yaw,pitch", "0,0")
    for n, east in enumerate(EASTS):
        cv2.imwrite(str(tmp_path / f"{n}.jpg"), plain.picture(east, drop=50, yaw=0))
    assert opened(tmp_path, fov=90).view == "street"


def test_real_streets_stay_level(shared, opened):
    for name, options in ("kitti06-tree-row-drive", {}), ("lund-exif-walk", {"pitch": 0}):
        recording = opened(shared / "data/street" / name, **options)
        assert (recording.view, recording.info.notes) == ("street", ())


def test_a_real_flight_with_no_pattern_is_turned_down(shared, tmp_path, opened):
    flight = opened(shared / "data/aerial/flight-garfield-autumn")
    rows = [
        f"{flight.reader.name(n)},{row[1]},{row[2]},{row[5]},{row[6] + 90}"
        for n, row in zip(flight.indices, flight.track.rows, strict=True)
    ]
    (tmp_path / "tags.csv").write_text("\n".join(["image,lat,lon,yaw,pitch", *rows, ""]))
    turned = opened(shared / "data/aerial/flight-garfield-autumn", telemetry=tmp_path / "tags.csv")
    assert turned.view == "aerial"


def drive(plain, video_writer, folder, pictures, step_m):
    """A video at ten frames a second, beside a long track that travels this far in each frame's time."""
    rows = [(NINE_UTC_S + second, *plain.position(10 * step_m * second)) for second in range(-50, 99)]
    recorders.write(folder / "track.gpx", recorders.gpx(rows))
    return video_writer(folder / "clip.mp4", pictures, options={"g": "2", "bf": "0", "crf": "15"})


def test_a_flights_untagged_time_lapse_is_refused(plain, video_writer, tmp_path, opened):
    video = drive(plain, video_writer, tmp_path, [plain.picture(13 * n) for n in range(12)], 1.3)
    with pytest.raises(InputError, match="--time-lapse"):
        opened(video, fov=90, pitch=-90)
    assert np.ptp(opened(video, fov=90, pitch=-90, time_lapse=10).track.time_s) == pytest.approx(11)


def test_a_real_streets_time_lapse_is_refused_and_its_video_is_not(
    shared, plain, video_writer, tmp_path, opened
):
    paths = sorted((shared / "data/street/kitti06-tree-row-drive/images").iterdir())
    pictures = [cv2.resize(cv2.imread(str(path)), (612, 184), interpolation=cv2.INTER_AREA) for path in paths]
    assert opened(drive(plain, video_writer, tmp_path, pictures, 1.19), fov=82, pitch=0).view == "street"
    with pytest.raises(InputError, match="--time-lapse"):
        opened(drive(plain, video_writer, tmp_path, pictures[::4], 0.33), fov=82, pitch=0)
