# ruff: noqa
# fmt: off
from training.tuning.thresholds import KEEP_ALL_IOU  # FORWARD
from training.tuning.thresholds import search_grid  # FORWARD
from training.tuning.thresholds import suppressed  # FORWARD
