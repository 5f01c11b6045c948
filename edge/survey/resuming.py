# ruff: noqa
# fmt: off
from edge.log.resuming import close_cut_surveys  # FORWARD
from edge.log.resuming import sound_log  # FORWARD
