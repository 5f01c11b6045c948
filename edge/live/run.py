# ruff: noqa
# fmt: off
from edge.pipeline import survey_live as run_live  # FORWARD
