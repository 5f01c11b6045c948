"""A scene's pixels, whether it is a photo or a mosaic of any size."""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from edge.arrays import Floats, Image, Mask
from edge.errors import InputError
from edge.files.rasters import open_geotiff
from edge.frames.picture import Size
from edge.ortho.borders import unmarked_border
from edge.ortho.mosaic import Mosaic
from edge.ortho.recognition import is_mosaic
from edge.telemetry.photo_tags import read_tags
from training.labels.scene import Scene
from training.pictures import read_picture


class Canvas:
    """Keeps a photo once it is decoded, so hold one at a time."""

    def __init__(self, scene: Scene) -> None:
        if scene.path is None:
            raise InputError(scene.source, f"its picture {scene.name} was not found: see --images")
        self.path: Path = scene.path
        self.mosaic = Mosaic(self.path) if _is_on_earth(self.path) else None
        self.size: Size = self.mosaic.size if self.mosaic else read_tags(self.path).size
        stated = np.full(2, scene.gsd_m) if scene.gsd_m else None
        self.pixel_m: Floats | None = self.mosaic.pixel_m if self.mosaic else stated
        """Across and down."""

    @property
    def known_pixel_m(self) -> Floats:
        if self.pixel_m is None:
            raise InputError(self.path, "its ground resolution is needed, and is unknown: give --gsd")
        return self.pixel_m

    def view(self, bounds: Floats, size: Size) -> tuple[Image, Mask]:
        """Any rectangle at any size, and where it has data."""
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
        image, flags = (
            cv2.warpAffine(
                each, source_from_view, size, None, how | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
            )
            for each, how in ((image, cv2.INTER_LINEAR), (known.view(np.uint8), cv2.INTER_NEAREST))
        )
        border = unmarked_border(image) if self.mosaic else None
        return image, flags > 0 if border is None else (flags > 0) & ~border

    @cached_property
    def _photo(self) -> Image:
        return read_picture(self.path)


def _is_on_earth(path: Path) -> bool:
    """A chip with a world file and no coordinate system is only a photo."""
    if not is_mosaic(path):
        return False
    with open_geotiff(path) as raster:
        return raster.crs is not None


def size_of(path: Path) -> Size:
    if not is_mosaic(path):
        return read_tags(path).size
    with open_geotiff(path) as raster:
        return raster.width, raster.height
