"""Sends each kind of checkpoint to its exporter."""

from collections.abc import Collection
from pathlib import Path

from edge.errors import InputError
from edge.inference.manifest import Precision
from export.detector import export_detector
from export.health import export_health
from training.checkpoint import read_checkpoint

EXPORTERS = {"detector": export_detector, "health": export_health}


def export_checkpoint(path: Path, out: Path, images: Path | None, precisions: Collection[Precision]) -> None:
    checkpoint = read_checkpoint(path)
    if checkpoint["kind"] not in EXPORTERS:
        raise InputError(path, f"holds an unknown kind of network: {checkpoint['kind']}")
    EXPORTERS[checkpoint["kind"]](checkpoint, out, images, precisions)
