# ruff: noqa
# fmt: off
from training.evaluation.metrics import share_interval  # FORWARD
from training.evaluation.metrics import f1_interval  # FORWARD
