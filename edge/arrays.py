"""Names for the array types that pass between stages."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[Any]
Image: TypeAlias = NDArray[Any]
"""Rows by columns by blue, green and red, as uint8."""
