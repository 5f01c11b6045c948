"""Makes a batch's jobs: one for each recording on its cards and in its folders."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from edge.errors import InputError
from edge.frames.card import Take, find_recordings
from edge.frames.files import find_media
from edge.geometry.rasters import opened
from edge.inference.models import BUNDLED_NAMES
from edge.ortho.recognition import is_mosaic
from edge.settings import Settings
from edge.survey.summary import Summary
from office.batch import Batch, batch
from office.workers import cluster_workers, local_workers

COLOUR_BANDS = 3


def run_batch(
    sources: Sequence[Path],
    log: Path,
    settings: Settings,
    logs: Path | None,
    workers: int | None,
    scheduler: str | None,
    report: Callable[[Path, Summary | str], None],
) -> Batch:
    """`report` is told of each recording as it ends, with its summary or its fault."""
    found: dict[Path, Path | Take] = {}
    faults: dict[Path, str] = {}
    for source in sources:
        source.stat()
        nothing = [(source, f"{source}: holds no recording and no orthomosaic in colour")]
        for path, recording in list(_recordings(source.resolve())) or nothing:
            if isinstance(recording, str):
                faults[path] = recording
            else:
                found[path] = recording
    for path, fault in faults.items():
        report(path, fault)
    longest = sorted(found, key=lambda path: -getattr(found[path], "frames", 0))  # so that all end together
    jobs = {path: partial(_survey, found[path], _anywhere(settings)) for path in longest}
    folder = logs or log.with_name(f"{log.stem}-logs")
    with cluster_workers(scheduler, workers) if scheduler else nullcontext(local_workers(workers)) as team:
        done = batch(jobs, log, folder, team, report)
    return replace(done, failed=faults | done.failed)


def _recordings(source: Path) -> Iterator[tuple[Path, Path | Take | str]]:
    """By its first file, each recording or orthomosaic, or why it cannot be read."""
    maps = {path: bands for path in find_media(source)[0].values() if (bands := _bands_of_map(path))}
    # A stitcher's folder holds height models too.
    mosaics = [path for path, bands in maps.items() if bands >= COLOUR_BANDS or path == source]
    yield from zip(mosaics, mosaics, strict=True)
    try:
        card = find_recordings(source)
    except InputError as error:
        if error.path not in maps:
            yield source, str(error)
        return
    yield from ((take.files[0], take) for take in card.recordings if not maps.keys() >= set(take.files))
    for fault in filter(None, (each.fault for each in card.left_out)):
        if (path := Path(fault.partition(": ")[0])) not in maps:
            yield path, fault


def _bands_of_map(path: Path) -> int:
    """0 for anything but a sound GeoTIFF."""
    with suppress(InputError):
        if is_mosaic(path):
            with opened(path) as raster:
                return int(raster.count)
    return 0


def _anywhere(settings: Settings) -> Settings:
    """A cluster's workers have working folders of their own."""
    paths: dict[str, object] = {name: value.resolve() for name, value in settings if isinstance(value, Path)}
    if settings.model and settings.model not in BUNDLED_NAMES:
        paths["model"] = str(Path(settings.model).resolve())
    return settings.model_copy(update=paths)


def _survey(recording: Path | Take, settings: Settings, log: Path) -> Summary:
    if isinstance(recording, Take):
        from edge.survey.run import run

        return run(recording, log, settings, lambda done, total: None)
    from edge.ortho import run as mosaics

    without_camera = settings.model_copy(update=dict.fromkeys(mosaics.CAMERA_OPTIONS))
    return mosaics.run(recording, log, without_camera, lambda done, total: None)
