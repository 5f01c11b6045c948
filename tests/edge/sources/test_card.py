import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import av
import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import treescout
from edge.errors import InputError, TreeScoutError
from edge.log.database import being_written
from edge.settings import Settings
from edge.sources.card import find_recordings
from edge.sources.recording import open_recording
from tests import recorders
from tests.mosaics import write_mosaic
from treescout.cli import main
from treescout.demo.scenes import flight_scene, record

NINE_UTC_S = 1_780_390_800


def photo(path, minute=0, model="M3T", size=(64, 48), xmp=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x10F], exif[0x110], exif[0x8769] = "DJI", model, {0x9003: f"2026:06:02 11:{minute:02}:00"}
    Image.effect_noise(size, 50).save(path, exif=exif, xmp=xmp)


def layout(card):
    return [
        [path.relative_to(card).as_posix() for path in take.files]
        for take in find_recordings(card).recordings
    ]


def test_photos_are_grouped_by_camera_pause_and_sidecars(tmp_path):
    for name, minute in {
        "100/9.JPG": 0,
        "100/10.JPG": 5,
        "101/1.JPG": 6,
        "101/2.JPG": 30,
        "own/1.jpg": 1,
    }.items():
        photo(tmp_path / name, minute)
    photo(tmp_path / "101/3.JPG", 6, "Mini")
    (tmp_path / "own/camera.toml").touch()
    for junk in ("$RECYCLE.BIN", ".Trashes", "M4ROOT/THMBNL", "M4ROOT/SUB", "__MACOSX"):
        photo(tmp_path / junk / "1.JPG")
    assert layout(tmp_path) == [
        ["100/9.JPG", "100/10.JPG", "101/1.JPG"],
        ["101/2.JPG"],
        ["101/3.JPG"],
        ["own/1.jpg"],
    ]
    takes = find_recordings(tmp_path).recordings
    assert pickle.loads(pickle.dumps(takes[0])).files == takes[0].files


def test_twins_and_proxies_are_left_out(tmp_path):
    for lens in ("W", "T", "Z", "MS_NIR"):
        photo(tmp_path / f"DJI_2026060211000{len(lens)}_0001_{lens}.JPG")
    photo(tmp_path / "DJI_20260602110009_0002_Z.JPG")
    photo(tmp_path / "DJI_0003.JPG", size=(640, 512))
    photo(tmp_path / "IMG_4.jpg", xmp=b'<a Camera:BandName="NIR"/>')
    for name in ("DJI_0005_V.MP4", "DJI_0005_T.MP4", "DJI_0005_V.LRF", "GL010001.LRV", "GX010001.THM"):
        (tmp_path / name).touch()
    assert layout(tmp_path) == [
        ["DJI_0005_V.MP4"],
        ["DJI_20260602110001_0001_W.JPG", "DJI_20260602110009_0002_Z.JPG"],
    ]
    left_out = {each.reason: each.count for each in find_recordings(tmp_path).left_out}
    assert left_out == {"thermal": 3, "a single band": 2, "another lens's twin": 1}


def test_real_thermal_photos_are_known_by_their_tags(shared):
    for path in (shared / "data/devices/photos").glob("*_*.*"):
        (still,) = find_recordings(path).recordings[0].photos
        assert bool(still.band) == any(word in path.name for word in ("thermal", "xts", "m3t")), path.name


def test_one_row_cannot_place_two_flights(tmp_path):
    photo(tmp_path / "a/1.jpg")
    photo(tmp_path / "b/1.jpg", 30)
    (tmp_path / "poses.csv").write_text("image,lat,lon,yaw,pitch\n1.jpg,49,8,0,-90")
    with pytest.raises(InputError, match="names none"):
        open_recording(find_recordings(tmp_path).recordings[0], Settings(fov=90))


