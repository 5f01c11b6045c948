# ruff: noqa
# fmt: off
from edge.sources.panoramax import PAGE  # FORWARD
from edge.sources.panoramax import MAX_PAGE_BYTES  # FORWARD
from edge.sources.panoramax import SMALLEST_BOX_DEG  # FORWARD
from edge.sources.panoramax import MOST_REQUESTS  # FORWARD
from edge.sources.panoramax import Box  # FORWARD
from edge.sources.panoramax import Search  # FORWARD
