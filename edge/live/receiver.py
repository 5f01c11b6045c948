# ruff: noqa
# fmt: off
from edge.sources.receiver import Receiver  # FORWARD
from edge.sources.receiver import pose_of  # FORWARD
