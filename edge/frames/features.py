# ruff: noqa
# fmt: off
from edge.reconstruction.motion import PHOTO_FEATURES  # FORWARD
from edge.reconstruction.motion import VIDEO_FEATURES  # FORWARD
from edge.reconstruction.motion import Features  # FORWARD
from edge.reconstruction.motion import find_features  # FORWARD
from edge.reconstruction.motion import grey_size  # FORWARD
from edge.reconstruction.motion import measure_motion  # FORWARD
