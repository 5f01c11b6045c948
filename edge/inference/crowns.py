# ruff: noqa
# fmt: off
from edge.inference.health import STREET_CROWN  # FORWARD
from edge.inference.health import upper_parts  # FORWARD
from edge.inference.health import crop_crowns  # FORWARD
