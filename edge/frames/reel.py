# ruff: noqa
# fmt: off
from edge.sources.reader import TRY_DETECT  # FORWARD
from edge.sources.reader import chosen_lens  # FORWARD
from edge.sources.reader import mounted  # FORWARD
from edge.sources.reader import told_clock  # FORWARD
