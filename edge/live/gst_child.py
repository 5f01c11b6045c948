# ruff: noqa
# fmt: off
from edge.sources.gst_child import LIBRARY  # FORWARD
from edge.sources.gst_child import FAULT  # FORWARD
from edge.sources.gst_child import PLAYING  # FORWARD
from edge.sources.gst_child import END_OR_ERROR  # FORWARD
from edge.sources.gst_child import POLL_NS  # FORWARD
from edge.sources.gst_child import play  # FORWARD
