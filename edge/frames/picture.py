# ruff: noqa
# fmt: off
from edge.inference.scaling import Size  # FORWARD
from edge.inference.scaling import resized  # FORWARD
from edge.sources.frame import Picture  # FORWARD
