"""A log's own pictures, where they can still be found, and photos of a place where somebody put a tree."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
from pyproj import Transformer

from edge.arrays import Floats, Image
from edge.errors import InputError
from edge.geometry.geodesy import offsets_m
from edge.geometry.map_window import ORTHOMOSAIC
from edge.geometry.pose import PosedFrame
from edge.inference.photos import MARGIN, WIDE_PX, Photo, cut_photo
from edge.log.marks import FrameMarks, Trees
from edge.log.mosaic import LogMosaic
from edge.log.observations import Record, Survey, numbers_of
from edge.log.photos import MOST_VIEWS
from edge.sources.finding import PictureFinder, recording_place
from edge.sources.orthomosaic import Mosaic

NEAREST_FRAMES = 8  # that are tried for a view of a place. Oblique ones show other ground
PICTURE_PX = 3000  # across a decoded frame: a crown then has about as many pixels as a photo keeps


class Originals:
    """Finding a flight's pictures reads each one's header, so keep one of these. It is for one thread."""

    def __init__(self, log: Path) -> None:
        self._log, self.finder = log, PictureFinder()

    def place(self, database: sqlite3.Connection, survey: Survey) -> Path | None:
        (name,) = database.execute("SELECT source FROM surveys WHERE key = ?", (survey.key,)).fetchone()
        return recording_place(self._log, name, survey)

    def orthomosaic(self, database: sqlite3.Connection, survey: Survey) -> Mosaic | None:
        settings = survey.details.get("settings", {})
        if survey.sensor == ORTHOMOSAIC and (path := self.place(database, survey)):
            with suppress(InputError):
                return Mosaic(path, settings.get("bands"), settings.get("crs"))
        return None

    def has(self, database: sqlite3.Connection, survey: Survey, frame: PosedFrame) -> bool:
        if not self.finder.has(frame) and (path := self.place(database, survey)):
            with suppress(InputError):
                self.finder.search(path)
        return self.finder.has(frame)

    def image(self, frame: PosedFrame, side_px: int) -> Image:
        image = self.finder.image(frame, side_px)
        return image() if callable(image) else image

    def photos(self, database: sqlite3.Connection, position: Floats, crown_m: float) -> list[Photo]:
        """Views of a crown at a latitude and longitude, from the latest survey whose pictures show it."""
        for survey in reversed(Record(database).surveys()):
            with suppress(InputError):  # a damaged picture
                if mosaic := self.orthomosaic(database, survey):
                    photos = _in_orthomosaic(mosaic, position, crown_m)
                else:
                    photos = list(islice(self._in_frames(database, survey, position, crown_m), MOST_VIEWS))
                if photos:
                    return photos
        return []

    def _in_frames(
        self, database: sqlite3.Connection, survey: Survey, position: Floats, crown_m: float
    ) -> Iterator[Photo]:
        query = """SELECT frame, solved.latitude, solved.longitude
            FROM solved_poses AS solved JOIN frames USING (frame) WHERE survey = ? AND tied"""
        cameras = numbers_of(database.execute(query, (survey.number,)))
        nearest = np.argsort(np.hypot(*offsets_m(tuple(position), cameras[:, 1:]).T))[:NEAREST_FRAMES]
        nameless = np.array([""], object)
        tree = Trees(nameless, nameless, np.array([-1]), position[None], np.array([crown_m]))
        marks = FrameMarks(database, survey, tree)
        for number in cameras[nearest, 0].astype(int).tolist():
            (frame,) = Record(database).posed_frames(survey, (number, number)).values()
            for xyxy in marks.projected(number).xyxy:
                assert frame.camera
                shares = xyxy / ((frame.camera.width, frame.camera.height) * 2)
                if shares.min() > 0 and shares.max() < 1 and self.has(database, survey, frame):
                    image = self.image(frame, PICTURE_PX)
                    yield cut_photo(image, shares * (image.shape[1::-1] * 2), "aerial")


def pixels_in(mosaic: Mosaic, positions: Floats) -> Floats:
    """The x and y of each row of latitude and longitude."""
    to_map = Transformer.from_crs("EPSG:4326", mosaic.crs, always_xy=True)
    return mosaic.pixels(np.column_stack(to_map.transform(*positions.T[::-1].tolist())))


def _in_orthomosaic(mosaic: Mosaic, position: Floats, crown_m: float) -> list[Photo]:
    shrink = mosaic.shrink_for(crown_m / WIDE_PX)
    centre, radius = pixels_in(mosaic, position[None])[0] / shrink, crown_m / 2 / mosaic.pixel_m / shrink
    last = np.array(mosaic.size) // shrink
    if not ((centre >= 0) & (centre < last)).all():
        return []
    first, end = np.array([centre - 4 * radius - 1, centre + 4 * radius + 1]).clip(0, last).astype(int)
    left, top, right, bottom = (np.r_[first, end] * shrink).tolist()
    image, known = mosaic.read((left, top, right, bottom), shrink)
    x, y = centre = centre - first
    return (
        [cut_photo(image, np.r_[centre - radius, centre + radius], "aerial")] if known[int(y), int(x)] else []
    )


def mosaic_photos(database: sqlite3.Connection, position: Floats, crown_m: float) -> list[Photo]:
    """A view from the log's own mosaic, which is coarser than the pictures. None where it shows nothing."""
    latitude, longitude = position.tolist()
    picture = LogMosaic(database).around(latitude, longitude, crown_m * (1 + 2 * MARGIN), WIDE_PX)
    if not picture[WIDE_PX // 2, WIDE_PX // 2, 3]:
        return []
    xyxy = WIDE_PX * (0.5 + np.array([-0.5, -0.5, 0.5, 0.5]) / (1 + 2 * MARGIN))
    return [cut_photo(np.ascontiguousarray(picture[..., :3]), xyxy, "aerial")]
