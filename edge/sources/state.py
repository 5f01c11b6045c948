"""Read-only snapshots of a live survey, for other threads. Moments are on `time.monotonic()`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from edge.arrays import Floats, Image
from edge.geometry.camera import Camera
from edge.geometry.pose import Pose
from edge.inference.scaling import Size
from edge.sources.frame import Picture

LOOKS_AHEAD = "not looking down, as an aerial survey needs"


@dataclass(frozen=True)
class DetectedFrame:
    """A frame that the detector has processed, with its boxes."""

    image: Image
    xyxy: Floats
    """In the image's pixels."""
    moment_s: float
    delay_s: float
    """From the frame's arrival to its boxes."""


@dataclass(frozen=True)
class CameraState:
    name: str
    source: str
    """With no password."""
    frames: int = 0
    rate_hz: float = 0.0
    """Of the last few seconds."""
    age_s: float | None = None
    """Since the newest frame arrived."""
    size: Size | None = None
    picture: Picture | None = None
    """The newest frame. Any thread may convert it; that raises an InputError if it is damaged."""
    lens: Camera | None = None
    pose: Pose | None = None
    """The camera's present pose, or None if a frame taken now would have none."""
    used: int = 0
    look: DetectedFrame | None = None
    """The last frame that was used."""
    fault: str | None = None


@dataclass(frozen=True)
class FixState:
    source: str
    pose: Pose | None = None
    """The antenna's latest position; None if it is stale or absent."""
    age_s: float | None = None
    rate_hz: float = 0.0
    speed_m_s: float | None = None
    satellites: int | None = None
    fault: str | None = None


@dataclass(frozen=True)
class Snapshot:
    """The state of all the cameras and the receiver at one moment."""

    cameras: tuple[CameraState, ...]
    fix: FixState
    utc_s: float | None
    """The present time from the receiver or autopilot, or None until it has sent one."""
    faults: tuple[str, ...]
    """A line for each present fault, including those of the cameras and the fix."""
    started_s: float
    progress_s: float
    """When the slowest stage of the loop last finished a pass. It advances even with no frames or fix."""
    model: str | None = None
    """Its name, precision and provider."""
    skipped: Mapping[str, int] = field(default_factory=dict)
    """The number of frames skipped for each reason."""
