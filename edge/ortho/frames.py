# ruff: noqa
# fmt: off
from edge.geometry.map_window import ORTHOMOSAIC  # FORWARD
