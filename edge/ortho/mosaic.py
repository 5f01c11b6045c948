# ruff: noqa
# fmt: off
from edge.sources.orthomosaic import Mosaic  # FORWARD
