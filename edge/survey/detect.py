# ruff: noqa
# fmt: off
from edge.detect import Detected  # FORWARD
from edge.detect import detect  # FORWARD
