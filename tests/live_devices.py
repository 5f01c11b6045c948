"""A unit's devices on loopback: a real RTSP server and a real gpsd, and an autopilot. All follow one trip."""

import math
import os
import signal
import socket
import subprocess
import threading
import time
import tty
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from fractions import Fraction
from functools import reduce

import av
import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from edge.geometry.geodesy import WGS84
from edge.telemetry.track import Track, poses_at

UTC_S = datetime(2031, 5, 6, 7, 8, tzinfo=timezone.utc).timestamp()  # not the system's date


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def film(path, images, rate, bit_rate=4_000_000):
    """As a camera encodes: no B-frames, and a key frame each second."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "tune": "zerolatency"})
        stream.gop_size, stream.bit_rate = rate, bit_rate
        for number, image in enumerate(images):
            if number == 0:
                stream.height, stream.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode(None))
    return path


def straight_track(speed_m_s, height_m, pitch_deg, length_s=3600):
    """Due north, for as long as any test lasts."""
    times_s = np.arange(length_s + 1.0)
    north_deg = times_s * speed_m_s / 111_229
    rows = [
        [t, 50 + north, 8, 200 + height_m, height_m, 0, pitch_deg, 0, None]
        for t, north in zip(times_s, north_deg, strict=True)
    ]
    return Track.from_rows(rows, True)


class Trip:
    """A Track whose times start at 0. The vehicle waits at its start until `go`, and stops at its end."""

    def __init__(self, track):
        self.track, self.length_s = track, track.time_s[-1]
        self.born_s, self.start_s = time.monotonic(), math.inf

    def go(self):
        self.start_s = self.born_s + math.ceil(time.monotonic() - self.born_s)  # on every device's tick

    @property
    def over(self):
        return time.monotonic() > self.start_s + self.length_s

    def utc_s(self, moment_s):
        return UTC_S + moment_s - self.born_s

    def pose(self, moment_s):
        at_s = np.clip([moment_s - self.start_s], 0, self.length_s)
        near = np.searchsorted(self.track.time_s, at_s[0]) + np.arange(-2, 2)
        return poses_at(self.track.take(near.clip(0, len(self.track) - 1)), at_s).pose(0)

    def course_and_speed(self, moment_s):
        before, after = self.pose(moment_s - 0.1), self.pose(moment_s + 0.1)
        course, _, length_m = WGS84.inv(before.longitude, before.latitude, after.longitude, after.latitude)
        return course % 360, length_m / 0.2


class Ticking:
    """Calls `tick` with each of its moments, `delay_s` after it."""

    def __init__(self, trip, rate, delay_s=0.0):
        self.trip, self.rate, self.delay_s, self.silent = trip, rate, delay_s, False
        self._done, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _run(self):
        number = math.ceil((time.monotonic() - self.trip.born_s) * self.rate)
        while not self._done.wait(self.trip.born_s + number / self.rate + self.delay_s - time.monotonic()):
            if not self.silent:
                self.tick(number, self.trip.born_s + number / self.rate)
            number += 1


class Server:
    def __init__(self, command, port, output):
        self._command, self.port, self.output = command, port, output

    def start(self):
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                self._command, stdout=output, stderr=output, cwd=self.output.parent
            )
        wait_until(self._listening)
        return self

    def kill(self, *_):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def _listening(self):
        assert self.process.poll() is None, self.output.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    __enter__, __exit__ = start, kill


class RtspServer(Server):
    def __init__(self, mediamtx, folder):
        port = free_port()
        config = folder / f"mediamtx-{port}.yml"
        off = "".join(f"{protocol}: false\n" for protocol in ("rtmp", "hls", "webrtc", "srt"))
        config.write_text(
            f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n{off}paths:\n  all_others:\n"
        )
        super().__init__([mediamtx, config], port, config.with_suffix(".log"))

    def url(self, path="camera", login=""):
        return f"rtsp://{login}127.0.0.1:{self.port}/{path}"

    def readers(self):
        return self.output.read_text().count("is reading from path")


class RtspCamera(Ticking):
    """Publishes a video's own packets in a loop, and its first frame until the trip starts."""

    def __init__(self, trip, url, video, delay_s=0.0):
        self._url, self._output = url, None
        self.load(video)
        super().__init__(trip, round(float(self._input.streams.video[0].average_rate)), delay_s)

    def load(self, video):
        source = av.open(str(video))
        self._packets = [(bytes(each), each.is_keyframe) for each in source.demux(video=0) if each.size]
        self._input = source

    def tick(self, number, moment_s):
        data, key = self._packets[
            round(max(moment_s - self.trip.start_s, 0) * self.rate) % len(self._packets)
        ]
        try:
            if self._output and self._publishing is not self._input:
                self._close()
            if self._output is None:
                if not key or time.monotonic() - moment_s > self.delay_s + 0.5:
                    return
                options = {"rtsp_transport": "tcp", "timeout": "2000000"}
                self._output, self._publishing = av.open(self._url, "w", "rtsp", options), self._input
                self._output.add_stream_from_template(self._input.streams.video[0])
            packet = av.Packet(data)
            packet.pts, packet.dts, packet.time_base = number, number, Fraction(1, self.rate)
            packet.stream, packet.is_keyframe = self._output.streams[0], key
            self._output.mux(packet)
        except av.FFmpegError:
            self._close()

    def _close(self):
        output, self._output = self._output, None
        with suppress(av.FFmpegError):
            output and output.close()

    def __exit__(self, *_):
        super().__exit__()
        self._close()


