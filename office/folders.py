"""The files that a person means by a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from edge.frames.files import PASSED_OVER


def files_under(folder: Path, without: Path | None = None) -> Iterator[Path]:
    """At any depth, in order. A sub-folder that cannot be read raises."""
    for each, subfolders, names in os.walk(folder, onerror=_raise):
        subfolders[:] = [name for name in _meant(subfolders) if Path(each, name) != without]
        yield from (Path(each, name) for name in _meant(names))


def _meant(names: list[str]) -> list[str]:
    return sorted(name for name in names if not PASSED_OVER.fullmatch(name))


def _raise(error: OSError) -> None:
    raise error