def test_chapters_are_found_by_name_or_by_their_stamps(tmp_path, video_writer):
    for name in ("GX010007", "GX020007", "GX010008", "GOPR0009", "GP010009"):
        (tmp_path / f"{name}.MP4").touch()
    for name, second in {"1F": 0, "1R": 0, "2F": 5, "2R": 5, "3F": 30}.items():
        video_writer(
            tmp_path / f"{name}.mp4", [np.zeros((16, 16, 3), np.uint8)] * 50, created=f"09:00:{second:02}"
        )
    assert [[name[:-4] for name in names] for names in layout(tmp_path)] == [
        ["1F", "2F"],
        ["1R", "2R"],
        ["3F"],
        ["GOPR0009", "GP010009"],
        ["GX010007", "GX020007"],
        ["GX010008"],
    ]


@pytest.fixture(scope="module")
def chapters(plain, video_writer, tmp_path_factory):
    """Three of 2 s, all stamped with the first's start, and one log at the top of the card."""
    card = tmp_path_factory.mktemp("chapters")
    (card / "DCIM/100GOPRO").mkdir(parents=True)
    for n in range(3):
        pictures = [plain.picture(1.3 * frame) for frame in range(20 * n, 20 * n + 20)]
        video_writer(card / f"DCIM/100GOPRO/GX0{n + 1}0001.MP4", pictures, options={"g": "10", "bf": "0"})
    rows = [(NINE_UTC_S + second, *plain.position(13 * second)) for second in range(-20, 30)]
    recorders.write(card / "flight.gpx", recorders.gpx(rows))
    return card


def seconds(frames):
    return [round(frame.posed.pose.time_s - NINE_UTC_S, 2) for frame in frames]


def test_chapters_are_one_recording_and_resume_across_a_seam(chapters, play):
    frames, _ = play(chapters, fov=90, pitch=-90)
    shots = [frame.posed for frame in frames]
    assert seconds(frames) == [0, 1, 2, 3, 4, 5]
    assert shots[2].name == "GX020001.MP4@0.000"
    assert all(shot.motion for shot in shots[1:])
    resumed, _ = play(chapters, {shot.key: shot for shot in shots[:2]}, fov=90, pitch=-90)
    assert [frame.posed for frame in resumed] == shots[2:]


def test_a_later_chapter_alone_starts_after_the_others(chapters, play):
    options = {"fov": 90, "pitch": -90, "telemetry": chapters / "flight.gpx"}
    assert seconds(play(chapters / "DCIM/100GOPRO/GX030001.MP4", **options)[0]) == [4, 5]


def test_chapters_after_a_lost_one_are_not_misplaced(chapters, play, tmp_path):
    card = shutil.copytree(chapters, tmp_path / "card")
    (card / "DCIM/100GOPRO/GX020001.MP4").write_bytes(b"")
    frames, skipped = play(card, fov=90, pitch=-90)
    assert seconds(frames)[:2] == [0, 1]
    assert {frame.posed.name[:8] for frame in frames} == {"GX010001"}
    assert [each.fault.split("GOPRO")[1][1:9] for each in skipped if each.fault] == ["GX020001", "GX030001"]


def test_a_dashcam_has_a_log_beside_each_chapter(plain, video_writer, play, tmp_path):
    for n in range(2):
        pictures = [plain.picture(1.3 * frame) for frame in range(30 * n, 30 * n + 30)]
        video_writer(tmp_path / f"FILE{n}.mp4", pictures, options={"g": "10"}, created=f"11:00:0{3 * n}")
        rows = [(NINE_UTC_S + second, *plain.position(13 * second)) for second in range(3 * n, 3 * n + 4)]
        recorders.write(tmp_path / f"FILE{n}.NMEA", recorders.nmea(rows))
    assert seconds(play(tmp_path, fov=90, pitch=-90)[0]) == [0, 1, 2, 3, 4, 5]


def test_subtitles_inside_a_video(plain, tmp_path):
    video = plain.film(tmp_path / "a.mp4", np.arange(11) * 1.3)
    with av.open(video) as pictures, av.open(tmp_path / "b.mp4", "w") as both:
        own, text = both.add_stream_from_template(pictures.streams.video[0]), both.add_mux_stream("mov_text")
        for packet in pictures.demux():
            if packet.size:
                packet.stream = own
                both.mux(packet)
        for second in range(2):
            cue = f"F/2.8, GPS (8.2090{second}, 47.46921, 19), D 5m, H 45.6m, H.S 1m/s".encode()
            packet = av.Packet(len(cue).to_bytes(2, "big") + cue)
            packet.stream, packet.time_base = text, text.time_base
            packet.pts = packet.dts = round(second / text.time_base)
            packet.duration = round(1 / text.time_base)
            both.mux(packet)
    assert CliRunner().invoke(main, ["track", str(tmp_path / "b.mp4")]).stdout.splitlines()[1:] == [
        "0,47.46921,8.209,,45.6,,,,,",
        "1,47.46921,8.20901,,45.6,,,,,",
    ]


