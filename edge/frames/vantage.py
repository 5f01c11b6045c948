# ruff: noqa
# fmt: off
from edge.sources.preparation import ViewGeometry as Vantage  # FORWARD
