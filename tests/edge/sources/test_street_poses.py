"""Street recordings with nothing but positions, whose angles and clock come from their pictures."""

from datetime import datetime, timezone

import cv2
import numpy as np
import pytest

import treescout
from edge.errors import InputError
from edge.geometry.camera import Camera
from edge.geometry.geodesy import offsets_m, positions_at
from edge.geometry.rotations import world_from_camera, wrap_deg
from tests.recorders import gpx, write

START_S = datetime(2026, 6, 2, 9, tzinfo=timezone.utc).timestamp()
ORIGIN = 58.0, 13.0
RAYS = Camera.from_fov(320, 200, 90).unproject(
    np.stack(np.meshgrid(np.arange(320), np.arange(200)), -1) + 0.5
)
NOISE = cv2.resize(np.random.default_rng(0).random((400, 400), np.float32), None, None, 4, 4, cv2.INTER_CUBIC)
TEXTURE = (NOISE * 400 - 70).clip(0, 255).astype(np.uint8)
WALLS = [
    (0, -9, -50, 39),
    (0, 15, -50, 21),
    (1, 39, -9, 70),
    (1, 21, 9, 70),
    (1, -50, -9, 15),
    (0, 70, 21, 39),
]
WALLS += [(0, 7, north, north + 4) for north in range(-40, 20, 10)]
"""Whether each runs east, where it stands, and where it starts and ends."""


def street(east, north, yaw, pitch=0.0, height=1.8):
    """A street that runs north along east = 0, turns east along north = 30."""
    x, y, z = np.moveaxis(RAYS @ world_from_camera(yaw, pitch, 0).T + 1e-9, -1, 0)
    reach = np.where(z < 0, -height / z, 1e4)
    at = np.array([east + reach * x, north + reach * y])
    for across, place, start, end in WALLS:
        to_wall = (place - north) / y if across else (place - east) / x
        along, up = east + to_wall * x if across else north + to_wall * y, height + to_wall * z
        hit = (to_wall > 0) & (to_wall < reach) & (along > start) & (along < end) & (up < 14)
        reach, at = np.where(hit, to_wall, reach), np.where(hit, [along, up + 2 * place % 40], at)
    grey = cv2.remap(TEXTURE, *(10 * at + 800).astype(np.float32), cv2.INTER_LINEAR)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


def film(folder, video_writer, pictures, path_m, track_s):
    """Ten pictures a second, and a track from another device."""
    rows = np.column_stack([START_S + track_s, positions_at(ORIGIN, path_m)])
    write(folder / "drive.gpx", gpx(rows.tolist()))
    return video_writer(folder / "drive.mp4", pictures, options={"g": "5", "crf": "18"})


def straight(folder, video_writer, north_m, facing, pitch):
    pictures = [street(0, north, facing, pitch) for north in north_m]
    path_m = np.column_stack([0 * north_m, north_m])
    return film(folder, video_writer, pictures, path_m, np.arange(len(north_m)) / 10)


@pytest.mark.parametrize(("facing", "pitch"), [(0, 9), (-40, -6), (180, 5), (90, 0)])
def test_a_dashcam_needs_only_its_field_of_view(tmp_path, video_writer, opened, facing, pitch):
    track = opened(straight(tmp_path, video_writer, np.arange(-12, 12, 0.8), facing, pitch), fov=90).track
    assert abs(wrap_deg(track.yaw_deg - facing)).max() < 2
    assert track.pitch_deg == pytest.approx(pitch, abs=2)


def test_given_angles_are_obeyed(tmp_path, video_writer, opened):
    video = straight(tmp_path, video_writer, np.arange(-12, 12, 0.8), 30, 9)
    track = opened(video, fov=90, pitch=2, facing=10).track
    assert (track.yaw_deg, track.pitch_deg) == (pytest.approx(10, abs=0.1), pytest.approx(2))


def test_a_van_that_reverses_out_first_faces_one_way_throughout(tmp_path, video_writer, opened):
    north_m = np.r_[np.arange(-6, -14, -0.8), np.arange(-14, 16, 0.8)]
    track = opened(straight(tmp_path, video_writer, north_m, 20, 4), fov=90).track
    assert abs(wrap_deg(track.yaw_deg - 20)).max() < 2


