"""A GPS receiver's NMEA 0183 sentences, as loggers and dashcams save them."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import lru_cache
from pathlib import Path

import numpy as np

from edge.arrays import Floats, Ints
from edge.telemetry.blocks import blocks
from edge.telemetry.clocks import GPS_ERA_S, YEAR_2000_S
from edge.telemetry.pose_csv import PoseTable
from edge.telemetry.track import NoPositionError, Track

DAY_S = 86400.0
MEASURED = frozenset((b"1", b"2", b"3", b"4", b"5", b"9"))  # GGA's qualities; 6 to 8 are reckoned or made up
NOT_MEASURED = b"ENMS"  # the other sentences' modes: estimated, none, manual and simulated
WIDTH = 10  # of an epoch's row:
TIME, LATITUDE, LONGITUDE, ALTITUDE, HEADING, ACCURACY, DATE, VOID, SATELLITES, VALID = range(WIDTH)

# Any talker but a maker's own. The checksum is required: it is all that shows a garbled digit.
SENTENCE = re.compile(rb"\$[A-OQ-Z][A-Z](GGA|RMC|GLL|GNS|ZDA|GST|HDT|THS),([^*$]{0,150})\*([0-9A-Fa-f]{2})")


def read_nmea(path: Path) -> PoseTable:
    """A row for each epoch: the sentences that share a time."""
    rows = np.concatenate([np.array(part, float).reshape(-1, WIDTH) for part in _epochs(path)])
    rows[rows[:, VOID] == 1, LATITUDE] = np.nan
    # A fix from no satellites is a guess, unless RMC vouches for it or this logger never counts them.
    if (rows[:, SATELLITES] > 0).any():
        rows[(rows[:, SATELLITES] == 0) & (rows[:, VALID] != 1), LATITUDE] = np.nan
    place = {"latitude": _degrees(rows[:, LATITUDE]), "longitude": _degrees(rows[:, LONGITUDE])}
    more = {"altitude_m": rows[:, ALTITUDE], "yaw_deg": rows[:, HEADING], "accuracy_m": rows[:, ACCURACY]}
    track = Track.from_columns(_of_day_s(rows[:, TIME]), True, **place, **more)
    track = replace(track, latitude=np.where(np.isnan(track.time_s), np.nan, track.latitude))
    if np.isnan(rows).all():
        raise NoPositionError(path, "no NMEA position sentence, such as GGA or RMC, with a right checksum")
    if not track.placed.any():
        raise NoPositionError(path, "no NMEA sentence has a position: the receiver had no fix")
    dated = np.isfinite(rows[:, DATE] + track.time_s)
    if (dated & track.placed).any():  # until it has a fix, a receiver's date is a guess
        dated &= track.placed
    track = replace(track, time_s=_with_dates(track.time_s, rows[:, DATE], np.flatnonzero(dated)))
    return replace(PoseTable.of(track), angles="heading", clock_repeats_s=GPS_ERA_S if dated.any() else DAY_S)


def _sentences(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the fields of each that is whole."""
    sums = np.bitwise_xor.accumulate(np.frombuffer(block, np.uint8)).tobytes()
    for found in SENTENCE.finditer(block):
        (kind, fields, stated), (start, end) = found.groups(), found.span()
        if sums[start] ^ sums[end - 4] == int(stated, 16):
            yield kind, fields


def _epochs(path: Path) -> Iterator[list[list[float]]]:
    epoch, stamp = [math.nan] * WIDTH, b""
    for block in blocks(path, (b"\n", b"\r")):
        finished = []
        for kind, text in _sentences(block):
            fields = text.split(b",")
            try:
                if kind not in (b"HDT", b"THS") and (time := fields[4 if kind == b"GLL" else 0]) != stamp:
                    stamp, clock = time, float(time or b"nan")
                    if clock != epoch[TIME]:
                        if not math.isnan(epoch[TIME]):
                            finished.append(epoch)
                        epoch = [clock] + [math.nan] * (WIDTH - 1)
                _add(epoch, kind, fields)
            except (ValueError, IndexError, OverflowError):
                continue  # fields are empty until the receiver knows them
        yield finished
    yield [epoch]


