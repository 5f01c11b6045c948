# ruff: noqa
# fmt: off
from edge.log.observations import BLOCK_ROWS  # FORWARD
from edge.log.observations import numbers_of  # FORWARD
