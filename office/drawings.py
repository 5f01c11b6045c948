"""`treescout draw`: marks a log's trees on the pictures that it was made from.

The log keeps no whole pictures, so they are found again by their content. Where there are none to find, as
for an orthomosaic or a merged log, the trees are marked on the log's own mosaic.
"""

import os
import re
import sqlite3
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.detect import COLOURS, DRAWN_SIDE_PX, annotated_jpeg
from edge.errors import InputError
from edge.files.atomic import free_name, refuse_occupied, writes_to
from edge.files.fingerprint import opening_key
from edge.geometry.geodesy import offsets_m
from edge.geometry.pose import PosedFrame
from edge.inference.scaling import Size, scaled_size
from edge.log.database import reading
from edge.log.lost_frames import read_losses
from edge.log.mosaic import LogMosaic, whole_mosaic
from edge.log.observations import Record, Survey
from edge.log.summary import Progress
from edge.sources.card import find_recordings
from edge.sources.kept_frames import is_kept
from edge.sources.media import DRAWN_MARKER
from edge.sources.photos import ENOUGH, DecodedPhoto, PhotoHeader
from edge.telemetry.pose_csv import read_pose_csv
from edge.threads import map_in_order

if TYPE_CHECKING:  # the decoder is slow to load
    from edge.sources.video import Video

SHEET_M, SHEET_PX = 200.0, 1600  # of the mosaic, enlarged so that the marks do not hide the crowns
NARROWEST_PX = 16  # a sheet with less of the mosaic is only its edge
LONGEST_NAME = 60  # characters, which fit any file system however many bytes each takes
USUAL_CROWN_M = 4.0  # for a tree whose width is unknown
SAME_MOMENT_S = 0.002  # a kept frame's time is written to the millisecond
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


class _Marks(NamedTuple):
    tree_id: list[str]
    health: list[str]
    xyxy: Floats
    """In shares of the picture's width and height."""


class _Sheet(NamedTuple):
    """A drawing that is yet to be made."""

    name: str
    image: Image | Callable[[], Image]
    """A photo is decoded by the thread that draws it."""
    marks: _Marks
    caption: str = ""


def draw_log(log: Path, out: Path, source: Path | None, progress: Progress) -> Drawn:
    refuse_occupied(out)
    drawn, marked = Drawn(out), set[str]()
    with reading(log) as database:
        database.execute("BEGIN")  # one state of it, even if a unit is still writing
        database.execute(
            "CREATE TEMP TABLE marks (sighting INTEGER PRIMARY KEY, tree_id TEXT, health TEXT)"
        )  # `members` has no index by sighting
        database.execute(
            "INSERT OR IGNORE INTO marks SELECT sighting, tree_id, health FROM trees JOIN members USING (landmark)"
        )
        (total,) = database.execute("SELECT count(*) FROM frames WHERE spaced IS NOT 0").fetchone()
        with closing(map_in_order(_rendered, _sheets(log, database, source, drawn.faults))) as results:
            for done, (sheet, jpeg) in enumerate(results, 1):
                if isinstance(jpeg, InputError):
                    drawn.faults.append(str(jpeg))
                else:
                    drawn.pictures.append(_saved(out, sheet.name, jpeg, first=not drawn.pictures))
                    marked.update(sheet.marks.tree_id)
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
    record, finder, wants_map = Record(database), _Finder(), False
    names = dict(database.execute("SELECT key, source FROM surveys"))
    if source:
        finder.search(source)
    with closing(finder):
        for survey in record.surveys():
            frames = {n: each for n, each in record.posed_frames(survey).items() if each.keyframe and each.camera}
            if frames and not source and (place := _place(log, names[survey.key], survey)):
                with suppress(InputError):  # which leaves its frames missing
                    finder.search(place)
            found = {number: frame for number, frame in frames.items() if finder.has(frame)}
            if len(found) < len(frames):
                faults.append(_missing(names[survey.key], survey, source, len(found), len(frames)))
            wants_map |= not found and not (source and frames)
            lost = {each.name: f"Lost: {each.cause}" for each in read_losses(database, [survey.key]).lost}
            for number, frame in found.items():
                try:
                    image = finder.image(frame)
                except InputError as error:
                    faults.append(str(error))
                else:
                    yield _Sheet(frame.name, image, _boxes(database, number, frame), lost.get(frame.name, ""))
    if wants_map:
        with whole_mosaic(database) as mosaic:
            yield from _map_sheets(database, mosaic)


