"""An orthomosaic as a source of frames.

Each window is read, searched and rated in one go, several at once. The log then gets it as a few rectangles
that leave out the ground with no data and that outside --area, so that it knows which ground was searched.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from datetime import datetime, time, timezone
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import shapely

from edge.arrays import Floats, Image, Ints, Mask
from edge.errors import InputError
from edge.files.fingerprint import key_of, sampled_key
from edge.files.rasters import tiles_of
from edge.geometry.geodesy import offsets_m
from edge.geometry.map_window import ORTHOMOSAIC, MapWindow
from edge.geometry.pose import Pose, View
from edge.inference.detections import Sightings
from edge.inference.predictor import Predictor
from edge.inference.scaling import MAX_ENLARGEMENT, SHARP_FACTOR, resized
from edge.inference.usability import picture_fault
from edge.log.summary import ALREADY_LOGGED, NO_DATA, UNREADABLE, Skipped
from edge.log.tiles import Patch, TileGrid
from edge.log.writer import LoggedFrames, RatedFrame
from edge.mapping.sensors import SURE_SCORE
from edge.reconstruction.mosaic import PIXELS
from edge.reconstruction.scene import MosaicTile
from edge.reconstruction.surface import CELLS, TILE_M
from edge.settings import Settings
from edge.sources.frame import SearchedWindow, SourceInfo
from edge.sources.orthomosaic import Mosaic, Window, plan_windows, unmarked_border
from edge.threads import map_in_order

CAMERA_OPTIONS = ("telemetry", "camera", "terrain", "pitch", "facing", "fov")
NOON = time(12, tzinfo=timezone.utc)  # which is on the same day nearly everywhere
SHARP_ENOUGH = 0.7  # of the detail that crops ask for: a quicker overview with this much will do
CELL_PX = 32  # at the detector's scale: the log says to about 4 m which ground was searched
JUDGED_PX = 256  # a narrower part may be one shadow or one roof
# Pixels that are read at once. Neighbours then decode their shared margin once, and a striped file, which
# decodes its whole width for any part of it, is gone through a few times and not once for each window.
TILED_READ_PX, STRIPED_READ_PX = 12_000_000, 40_000_000
PATCH_DETAIL = 1.2  # a window keeps this many pixels to one of a tile's, since warping blurs a little
NO_SURFACE = np.full((CELLS, CELLS), np.nan, np.float32)


class Area:
    """The polygons of --area, in the mosaic's pixels."""

    def __init__(self, path: Path, mosaic: Mosaic) -> None:
        from edge.files.gis import read_area  # loads a second GDAL, which most runs do not need

        self._shape = shapely.transform(read_area(path, mosaic.crs), mosaic.pixels)
        if not self.reaches(np.array([0, 0, *mosaic.size])):
            raise InputError(path, f"lies outside {mosaic.path.name}: check its coordinate system")
        self.key = shapely.get_coordinates(shapely.normalize(self._shape)).round().tobytes()

    def reaches(self, bounds: Floats) -> bool:
        return bool(shapely.intersects(self._shape, shapely.box(*bounds)))

    def holds(self, pixels: Floats) -> Mask:
        copy = shapely.from_wkb(shapely.to_wkb(self._shape))  # threads may not share a prepared shape
        return shapely.intersects_xy(copy, pixels[:, 0], pixels[:, 1])


