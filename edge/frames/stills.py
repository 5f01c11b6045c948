# ruff: noqa
# fmt: off
from edge.sources.photos import PhotoHeader as Still  # FORWARD
from edge.sources.photos import list_photos as list_stills  # FORWARD
from edge.sources.photos import read_headers as read_stills  # FORWARD
