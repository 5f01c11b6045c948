"""camera.toml and unit.toml as people type them."""

from pathlib import Path
from typing import Any

import tomli

from edge.errors import InputError
from edge.files.text import encoding_of

MAX_FILE_BYTES = 100_000  # a rig of twenty cameras takes 5 kB


def read_toml_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(path, f"larger than {MAX_FILE_BYTES:,} bytes, so it is no settings file")
        return data.decode(encoding_of(path, data)).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror}") from error


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    """Keys come back in lower case, with `_` for `-`. The names in `[cameras.NAME]` stay as typed."""
    try:
        return _respelled(path, tomli.loads(text))
    except tomli.TOMLDecodeError as error:
        fix = ". Write a path with / in place of \\" if "\\" in text else ""
        raise InputError(path, f"not valid TOML: {error}{fix}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(path, "not valid TOML: a value is too long, or too deeply nested") from error


def plain_key(typed: str) -> str:
    return typed.lower().replace("-", "_")


def _respelled(path: Path, table: dict[str, Any]) -> dict[str, Any]:
    respelled: dict[str, Any] = {}
    for typed, value in table.items():
        key = plain_key(typed)
        if key in respelled:
            raise InputError(path, f"{key}: given twice, in different spellings")
        if key != "cameras":
            respelled[key] = _respelled(path, value) if isinstance(value, dict) else value
        elif isinstance(value, dict) and all(isinstance(own, dict) for own in value.values()):
            respelled[key] = {name: _respelled(path, own) for name, own in value.items()}
        else:
            raise InputError(path, "cameras: write each as a table, such as [cameras.left]")
    return respelled
