# ruff: noqa
# fmt: off
from edge.sources.photos import JPEG_END  # FORWARD
from edge.sources.photos import FILLER_GREY  # FORWARD
from edge.sources.photos import ENOUGH  # FORWARD
from edge.sources.photos import DecodedPhoto as Photo  # FORWARD
