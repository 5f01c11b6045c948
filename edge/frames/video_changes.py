# ruff: noqa
# fmt: off
from edge.sources.video_poses import MOST_SAMPLES  # FORWARD
