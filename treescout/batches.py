"""Makes a batch's jobs: one for each recording on its cards and in its folders."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from edge.errors import InputError
from edge.inference.model_folder import BUNDLED_NAMES
from edge.log.summary import Summary
from edge.settings import MOSAIC_OPTIONS, Settings
from edge.sources.card import RecordingFiles, find_recordings
from edge.sources.orthomosaic import why_no_picture
from office.batch import BatchResult, batch, cluster_workers, local_workers


def run_batch(
    sources: Sequence[Path],
    log: Path,
    settings: Settings,
    logs: Path | None,
    workers: int | None,
    scheduler: str | None,
    report: Callable[[Path, Summary | str], None],
    note: Callable[[str], None],
) -> BatchResult:
    """`report` is told of each recording as it ends, with its summary or its fault.

    `note` is told of the files that are left out on purpose.
    """
    found, faults = _find_jobs(sources, settings, note)
    for path, fault in faults.items():
        report(path, fault)
    # The longest go first, so that the workers end together.
    longest = sorted(found, key=lambda path: -getattr(found[path], "frames", 0))
    jobs = {path: partial(_survey, found[path], _with_absolute_paths(settings)) for path in longest}
    folder = logs or log.with_name(f"{log.stem}-logs")
    with cluster_workers(scheduler, workers) if scheduler else local_workers(workers) as team:
        done = batch(jobs, log, folder, team, report)
    return replace(done, failed=faults | done.failed)


def _find_jobs(
    sources: Sequence[Path], settings: Settings, note: Callable[[str], None]
) -> tuple[dict[Path, Path | RecordingFiles], dict[Path, str]]:
    """Each recording or orthomosaic by its first file, and a message for each file that cannot be read."""
    found: dict[Path, Path | RecordingFiles] = {}
    faults: dict[Path, str] = {}
    for source in sources:
        source.stat()  # a mistyped name stops the batch before any work
        try:
            card = find_recordings(source.resolve(), with_mosaics=True)
        except InputError as error:
            faults[source.resolve()] = str(error)
            continue
        mosaics = []
        for path in card.mosaics:
            cause = None if path == source.resolve() else why_no_picture(path, settings.crs)
            if cause:
                note(f"{path} was left out: it {cause}")
            else:
                mosaics.append(path)
        for skipped in card.left_out:
            if not skipped.fault:
                note(f"{source}: {skipped.count:,} left out ({skipped.reason})")
        found |= {mosaic: mosaic for mosaic in mosaics}
        found |= {recording.files[0]: recording for recording in card.recordings}
        unreadable = [skipped.fault for skipped in card.left_out if skipped.fault]
        faults |= {Path(fault.partition(": ")[0]): fault for fault in unreadable}
        if not (mosaics or card.recordings or unreadable):
            faults[source] = f"{source}: holds no recording and no orthomosaic in colour"
    return found, faults


def _with_absolute_paths(settings: Settings) -> Settings:
    """Relative paths would not do, because a cluster's workers have working folders of their own."""
    paths: dict[str, object] = {name: value.resolve() for name, value in settings if isinstance(value, Path)}
    if settings.model and settings.model not in BUNDLED_NAMES:
        paths["model"] = str(Path(settings.model).resolve())
    return settings.model_copy(update=paths)


def _survey(recording: Path | RecordingFiles, settings: Settings, log: Path) -> Summary:
    """One job, as a worker runs it. Only the workers need to import the pipeline."""
    from edge.pipeline import survey_mosaic, survey_recordings

    if isinstance(recording, RecordingFiles):
        without_map = settings.model_copy(update=dict.fromkeys(MOSAIC_OPTIONS))
        return survey_recordings(recording, log, without_map, lambda done, total: None)
    from edge.sources.mosaic_source import CAMERA_OPTIONS

    without_camera = settings.model_copy(update=dict.fromkeys(CAMERA_OPTIONS))
    return survey_mosaic(recording, log, without_camera, lambda done, total: None)
