# ruff: noqa
# fmt: off
from edge.sources.card import PAUSE_S  # FORWARD
from edge.sources.card import RecordingFiles as Take  # FORWARD
from edge.sources.card import Card  # FORWARD
from edge.sources.card import find_recordings  # FORWARD
