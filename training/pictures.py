# ruff: noqa
# fmt: off
from training.datasets import read_picture  # FORWARD
from training.datasets import rescale  # FORWARD
