"""The one loop that turns frames into trees, for recordings, live cameras and orthomosaics.

    camera ──► frames ─┐                            ┌─► features ─► solved poses ─► surface ─► mosaic ─┐
                       ├─► posed frame ─► keyframe? ┤                    │             │               ├─► log
    GPS, IMU ► track ──┘                            └─► detector ─► sightings ─────► mapper ─► health ─┘

A source (`edge.sources`) does everything up to the keyframe. The writer (`edge.log.writer`) solves a flight's
poses (`edge.log.flights`) and runs the mapper, which chooses the crops whose health is rated.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from edge.errors import InputError, TreeScoutError
from edge.geometry.pose import View
from edge.inference.predictor import NEEDS_COLOUR, Predictor
from edge.inference.usability import picture_fault
from edge.log.areas import area_near
from edge.log.summary import ALREADY_LOGGED, REFUSED, Progress, Skipped, Summary, combined
from edge.log.trees import season_note
from edge.log.writer import OpenLog, SurveyPlan, SurveyWriter, open_log
from edge.settings import Settings
from edge.sources.card import Card, RecordingFiles, find_recordings
from edge.sources.frame import Frame, FrameSource, Item, SearchedWindow, SourceInfo
from edge.sources.recording import open_recording
from edge.threads import map_in_order, read_ahead, stop_requests

if TYPE_CHECKING:
    from edge.unit.config import UnitConfig
    from edge.unit.status import Observer


def run_loop(source: FrameSource, predictor: Predictor, writer: SurveyWriter, monitor: "Monitor") -> None:
    """The source and the detector work ahead in other threads. This one maps and writes, in their order."""
    with writer.earlier_frames() as logged:
        keyframes = source.frames(predictor, logged)
        detected = keyframes if source.detects else map_in_order(partial(_detect, predictor), keyframes)
        with read_ahead(detected, source.queue_length) as items:
            for item in items:
                began_s = time.monotonic()
                if isinstance(item, Frame):
                    _map(item, predictor, writer)
                elif isinstance(item, SearchedWindow):
                    writer.add_window(item.parts, item.patches)
                elif isinstance(item, Skipped):
                    writer.tally.skip(item)
                writer.commit_if_due()
                monitor.after(item, time.monotonic() - began_s)
                if writer.stopped:
                    break


def _detect(predictor: Predictor, item: Item) -> Item:
    if isinstance(item, Frame):
        return replace(item, sightings=predictor.detect(item.scaled, item.size))
    return item


def _map(frame: Frame, predictor: Predictor, writer: SurveyWriter) -> None:
    assert frame.sightings is not None
    if writer.holds(frame.posed):  # the source sees only committed frames
        writer.tally.skip(Skipped(ALREADY_LOGGED))
    else:
        posed = replace(frame.posed, fault=picture_fault(frame.scaled))
        rater = predictor.unrated() if posed.fault else predictor  # fog and darkness turn every crown grey
        rate = partial(
            rater.rate, size=frame.size, sightings=frame.sightings, pose=posed.pose, camera=posed.camera
        )
        writer.add(
            posed,
            frame.sightings,
            lambda chosen: rate(writer.evened(frame.sharp), wanted=chosen),
            frame.imagery,
        )


class Monitor(Protocol):
    """Follows a survey from the loop's thread."""

    def watching(self, writer: SurveyWriter, info: SourceInfo) -> AbstractContextManager[None]:
        """Entered once the log is open, and left when the survey is finished."""
        ...

    def after(self, item: Item, took_s: float) -> None:
        """Called after each item, and several times a second while none comes."""
        ...


@dataclass
class ProgressMonitor:
    """Reports the frames of a survey as a part of all that a run has to do."""

    progress: Progress
    frames_before: int = 0
    frames_after: int = 0

    @contextmanager
    def watching(self, writer: SurveyWriter, info: SourceInfo) -> Iterator[None]:
        self._tally, self._total = writer.tally, self.frames_before + info.total + self.frames_after
        yield

    def after(self, item: Item, took_s: float) -> None:
        if item is not None:
            self.progress(self.frames_before + self._tally.done, self._total)


