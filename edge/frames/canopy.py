# ruff: noqa
# fmt: off
from edge.sources.preparation import USUAL_DROP_M  # FORWARD
