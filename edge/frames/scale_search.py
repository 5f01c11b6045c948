# ruff: noqa
# fmt: off
from edge.inference.scaling import OCTAVES  # FORWARD
from edge.inference.scaling import GUESS_OCTAVES  # FORWARD
from edge.inference.scaling import SEARCH_WINDOW_PX as WINDOW_PX  # FORWARD
from edge.inference.scaling import search_scale as best_multiple  # FORWARD
from edge.inference.scaling import _confidence as _sureness  # FORWARD
from edge.inference.scaling import _scaled_centre as _window  # FORWARD
