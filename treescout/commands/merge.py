# ruff: noqa
# fmt: off
from treescout.commands.office import print_merged  # FORWARD
