"""`treescout status`."""

import os
import sys
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge.unit.paths import CONFIG
from treescout.commands import options
from treescout.commands.check import print_findings, print_verdict
from treescout.commands.reporting import trees_line

if TYPE_CHECKING:
    from edge.unit.status import StatusReport


@click.command()
@click.argument("address", required=False)
@click.option("--config", type=options.FILE, help=f"The unit.toml that it runs with.  [default: {CONFIG}]")
@options.as_json
def status(address: str | None, config: Path | None, as_json: bool) -> None:
    """Show how a running survey is doing. No-go exits with 1.

    ADDRESS is the page of another unit, with its token.
    """
    from edge.unit.status import configured_address, fetch_report

    config = config or (CONFIG if os.access(CONFIG, os.R_OK) else None)
    address = address or configured_address(config)
    report = fetch_report(address)
    if as_json:
        click.echo(report.model_dump_json(indent=2))
    else:
        _print(report, address)
    sys.exit(report.verdict.grade == "no-go")


def _print(report: "StatusReport", address: str) -> None:
    surveying = report.state == "surveying"
    running = f" for {timedelta(seconds=round(report.running_s))}" if surveying else ""
    print_verdict(report.verdict)
    click.echo(f"Unit:   {report.unit}, {report.state}{running}")
    if not surveying:
        return
    if report.trees is not None:
        click.echo(trees_line(report.trees, report.log))
    click.echo(f"Frames: {report.frames_used:,} used")
    click.echo(f"Ground: {report.coverage or 'the log cannot be read'}")
    click.echo(f"Page:   {address.partition('?')[0]}")
    if report.copying:
        click.echo("Drive:  being copied to, so leave it in")
    click.echo()
    print_findings(report.findings)
