# ruff: noqa
# fmt: off
from edge.files.fingerprint import key_of  # FORWARD
from edge.files.fingerprint import whole_key  # FORWARD
from edge.files.fingerprint import sampled_key  # FORWARD
from edge.files.fingerprint import opening_key  # FORWARD
