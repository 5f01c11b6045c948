# ruff: noqa
# fmt: off
from edge.files.cells import UNKNOWN  # FORWARD
from edge.files.cells import EARLIEST_DATE_S  # FORWARD
from edge.files.cells import parse_number as number  # FORWARD
from edge.files.cells import parse_time as moment  # FORWARD
