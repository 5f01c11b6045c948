# ruff: noqa
# fmt: off
from edge.log.observations import Record  # FORWARD
from edge.log.observations import Survey  # FORWARD
