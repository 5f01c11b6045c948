"""The report: one HTML file with a log's map, counts and work list, and the work list as GPX beside it."""

from pathlib import Path

from edge.errors import InputError
from edge.files.atomic import written_whole
from edge.log.database import reading
from office.report.contents import Report, ReportOptions, read_report
from office.report.page import render_page
from office.report.work_list import work_list_gpx

HTML_MARK, GPX_MARK = '<meta name="generator" content="TreeScout">', "<!-- TreeScout work list -->"


def write_report(log: Path, out: Path, options: ReportOptions) -> tuple[Report, Path]:
    """Returns the report's contents and the GPX file's path. Only an earlier report is replaced."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(out, "its name should end in .html")
    gpx_path = out.with_name(f"{out.stem}-work-list.gpx")
    for path, mark in ((out, HTML_MARK), (gpx_path, GPX_MARK)):
        _check_replaceable(path, mark)
    with reading(log) as database:
        report = read_report(database, options)
    gpx = work_list_gpx(report.trees, report.spots).replace("\n", f"\n{GPX_MARK}\n", 1)
    for path, pieces in ((out, render_page(report, gpx, options.title or log.stem)), (gpx_path, [gpx])):
        with (
            written_whole(path) as partial,
            partial.open("w", encoding="utf-8", errors="replace", newline="\n") as file,
        ):
            file.writelines(pieces)
    return report, gpx_path


def _check_replaceable(path: Path, mark: str) -> None:
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if mark.encode() not in file.read(500):
                raise InputError(path, "exists, and is not from an earlier report: choose another --out")
