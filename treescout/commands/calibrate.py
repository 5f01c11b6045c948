"""`treescout calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from treescout.commands.options import FILE
from treescout.commands.reporting import progress_bar

if TYPE_CHECKING:
    from calibration.board import BoardSearch
    from calibration.lens import LensModel, LensSolution

GOOD_COVERAGE = 0.6  # of the picture; below this its edges rest on extrapolation


@click.group()
def calibrate() -> None:
    """Measure a camera and write camera.toml."""


@calibrate.command()
@click.option("--out", type=FILE, default="board.pdf", show_default=True, help="A new .pdf or .png file.")
def board(out: Path) -> None:
    """Save a ChArUco board to print."""
    from calibration.board_sheet import save_sheet

    save_sheet(out)
    click.echo(f"Saved {out}. Print it at any size, fix it to something flat, and film it.", err=True)


@calibrate.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option(
    "--out", type=FILE, default="camera.toml", show_default=True, help="If it exists, only its lens changes."
)
@click.option("--name", default="", help="Which of a rig's cameras this is.")
@click.option("--model", type=click.Choice(["pinhole", "fisheye"]), help="By default, whichever fits better.")
def lens(source: Path, out: Path, name: str, model: "LensModel | None") -> None:
    """Measure a lens from photos or a video of a board.

    SOURCE is a folder of photos or a video of any chessboard or ChArUco board. `treescout calibrate board`
    makes one.
    """
    from calibration.board import search_boards
    from calibration.camera_writer import lens_keys, update_camera
    from calibration.lens import WeakViewsError, solve_lens
    from edge.errors import InputError

    with progress_bar() as progress:
        search = search_boards(source, progress)
    for fault in search.faults:
        click.echo(f"Warning: {fault}", err=True)
    try:
        solution = solve_lens(search.views, *search.size, model)
    except WeakViewsError as error:
        raise InputError(source, str(error)) from error
    update_camera(out, lens_keys(solution.camera), name)
    _print_views(search, solution)
    _print_lens(solution)
    click.echo(f"Saved {out}. Use it with --camera {out}", err=True)


@calibrate.command()
@click.argument("log", type=FILE)
@click.option(
    "--out",
    "--camera",
    type=FILE,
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


def _print_views(search: "BoardSearch", solution: "LensSolution") -> None:
    rows = dict.fromkeys((view.name for view in search.views), "not used: much like another")
    for view in solution.views:
        note = "" if view.used else "  not used: fits badly"
        rows[view.name] = f"{view.corners:3} corners  {view.error_px:5.2f} px{note}"
    rows |= dict.fromkeys(search.boardless, "no board found")
    width = max(map(len, rows))
    click.echo("\n".join(f"{name:{width}}  {row}" for name, row in rows.items()))


def _print_lens(solution: "LensSolution") -> None:
    camera, used = solution.camera, sum(view.used for view in solution.views)
    lines = [
        f"Lens:  {camera.model}, {camera.width}×{camera.height}, "
        f"focal length {camera.fx:.1f} px ± {2 * solution.focal_error:.2%}",
        f"Views: {used} used, {solution.error_px:.2f} px error, {solution.coverage:.0%} of the frame covered",
    ]
    if solution.coverage < GOOD_COVERAGE:
        lines.append("Warning: the board missed the picture's edges, so the distortion there is less sure.")
    click.echo("\n".join(lines), err=True)
