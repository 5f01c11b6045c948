# ruff: noqa
# fmt: off
from edge.sources.connection import FrameInfo as Exposure  # FORWARD
from edge.sources.connection import Capture  # FORWARD
from edge.sources.connection import CameraFeed as Feed  # FORWARD
