# ruff: noqa
# fmt: off
from training.loop import draw_curves  # FORWARD
