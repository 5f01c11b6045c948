"""Names for the array types that pass between stages, and a base for dataclasses of parallel arrays."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]
Image: TypeAlias = NDArray[Any]
"""Rows by columns by blue, green and red, as uint8."""

T = TypeVar("T", bound="Columns")


class Columns:
    """Gives a dataclass whose fields are parallel arrays a length, and indexing by row."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self: T, rows: Ints | Mask | slice) -> T:
        return type(self)(*[column[rows] for column in vars(self).values()])


def stacked(parts: Sequence[T]) -> T:
    """The rows of all the parts, one part after another."""
    columns = zip(*[vars(part).values() for part in parts], strict=True)
    return type(parts[0])(*[np.concatenate(column) for column in columns])


def first_true(mask: Mask) -> int | None:
    """The index of the first true value, if there is one."""
    return int(mask.argmax()) if mask.any() else None
