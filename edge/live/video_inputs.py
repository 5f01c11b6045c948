# ruff: noqa
# fmt: off
from edge.sources.stream import OPEN_S  # FORWARD
from edge.sources.stream import PIPELINE_START_S  # FORWARD
from edge.sources.stream import NO_PROBING  # FORWARD
from edge.sources.stream import NON_BLOCKING  # FORWARD
from edge.sources.stream import GST_TAIL  # FORWARD
from edge.sources.stream import PIPE_BYTES  # FORWARD
from edge.sources.stream import RtspStream as Rtsp  # FORWARD
from edge.sources.stream import V4l2Stream as V4l2  # FORWARD
from edge.sources.stream import GstreamerStream as Gstreamer  # FORWARD
