# ruff: noqa
# fmt: off
from treescout.demo.scenes import GROUND_ALTITUDE_M  # FORWARD
from treescout.demo.scenes import ORIGIN  # FORWARD
from treescout.demo.scenes import START  # FORWARD
from treescout.demo.scenes import Scene  # FORWARD
from treescout.demo.scenes import record  # FORWARD