def test_a_real_gopro_needs_no_option(shared, play):
    frames, _ = play(shared / "data/devices/gopro/max-heromode.mp4")
    shot = frames[0].posed
    assert (len(frames) > 4, shot.camera.model, shot.pose.utc) == (True, "fisheye", True)
    assert shot.pose.yaw_deg == pytest.approx(150, abs=25)
    # The path vanishes at this row of the first frame.
    assert shot.camera.cy + shot.camera.fy * np.radians(shot.pose.pitch_deg) == pytest.approx(184, abs=8)


def test_a_card_is_one_command_and_bad_files_cost_only_themselves(plain, video_writer, tmp_path):
    card, rng = tmp_path / "card", np.random.default_rng(0)
    (card / "DCIM").mkdir(parents=True)
    plain.film(card / "DCIM/DJI_0002.MP4", np.arange(21) * 1.3)
    (card / "DCIM/DJI_0001.MP4").write_bytes(rng.bytes(5000))
    (card / "DCIM/DJI_0003.JPG").write_bytes(b"")
    plain.photos(card / "DCIM/101", [200, 212])
    seen = []
    summary = treescout.run(card, tmp_path / "a.db", fov=90, progress=lambda *counts: seen.append(counts))
    assert (summary.recordings, summary.frames_used, seen[-1]) == (2, 5, (23, 23))
    assert [fault.split("DCIM")[1][1:13] for fault in summary.faults] == ["DJI_0001.MP4", "DJI_0003.JPG"]
    assert treescout.run(card, tmp_path / "a.db", fov=90).frames_used == 0
    with closing(sqlite3.connect(tmp_path / "a.db")) as log:
        assert log.execute("SELECT count(*) FROM surveys").fetchone() == (2,)
    with pytest.raises(TreeScoutError, match=r"none of the 3 recordings.*DJI_0002.*--fov"):
        treescout.run(card, tmp_path / "b.db")
    assert not (tmp_path / "b.db").exists()
    assert len(CliRunner().invoke(main, ["track", str(card)]).stdout.splitlines()) == 22


def test_a_videos_options_do_not_override_the_tags_of_photos_beside_it(shared, tmp_path):
    shutil.copy(shared / "data/devices/photos/dji_phantom3_0018.JPG", tmp_path)
    for videos, (fx, pitch) in enumerate([(500, -60), (578, -89.9)]):
        if videos:
            (tmp_path / "z.mp4").touch()
        recording = open_recording(find_recordings(tmp_path).recordings[0], Settings(fov=90, pitch=-60))
        assert (recording.reader.camera(0).fx, recording.track.pitch_deg[0]) == pytest.approx(
            (fx, pitch), abs=1
        )


def test_telemetry_alone_is_no_recording(tmp_path):
    (tmp_path / "a.gpx").touch()
    with pytest.raises(InputError, match="this as --telemetry"):
        find_recordings(tmp_path / "a.gpx")


def test_flat_colour_leaves_trees_unrated_and_says_why(video_writer, tmp_path):
    rng = np.random.default_rng(0)
    record(flight_scene(rng), rng, tmp_path)
    frames = list(open_recording(find_recordings(tmp_path / "photos").recordings[0], Settings()).track.rows)[
        :8
    ]
    paths = sorted((tmp_path / "photos").glob("*.jpg"))[:8]
    video = video_writer(
        tmp_path / "a.mp4", [np.asarray(Image.open(path))[..., ::-1].copy() for path in paths]
    )
    text = b"".join(recorders.srt([(NINE_UTC_S + n / 10, *row[1:3]) for n, row in enumerate(frames)]))
    video.with_suffix(".SRT").write_bytes(text.replace(b"default", b"dlog_m"))
    camera = next(tmp_path.rglob("camera.toml"))
    summary = treescout.run(video, tmp_path / "a.db", pitch=-90, camera=camera)
    assert summary.trees["unrated"] == summary.new_trees > 5
    assert "a.mp4 is in flat colour (dlog_m)" in summary.notes[0]


