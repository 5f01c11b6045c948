# ruff: noqa
# fmt: off
from edge.inference.scaling import VIEW_SIDE_PX as SIDE_PX  # FORWARD
from edge.inference.scaling import SKY_TEXTURE  # FORWARD
from edge.inference.scaling import PALE_SKY  # FORWARD
from edge.inference.scaling import DEEP_SKY  # FORWARD
from edge.inference.scaling import DEEP_SKY_TINT  # FORWARD
from edge.inference.scaling import SKY_WEIGHT  # FORWARD
from edge.inference.scaling import STREET_EVIDENCE  # FORWARD
from edge.inference.scaling import guess_view  # FORWARD
from edge.inference.scaling import _street_evidence as _evidence  # FORWARD
from edge.inference.scaling import _streakiness  # FORWARD
