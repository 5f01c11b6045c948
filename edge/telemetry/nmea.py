"""A GPS receiver's NMEA 0183 sentences, as loggers and dashcams save them."""

import math
import re
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np

from edge.arrays import Bytes, Floats, Ints, Mask
from edge.telemetry.blocks import blocks
from edge.telemetry.clocks import GPS_ERA_S, YEAR_2000_S
from edge.telemetry.digits import characters_at, numbers_at
from edge.telemetry.pose_csv import PoseTable
from edge.telemetry.track import NoPositionError, Track

DAY_S = 86400.0
MEASURED = (1, 2, 3, 4, 5, 9)  # GGA's qualities; 6 to 8 are reckoned or made up
NOT_MEASURED = list(b"ENMS\0")  # the other sentences' modes: estimated, none, manual and simulated
WIDTH = 10  # of an epoch's row:
TIME, LATITUDE, LONGITUDE, ALTITUDE, HEADING, ACCURACY, DATE, VOID, SATELLITES, VALID = range(WIDTH)

# Any talker but a maker's own. The checksum is required: it is all that shows a garbled digit.
SENTENCE = re.compile(rb"\$[A-OQ-Z][A-Z](?:GGA|RMC|GLL|GNS|ZDA|GST|HDT|THS),[^*$]{0,150}\*[0-9A-Fa-f]{2}")


def read_nmea(path: Path) -> PoseTable:
    """A row for each epoch: the sentences that share a time."""
    parts = [_block_epochs(block) for block in blocks(path, (b"\n", b"\r"))]
    if not any(map(len, parts)):
        raise NoPositionError(path, "no NMEA position sentence, such as GGA or RMC, with a right checksum")
    rows = _epochs(np.concatenate(parts))
    rows = rows[np.isfinite(rows[:, TIME])]
    rows[rows[:, VOID] == 1, LATITUDE] = np.nan
    # A fix from no satellites is a guess, unless RMC vouches for it or this logger never counts them.
    if (rows[:, SATELLITES] > 0).any():
        rows[(rows[:, SATELLITES] == 0) & (rows[:, VALID] != 1), LATITUDE] = np.nan
    place = {"latitude": _degrees(rows[:, LATITUDE]), "longitude": _degrees(rows[:, LONGITUDE])}
    more = {"altitude_m": rows[:, ALTITUDE], "yaw_deg": rows[:, HEADING], "accuracy_m": rows[:, ACCURACY]}
    track = Track.from_columns(_of_day_s(rows[:, TIME]), True, **place, **more)
    track = replace(track, latitude=np.where(np.isnan(track.time_s), np.nan, track.latitude))
    if not track.placed.any():
        raise NoPositionError(path, "no NMEA sentence has a position: the receiver had no fix")
    dated = np.isfinite(rows[:, DATE] + track.time_s)
    if (dated & track.placed).any():  # until it has a fix, a receiver's date is a guess
        dated &= track.placed
    track = replace(track, time_s=_with_dates(track.time_s, rows[:, DATE], np.flatnonzero(dated)))
    return replace(PoseTable.of(track), angles="heading", clock_repeats_s=GPS_ERA_S if dated.any() else DAY_S)


@dataclass(frozen=True)
class _Sentences:
    """Some of one kind. Fields count from 0, and one that a sentence lacks is empty."""

    data: Bytes
    separators: Ints
    """Where each comma and star of the data is."""
    first: Ints
    last: Ints
    """Which of those are each sentence's first and last."""

    def span(self, field: int) -> tuple[Ints, Ints]:
        before, after = (self.separators[np.minimum(self.first + n, self.last)] for n in (field, field + 1))
        return before + 1, np.maximum(after - before - 1, 0)

    def number(self, field: int) -> Floats:
        return numbers_at(self.data, *self.span(field))

    def says(self, field: int, letters: bytes) -> Mask:
        return np.isin(characters_at(self.data, *self.span(field))[0], list(letters))

    def is_measured(self, field: int) -> Mask:
        """Receivers older than NMEA 2.3 state no mode. GNS has a letter for each constellation."""
        modes = characters_at(self.data, *self.span(field))
        measured: Mask = (modes[0] == 0) | ~np.isin(modes, NOT_MEASURED).all(0)
        return measured

    def place(self, field: int, measured: Mask) -> dict[int, Floats]:
        latitude = self.number(field) * np.where(self.says(field + 1, b"S"), -1, 1)
        longitude = self.number(field + 2) * np.where(self.says(field + 3, b"W"), -1, 1)
        latitude, longitude = np.where(np.isnan(latitude + longitude), np.nan, [latitude, longitude])
        return {LATITUDE: latitude, LONGITUDE: longitude, VOID: np.where(measured, np.nan, 1)}