WITHOUT_POSIX = """
import os, signal, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "tty", "pty", "pwd", "grp"]))
unix = {os: "sched_getaffinity getloadavg killpg nice", signal: "SIGHUP SIGUSR1 SIGALRM alarm"}
for module, names in unix.items():
    for name in set(names.split()) & set(dir(module)):
        delattr(module, name)
from treescout.cli import main
main()
"""


def test_a_recorded_run_needs_nothing_that_only_unix_has(plain, tmp_path):
    card = tmp_path / "Forêt 100% #1"
    card.mkdir()
    subtitles = plain.film(card / "vol d'été.MP4", np.arange(11) * 1.3).with_suffix(".SRT")
    subtitles.write_bytes(subtitles.read_bytes().replace(b"\n", b"\r\n"))
    command = [sys.executable, "-c", WITHOUT_POSIX, "run", card, "--fov", "90", "--log", card / "é.db"]
    assert "2 used" in subprocess.run(command, capture_output=True, check=True).stderr.decode(
        errors="replace"
    )


def test_a_thermal_video_is_left_out_beside_any_colour_one(tmp_path):
    (tmp_path / "DJI_0002_T.MP4").touch()
    assert layout(tmp_path) == [["DJI_0002_T.MP4"]]
    (tmp_path / "DJI_0001_W.MP4").touch()
    assert layout(tmp_path) == [["DJI_0001_W.MP4"]]


def test_the_log_is_held_from_one_recording_to_the_next(plain, tmp_path, monkeypatch):
    for n in range(2):
        plain.photos(tmp_path / str(n), [100 * n, 100 * n + 12])
    held = []

    def opening(take, settings):
        held.append(being_written(tmp_path / "a.db"))
        return open_recording(take, settings)

    monkeypatch.setattr("edge.pipeline.open_recording", opening)
    assert treescout.run(tmp_path, tmp_path / "a.db", fov=90).recordings == 2
    assert held == [False, True]


def test_photos_that_were_logged_in_another_grouping_add_nothing(plain, tmp_path):
    folder = plain.photos(tmp_path / "photos", [0, 12, 24])
    treescout.run(folder, tmp_path / "a.db", fov=90)
    (folder / "2.jpg").unlink()
    assert treescout.run(folder, tmp_path / "a.db", fov=90).frames_used == 0
    with closing(sqlite3.connect(tmp_path / "a.db")) as log:
        assert log.execute("SELECT count(*) FROM surveys").fetchone() == (1,)


def test_a_drones_options_do_not_turn_a_gopro_beside_it_downwards(shared, tmp_path):
    shutil.copy(shared / "data/devices/gopro/max-heromode.mp4", tmp_path / "GH010042.MP4")
    settings = Settings(pitch=-90, fov=74)
    assert open_recording(find_recordings(tmp_path).recordings[0], settings).view == "aerial"
    (tmp_path / "DJI_0001.MP4").touch()
    assert open_recording(find_recordings(tmp_path).recordings[1], settings).view == "street"


def test_rasters_on_a_map_are_set_apart(tmp_path):
    picture = np.full((64, 64, 3), 90, np.uint8)
    write_mosaic(tmp_path / "north.tif", picture)
    write_mosaic(tmp_path / "dsm.tif", picture[..., :1], photometric="minisblack")
    cv2.imwrite(str(tmp_path / "plain.tif"), picture)
    card = find_recordings(tmp_path, with_mosaics=True)
    assert card.mosaics == [tmp_path / "dsm.tif", tmp_path / "north.tif"]
    assert [recording.files for recording in card.recordings] == [(tmp_path / "plain.tif",)]
    assert find_recordings(tmp_path / "dsm.tif", with_mosaics=True).mosaics == [tmp_path / "dsm.tif"]
