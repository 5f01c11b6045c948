# ruff: noqa
# fmt: off
from edge.sources.gpsd import FIX_2D  # FORWARD
from edge.sources.gpsd import FIX_3D  # FORWARD
from edge.sources.gpsd import NOT_MEASURED  # FORWARD
from edge.sources.gpsd import WATCH_SENTENCES  # FORWARD
from edge.sources.gpsd import Gpsd  # FORWARD
