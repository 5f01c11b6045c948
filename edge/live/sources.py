# ruff: noqa
# fmt: off
from edge.sources.devices import Devices as Sources  # FORWARD
from edge.sources.devices import running  # FORWARD
