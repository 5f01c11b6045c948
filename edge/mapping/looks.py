# ruff: noqa
# fmt: off
from edge.mapping.sensors import SURE_SCORE  # FORWARD
