# ruff: noqa
# fmt: off
from edge.log.solving import new_mapper  # FORWARD
from edge.log.solving import open_ground  # FORWARD
from edge.log.solving import replay  # FORWARD
from edge.log.solving import solve_again  # FORWARD
from edge.log.solving import terrain_faults  # FORWARD
