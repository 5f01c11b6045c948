"""Fixes and UTC from gpsd's stream of reports."""

import json
import math
import re
import time
from datetime import datetime
from typing import Any

from gpsdclient.client import GPSDClient, parse_datetime

from edge.sources.connection import SILENCE_S, SourceError
from edge.sources.live_config import TelemetryAddress
from edge.sources.receiver import Receiver
from edge.telemetry.live_track import CourseFilter, Fix

FIX_2D, FIX_3D = 2, 3  # a report's mode
NOT_MEASURED = (0, 5, 7)  # its status: no fix, dead reckoning alone, and a position that was typed in
# gpsd 3.22 reports a fix for any GGA sentence or u-blox packet that has a position, even a void one. So the
# receiver's own messages are asked for too: `raw` gives sentences as they are, and packets in hex.
WATCH_RAW = b'?WATCH={"enable":true,"json":true,"raw":1}\n'
FIX_STATUS = re.compile(r"\$..(?:GGA(?:,[^,]*){5},([0-9])|RMC,[^,]*,([AV])),")
UBX_HEADER_BYTES = 6
UBX_FIX_TYPE_AT = {"b5620107": 20, "b5620106": 10, "b5620103": 4}  # in NAV-PVT, NAV-SOL and NAV-STATUS
UBX_MEASURED = (2, 3, 4)  # its values for 2D, 3D, and 3D helped by dead reckoning
UBX_FIX_OK = 1  # in the flags, which follow it


class Gpsd(Receiver):
    def __init__(self, address: TelemetryAddress) -> None:
        super().__init__(str(address))
        self._address, self._course = address, CourseFilter()
        self._report: dict[str, Any] = {}
        self._moment_s = self._last_fix_s = -math.inf
        self._void = False
        self._device: str | None = None

    def handle_line(self, line: str, arrived_s: float) -> None:
        """Handles one line from gpsd: a message of the receiver's, or a JSON report."""
        if sentence := FIX_STATUS.match(line):
            self._void = (sentence[1] or sentence[2]) in ("0", "6", "V")
        elif at := UBX_FIX_TYPE_AT.get(line[:8]):
            fix_type, flags = bytes.fromhex(line)[UBX_HEADER_BYTES + at :][:2]
            self._void = fix_type not in UBX_MEASURED or not flags & UBX_FIX_OK
        elif line.startswith('{"class":"TPV"'):
            report = json.loads(line)
            self._connected()
            self.handle_report(report | {"time": parse_datetime(report.get("time"))}, arrived_s)
        elif line.startswith('{"class":"SKY"'):
            sky = json.loads(line)
            if "uSat" in sky:
                self._satellites = sky["uSat"]
            elif "satellites" in sky:
                self._satellites = sum(bool(satellite.get("used")) for satellite in sky["satellites"])

    def handle_report(self, report: dict[str, Any], arrived_s: float) -> None:
        """Handles a TPV report. gpsd sends several for one instant, each adding another sentence's fields."""
        last, stamp = self._report, report.get("time")
        has_fix = (
            report.get("mode", 0) >= FIX_2D and report.get("status") not in NOT_MEASURED and not self._void
        )
        if report.get("device") != self._device and arrived_s - self._last_fix_s < SILENCE_S:
            return  # from a second receiver: mixing the two would make the track jump
        if has_fix:
            self._device, self._last_fix_s = report.get("device"), arrived_s
        if stamp is not None and stamp == last.get("time"):
            if not (has_fix or self._void):
                return
            report = last | report | {key: last[key] for key in ("lat", "lon") if key in last}
        elif has_fix and isinstance(stamp, datetime):  # without a fix, its time is a guess
            self._moment_s = self._clock.update(stamp.timestamp(), arrived_s)
            self._utc_ahead_s = stamp.timestamp() - self._moment_s
        else:
            self._moment_s = arrived_s
        self._report = report if has_fix else {}
        fix = _fix(report, self._moment_s) if has_fix else Fix(self._moment_s)
        self._add_fix(self._course.update(fix))

    def _read(self) -> None:
        with GPSDClient(self._address.target, self._address.port, timeout=SILENCE_S) as client:
            try:
                for count, line in enumerate(client.json_stream()):
                    if self._closing.is_set():
                        return
                    if count == 0:
                        client.sock.sendall(WATCH_RAW)
                        self.answered, self._void = True, False
                    self.handle_line(line, time.monotonic())
            except TimeoutError:
                raise SourceError("no reports: gpsd has frozen, or has no receiver") from None
            except (ValueError, TypeError, KeyError):
                raise SourceError("its reports are not gpsd's") from None


def _fix(report: dict[str, Any], moment_s: float) -> Fix:
    """gpsd's error estimates are left out: for most receivers they are a fixed multiple of the HDOP."""

    def number(key: str) -> float:
        return float(report.get(key, math.nan))

    altitude_m = number("altMSL" if "altMSL" in report else "alt") if report["mode"] >= FIX_3D else math.nan
    return Fix(
        moment_s,
        number("lat"),
        number("lon"),
        altitude_m,
        heading_deg=number("track"),
        speed_m_s=number("speed"),
    )
