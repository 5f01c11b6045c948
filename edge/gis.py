# ruff: noqa
# fmt: off
from edge.files.gis import Shapes  # FORWARD
from edge.files.gis import LONGITUDE_LATITUDE  # FORWARD
from edge.files.gis import SUFFIXES  # FORWARD
from edge.files.gis import MOST_FEATURES  # FORWARD
from edge.files.gis import Features  # FORWARD
from edge.files.gis import parse_crs  # FORWARD
from edge.files.gis import read_features  # FORWARD
from edge.files.gis import reprojected  # FORWARD
from edge.files.gis import read_area  # FORWARD
