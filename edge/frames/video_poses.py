# ruff: noqa
# fmt: off
from edge.sources.video_poses import CUE_REACH_S  # FORWARD
from edge.sources.video_poses import Chapters  # FORWARD
from edge.sources.video_poses import find_telemetry  # FORWARD
from edge.sources.video_poses import is_named_for  # FORWARD
from edge.sources.video_poses import chapter_poses  # FORWARD
