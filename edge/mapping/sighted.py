# ruff: noqa
# fmt: off
from edge.inference.detections import Sightings as Sighted  # FORWARD