def _block_epochs(block: bytes) -> Floats:
    """The epochs of its sentences that are whole. The first and last may go on in other blocks."""
    found = SENTENCE.findall(block)
    if not found:
        return np.empty((0, WIDTH))
    data, lengths = np.frombuffer(b"".join(found), np.uint8), np.fromiter(map(len, found), int)
    starts, stars = lengths.cumsum() - lengths, lengths.cumsum() - 3
    stated = np.frombuffer(bytes.fromhex(data[stars[:, None] + (1, 2)].tobytes().decode()), np.uint8)
    whole = np.bitwise_xor.reduceat(data, np.column_stack([starts + 1, stars]).ravel())[::2] == stated
    starts, stars = starts[whole], stars[whole]
    kinds = data[starts[:, None] + (3, 4, 5)].view("S3")[:, 0]
    separators = np.flatnonzero((data == ord(",")) | (data == ord("*")))
    rows = np.full((len(starts), WIDTH), np.nan)
    for kind in set(kinds.tolist()):
        own = np.flatnonzero(kinds == kind)
        sentences = _Sentences(data, separators, *np.searchsorted(separators, [starts[own], stars[own]]))
        for column, values in _columns(kind, sentences).items():
            rows[own, column] = values
    return _epochs(rows)


def _columns(kind: bytes, said: _Sentences) -> dict[int, Floats]:
    if kind in (b"HDT", b"THS"):  # a true heading, from two antennas
        return {HEADING: np.where(said.says(1, b"TA"), said.number(0), np.nan)}
    columns = {TIME: said.number(4 if kind == b"GLL" else 0)}
    if kind == b"GGA":
        columns |= said.place(1, np.isin(said.number(5), MEASURED))
        columns |= {SATELLITES: said.number(6), ALTITUDE: said.number(8)}
    elif kind == b"RMC":
        columns |= said.place(2, said.says(1, b"A") & said.is_measured(11))
        day_month, year = np.divmod(said.number(8), np.where(said.span(8)[1] == 8, 10_000, 100))
        columns |= {DATE: _days_s(year, day_month % 100, day_month // 100), VALID: np.ones(len(year))}
    elif kind == b"GLL":
        columns |= said.place(0, said.says(5, b"A") & said.is_measured(6))
    elif kind == b"GNS":
        columns |= said.place(1, said.is_measured(5)) | {ALTITUDE: said.number(8)}
    elif kind == b"ZDA":
        columns[DATE] = _days_s(said.number(3), said.number(2), said.number(1))
    else:
        error_m = np.hypot(said.number(5), said.number(6)) / math.sqrt(2)
        columns[ACCURACY] = np.where(error_m > 0, error_m, np.nan)
    return columns


def _epochs(rows: Floats) -> Floats:
    """Joins neighbours that share a time, and those with none to the one before. The first value counts."""
    timed = np.isfinite(rows[:, TIME])
    begins = np.arange(len(rows)) == 0
    begins[timed] = np.diff(rows[timed, TIME], prepend=np.nan) != 0
    rows = np.where(timed[:, None] | (np.arange(WIDTH) == HEADING), rows, np.nan)
    epoch, epochs = begins.cumsum() - 1, np.full((begins.sum(), WIDTH), np.nan)
    for joined, values in zip(epochs.T, rows.T, strict=True):
        known = np.flatnonzero(np.isfinite(values))[::-1]  # the last assignment wins
        joined[epoch[known]] = values[known]
    return epochs


def _days_s(year: Floats, month: Floats, day: Floats) -> Floats:
    year = np.where(year < 100, 1980 + (year - 80) % 100, year)
    packed = np.where(
        (month <= 12) & (day <= 31) & (year < 10_000) & (month * day > 0),
        year * 10_000 + month * 100 + day,
        0,
    )
    days, which = np.unique(packed.astype(int), return_inverse=True)
    return np.array(list(map(_day_s, days.tolist())))[which]


def _day_s(packed: int) -> float:
    try:
        return (date(packed // 10_000, packed // 100 % 100, packed % 100) - date(1970, 1, 1)).days * DAY_S
    except ValueError:
        return math.nan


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
