# ruff: noqa
# fmt: off
from edge.inference.health import unit_rows  # FORWARD
from edge.inference.health import class_distances  # FORWARD
from edge.inference.health import class_probabilities  # FORWARD
from edge.inference.health import References  # FORWARD
