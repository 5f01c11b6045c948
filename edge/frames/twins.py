# ruff: noqa
# fmt: off
from edge.sources.card import OTHER_LENS  # FORWARD
from edge.sources.card import DJI_NAME  # FORWARD
from edge.sources.card import WIDE_LENSES  # FORWARD
from edge.sources.card import is_thermal_video  # FORWARD
