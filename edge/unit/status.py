"""The report that a running unit serves at /status.json, and how `status` and `check` ask for it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Literal, Protocol, TypeAlias
from urllib.parse import parse_qs, urlsplit

from pydantic import BaseModel, ValidationError, computed_field

from edge.errors import InputError, TreeScoutError, first_fault
from edge.files.fingerprint import key_of, sampled_key
from edge.geometry.pose import View
from edge.sources.state import Snapshot
from edge.unit.config import StatusConfig, UnitConfig, read_unit_table
from edge.unit.web import local_url
from edge.wording import counted

ANSWER_S = 10.0  # the longest wait for a report
MOST_BYTES = 1_000_000  # of a report
Grade = Literal["go", "warn", "no-go"]


class RunningUnit(Protocol):
    """A live survey, as the status page and the watchdog see it."""

    config: UnitConfig
    view: View

    def snapshot(self) -> Snapshot:
        """Its present state. This is cheap, and safe to call from any thread."""
        ...


Observer: TypeAlias = Callable[[RunningUnit], AbstractContextManager[object]]
"""A context that is entered once the models and the log are open, and left when the log is finished."""


@dataclass(frozen=True)
class Finding:
    """One row of `treescout check`: whether one part of the unit is fit to survey."""

    topic: str
    grade: Grade
    text: str
    reason: str = ""
    """A few words for the verdict, where the topic and text would be too many. Rows can share one."""


@dataclass(frozen=True)
class Verdict:
    """Whether the unit is fit to survey. The page, `status` and `check` all lead with it."""

    grade: Grade
    title: str
    reasons: tuple[str, ...]
    """Those of the worst grade only, so that a warning never buries a fault."""


def verdict_of(findings: Sequence[Finding]) -> Verdict:
    def reasons(grade: Grade) -> tuple[str, ...]:
        lines = (row.reason or f"{row.topic}: {row.text}" for row in findings if row.grade == grade)
        return tuple(dict.fromkeys(lines))

    if faults := reasons("no-go"):
        return Verdict("no-go", "NO-GO", faults)
    if warnings := reasons("warn"):
        return Verdict("warn", f"GO, with {counted(len(warnings), 'warning')}", warnings)
    return Verdict("go", "GO", ())


class StatusReport(BaseModel):
    unit: str
    """The computer's name."""
    state: Literal["starting", "surveying", "stopped"]
    log: str
    configured_log: str
    """It differs from `log` if another program held that file when the survey started."""
    settings: str
    """A digest of the settings, which shows whether the survey is running with the present unit.toml."""
    findings: list[Finding]
    stalled: bool = False
    cameras: list[str] = []
    look_ages_s: list[float | None] = []
    """For each camera, the time since the last frame that was used."""
    position: tuple[float, float] | None = None
    running_s: float = 0.0
    frames_used: int = 0
    copying: bool = False
    """Whether logs are being copied to a marked drive, which must then stay plugged in."""
    # The rest is read from the log, which a brief report does not wait for.
    trees: dict[str, int] | None = None
    """The number of trees of each health in the whole log."""
    coverage: str | None = None
    """The day's coverage and gaps, in words."""
    travelled_m: float = 0.0
    gaps: int = 0
    missed_m: float = 0.0
    """The gaps' length on a street."""
    missed_m2: float = 0.0
    """Their area from the air."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def faults(self) -> tuple[str, ...]:
        """The reasons for a no-go."""
        return self.verdict.reasons if self.verdict.grade == "no-go" else ()


def settings_digest(config: UnitConfig) -> str:
    """A hash of the settings and of their camera.toml files. Passwords and the token are left out."""
    sources = [str(camera.source) for camera in config.cameras.values()]
    paths = filter(None, (camera.settings.camera for camera in config.cameras.values()))
    lenses = [sampled_key(path) for path in paths if path.is_file()]
    return key_of([ascii((config, sources, lenses)).encode()])


def configured_address(path: Path | None) -> str:
    """The page's address, from `[status]` alone: the file may be incomplete without a run's options."""
    table = read_unit_table(path).get("status", {}) if path else {}
    try:
        return page_address(StatusConfig.model_validate(table))
    except ValidationError as error:
        raise InputError(str(path), f"status: {first_fault(error)}") from None


def page_address(where: StatusConfig) -> str:
    if not where.port:
        raise TreeScoutError("this unit serves no status: its [status] port is 0")
    url = local_url(where.host, where.port)
    return f"{url}?token={where.token.get_secret_value()}" if where.token else url


def fetch_report(address: str, brief: bool = False) -> StatusReport:
    """Fetches a unit's report. `address` is that of its page, with the token if it has one."""
    try:
        url = urlsplit(address if "//" in address else f"//{address}")
        host, port = url.hostname or "", url.port or StatusConfig().port
        token = parse_qs(url.query).get("token")
        headers = {"Authorization": f"Bearer {token[0]}"} if token else {}
        where = local_url(host, port)
        with closing(HTTPConnection(host, port, timeout=ANSWER_S)) as connection:
            connection.request("GET", "/status.json?brief=1" if brief else "/status.json", headers=headers)
            response = connection.getresponse()
            if response.status == HTTPStatus.UNAUTHORIZED:
                cause = "has another token" if token else "needs its token"
                raise TreeScoutError(f"{where} {cause}: give its own unit.toml as --config, or ?token=")
            return StatusReport.model_validate_json(response.read(MOST_BYTES))
    except TimeoutError as error:
        raise TreeScoutError(f"no answer from {where}: its survey has frozen, or is out of reach") from error
    except OSError as error:
        raise TreeScoutError(f"no survey is running at {where}: {error.strerror or error}") from error
    except (HTTPException, ValidationError) as error:
        raise TreeScoutError(f"what answers at port {port} is not a survey") from error
    except ValueError as error:
        raise TreeScoutError("the address should be like http://10.42.0.1:8765/?token=…") from error
