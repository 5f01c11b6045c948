# ruff: noqa
# fmt: off
from edge.log.database import Disk  # FORWARD
