# ruff: noqa
# fmt: off
from edge.sources.card import settings_for as own_settings  # FORWARD
