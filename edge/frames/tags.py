# ruff: noqa
# fmt: off
from edge.sources.video import LENIENT_TAGS  # FORWARD
