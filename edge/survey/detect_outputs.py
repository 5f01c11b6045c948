# ruff: noqa
# fmt: off
from edge.detect import Box  # FORWARD
