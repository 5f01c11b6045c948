"""Where a camera was and how it pointed."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Pose:
    """What is unknown is None. The angles are defined in docs/camera.md."""

    latitude: float
    longitude: float
    time_s: float | None = None
    """Seconds since 1970: UTC if `utc`, else on the recorder's own clock, whose zone is unknown."""
    utc: bool = True
    altitude_m: float | None = None
    height_m: float | None = None
    yaw_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    accuracy_m: float | None = None
    """The horizontal position's standard error."""
