# ruff: noqa
# fmt: off
from training.datasets import squares  # FORWARD
from training.datasets import with_squares  # FORWARD
