"""`treescout draw`: marks a log's trees on the pictures that it was made from.

Where there are none, as for an orthomosaic or a merged log, they are marked on the log's own mosaic.
"""

import re
import sqlite3
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.detect import DRAWN_SIDE_PX, annotated_jpeg
from edge.errors import InputError
from edge.files.atomic import free_name, refuse_occupied, writes_to
from edge.geometry.geodesy import offsets_m
from edge.log.database import reading
from edge.log.lost_frames import read_losses
from edge.log.marks import FrameMarks, MarkedTrees, read_marked_trees
from edge.log.mosaic import LogMosaic, whole_mosaic
from edge.log.observations import Record, Survey
from edge.log.summary import Progress
from edge.sources.finding import PictureFinder, recording_place
from edge.sources.media import DRAWN_MARKER
from edge.threads import map_in_order

SHEET_M, SHEET_PX = 200.0, 1600  # of the mosaic, enlarged so that the marks do not hide the crowns
NARROWEST_PX = 16  # a sheet with less of the mosaic is only its edge
LONGEST_NAME = 60  # characters, which fit any file system however many bytes each takes
NAMED_HEALTHS = ("damaged", "dead")
FONT, ID_SCALE, CAPTION_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45, 0.8


@dataclass
class Drawn:
    """What `draw` wrote."""

    out: Path
    pictures: list[Path] = field(default_factory=list)
    trees: int = 0
    """How many of the log's trees are marked on one picture or more."""
    faults: list[str] = field(default_factory=list)
    """Pictures that were not found or could not be read."""


class _Sheet(NamedTuple):
    """A drawing that is yet to be made."""

    name: str
    image: Image | Callable[[], Image]
    """A photo is decoded by the thread that draws it."""
    trees: MarkedTrees
    xyxy: Floats
    """In shares of the picture's width and height."""
    caption: str = ""


def draw_log(log: Path, out: Path, source: Path | None, progress: Progress) -> Drawn:
    refuse_occupied(out)
    drawn, marked = Drawn(out), set[str]()
    with reading(log) as database:
        database.execute("BEGIN")  # one state of it, even if a unit is still writing
        (total,) = database.execute("SELECT count(*) FROM frames WHERE spaced IS NOT 0").fetchone()
        with closing(map_in_order(_rendered, _sheets(log, database, source, drawn.faults))) as results:
            for done, (sheet, jpeg) in enumerate(results, 1):
                if isinstance(jpeg, InputError):
                    drawn.faults.append(str(jpeg))
                else:
                    drawn.pictures.append(_saved(out, sheet.name, jpeg, first=not drawn.pictures))
                    marked.update(sheet.trees.tree_id)
                progress(done, max(total, done))
    drawn.trees, drawn.faults = len(marked), list(dict.fromkeys(drawn.faults))
    if not drawn.pictures:
        cause = drawn.faults[0] if drawn.faults else "it has no pictures of its own and no mosaic"
        raise InputError(log, f"nothing to draw on: {cause}")
    return drawn


def _sheets(
    log: Path, database: sqlite3.Connection, source: Path | None, faults: list[str]
) -> Generator[_Sheet, None, None]:
    """The mosaic stands in if a survey's pictures are nowhere, unless the user said where they are."""
    record, finder, wants_map = Record(database), PictureFinder(), False
    trees = read_marked_trees(database)
    names = dict(database.execute("SELECT key, source FROM surveys"))
    if source:
        finder.search(source)
    with closing(finder):
        for survey in record.surveys():
            frames = {
                n: each for n, each in record.posed_frames(survey).items() if each.keyframe and each.camera
            }
            if frames and not source and (place := recording_place(log, names[survey.key], survey)):
                with suppress(InputError):  # which leaves its frames missing
                    finder.search(place)
            found = {number: frame for number, frame in frames.items() if finder.has(frame)}
            if len(found) < len(frames):
                faults.append(_missing(names[survey.key], survey, source, len(found), len(frames)))
            if not found:
                wants_map |= not (source and frames)
                continue
            marks = FrameMarks(database, survey, trees)
            lost = {each.name: f"Lost: {each.cause}" for each in read_losses(database, [survey.key]).lost}
            for number, frame in found.items():
                try:
                    image = finder.image(frame, DRAWN_SIDE_PX)
                except InputError as error:
                    faults.append(str(error))
                else:
                    assert frame.camera
                    own, size = marks.of(number), (frame.camera.width, frame.camera.height)
                    caption = lost.get(frame.name, "")
                    yield _Sheet(frame.name, image, trees[own.tree], own.xyxy / (size * 2), caption)
    if wants_map:
        with whole_mosaic(database) as mosaic:
            yield from _map_sheets(trees, mosaic)


