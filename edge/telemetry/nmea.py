"""A GPS receiver's NMEA 0183 sentences, as loggers and dashcams save them."""

import math
import re
from array import array
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, time
from pathlib import Path
from typing import Any

import numpy as np

from edge.arrays import Floats, Ints
from edge.telemetry.clocks import GPS_ERA_S, YEAR_2000_S
from edge.telemetry.track import NoPositionError, PoseTable, Track

DAY_S = 86400.0
MEASURED_QUALITIES = (1, 2, 3, 4, 5, 9)  # GGA's; 6 to 8 are dead-reckoned, typed in or simulated
UNMEASURED_MODES = set("ENMS")  # the other sentences': estimated, none, manual and simulated
EPOCH_FIELDS = (
    "time_of_day_s",
    "day_s",
    "latitude",
    "longitude",
    "altitude_m",
    "heading_deg",
    "accuracy_m",
    "satellites",
    "void",
    "has_rmc",
)

# Finds sentences amid dashcams' prefixes and receivers' binary, from any talker but a maker's own.
# The checksum is required: it is all that shows a garbled digit.
SENTENCE = re.compile(rb"\$[A-OQ-Z][A-Z](?:GGA|RMC|GLL|GNS|ZDA|GST|HDT|THS),[^*$]{0,150}\*[0-9A-Fa-f]{2}")


def read_nmea(path: Path) -> PoseTable:
    """A row for each epoch, which is the sentences that share a time."""
    values = array("d")
    for epoch in _epochs(path):
        values.extend([epoch.get(name, math.nan) for name in EPOCH_FIELDS])
    if not values:
        raise NoPositionError(path, "no NMEA position sentence, such as GGA or RMC, with a right checksum")
    rows = np.frombuffer(values).reshape(-1, len(EPOCH_FIELDS))
    epochs = dict(zip(EPOCH_FIELDS, rows[np.isfinite(rows[:, 0])].T, strict=True))
    void = epochs["void"] == 1
    # A fix from no satellites is a guess, unless RMC vouches for it or this logger never counts them.
    if (epochs["satellites"] > 0).any():
        void |= (epochs["satellites"] == 0) & (epochs["has_rmc"] != 1)
    track = Track.from_columns(
        epochs["time_of_day_s"],
        utc=True,
        latitude=np.where(void, np.nan, epochs["latitude"]),
        longitude=epochs["longitude"],
        altitude_m=epochs["altitude_m"],
        yaw_deg=epochs["heading_deg"],
        accuracy_m=epochs["accuracy_m"],
    )
    if not track.placed.any():
        raise NoPositionError(path, "no NMEA sentence has a position: the receiver had no fix")
    dated = np.isfinite(epochs["day_s"])
    if (dated & track.placed).any():  # until it has a fix, a receiver's date is a guess
        dated &= track.placed
    track = replace(track, time_s=_with_dates(track.time_s, epochs["day_s"], np.flatnonzero(dated)))
    return replace(PoseTable.of(track), angles="heading", clock_repeats_s=GPS_ERA_S if dated.any() else DAY_S)


def _messages(path: Path) -> Iterator[Any]:
    """The sentences that are whole and have a right checksum."""
    import pynmeagps  # here, since every card is searched for SENTENCE and few hold a log

    with path.open(encoding="latin-1") as file:  # as text, so that any kind of line end splits it
        for line in file:
            for sentence in SENTENCE.findall(line.encode("latin-1")):
                try:
                    message = pynmeagps.NMEAReader.parse(sentence)
                except (pynmeagps.NMEAParseError, pynmeagps.NMEATypeError):
                    continue
                if message is not None:
                    yield message