class NmeaReceiver(Ticking):
    """A 1 Hz receiver on a pseudo-terminal, and the gpsd that reads it."""

    def __init__(self, trip, gpsd, folder, delay_s=0.0):
        super().__init__(trip, 1, delay_s)
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        port, self.has_fix = free_port(), True
        command = [gpsd, "-N", "-n", "-b", "-S", str(port), os.ttyname(self._theirs)]
        self.gpsd, self.url = Server(command, port, folder / "gpsd.log"), f"gpsd://127.0.0.1:{port}"

    def __enter__(self):
        self.gpsd.start()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self.gpsd.kill()
        os.close(self._ours)
        os.close(self._theirs)

    def tick(self, number, moment_s):
        pose, (course, speed) = self.trip.pose(moment_s), self.trip.course_and_speed(moment_s)
        when = datetime.fromtimestamp(UTC_S + number, timezone.utc)
        place = f"{_minutes(pose.latitude, 2, 'NS')},{_minutes(pose.longitude, 3, 'EW')}"
        if speed < 0.1:
            course = number * 97 % 360  # noise, as at any standstill
        travel = f"{speed / 0.514444:.2f},{course:.1f}"
        sentences = (
            f"GPGGA,{when:%H%M%S}.00,{place},{self.has_fix:d},09,0.9,{pose.altitude_m:.1f},M,0.0,M,,",
            f"GPRMC,{when:%H%M%S}.00,{'VA'[self.has_fix]},{place},{travel},{when:%d%m%y},,",
        )
        text = "".join(f"${each}*{reduce(int.__xor__, each.encode()):02X}\r\n" for each in sentences)
        with suppress(BlockingIOError):
            os.write(self._ours, text.encode())


def _minutes(degrees, digits, hemispheres):
    whole, minutes = divmod(abs(degrees) * 60, 60)
    return f"{whole:0{digits}.0f}{minutes:09.6f},{hemispheres[degrees < 0]}"


class Autopilot(Ticking):
    """Sends only heartbeats until it is asked for more, as ArduPilot may. `heard` has what it was sent."""

    def __init__(self, trip, gimbal=True, delay_s=0.0):
        super().__init__(trip, 10, delay_s)
        self._port, self._gimbal, self.heard, self.has_fix = free_port(socket.SOCK_DGRAM), gimbal, [], True
        self.url = f"mavlink:udpin:127.0.0.1:{self._port}"
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.setblocking(False)
        self._mav = mavlink.MAVLink(self, 7, 1)
        self._held, self.frozen = [], False
        self.reboot()

    def reboot(self):
        self._booted_s, self._asked = time.monotonic() - 1, False

    def write(self, data):
        """A frozen link delivers it all when it thaws."""
        self._held.append(data)
        while self._held and not self.frozen:
            self._socket.sendto(self._held.pop(0), ("127.0.0.1", self._port))

    def texts(self):
        return [(moment_s, each) for moment_s, each in self.heard if each.get_type() == "STATUSTEXT"]

    def tick(self, number, moment_s):
        mav, pose, boot_ms = (
            self._mav,
            self.trip.pose(moment_s),
            round(max(moment_s - self._booted_s, 0) * 1000),
        )
        with suppress(BlockingIOError):
            while True:
                for message in mav.parse_buffer(self._socket.recv(4096)) or ():
                    self.heard.append((moment_s, message))
                    self._asked |= message.get_type() == "COMMAND_LONG" and message.target_system == 7
        if number % 5 == 0:
            mav.heartbeat_send(mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, 0, 0, 4)
        if not self._asked:
            return
        place = (round(pose.latitude * 1e7), round(pose.longitude * 1e7)) if self.has_fix else (0, 0)
        heights = round(pose.altitude_m * 1e3), round((pose.height_m or 0) * 1e3)
        mav.system_time_send(round(self.trip.utc_s(moment_s) * 1e6), boot_ms)
        mav.global_position_int_send(boot_ms, *place, *heights, 0, 0, 0, round(pose.yaw_deg * 100) % 36000)
        if self._gimbal:  # the airframe leans into its flight, and the camera does not
            airframe = replace(pose, pitch_deg=-12, roll_deg=5)
            half = math.radians(pose.pitch_deg) / 2
            tilt, flags = (
                [math.cos(half), 0, math.sin(half), 0],
                mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME,
            )
            mav.gimbal_device_attitude_status_send(0, 0, boot_ms, flags, tilt, 0, 0, 0, 0)
        else:
            airframe = replace(pose, pitch_deg=pose.pitch_deg + 90)
        mav.attitude_send(
            boot_ms, *np.radians([airframe.roll_deg, airframe.pitch_deg, airframe.yaw_deg]), 0, 0, 0
        )

    def __exit__(self, *_):
        super().__exit__()
        self._socket.close()
