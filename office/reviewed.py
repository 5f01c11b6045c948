# ruff: noqa
# fmt: off
from office.inventory import reviewed_photos  # FORWARD
