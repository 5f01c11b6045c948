# ruff: noqa
# fmt: off
from edge.unit.paths import CONFIG  # FORWARD
from edge.unit.paths import LOGS  # FORWARD
from edge.unit.paths import DRIVE  # FORWARD
