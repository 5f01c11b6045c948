"""`treescout calibrate mount`."""

from pathlib import Path

import click

from treescout.commands import options
from treescout.commands.reporting import progress_bar


@click.command()
@click.argument("log", type=options.FILE)
@click.option(
    "--out",
    "--camera",
    type=options.FILE,
    default="camera.toml",
    show_default=True,
    help="If it exists, it is the starting point and only its mount changes.",
)
@click.option(
    "--lever-arm",
    type=(float, float, float),
    metavar="RIGHT FORWARD UP",
    help="Metres from the GPS antenna to the camera.",
)
def mount(log: Path, out: Path, lever_arm: tuple[float, float, float] | None) -> None:
    """Measure the mounting angles and clock offset from a survey's log."""
    from calibration.mount import calibrate_mount

    with progress_bar() as progress:
        solutions = calibrate_mount(log, out, lever_arm, progress)
    for solution in solutions:
        if solution.name:
            click.echo(f"[{solution.name}]")
        for term in ("yaw", "pitch", "roll", "clock_offset"):
            value, error = getattr(solution.camera.mount, term), solution.error[term]
            found = (
                f"{value:+.3f} s ± {error:.3f}" if term == "clock_offset" else f"{value:+.2f}° ± {error:.2f}"
            )
            click.echo(
                f"{term:13}{'this survey cannot determine it' if term in solution.undetermined else found}"
            )
    if any(solution.undetermined for solution in solutions):
        click.echo(
            "What it cannot determine is unchanged. Turn corners, and pass the same trees both ways.",
            err=True,
        )
    click.echo(f"Saved {out}. To apply it: treescout locate {log} --camera {out}", err=True)
    click.echo("Give later runs this --camera, with the same --pitch and --facing as before.", err=True)
