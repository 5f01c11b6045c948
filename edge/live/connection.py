# ruff: noqa
# fmt: off
from edge.sources.connection import SILENCE_S  # FORWARD
from edge.sources.connection import RETRY_S  # FORWARD
from edge.sources.connection import RATE_WINDOW_S  # FORWARD
from edge.sources.connection import SourceError  # FORWARD
from edge.sources.connection import Connection  # FORWARD
