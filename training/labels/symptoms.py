# ruff: noqa
# fmt: off
from training.labels.field_sheet import SYMPTOMS  # FORWARD
from training.labels.field_sheet import SPRUCE  # FORWARD
from training.labels.field_sheet import symptom_grades as grades  # FORWARD
