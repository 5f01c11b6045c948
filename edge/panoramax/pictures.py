# ruff: noqa
# fmt: off
from edge.sources.panoramax import Name  # FORWARD
from edge.sources.panoramax import Pixels  # FORWARD
from edge.sources.panoramax import WIDEST_PINHOLE_DEG  # FORWARD
