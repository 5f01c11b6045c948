# ruff: noqa
# fmt: off
from edge.sources.live_config import MOST_CAMERAS  # FORWARD
from edge.unit.config import TOKEN  # FORWARD
from edge.unit.config import GIVE_UP_S  # FORWARD
from edge.unit.config import PATH_KEYS  # FORWARD
from edge.unit.config import WORD_KEYS  # FORWARD
from edge.unit.config import OWN_SETTINGS  # FORWARD
from edge.sources.live_config import CameraConfig  # FORWARD
from edge.unit.config import StatusConfig  # FORWARD
from edge.unit.config import UnitConfig  # FORWARD
from edge.unit.config import UNIT_KEYS  # FORWARD
from edge.unit.config import CAMERA_KEYS  # FORWARD
from edge.unit.config import unit_config  # FORWARD
from edge.unit.config import read_unit_table  # FORWARD
from edge.unit.config import overridden  # FORWARD
