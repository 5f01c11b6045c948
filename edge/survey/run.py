# ruff: noqa
# fmt: off
from edge.pipeline import survey_recordings as run  # FORWARD
