# ruff: noqa
# fmt: off
from edge.sources.connection import DRIFT  # FORWARD
from edge.sources.connection import BACKWARDS_S  # FORWARD
from edge.sources.connection import STEP_S  # FORWARD
from edge.sources.connection import STEP_LASTS_S  # FORWARD
from edge.sources.connection import ClockSync as ClockLink  # FORWARD
