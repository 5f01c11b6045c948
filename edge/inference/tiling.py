# ruff: noqa
# fmt: off
from edge.inference.detector import Tiling  # FORWARD
