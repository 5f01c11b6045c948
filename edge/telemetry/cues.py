# ruff: noqa
# fmt: off
from edge.telemetry.track import Cues  # FORWARD
from edge.telemetry.track import NO_FIX  # FORWARD
