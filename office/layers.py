# ruff: noqa
# fmt: off
from edge.files.layers import Layer  # FORWARD
from edge.files.layers import PLACES  # FORWARD
from edge.files.layers import read_layer  # FORWARD
from edge.files.tables import Headings  # FORWARD
from edge.files.tables import TEXT_SUFFIXES  # FORWARD
from edge.files.tables import WORKBOOK_SUFFIXES  # FORWARD
