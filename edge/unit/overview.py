# ruff: noqa
# fmt: off
from edge.unit.status_map import SIDE  # FORWARD
from edge.unit.status_map import NEAR_M  # FORWARD
from edge.unit.status_map import MARGIN  # FORWARD
from edge.unit.status_map import SITE_M  # FORWARD
from edge.unit.status_map import TREE_CELLS  # FORWARD
from edge.unit.status_map import DEGREE_M  # FORWARD
from edge.unit.status_map import TRACK  # FORWARD
from edge.unit.status_map import COVERED  # FORWARD
from edge.unit.status_map import GAP  # FORWARD
from edge.unit.status_map import TREES  # FORWARD
from edge.unit.status_map import Window  # FORWARD
from edge.unit.status_map import draw_map  # FORWARD
from edge.unit.status_map import blank_map  # FORWARD
