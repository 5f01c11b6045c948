"""`treescout track`."""

from pathlib import Path
from typing import TextIO, cast

import click


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def track(file: Path) -> None:
    """Print the poses of a telemetry file, a video, photos or a whole card as a Pose CSV."""
    import numpy as np

    from edge.sources.recorded_poses import read_poses
    from edge.telemetry.pose_csv import write_pose_csv

    table = read_poses(file)
    with click.open_file("-", "w", encoding="utf-8") as standard_output:
        write_pose_csv(table, cast(TextIO, standard_output))
    for note in table.notes:
        click.echo(f"Note: {note}", err=True)
    for fault in table.faults:
        click.echo(f"Warning: {fault}", err=True)
    if table.angles != "camera" and not np.isnan(table.track.yaw_deg).all():
        click.echo("The angles are the vehicle's, not a camera's.", err=True)
    if unplaced := int((~table.track.placed).sum()):
        click.echo(f"Left out {unplaced:,} of {len(table.track):,}, which have no position.", err=True)