def _place(log: Path, name: str, survey: Survey) -> Path | None:
    """Where the recording was, or else the same name beside the log."""
    places = Path(survey.details.get("path") or name), log.parent / name, log.parent / Path(name).name
    return None if survey.details.get("live") else next(filter(os.path.exists, places), None)


def _missing(name: str, survey: Survey, source: Path | None, found: int, frames: int) -> str:
    if survey.details.get("live") and not source:
        return f"{name} was a live survey. If it ran with --keep-frames, give that folder as --source"
    where = f"are not in {source}" if source else "are no longer there. Give their place as --source"
    return f"{frames - found:,} of the {frames:,} frames of {name} {where}"


class _Finder:
    """Knows the photos and videos in some places by their keys. One video is open at a time."""

    def __init__(self) -> None:
        self._searched: set[Path] = set()
        self._photos: dict[str, PhotoHeader] = {}
        self._named: dict[str, PhotoHeader] = {}
        self._kept: list[tuple[str, Floats, Sequence[PhotoHeader | None]]] = []
        """For each folder of kept frames: its camera's name, and each row's time and photo."""
        self._videos: dict[str, Path] = {}
        self._video: Video | None = None

    def search(self, place: Path) -> None:
        if place in self._searched:
            return
        self._searched.add(place)
        for recording in find_recordings(place).recordings:
            named = {photo.path.name: photo for photo in recording.photos}
            self._photos |= {photo.key: photo for photo in recording.photos}
            self._named |= named
            if not recording.photos:
                self._videos |= {opening_key(path): path for path in recording.files}
            elif is_kept(recording.path):
                table = read_pose_csv(recording.path / "poses.csv")
                camera_name = recording.path.name.partition("-")[2]
                self._kept.append((camera_name, table.track.time_s, [*map(named.get, table.images)]))

    def has(self, frame: PosedFrame) -> bool:
        return frame.key.partition(":")[0] in self._videos or self._photo(frame) is not None

    def image(self, frame: PosedFrame) -> Image | Callable[[], Image]:
        """Of a frame that it has, no larger than fills a screen."""
        own = _size(frame)
        size = min(scaled_size(own, DRAWN_SIDE_PX / max(own)), own)
        if photo := self._photo(frame):
            return partial(_decoded, photo, size)
        from edge.sources.video import Video

        key, _, second = frame.key.partition(":")
        if self._video is None or self._video.path != self._videos[key]:
            self.close()
            self._video = Video(self._videos[key])
        apart_s = abs(self._video.times_s - float(second))
        if apart_s.min() > SAME_MOMENT_S:
            raise InputError(self._video.path, "is shorter than the video that was surveyed")
        return self._video.read(int(apart_s.argmin())).colour(size)

    def _photo(self, frame: PosedFrame) -> PhotoHeader | None:
        """A live frame's key is not from its content: it is known by its time, or a watched file's name."""
        key, _, count = frame.key.partition(":")
        if not count.isdecimal():
            return self._photos.get(key)
        for camera_name, times_s, photos in self._kept:
            apart_s = abs(times_s - (frame.pose.time_s or 0))
            if camera_name == frame.camera_name and apart_s.min() < SAME_MOMENT_S:
                return photos[apart_s.argmin()]
        photo = self._named.get(frame.name)
        return photo if photo and photo.size == _size(frame) else None

    def close(self) -> None:
        if self._video:
            self._video.release()


def _size(frame: PosedFrame) -> Size:
    assert frame.camera
    return frame.camera.width, frame.camera.height


def _decoded(photo: PhotoHeader, size: Size) -> Image:
    return DecodedPhoto(photo.path, photo.size, round(size[0] / ENOUGH)).colour(size)


