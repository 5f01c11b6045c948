# ruff: noqa
# fmt: off
from edge.inference.model_folder import MANIFEST_NAME  # FORWARD
from edge.inference.model_folder import View  # FORWARD
from edge.inference.model_folder import Label  # FORWARD
from edge.inference.model_folder import Manifest  # FORWARD
from edge.inference.model_folder import named_files  # FORWARD
from edge.inference.model_folder import read_manifest  # FORWARD
