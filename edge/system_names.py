# ruff: noqa
# fmt: off
from edge.files.atomic import SYSTEM_NAME  # FORWARD
