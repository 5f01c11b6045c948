# ruff: noqa
# fmt: off
from edge.unit.service import USER  # FORWARD
from edge.unit.service import DRIVE_LABEL  # FORWARD
from edge.unit.service import SURVEY  # FORWARD
from edge.unit.service import OFFLOAD  # FORWARD
from edge.unit.service import MOUNT  # FORWARD
from edge.unit.service import RULES  # FORWARD
from edge.unit.service import USERS  # FORWARD
from edge.unit.service import FOLDERS  # FORWARD
from edge.unit.service import bundled  # FORWARD
from edge.unit.service import Needs  # FORWARD
from edge.unit.service import fitted_files  # FORWARD
