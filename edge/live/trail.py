# ruff: noqa
# fmt: off
from edge.telemetry.live_track import Fix  # FORWARD
from edge.telemetry.live_track import Angles  # FORWARD
from edge.telemetry.live_track import GAP_S  # FORWARD
from edge.telemetry.live_track import KEPT_S  # FORWARD
from edge.telemetry.live_track import LATE_S  # FORWARD
from edge.telemetry.live_track import SensorBuffer as Trail  # FORWARD
from edge.telemetry.live_track import CourseFilter as Course  # FORWARD