def test_a_drone_that_looks_ahead_is_not_taken_for_a_van(tmp_path, video_writer, opened):
    north_m = np.arange(-24, 0, 0.8)
    pictures = [street(0, north, 0, -15, height=60) for north in north_m]
    video = film(
        tmp_path, video_writer, pictures, np.column_stack([0 * north_m, north_m]), np.arange(30) / 10
    )
    with pytest.raises(InputError, match="give --pitch"):
        opened(video, fov=90)


@pytest.mark.parametrize("late_s", [0, 1.2])
def test_a_corner_in_the_pictures_sets_the_clock(tmp_path, video_writer, opened, late_s):
    time_s = np.arange(-3, 12, 0.1)
    yaw = np.interp(time_s, (3, 5.5), (0, 90))
    path_m = np.cumsum(0.5 * np.column_stack([np.sin(np.radians(yaw)), np.cos(np.radians(yaw))]), 0) - (
        0,
        8,
    )
    filmed = slice(30, 120)
    pictures = [street(*at, facing) for at, facing in zip(path_m[filmed], yaw[filmed], strict=True)]
    video = film(tmp_path, video_writer, pictures, path_m, time_s - late_s)
    recording = opened(video, fov=90, pitch=0, facing=0)
    at_m = offsets_m(ORIGIN, np.column_stack([recording.track.latitude, recording.track.longitude]))
    assert np.hypot(*(at_m - path_m[filmed][recording.indices]).T).max() < 1
    assert any("measured by its corners" in note for note in recording.info.notes) == bool(late_s)


def test_a_walk_with_a_rough_receiver_and_a_wrong_compass(tmp_path, play):
    rng, count = np.random.default_rng(1), 14
    path_m = np.column_stack([np.zeros(count), np.cumsum(rng.uniform(2, 3.6, count)) - 22])
    angles = rng.normal((0, 4), 3, (count, 2))
    fixes_m = path_m + rng.normal(0, 1.5, path_m.shape)
    fixes_m[-2:] = fixes_m[-3]
    lines = ["image,time,latitude,longitude,yaw"]
    for n, (latitude, longitude) in enumerate(positions_at(ORIGIN, fixes_m)):
        cv2.imwrite(str(tmp_path / f"{n}.png"), street(*path_m[n], *angles[n]))
        lines.append(f"{n}.png,{START_S + 5 * n},{latitude},{longitude},170")
    (tmp_path / "poses.csv").write_text("\n".join(lines))
    poses = [frame.posed.pose for frame in play(tmp_path, fov=90)[0]]
    at_m = offsets_m(ORIGIN, np.array([(pose.latitude, pose.longitude) for pose in poses]))
    assert np.hypot(*np.diff(at_m - path_m, axis=0).T).max() < 0.7
    yaw_error, pitch_error = wrap_deg([(pose.yaw_deg, pose.pitch_deg) for pose in poses] - angles).T
    assert abs(yaw_error).max() < 5
    assert np.ptp(yaw_error) < 2
    assert abs(pitch_error).max() < 1.5


def test_a_real_drive_played_backwards_faces_the_rear(tmp_path, shared, video_writer, opened):
    photos = sorted((shared / "data/street/kitti06-tree-row-drive/images").iterdir(), reverse=True)
    pictures = [
        cv2.resize(cv2.imread(str(each)), (612, 184), interpolation=cv2.INTER_AREA) for each in photos
    ]
    steps = np.arange(len(photos))
    video = film(tmp_path, video_writer, pictures, np.column_stack([1.19 * steps, 0 * steps]), steps / 10)
    track = opened(video, camera=shared / "data/street/kitti06-tree-row-drive/camera.toml").track
    assert track.yaw_deg == pytest.approx(270, abs=2)
    assert track.pitch_deg == pytest.approx(0, abs=2)


def test_a_real_walk_logs_its_two_large_trees_with_no_options(tmp_path, shared):
    treescout.run(shared / "data/street/lund-exif-walk/images", tmp_path / "log.db")
    tall = [tree for tree in treescout.read_trees(tmp_path / "log.db") if tree.height_m > 10]
    assert len(tall) == 2
    assert all(tree.latitude > 55.6998 and tree.error_m > 8 for tree in tall)
