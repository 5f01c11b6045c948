# ruff: noqa
# fmt: off
from edge.sources.stream import SETTLING_S  # FORWARD
from edge.sources.stream import BEHIND_S  # FORWARD
from edge.sources.stream import HOPELESS_S  # FORWARD
from edge.sources.stream import OVERTAKING_S  # FORWARD
from edge.sources.stream import NO_PICTURE_S  # FORWARD
from edge.sources.stream import DRIVER_DELAY_S  # FORWARD
from edge.sources.stream import POLL_S  # FORWARD
from edge.sources.stream import Stream  # FORWARD
