# ruff: noqa
# fmt: off
from edge.inference.detections import areas  # FORWARD
from edge.inference.detections import intersection_over_union  # FORWARD
