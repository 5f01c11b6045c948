# ruff: noqa
# fmt: off
from edge.geometry.camera import turned_lens as turned  # FORWARD
from edge.geometry.camera import fitted_lens as fitted  # FORWARD
from edge.geometry.camera import ROUNDING_PX  # FORWARD
