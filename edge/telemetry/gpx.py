"""The track points of a GPX file, from a phone or a hand-held receiver.

pyogrio is not used: GDAL gives nothing from a file that a power cut ended, and reads 33,5 degrees as 33.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from edge.errors import InputError
from edge.files.cells import EARLIEST_DATE_S, parse_time
from edge.telemetry.clocks import GPS_ERA_S
from edge.telemetry.track import NoPositionError, PoseTable, Track


def read_gpx(path: Path) -> PoseTable:
    """A file that was cut off gives the points before the cut. Waypoints and routes are not a journey."""
    rows, faults = [], []
    try:
        for row in _points(path):
            rows.append(row)
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two for unknown encodings
        if not rows:
            raise InputError(path, f"not readable as GPX: {error}") from error
        faults.append(f"{path}: cut off or damaged after {len(rows):,} points: {error}")
    time_s, zoned, latitude, longitude, altitude_m = np.array(rows, float).reshape(-1, 5).T
    time_s = np.where(np.abs(time_s) >= EARLIEST_DATE_S, time_s, np.nan)  # 1970 stands for none
    utc = bool(zoned[np.isfinite(time_s)].all())
    track = Track.from_columns(time_s, utc, latitude=latitude, longitude=longitude, altitude_m=altitude_m)
    if not track.placed.any():
        raise NoPositionError(path, "no track point (trkpt) has a position")
    return replace(PoseTable.of(track), clock_repeats_s=GPS_ERA_S, faults=tuple(faults))


def _points(path: Path) -> Iterator[tuple[float, bool, float, float, float]]:
    """Each point's time, whether that has a zone, and its latitude, longitude and altitude."""
    with path.open("rb") as file:
        for _, point in ElementTree.iterparse(file):
            if not point.tag.endswith("trkpt"):
                continue
            namespace = point.tag.removesuffix("trkpt")
            try:
                time_s, zoned = parse_time(point.findtext(f"{namespace}time") or "")
            except ValueError:
                time_s, zoned = math.nan, False
            latitude = None if point.findtext(f"{namespace}fix") == "none" else point.get("lat")
            numbers = _number(latitude), _number(point.get("lon")), _number(point.findtext(f"{namespace}ele"))
            yield time_s, zoned, *numbers
            point.clear()


def _number(text: str | None) -> float:
    try:
        return float(text.replace(",", ".")) if text else math.nan
    except ValueError:
        return math.nan
