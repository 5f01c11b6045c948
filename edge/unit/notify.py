# ruff: noqa
# fmt: off
from edge.unit.monitor import BUILD_EXTENSION_S  # FORWARD
from edge.unit.monitor import LONGEST_BEAT_S  # FORWARD
from edge.unit.monitor import BEATS_A_PERIOD  # FORWARD
from edge.unit.monitor import Notifier  # FORWARD