def _add(epoch: list[float], kind: bytes, fields: list[bytes]) -> None:
    if kind == b"GGA":
        _place(epoch, fields, 1, fields[5] in MEASURED)
        epoch[SATELLITES] = float(fields[6] or b"nan")
        epoch[ALTITUDE] = float(fields[8])
    elif kind == b"RMC":
        _place(epoch, fields, 2, fields[1] == b"A" and _is_measured(fields, 11))
        epoch[VALID] = 1
        epoch[DATE] = _day_s(fields[8][4:], fields[8][2:4], fields[8][:2])
    elif kind == b"GLL":
        _place(epoch, fields, 0, fields[5] == b"A" and _is_measured(fields, 6))
    elif kind == b"GNS":
        _place(epoch, fields, 1, _is_measured(fields, 5))
        epoch[ALTITUDE] = float(fields[8])
    elif kind == b"ZDA":
        epoch[DATE] = _day_s(fields[3], fields[2], fields[1])
    elif kind == b"GST":
        epoch[ACCURACY] = math.hypot(float(fields[5]), float(fields[6])) / math.sqrt(2) or math.nan
    elif fields[1] in (b"T", b"A"):  # a true heading, from two antennas
        epoch[HEADING] = float(fields[0])


def _is_measured(fields: list[bytes], at: int) -> bool:
    """Receivers older than NMEA 2.3 state no mode. GNS has a letter for each constellation."""
    return len(fields) <= at or not fields[at] or bool(fields[at].strip(NOT_MEASURED))


def _place(epoch: list[float], fields: list[bytes], at: int, measured: bool) -> None:
    if not measured:
        epoch[VOID] = 1
    elif math.isnan(epoch[LATITUDE]):
        latitude, north, longitude, east = fields[at : at + 4]
        epoch[LATITUDE : LONGITUDE + 1] = (
            -float(latitude) if north == b"S" else float(latitude),
            -float(longitude) if east == b"W" else float(longitude),
        )


@lru_cache(maxsize=8)
def _day_s(year: bytes, month: bytes, day: bytes) -> float:
    full = int(year) if len(year) == 4 else 1980 + (int(year) - 80) % 100
    return (date(full, int(month), int(day)) - date(1970, 1, 1)).days * DAY_S


def _degrees(packed: Floats) -> Floats:
    """From ddmm.mmmm."""
    whole, minutes = np.divmod(np.where(np.abs(packed) <= 18_000, np.abs(packed), np.nan), 100)
    return np.where(minutes <= 60, np.copysign(whole + minutes / 60, packed), np.nan)


def _of_day_s(packed: Floats) -> Floats:
    """From hhmmss.ss."""
    hours, rest = np.divmod(np.where((packed >= 0) & (packed < 240_000), packed, np.nan), 10_000)
    seconds: Floats = (hours * 3600 + rest // 100 * 60 + rest % 100).round(4)
    return seconds


def _with_dates(of_day_s: Floats, day_s: Floats, dated: Ints) -> Floats:
    """By the last epoch that has a date. With none, they count on from the first midnight."""
    if not len(dated):
        timed, counted_s = np.isfinite(of_day_s), of_day_s.copy()
        counted_s[timed] = np.unwrap(of_day_s[timed], period=DAY_S)
        return counted_s
    last = dated[(np.searchsorted(dated, np.arange(len(of_day_s)), "right") - 1).clip(0)]
    time_s = day_s[last] + of_day_s + DAY_S * ((of_day_s[last] - of_day_s) / DAY_S).round()
    time_s += GPS_ERA_S * (time_s < YEAR_2000_S)  # no camera survey is that old
    # The count may start again in the middle of a log.
    jumped: Floats = time_s + GPS_ERA_S * (np.abs(np.nanmax(time_s) - time_s - GPS_ERA_S) < 30 * DAY_S)
    return jumped
