# ruff: noqa
# fmt: off
from edge.log.observations import sort_frames  # FORWARD
