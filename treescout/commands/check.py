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

if TYPE_CHECKING:
    from edge.unit.status import Finding, Verdict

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
    from edge.unit.status import verdict_of

    if config is None and chosen["source"] is None:
        if not CONFIG.exists():
            raise click.UsageError(f"give a camera as SOURCE, or --config: there is no {CONFIG}")
        config = CONFIG
    findings = check(unit_config(config, **options.typed(chosen)), wait)
    verdict = verdict_of(findings)
    go = verdict.grade != "no-go"
    if as_json:
        answer = {"go": go, "verdict": asdict(verdict), "findings": list(map(asdict, findings))}
        click.echo(json.dumps(answer, indent=2))
    else:
        print_verdict(verdict)
        print_findings(findings)
    sys.exit(not go)


def print_verdict(verdict: "Verdict") -> None:
    lines = [verdict.title, *(f"  {reason}" for reason in verdict.reasons), ""]
    click.secho("\n".join(lines), fg=COLOURS[verdict.grade], bold=True)


def print_findings(findings: Sequence["Finding"]) -> None:
    width = max((len(finding.topic) for finding in findings), default=0)
    for finding in findings:
        grade = click.style(f"{finding.grade.upper():<5}", fg=COLOURS[finding.grade], bold=True)
        click.echo(f"{grade}  {finding.topic:<{width}}  {finding.text}")
