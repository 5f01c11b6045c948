# ruff: noqa
# fmt: off
from edge.sources.orthomosaic import unmarked_border  # FORWARD
