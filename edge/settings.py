"""Everything that a user can set for a survey."""

import datetime
import re
from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from edge.errors import TreeScoutError, first_fault

MOSAIC_OPTIONS = ("date", "bands", "crs")
Sensitivity: TypeAlias = Literal["low", "normal", "high"]
Season: TypeAlias = Literal["auto", "leaf-on", "leaf-off"]


class Settings(BaseModel):
    """Each field is the option of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    telemetry: Path | None = None
    camera: Path | None = None
    model: str | None = None
    terrain: Path | None = None
    area: Path | None = None
    date: datetime.date | None = None
    bands: tuple[int, int, int] | None = None
    crs: str | None = None
    pitch: float | None = Field(default=None, ge=-90, le=90)
    facing: float | None = Field(default=None, ge=-360, le=360)
    fov: float | None = None
    clock_offset: float | None = Field(default=None, ge=-2e9, le=2e9)
    time_zone: float | None = Field(default=None, ge=-14, le=14)
    time_lapse: float | None = Field(default=None, ge=0.01, le=10_000)
    season: Season = "auto"
    sensitivity: Sensitivity = "normal"
    every_frame: bool = False
    provider: Literal["auto", "cpu", "cuda", "tensorrt"] = "auto"

    @field_validator("date", mode="before")
    @classmethod
    def _year_first(cls, day: object) -> object:
        if day is None or isinstance(day, datetime.date):
            return day.date() if isinstance(day, datetime.datetime) else day
        if not (parts := re.fullmatch(r"([12]\d{3})([-/.:]?)(\d\d)\2(\d\d)", str(day).strip())):
            raise ValueError("should be a day with its year first, such as 2026-08-14")
        return datetime.date(int(parts[1]), int(parts[3]), int(parts[4]))

    @field_validator("bands", mode="before")
    @classmethod
    def _three_numbers(cls, bands: object) -> object:
        if bands is None:
            return None
        numbers = re.split(r"[,; ]+", str(bands).strip("()[] "))
        if len(numbers) != 3 or not all(number.isdecimal() and int(number) for number in numbers):
            raise ValueError("should be the red, green and blue bands' numbers, from 1, such as 3,2,1")
        return tuple(map(int, numbers))

    @field_validator("fov")
    @classmethod
    def _pinhole_or_panorama(cls, fov: float | None) -> float | None:
        if fov is not None and not (1 <= fov <= 170 or fov == 360):
            raise ValueError("should be from 1 to 170 degrees, or 360 for a panorama")
        return fov


def checked_settings(**options: object) -> Settings:
    try:
        return Settings.model_validate(options)
    except ValidationError as error:
        raise TreeScoutError(f"--{first_fault(error).replace('_', '-')}") from error