def _missing(name: str, survey: Survey, source: Path | None, found: int, frames: int) -> str:
    if survey.details.get("live") and not source:
        return f"{name} was a live survey. If it ran with --keep-frames, give that folder as --source"
    where = f"are not in {source}" if source else "are no longer there. Give their place as --source"
    return f"{frames - found:,} of the {frames:,} frames of {name} {where}"


def _map_sheets(trees: MarkedTrees, mosaic: LogMosaic) -> Iterator[_Sheet]:
    """Squares of the mosaic with north at the top, named by their row and column."""
    if not mosaic:
        return
    origin = tuple(mosaic.corners[0, 0])

    def on_plane(positions: Floats) -> Floats:
        """In sheets, right and down."""
        return offsets_m(origin, positions.reshape(-1, 2)) * (1, -1) / SHEET_M

    corners = on_plane(mosaic.corners).reshape(-1, 4, 2)
    first = corners.min((0, 1))
    corners, centres = corners - first, on_plane(trees.positions) - first
    radii = trees.crown_m[:, None] / 2 / SHEET_M
    for row, column in np.unique(corners.reshape(-1, 2)[:, ::-1].astype(int), axis=0).tolist():
        picture = mosaic.colours((corners - (column, row)) * SHEET_PX, (SHEET_PX, SHEET_PX))
        left, top, width, height = cv2.boundingRect(np.ascontiguousarray(picture[..., 3]))
        if min(width, height) < NARROWEST_PX:
            continue
        own = (centres - (column, row)) * SHEET_PX - (left, top)
        shown = ((own >= 0) & (own < (width, height))).all(1)
        xyxy = np.hstack([own - radii * SHEET_PX, own + radii * SHEET_PX])[shown] / ((width, height) * 2)
        image = np.ascontiguousarray(picture[top : top + height, left : left + width, :3])
        yield _Sheet(f"map-{row + 1:02}-{column + 1:02}", image, trees[shown], xyxy)


def _rendered(sheet: _Sheet) -> tuple[_Sheet, bytes | InputError]:
    try:
        image = sheet.image() if callable(sheet.image) else sheet.image
    except InputError as error:
        return sheet, error
    rows, columns, _ = image.shape
    xyxy = sheet.xyxy * ((columns, rows) * 2)
    for tree_id, health, (left, top, _, _) in zip(
        sheet.trees.tree_id, sheet.trees.health, xyxy.tolist(), strict=True
    ):
        if health in NAMED_HEALTHS:
            _write(image, tree_id, left, top - 2, ID_SCALE)
    if sheet.caption:
        _write(image, sheet.caption, 0, 0, CAPTION_SCALE)
    return sheet, annotated_jpeg(image, xyxy, sheet.trees.health.tolist())


def _write(image: Image, text: str, left: float, bottom: float, scale: float) -> None:
    """White on black, and moved into the picture if it would leave it."""
    (width, height), below = cv2.getTextSize(text, FONT, scale, 1)
    x, y = max(min(round(left), image.shape[1] - width), 0), max(round(bottom), height + 2 * below)
    cv2.rectangle(image, (x, y - height - 2 * below), (x + width, y), (0, 0, 0), cv2.FILLED)
    cv2.putText(image, text, (x, y - below), FONT, scale, (255, 255, 255), 1, cv2.LINE_AA)


def _saved(out: Path, name: str, jpeg: bytes, first: bool) -> Path:
    """A log may come from anywhere, so its frames' names are never taken as paths."""
    if timed := re.fullmatch(r"(.*?)(?:\.\w+)?@(\d+\.\d+)", name):
        stem = f"{timed[1]}-{timed[2]:0>8}s"  # padded, so that the files sort by time
    else:
        stem = re.sub(r"\.\w+$", "", name)
    stem = re.sub(r"[^\w.-]+", "-", stem)[-LONGEST_NAME:].lstrip(".-")
    with writes_to(out):
        if first:
            out.mkdir(parents=True, exist_ok=True)
            (out / DRAWN_MARKER).touch()
        path = free_name(out / f"{stem}-trees.jpg")
        path.write_bytes(jpeg)
    return path
