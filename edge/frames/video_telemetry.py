# ruff: noqa
# fmt: off
from edge.sources.video_poses import MAX_SAMPLE_BYTES  # FORWARD
from edge.sources.video_poses import MAX_BOXES  # FORWARD
from edge.sources.video_poses import VideoTelemetry  # FORWARD
from edge.sources.video_poses import video_telemetry  # FORWARD
