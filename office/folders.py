"""The files that a person means by a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from edge.system_names import SYSTEM_NAME


def files_under(folder: Path, without: Path | None = None) -> Iterator[Path]:
    """At any depth, in order. A sub-folder that cannot be read raises."""
    for each, subfolders, names in os.walk(folder, onerror=_raise):
        subfolders[:] = [name for name in _meant(subfolders) if Path(each, name) != without]
        yield from (Path(each, name) for name in _meant(names))


def _meant(names: list[str]) -> list[str]:
    return sorted(name for name in names if not SYSTEM_NAME.fullmatch(name))


def _raise(error: OSError) -> None:
    raise error
