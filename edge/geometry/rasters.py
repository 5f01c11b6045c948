# ruff: noqa
# fmt: off
from edge.files.rasters import open_geotiff as opened  # FORWARD
from edge.files.rasters import is_georeferenced as is_placed  # FORWARD
from edge.files.rasters import GDAL_CACHE_BYTES  # FORWARD
