import os
import socket
import struct
import time
import tty
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pytest
from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from edge.sources.autopilot import Autopilot
from edge.sources.connection import FrameInfo
from edge.sources.devices import Devices
from edge.sources.gpsd import Gpsd
from edge.sources.live_config import telemetry_address
from edge.unit.config import unit_config
from tests.live_devices import UTC_S, NmeaReceiver, Trip, straight_track, wait_until

ENCODER = mavlink.MAVLink(None, 1, 1)


def report(second, **fields):
    when = datetime.fromtimestamp(UTC_S + second, timezone.utc)
    return {"device": "a", "mode": 3, "time": when, "lat": 50 + second * 1e-4, "lon": 8} | fields


def sent(kind, *fields, version_1=False):
    return bytes(getattr(ENCODER, f"{kind}_encode")(*fields).pack(ENCODER, force_mavlink1=version_1))


def position(boot_ms, **how):
    return sent(
        "global_position_int", boot_ms, 500_000_000, 80_000_000, 300_000, 80_000, 0, 0, 0, 9000, **how
    )


@contextmanager
def started(receiver):
    receiver.start()
    try:
        yield receiver
    finally:
        receiver.close()
        receiver.join()
    assert receiver.crash is None


def test_gpsd_reports_of_one_instant_are_joined_and_give_utc():
    gpsd = Gpsd(telemetry_address("gpsd://"))
    assert gpsd.utc_s(100) is None
    gpsd.handle_report(report(0, altMSL=120.0), 100.0)
    gpsd.handle_report(report(0, track=10.0, speed=11.0), 100.2)
    gpsd.handle_report(report(0, device="b", lat=51), 100.3)
    fix = gpsd.fixes.latest
    assert (fix.moment_s, fix.latitude, fix.altitude_m, fix.heading_deg, gpsd.count) == (100, 50, 120, 10, 1)
    assert gpsd.utc_s(102.5) == UTC_S + 2.5


@pytest.mark.parametrize("fields", [{"mode": 1}, {"status": 5}, {"lat": 0, "lon": 0}])
def test_gpsd_without_a_measured_fix_places_nothing_and_recovers_at_once(fields):
    gpsd = Gpsd(telemetry_address("gpsd://"))
    for second, extra in enumerate([{}, fields, {}, {}]):
        gpsd.handle_report(report(second, **extra), 100 + second)
    assert [gpsd.fixes.at(moment_s, 103)[0] is not None for moment_s in (100.5, 101.5, 102.5)] == [0, 0, 1]


@pytest.mark.parametrize(
    "void", ["$GPGGA,070801.00,5000.0,N,00800.0,E,0,09,0.9,,M,,M,,*00", "$GNRMC,070801.00,V,5000.0,N,"]
)
def test_a_fix_that_the_receiver_calls_void_is_not_believed(void):
    gpsd = Gpsd(telemetry_address("gpsd://"))
    gpsd.handle_line(void, 100)
    gpsd.handle_report(report(0), 100)
    assert not gpsd.fixes.latest.known
    gpsd.handle_line("$GNRMC,070802.00,A,5000.0,N,", 101)
    gpsd.handle_report(report(1), 101)
    assert gpsd.fixes.latest.known


def ubx(kind, payload):
    body = struct.pack("<BBH", 1, kind, len(payload)) + payload
    sums = np.cumsum(list(body))
    return b"\xb5\x62" + body + bytes([sums[-1] % 256, sums.sum() % 256])


class UbloxReceiver(NmeaReceiver):
    fix_type, fix_ok = 3, 1

    def tick(self, number, moment_s):
        when, week_ms = datetime.fromtimestamp(UTC_S + number, timezone.utc), struct.pack("<I", number * 1000)
        clock = struct.pack("<H6B8x", *when.timetuple()[:6], 7)
        fix = struct.pack("<4B2i60x", self.fix_type, self.fix_ok, 0, 9, 8 * 10**7, 50 * 10**7 + number * 1000)
        os.write(self._ours, ubx(0x07, week_ms + clock + fix) + ubx(0x61, week_ms))


def test_a_u_blox_fix_that_is_void_or_dead_reckoned_places_nothing(program, tmp_path):
    receiver = UbloxReceiver(Trip(straight_track(10, 2, 0)), program("gpsd"), tmp_path)
    with receiver, started(Gpsd(telemetry_address(receiver.url))) as gpsd:
        for fix_type, fix_ok, known in [(3, 1, True), (3, 0, False), (4, 1, True), (1, 1, False)]:
            receiver.fix_type, receiver.fix_ok = fix_type, fix_ok
            wait_until(lambda known=known: gpsd.fixes.latest and gpsd.fixes.latest.known == known, 20)


def test_a_receiver_that_repeats_its_last_fix_goes_stale():
    gpsd = Gpsd(telemetry_address("gpsd://"))
    for second in range(10):
        gpsd.handle_report(report(0), 100 + second)
    assert gpsd.fixes.at(108.5, 109) == (None, True)


