# ruff: noqa
# fmt: off
from edge.sources.media import PHOTO_SUFFIXES  # FORWARD
from edge.sources.media import VIDEO_SUFFIXES  # FORWARD
from edge.sources.media import CORRECTED_POSES  # FORWARD
from edge.sources.media import DRAWN_MARKER  # FORWARD
from edge.sources.media import is_photo  # FORWARD
from edge.sources.media import is_photos  # FORWARD
from edge.sources.media import find_media  # FORWARD
from edge.sources.media import find_photos  # FORWARD
from edge.sources.media import sibling  # FORWARD
from edge.sources.media import siblings  # FORWARD
from edge.sources.media import lone_sidecar  # FORWARD
from edge.sources.media import lone_telemetry  # FORWARD
from edge.sources.media import has_sidecar  # FORWARD
from edge.sources.media import is_camera_file  # FORWARD
from edge.sources.media import printable  # FORWARD
from edge.sources.media import natural_order as counting_order  # FORWARD
