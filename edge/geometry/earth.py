# ruff: noqa
# fmt: off
from edge.geometry.geodesy import WGS84  # FORWARD
from edge.geometry.geodesy import step_m  # FORWARD
from edge.geometry.geodesy import offsets_m  # FORWARD
from edge.geometry.geodesy import positions_at  # FORWARD
