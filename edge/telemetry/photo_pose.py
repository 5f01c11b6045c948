# ruff: noqa
# fmt: off
from edge.telemetry.photos import PhotoPose  # FORWARD
from edge.telemetry.photos import photo_pose  # FORWARD
from edge.telemetry.photos import photos_track  # FORWARD
