# ruff: noqa
# fmt: off
from edge.inference.scaling import MAX_SCALED_PIXELS  # FORWARD
from edge.inference.scaling import SHARP_FACTOR  # FORWARD
from edge.inference.scaling import street_factor  # FORWARD
from edge.inference.scaling import scaled_size  # FORWARD
from edge.inference.scaling import sharp_size  # FORWARD
from edge.sources.preparation import slant_m  # FORWARD
from edge.sources.preparation import scaled_and_sharp  # FORWARD
