# ruff: noqa
# fmt: off
from edge.log.map_tables import Bookmark  # FORWARD
from edge.log.map_tables import drop_bookmark  # FORWARD
from edge.log.map_tables import save_bookmark  # FORWARD
