# ruff: noqa
# fmt: off
from edge.sources.recording import open_recording  # FORWARD