class MosaicSource:
    """A `FrameSource` whose items are the mosaic's windows."""

    view: View = "aerial"
    detects = True
    queue_length = 4  # the threads that search are already a few rows of windows ahead

    def __init__(self, path: Path, settings: Settings) -> None:
        for option in CAMERA_OPTIONS:
            if getattr(settings, option) is not None:
                raise InputError(path, f"is an orthomosaic, for which --{option} means nothing: leave it out")
        self._mosaic = Mosaic(path, settings.bands, settings.crs)
        self._notes = [] if settings.bands else self._mosaic.checked_colours()
        day = settings.date or self._mosaic.tagged_date
        self._time_s = datetime.combine(day, NOON).timestamp() if day else None
        if not settings.date:
            known = (
                f"its tags date it {day}. If it was flown on another day"
                if day
                else "it has no date. To rank it among other surveys and tell its season"
            )
            self._notes.append(f"{path}: {known}, give --date")
        self._area = Area(settings.area, self._mosaic) if settings.area else None
        place = self._mosaic.map_from_pixel.tobytes()  # a world file can move the picture without changing it
        files = [sampled_key(each).encode() for each in (path, *tiles_of(path))]
        self._key = key_of([*files, place, self._area.key if self._area else b""])
        latitude, longitude = self._mosaic.positions(np.array([self._mosaic.size]) / 2)[0].tolist()
        self._grid = TileGrid((latitude, longitude))
        self._centre = Pose(latitude, longitude, self._time_s)
        self.outside = Skipped("outside --area", 0)
        """The windows that are left unread, which is known once it has started."""

    def start(self, predictor: Predictor) -> AbstractContextManager[SourceInfo]:
        mosaic, gsd_m = self._mosaic, predictor.spec.gsd_m
        assert gsd_m is not None
        if mosaic.pixel_m.min() > MAX_ENLARGEMENT * gsd_m * 1.05:
            needed = f"the model needs {MAX_ENLARGEMENT * gsd_m:.2g} m or finer"
            raise InputError(mosaic.path, f"its pixels are {mosaic.pixel_m.min():.2g} m wide, and {needed}")
        self._shrink = mosaic.shrink_for(gsd_m / SHARP_FACTOR / SHARP_ENOUGH)
        windows = plan_windows(mosaic.size, mosaic.pixel_m, predictor.spec, self._shrink)
        self._windows = [each for each in windows if not self._area or self._area.reaches(each.own)]
        self.outside = Skipped(self.outside.reason, len(windows) - len(self._windows))
        return nullcontext(
            SourceInfo(self._key, mosaic.path, ORTHOMOSAIC, total=len(self._windows), notes=self._notes)
        )

    def frames(
        self, predictor: Predictor, logged: LoggedFrames
    ) -> Generator[SearchedWindow | Skipped, None, None]:
        due = [window for window in self._windows if not logged(self._frame_key(window, 0))]
        if len(due) < len(self._windows):
            yield Skipped(ALREADY_LOGGED, len(self._windows) - len(due))
        with closing(map_in_order(partial(self._search_row, predictor), self._rows(due))) as rows:
            for row in rows:
                yield from row

    def _frame_key(self, window: Window, rectangle: int) -> str:
        return key_of([f"{self._key} {window.name} {rectangle}".encode()])

    def _rows(self, windows: Iterable[Window]) -> Generator[list[Window], None, None]:
        """Groups windows that lie side by side, and can be read together."""
        most_px = (STRIPED_READ_PX if self._mosaic.striped else TILED_READ_PX) * self._shrink**2
        row: list[Window] = []
        for window in windows:
            left, top, right, bottom = window.bounds
            if row:
                beside = top == row[0].bounds[1] and left <= row[-1].bounds[2]
                if not beside or (right - row[0].bounds[0]) * (bottom - top) > most_px:
                    yield row
                    row = []
            row.append(window)
        if row:
            yield row

    def _search_row(self, predictor: Predictor, row: list[Window]) -> list[SearchedWindow | Skipped]:
        left, top, _, bottom = row[0].bounds
        try:
            image, known = self._mosaic.read((left, top, row[-1].bounds[2], bottom), self._shrink)
        except InputError as error:
            if len(row) > 1:  # one by one, so that only the damaged windows are lost
                return [self._search_row(predictor, [window])[0] for window in row]
            return [Skipped(UNREADABLE, fault=f"{error} (pixels {row[0].name})")]
        results: list[SearchedWindow | Skipped] = []
        for window in row:
            columns = slice(*((edge - left) // self._shrink for edge in window.bounds[::2]))
            results.append(self._search(predictor, window, image[:, columns], known[:, columns]))
        return results

    def _search(
        self, predictor: Predictor, window: Window, sharp: Image, known: Mask
    ) -> SearchedWindow | Skipped:
        """Gives a frame for each rectangle of the window's searched ground."""
        if not known.any():
            return Skipped(NO_DATA)
        scaled, known = _scaled_window(sharp, known, window, predictor.spec.pad_value)
        if not known.any():
            return Skipped(NO_DATA)
        found = predictor.detect(scaled, window.scaled, most=None)
        assert found.xyxy is not None
        centres = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2
        # No other view will confirm a doubtful box.
        kept = (found.score >= SURE_SCORE) & self._is_searched(window, known, centres)
        fault = _window_fault(scaled, known)
        rater = predictor.unrated() if fault else predictor
        votes, photos = rater.rate(sharp, window.scaled, found, kept, self._centre)
        pixels = window.to_source(centres)
        pixel_m = self._mosaic.metres_a_pixel(np.array(window.bounds[:2]))
        sizes_m = (found.xyxy[:, 2:] - found.xyxy[:, :2]) * window.step * pixel_m

        grid = _CellGrid(window)
        middles = (grid.middles() - window.bounds[:2]) / window.step
        searched = self._is_searched(window, known, middles).reshape(grid.shape[::-1])
        cells = grid.cells(pixels)
        searched[cells[kept, 1], cells[kept, 0]] = True  # so that every tree lies in a rectangle

        parts = []
        for number, (left, top, right, bottom) in enumerate(rectangles(searched)):
            corners = grid.pixels(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))
            key = self._frame_key(window, number)
            name = "{:.0f},{:.0f} to {:.0f},{:.0f}".format(*corners[::2].ravel())
            frame = MapWindow.from_corners(key, name, self._mosaic.positions(corners), self._time_s)
            frame = replace(frame, fault=fault)
            rows = np.flatnonzero(kept & ((cells >= (left, top)) & (cells < (right, bottom))).all(1))
            xyxy = frame.boxes(self._mosaic.positions(pixels[rows]), sizes_m[rows])
            own_photos = {index: photos[row] for index, row in enumerate(rows.tolist())}
            parts.append(RatedFrame(frame, Sightings(found.score[rows], votes[rows], xyxy), own_photos))
        if not parts:
            return Skipped(NO_DATA)
        corners = self._mosaic.positions(np.array(window.bounds)[[[0, 1], [2, 1], [2, 3], [0, 3]]])
        return SearchedWindow(parts, list(_patches(scaled, known, corners, self._grid)))

    def _is_searched(self, window: Window, known: Mask, points: Floats) -> Mask:
        """Which points of the scaled window have data, are the window's own, and lie in the area."""
        x, y = points.astype(int).clip(0, np.array(window.scaled) - 1).T
        pixels = window.to_source(points)
        searched: Mask = known[y, x] & window.owns(pixels)
        return searched & self._area.holds(pixels) if self._area else searched


def _scaled_window(sharp: Image, known: Mask, window: Window, pad_value: int) -> tuple[Image, Mask]:
    """The picture at the detector's scale, and where it has data. The rest is the detector's own padding."""
    scaled = resized(sharp, window.scaled)
    known = cv2.resize(known.view(np.uint8), window.scaled, interpolation=cv2.INTER_NEAREST_EXACT) > 0
    if (border := unmarked_border(scaled)) is not None:
        known &= ~border
    if not known.all():
        scaled = scaled.copy()  # it may be `sharp` itself
        scaled[~known] = pad_value
    return scaled, known


def _window_fault(scaled: Image, known: Mask) -> str | None:
    """Such as cloud. Judged on the largest rectangle that has data, unless that is too small to say."""
    whole = cv2.erode(known.view(np.uint8), np.ones((CELL_PX, CELL_PX)), anchor=(0, 0))[::CELL_PX, ::CELL_PX]
    boxes = np.array([(0, 0, 0, 0), *rectangles(whole > 0)]) * CELL_PX
    left, top, right, bottom = boxes[(boxes[:, 2:] - boxes[:, :2]).prod(1).argmax()]
    part = scaled[top:bottom, left:right]
    return picture_fault(part) if min(part.shape[:2]) >= JUDGED_PX else None


def _patches(image: Image, known: Mask, corners: Floats, grid: TileGrid) -> Iterator[Patch]:
    """A window's picture on the log's tiles. `corners` are positions, clockwise from its top left."""
    on_grid = offsets_m(grid.origin, corners) * (1, -1) / TILE_M * PIXELS
    sides = np.linalg.norm(on_grid[[1, 3]] - on_grid[0], axis=1)
    width, height = np.minimum(np.ceil(sides * PATCH_DETAIL), image.shape[1::-1]).astype(int).tolist()
    image = resized(image, (width, height))
    merit = cv2.inRange(resized(known.view(np.uint8) * np.uint8(255), (width, height)), 255, 255)
    left, top = np.floor(on_grid.min(0) / PIXELS).astype(int).tolist()
    right, bottom = np.ceil(on_grid.max(0) / PIXELS).astype(int).tolist()
    own = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32) - 0.5
    for x, y in product(range(left, right), range(top, bottom)):
        in_tile = on_grid - np.array([x, y]) * PIXELS - 0.5
        matrix, size = cv2.getPerspectiveTransform(own, in_tile.astype(np.float32)), (PIXELS, PIXELS)
        shown = cv2.warpPerspective(merit, matrix, size, flags=cv2.INTER_NEAREST)
        if shown.any():
            colours = cv2.warpPerspective(image, matrix, size, borderMode=cv2.BORDER_REPLICATE)
            yield Patch(grid, x, -y - 1, MosaicTile(colours, shown, NO_SURFACE))


