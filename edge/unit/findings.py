# ruff: noqa
# fmt: off
from edge.unit.checks import USUAL_SPEED_M_S  # FORWARD
from edge.unit.checks import SLOWEST_SPEED_M_S  # FORWARD
from edge.unit.checks import WORST_ACCURACY_M  # FORWARD
from edge.unit.checks import FEWEST_SATELLITES  # FORWARD
from edge.unit.checks import BLANK_GREYS  # FORWARD
from edge.unit.checks import CLOCK_AGREES_S  # FORWARD
from edge.unit.checks import LOG_BYTES_H  # FORWARD
from edge.unit.checks import JPEG_BYTES_PX  # FORWARD
from edge.unit.checks import USUAL_PIXELS  # FORWARD
from edge.unit.checks import FEWEST_HOURS  # FORWARD
from edge.unit.checks import ENOUGH_HOURS  # FORWARD
from edge.unit.checks import source_findings  # FORWARD
from edge.unit.checks import provider_finding  # FORWARD
from edge.unit.checks import rate_finding  # FORWARD
from edge.unit.checks import disk_findings  # FORWARD
