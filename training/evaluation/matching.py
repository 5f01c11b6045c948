# ruff: noqa
# fmt: off
from training.evaluation.metrics import as_truth  # FORWARD
