# ruff: noqa
# fmt: off
from edge.sources.panoramax import ATTEMPTS  # FORWARD
from edge.sources.panoramax import LONGEST_WAIT_S  # FORWARD
from edge.sources.panoramax import TIMEOUT_S  # FORWARD
from edge.sources.panoramax import FetchError  # FORWARD
