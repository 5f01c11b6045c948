# ruff: noqa
# fmt: off
from edge.log.database import DamagedLogError  # FORWARD
from edge.log.database import DiskFullError  # FORWARD
from edge.log.database import LogInUseError  # FORWARD
from edge.log.database import named_faults  # FORWARD