@pytest.mark.parametrize(
    ("options", "gimbal", "angles", "mount"),
    [
        ({}, True, (120, -80, 0), (0, 0)),
        ({"pitch": -90}, False, (90, -10, 5), (0, -90)),
        ({"pitch": -45, "facing": 90, "mounting": "airframe"}, True, (90, -10, 5), (90, -45)),
        ({"pitch": -90, "facing": 10, "mounting": "level"}, False, (100, -90, 0), (0, 0)),
        ({}, False, None, "give --pitch"),
        ({"pitch": -90, "mounting": "gimbal"}, False, None, "no reports of the gimbal"),
    ],
)
def test_a_camera_turns_with_what_it_is_mounted_on(options, gimbal, angles, mount):
    sources = Devices(unit_config(None, source="/dev/video0", telemetry="mavlink:COM1", fov=60, **options))
    for boot_ms in (1000, 1100, 1200, 1300):
        data = position(boot_ms) + sent("attitude", boot_ms, *np.radians([5, -10, 90]), 0, 0, 0)
        data += sent("mount_orientation", boot_ms, 0, -80, 30, 120) * gimbal
        for message in mavlink.MAVLink(None).parse_buffer(data):
            sources.receiver.handle_message(message, boot_ms / 1000)
    placed = sources.cameras[0].georeferencer.pose(FrameInfo((640, 480), 1.25, 1.3), 1.3)
    if angles is None:
        assert mount in placed.fault
    else:
        assert (placed.pose.yaw_deg, placed.pose.pitch_deg, placed.pose.roll_deg) == pytest.approx(angles)
        assert (placed.camera.mount.yaw, placed.camera.mount.pitch, placed.final) == (*mount, True)
        assert placed.pose.time_s is None


@pytest.mark.parametrize(("clock_offset", "taken_s"), [(None, 2.0), (-1.4, 2.0), (0.1, 2.1)])
def test_a_tethered_photo_is_placed_at_its_shutter_message(tmp_path, clock_offset, taken_s):
    options = {"telemetry": "mavlink:COM1", "fov": 60, "pitch": -90, "clock_offset": clock_offset}
    sources = Devices(unit_config(None, source=f"watch:{tmp_path}", **options))
    for boot_ms in range(1000, 4000, 100):
        data = sent("global_position_int", boot_ms, 500_000_000 + boot_ms, 80_000_000, *[0] * 6)
        data += sent("attitude", boot_ms, *[0] * 6)
        data += sent("camera_feedback", 2_000_000, 0, 0, 1, *[0] * 9) * (boot_ms == 2100)
        for message in mavlink.MAVLink(None).parse_buffer(data):
            sources.receiver.handle_message(message, boot_ms / 1000)
    georeferencer = sources.cameras[0].georeferencer
    placed = georeferencer.pose(georeferencer.in_sequence(FrameInfo((640, 480), 3.6, 3.6, file=Path("a"))), 4)
    assert placed.pose.latitude == pytest.approx(50 + taken_s * 1e-4, abs=2e-7)
    assert placed.camera.mount.clock_offset == pytest.approx(taken_s - 2)


def test_a_real_flight_is_placed_as_it_arrived(shared):
    autopilot, fixes = Autopilot(telemetry_address("mavlink:COM1")), []
    log = mavutil.mavlogfile(str(shared / "data/devices/mavlink/copter_mission.tlog"))
    while message := log.recv_msg():
        autopilot.handle_message(message, message._timestamp)
        if message.get_type() == "GLOBAL_POSITION_INT" and message.lat:
            found, _ = autopilot.fixes.at(autopilot.fixes.latest.moment_s, message._timestamp)
            fixes.append(
                (found.latitude - message.lat / 1e7, message._timestamp - found.moment_s) if found else (1, 9)
            )
    log.close()
    wrong_deg, late_s = np.transpose(fixes)
    assert len(fixes) > 500
    assert (wrong_deg == 0).mean() > 0.95
    assert 0 <= np.median(late_s) < 0.2


def test_a_serial_line_with_noise_and_both_versions():
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    with started(Autopilot(telemetry_address(f"mavlink:{os.ttyname(theirs)},57600"))) as autopilot:
        asked = {message.get_type() for message in mavlink.MAVLink(None).parse_buffer(os.read(ours, 4096))}
        assert "HEARTBEAT" in asked
        noise = np.random.default_rng(0).bytes(500) + bytes(300)
        os.write(ours, position(1000, version_1=True) + noise + position(1100))
        wait_until(lambda: autopilot.count == 2)
    os.close(ours)
    os.close(theirs)


def test_a_tcp_link_is_made_again_without_a_word_on_standard_output(capsys):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        address = telemetry_address(f"mavlink:tcp:127.0.0.1:{server.getsockname()[1]}")
        with started(Autopilot(address)) as autopilot:
            for count in (1, 2):
                with server.accept()[0] as link:
                    link.sendall(position(round(time.monotonic() * 1000) % 2**32))
                    wait_until(lambda count=count: autopilot.count == count)
    assert capsys.readouterr().out == ""
