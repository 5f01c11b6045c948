"""A MAVLink link to an autopilot, which gives poses and UTC.

Only heartbeats, requests for message rates and status texts are sent. Nothing commands the vehicle.
"""

import math
import time
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as dialect

from edge.sources.connection import SILENCE_S, SourceError
from edge.sources.live_config import TelemetryAddress
from edge.sources.receiver import Receiver
from edge.telemetry.live_track import Angles, CourseFilter, Fix
from edge.telemetry.mavlink import Aim, Clock, Position, Shutter, Vehicle

# Together 1.8 kB a second, a third of a 57,600 baud line.
RATES_HZ = {
    "GLOBAL_POSITION_INT": 10,
    "ATTITUDE": 20,
    "GIMBAL_DEVICE_ATTITUDE_STATUS": 10,
    "GPS_RAW_INT": 2,
    "SYSTEM_TIME": 1,
}
# For firmware without message intervals: position, attitude, GPS status, and the clock with MOUNT_STATUS.
STREAMS_HZ = {"POSITION": 5, "EXTRA1": 10, "EXTENDED_STATUS": 2, "EXTRA3": 4}
ENOUGH_HZ = 4.0  # of positions and of attitudes; under it the rates are asked for again
HEARTBEAT_S = 1.0
REQUEST_S = 5.0  # between requests for higher rates
SILENT_S = 1.5  # with no poses for this long, the autopilot may have rebooted and forgotten the request
POLL_S = 0.05
BAUD = 115_200  # pymavlink's own default
UNKNOWN_SATELLITES = 255


class Autopilot(Receiver):
    def __init__(self, address: TelemetryAddress) -> None:
        super().__init__(str(address))
        self._address, self._course = address.target, CourseFilter()
        # The second decoder ignores any gimbal, and so always gives the airframe's angles.
        self._vehicle, self._airframe_vehicle = Vehicle(), Vehicle(use_gimbal=False)
        self._texts: deque[str] = deque(maxlen=1)
        self._version_1 = False

    def announce(self, text: str) -> None:
        self._texts.append(text)

    def handle_message(self, message: Any, arrived_s: float) -> None:
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if kind not in self._vehicle.kinds:
            return
        reading = self._vehicle.read(kind, *sender, message)
        airframe_reading = self._airframe_vehicle.read(kind, *sender, message)
        if reading or airframe_reading or sender == self._vehicle.address:
            self._connected()
            self._version_1 = message.get_msgbuf()[0] == dialect.PROTOCOL_MARKER_V1
            if kind == "GPS_RAW_INT" and message.satellites_visible != UNKNOWN_SATELLITES:
                self._satellites = message.satellites_visible
        for buffer, aim in (self.aims, reading), (self.airframe, airframe_reading):
            if isinstance(aim, Aim):
                buffer.add(Angles(self._clock.update(aim.boot_s, arrived_s), *aim[1:]))
        if isinstance(reading, Position):
            moment_s = self._clock.update(reading.boot_s, arrived_s)
            fix = Fix(moment_s, *reading[1:5], reading.accuracy_m, reading.heading_deg)
            self._add_fix(self._course.update(fix) if math.isnan(fix.heading_deg) else fix)
        elif isinstance(reading, Clock):
            self._utc_ahead_s = reading.utc_s - self._clock.update(reading.boot_s, arrived_s)
        elif isinstance(reading, Shutter):  # its stamp is in the past, and must not set the clock back
            self.shutters.add(self._clock.moment_s(reading.boot_s), reading.number)

    def _read(self) -> None:
        try:
            link = _open_link(self._address)
        except ValueError as error:  # a baud rate or a host's name
            raise SourceError(str(error)) from None
        with closing(link):
            # Not the link's own parser, which keeps to MAVLink 1 if that is what it hears first.
            mav = dialect.MAVLink(link, 1, dialect.MAV_COMP_ID_ONBOARD_COMPUTER)
            mav.robust_parsing = True
            heard_s, heartbeat_s, asked_s, asked = time.monotonic(), -math.inf, -math.inf, None
            while not self._closing.is_set():
                now_s, vehicle = time.monotonic(), self._vehicle.address
                # A ground station shows only the texts that come from its vehicle's system.
                mav.srcSystem = vehicle[0] if vehicle else 1
                if now_s - heartbeat_s >= HEARTBEAT_S:
                    heartbeat_s = now_s
                    kind = dialect.MAV_TYPE_ONBOARD_CONTROLLER, dialect.MAV_AUTOPILOT_INVALID
                    mav.heartbeat_send(*kind, 0, 0, dialect.MAV_STATE_ACTIVE)
                if vehicle != asked or self._needs_request(now_s, now_s - asked_s):
                    self._request_rates(mav, vehicle or (0, 0))
                    asked_s, asked = now_s, vehicle
                if self._texts:
                    text = self._texts.popleft().encode("ascii")
                    mav.statustext_send(dialect.MAV_SEVERITY_WARNING, text, force_mavlink1=self._version_1)
                data = link.recv(4096) if link.select(POLL_S) else b""
                for message in (data and mav.parse_buffer(data)) or ():
                    if message.get_type() != "BAD_DATA":
                        heard_s = time.monotonic()
                        self.handle_message(message, heard_s)
                if time.monotonic() - heard_s > SILENCE_S:
                    raise SourceError("no MAVLink messages")

    def _needs_request(self, now_s: float, waited_s: float) -> bool:
        """Whether to request the rates again: soon if the autopilot is silent, later if it is only slow."""
        buffers = self.fixes, self.airframe
        if waited_s < REQUEST_S:
            return waited_s >= SILENT_S and not any(
                buffer.count_since(now_s - SILENT_S) for buffer in buffers
            )
        fewest = min(buffer.count_since(now_s - REQUEST_S) for buffer in buffers)
        return fewest < ENOUGH_HZ * REQUEST_S or self.utc_s(now_s) is None

    def _request_rates(self, mav: Any, target: tuple[int, int]) -> None:
        """Streams are requested first, because requesting one resets the intervals of its messages."""
        for name, rate_hz in STREAMS_HZ.items():
            stream = getattr(dialect, f"MAV_DATA_STREAM_{name}")
            mav.request_data_stream_send(*target, stream, rate_hz, 1, force_mavlink1=self._version_1)
        for name, rate_hz in RATES_HZ.items():
            interval = getattr(dialect, f"MAVLINK_MSG_ID_{name}"), 1e6 / rate_hz, 0, 0, 0, 0, 0
            command = dialect.MAV_CMD_SET_MESSAGE_INTERVAL
            mav.command_long_send(*target, command, 0, *interval, force_mavlink1=self._version_1)


def _open_link(address: str) -> Any:
    """Serial ports are opened directly: pymavlink would take some of their names for files or programs."""
    if address.startswith("/") or ":" not in address:
        port, _, baud = address.partition(",")
        if Path(port).is_file():
            raise SourceError("a file, not a serial port")
        link = mavutil.mavserial(port, int(baud or BAUD))
        link.port.write_timeout = SILENCE_S
        link.write = link.port.write  # its own prints failures and carries on
        return link
    link = mavutil.mavlink_connection(address, retries=1)
    link.handle_eof = link.handle_disconnect = _raise_ended  # likewise
    return link


def _raise_ended() -> None:
    raise SourceError("the connection ended")
