# ruff: noqa
# fmt: off
from edge.sources.video import GOPRO_NAME  # FORWARD
from edge.sources.video import SEAM_S  # FORWARD
from edge.sources.video import Chapter  # FORWARD
from edge.sources.video import group_chapters as chaptered  # FORWARD
from edge.sources.video import gopro_number  # FORWARD
from edge.sources.video import gopro_chapter  # FORWARD
from edge.sources.video import gopro_lead_s  # FORWARD
from edge.sources.video import read_chapter as probe  # FORWARD
