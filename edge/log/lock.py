# ruff: noqa
# fmt: off
from edge.log.database import being_written  # FORWARD
from edge.log.database import beside  # FORWARD
from edge.log.database import sole_writer  # FORWARD
