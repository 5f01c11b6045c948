# ruff: noqa
# fmt: off
from edge.telemetry.sync import CameraHints as Told  # FORWARD
from edge.telemetry.sync import VideoTiming as Footage  # FORWARD
from edge.telemetry.sync import SyncedPoses as Joined  # FORWARD
from edge.telemetry.sync import photo_poses  # FORWARD
from edge.telemetry.sync import video_poses  # FORWARD
