# ruff: noqa
# fmt: off
from edge.sources.panoramax import MOST_PICTURES  # FORWARD
from edge.sources.panoramax import MAX_PICTURE_BYTES  # FORWARD
from edge.sources.panoramax import CONNECTIONS  # FORWARD
from edge.sources.panoramax import MOST_FAILURES_IN_A_ROW  # FORWARD
from edge.sources.panoramax import JPEG_START  # FORWARD
from edge.sources.panoramax import JPEG_END  # FORWARD
from edge.sources.panoramax import Request  # FORWARD
from edge.sources.panoramax import Downloaded  # FORWARD
from edge.sources.panoramax import download  # FORWARD
