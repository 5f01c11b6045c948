# ruff: noqa
# fmt: off
from edge.mapping.tracking import TrackBatch as Followed  # FORWARD
