# ruff: noqa
# fmt: off
from edge.files.toml import MAX_FILE_BYTES  # FORWARD
from edge.files.toml import read_toml_text  # FORWARD
from edge.files.toml import parse_toml  # FORWARD
from edge.files.toml import plain_key  # FORWARD
