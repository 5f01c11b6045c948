# ruff: noqa
# fmt: off
from edge.sources.video_reader import lost_frames  # FORWARD
from edge.sources.video_reader import VideoReader as VideoReel  # FORWARD
