# ruff: noqa
# fmt: off
from treescout.demo.scenes import drive_scene  # FORWARD
