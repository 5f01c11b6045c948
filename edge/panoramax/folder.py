# ruff: noqa
# fmt: off
from edge.sources.panoramax import INDEX  # FORWARD
from edge.sources.panoramax import CREDITS  # FORWARD
from edge.sources.panoramax import read_index  # FORWARD
from edge.sources.panoramax import write_tables  # FORWARD
from edge.sources.panoramax import write_lenses  # FORWARD
