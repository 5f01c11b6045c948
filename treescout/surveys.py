"""Turns the options of `run`, and a unit.toml, into a survey of the right kind of source."""

from pathlib import Path
from threading import Event
from typing import Any

from edge.errors import InputError, TreeScoutError
from edge.log.summary import Progress, Summary
from edge.pipeline import survey_live, survey_mosaic, survey_recordings
from edge.settings import MOSAIC_OPTIONS, Settings, checked_settings
from edge.sources.live_config import is_live, refuse_misplaced_camera
from edge.sources.orthomosaic import is_mosaic


def survey(config: Path | None, given: dict[str, Any], progress: Progress, stop: Event | None) -> Summary:
    """`given` holds only the options that the user gave, since they override those in `config`."""
    refuse_misplaced_camera(given)
    if "source" not in given and config is None:
        raise TreeScoutError("give a SOURCE to survey, or --config unit.toml")
    if "source" not in given or is_live(given["source"], given.get("telemetry")):
        return _live(config, given, progress, stop)
    source = Path(given.pop("source"))
    if "keep_frames" in given:
        raise InputError(source, "is a recording already, and --keep-frames is only for live cameras")
    options = _for_recordings(config, source, given) if config else given
    log = Path(options.pop("log", "survey.db"))
    settings = checked_settings(**options)
    if is_mosaic(source):
        return survey_mosaic(source, log, settings, progress)
    for option in MOSAIC_OPTIONS:
        if getattr(settings, option):
            raise InputError(source, f"is not placed on a map, and --{option} is only for orthomosaics")
    return survey_recordings(source, log, settings, progress)


def _live(config: Path | None, given: dict[str, Any], progress: Progress, stop: Event | None) -> Summary:
    from edge.unit.config import unit_config
    from edge.unit.monitor import monitoring

    unit = unit_config(config, **given)
    with monitoring(unit) as observers:
        return survey_live(unit, observers, stop=stop, progress=progress)


def _for_recordings(config: Path, source: Path, given: dict[str, Any]) -> dict[str, Any]:
    """Adds the options of a unit.toml that also apply to a recording.

    Frames that a live survey kept already hold their lens, mount and clock offset, so those are left out.
    """
    from edge.sources.kept_frames import is_kept
    from edge.unit.config import OWN_SETTINGS, overridden, read_unit_table

    table = read_unit_table(config)
    if is_live(None, table.get("telemetry")):
        del table["telemetry"]
    wanted = {"log", *Settings.model_fields} - set(OWN_SETTINGS if is_kept(source) else ())
    return overridden({key: value for key, value in table.items() if key in wanted}, given)
