"""Reads an orthomosaic of any size: where its pixels lie, which have data, and its windows for a detector."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import pairwise, product
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import cv2
import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from edge.arrays import Floats, Image, Mask
from edge.errors import InputError
from edge.files.rasters import is_georeferenced, open_geotiff
from edge.geometry.geodesy import WGS84
from edge.inference.detector import Tiling, spans
from edge.inference.model_folder import DetectorSpec
from edge.inference.scaling import Size
from edge.sources import bands
from edge.sources.media import JPEG_END, JPEG_START, MAP_SUFFIXES, sibling, world_placed
from edge.wording import counted

if TYPE_CHECKING:  # every run asks `is_mosaic`, and only one with a TIFF should wait for GDAL to load
    from rasterio.io import DatasetReader

# Tags for the day of the flight, the likeliest first. The last is often the day of the stitching.
DATE_TAGS = (
    re.compile(r"acqui[rs]|capture|flight|date_?time_?original"),
    re.compile(r"(tifftag_|exif_)?date(time)?$"),
)
EARLIEST_YEAR = 2001  # an earlier date is that of a clock that was never set
JPEG_SHRINKS = (2, 4, 8)  # a JPEG decoder gives these for less work than the whole
PIECE_ROWS = (64, 512)  # of the result, read at once: the blocks' own height, within these limits
# A grid of patches shows how bright the file is. A road or a few plots need a finer grid to be hit at all.
GRIDS, SAMPLE_PX, ENOUGH_PATCHES = (8, 32, 128), 64, 8
COLOUR_GRIDS = (5, 20)  # its colours are told from fewer, and need not be told at all
WHITE_PERCENTILE = 99.9  # of a file with more than 8 bits: what is brighter is glare
BORDER_NOISE = 4  # levels by which JPEG moves a flat border
BORDER_SQUARE_PX = 16  # a border must hold such a square: shadows and glare are seldom as flat for as far

SEE_THROUGH_SHARE = 0.5  # an alpha band is opaque nearly wherever it is not clear

Bounds: TypeAlias = tuple[int, int, int, int]
"""Left, top, right and bottom, in the file's pixels."""
_Piece: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
"""Top and bottom, then left and right, as rasterio takes them."""


def is_mosaic(path: Path) -> bool:
    """Whether it is a raster that is placed on a map. Any other TIFF, JPEG or PNG is a photo."""
    if not path.is_file():
        return False
    suffix = path.suffix.lower()
    may_be = suffix in (".tif", ".tiff") or bool(world_placed([path]))
    return suffix in MAP_SUFFIXES or (may_be and is_georeferenced(path))


def why_no_picture(path: Path, crs: str | None) -> str | None:
    """Tells the height models and index maps that a stitcher leaves beside its orthomosaic.

    None for an orthomosaic, and for a file with any other fault, which its survey then reports.
    """
    with suppress(InputError, OSError):
        if is_georeferenced(path):
            with open_geotiff(path) as raster:
                if raster.count < len(bands.COLOURS):
                    return "has one value for each pixel, such as a height or NDVI"
            return bands.RAMP if Mosaic(path, crs=crs).is_colour_ramp() else None
    return None


