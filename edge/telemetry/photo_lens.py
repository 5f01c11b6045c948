# ruff: noqa
# fmt: off
from edge.telemetry.photos import photo_lens  # FORWARD
