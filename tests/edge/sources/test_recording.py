import shutil
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from edge.errors import InputError
from edge.geometry.geodesy import step_m
from edge.geometry.rotations import wrap_deg
from edge.sources.preparation import USUAL_DROP_M
from edge.sources.video import Video

NINE_UTC_S = 1_780_390_800
CAMERA = "width = 640\nheight = 480\nfx = 320\nfy = 320\ncx = 320\ncy = 240\n"


@pytest.fixture(scope="module")
def flight(plain, tmp_path_factory):
    """13 m between key frames, which is one step for a footprint of 60 m."""
    return plain.film(tmp_path_factory.mktemp("flight") / "flight.mp4", np.arange(61) * 1.3)


def seconds(frames):
    return [round(frame.posed.pose.time_s - NINE_UTC_S, 2) for frame in frames]


def faults(skipped):
    return [item.fault for item in skipped if item.fault]


@pytest.fixture
def decoded(monkeypatch):
    """The numbers of the video frames that are asked for."""
    asked = set()
    for name in ("read", "read_elsewhere"):
        method = getattr(Video, name)
        monkeypatch.setattr(Video, name, lambda self, n, method=method: asked.add(int(n)) or method(self, n))
    return asked


def test_a_flight_decodes_only_its_key_frames(flight, play, decoded):
    frames, _ = play(flight, fov=90)
    assert seconds(frames) == list(range(7))
    assert decoded == set(range(0, 61, 10))
    assert all(frame.posed.pose.utc for frame in frames)


@pytest.mark.parametrize("height", [40, 15, 100])
def test_scale_follows_the_measured_range_from_the_first_frame(plain, tmp_path, play, height):
    frames, _ = play(plain.film(tmp_path / "f.mp4", np.arange(31) * 1.3, height), fov=90)
    for frame in frames:
        assert frame.posed.drop_m == pytest.approx(40, rel=0.02)
        assert frame.scaled.shape[1] == pytest.approx(80 / 0.5, rel=0.02)
        assert frame.sharp.shape[1] == pytest.approx(320, rel=0.02)


def test_scale_follows_a_hillside(plain, tmp_path, play):
    drops = [40 + 2 * n for n in range(9)]
    frames, _ = play(plain.photos(tmp_path, range(0, 108, 12), drops=drops), fov=90)
    assert [frame.posed.drop_m for frame in frames] == pytest.approx(drops, abs=3)


def test_a_climb_is_followed_without_waiting_for_parallax(plain, tmp_path, play):
    plain.photos(tmp_path, [0, 12, 24, 36], drops=[40, 40, 40, 80])
    table = tmp_path / "poses.csv"
    table.write_text("80,90,-90".join(table.read_text().rsplit("40,90,-90", 1)))
    assert play(tmp_path, fov=90)[0][-1].posed.drop_m == pytest.approx(80, abs=1)


def test_frames_between_sparse_key_frames_are_used(plain, tmp_path, play):
    frames, _ = play(plain.film(tmp_path / "f.mp4", np.arange(41) * 1.4, gop=250), fov=90)
    assert seconds(frames) == [0, 1, 2, 3, 4]


def test_hovering_costs_nothing(plain, tmp_path, play):
    easts = np.r_[
        np.arange(10) * 1.3, 13 + np.random.default_rng(0).normal(0, 0.2, 40), 13 + np.arange(11) * 1.3
    ]
    assert seconds(play(plain.film(tmp_path / "f.mp4", easts), fov=90)[0])[2:] == [6]


def test_every_frame_measures_motion_only_between_spaced_ones(flight, play):
    frames, skipped = play(flight, fov=90, every_frame=True)
    assert (len(frames), skipped) == (61, [])
    assert seconds(frame for frame in frames if frame.posed.motion) == [1, 2, 3, 4, 5, 6]


def test_a_street_gets_a_frame_every_two_metres_scaled_whole(flight, play):
    frames, _ = play(flight, fov=90, pitch=0)
    assert set(np.diff(seconds(frames)).round(1)) == {0.2}
    assert frames[0].scaled.shape == (111, 148, 3)
    assert (frames[1].posed.motion, frames[1].posed.drop_m) == (None, None)


@pytest.mark.parametrize("kept", [1, 3, 7])
def test_a_resumed_pass_gives_the_same_frames(flight, play, decoded, kept):
    unbroken = [frame.posed for frame in play(flight, fov=90)[0]]
    decoded.clear()
    frames, skipped = play(flight, {posed.key: posed for posed in unbroken[:kept]}, fov=90)
    assert [frame.posed for frame in frames] == unbroken[kept:]
    assert sum(item.reason == "already in the log" for item in skipped) == kept
    assert decoded == (set(range(10 * kept - 10, 61, 10)) if frames else set())


def test_keys_survive_renaming(flight, tmp_path, play, opened):
    shutil.copy(flight, tmp_path / "Other.MOV")
    shutil.copy(flight.with_suffix(".SRT"), tmp_path / "other.srt")
    one, other = flight, tmp_path / "Other.MOV"
    assert opened(one, fov=90).info.key == opened(other, fov=90).info.key
    assert [f.posed.key for f in play(one, fov=90)[0]] == [f.posed.key for f in play(other, fov=90)[0]]


def test_missing_angles_and_lens_are_asked_for(plain, tmp_path, play):
    video = plain.film(tmp_path / "f.mp4", np.arange(21) * 1.3, angles=False)
    for options, named in (({}, "--pitch.*--fov"), ({"pitch": -90}, "--fov")):
        with pytest.raises(InputError, match=named):
            play(video, **options)
    assert play(video, fov=90)[0][0].posed.pose.pitch_deg == -90  # as the pictures show
    pose = play(video, fov=90, pitch=-90, facing=90)[0][0].posed.pose
    assert (pose.yaw_deg, pose.pitch_deg, pose.roll_deg) == pytest.approx((180, -90, 0), abs=0.5)