class Mosaic:
    """A raster in colour, placed on a map. It may be read from several threads at once.

    `shrink` is always a whole factor by which a part is read coarser than it is stored.
    """

    def __init__(self, path: Path, rgb_bands: Sequence[int] | None = None, crs: str | None = None) -> None:
        """`rgb_bands` and `crs` override what the file says."""
        from rasterio.enums import ColorInterp, Compression, MaskFlags

        self.path = path
        path.stat()  # a missing file is reported as missing
        if not is_georeferenced(path):
            raise InputError(path, "not a georeferenced picture: export the orthomosaic as a GeoTIFF")
        with open_geotiff(path) as raster:
            self.crs = _coordinate_system(path, raster, crs)
            self.size: Size = raster.width, raster.height
            self.map_from_pixel = np.reshape(raster.transform[:6], (2, 3))
            self.tagged_date = _tagged_date(raster.tags() | raster.tags(ns="IMAGERY"))
            self._nodata = raster.nodata
            if raster.nodata is not None and raster.nodata.is_integer() and "int" in raster.dtypes[0]:
                self._nodata = int(raster.nodata)  # a float would slow comparing
            meanings = raster.colorinterp  # GDAL's own mask overlooks an alpha band beside a no-data value
            self._alpha = [meanings.index(ColorInterp.alpha) + 1] if ColorInterp.alpha in meanings else []
            self._samples: dict[tuple[int, ...], list[Floats]] = {}
            self._turned = False
            self.rgb_bands = self._chosen_bands(raster, rgb_bands)
            self._bands = self.rgb_bands + self._alpha
            flags = raster.mask_flag_enums[self._bands[0] - 1]
            self._masked = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
            jpeg = JPEG_SHRINKS if raster.compression is Compression.jpeg else ()
            self._overviews = [1, *(raster.overviews(1) or jpeg)]
            self._block = raster.block_shapes[0]
            self.striped: bool = self._block[1] >= raster.width
            plain = self._bands == [1, 2, 3] and self._nodata is None and self._block[0] <= PIECE_ROWS[1]
            self._jpeg_tables = _jpeg_tables(raster) if plain and not self.striped else None
            self._gain = 1.0 if raster.dtypes[0] == "uint8" else 255 / self._white(raster)
        try:
            self._to_degrees = Transformer.from_crs(self.crs, "EPSG:4326", always_xy=True)
        except ProjError as error:
            cause = f"its coordinate system, {self.crs.name}, is not tied to the earth"
            raise InputError(path, cause) from error
        self.pixel_m = self.metres_a_pixel(np.array(self.size) / 2)
        """Across and down, at the middle. Map units may be degrees, feet or Mercator's stretched metres."""
        if not (np.isfinite(self.pixel_m) & (self.pixel_m > 0)).all():
            raise InputError(path, f"lies nowhere in {self.crs.name}: check its coordinate system")

    def is_colour_ramp(self) -> bool:
        with open_geotiff(self.path) as raster:
            patches = self._colour_samples(raster, self.rgb_bands)
            return raster.dtypes[0] == "uint8" and bands.is_colour_ramp(patches, self.path.stem)

    def checked_colours(self) -> list[str]:
        """Raises an InputError unless it is a picture in natural colour. Returns notes for the user."""
        if self.is_colour_ramp():
            raise InputError(self.path, f"{bands.RAMP}: give the orthomosaic itself. {bands.OR_INSIST}")
        with open_geotiff(self.path) as raster:
            colours = bands.Colours.of(self._colour_samples(raster, self.rgb_bands))
        if colours.false:
            cause = "is in false colour, with infrared in place of a colour: export it as an RGB picture"
            raise InputError(self.path, f"{cause}. {bands.OR_INSIST}")
        if colours.warmth < -bands.CLEARLY_WARM:
            return [f"{self.path} is bluer than land is. If blue is its first band, give --bands 3,2,1"]
        if self._turned:
            return [f"{self.path}: by its colours, blue is its first band. --bands overrides that"]
        return []

    def positions(self, pixels: Floats) -> Floats:
        """The latitude and longitude of each row of x and y in the file's pixels."""
        x, y = (pixels @ self.map_from_pixel[:, :2].T + self.map_from_pixel[:, 2]).T.tolist()
        longitude, latitude = self._to_degrees.transform(x, y)
        return np.column_stack([latitude, longitude])

    def pixels(self, map_xy: Floats) -> Floats:
        """The pixel of each row of x and y in the file's own coordinate system."""
        pixels: Floats = (map_xy - self.map_from_pixel[:, 2]) @ np.linalg.inv(self.map_from_pixel[:, :2]).T
        return pixels

    def metres_a_pixel(self, pixel: Floats) -> Floats:
        """Across and down, measured on the ellipsoid at this pixel."""
        latitude, longitude = self.positions(pixel + np.array([[100, 0], [0, 0], [0, 100]])).T
        return np.divide(WGS84.line_lengths(longitude, latitude), 100)  # type: ignore[no-any-return]

    def shrink_for(self, coarsest_m: float) -> int:
        """The whole factor that is quickest to read, of those that keep pixels no coarser than this."""
        most = max(int(coarsest_m / self.pixel_m.max()), 1)
        overview = max(factor for factor in self._overviews if factor <= most)
        return int(most // overview * overview)

    def read(self, bounds: Bounds, shrink: int) -> tuple[Image, Mask]:
        """The picture, and where the file says that it has data. Bounds are multiples of `shrink`."""
        left, top, right, bottom = (edge // shrink for edge in bounds)
        image = np.empty((bottom - top, right - left, 3), np.uint8)
        known = np.empty(image.shape[:2], bool)
        rows = _cut(top, bottom, int(np.clip(self._block[0], *PIECE_ROWS)))
        with open_geotiff(self.path) as raster:
            for (y0, y1), (x0, x1) in product(rows, _cut(left, right, self._block[1])):
                place = np.s_[y0 - top : y1 - top, x0 - left : x1 - left]
                window = (y0 * shrink, y1 * shrink), (x0 * shrink, x1 * shrink)
                image[place], known[place] = self._piece(raster, window, shrink)
        return image, known

    def _piece(self, raster: "DatasetReader", window: _Piece, shrink: int) -> tuple[Image, Mask]:
        """GDAL picks the overview, and OpenCV does the rest, many times faster than it would."""
        overview = max(factor for factor in self._overviews if shrink % factor == 0)
        height, width = ((stop - start) // overview for start, stop in window)
        if shrink == 1 and (image := self._from_jpeg_tile(raster, window)) is not None:
            if self._masked:
                return image, raster.read_masks(1, window=window) > 0
            return image, np.ones((height, width), bool)
        stored = raster.read(self._bands, window=window, out_shape=(len(self._bands), height, width))
        rest = shrink // overview
        middles = np.s_[..., rest // 2 :: rest, rest // 2 :: rest]
        known = self._has_data(stored[middles])
        if self._masked:
            known &= raster.read_masks(1, window=window, out_shape=(height, width))[middles] > 0
        if stored.dtype != np.uint8:
            lit = np.fmax(stored[:3], np.float32(0))  # which also clears NaN
            stored = (lit.clip(max=255 / self._gain) * self._gain).round().astype(np.uint8)
        image = cv2.merge(list(stored[2::-1]))
        if rest > 1:
            image = cv2.resize(image, known.shape[::-1], interpolation=cv2.INTER_AREA)
        return image, known

    def _from_jpeg_tile(self, raster: "DatasetReader", window: _Piece) -> Image | None:
        """OpenCV decodes one in half of GDAL's time. None leaves anything unusual, or damage, to GDAL."""
        if not self._jpeg_tables:
            return None
        (top, bottom), (left, right) = window
        (row, y), (column, x) = divmod(top, self._block[0]), divmod(left, self._block[1])
        start, length = (
            int(raster.get_tag_item(f"BLOCK_{what}_{column}_{row}", "TIFF", bidx=1) or 0)
            for what in ("OFFSET", "SIZE")
        )
        if y + bottom - top > self._block[0] or length > 3 * self._block[0] * self._block[1]:
            return None
        with suppress(OSError, cv2.error), self.path.open("rb") as file:
            file.seek(start)
            if (jpeg := file.read(length)).endswith(JPEG_END):
                whole = np.frombuffer(self._jpeg_tables + jpeg.removeprefix(JPEG_START), np.uint8)
                tile = cv2.imdecode(whole, cv2.IMREAD_COLOR)
                if tile is not None and tile.shape[:2] == self._block:
                    return tile[y : y + bottom - top, x : x + right - left]
        return None

    def _has_data(self, stored: Floats) -> Mask:
        """A deep shadow may have the no-data value in one colour, but not in all."""
        known: Mask = stored[3] > 0 if len(stored) > 3 else np.ones(stored.shape[1:], bool)
        if self._nodata is not None:
            known &= (stored[:3] != self._nodata).any(0)
        if stored.dtype.kind == "f":
            known &= np.isfinite(stored[0])
        return known

    def _white(self, raster: "DatasetReader") -> float:
        """The value to show as white, sampled from the picture.

        Cameras fill 10 to 16 bits, and reflectance a part of 0 to 1, so the data type does not say.
        """
        values = [self._ground(patch) for patch in self._patches(raster, self._bands, GRIDS)]
        lit = np.concatenate([np.zeros(0), *values])
        white = float(np.percentile(lit, WHITE_PERCENTILE)) if len(lit) else 255.0
        return 255.0 if 127 < white < 255 else white

    def _ground(self, patch: Floats) -> Floats:
        """The values that show something: not no-data, nor a border of one flat grey that nothing marks."""
        colours: Floats = patch[:3, self._has_data(patch)]
        blank: Mask = (colours == colours.max(initial=0)).all(0)
        return np.extract((colours > 0) & ~blank, colours)

    def _patches(self, raster: "DatasetReader", numbers: list[int], grids: Sequence[int]) -> list[Floats]:
        """Those that show ground, of the coarsest grid that has enough. Damage is left for the search."""
        from rasterio.errors import RasterioIOError

        for across in grids:
            starts = (
                np.unique(np.linspace(0, max(side - SAMPLE_PX, 0), across, dtype=int))
                for side in self.size[::-1]
            )
            patches = []
            for top, left in product(*starts):
                with suppress(RasterioIOError):
                    patch = raster.read(numbers, window=((top, top + SAMPLE_PX), (left, left + SAMPLE_PX)))
                    if len(self._ground(patch)):
                        patches.append(patch)
            if len(patches) >= ENOUGH_PATCHES:
                break
        return patches

    def _colour_samples(self, raster: "DatasetReader", rgb_bands: list[int]) -> list[Floats]:
        """Patches as `bands` takes them, with the alpha band, if there is one, kept in `_samples`."""
        if tuple(rgb_bands) not in self._samples:
            self._samples[tuple(rgb_bands)] = self._patches(raster, rgb_bands + self._alpha, COLOUR_GRIDS)
        patches = []
        for patch in self._samples[tuple(rgb_bands)]:
            border = (patch[:3] == patch[:3].max()).all(0) | (patch[:3] <= 0).all(0)
            patches.append(np.where(self._has_data(patch) & ~border, patch[:3], np.nan))
        return [patch for patch in patches if np.isfinite(patch).any()]

    def _chosen_bands(self, raster: "DatasetReader", given: Sequence[int] | None) -> list[int]:
        """Red, green and blue: as given, or by the bands' names, stated meanings or colours."""
        has = f"has {counted(raster.count, 'band')}"
        if given:
            if max(given) > raster.count:
                raise InputError(self.path, f"{has}, so --bands cannot name band {max(given)}")
            return list(given)
        named = bands.named_bands(raster)
        if raster.count < len(bands.COLOURS) or (named and not all(named)):
            raise InputError(
                self.path, f"{has}, and none named red, green and blue: export it as an RGB picture"
            )
        if named:
            return named
        meanings = [each.name for each in raster.colorinterp]
        meant = [meanings.index(colour) + 1 for colour in bands.COLOURS if colour in meanings]
        # Unless it is told otherwise, GDAL marks any four bands of 8 bits as red, green, blue and alpha.
        if len(meant) == len(bands.COLOURS) and (meant != [1, 2, 3] or not self._has_more_light(raster)):
            return meant
        count = raster.count - 1 if self._alpha and not self._has_more_light(raster) else raster.count
        if len(meant) == len(bands.COLOURS):
            count = 4  # with four bands, `guessed_bands` keeps the stated order unless it is clearly wrong
        if guessed := bands.guessed_bands(self._colour_samples(raster, [1, 2, 3]), count):
            self._turned = guessed != [1, 2, 3]
            return guessed
        raise InputError(self.path, f"{has} with no names, whose colours do not tell: {bands.ASK_BANDS}")

    def _has_more_light(self, raster: "DatasetReader") -> bool:
        """Whether there is a band beyond the third that is not an alpha band, even if it is marked as one."""
        if raster.count != 4 or not self._alpha:
            return bool(raster.count > 3 + len(self._alpha))
        self._colour_samples(raster, [1, 2, 3])
        alpha = np.concatenate([np.zeros(0), *(patch[3].ravel() for patch in self._samples[1, 2, 3])])
        return bool(
            ((alpha > 0) & (alpha < alpha.max(initial=0))).sum() > SEE_THROUGH_SHARE * (alpha > 0).sum()
        )


def _jpeg_tables(raster: "DatasetReader") -> bytes | None:
    """How every tile begins, if they are ordinary colour JPEGs in a TIFF."""
    if (
        raster.driver != "GTiff"
        or raster.profile.get("photometric") != "ycbcr"
        or raster.dtypes[0] != "uint8"
    ):
        return None
    return bytes.fromhex(raster.get_tag_item("JPEGTABLES", "TIFF", bidx=1) or "").removesuffix(JPEG_END)


def _coordinate_system(path: Path, raster: "DatasetReader", given: str | None) -> CRS:
    """GDAL reads a world file, but not the .prj beside it."""
    if raster.transform.is_degenerate:
        raise InputError(path, "its pixels have no size on the map: check its world file")
    if given:
        from edge.files.gis import parse_crs  # loads a second GDAL, which most runs do not need

        return parse_crs(given).to_2d()
    if raster.crs:
        return CRS.from_wkt(raster.crs.to_wkt()).to_2d()
    if not (prj := sibling(path, ".prj")):
        raise InputError(path, "names no coordinate system: give it as --crs, such as --crs EPSG:32633")
    try:
        return CRS.from_user_input(prj.read_text("utf-8-sig", "replace").strip()).to_2d()
    except ProjError as error:
        raise InputError(prj, "is not a coordinate system that can be read: give one as --crs") from error


def _tagged_date(tags: dict[str, str]) -> date | None:
    for pattern in DATE_TAGS:
        for key, text in tags.items():
            found = pattern.search(key.casefold()) and re.match(r"\s*(\d{4})[-:/]?(\d\d)[-:/]?(\d\d)", text)
            if found and EARLIEST_YEAR <= int(found[1]) < 2100:
                with suppress(ValueError):
                    return date(*map(int, found.groups()))
    return None


def _cut(start: int, stop: int, step: int) -> list[tuple[int, int]]:
    """Cuts a range at multiples of the step, so that no block is decoded for two pieces."""
    return list(pairwise([start, *range(start - start % step + step, stop, step), stop]))


def unmarked_border(image: Image) -> Mask | None:
    """The flat black or white that stitchers leave around a mosaic, often without marking it as no-data.

    It must reach the picture's edge. None if there is none, which is found quickly.
    """
    rim = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    border = None
    for low, high in (0, BORDER_NOISE), (255 - BORDER_NOISE, 255):
        if ((rim >= low) & (rim <= high)).all(1).sum() < BORDER_SQUARE_PX:
            continue
        flat = cv2.inRange(image, np.full(3, low), np.full(3, high))
        flat = cv2.morphologyEx(flat, cv2.MORPH_OPEN, np.ones((BORDER_SQUARE_PX + 1,) * 2, np.uint8))
        framed = np.pad(flat, 1, constant_values=255)
        cv2.floodFill(framed, None, (0, 0), (1,))
        reached = framed[1:-1, 1:-1] == 1
        border = reached if border is None else border | reached
    return border if border is not None and border.any() else None


@dataclass(frozen=True)
class Window:
    """The part of a large picture that the detector sees in one pass."""

    bounds: Bounds
    own: Floats
    """The bounds of the part whose trees it answers for. Neighbours share a narrow strip."""
    scaled: Size
    """Its size at the detector's scale."""

    @property
    def name(self) -> str:
        return "{},{} to {},{}".format(*self.bounds)

    @property
    def step(self) -> Floats:
        """The picture's pixels to one of the detector's, across and down."""
        step: Floats = np.subtract(self.bounds[2:], self.bounds[:2]) / self.scaled
        return step

    def to_source(self, points: Floats) -> Floats:
        """From the detector's pixels to the picture's."""
        pixels: Floats = self.bounds[:2] + points * self.step
        return pixels

    def owns(self, pixels: Floats) -> Mask:
        """For rows of x and y in the picture's pixels."""
        return np.asarray(((self.own[:2] <= pixels) & (pixels < self.own[2:])).all(1))


def plan_windows(size: Size, pixel_m: Floats, spec: DetectorSpec, shrink: int = 1) -> list[Window]:
    """Overlapping windows that cover a picture, row by row. Their bounds are multiples of `shrink`."""
    columns, rows = (_divided(size[axis], pixel_m[axis], spec, shrink) for axis in (0, 1))
    return [
        Window((left, top, right, bottom), np.ravel([own_x, own_y], "F"), (width, height))
        for (top, bottom, own_y, height), (left, right, own_x, width) in product(rows, columns)
    ]


def _divided(
    length: int, pixel_m: float, spec: DetectorSpec, shrink: int
) -> list[tuple[int, int, Floats, int]]:
    """Along one axis: each window's start and stop, those of its own part, and its scaled length."""
    assert spec.gsd_m is not None
    shrunk = length // shrink
    if not shrunk:
        return []
    scaled = max(round(shrunk * shrink * pixel_m / spec.gsd_m), 1)
    parts = []
    for span in spans(scaled, Tiling(spec.size_multiple_px, spec.pad_value, spec.nms_iou)):
        start, stop = (round(edge * shrunk / scaled) * shrink for edge in (span.start, span.stop))
        own = np.clip([span.own_start, span.own_stop], 0, scaled) * shrunk * shrink / scaled
        parts.append((start, stop, own, span.stop - span.start))
    return parts
