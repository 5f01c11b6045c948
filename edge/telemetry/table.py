# ruff: noqa
# fmt: off
from edge.files.tables import Table as Block  # FORWARD
from edge.files.cells import folded  # FORWARD
