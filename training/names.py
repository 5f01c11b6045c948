# ruff: noqa
# fmt: off
from training.datasets import plain  # FORWARD
