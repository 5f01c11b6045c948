# ruff: noqa
# fmt: off
from edge.log.trees import Ruling  # FORWARD
from edge.log.trees import correct  # FORWARD
from edge.log.trees import rulings  # FORWARD
