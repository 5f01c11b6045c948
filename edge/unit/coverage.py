# ruff: noqa
# fmt: off
from edge.unit.status_map import MOST_FRAMES  # FORWARD
from edge.unit.status_map import FRAMES_AT_ONCE  # FORWARD
from edge.unit.status_map import UNSETTLED_FRAMES  # FORWARD
from edge.unit.status_map import FootprintCache as Outlines  # FORWARD