def _boxes(database: sqlite3.Connection, number: int, frame: PosedFrame) -> _Marks:
    """The frame's sightings that are of trees, with each tree's health as the log now has it."""
    rows = database.execute(
        """SELECT tree_id, health, "left", top, "right", bottom FROM frames
        JOIN sightings ON sighting >= first_sighting AND sighting < first_sighting + sightings
        JOIN temp.marks USING (sighting) WHERE frames.frame = ?""",
        (number,),
    ).fetchall()
    xyxy = np.array([row[2:] for row in rows]).reshape(-1, 4) / (_size(frame) * 2)
    return _Marks([row[0] for row in rows], [row[1] for row in rows], xyxy)


def _map_sheets(database: sqlite3.Connection, mosaic: LogMosaic) -> Iterator[_Sheet]:
    """Squares of the mosaic with north at the top, named by their row and column."""
    if not mosaic:
        return
    query = "SELECT tree_id, health, latitude, longitude, coalesce(crown_m, ?) FROM trees"
    rows = database.execute(query, (USUAL_CROWN_M,)).fetchall()
    ids, healths = (np.array([row[column] for row in rows], object) for column in (0, 1))
    trees = np.array([row[2:] for row in rows]).reshape(-1, 3)
    origin = tuple(mosaic.corners[0, 0])

    def on_plane(positions: Floats) -> Floats:
        """In sheets, right and down."""
        return offsets_m(origin, positions.reshape(-1, 2)) * (1, -1) / SHEET_M

    corners = on_plane(mosaic.corners).reshape(-1, 4, 2)
    first = corners.min((0, 1))
    corners, centres, radii = corners - first, on_plane(trees[:, :2]) - first, trees[:, 2:] / 2 / SHEET_M
    for row, column in np.unique(corners.reshape(-1, 2)[:, ::-1].astype(int), axis=0).tolist():
        picture = mosaic.colours((corners - (column, row)) * SHEET_PX, (SHEET_PX, SHEET_PX))
        left, top, width, height = cv2.boundingRect(np.ascontiguousarray(picture[..., 3]))
        if min(width, height) < NARROWEST_PX:
            continue
        own = (centres - (column, row)) * SHEET_PX - (left, top)
        shown = ((own >= 0) & (own < (width, height))).all(1)
        xyxy = np.hstack([own - radii * SHEET_PX, own + radii * SHEET_PX])[shown] / ((width, height) * 2)
        image = np.ascontiguousarray(picture[top : top + height, left : left + width, :3])
        yield _Sheet(f"map-{row + 1:02}-{column + 1:02}", image, _Marks([*ids[shown]], [*healths[shown]], xyxy))


def _rendered(sheet: _Sheet) -> tuple[_Sheet, bytes | InputError]:
    try:
        image = sheet.image() if callable(sheet.image) else sheet.image
    except InputError as error:
        return sheet, error
    rows, columns, _ = image.shape
    xyxy = sheet.marks.xyxy * ((columns, rows) * 2)
    for tree_id, health, (left, top, _, _) in zip(*sheet.marks[:2], xyxy.tolist(), strict=True):
        if health in NAMED_HEALTHS:
            _write(image, tree_id, left, top, ID_SCALE, COLOURS[health])
    if sheet.caption:
        _write(image, sheet.caption, 0, 0, CAPTION_SCALE, COLOURS["unrated"])
    return sheet, annotated_jpeg(image, xyxy, sheet.marks.health)


def _write(image: Image, text: str, left: float, bottom: float, scale: float, colour: Sequence[int]) -> None:
    """On black, and moved into the picture if it would leave it."""
    (width, height), below = cv2.getTextSize(text, FONT, scale, 1)
    x, y = max(min(round(left), image.shape[1] - width), 0), max(round(bottom), height + 2 * below)
    cv2.rectangle(image, (x, y - height - 2 * below), (x + width, y), (0, 0, 0), cv2.FILLED)
    cv2.putText(image, text, (x, y - below), FONT, scale, colour, 1, cv2.LINE_AA)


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
