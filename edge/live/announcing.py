# ruff: noqa
# fmt: off
from edge.unit.alerts import EVERY_S  # FORWARD
from edge.unit.alerts import URGENT  # FORWARD
from edge.unit.alerts import Announcer  # FORWARD
