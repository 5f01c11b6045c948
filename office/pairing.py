# ruff: noqa
# fmt: off
from edge.mapping.registration import one_to_one  # FORWARD
