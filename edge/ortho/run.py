# ruff: noqa
# fmt: off
from edge.pipeline import survey_mosaic as run  # FORWARD
from edge.sources.mosaic_source import CAMERA_OPTIONS  # FORWARD
