# ruff: noqa
# fmt: off
from office.review import reviewing  # FORWARD
