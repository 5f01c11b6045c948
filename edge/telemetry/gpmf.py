# ruff: noqa
# fmt: off
from edge.telemetry.gopro import GpmfItems as Items  # FORWARD
from edge.telemetry.gopro import gpmf_streams as streams  # FORWARD
