# ruff: noqa
# fmt: off
from edge.geometry.pose import PosedFrame as Shot  # FORWARD
from edge.log.summary import ALREADY_LOGGED  # FORWARD
from edge.log.summary import Skipped  # FORWARD
from edge.sources.frame import Frame  # FORWARD
