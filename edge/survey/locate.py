# ruff: noqa
# fmt: off
from edge.locate import Method  # FORWARD
from edge.locate import locate  # FORWARD
