"""The tracks that phones, watches and hand-held receivers save: GPX, TCX, KML and FIT.

pyogrio is not used: GDAL gives nothing from a file that a power cut ended, reads 33,5 degrees as 33, and
drops the times of a KML track.
"""

import math
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, TypeAlias
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np

from edge.errors import InputError
from edge.files.cells import EARLIEST_DATE_S, parse_time
from edge.files.text import MAX_FILE_BYTES
from edge.telemetry.clocks import GPS_ERA_S
from edge.telemetry.track import NoPositionError, PoseTable, Track

Point: TypeAlias = tuple[float, bool, float, float, float]
"""A time, whether that has a zone, and a latitude, longitude and altitude."""

NO_POINTS = {
    "GPX": "no track point (trkpt) has a position",
    "TCX": "no Trackpoint has a position",
    "KML": "no point in it has a time: export the track with its times, or as GPX",
    "FIT": "no record has a position",
}
SEMICIRCLE_DEG = 180 / 2**31
# LookupError and ValueError come of unknown encodings, and RuntimeError of an encrypted archive.
_DAMAGE = (ElementTree.ParseError, LookupError, ValueError, BadZipFile, zlib.error, EOFError, RuntimeError)


def read_track_file(path: Path, kind: str) -> PoseTable:
    """`kind` is a key of NO_POINTS. A file that was cut off gives the points before the cut."""
    rows, faults = [], []
    try:
        with path.open("rb") as file:
            for row in _fit_points(file) if kind == "FIT" else _xml_points(_unzipped(file)):
                rows.append(row)
    except _DAMAGE as error:
        if not rows:
            raise InputError(path, f"not readable as {kind}: {error}") from error
        faults.append(f"{path}: cut off or damaged after {len(rows):,} points: {error}")
    time_s, zoned, latitude, longitude, altitude_m = np.array(rows, float).reshape(-1, 5).T
    time_s = np.where(np.abs(time_s) >= EARLIEST_DATE_S, time_s, np.nan)  # 1970 stands for none
    utc = bool(zoned[np.isfinite(time_s)].all())
    track = Track.from_columns(time_s, utc, latitude=latitude, longitude=longitude, altitude_m=altitude_m)
    if not track.placed.any():
        raise NoPositionError(path, NO_POINTS[kind])
    if kind == "KML":  # it often lists each point twice: in a track, and by itself
        track = track.take(np.unique(track.time_s, return_index=True)[1])
    return replace(PoseTable.of(track), clock_repeats_s=GPS_ERA_S, faults=tuple(faults))


def _unzipped(file: IO[bytes]) -> IO[bytes]:
    """The KML inside a KMZ, or else the file itself."""
    zipped = file.read(2) == b"PK"
    file.seek(0)
    if not zipped:
        return file
    archive = ZipFile(file)
    member = next((each for each in archive.infolist() if each.filename.lower().endswith(".kml")), None)
    if member is None or member.file_size > MAX_FILE_BYTES:
        raise ValueError(f"the archive holds no KML file of up to {MAX_FILE_BYTES:,} bytes")
    return archive.open(member)


def _xml_points(file: IO[bytes]) -> Iterator[Point]:
    """Waypoints, routes and lines without times are not a journey."""
    for _, element in ElementTree.iterparse(file):
        name = element.tag.rpartition("}")[2]
        if name == "trkpt":
            namespace = element.tag.removesuffix(name)  # quicker than a wildcard
            latitude = None if element.findtext(f"{namespace}fix") == "none" else element.get("lat")
            place = latitude, element.get("lon"), element.findtext(f"{namespace}ele")
            yield _point(element.findtext(f"{namespace}time"), *place)
        elif name == "Trackpoint":
            tags = "Time", "LatitudeDegrees", "LongitudeDegrees", "AltitudeMeters"
            yield _point(*(element.findtext(f".//{{*}}{tag}") for tag in tags))
        elif name == "Track":
            for when, coordinates in zip(
                element.findall("{*}when"), element.findall("{*}coord"), strict=False
            ):
                yield _kml_point(when.text, (coordinates.text or "").split())
        elif name == "Placemark":
            stamp, spot = (
                element.findtext(tag) for tag in ("{*}TimeStamp/{*}when", "{*}Point/{*}coordinates")
            )
            if stamp and spot:
                yield _kml_point(stamp, spot.split(","))
        else:
            continue
        element.clear()


def _kml_point(time: str | None, coordinates: list[str]) -> Point:
    longitude, latitude, altitude = [*coordinates, "", "", ""][:3]
    return _point(time, latitude, longitude, altitude)


def _point(time: str | None, latitude: str | None, longitude: str | None, altitude: str | None) -> Point:
    try:
        time_s, zoned = parse_time(time or "")
    except ValueError:
        time_s, zoned = math.nan, False
    return time_s, zoned, _number(latitude), _number(longitude), _number(altitude)


def _number(text: str | None) -> float:
    try:
        return float(text.replace(",", ".")) if text else math.nan
    except ValueError:
        return math.nan


def _fit_points(file: IO[bytes]) -> Iterator[Point]:
    import fitdecode

    lenient = {"check_crc": fitdecode.CrcCheck.DISABLED, "error_handling": fitdecode.ErrorHandling.IGNORE}
    try:
        for frame in fitdecode.FitReader(file, processor=None, **lenient):
            if isinstance(frame, fitdecode.FitDataMessage) and frame.name == "record":
                values = {
                    each.name: each.value for each in frame.fields if isinstance(each.value, int | float)
                }
                latitude, longitude = (values.get(f"position_{axis}", math.nan) for axis in ("lat", "long"))
                altitude_m = values.get("enhanced_altitude", values.get("altitude", math.nan))
                time_s = values.get("timestamp", math.nan) + fitdecode.FIT_UTC_REFERENCE
                yield time_s, True, latitude * SEMICIRCLE_DEG, longitude * SEMICIRCLE_DEG, altitude_m
    except (fitdecode.FitError, AssertionError, TypeError, AttributeError) as error:
        raise ValueError(str(error) or "a message is damaged") from error
