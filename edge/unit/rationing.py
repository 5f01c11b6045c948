# ruff: noqa
# fmt: off
from edge.unit.status_page import T  # FORWARD
from edge.unit.status_page import ThrottledCache as Rationed  # FORWARD
