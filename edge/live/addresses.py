# ruff: noqa
# fmt: off
from edge.sources.live_config import GPSD_PORT  # FORWARD
from edge.sources.live_config import CAMERA_FORMS  # FORWARD
from edge.sources.live_config import TELEMETRY_FORMS  # FORWARD
from edge.sources.live_config import MAVLINK_FORMS  # FORWARD
from edge.sources.live_config import CameraAddress  # FORWARD
from edge.sources.live_config import TelemetryAddress  # FORWARD
from edge.sources.live_config import is_live  # FORWARD
from edge.sources.live_config import camera_address  # FORWARD
from edge.sources.live_config import telemetry_address  # FORWARD