def _epochs(path: Path) -> Iterator[dict[str, float]]:
    """Merges neighbouring sentences that share a time. Where they differ, the first counts."""
    epoch: dict[str, float] | None = None
    for message in _messages(path):
        values = {name: value for name, value in _values(message).items() if math.isfinite(value)}
        if epoch is None:
            epoch = values
        elif "time_of_day_s" not in values or values["time_of_day_s"] == epoch.get("time_of_day_s"):
            epoch = values | epoch
        else:
            yield epoch
            epoch = values
    if epoch is not None:
        yield epoch


def _values(message: Any) -> dict[str, float]:
    """Those of EPOCH_FIELDS that one sentence gives."""
    kind = message.msgID
    fields = vars(message)  # a short sentence lacks its last fields, and an empty field is ""

    def number(name: str) -> float:
        value = fields.get(name, "")
        return math.nan if value == "" else float(value)

    if kind == "HDT":  # a true heading, from two antennas
        return {"heading_deg": number("headingT")} if fields.get("headingTu") == "T" else {}
    if kind == "THS":
        return {"heading_deg": number("headt")} if fields.get("mi") == "A" else {}
    clock = fields.get("time")
    if not isinstance(clock, time):
        return {}
    values = {"time_of_day_s": clock.hour * 3600 + clock.minute * 60 + clock.second + clock.microsecond / 1e6}
    if kind == "ZDA":
        return values | {"day_s": _day_s(number("year"), number("month"), number("day"))}
    if kind == "GST":
        error_m = math.hypot(number("stdLat"), number("stdLong")) / math.sqrt(2)
        return values | {"accuracy_m": error_m or math.nan}
    if math.isfinite(number("lat") + number("lon")):
        values |= {"latitude": number("lat"), "longitude": number("lon")}
    if not _is_measured(kind, fields):
        values["void"] = 1
    values["altitude_m"] = number("alt")
    if kind == "GGA":
        values["satellites"] = number("numSV")
    elif kind == "RMC":
        values |= {"has_rmc": 1, "day_s": _rmc_day_s(message.payload)}
    return values


def _is_measured(kind: str, fields: dict[str, Any]) -> bool:
    if kind == "GGA":
        return fields.get("quality") in MEASURED_QUALITIES
    if kind != "GNS" and fields.get("status") != "A":
        return False
    # Receivers older than NMEA 2.3 state no mode. GNS has a letter for each constellation.
    modes = fields.get("posMode", "")
    return not modes or not UNMEASURED_MODES.issuperset(modes)


def _rmc_day_s(payload: list[str]) -> float:
    """Some receivers write the year with four digits, which pynmeagps reads as no date."""
    found = re.fullmatch(r"(\d\d?)(\d\d)(\d\d)|(\d\d)(\d\d)(\d{4})", payload[8] if len(payload) > 8 else "")
    if not found:
        return math.nan
    day, month, year = (int(part) for part in found.groups() if part)
    return _day_s(year, month, day)


def _day_s(year: float, month: float, day: float) -> float:
    """Midnight in seconds since 1970, or NaN if there is no such date."""
    if year < 100:
        year = 1980 + (year - 80) % 100
    try:
        return (date(int(year), int(month), int(day)) - date(1970, 1, 1)).days * DAY_S
    except (ValueError, OverflowError):
        return math.nan


def _with_dates(time_of_day_s: Floats, day_s: Floats, dated: Ints) -> Floats:
    """Each epoch takes the date of the last one that has any. With no dates, times count from midnight."""
    if not len(dated):
        return np.unwrap(time_of_day_s, period=DAY_S)
    last = dated[(np.searchsorted(dated, np.arange(len(time_of_day_s)), "right") - 1).clip(0)]
    midnights_since = ((time_of_day_s[last] - time_of_day_s) / DAY_S).round()
    time_s: Floats = day_s[last] + time_of_day_s + DAY_S * midnights_since
    time_s[time_s < YEAR_2000_S] += GPS_ERA_S  # no camera survey is that old
    # The week number may roll over in the middle of a log.
    time_s[np.abs(time_s.max() - time_s - GPS_ERA_S) < 30 * DAY_S] += GPS_ERA_S
    return time_s
