"""What the benchmarks share: surveys with known trees, their scorer, a timer and tables."""

import importlib
import math
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import click

SHARED = click.argument("shared", type=click.Path(exists=True, file_okay=False, path_type=Path))
MISSED: list[str] = []


def script(shared: Path, name: str) -> ModuleType:
    sys.path.insert(0, str(shared / "scenes"))
    sys.dont_write_bytecode = True
    return importlib.import_module(name)


def score(shared: Path, truth: Path, log: Path, reach_m: float) -> dict[str, float]:
    try:
        return dict(script(shared, "score").score(truth, log, reach_m))
    except SystemExit:  # the log holds no trees
        return {"f1": 0.0}


class Took(NamedTuple):
    clock_s: float
    processor_s: float
    megabytes: float


def timed_python(*arguments: object, serves: bool = False) -> Took:
    """From start to exit, or to its first line of output if it `serves`. Not for Windows."""
    stopwatch = [sys.executable, Path(__file__).with_name("stopwatch.py"), *["--serves"] * serves]
    done = subprocess.run([*stopwatch, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr)
    return Took(*map(float, done.stdout.split()))


def timed_command(*arguments: object, serves: bool = False) -> Took:
    return timed_python("-m", "treescout", *arguments, serves=serves)


def check_target(name: str, figure: float, least: float = -math.inf, most: float = math.inf) -> None:
    """Notes a miss, so that the benchmark can print the rest before `exit_if_missed`."""
    if not least <= figure <= most:
        wanted = f"at most {most:g}" if figure > most else f"at least {least:g}"
        click.echo(f"Missed: {name} is {figure:.3g}, and should be {wanted}", err=True)
        MISSED.append(name)


def exit_if_missed() -> None:
    sys.exit(bool(MISSED))


def print_row(*cells: object) -> None:
    click.echo(f"| {' | '.join(map(str, cells))} |")


def print_header(*cells: str) -> None:
    print_row(*cells)
    click.echo("|---" * len(cells) + "|")
