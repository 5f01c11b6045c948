"""`treescout track`."""

import sys
from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def track(file: Path) -> None:
    """Print the poses of a telemetry file, a video or photos as a Pose CSV."""
    from edge.frames.source_poses import read_poses
    from edge.telemetry.pose_csv import write_pose_csv

    table, faults = read_poses(file)
    write_pose_csv(table, sys.stdout)
    for fault in faults:
        click.echo(f"Warning: {fault}", err=True)
    if unplaced := int((~table.track.placed).sum()):
        click.echo(f"Left out {unplaced:,} of {len(table.track):,}, which have no position.", err=True)
