"""What a running unit says of itself at /status.json, and how `status` and `check` ask for it."""

from contextlib import closing
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qs, urlsplit

from pydantic import BaseModel, ValidationError

from edge.errors import InputError, TreeScoutError, first_fault
from edge.live.config import StatusConfig, UnitConfig, read_unit_table
from edge.telemetry.fingerprint import key_of, sampled_key
from edge.unit.web import local_url

ANSWER_S = 10.0
MOST_BYTES = 1_000_000


Grade = Literal["go", "warn", "no-go"]


@dataclass(frozen=True)
class Finding:
    topic: str
    grade: Grade
    text: str


class Report(BaseModel):
    unit: str
    state: Literal["starting", "surveying", "stopped"]
    log: str
    configured_log: str
    """A survey writes beside it if some other program holds it."""
    settings: str
    """Tells one unit.toml from another."""
    faults: list[str] = []
    """What stops trees from being logged."""
    stalled: bool = False
    findings: list[Finding] = []
    cameras: list[str] = []
    look_ages_s: list[float | None] = []
    """For each camera, since the last frame that was used."""
    trees: dict[str, int] | None = None
    """In the whole log, by health."""
    running_s: float = 0.0
    frames_used: int = 0
    travelled_m: float = 0.0
    gaps: int = 0
    missed_m: float = 0.0
    copying: bool = False
    """To a marked drive, which must stay in."""


def settings_digest(config: UnitConfig) -> str:
    """Of all but its passwords and token, and of what its camera.toml files hold now."""
    sources = [str(camera.source) for camera in config.cameras.values()]
    paths = filter(None, (camera.settings.camera for camera in config.cameras.values()))
    lenses = [sampled_key(path) for path in paths if path.is_file()]
    return key_of([ascii((config, sources, lenses)).encode()])


def configured_address(path: Path | None) -> str:
    """From its `[status]` alone, since a run's options may have supplied the rest."""
    try:
        return page_address(
            StatusConfig.model_validate(read_unit_table(path).get("status", {}) if path else {})
        )
    except ValidationError as error:
        raise InputError(str(path), f"status: {first_fault(error)}") from None


def page_address(where: StatusConfig) -> str:
    if not where.port:
        raise TreeScoutError("this unit serves no status: its [status] port is 0")
    return local_url(where.host, where.port) + (
        f"?token={where.token.get_secret_value()}" if where.token else ""
    )


def ask(address: str) -> Report:
    """`address` is the page's, with its token if it has one."""
    try:
        url = urlsplit(address if "//" in address else f"//{address}")
        host, port, token = (
            url.hostname or "",
            url.port or StatusConfig().port,
            parse_qs(url.query).get("token"),
        )
        where = local_url(host, port)
        with closing(HTTPConnection(host, port, timeout=ANSWER_S)) as connection:
            connection.request(
                "GET", "/status.json", headers={"Authorization": f"Bearer {token[0]}"} if token else {}
            )
            response = connection.getresponse()
            if response.status == HTTPStatus.UNAUTHORIZED:
                raise TreeScoutError(
                    f"{where} needs its token: give a --config that you can read, or ?token="
                )
            return Report.model_validate_json(response.read(MOST_BYTES))
    except TimeoutError as error:
        raise TreeScoutError(f"no answer from {where}: its survey has frozen, or is out of reach") from error
    except OSError as error:
        raise TreeScoutError(f"no survey is running at {where}: {error.strerror or error}") from error
    except (HTTPException, ValidationError) as error:
        raise TreeScoutError(f"what answers at port {port} is not a survey") from error
    except ValueError as error:
        raise TreeScoutError("the address should be like http://10.42.0.1:8765/?token=…") from error
