"""Names for new files that replace nothing."""

import itertools
import os
from pathlib import Path


def free_name(wanted: Path, also: str | None = None) -> Path:
    """The first of NAME, NAME-2 and so on that is free, and free with the suffix `also` too if given."""
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    return next(
        name
        for name in itertools.chain([wanted], numbered)
        if not os.path.lexists(name) and (also is None or not os.path.lexists(name.with_suffix(also)))
    )
