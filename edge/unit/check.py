# ruff: noqa
# fmt: off
from edge.unit.checks import POLL_S  # FORWARD
from edge.unit.checks import RATE_S  # FORWARD
from edge.unit.checks import TIMING_S  # FORWARD
from edge.unit.checks import UNTRIED  # FORWARD
from edge.unit.checks import check  # FORWARD
