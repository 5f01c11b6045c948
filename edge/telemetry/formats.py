"""Telling which recorder wrote a telemetry file, and reading it."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from edge.errors import InputError
from edge.files.fingerprint import sampled_key
from edge.files.tables import NoHeaderError
from edge.files.text import refuse_huge
from edge.telemetry import airdata, geotags, nmea
from edge.telemetry.pose_csv import is_pose_csv, read_pose_csv
from edge.telemetry.track import PoseTable

OPENING_BYTES = 65_536  # reaches past a log's comments, and the binary that a receiver sends as it starts
TABLE_SUFFIXES = (".csv", ".tsv")
TRACK_SUFFIXES = (".gpx", ".tlog", ".nmea", ".nma")
MAYBE_NMEA_SUFFIXES = (".log", ".txt", ".gps", ".ubx")
# These often lie beside another file of the same journey, which is then preferred.
SECOND_SUFFIXES = (".pos", ".mrk", ".fit", ".tcx", ".kml")
TRACK_FILES = {".gpx": "GPX", ".tcx": "TCX", ".kml": "KML", ".kmz": "KML", ".fit": "FIT"}
KNOWN = "DJI's SRT and MRK, NMEA, GPX, TCX, KML, FIT, RTKLIB's .pos, MAVLink's .tlog and GoPro's metadata"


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
    if suffix in TRACK_FILES or b"<gpx" in opening[:1000]:
        from edge.telemetry.track_files import read_track_file

        return read_track_file(path, TRACK_FILES.get(suffix, "GPX"))
    if opening.startswith(b"DEVC\0"):
        from edge.telemetry.gopro import read_gpmf

        return read_gpmf(path)
    if suffix in TRACK_SUFFIXES or nmea.SENTENCE.search(opening):
        return nmea.read_nmea(path)
    if suffix == ".mrk":
        return geotags.read_marks(path)
    if geotags.SOLUTION_HEADER.search(_as_text(opening)):
        return geotags.read_solution(path)
    try:
        return _read_table(path, opening)
    except InputError as error:
        if suffix in TABLE_SUFFIXES or error.cause.startswith("line"):
            raise
        raise InputError(path, f"is none of {KNOWN}; and as a table, {error.cause}") from error


def _read_table(path: Path, opening: bytes) -> PoseTable:
    try:
        return airdata.read_airdata(path) if _is_airdata(opening) else read_pose_csv(path)
    except NoHeaderError:
        if listed := geotags.read_photo_list(path):
            return listed
        raise


def is_telemetry(path: Path) -> bool:
    """Judged by its suffix and its first lines."""
    suffix = path.suffix.lower()
    with suppress(OSError):
        if suffix in MAYBE_NMEA_SUFFIXES:
            return bool(nmea.SENTENCE.search(_opening(path))) or path.name.casefold() == "geo.txt"
        if suffix in TABLE_SUFFIXES:
            return _is_airdata(_opening(path)) or is_pose_csv(path)
        if suffix == ".kml":  # more often the outline of a stand, or a map of trees
            return b"<when>" in _opening(path)
    return suffix in TRACK_SUFFIXES + SECOND_SUFFIXES


def _opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(OPENING_BYTES)


def _as_text(opening: bytes) -> str:
    """Its ASCII. UTF-16 has a zero beside each letter."""
    return opening.replace(b"\0", b"").replace(b"\r", b"\n").decode("ascii", "ignore")


def _is_airdata(opening: bytes) -> bool:
    """By two columns that no Pose CSV has."""
    header = _as_text(opening[:10_000]).lower()
    return bool(re.search(r"compass.?heading.*is.?video|is.?video.*compass.?heading", header))
