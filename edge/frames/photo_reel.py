# ruff: noqa
# fmt: off
from edge.sources.photo_reader import PhotoReader as PhotoReel  # FORWARD
