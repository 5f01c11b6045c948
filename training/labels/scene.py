"""Labels of any format, once read.

A `Scene` is one photo or mosaic with its trees and the ground that was labelled. Outside that ground, a tree
without a box does not count as background. A `Canvas` gives the scene's pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import geometry_mask
from rasterio.transform import Affine

from edge.arrays import Columns, Floats, Image, Mask
from edge.errors import InputError
from edge.files.gis import read_area
from edge.files.rasters import open_geotiff
from edge.geometry.geodesy import WGS84
from edge.inference.scaling import Size
from edge.sources.orthomosaic import Mosaic, is_mosaic, unmarked_border
from edge.telemetry.photo_tags import read_tags
from training.datasets import Description, read_picture
from training.labels.options import Ground, LabelOptions

Texts: TypeAlias = NDArray[Any]
UNNAMED = "tree"  # the class of labels that name none
RIM_POINTS = 48  # corners of the polygon that stands for a circle

CROWN_BUFFER_M = 0.5  # the bark-beetle paper's
GAP_M = 20.0  # whoever labelled the trees on both sides of a narrower gap would have seen one in it


@dataclass
class Trees(Columns):
    """A scene's trees as parallel arrays, in the pixels of the scene's own file."""

    xyxy: Floats
    """NaN for a point that has no box yet."""
    point: Floats
    """Where it stands: the point that was labelled, or its box's middle."""
    from_point: Mask
    name: Texts
    doubtful: Mask
    """True of a tree that is not to be learnt or scored, but is not background either."""
    site: Texts


def trees_of(
    xyxy: Floats, names: Sequence[str] | Texts, doubtful: Sequence[bool] | Mask | None = None
) -> Trees:
    """Trees from boxes, whose corners may come in either order. A box of no size is a point."""
    corners = np.sort(np.reshape(xyxy, (-1, 2, 2)).astype(float), axis=1)
    count, from_point = len(corners), (corners[:, 0] == corners[:, 1]).all(1)
    return Trees(
        xyxy=np.where(from_point[:, None], np.nan, corners.reshape(-1, 4)),
        point=corners.mean(1),
        from_point=from_point,
        name=np.array(names, object),
        doubtful=np.zeros(count, bool) if doubtful is None else np.array(doubtful, bool),
        site=np.full(count, "", object),
    )


def outlines(xyxy: Floats) -> NDArray[Any]:
    """The boxes as polygons."""
    return shapely.box(xyxy[:, 0], xyxy[:, 1], xyxy[:, 2], xyxy[:, 3])


def disc(longitude: float, latitude: float, radius_m: float) -> shapely.Polygon:
    """A circle on the ground, as a polygon in longitude and latitude."""
    x, y, radii = np.outer([longitude, latitude, radius_m], np.ones(RIM_POINTS))
    azimuths_deg = np.linspace(0, 360, RIM_POINTS, endpoint=False)
    return shapely.Polygon(np.column_stack(WGS84.fwd(x, y, azimuths_deg, radii)[:2]))


@dataclass
class Scene:
    """One photo or mosaic, and its labels."""

    name: str
    """As the labels name it."""
    path: Path | None
    """None if the picture was not found."""
    trees: Trees
    source: Path
    """The file or folder of labels."""
    gsd_m: float | None = None
    """As the labels state it."""
    ground: shapely.Geometry | None = None
    """The labelled ground, in pixels, where not all of it is."""
    ignore_path: Path | None = None
    """A YOLO folder's mask of the unlabelled ground."""
    mapped: bool = False
    """True if its labels came from a map with no plots, which does not say where labelling stopped."""
    site: str = ""
    split: str = ""
    """Train, val or test, if the labels came already split."""


@dataclass
class Labels:
    """All the scenes that were read."""

    scenes: list[Scene]
    class_names: list[str] = field(default_factory=list)
    """In their order, where the format has one."""
    description: Description = field(default_factory=Description)
    notes: list[str] = field(default_factory=list)
    """What was assumed or left out."""
    given_names: list[str] = field(default_factory=list)
    """The classes before `--rename`."""
    scratch: list[TemporaryDirectory[str]] = field(default_factory=list)
    """Folders of pictures that were written for the scenes. They last as long as the labels."""


