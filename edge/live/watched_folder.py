# ruff: noqa
# fmt: off
from edge.sources.watched_folder import POLL_S  # FORWARD
from edge.sources.watched_folder import LISTING_SHARE  # FORWARD
from edge.sources.watched_folder import UNFINISHED_S  # FORWARD
from edge.sources.watched_folder import FIRST_WIDTH_PX  # FORWARD
from edge.sources.watched_folder import WatchedFolder  # FORWARD
