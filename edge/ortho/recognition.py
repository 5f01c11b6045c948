"""Tells an orthomosaic from a photo, without loading GDAL for any other kind of file."""

from pathlib import Path

from edge.geometry.rasters import is_placed

SUFFIXES = (".tif", ".tiff")


def is_mosaic(path: Path) -> bool:
    """A TIFF that is placed on a map. Any other is a photo."""
    return path.suffix.lower() in SUFFIXES and path.is_file() and is_placed(path)