class Canvas:
    """The pixels of a photo, or of a mosaic of any size. It keeps a decoded photo, so hold one at a time."""

    def __init__(self, scene: Scene) -> None:
        if scene.path is None:
            raise InputError(scene.source, f"its picture {scene.name} was not found: see --images")
        self.path: Path = scene.path
        self.mosaic = Mosaic(self.path) if _is_on_earth(self.path) else None
        self.size: Size = self.mosaic.size if self.mosaic else read_tags(self.path).size
        stated = np.full(2, scene.gsd_m) if scene.gsd_m else None
        self.pixel_m: Floats | None = self.mosaic.pixel_m if self.mosaic else stated
        """The width and height of a pixel on the ground, if known."""

    @property
    def known_pixel_m(self) -> Floats:
        if self.pixel_m is None:
            raise InputError(self.path, "its ground resolution is needed, and is unknown: give --gsd")
        return self.pixel_m

    def view(self, bounds: Floats, size: Size) -> tuple[Image, Mask]:
        """Any rectangle of the picture, resampled to any size, and a mask of where it has data."""
        step = (bounds[2:] - bounds[:2]) / size
        shrink = max(int(step.min() + 1e-6), 1)
        if self.mosaic:
            shrink = self.mosaic.shrink_for(shrink * self.mosaic.pixel_m.max() * 1.001)
        last = np.array(self.size) // shrink
        start = np.minimum(np.floor(bounds[:2] / shrink + 1e-6), last - 1).astype(int).clip(0)
        stop = np.ceil(bounds[2:] / shrink - 1e-6).astype(int).clip(start + 1, last)
        left, top, right, bottom = (np.r_[start, stop] * shrink).tolist()
        if self.mosaic:
            image, known = self.mosaic.read((left, top, right, bottom), shrink)
        else:
            part = self._photo[top:bottom, left:right]
            image = cv2.resize(part, (stop - start).tolist(), interpolation=cv2.INTER_AREA)
            known = np.ones(image.shape[:2], bool)
        # OpenCV puts (0, 0) at the middle of the first pixel; bounds put it at the corner.
        source_from_view = np.column_stack(
            [np.diag(step / shrink), (bounds[:2] + step / 2) / shrink - start - 0.5]
        )

        def warped(pixels: Image, interpolation: int) -> Image:
            flags = interpolation | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(pixels, source_from_view, size, None, flags, cv2.BORDER_REPLICATE)

        image = warped(image, cv2.INTER_LINEAR)
        known = warped(known.view(np.uint8), cv2.INTER_NEAREST) > 0
        if self.mosaic and (border := unmarked_border(image)) is not None:
            known &= ~border
        return image, known

    @cached_property
    def _photo(self) -> Image:
        return read_picture(self.path)


def _is_on_earth(path: Path) -> bool:
    """Whether it is a georeferenced mosaic. A chip with a world file and no coordinate system is a photo."""
    if not is_mosaic(path):
        return False
    with open_geotiff(path) as raster:
        return raster.crs is not None


def size_of(path: Path) -> Size:
    """The upright width and height of a photo or mosaic, without decoding it."""
    if not is_mosaic(path):
        return read_tags(path).size
    with open_geotiff(path) as raster:
        return raster.width, raster.height


def mark_ground(scene: Scene, reading: LabelOptions, usual: Ground) -> None:
    """Sets `scene.ground`, and drops the trees outside --area.

    `usual` applies to labels from a map where neither plots nor an area say what was labelled.
    """
    extent = reading.ground or (usual if scene.mapped and not reading.area else None)
    if extent == "all":
        scene.ground = None
    if not (reading.area or extent in ("near", "crowns") or scene.ground):
        return
    canvas = Canvas(scene)
    pixel_m, area = canvas.known_pixel_m, None
    if reading.area:
        if not canvas.mosaic:
            raise InputError(canvas.path, "is not georeferenced, so --area cannot be placed on it")
        area = shapely.transform(read_area(reading.area, canvas.mosaic.crs), canvas.mosaic.pixels)
        scene.trees = scene.trees[
            shapely.intersects_xy(area, scene.trees.point[:, 0], scene.trees.point[:, 1])
        ]
    crowns = outlines(scene.trees.xyxy)
    if extent in ("near", "crowns"):
        grown_m = CROWN_BUFFER_M + (GAP_M / 2 if extent == "near" else 0)
        grown = shapely.union_all(outlines(scene.trees.xyxy + grown_m / np.r_[-pixel_m, pixel_m]))
        in_metres = shapely.transform(grown, lambda pixels: pixels * pixel_m)
        closed = in_metres.buffer(CROWN_BUFFER_M - grown_m, join_style="mitre")
        scene.ground = shapely.transform(closed, lambda metres: metres / pixel_m)
    if area is not None:
        scene.ground = area if scene.ground is None else shapely.intersection(scene.ground, area)
    assert scene.ground is not None
    shapely.prepare(scene.ground)
    scene.ground = shapely.union_all([scene.ground, *crowns[~shapely.covers(scene.ground, crowns)]])


def unlabelled(scene: Scene, canvas_size: Size, bounds: Floats, size: Size) -> Mask:
    """A mask of the unlabelled ground in a rectangle of the scene, resampled to `size`."""
    ignored = np.zeros(size[::-1], bool)
    step = (bounds[2:] - bounds[:2]) / size
    if scene.ground is not None:
        part = shapely.clip_by_rect(scene.ground, *(bounds + np.r_[-step, step]))
        view = Affine(step[0], 0, bounds[0], 0, step[1], bounds[1])
        ignored |= part.is_empty or geometry_mask([part], size[::-1], view)
    if scene.ignore_path:
        white = read_picture(scene.ignore_path)[..., 0]
        left, top, right, bottom = np.rint(
            bounds * np.tile(np.divide(white.shape[::-1], canvas_size), 2)
        ).astype(int)
        ignored |= (
            cv2.resize(white[top:bottom, left:right], size, interpolation=cv2.INTER_NEAREST_EXACT) > 127
        )
    return ignored
