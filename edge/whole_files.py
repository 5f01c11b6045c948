# ruff: noqa
# fmt: off
from edge.files.atomic import written_whole  # FORWARD
from edge.files.atomic import sync_folder  # FORWARD
