"""Faults that the user can mend. The command line shows each as one line, with no traceback."""

from pathlib import Path

from pydantic import ValidationError

_PLAINLY = {"missing": "is missing", "extra_forbidden": "no such key"}


class TreeScoutError(Exception):
    """Any fault that is reported to the user rather than being a bug."""


class InputError(TreeScoutError):
    """A file that cannot be used, with the cause."""

    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(path, cause)
        self.path = Path(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


def first_fault(error: ValidationError) -> str:
    """One line for the first field that pydantic rejected."""
    fault = error.errors()[0]
    field = ".".join(map(str, fault["loc"]))
    message = _PLAINLY.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{field}: {message}" if field else message
