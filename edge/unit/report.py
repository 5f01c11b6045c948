# ruff: noqa
# fmt: off
from edge.unit.status import ANSWER_S  # FORWARD
from edge.unit.status import MOST_BYTES  # FORWARD
from edge.unit.status import Grade  # FORWARD
from edge.unit.status import Finding  # FORWARD
from edge.unit.status import Report  # FORWARD
from edge.unit.status import settings_digest  # FORWARD
from edge.unit.status import configured_address  # FORWARD
from edge.unit.status import page_address  # FORWARD
from edge.unit.status import fetch_report as ask  # FORWARD
