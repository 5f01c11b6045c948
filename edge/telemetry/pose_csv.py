"""The Pose CSV: one position a row, with a time or the name of a photo."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TextIO

import numpy as np

from edge.errors import InputError
from edge.files.cells import EARLIEST_DATE_S, ISO_EXAMPLE, LATEST_DATE_S, guarded, parse_time, unguarded
from edge.files.tables import Headings, Table, stream_table
from edge.telemetry.track import NoPositionError, PoseTable, Track

RANGES = {
    "latitude": (-90, 90),
    "longitude": (-180, 360),
    "altitude": (-20_000, 20_000),
    "height": (-20_000, 20_000),
    "yaw": (-720, 720),
    "pitch": (-180, 180),
    "roll": (-360, 360),
    "accuracy": (0, 100_000),
}
DECIMALS = (8, 8, 3, 3, 4, 4, 4, 3)  # written for each of those: a millimetre, and finer than any gimbal
POSE_COLUMNS: Headings = {
    "date": ("date",),
    "time": ("time", "timestamp", "datetime"),
    "altitude": ("altitude", "alt", "gpsaltitude", "zaltitude", "ellipsoidalheight"),
    "height": ("height",),
    "yaw": ("yaw", "heading"),
    "pitch": ("pitch",),
    "roll": ("roll",),
    "accuracy": ("accuracy", "horizontalaccuracy", "accuracyhorizontal"),
}
IMAGE_COLUMN: Headings = {
    "image": ("image", "file", "filename", "photo", "imagename", "photoname", "sourcefile")
}
NAME_COLUMNS: Headings = {"name": ("name",), "label": ("label",)}  # of a photo, or of anything else
# Flight logs have these beside the airframe's angles, and beside a count of milliseconds since take-off.
FLIGHT_COLUMNS: Headings = {
    "datetime": ("datetime",),
    **{f"gimbal_{angle}": (f"gimbal{angle}", f"gimbal{angle}degree") for angle in ("yaw", "pitch", "roll")},
}
PHOTO_NAME = re.compile(r"\.(jpe?g|png|tiff?|webp|bmp|hei[cf]|hif|avif|dng)$", re.IGNORECASE)
PLAIN_CLOCK = re.compile(r"utc|local|text|iso8601|[-/:tzymdhsf]*")  # as against GPS time, or UTC+2
SPREADSHEET_DAYS = (36_526, 73_050)  # this century, as a spreadsheet counts dates


def read_pose_csv(path: Path) -> PoseTable:
    tracks, images, faults = [], list[str](), list[str]()
    for table in stream_table(path, {**POSE_COLUMNS, **IMAGE_COLUMN, **NAME_COLUMNS, **FLIGHT_COLUMNS}):
        table = _with_best_columns(table)
        if not {"time", "image"} & table.columns.keys():
            raise InputError(path, "no time or image column, so its positions cannot be given to frames")
        tracks.append(parse_poses(table))
        images += map(unguarded, table.texts("image"))
        faults += table.faults
    return PoseTable(checked_track(path, tracks), images, faults=tuple(faults))


def _with_best_columns(table: Table) -> Table:
    """Lets NAME_COLUMNS and FLIGHT_COLUMNS stand in for the usual ones."""
    has = table.columns.keys()
    better: dict[str, str] = {}
    for name in [name for name in NAME_COLUMNS if name in has and "image" not in has]:
        if _names_photos(table, name) or "time" not in has:
            better.setdefault("image", name)
    if {"time", "datetime"} <= has and table.scale("time") < 1:
        better["time"] = "datetime"
    if "gimbal_pitch" in has:
        better |= {angle: f"gimbal_{angle}" for angle in ("yaw", "pitch", "roll") if f"gimbal_{angle}" in has}
    columns = table.columns | {name: table.columns[other] for name, other in better.items()}
    units = table.units | {name: table.units[other] for name, other in better.items()}
    return replace(table, columns=columns, units=units)


def _names_photos(table: Table, column: str) -> bool:
    return bool(PHOTO_NAME.search(table.texts(column)[0]))


def is_pose_csv(path: Path) -> bool:
    """Judged by its header, since Sightings CSVs and lists of trees have positions too."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        return False
    wanted = {
        "time": POSE_COLUMNS["time"],
        **IMAGE_COLUMN,
        **NAME_COLUMNS,
        "left": ("left", "xmin"),
        "bearing": ("bearing",),
    }
    try:
        table = next(stream_table(path, wanted), None)
    except (InputError, OSError):
        return False
    if table is None or {"left", "bearing"} & table.columns.keys():
        return False
    return bool({"time", "image"} & table.columns.keys()) or any(
        _names_photos(table, each) for each in NAME_COLUMNS
    )