class Run(ExitStack):
    """Surveys sources into one log. The log is made only when a source has been accepted, and then held."""

    def __init__(self, log: Path, settings: Settings) -> None:
        super().__init__()
        self._path, self._settings = log, settings
        self._log: OpenLog | None = None
        self._predictors: dict[View, Predictor] = {}
        self._started_s = time.monotonic()

    def predictor(self, view: View) -> Predictor:
        if view not in self._predictors:
            self._predictors[view] = Predictor(self._settings.model, view, self._settings.provider)
        return self._predictors[view]

    def survey(self, source: FrameSource, monitor: Monitor, area: bytes | None = None) -> Summary:
        predictor, settings = self.predictor(source.view), self._settings
        info = self.enter_context(source.start(predictor))
        advice = info.unrated or predictor.advice
        if info.unrated:
            predictor = predictor.unrated()
        predictor = predictor.in_season(settings.season).with_sensitivity(settings.sensitivity)
        if self._log is None:
            self._log = self.enter_context(open_log(self._path, settings.terrain, info.live))
        plan = SurveyPlan(
            info.key,
            info.name,
            info.sensor,
            predictor.labels,
            settings,
            predictor.models,
            info.live,
            info.pitch_from_pictures,
            area,
        )
        writer = SurveyWriter(self._log, plan)
        with monitor.watching(writer, info):
            if writer.repeated:
                writer.tally.skip(Skipped(ALREADY_LOGGED, info.total))
            else:
                run_loop(source, predictor, writer, monitor)
            summary = writer.finish(self._started_s)
        why_unrated = [note for note in (advice, season_note(self._log.database)) if note]
        # Trees that were there already may be unrated because an earlier model gave no grades.
        none_graded = summary.trees["unrated"] == sum(summary.trees.values())
        if not why_unrated and none_graded and summary.new_trees > 0:
            why_unrated = [NEEDS_COLOUR]
        return replace(
            summary,
            faults=[*info.faults, *summary.faults],
            recording_s=info.duration_s,
            model=predictor.description,
            sidecars=tuple(info.sidecars),
            notes=(*info.notes, *summary.notes, *why_unrated),
        )


def survey_recordings(
    source: Path | RecordingFiles, log: Path, settings: Settings, progress: Progress
) -> Summary:
    """Surveys a video, a folder of photos or a whole card. One refused recording does not stop the others."""
    summaries: list[Summary] = []
    refused: list[tuple[RecordingFiles, InputError]] = []
    with Run(log, settings) as run:
        card = Card([source], []) if isinstance(source, RecordingFiles) else find_recordings(source)
        done, to_come = 0, sum(files.frames for files in card.recordings)
        for files in card.recordings:
            to_come -= files.frames
            try:
                recording = open_recording(files, settings)
                run.predictor(recording.view)  # refuses a model that is for the other view
                area = area_near(settings.area, files.shown, recording.track) if settings.area else None
            except InputError as error:
                refused.append((files, error))
            except OSError as error:  # a failing card
                refused.append(
                    (files, InputError(error.filename or files.shown, error.strerror or str(error)))
                )
            else:
                summaries.append(run.survey(recording, ProgressMonitor(progress, done, to_come), area))
                done += recording.info.total
                if summaries[-1].stopped:
                    break
    return _card_summary(summaries, refused, card.left_out)


def _card_summary(
    summaries: Sequence[Summary],
    refused: Sequence[tuple[RecordingFiles, InputError]],
    left_out: Sequence[Skipped],
) -> Summary:
    """Raises if every recording was refused: for the largest, since a card also holds stray pictures."""
    if not summaries:
        files, error = max(refused, key=lambda refusal: refusal[0].frames)
        if len(refused) == 1:
            raise error
        raise TreeScoutError(f"none of the {len(refused)} recordings can be surveyed. {_named(files, error)}")
    in_refused = Skipped(REFUSED, sum(max(files.frames, 1) for files, _ in refused))
    summary = combined(summaries, [*left_out, in_refused])
    return replace(summary, faults=[_named(files, error) for files, error in refused] + summary.faults)


def _named(files: RecordingFiles, error: InputError) -> str:
    """Names the recording, even where the fault is in a sidecar that several share."""
    return str(error) if error.path == files.shown else f"{files.shown}: {error}"


def survey_mosaic(path: Path, log: Path, settings: Settings, progress: Progress) -> Summary:
    """Surveys an orthomosaic. The summary counts its windows as frames."""
    from edge.sources.mosaic_source import MosaicSource  # only this job needs shapely

    with Run(log, settings) as run:
        source = MosaicSource(path, settings)
        summary = run.survey(source, ProgressMonitor(progress))
    return combined([summary], [source.outside])


def survey_live(
    config: "UnitConfig",
    observers: Sequence["Observer"] = (),
    stop: threading.Event | None = None,
    progress: Progress | None = None,
) -> Summary:
    """Surveys with live cameras until SIGTERM, SIGINT or `stop`."""
    from edge.sources.devices import Devices  # only this job needs the devices' libraries
    from edge.sources.live import LiveSource
    from edge.unit.supervisor import Supervisor

    with stop_requests() as signalled, Run(config.log, config.settings) as run:
        devices = Devices(config)
        if config.give_up_s:
            devices.refuse_missing()
        source = LiveSource(
            devices, config.keep_frames, lambda: signalled.is_set() or bool(stop and stop.is_set())
        )
        summary = run.survey(source, Supervisor(source, config, observers, progress))
    return replace(summary, notes=summary.notes + source.delay_advice())
