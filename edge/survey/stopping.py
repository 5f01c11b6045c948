# ruff: noqa
# fmt: off
from edge.threads import STOP  # FORWARD
from edge.threads import stop_requests  # FORWARD
