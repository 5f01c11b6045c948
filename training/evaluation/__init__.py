# ruff: noqa
# fmt: off
"""Scores detections against labels, and logs against field inventories."""
from training.evaluation.metrics import LOWEST_SCORE  # FORWARD
from training.evaluation.metrics import Figures  # FORWARD
from training.evaluation.metrics import Pair  # FORWARD
from training.evaluation.metrics import Truth  # FORWARD
from training.evaluation.metrics import ap50_interval  # FORWARD
from training.evaluation.metrics import best_threshold  # FORWARD
from training.evaluation.metrics import evaluate  # FORWARD
from training.evaluation.metrics import evaluate_classes  # FORWARD
from training.evaluation.metrics import mean_figures  # FORWARD
from training.evaluation.metrics import rank  # FORWARD
