# ruff: noqa
# fmt: off
from training.tuning.thresholds import read_validation_for as read_checks  # FORWARD
