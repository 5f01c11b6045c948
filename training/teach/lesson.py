# ruff: noqa
# fmt: off
from training.teaching import learn  # FORWARD
