"""The main job: a recording becomes trees in a log."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from edge.errors import InputError
from edge.frames.frame import ALREADY_LOGGED, Frame, Skipped
from edge.frames.recording import open_recording
from edge.inference.manifest import View
from edge.inference.models import Model, find_model
from edge.log.database import reading
from edge.log.record import Record
from edge.settings import Settings
from edge.survey.ahead import ahead
from edge.survey.spotter import Spotter
from edge.survey.summary import Progress, Summary
from edge.survey.surveyor import Plan, Surveyor, surveying

FRAMES_AHEAD = 4  # decoded and waiting: enough to ride out an adjustment, few enough for 20 MP photos


def run(source: Path, log: Path, settings: Settings, progress: Progress) -> Summary:
    started = time.monotonic()
    recording = open_recording(source, settings)
    spotter = Spotter(*_models(settings.model, recording.view), settings.provider)
    plan = Plan(recording.key, source, recording.view, spotter.labels, settings, spotter.models)
    with surveying(log, plan) as surveyor:
        if surveyor.repeated:
            surveyor.tally.skip(Skipped(ALREADY_LOGGED, recording.total))
        else:
            with reading(log) as before:
                chosen = recording.frames(spotter.spec, Record(before).shot, spotter.scene_scale)
                with ahead(chosen, FRAMES_AHEAD) as frames:
                    _survey(frames, spotter, surveyor, lambda: progress(surveyor.tally.done, recording.total))
        summary = surveyor.finish(started)
    return replace(
        summary,
        recording_s=recording.duration_s,
        model=spotter.description,
        sidecars=tuple(recording.sidecars),
    )


def _survey(
    frames: Iterable[Frame | Skipped | None], spotter: Spotter, surveyor: Surveyor, report: Callable[[], None]
) -> None:
    for frame in frames:
        if isinstance(frame, Skipped):
            surveyor.tally.skip(frame)
        elif frame and surveyor.holds(frame.shot):
            surveyor.tally.skip(Skipped(ALREADY_LOGGED))
        elif frame:
            sighted = spotter.detect(frame)
            surveyor.add(frame.shot, sighted, partial(spotter.closer_look, frame, sighted))
        surveyor.commit_if_due()
        report()


def _models(choice: str | None, view: View) -> tuple[Model, Model | None]:
    """The folders with the detector and the health net. A health net alone joins the bundled detector."""
    model = find_model(choice or view)
    if model.manifest.view != view:
        looks = "down" if view == "aerial" else "ahead"
        raise InputError(
            model.folder, f"is for {model.manifest.view} views, but this camera looks {looks}: see --pitch"
        )
    return model if model.manifest.detector else find_model(view), model if model.manifest.health else None
