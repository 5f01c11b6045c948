# ruff: noqa
# fmt: off
from edge.files.text import refuse_huge  # FORWARD
