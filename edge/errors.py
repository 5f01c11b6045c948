"""Faults that the user can mend. The command line shows each as one line, with no traceback."""

import errno
from pathlib import Path

from pydantic import ValidationError

from edge.addresses import without_passwords

_PLAINLY = {"missing": "is missing", "extra_forbidden": "no such key"}
WRITE_FAULTS = {
    errno.ENOSPC: "the disk is full: free some space, or write elsewhere",
    errno.EDQUOT: "your share of the disk is full: free some space, or write elsewhere",
    errno.EFBIG: "too large a file for this disk: write elsewhere. FAT32 holds no file over 4 GB",
    errno.EROFS: "the disk is read-only: check a card's lock switch, or write elsewhere",
    errno.EACCES: "permission denied: it or its folder is read-only, not yours, or open in another program",
}


class TreeScoutError(Exception):
    """Any fault that is reported to the user rather than being a bug."""

    def __str__(self) -> str:
        return without_passwords(super().__str__())


class InputError(TreeScoutError):
    """A file that cannot be used, with the cause."""

    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(path, cause)
        self.path = Path(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{without_passwords(str(self.path))}: {without_passwords(self.cause)}"


def system_fault(error: OSError) -> str:
    """One line for the operating system's error, with the mend where the disk is full or read-only."""
    cause = WRITE_FAULTS.get(error.errno or 0) or error.strerror or str(error)
    return without_passwords(f"{error.filename}: {cause}" if error.filename else cause)


def first_fault(error: ValidationError) -> str:
    """One line for the first field that pydantic rejected."""
    fault = error.errors()[0]
    field = ".".join(map(str, fault["loc"]))
    message = _PLAINLY.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{field}: {message}" if field else message
