# ruff: noqa
# fmt: off
from edge.mapping.registration import best_pairs  # FORWARD
