# ruff: noqa
# fmt: off
from treescout.demo.scenes import flight_scene  # FORWARD
