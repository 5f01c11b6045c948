"""Explains a missing `train` extra in one line."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

PACKAGES = {"onnx", "timm", "torch", "torchvision"}


@contextmanager
def train_extra() -> Iterator[None]:
    """Goes around the imports that need torch."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in PACKAGES:
            raise
        cause = f"this command needs {error.name}: install the train extra, pip install 'treescout[train]'"
        raise click.ClickException(cause) from error
