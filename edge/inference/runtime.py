# ruff: noqa
# fmt: off
from edge.inference.providers import Processor  # FORWARD
from edge.inference.providers import RUNTIME_VERSION  # FORWARD
