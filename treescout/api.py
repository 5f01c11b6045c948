"""The public functions. Each does what the command of the same name does, and takes the same options."""

import datetime
from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Literal, TypeAlias

from edge.files.atomic import free_name
from edge.log.database import reading
from edge.log.summary import Progress, Summary
from edge.log.trees import Tree, all_trees, tree_photo
from edge.settings import Season, Sensitivity, checked_settings

if TYPE_CHECKING:
    from office.drawings import Drawn
    from office.geotiffs import MosaicFiles

AnyPath: TypeAlias = str | PathLike[str]


def run(
    source: AnyPath | None = None,
    log: AnyPath | None = None,
    *,
    telemetry: AnyPath | None = None,
    camera: AnyPath | None = None,
    model: AnyPath | None = None,
    pitch: float | None = None,
    facing: float | None = None,
    fov: float | None = None,
    terrain: AnyPath | None = None,
    area: AnyPath | None = None,
    date: datetime.date | str | None = None,
    bands: Sequence[int] | str | None = None,
    crs: str | None = None,
    clock_offset: float | None = None,
    time_zone: float | None = None,
    time_lapse: float | None = None,
    season: Season | None = None,
    sensitivity: Sensitivity | None = None,
    every_frame: bool = False,
    provider: Literal["auto", "cpu", "cuda", "tensorrt"] | None = None,
    config: AnyPath | None = None,
    keep_frames: AnyPath | None = None,
    progress: Progress | None = None,
    stop: Event | None = None,
) -> Summary:
    """Adds the trees of a recording, a card, an orthomosaic or live cameras to the log.

    A live survey ends when `stop` is set, or on SIGTERM or Ctrl-C.
    """
    from treescout.surveys import survey

    options = {
        "source": source and fspath(source),
        "log": log,
        "telemetry": telemetry and fspath(telemetry),
        "camera": camera,
        "model": model if model is None or isinstance(model, str) else str(Path(model).absolute()),
        "pitch": pitch,
        "facing": facing,
        "fov": fov,
        "terrain": terrain,
        "area": area,
        "date": date,
        "bands": bands,
        "crs": crs,
        "clock_offset": clock_offset,
        "time_zone": time_zone,
        "time_lapse": time_lapse,
        "season": season,
        "sensitivity": sensitivity,
        "every_frame": every_frame or None,
        "provider": provider,
        "keep_frames": keep_frames,
    }
    given = {name: value for name, value in options.items() if value is not None}
    return survey(None if config is None else Path(config), given, progress or _silently, stop)


def locate(
    source: AnyPath,
    log: AnyPath | None = None,
    *,
    camera: AnyPath | None = None,
    method: Literal["map", "bearings"] = "map",
    pitch: float | None = None,
    facing: float | None = None,
    terrain: AnyPath | None = None,
    progress: Progress | None = None,
) -> Summary:
    """Adds a Sightings CSV's trees to `log`, or solves a log again: in place, unless `log` names a copy."""
    from edge import locate as job

    settings = checked_settings(camera=camera, pitch=pitch, facing=facing, terrain=terrain)
    return job.locate(
        Path(source), None if log is None else Path(log), method, settings, progress or _silently
    )


def mosaic(
    log: AnyPath,
    out: AnyPath | None = None,
    *,
    surface: AnyPath | None = None,
    crs: str | None = None,
    progress: Progress | None = None,
) -> "MosaicFiles":
    """Writes the log's mosaic as a GeoTIFF, and its surface too if that is given a name."""
    from office.geotiffs import write_geotiffs

    target = Path(out or f"{Path(log).stem}-mosaic.tif")
    return write_geotiffs(Path(log), target, Path(surface) if surface else None, crs, progress or _silently)


def draw(
    log: AnyPath,
    out: AnyPath | None = None,
    *,
    source: AnyPath | None = None,
    progress: Progress | None = None,
) -> "Drawn":
    """Marks the log's trees on its photos or frames, as JPEG files in a new folder."""
    from office.drawings import draw_log

    folder = Path(out) if out else free_name(Path(f"{Path(log).stem}-pictures"))
    return draw_log(Path(log), folder, Path(source) if source else None, progress or _silently)


def read_trees(log: AnyPath) -> list[Tree]:
    """The log's confirmed trees, in the order that they were first seen."""
    with reading(Path(log)) as database:
        return all_trees(database)


def read_photo(log: AnyPath, tree_id: str) -> bytes | None:
    """A tree's crown as a JPEG, if the log has one."""
    with reading(Path(log)) as database:
        return tree_photo(database, tree_id)


def _silently(done: int, total: int) -> None:
    """Progress that nobody watches."""
