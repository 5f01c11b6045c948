"""Rows of a dataclass whose fields are parallel arrays."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from edge.arrays import Ints, Mask

T = TypeVar("T", bound="Columns")


class Columns:
    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self: T, rows: Ints | Mask | slice) -> T:
        return type(self)(*[column[rows] for column in vars(self).values()])


def stacked(parts: Sequence[T]) -> T:
    columns = zip(*[vars(part).values() for part in parts], strict=True)
    return type(parts[0])(*[np.concatenate(column) for column in columns])
