"""The position files of photogrammetry and PPK, which have no header that a Pose CSV's reader would know.

They are lists of photos with their coordinates (Pix4D, OpenDroneMap, Metashape), RTKLIB's solutions, and the
shutter marks of DJI's RTK drones.
"""

import csv
import re
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from edge.arrays import Floats, first_true
from edge.errors import InputError
from edge.files.cells import parse_number, parse_time
from edge.files.tables import MAX_LINE_CHARACTERS, MAX_TITLE_LINES, SEPARATORS, Table, decimal_mark
from edge.files.text import encoding_of
from edge.geometry.geodesy import WGS84
from edge.telemetry.pose_csv import PHOTO_NAME, checked_track
from edge.telemetry.track import PoseTable, Track

MARK = re.compile(r"\[-?\d+\].*,Lat\s.*,Lon\s")
SOLUTION_HEADER = re.compile(r"^%\s*(GPST|UTC|JST)\b.*(latitude\(|x-ecef|e-baseline)", re.MULTILINE)

GPS_EPOCH_S, WEEK_S = 315_964_800, 7 * 86400
# GPS time was 15 s ahead of UTC from 2009, and gained a second on each of these days.
LEAPS_S = [
    datetime(*day, tzinfo=timezone.utc).timestamp() for day in ((2012, 7, 1), (2015, 7, 1), (2017, 1, 1))
]
LEAD_BEFORE_LEAPS_S = 15
JST_S = 9 * 3600

_SYSTEM = re.compile(
    r"EPSG:\d+(\+\d+)?|\+proj=[^;\"]*|WGS ?84 UTM (\d+) ?([NS])|(?<=CoordinateSystem:).*\]", re.I
)
_AXES = {"x": r"lon|east|^x", "y": r"lat|north|^y(?!aw)", "z": r"alt|height|elev|^z"}
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
ODM_ACCURACY_COLUMN = 7
LATITUDE_FIRST = (
    "it has no header, so its columns were taken as Pix4D's: photo, latitude, longitude, altitude"
)


def read_photo_list(path: Path) -> PoseTable | None:
    """Rows of a photo's name and its coordinates, below an optional coordinate system. None if it is not one.

    Angles are not read, since each program has a convention of its own.
    """
    lines = _lines(path)
    if not (start := _first_photo(lines[:MAX_TITLE_LINES])):
        return None
    first, separator = start
    crs = _coordinate_system(path, lines[:first])
    header = _cells(next(filter(str.strip, reversed(lines[:first])), ""), separator)
    headed = {
        axis: column
        for axis, pattern in _AXES.items()
        for column, heading in reversed(list(enumerate(header)))
        if column and re.search(pattern, heading, re.IGNORECASE) and not _SYSTEM.search(" ".join(header))
    }
    stated = "x" in headed and "y" in headed
    if not (stated or crs) and sum(map(bool, header)) >= 3:
        return None  # its columns are named, and are something else
    columns = headed if stated else {"x": 1, "y": 2, "z": 3} if crs else {"y": 1, "x": 2, "z": 3}
    if crs and not stated:
        columns["accuracy"] = ODM_ACCURACY_COLUMN
    rows = {n: _cells(line, separator) for n, line in enumerate(lines[first:], first + 1)}
    rows = {n: cells for n, cells in rows.items() if any(cells) and cells != header and cells[0][:1] != "#"}
    table = _table(path, columns | {"image": 0}, rows)
    x, y, notes = table.numbers("x"), table.numbers("y"), []
    if not (stated or crs):
        if (np.abs(y) > 90).mean() > 0.5:
            x, y = y, x
        elif not (np.abs(x) > 90).any():
            notes.append(f"{path}: {LATITUDE_FIRST}")
    if crs:
        x, y = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y)
    if (row := first_true((np.abs(y) > 90) | (np.abs(x) > 180))) is not None:
        fix = "check its first line" if crs else "add a first line that names its system, such as EPSG:32633"
        raise table.fault(row, f"its coordinates are no place in {crs.name if crs else 'degrees'}: {fix}")
    accuracy_m = table.numbers("accuracy")
    track = Track.from_columns(
        np.full(len(x), np.nan),
        True,
        latitude=y,
        longitude=x,
        altitude_m=table.numbers("z"),
        accuracy_m=np.where(accuracy_m > 0, accuracy_m, np.nan),
    )
    return PoseTable(checked_track(path, [track]), table.texts("image"), notes=tuple(notes))


