# ruff: noqa
# fmt: off
from edge.inference.providers import find_gpu  # FORWARD
