"""Small recordings of a textured plain, whose poses and range are known exactly."""

import math
from datetime import datetime, timedelta
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from edge.geometry.geodesy import positions_at
from edge.geometry.rotations import world_from_camera
from edge.inference.scaling import street_factor
from edge.settings import Settings
from edge.sources.card import find_recordings
from edge.sources.frame import Frame
from edge.sources.recording import open_recording


class Plain:
    """Seen by a 320×240 camera whose field of view is 90°. Its texture is 25 cm a pixel."""

    size = (320, 240)
    origin = (58.0, 13.0)

    def __init__(self):
        noise = np.random.default_rng(0).random((1200, 1200, 3), np.float32)
        blobs = cv2.GaussianBlur(noise, (0, 0), 2.5)
        self._texture = cv2.normalize(blobs, None, -100, 355, cv2.NORM_MINMAX).clip(0, 255).astype(np.uint8)

    def picture(self, east, north=0.0, drop=40.0, yaw=90.0, pitch=-90.0, roll=0.0):
        camera_from_pixel = np.linalg.inv([[160, 0, 159.5], [0, 160, 119.5], [0, 0, 1]])
        ground_from_world = np.array([[drop, 0, -east], [0, drop, -north], [0, 0, -1]])
        texture_from_ground = np.array([[4, 0, 300], [0, -4, 600], [0, 0, 1]])
        warp = (
            texture_from_ground @ ground_from_world @ world_from_camera(yaw, pitch, roll) @ camera_from_pixel
        )
        return cv2.warpPerspective(
            self._texture, warp, self.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )

    def position(self, east, north=0.0):
        return positions_at(self.origin, np.array([[east, north]], float))[0].tolist()

    def photos(self, folder, easts, header="height,yaw,pitch", cells="40,90,-90", drops=None):
        """With a poses.csv among them."""
        folder.mkdir(exist_ok=True)
        lines = [f"image,latitude,longitude,{header}"]
        for n, east in enumerate(easts):
            cv2.imwrite(str(folder / f"{n}.jpg"), self.picture(east, drop=drops[n] if drops else 40))
            lines.append("{}.jpg,{},{},{}".format(n, *self.position(east), cells))
        (folder / "poses.csv").write_text("\n".join(lines))
        return folder

    def film(self, path, easts, height=40, angles=True, gop=10):
        """Ten frames a second from 09:00 UTC, with subtitles on a clock two hours ahead."""
        write_video(path, [self.picture(east) for east in easts], options={"g": str(gop), "bf": "0"})
        cues = []
        for n, east in enumerate(easts):
            latitude, longitude = self.position(east)
            clock = datetime(2026, 6, 2, 11) + timedelta(seconds=n / 10)
            cues.append(
                f"{n + 1}\n00:00:{n // 10:02},{n % 10}00 --> 00:00:{(n + 1) // 10:02},{(n + 1) % 10}00\n"
                f"{clock.isoformat(' ', 'milliseconds')}\n"
                f"[latitude: {latitude:.7f}] [longitude: {longitude:.7f}] "
                f"[rel_alt: {height} abs_alt: {height + 100}] "
                + "[gb_yaw: 90.0 gb_pitch: -90.0 gb_roll: 0.0]"
                * angles
            )
        path.with_suffix(".SRT").write_text("\n\n".join(cues))
        return path


def write_video(
    path, pictures, codec="libx264", options=None, ticks=None, container=None, created="09:00:00", tags=None
):
    """`ticks` are each frame's time in tenths of a second."""
    with av.open(str(path), "w", options=container or {}) as video:
        video.metadata["creation_time"] = f"2026-06-02T{created}Z"
        video.metadata.update(tags or {})
        quiet = {"libx264": {"sc_threshold": "0", "preset": "veryfast"}, "libx265": {"preset": "ultrafast"}}
        stream = video.add_stream(codec, 10, quiet.get(codec, {}) | (options or {}))
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for n, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, format="bgr24")
            frame.pts, frame.time_base = ticks[n] if ticks else n, Fraction(1, 10)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


class Scaler:
    """Wants 50 cm a pixel from the air, and 128 pixels on a street. By default it believes any guess."""

    def __init__(self, view, estimate_gsd_m=None):
        self._view, self.estimate_gsd_m = view, estimate_gsd_m or (lambda image, guess_m: guess_m)

    def scale_factor(self, size, gsd_m, camera=None):
        return gsd_m / 0.5 if self._view == "aerial" else street_factor(size, camera, 128)


def open_only(source, **options):
    (files,) = find_recordings(source).recordings
    return open_recording(files, Settings(**options))


@pytest.fixture(scope="session")
def opened():
    return open_only


@pytest.fixture(scope="session")
def plain():
    return Plain()


@pytest.fixture(scope="session")
def video_writer():
    return write_video


@pytest.fixture(scope="session")
def play():
    """Gives a recording's frames and what it skipped, having checked that they account for it all."""

    def play(source, logged=None, estimate_gsd_m=None, **options):
        recording = open_only(source, **options)
        items = list(recording.frames(Scaler(recording.view, estimate_gsd_m), (logged or {}).get))
        frames = [item for item in items if isinstance(item, Frame)]
        skipped = [item for item in items if not isinstance(item, Frame)]
        assert len(frames) + math.fsum(item.count for item in skipped) == recording.info.total
        return frames, skipped + find_recordings(source).left_out

    return play
