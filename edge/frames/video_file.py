# ruff: noqa
# fmt: off
from edge.sources.video import SELF_CONTAINED_CODECS  # FORWARD
from edge.sources.video import REORDER_PROBE_PACKETS  # FORWARD
from edge.sources.video import MOST_THREADS  # FORWARD
from edge.sources.video import MISSING_END_S  # FORWARD
from edge.sources.video import DecodedVideoFrame as VideoPicture  # FORWARD
from edge.sources.video import Video  # FORWARD
from edge.sources.video import created_s  # FORWARD
