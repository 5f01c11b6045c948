# ruff: noqa
# fmt: off
from edge.inference.model_folder import Model  # FORWARD
from edge.inference.model_folder import find_model  # FORWARD
