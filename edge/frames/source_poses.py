# ruff: noqa
# fmt: off
from edge.sources.recorded_poses import read_poses  # FORWARD
