"""Progress and summaries for people, on standard error."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from edge.log.summary import Progress, Summary


@contextmanager
def progress_bar(unit: str = "frames") -> Iterator["Progress | None"]:
    """Gives a callback that draws the bar, or None where standard error is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (rich.BarColumn(), rich.MofNCompleteColumn(), unit, rich.TimeRemainingColumn())
    with rich.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)


def by_health(counts: Mapping[Any, int]) -> str:
    """Such as "812 healthy, 4 dead", without the grades that no tree has."""
    return ", ".join(f"{count:,} {health}" for health, count in counts.items() if count)


def trees_line(
    counts: Mapping[Any, int], file: Path | str | None, new: int | None = None, job: str = ""
) -> str:
    """Such as "Trees:  816 in survey.db (+12 from this run): 812 healthy, 4 dead"."""
    total, grades = sum(counts.values()), by_health(counts)
    where = f" in {file}" if file else ""
    change = "" if new in (None, total) else f" ({new:+,} from this {job})"
    line = f"Trees:  {total:,}{where}{change}"
    return f"{line}: {grades}" if grades else line


def failure_lines(summary: "Summary") -> list[str]:
    """What comes first, if a survey mostly failed or found no trees."""
    lines = [summary.headline, summary.why_no_trees and f"No trees. {summary.why_no_trees}"]
    return [line for line in lines if line]


def print_summary(summary: "Summary") -> None:
    skipped = "".join(f", {count:,} skipped ({reason})" for reason, count in summary.frames_skipped.items())
    speed = ""
    if summary.recording_s and summary.frames_used:
        speed = f", {summary.recording_s / summary.elapsed_s:.1f} times real time"
    lines = failure_lines(summary) + [f"Warning: {fault}" for fault in summary.faults]
    lines.append(trees_line(summary.trees, summary.log, summary.new_trees, "run"))
    lines.append(f"Frames: {summary.frames_used:,} used{skipped}")
    lines += [f"Lost:   {line}" for line in summary.losses.lines()]
    if summary.recordings > 1:
        lines.append(f"Read:   {summary.recordings:,} recordings")
    elif summary.sidecars:
        lines.append(f"Read:   {', '.join(map(str, summary.sidecars))}")
    if summary.model:
        lines.append(f"Model:  {summary.model}")
    lines.append(f"Time:   {summary.elapsed_s:.1f} s{speed}")
    lines += [f"Note:   {note}" for note in summary.notes]
    if summary.stopped:
        lines.append("Stopped before the end. Run the same command to go on.")
    click.echo("\n".join(lines), err=True)
