# ruff: noqa
# fmt: off
from edge.sources.autopilot import RATES_HZ  # FORWARD
from edge.sources.autopilot import STREAMS_HZ  # FORWARD
from edge.sources.autopilot import ENOUGH_HZ  # FORWARD
from edge.sources.autopilot import HEARTBEAT_S  # FORWARD
from edge.sources.autopilot import SILENT_S  # FORWARD
from edge.sources.autopilot import REQUEST_S  # FORWARD
from edge.sources.autopilot import POLL_S  # FORWARD
from edge.sources.autopilot import BAUD  # FORWARD
from edge.sources.autopilot import UNKNOWN_SATELLITES  # FORWARD
from edge.sources.autopilot import Autopilot  # FORWARD
