"""The scripts that make surveys with known trees, and score a log against them."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

import click

SHARED = click.argument("shared", type=click.Path(exists=True, file_okay=False, path_type=Path))


def script(shared: Path, name: str) -> ModuleType:
    sys.path.insert(0, str(shared / "scenes"))
    sys.dont_write_bytecode = True
    return importlib.import_module(name)


def score(shared: Path, truth: Path, log: Path, reach_m: float) -> dict[str, float]:
    try:
        return dict(script(shared, "score").score(truth, log, reach_m))
    except SystemExit:  # the log holds no trees
        return {"f1": 0.0}


def print_row(*cells: object) -> None:
    click.echo(f"| {' | '.join(map(str, cells))} |")


def print_header(*cells: str) -> None:
    print_row(*cells)
    click.echo("|---" * len(cells) + "|")
