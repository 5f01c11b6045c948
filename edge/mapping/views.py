# ruff: noqa
# fmt: off
from edge.mapping.measurement import Observation as View  # FORWARD
