# ruff: noqa
# fmt: off
from edge.files.atomic import free_name  # FORWARD
