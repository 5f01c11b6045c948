# ruff: noqa
# fmt: off
from edge.geometry.camera import Rig  # FORWARD
from edge.geometry.camera import read_rig  # FORWARD
from edge.geometry.camera import parse_rig  # FORWARD
from edge.geometry.camera import LONGEST_ARM_M  # FORWARD
