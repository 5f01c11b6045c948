# ruff: noqa
# fmt: off
from office.review import ReviewQueue as Desk  # FORWARD
