"""A log's own pictures, where they can still be found, and views of a crown in them."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from pyproj import Transformer

from edge.arrays import Floats, Image
from edge.errors import InputError
from edge.geometry.geodesy import offsets_m
from edge.geometry.map_window import ORTHOMOSAIC
from edge.geometry.pose import PosedFrame
from edge.inference.photos import MARGIN, WIDE_PX, Photo, cut_photo
from edge.log.marks import FrameMarks, MarkedTrees
from edge.log.mosaic import LogMosaic
from edge.log.observations import Record, Survey, numbers_of
from edge.log.photos import TreePhoto
from edge.sources.finding import PictureFinder, recording_place
from edge.sources.orthomosaic import Mosaic

NEAREST_FRAMES = 8  # that are tried for a view of a place. Oblique ones show other ground
CROWN_PX = 450  # a picture is read no finer than gives a crown this width: its close-up then fills a screen
CLOSE_UP_MARGIN = 0.75  # of the crown's width, all round


class CrownView(NamedTuple):
    image: Image
    xyxy: Floats

    def photo(self) -> Photo:
        return cut_photo(self.image, self.xyxy, "aerial")

    def close_up(self) -> TreePhoto:
        """Sharper and wider than a log can afford to keep."""
        corners = self.xyxy.reshape(2, 2)
        margin = CLOSE_UP_MARGIN * np.ptp(corners, axis=0).max()
        first, end = (corners + np.array([[-margin], [margin]])).clip(0, self.image.shape[1::-1]).astype(int)
        jpeg = cv2.imencode(".jpg", self.image[first[1] : end[1], first[0] : end[0]])[1].tobytes()
        return TreePhoto(jpeg, tuple(((corners - first) / (end - first)).ravel().tolist()))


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

    def views(self, database: sqlite3.Connection, position: Floats, crown_m: float) -> Iterator[CrownView]:
        """Of a crown at a latitude and longitude, the best first, in the latest survey that shows it."""
        for survey in reversed(Record(database).surveys()):
            shown = False
            with suppress(InputError):  # a damaged picture
                if mosaic := self.orthomosaic(database, survey):
                    views = _in_orthomosaic(mosaic, position, crown_m)
                else:
                    views = self._in_frames(database, survey, position, crown_m)
                for view in views:
                    shown = True
                    yield view
            if shown:
                return

    def _in_frames(
        self, database: sqlite3.Connection, survey: Survey, position: Floats, crown_m: float
    ) -> Iterator[CrownView]:
        query = """SELECT frame, solved.latitude, solved.longitude
            FROM solved_poses AS solved JOIN frames USING (frame) WHERE survey = ? AND tied"""
        cameras = numbers_of(database.execute(query, (survey.number,)))
        nearest = np.argsort(np.hypot(*offsets_m(tuple(position), cameras[:, 1:]).T))[:NEAREST_FRAMES]
        nameless = np.array([""], object)
        tree = MarkedTrees(nameless, nameless, np.array([-1]), position[None], np.array([crown_m]))
        marks = FrameMarks(database, survey, tree)
        for number in cameras[nearest, 0].astype(int).tolist():
            for xyxy in marks.projected(number).xyxy:
                if view := self._in_frame(database, survey, number, xyxy, whole=True):
                    yield view

    def sighted(self, database: sqlite3.Connection, sighting: int) -> CrownView | None:
        """The picture of a flight's sighting. A street's is never shown, since it has people in it."""
        row = database.execute(
            """SELECT survey, frame, "left", top, "right", bottom FROM sightings JOIN frames USING (frame)
            JOIN surveys USING (survey) WHERE sighting = ? AND sensor = 'aerial'""",
            (sighting,),
        ).fetchone()
        if not row:
            return None
        survey = next(each for each in Record(database).surveys() if each.number == row[0])
        return self._in_frame(database, survey, row[1], np.array(row[2:], float), whole=False)

    def _in_frame(
        self, database: sqlite3.Connection, survey: Survey, number: int, xyxy: Floats, whole: bool
    ) -> CrownView | None:
        """`xyxy` is in the camera's pixels. With `whole`, it must not touch their edge."""
        (frame,) = Record(database).posed_frames(survey, (number, number)).values()
        if not (frame.camera and self.has(database, survey, frame)):
            return None
        shares = xyxy / ((frame.camera.width, frame.camera.height) * 2)
        if whole and (shares.min() <= 0 or shares.max() >= 1):
            return None
        image = self.image(frame, round(CROWN_PX / (shares[2] - shares[0])))
        return CrownView(image, shares * (image.shape[1::-1] * 2))


def pixels_in(mosaic: Mosaic, positions: Floats) -> Floats:
    """The x and y of each row of latitude and longitude."""
    to_map = Transformer.from_crs("EPSG:4326", mosaic.crs, always_xy=True)
    return mosaic.pixels(np.column_stack(to_map.transform(*positions.T[::-1].tolist())))


def _in_orthomosaic(mosaic: Mosaic, position: Floats, crown_m: float) -> Iterator[CrownView]:
    shrink = mosaic.shrink_for(crown_m / CROWN_PX)
    centre, radius = pixels_in(mosaic, position[None])[0] / shrink, crown_m / 2 / mosaic.pixel_m / shrink
    last, reach = np.array(mosaic.size) // shrink, (1 + 2 * CLOSE_UP_MARGIN) * radius + 2
    if ((centre >= 0) & (centre < last)).all():
        first, end = np.array([centre - reach, centre + reach]).clip(0, last).astype(int)
        left, top, right, bottom = (np.r_[first, end] * shrink).tolist()
        image, known = mosaic.read((left, top, right, bottom), shrink)
        x, y = centre = centre - first
        if known[int(y), int(x)]:
            yield CrownView(image, np.r_[centre - radius, centre + radius])


def mosaic_photos(database: sqlite3.Connection, position: Floats, crown_m: float) -> list[Photo]:
    """A view from the log's own mosaic, which is coarser than the pictures. Empty where it shows nothing."""
    latitude, longitude = position.tolist()
    picture = LogMosaic(database).around(latitude, longitude, crown_m * (1 + 2 * MARGIN), WIDE_PX)
    if not picture[WIDE_PX // 2, WIDE_PX // 2, 3]:
        return []
    xyxy = WIDE_PX * (0.5 + np.array([-0.5, -0.5, 0.5, 0.5]) / (1 + 2 * MARGIN))
    return [cut_photo(np.ascontiguousarray(picture[..., :3]), xyxy, "aerial")]
