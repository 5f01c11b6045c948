# ruff: noqa
# fmt: off
from edge.log.database import check_is_log  # FORWARD
from edge.log.database import is_sqlite  # FORWARD
