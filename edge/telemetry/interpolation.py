# ruff: noqa
# fmt: off
from edge.telemetry.track import poses_at  # FORWARD
from edge.telemetry.track import smoothed_if_coarse  # FORWARD
