"""Airdata's CSV export of a DJI flight record."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.files.cells import EARLIEST_DATE_S, ISO_EXAMPLE, parse_time
from edge.files.tables import Table, stream_table
from edge.telemetry.pose_csv import checked_track
from edge.telemetry.track import PoseTable, Track

COMPASS = "compassheading"
LENGTHS = {"altitudeabovesealevel": "altitude_m", "heightabovetakeoff": "height_m"}
ANGLES = {"gimbalheading": "yaw_deg", "gimbalpitch": "pitch_deg", "gimbalroll": "roll_deg"}
WANTED = {name: (name,) for name in ("time", "datetime", "isvideo", COMPASS, *LENGTHS, *ANGLES)}
OPENING_ROWS = 50  # five seconds, in which a gimbal still looks along the airframe
AGREED_DEG = 3.0  # a gimbal that only follows the airframe, and has not drifted, stays this close to it
PANNED_DEG = 45.0  # further than it drifts in one flight


def read_airdata(path: Path) -> PoseTable:
    tracks, parts, faults = [], [], list[str]()
    for table in stream_table(path, WANTED):
        if not {"time", "datetime"} <= table.columns.keys():
            raise InputError(path, "an Airdata export needs its time(millisecond) and datetime(utc) columns")
        tracks.append(_poses(table))
        parts.append(np.column_stack([_clock_s(table), table.numbers(COMPASS), table.numbers("isvideo")]))
        faults += table.faults
    track = checked_track(path, tracks)
    clock_s, compass_deg, filming = np.concatenate(parts).T
    time_s = track.time_s + _start_s(path, clock_s, track.time_s)
    track = replace(track, time_s=time_s, yaw_deg=_yaw_deg(track.yaw_deg, compass_deg))
    spans = np.flatnonzero(np.diff(np.r_[False, filming == 1, False])).reshape(-1, 2)
    filming_s = tuple((time_s[start], time_s[min(end, len(time_s) - 1)]) for start, end in spans)
    return replace(PoseTable.of(track), filming_s=filming_s, faults=tuple(faults))


def _poses(table: Table) -> Track:
    columns = {name: table.numbers(name, -180, 180) for name in ("latitude", "longitude")}
    columns |= {field: table.numbers(name, -360, 360) for name, field in ANGLES.items()}
    for name, field in LENGTHS.items():
        # A free account has a sentence in place of each value that needs a terrain model.
        if not any("subscription" in text.casefold() for text in table.texts(name)[:1]):
            columns[field] = table.numbers(name)
    return Track.from_columns(table.numbers("time") / (1 if table.units["time"] else 1000), True, **columns)


def _clock_s(table: Table) -> Floats:
    """The UTC clock, which has only whole seconds, on the rows where it ticks and on the first. Else NaN."""
    texts = table.texts("datetime")
    ticks = [n for n, text in enumerate(texts) if n == 0 or text != texts[n - 1]]
    clock_s = np.full(len(texts), np.nan)
    moments = table.take(ticks).parsed("datetime", [texts[n] for n in ticks], parse_time)
    clock_s[ticks] = [seconds for seconds, _ in moments]
    return clock_s


def _start_s(path: Path, clock_s: Floats, flight_s: Floats) -> float:
    """When the record's count of milliseconds began, in UTC."""
    dated = (clock_s >= EARLIEST_DATE_S) & np.isfinite(flight_s)  # it says 1970 before the first fix
    if not dated.any():
        raise InputError(path, f"no row has a datetime(utc) like {ISO_EXAMPLE}")
    leads_s = (clock_s - flight_s)[dated]
    return float(np.median(leads_s[1:] if len(leads_s) > 1 else leads_s))


def _yaw_deg(gimbal_deg: Floats, compass_deg: Floats) -> Floats:
    """The gimbal's heading if it is true, and otherwise the compass's.

    On drones whose gimbal cannot pan, its heading starts from any direction, and drifts.
    """
    apart = np.abs((gimbal_deg - compass_deg + 180) % 360 - 180)
    apart = apart[np.isfinite(apart)]
    if not len(apart):
        return np.where(np.isnan(compass_deg), gimbal_deg, compass_deg)
    starts_true = np.median(apart[:OPENING_ROWS]) <= 2 * AGREED_DEG
    stays_true = np.median(apart) <= AGREED_DEG or np.percentile(apart, 90) > PANNED_DEG
    return gimbal_deg if starts_true and stays_true else compass_deg
