"""`treescout service`."""

from pathlib import Path

import click

from edge.unit.paths import CONFIG
from treescout.commands import options

root = click.option(
    "--root",
    type=options.FOLDER,
    default="/",
    help="Change the system in this folder, such as a mounted SD card, and not the running one.",
)


@click.group()
def service() -> None:
    """Make a unit survey whenever it is switched on."""


@service.command()
@click.option("--config", type=options.FILE, default=CONFIG, show_default=True, help="The unit.toml to use.")
@click.option("--example", type=click.Choice(["drone", "van"]), help="Begin that file from an example.")
@click.option(
    "--drive-label",
    default="TREESCOUT",
    show_default=True,
    help="A USB drive with this label gets a copy of the logs.",
)
@root
def install(config: Path, example: str | None, drive_label: str, root: Path) -> None:
    """Install the systemd units, to start at the next boot. Run it again after moving any file."""
    from edge.unit.service import install

    for path in install(config, example, drive_label.upper(), root):
        click.echo(f"Wrote {path}", err=True)
    click.echo(
        f"\nThe survey starts at every boot. To start it now, once {config} fits the unit:\n"
        "  sudo systemctl restart treescout\n"
        f"  sudo -u treescout treescout check{'' if config == CONFIG else f' --config {config}'}",
        err=True,
    )


@service.command()
@root
def remove(root: Path) -> None:
    """Stop and remove the systemd units. Logs and unit.toml stay."""
    from edge.unit.service import remove

    removed = remove(root)
    click.echo("\n".join(f"Removed {path}" for path in removed) or "The service is not installed.", err=True)
