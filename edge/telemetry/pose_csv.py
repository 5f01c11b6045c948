"""The Pose CSV: a position a row, with a time or the name of a photo."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TextIO

import numpy as np

from edge.arrays import Bytes, Floats
from edge.errors import InputError
from edge.telemetry import cells
from edge.telemetry.table import Block, read_table
from edge.telemetry.track import NoPositionError, Track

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
POSE_COLUMNS = ("date", "time", *RANGES)
DECIMALS = (8, 8, 3, 3, 4, 4, 4, 3)  # a millimetre, and finer than any gimbal
WRITTEN_ROWS = 16_384  # at a time
SPREADSHEET_DAYS = (36_526, 73_050)  # this century, as a spreadsheet counts dates
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class PoseTable:
    track: Track
    images: list[str]
    """For each row; empty where it names none."""
    angles: Literal["camera", "heading", "airframe"] = "camera"
    """Whose they are. A vehicle's lack the camera's direction, and an airframe's its tilt too."""
    aims: Track | None = None
    """The angles, where they were logged at other moments than the positions."""
    clock_repeats_s: float | None = None
    """Its times may be wrong by whole multiples of this."""
    filming_s: tuple[tuple[float, float], ...] = ()
    """When it says that each video started and stopped."""
    faults: tuple[str, ...] = ()

    @classmethod
    def of(cls, track: Track) -> "PoseTable":
        return cls(track, [""] * len(track))


def read_pose_csv(path: Path) -> PoseTable:
    tracks, images, faults = [], [], list[str]()
    for block in read_table(path, (*POSE_COLUMNS, "image")):
        if not {"time", "image"} & block.columns.keys():
            raise InputError(path, "no time or image column, so its positions cannot be given to frames")
        tracks.append(block_poses(block))
        images += [_unguarded(name.strip()) for name in block.texts("image")]
        faults += block.faults
    return PoseTable(joined(path, tracks), images, faults=tuple(faults))


def is_pose_csv(path: Path) -> bool:
    """By its header. Sightings and lists of trees have positions too."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        return False
    try:
        block = next(read_table(path, ("time", "image", "left", "bearing")), None)
    except (InputError, OSError):
        return False
    columns = block.columns.keys() if block else set()
    return bool({"time", "image"} & columns) and not {"left", "bearing"} & columns


def block_poses(block: Block) -> Track:
    """The pose columns of some rows."""
    texts = block.texts("time")
    if "date" in block.columns:
        days = block.texts("date")
        texts = [f"{d} {t}" if 0 < t.find(":") < 3 else t for d, t in zip(days, texts, strict=True)]
    moments = block.parsed("time", texts, cells.moment)
    columns = {name: block.numbers(name, *limits) for name, limits in RANGES.items()}
    columns["longitude"][columns["longitude"] > 180] -= 360
    columns["accuracy"][columns["accuracy"] == 0] = np.nan  # how receivers say that they do not know
    utc = all(zoned or math.isnan(seconds) for seconds, zoned in moments)
    return Track.from_rows(np.column_stack([[seconds for seconds, _ in moments], *columns.values()]), utc)


def joined(path: Path, tracks: Sequence[Track]) -> Track:
    """One file's blocks as one track, which has at least one position."""
    if not any(track.placed.any() for track in tracks):
        raise NoPositionError(path, "no row has a position")
    track = Track.chained(tracks)
    times = track.time_s[np.isfinite(track.time_s)]
    if len(times) > 1 and SPREADSHEET_DAYS[0] < times[0] < SPREADSHEET_DAYS[1] and 0 < np.ptp(times) < 1:
        cause = f"time {times[0]} looks like a spreadsheet's count of days"
        raise InputError(path, f"{cause}: format the column like {cells.ISO_EXAMPLE}")
    return track


def write_pose_csv(table: PoseTable, file: TextIO) -> None:
    """Rows with no position are left out. NumPy spells the numbers, ten times as fast as Python would."""
    file.write(f"time,{','.join(RANGES)},image\n")
    placed = np.flatnonzero(table.track.placed)
    for start in range(0, len(placed), WRITTEN_ROWS):
        rows = placed[start : start + WRITTEN_ROWS]
        time_s, *values = table.track.take(rows).rows.T
        columns = _time_text(time_s, table.track.utc), *map(_number_text, values, DECIMALS)
        parts = [part for column in columns for part in (column, _repeated(b",", len(rows)))]
        lines = np.vstack([*parts, _repeated(b"%s\n", len(rows))]).T.tobytes().translate(None, b"\0")
        images = map(table.images.__getitem__, rows.tolist())
        file.write(lines.decode() % tuple(name and _quoted(guarded(name)) for name in images))


def guarded(text: str) -> str:
    """A cell that a spreadsheet shows as text, rather than running it as a formula."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def _unguarded(cell: str) -> str:
    return cell[1:] if guarded(cell[1:]) == cell != "" else cell


def _quoted(cell: str) -> str:
    return '"{}"'.format(cell.replace('"', '""')) if re.search('[,"\r\n]', cell) else cell


def _repeated(text: bytes, count: int) -> Bytes:
    """Like each `_text` below, a column of characters for each value, in which a zero stands for none."""
    return np.broadcast_to(np.frombuffer(text, np.uint8)[:, None], (len(text), count))


def _number_text(values: Floats, decimals: int) -> Bytes:
    known = np.abs(values) < 10.0 ** (18 - decimals)  # the digits of 64 bits
    if not known.any():
        return _repeated(b"", len(values))
    whole = rest = np.rint(np.where(known, np.abs(values), 0) * 10**decimals).astype(np.int64)
    backwards, begun = [], np.zeros(len(values), bool)
    for place in range(-decimals, len(str(whole.max() // 10**decimals))):
        higher = rest // 10
        digit = (rest - 10 * higher).astype(np.uint8)
        if place == 0:
            backwards.append(begun * np.uint8(ord(".")))
        begun |= digit > 0
        backwards.append((digit + ord("0")) * (begun if place < 0 else rest > 0 if place else known))
        rest = higher
    return np.array([((values < 0) & (whole > 0)) * np.uint8(ord("-")), *reversed(backwards)])


def _time_text(time_s: Floats, utc: bool) -> Bytes:
    dated = (np.abs(time_s) >= cells.EARLIEST_DATE_S) & (np.abs(time_s) < cells.LATEST_DATE_S)
    when = np.rint(np.where(dated, time_s, 0) * 1000).astype(np.int64).astype("datetime64[ms]")
    iso = when.astype("S23").view(np.uint8).reshape(len(when), -1).T
    dates = np.vstack([iso, _repeated(b"+00:00" * utc, len(when))]) * dated
    return np.vstack([dates, _number_text(np.where(dated, np.nan, time_s), 3)])
