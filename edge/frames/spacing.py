# ruff: noqa
# fmt: off
from edge.geometry.keyframes import STREET_STEP_M  # FORWARD
from edge.geometry.keyframes import aerial_step_m  # FORWARD
