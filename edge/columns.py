# ruff: noqa
# fmt: off
from edge.arrays import Columns  # FORWARD
from edge.arrays import stacked  # FORWARD