def parse_poses(table: Table) -> Track:
    """From the POSE_COLUMNS of some rows."""
    texts = table.texts("time")
    if "date" in table.columns:
        for row, day in enumerate(table.texts("date")):
            if 0 < texts[row].find(":") < 3:  # a time of day alone
                texts[row] = f"{day} {texts[row]}"
    spelt = ":" in "".join(texts[:1])  # its heading's brackets then hold a format or a zone
    if spelt and not PLAIN_CLOCK.fullmatch(table.units.get("time", "")):
        raise InputError(
            table.path, f"its times are in {table.units['time'][:40]!r}: write them like {ISO_EXAMPLE}"
        )
    if spelt or table.scale("time") == 1:
        times = table.parsed("time", texts, parse_time)
    else:
        times = [(count, count >= EARLIEST_DATE_S) for count in table.numbers("time", -math.inf, math.inf)]
    columns = {name: table.numbers(name, *limits) for name, limits in RANGES.items()}
    columns["longitude"][columns["longitude"] > 180] -= 360
    columns["accuracy"][columns["accuracy"] == 0] = np.nan  # how receivers say that they do not know
    utc = all(zoned or math.isnan(seconds) for seconds, zoned in times)
    utc = utc or (spelt and table.units.get("time") == "utc")
    return Track.from_rows(np.column_stack([[seconds for seconds, _ in times], *columns.values()]), utc)


def checked_track(path: Path, parts: Sequence[Track]) -> Track:
    """Chains the parts of one file. Refuses a file with no position, or whose times count days."""
    if not any(part.placed.any() for part in parts):
        raise NoPositionError(path, "no row has a position")
    track = Track.chained(parts)
    times = track.time_s[np.isfinite(track.time_s)]
    if len(times) > 1 and SPREADSHEET_DAYS[0] < times[0] < SPREADSHEET_DAYS[1] and 0 < np.ptp(times) < 1:
        cause = f"time {times[0]} looks like a spreadsheet's count of days"
        raise InputError(path, f"{cause}: format the column like {ISO_EXAMPLE}")
    return track


def write_pose_csv(table: PoseTable, file: TextIO) -> None:
    """Rows with no position are left out."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["time", *RANGES, "image"])
    for row, placed, image in zip(table.track.rows, table.track.placed, table.images, strict=True):
        if placed:
            time_s, *values = row.tolist()
            numbers = map(_number_text, values, DECIMALS)
            writer.writerow([_time_text(time_s, table.track.utc), *numbers, guarded(image)])


def _number_text(value: float, decimals: int) -> str:
    if not math.isfinite(value):
        return ""
    text = f"{value:.{decimals}f}".rstrip("0").rstrip(".")
    return "0" if text == "-0" else text


def _time_text(time_s: float, utc: bool) -> str:
    """ISO 8601 for a date, and plain seconds for a time that counts from the start of a recording."""
    if not EARLIEST_DATE_S <= abs(time_s) < LATEST_DATE_S:
        return _number_text(time_s, 3)
    when = datetime(1970, 1, 1) + timedelta(milliseconds=round(time_s * 1000))
    return when.isoformat(timespec="milliseconds") + ("+00:00" if utc else "")
