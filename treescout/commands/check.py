"""`treescout check`."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge.unit.paths import CONFIG
from treescout.commands import options
from treescout.commands.reporting import counted

if TYPE_CHECKING:
    from edge.unit.status import Finding

COLOURS = {"go": "green", "warn": "yellow", "no-go": "red"}


@click.command()
@click.argument("source", required=False)
@click.option("--config", type=options.FILE, help=f"A unit.toml.  [default with no SOURCE: {CONFIG}]")
@click.option("--telemetry", metavar="ADDRESS", help="gpsd://HOST:PORT or mavlink:ADDRESS.")
@options.of_a_survey
@click.option(
    "--wait",
    type=click.FloatRange(0, 3600),
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="The longest to wait for the cameras and a fix.",
)
@options.as_json
def check(config: Path | None, wait: float, as_json: bool, **chosen: Any) -> None:
    """Say whether a unit is ready to survey: go or no-go. No-go exits with 1.

    It takes a live run's options, and writes nothing. If that survey is running, it is asked instead.
    """
    from edge.unit.checks import check
    from edge.unit.config import unit_config

    if config is None and chosen["source"] is None:
        if not CONFIG.exists():
            raise click.UsageError(f"give a camera as SOURCE, or --config: there is no {CONFIG}")
        config = CONFIG
    findings = check(unit_config(config, **options.typed(chosen)), wait)
    failed = [finding.topic for finding in findings if finding.grade == "no-go"]
    if as_json:
        click.echo(json.dumps({"go": not failed, "findings": list(map(asdict, findings))}, indent=2))
    else:
        print_findings(findings)
        warnings = sum(finding.grade == "warn" for finding in findings)
        go = f"GO, with {counted(warnings, 'warning')}" if warnings else "GO"
        verdict = f"NO-GO: {', '.join(failed)}" if failed else go
        click.secho(f"\n{verdict}", fg=COLOURS["no-go" if failed else "go"], bold=True)
    sys.exit(bool(failed))


def print_findings(findings: Sequence["Finding"]) -> None:
    width = max((len(finding.topic) for finding in findings), default=0)
    for finding in findings:
        grade = click.style(f"{finding.grade.upper():<5}", fg=COLOURS[finding.grade], bold=True)
        click.echo(f"{grade}  {finding.topic:<{width}}  {finding.text}")
