"""Telling which recorder wrote a telemetry file, and reading it."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from edge.errors import InputError
from edge.files.fingerprint import sampled_key
from edge.files.text import refuse_huge
from edge.telemetry import airdata, nmea
from edge.telemetry.pose_csv import is_pose_csv, read_pose_csv
from edge.telemetry.track import PoseTable

OPENING_BYTES = 65_536  # reaches past a log's comments, and the binary that a receiver sends as it starts
TABLE_SUFFIXES = (".csv", ".tsv")
TRACK_SUFFIXES = (".gpx", ".tlog", ".nmea", ".nma")
MAYBE_NMEA_SUFFIXES = (".log", ".txt", ".gps", ".ubx")


def read_telemetry(path: Path) -> PoseTable:
    """Reads any format but subtitles. The last file is cached, since one log may serve a whole card."""
    refuse_huge(path)
    return _read(path, (path.stat().st_mtime_ns, sampled_key(path)))


@lru_cache(maxsize=1)
def _read(path: Path, version: tuple[int, str]) -> PoseTable:
    """`version` is only there to make a changed file miss the cache. Readers are imported when needed."""
    suffix, opening = path.suffix.lower(), _opening(path)
    if suffix == ".tlog":
        from edge.telemetry.tlog import read_tlog

        return read_tlog(path)
    if suffix == ".gpx" or b"<gpx" in opening[:1000]:
        from edge.telemetry.gpx import read_gpx

        return read_gpx(path)
    if opening.startswith(b"DEVC\0"):
        from edge.telemetry.gopro import read_gpmf

        return read_gpmf(path)
    if suffix in TRACK_SUFFIXES or nmea.SENTENCE.search(opening):
        return nmea.read_nmea(path)
    try:
        return airdata.read_airdata(path) if _is_airdata(opening) else read_pose_csv(path)
    except InputError as error:
        if suffix in TABLE_SUFFIXES or error.cause.startswith("line"):
            raise
        known = "DJI SRT, NMEA, GPX, MAVLink .tlog and GoPro metadata"
        raise InputError(path, f"is none of {known}; and as a table, {error.cause}") from error


def is_telemetry(path: Path) -> bool:
    """Judged by its suffix and its first lines."""
    suffix = path.suffix.lower()
    with suppress(OSError):
        if suffix in MAYBE_NMEA_SUFFIXES:
            return bool(nmea.SENTENCE.search(_opening(path)))
        if suffix in TABLE_SUFFIXES:
            return _is_airdata(_opening(path)) or is_pose_csv(path)
    return suffix in TRACK_SUFFIXES


def _opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(OPENING_BYTES)


def _is_airdata(opening: bytes) -> bool:
    """By two columns that no Pose CSV has."""
    header = opening[:10_000].lower().replace(b"\0", b"")  # UTF-16 has a zero beside each letter
    return bool(re.search(rb"compass.?heading.*is.?video|is.?video.*compass.?heading", header))
