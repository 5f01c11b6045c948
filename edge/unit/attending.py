# ruff: noqa
# fmt: off
from edge.unit.monitor import REBIND_S  # FORWARD
from edge.unit.monitor import monitoring as attending  # FORWARD
