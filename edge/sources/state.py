"""Read-only snapshots of a live survey, for other threads. Moments are on `time.monotonic()`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from edge.arrays import Floats, Image
from edge.geometry.camera import Camera
from edge.geometry.pose import Pose
from edge.inference.scaling import Size
from edge.sources.frame import Picture

MOVING_M_S = 1.5  # a receiver at rest reports less
AIRBORNE_M = 5.0  # from the take-off height. A barometer drifts by less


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
class Unreadable:
    """A camera's pictures that could not be read."""

    count: int
    cause: str
    """The latest one's name, and what is wrong with it."""
    arrived_s: float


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
    last_detected: DetectedFrame | None = None
    fault: str | None = None
    looks_ahead: bool = False
    """It is a drone's and is not looking down, so its frames are skipped."""
    unreadable: Unreadable | None = None
    detect_s: float | None = None
    """How long the detector usually takes over one of its frames."""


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

    @property
    def position(self) -> tuple[float, float] | None:
        return (self.pose.latitude, self.pose.longitude) if self.pose else None

    @property
    def moving(self) -> bool:
        return (self.speed_m_s or 0) > MOVING_M_S

    @property
    def airborne(self) -> bool:
        """A drone that took off from a ridge may fly below its take-off point."""
        return self.pose is not None and abs(self.pose.height_m or 0) > AIRBORNE_M

    @property
    def standing(self) -> bool:
        """Whether it is known to be at rest on the ground."""
        known = self.speed_m_s is not None or (self.pose is not None and self.pose.height_m is not None)
        return known and not self.moving and not self.airborne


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
    keeping_fault: str | None = None
    """Why frames are no longer being kept."""
