# ruff: noqa
# fmt: off
from edge.telemetry.photos import geotiff_gsd_m  # FORWARD
