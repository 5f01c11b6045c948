# ruff: noqa
# fmt: off
from edge.sources.orthomosaic import is_mosaic  # FORWARD
from edge.sources.orthomosaic import SUFFIXES  # FORWARD
