# ruff: noqa
# fmt: off
from edge.log.summary import Progress  # FORWARD
from edge.log.summary import Summary  # FORWARD