def _first_photo(top: list[str]) -> tuple[int, str] | None:
    """The first line that holds a photo's name and its coordinates, and its separator."""
    has_system = False
    for n, line in enumerate(top):
        for separator in (*SEPARATORS, " "):
            name, *values = _cells(line[:MAX_LINE_CHARACTERS], separator) or [""]
            numbers = sum(bool(_NUMBER.fullmatch(value)) for value in values[:2])
            # Metashape leaves the suffix off its labels.
            labelled = has_system and numbers == 2 and not _NUMBER.fullmatch(name)
            if len(values) >= 2 and (PHOTO_NAME.search(name) or labelled):
                return n, separator
        has_system = has_system or bool(_SYSTEM.search(line))
    return None


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    cells = next(csv.reader([line.replace("\0", "?")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _coordinate_system(path: Path, lines: list[str]) -> CRS | None:
    for number, line in enumerate(lines, 1):
        if found := _SYSTEM.search(line):
            text = f"EPSG:{(32600 if found[3] in 'Nn' else 32700) + int(found[2])}" if found[2] else found[0]
            try:
                crs = CRS.from_user_input(text.strip(" ,\t")).to_2d()
                Transformer.from_crs(crs, "EPSG:4326")
            except ProjError as error:
                cause = "is no coordinate system on the earth: name one like EPSG:32633"
                raise InputError(path, f"line {number}: {found[0].strip()[:60]!r} {cause}") from error
            return crs
    return None


def read_marks(path: Path) -> PoseTable:
    """DJI's Timestamp.MRK: for each photo its GPS time, the antenna's place, and the camera's from there."""
    names = ("second", "week", "north_mm", "east_mm", "down_mm", "y", "x", "z", "north_m", "east_m")
    lines = enumerate(_lines(path), 1)
    rows = {n: re.findall(r"-?\d+\.?\d*", line) for n, line in lines if MARK.search(line[:1000])}
    table = _table(path, {name: column for column, name in enumerate(names, 1)}, rows)
    second, week, north_mm, east_mm, down_mm, y, x, z, north_m, east_m = map(table.numbers, names)
    has_fix = (week > 0) & ((x != 0) | (y != 0))  # a missed mark has a week of -522
    x, y, _ = WGS84.fwd(x, y, np.degrees(np.arctan2(east_mm, north_mm)), np.hypot(east_mm, north_mm) / 1000)
    time_s = _utc_s(GPS_EPOCH_S + week * WEEK_S + second)
    track = _fixes(time_s, y, x, z - down_mm / 1000, north_m, east_m).take(has_fix)
    return _at_shutters(checked_track(path, [track]))


def read_solution(path: Path) -> PoseTable:
    """RTKLIB's .pos, which Emlid Studio writes too. One with "event" in its name lists only the shutters."""
    lines = _lines(path)
    header = SOLUTION_HEADER.search("\n".join(line for line in lines if line.startswith("%")))
    if not header or header[2] != "latitude(" or "latitude(deg)" not in header.string:
        raise InputError(
            path, "its positions are not in degrees: set RTKLIB's solution format to Lat/Lon/Height, ddd.ddd"
        )
    names = ("day", "time", "y", "x", "z", "quality", "satellites", "north_m", "east_m")
    rows = {
        n: re.split(r"[\s,;]+", line.strip())
        for n, line in enumerate(lines, 1)
        if line.lstrip()[:1].isdigit()
    }
    # A line that a power cut ended may have lost digits.
    rows = {n: cells for n, cells in rows.items() if len(cells) > names.index("quality")}
    table = _table(path, {name: column for column, name in enumerate(names)}, rows)
    moments = [f"{day} {time}" for day, time in zip(table.texts("day"), table.texts("time"), strict=True)]
    time_s = np.array(table.parsed("time", moments, _solution_time_s))
    time_s = {"GPST": _utc_s(time_s), "UTC": time_s, "JST": time_s - JST_S}[header[1]]
    place = table.numbers("y", -90, 90), table.numbers("x", -180, 180), table.numbers("z")
    track = _fixes(time_s, *place, table.numbers("north_m"), table.numbers("east_m"))
    track = checked_track(path, [track.take(table.numbers("quality") > 0)])
    return _at_shutters(track) if "event" in path.stem.casefold() else PoseTable.of(track)


def _solution_time_s(text: str, mark: str) -> float:
    """From a date and a time, or a GPS week and its second."""
    week, second = text.split(" ")
    if week.isdecimal():
        return GPS_EPOCH_S + int(week) * WEEK_S + parse_number(second, ".")
    return parse_time(text.replace("/", "-"))[0]


def _utc_s(gps_s: Floats) -> Floats:
    utc_s: Floats = gps_s - LEAD_BEFORE_LEAPS_S - np.searchsorted(LEAPS_S, gps_s)
    return utc_s


def _fixes(time_s: Floats, y: Floats, x: Floats, z: Floats, north_m: Floats, east_m: Floats) -> Track:
    """The last two are standard errors."""
    accuracy_m = np.hypot(north_m, east_m) / np.sqrt(2)
    accuracy_m[accuracy_m == 0] = np.nan
    return Track.from_columns(time_s, True, latitude=y, longitude=x, altitude_m=z, accuracy_m=accuracy_m)


def _at_shutters(track: Track) -> PoseTable:
    return replace(PoseTable.of(track), shutters_s=tuple(track.time_s.tolist()), only_shutters=True)


def _lines(path: Path) -> list[str]:
    data = path.read_bytes()
    lines = data.decode(encoding_of(path, data)).removeprefix("\ufeff").splitlines()
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(path, f"line {number}: longer than {MAX_LINE_CHARACTERS:,} characters")
    return lines


def _table(path: Path, columns: dict[str, int], rows: dict[int, list[str]]) -> Table:
    """`rows` are keyed by their lines' numbers, and may be short."""
    width = max(columns.values()) + 1
    padded = [cells + [""] * (width - len(cells)) for cells in rows.values()]
    mark = decimal_mark(padded, [columns["x"], columns["y"]], certain=False) or "."
    return Table(path, columns, mark, padded, list(rows))
