# ruff: noqa
# fmt: off
from edge.geometry.pose import ImageMotion  # FORWARD
