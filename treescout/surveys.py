"""Gives each kind of source to the job that surveys it. Each job loads its own libraries."""

from pathlib import Path
from threading import Event
from typing import Any

from edge.errors import InputError, TreeScoutError
from edge.live.addresses import is_live
from edge.ortho.recognition import is_mosaic
from edge.settings import Settings, checked_settings
from edge.survey.summary import Progress, Summary


def survey(config: Path | None, given: dict[str, Any], progress: Progress, stop: Event | None) -> Summary:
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
        from edge.ortho.run import run as run_mosaic

        return run_mosaic(source, log, settings, progress)
    if settings.area:
        raise InputError(source, "is not a georeferenced TIFF, and --area is only for orthomosaics")
    from edge.survey.run import run

    return run(source, log, settings, progress)


def _live(config: Path | None, given: dict[str, Any], progress: Progress, stop: Event | None) -> Summary:
    from edge.live.config import unit_config
    from edge.live.run import run_live
    from edge.unit.attending import attending

    unit = unit_config(config, **given)
    with attending(unit) as observers:
        return run_live(unit, observers, stop=stop, progress=progress)


def _for_recordings(config: Path, source: Path, given: dict[str, Any]) -> dict[str, Any]:
    """With what a unit.toml says that is not about its live sources. Kept frames have their own mounts."""
    from edge.live.config import OWN_SETTINGS, overridden, read_unit_table
    from edge.live.keeping import is_kept

    table = read_unit_table(config)
    if is_live(None, table.get("telemetry")):
        del table["telemetry"]
    wanted = {"log", *Settings.model_fields} - set(OWN_SETTINGS if is_kept(source) else ())
    return overridden({key: value for key, value in table.items() if key in wanted}, given)
