"""Checkpoint files: tensors and plain values only, so that opening one runs no code."""

import pickle
from pathlib import Path
from typing import Any

import torch

from edge.errors import InputError
from edge.files.atomic import written_whole


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Its "kind" says which network it holds."""
    with path.open("rb") as file:
        try:
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
            raise InputError(path, "not a checkpoint from `treescout train`, or a damaged one") from error
    if not isinstance(checkpoint, dict) or "kind" not in checkpoint:
        raise InputError(path, "not a checkpoint from `treescout train`")
    return checkpoint


def write_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    """An interruption leaves the previous checkpoint whole."""
    with written_whole(path) as partial, partial.open("wb") as file:
        torch.save(checkpoint, file)
