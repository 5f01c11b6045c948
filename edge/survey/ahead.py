# ruff: noqa
# fmt: off
from edge.threads import read_ahead as ahead  # FORWARD
from edge.threads import map_in_order as in_order  # FORWARD
