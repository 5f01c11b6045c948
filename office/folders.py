"""The files that a person means by a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

# Hidden ones, and systems' own. Their waste baskets hold the logs that were thrown away.
_PASSED_OVER = re.compile(
    r"\..*|[$#@]recycle(\.bin)?|@eaDir|System Volume Information|lost\+found|__MACOSX|Thumbs\.db",
    re.IGNORECASE,
)


def files_under(folder: Path, without: Path | None = None) -> Iterator[Path]:
    """At any depth, in order. A sub-folder that cannot be read raises."""
    for each, subfolders, names in os.walk(folder, onerror=_raise):
        subfolders[:] = [name for name in _meant(subfolders) if Path(each, name) != without]
        yield from (Path(each, name) for name in _meant(names))


def _meant(names: list[str]) -> list[str]:
    return sorted(name for name in names if not _PASSED_OVER.fullmatch(name))


def _raise(error: OSError) -> None:
    raise error
