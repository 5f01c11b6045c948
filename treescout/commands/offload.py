"""`treescout offload`."""

from pathlib import Path

import click

from edge.unit.paths import LOGS

PATH = click.Path(path_type=Path)


@click.command()
@click.argument("sources", metavar="[LOG|FOLDER]...", nargs=-1, type=PATH)
@click.option("--to", type=PATH, required=True, metavar="FOLDER", help="The drive, or any folder.")
@click.option("--name", help="This unit's folder there. By default its host name.")
@click.option("--remove", is_flag=True, help="Remove each log once its copy has been read back.")
@click.option("--verify", is_flag=True, help="Copy nothing: check the copies against their hashes.")
def offload(sources: tuple[Path, ...], to: Path, name: str | None, remove: bool, verify: bool) -> None:
    """Copy what is new in a unit's logs to a drive, even while it surveys.

    By default, the logs in the service's folder, /var/lib/treescout.
    """
    if verify and (sources or remove):
        raise click.UsageError("--verify takes only --to")
    if not (verify or sources or LOGS.is_dir()):
        raise click.UsageError("name the logs to copy, or their folder")
    faults = _verify(to) if verify else _copy(sources or (LOGS,), to, name, remove)
    if faults:
        raise click.ClickException("\nError: ".join(faults))


def _copy(sources: tuple[Path, ...], to: Path, name: str | None, remove: bool) -> list[str]:
    from office.offload import offload

    result = offload(sources, to, name, remove)
    for note in result.notes:
        click.echo(f"Warning: {note}", err=True)
    for done in result.logs:
        trees = "damaged" if done.trees is None else f"{done.trees:,} trees"
        verb, removed = "copied to" if done.new else "already in", ", and removed" if done.removed else ""
        click.echo(f"{click.format_filename(done.log)}: {verb} {done.copy} ({trees}){removed}", err=True)
    if not result.faults:
        new = sum(done.new for done in result.logs)
        counts = f"{new:,} copied and checked, {len(result.logs) - new:,} already there"
        click.echo(f"Logs: {counts if result.logs else 'none found'}", err=True)
    return result.faults


def _verify(drive: Path) -> list[str]:
    from office.offload import verify

    found = verify(drive)
    sound = sum(fault is None for fault in found.values())
    click.echo(f"Logs: {sound:,} of {len(found):,} match their hashes", err=True)
    return [f"{path}: {fault}" for path, fault in found.items() if fault]
