# ruff: noqa
# fmt: off
from edge.telemetry.attitude import headings_deg  # FORWARD
