"""`treescout export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from treescout.commands.train_extra import train_extra

if TYPE_CHECKING:
    from edge.inference.manifest import Precision


@click.command()
@click.argument("checkpoint", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="A new model folder, or one that lacks this kind of network.",
)
@click.option(
    "--images",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Calibrate INT8 on these, not on the samples in the checkpoint.",
)
@click.option("--precision", type=click.Choice(["fp32", "int8"]), help="Write only this one, not both.")
def export(checkpoint: Path, out: Path, images: Path | None, precision: "Precision | None") -> None:
    """Turn a checkpoint into a model folder of ONNX files."""
    with train_extra():
        from export.checkpoints import export_checkpoint

    export_checkpoint(checkpoint, out, images, [precision] if precision else ["fp32", "int8"])
    click.echo(f"Saved {out}. Use it with --model {out}", err=True)