class _CellGrid:
    """Equal cells of about `CELL_PX` over a window's own part. Pixels are the mosaic's."""

    def __init__(self, window: Window) -> None:
        self._corner, extent = window.own[:2], window.own[2:] - window.own[:2]
        self.shape: Ints = np.ceil(extent / window.step / CELL_PX).astype(int)
        """Columns and rows."""
        self._cell = extent / self.shape

    def middles(self) -> Floats:
        """Of all cells, row by row."""
        return self.pixels(np.indices(self.shape.tolist()).T.reshape(-1, 2) + 0.5)

    def pixels(self, cells: Floats) -> Floats:
        pixels: Floats = self._corner + cells * self._cell
        return pixels

    def cells(self, pixels: Floats) -> Ints:
        cells: Ints = ((pixels - self._corner) / self._cell).astype(int).clip(0, self.shape - 1)
        return cells


def rectangles(cells: Mask) -> list[tuple[int, int, int, int]]:
    """Left, top, right and bottom of a few rectangles that hold just the true cells."""
    tops: dict[tuple[int, int], int] = {}  # of the rectangles that are still growing, by left and right
    done = []
    for row, line in enumerate(np.pad(cells, ((0, 1), (1, 1)))):
        runs = [(left, right) for left, right in np.flatnonzero(np.diff(line)).reshape(-1, 2).tolist()]
        done += [(left, top, right, row) for (left, right), top in tops.items() if (left, right) not in runs]
        tops = {run: tops.get(run, row) for run in runs}
    return done
