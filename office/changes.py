# ruff: noqa
# fmt: off
from office.compare.surveys import detect_changes as changes  # FORWARD
