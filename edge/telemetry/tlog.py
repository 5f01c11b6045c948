"""A ground station's log of its MAVLink link, as Mission Planner, QGroundControl and MAVProxy save it."""

import math
import re
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as dialect

from edge.arrays import Floats
from edge.files.cells import EARLIEST_DATE_S, LATEST_DATE_S
from edge.telemetry.mavlink import Aim, Clock, Position, Reading, Shutter, Vehicle
from edge.telemetry.track import NoPositionError, PoseTable, Track, with_attitudes

REBOOT_S = 8.0  # a radio link delays a packet by less, and an autopilot takes longer to start again
STAMP_BYTES = 8  # before each packet: the ground station's clock in microseconds, big-endian
LONGEST_PACKET_BYTES = 280  # in MAVLink 2, with a signature
_PACKET_START = re.compile(rb"[\xfe\xfd]")  # of MAVLink 1 or 2

_Columns: TypeAlias = dict[str, Floats]
"""The fields of one kind of reading, with each one's `order` in the file and the `station_s` it came at."""


def read_tlog(path: Path) -> PoseTable:
    """A row for each position, timed by the vehicle's GPS clock, or else by the station's."""
    positions, aims, clocks, shutters = _readings(path)
    if np.isnan(positions["latitude"]).all():
        raise NoPositionError(path, "no MAVLink message has a position: the vehicle had no GPS fix")
    position_s, aim_s, shutter_s = _utc_s(positions, aims, clocks, shutters)
    shutters_s = tuple(shutter_s[np.isfinite(shutter_s)].tolist())
    fields = {name: positions[name] for name in ("latitude", "longitude", "altitude_m", "height_m")}
    track = Track.from_columns(
        position_s, utc=True, yaw_deg=positions["heading_deg"], accuracy_m=positions["accuracy_m"], **fields
    )
    if not len(aim_s):
        return replace(PoseTable.of(track), angles="heading", shutters_s=shutters_s)
    airframe = bool(aims["airframe"].all())
    used = aims["airframe"] == airframe  # until a gimbal first reports, they are the airframe's
    yaw, pitch, roll = (aims[name][used] for name in ("yaw_deg", "pitch_deg", "roll_deg"))
    if not airframe and not np.nan_to_num([pitch, roll]).any():  # a mount that is set up but not there
        pitch = np.full(len(pitch), np.nan)
    attitudes = Track.from_columns(aim_s[used], utc=True, yaw_deg=yaw, pitch_deg=pitch, roll_deg=roll)
    table = PoseTable.of(with_attitudes(track, attitudes))
    return replace(
        table, angles="airframe" if airframe else "camera", attitudes=attitudes, shutters_s=shutters_s
    )


def _messages(path: Path) -> Iterator[tuple[float, Any]]:
    """Each packet whose checksum is right, with the station's time. pymavlink frames and decodes it.

    pymavlink's own log reader is not used, since some damage makes it drop all the rest of a file.
    """
    data = path.read_bytes()
    at = STAMP_BYTES
    while found := _PACKET_START.search(data, at):
        start = found.start()
        try:
            message = dialect.MAVLink(None).parse_char(data[start : start + LONGEST_PACKET_BYTES])
        except dialect.MAVError:
            message = None
        if message is None or message.get_msgId() not in dialect.mavlink_map:
            at = start + 1  # cut off, damaged, or of a kind whose checksum cannot be checked
            continue
        yield int.from_bytes(data[start - STAMP_BYTES : start], "big") / 1e6, message
        at = start + len(message.get_msgbuf()) + STAMP_BYTES


def _readings(path: Path) -> list[_Columns]:
    """The Positions, the Aims, the Clocks and the Shutters."""
    vehicle = Vehicle()
    values: dict[type[Reading], array[float]] = {kind: array("d") for kind in (Position, Aim, Clock, Shutter)}
    for order, (station_s, message) in enumerate(_messages(path)):
        sender = message.get_srcSystem(), message.get_srcComponent()
        if reading := vehicle.read(message.get_type(), *sender, message):
            values[type(reading)].extend([order, station_s, *reading])
    readings = []
    for kind, flat in values.items():
        names = ("order", "station_s", *kind._fields)
        readings.append(dict(zip(names, np.array(flat).reshape(-1, len(names)).T, strict=True)))
    return readings


def _utc_s(positions: _Columns, aims: _Columns, clocks: _Columns, shutters: _Columns) -> list[Floats]:
    """The times of positions, aims and shutters. The boot clock is exact, but each battery restarts it."""
    order, station_s, boot_s = (
        np.concatenate([positions[name], aims[name], clocks[name]])
        for name in ("order", "station_s", "boot_s")
    )
    in_file = np.argsort(order)
    order, station_s, boot_s = order[in_file], station_s[in_file], boot_s[in_file]
    dated = (station_s > EARLIEST_DATE_S) & (station_s < LATEST_DATE_S)
    station_lead_s = np.where(dated, station_s - boot_s, np.nan)
    rebooted = (np.diff(boot_s) < -REBOOT_S) | (np.abs(np.diff(station_lead_s)) > REBOOT_S)
    firsts = np.r_[0, np.flatnonzero(rebooted) + 1]

    # When each boot was, in UTC.
    gps_leads_s = np.split(
        clocks["utc_s"] - clocks["boot_s"], np.searchsorted(clocks["order"], order[firsts[1:]])
    )
    by_gps_s = np.array([np.median(each) if len(each) else math.nan for each in gps_leads_s])
    by_station_s = np.fmin.reduceat(station_lead_s, firsts)  # the packet that was delayed least
    booted_s = np.where(np.isnan(by_gps_s), by_station_s, by_gps_s)

    def in_utc(readings: _Columns) -> Floats:
        boot = np.searchsorted(order[firsts], readings["order"], "right") - 1
        utc_s: Floats = readings["boot_s"] + booted_s[boot]
        return utc_s

    return [in_utc(each) for each in (positions, aims, shutters)]
