# ruff: noqa
# fmt: off
from edge.sources.sightings import read_sightings  # FORWARD
from edge.sources.sightings import SightingsFile  # FORWARD
