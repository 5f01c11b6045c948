# ruff: noqa
# fmt: off
from edge.sources.state import LOOKS_AHEAD  # FORWARD
from edge.sources.state import DetectedFrame as Look  # FORWARD
from edge.sources.state import CameraState  # FORWARD
from edge.sources.state import FixState  # FORWARD
from edge.sources.state import Snapshot  # FORWARD
from edge.unit.status import RunningUnit as Unit  # FORWARD
from edge.unit.status import Observer  # FORWARD