def test_no_positions_points_to_detect(flight, plain, tmp_path, play):
    with pytest.raises(InputError, match=r"flight\.SRT.*treescout detect"):
        play(tmp_path / shutil.copy(flight, tmp_path))
    (plain.photos(tmp_path / "photos", [0]) / "poses.csv").unlink()
    with pytest.raises(InputError, match="treescout detect"):
        play(tmp_path / "photos")


def test_frames_beyond_the_telemetry_are_counted(flight, tmp_path, play):
    short = tmp_path / "short.srt"
    short.write_text("\n\n".join(flight.with_suffix(".SRT").read_text().split("\n\n")[:31]))
    frames, skipped = play(flight, fov=90, telemetry=short)
    assert seconds(frames) == [0, 1, 2, 3]
    assert (skipped[0].reason, skipped[0].count) == ("no position", 30)


def test_a_camera_file_is_resized_but_not_reshaped(flight, tmp_path, play):
    camera = tmp_path / "camera.toml"
    camera.write_text(CAMERA + "[mount]\nclock_offset = 0.5\n")
    posed = play(flight, camera=camera)[0][0].posed
    assert (posed.camera.width, posed.camera.fx) == (320, 160)
    assert step_m(58, 13, posed.pose.latitude, posed.pose.longitude) == pytest.approx([6.5, 0], abs=0.02)
    camera.write_text(CAMERA.replace("480", "360"))
    with pytest.raises(InputError, match=r"camera\.toml: is for 640×360"):
        play(flight, camera=camera)


def test_the_mount_counts_towards_the_view(plain, tmp_path, opened):
    plain.photos(tmp_path, [0, 12], cells="40,90,0")
    (tmp_path / "camera.toml").write_text(CAMERA + "[mount]\npitch = -90\n")
    recording = opened(tmp_path)
    assert recording.view == "aerial"
    assert [path.name for path in recording.info.sidecars] == ["poses.csv", "camera.toml"]


def test_two_pose_tables_are_not_chosen_between(plain, tmp_path, play):
    shutil.copy(plain.photos(tmp_path, [0, 12]) / "poses.csv", tmp_path / "more.csv")
    with pytest.raises(InputError, match="--telemetry"):
        play(tmp_path, fov=90)


def test_bad_photos_are_skipped_by_name(plain, tmp_path, play):
    plain.photos(tmp_path, range(0, 84, 12))
    whole = (tmp_path / "1.jpg").read_bytes()
    (tmp_path / "1.jpg").write_bytes(whole[:9000])
    (tmp_path / "2.jpg").write_bytes(whole[:9000] + bytes(50_000))
    (tmp_path / "3.jpg").write_bytes(whole[:9000] + b"\xff\xd9")
    (tmp_path / "4.jpg").write_bytes(b"")
    (tmp_path / "._5.jpg").write_bytes(b"")
    (tmp_path / "more").mkdir()
    (tmp_path / "6.jpg").rename(tmp_path / "more" / "6.JPG")
    Image.new("RGB", (8, 8)).save(tmp_path / "unlisted.png")
    frames, skipped = play(tmp_path, fov=90)
    assert [frame.posed.name for frame in frames] == ["0.jpg", "5.jpg", "more/6.JPG"]
    named = sorted(fault.removeprefix(f"{tmp_path}/").split(":")[0] for fault in faults(skipped))
    assert named == ["1.jpg", "2.jpg", "3.jpg", "4.jpg", "unlisted.png"]


def test_without_parallax_the_height_and_then_the_crowns_give_the_scale(plain, tmp_path, play):
    assert play(plain.photos(tmp_path / "a", [0], cells="70,90,-90"), fov=90)[0][0].posed.drop_m == 70
    no_height = plain.photos(tmp_path / "b", [0], cells=",90,-90")
    assert play(no_height, None, lambda image, guess_m: 0.25, fov=90)[0][0].posed.drop_m == pytest.approx(40)
    assert play(no_height, fov=90)[0][0].posed.drop_m == pytest.approx(USUAL_DROP_M)


def test_an_oblique_camera_is_scaled_by_its_slant_range(plain, tmp_path, play):
    assert play(plain.photos(tmp_path, [0], cells="40,90,-30"), fov=90)[0][0].scaled.shape[1] == 320


def test_brighton_beach_reveals_its_reversed_strip(shared, play):
    frames = [frame.posed for frame in play(shared / "data/aerial/flight-brighton-beach")[0]]
    assert len(frames) == 18
    for n, (before, after) in enumerate(pairwise(frames), 19):
        travel = step_m(
            before.pose.latitude, before.pose.longitude, after.pose.latitude, after.pose.longitude
        )
        assert abs(wrap_deg(after.motion.yaw_deg(travel) - after.pose.yaw_deg - 180 * (24 <= n <= 29))) < 7
        assert 30 < after.drop_m < 41


def test_sheffield_is_scaled_with_no_height(shared, play):
    frames, _ = play(shared / "data/aerial/flight-sheffield-cross-gcp/images")
    assert np.median([frame.posed.drop_m for frame in frames]) == pytest.approx(64, abs=3)


def test_kitti_finds_its_own_sidecars(shared, play):
    frames, _ = play(shared / "data/street/kitti06-tree-row-drive/images")
    assert (len(frames), frames[0].posed.camera.fx) == (51, 707.0912)
