"""What a vehicle's MAVLink messages say about its position, its camera's attitude and its clock.

There is no I/O here: a .tlog file and a live link both feed their messages to a Vehicle.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from edge.files.cells import EARLIEST_DATE_S
from edge.geometry.rotations import wrap_deg

AUTOPILOT_COMPONENT, STATION_SYSTEM = 1, 255  # by convention, and trusted only until a heartbeat tells
NO_AUTOPILOT = 8  # MAV_AUTOPILOT_INVALID: a radio, a gimbal, a companion computer
ON_THE_GROUND = (5, 6)  # MAV_TYPE: an antenna tracker and a ground station, which send positions of their own
LEAST_FIX = 2  # GPS_FIX_TYPE_2D_FIX. Without one, the autopilot goes on sending its own drifting estimate
UNKNOWN_HEADING = 65535
UNKNOWN_ACCURACY = (0, 2**32 - 1)

RETRACTED, YAW_LOCK, YAW_FROM_VEHICLE, YAW_FROM_NORTH = 1, 16, 32, 64  # GIMBAL_DEVICE_FLAGS
SILENT_S = 5.0  # gimbals report at least once a second, and a radio link drops a few in a row
LEAST_ROCKING_DEG2 = 25.0  # the airframe's summed squared steps that show what a gimbal's numbers follow
NADIR_DEG = -89.5  # below this, yaw and roll are one angle, and how they share it is noise
UNKNOWN_ANGLES = (math.nan, math.nan, math.nan)

_Angles: TypeAlias = tuple[float, float, float]
"""Yaw, pitch and roll in degrees."""
_Airframe: TypeAlias = tuple[float, float, float, float]
"""Seconds since boot, and its _Angles."""


class Position(NamedTuple):
    """In every reading, `boot_s` is the autopilot's clock, which starts again if it reboots."""

    boot_s: float
    latitude: float
    longitude: float
    """Both NaN without a fix."""
    altitude_m: float
    height_m: float
    heading_deg: float
    """The airframe's, for a link that sends no Aim. NaN if unknown."""
    accuracy_m: float


class Aim(NamedTuple):
    """The camera's attitude, as a Pose's angles. They are NaN while a gimbal is silent or stowed."""

    boot_s: float
    yaw_deg: float
    pitch_deg: float
    roll_deg: float
    airframe: bool
    """No gimbal has reported, so they are the airframe's, and the camera's mount must be added."""


class Clock(NamedTuple):
    boot_s: float
    utc_s: float


Reading: TypeAlias = Position | Aim | Clock


class Vehicle:
    """The first vehicle that is heard on a link. Everything else on it is ignored."""

    def __init__(self, use_gimbal: bool = True) -> None:
        self.address: tuple[int, int] | None = None
        """The autopilot's system and component, once its heartbeat has come."""
        self.fix_type: int | None = None
        """GPS_FIX_TYPE of its better receiver."""
        self._grounded = {STATION_SYSTEM}
        self._receivers: dict[int, tuple[int, float]] = {}
        self._accuracy_m = math.nan
        self._gimbal, self._use_gimbal = Gimbal(), use_gimbal
        self._airframe: Aim | None = None
        self._handlers: dict[str, Callable[[Any], Reading | None]] = {
            "GLOBAL_POSITION_INT": self._position,
            "ATTITUDE": self._attitude,
            "SYSTEM_TIME": self._clock,
            "GPS_RAW_INT": lambda message: self._receiver(1, message),
            "GPS2_RAW": lambda message: self._receiver(2, message),
        }
        self.kinds = ("HEARTBEAT", *self._handlers, *Gimbal.KINDS)
        """The messages that it reads."""

    def read(self, kind: str, system: int, component: int, message: Any) -> Reading | None:
        """The reading that a pymavlink message completes, if any."""
        if self.address:
            ours = system == self.address[0]
            autopilot = ours and component == self.address[1]
        else:
            ours = system not in self._grounded
            autopilot = ours and component == AUTOPILOT_COMPONENT
        if handler := self._handlers.get(kind):
            return handler(message) if autopilot else None
        if kind == "HEARTBEAT":
            self._heartbeat(system, component, message)
        elif ours and self._use_gimbal and self._airframe and kind in Gimbal.KINDS:
            taken = self._gimbal.read(kind, component, message, self._airframe[:4])
            if taken and self._gimbal.reports_joints:
                return self._aim(self._airframe)
        return None

    def _heartbeat(self, system: int, component: int, message: Any) -> None:
        if message.type in ON_THE_GROUND:
            if component == AUTOPILOT_COMPONENT:
                self._grounded.add(system)
        elif self.address is None and message.autopilot != NO_AUTOPILOT:
            self.address = system, component

    def _position(self, message: Any) -> Position:
        boot_s, nan = message.time_boot_ms / 1e3, math.nan
        heading_deg = nan if message.hdg == UNKNOWN_HEADING else message.hdg / 100
        if not (message.lat or message.lon) or (self.fix_type is not None and self.fix_type < LEAST_FIX):
            return Position(boot_s, nan, nan, nan, nan, heading_deg, nan)
        place = message.lat / 1e7, message.lon / 1e7, message.alt / 1e3, message.relative_alt / 1e3
        return Position(boot_s, *place, heading_deg, self._accuracy_m)

    def _attitude(self, message: Any) -> Aim | None:
        yaw, pitch, roll = math.degrees(message.yaw), math.degrees(message.pitch), math.degrees(message.roll)
        self._airframe = airframe = Aim(message.time_boot_ms / 1e3, yaw % 360, pitch, roll, True)
        if not self._gimbal.heard:
            return airframe
        # Joint angles hold only with the attitude that they answer, so they wait for the gimbal's report.
        waits = self._gimbal.reports_joints and self._gimbal.is_fresh(airframe.boot_s)
        return None if waits else self._aim(airframe)

    def _aim(self, airframe: Aim) -> Aim:
        return Aim(airframe.boot_s, *self._gimbal.angles_deg(airframe[:4]), False)

    def _clock(self, message: Any) -> Clock | None:
        utc_s = message.time_unix_usec / 1e6
        return Clock(message.time_boot_ms / 1e3, utc_s) if utc_s >= EARLIEST_DATE_S else None

    def _receiver(self, number: int, message: Any) -> None:
        error_mm = getattr(message, "h_acc", 0)  # MAVLink 1 has no such field
        self._receivers[number] = (
            message.fix_type,
            math.nan if error_mm in UNKNOWN_ACCURACY else error_mm / 1e3,
        )
        self.fix_type, self._accuracy_m = max(self._receivers.values())


class Gimbal:
    """The angles of the first gimbal that is heard, from the best of the KINDS of message that it sends."""

    KINDS = ("GIMBAL_DEVICE_ATTITUDE_STATUS", "MOUNT_ORIENTATION", "MOUNT_STATUS")

    def __init__(self) -> None:
        self.heard = False
        self.reports_joints = False
        """ArduPilot's servo mounts send the servos' angles as MOUNT_STATUS, and others the camera's own.
        Only the numbers tell which: a servo's mirror the airframe's rocking."""
        self._source = len(self.KINDS), 0, 0
        self._angles, self._from_north = UNKNOWN_ANGLES, False
        self._airframe: _Airframe = (math.nan, *UNKNOWN_ANGLES)
        self._rocking = self._mirrored = 0.0

    def read(self, kind: str, component: int, message: Any, airframe: _Airframe) -> bool:
        """Whether the message was this gimbal's."""
        source = self.KINDS.index(kind), component, getattr(message, "gimbal_device_id", 0)
        if source != self._source:
            if source[0] >= self._source[0] and self.is_fresh(airframe[0]):
                return False
            self._source, self._angles, self.reports_joints = source, UNKNOWN_ANGLES, False
        if kind == "MOUNT_STATUS":
            angles, self._from_north = _mount_status(message), False
            self._detect_servos(angles, airframe)
        elif kind == "MOUNT_ORIENTATION":
            absolute = getattr(message, "yaw_absolute", 0.0)  # 0 from a sender that is older than the field
            self._from_north = math.isfinite(absolute) and (absolute != 0 or math.isnan(message.yaw))
            angles = absolute if self._from_north else message.yaw, message.pitch, message.roll
        else:
            angles = UNKNOWN_ANGLES if message.flags & RETRACTED else _quaternion_angles(*message.q)
            framed = message.flags & (YAW_FROM_VEHICLE | YAW_FROM_NORTH)
            self._from_north = bool(message.flags & (YAW_FROM_NORTH if framed else YAW_LOCK))
        self._angles, self._airframe, self.heard = angles, airframe, True
        return True

    def is_fresh(self, boot_s: float) -> bool:
        return abs(boot_s - self._airframe[0]) <= SILENT_S

    def angles_deg(self, airframe: _Airframe) -> _Angles:
        if not self.is_fresh(airframe[0]):
            return UNKNOWN_ANGLES
        yaw, pitch, roll = self._angles
        if self.reports_joints:  # the autopilot drives each servo by subtracting the airframe's angle
            pitch, roll = pitch + airframe[2], roll + airframe[3]
        return (yaw if self._from_north else yaw + airframe[1]) % 360, pitch, roll

    def _detect_servos(self, angles: _Angles, airframe: _Airframe) -> None:
        """Tests whether the reported angles move against the airframe's, as a servo's do."""
        pitched, rolled = airframe[2] - self._airframe[2], airframe[3] - self._airframe[3]
        mirrored = pitched * (self._angles[1] - angles[1]) + rolled * (self._angles[2] - angles[2])
        if math.isfinite(mirrored):
            self._rocking += pitched * pitched + rolled * rolled
            self._mirrored += mirrored
            self.reports_joints = self._rocking > LEAST_ROCKING_DEG2 and 2 * self._mirrored > self._rocking


def _mount_status(message: Any) -> _Angles:
    """While it follows a point, old firmware sends that point's coordinates instead."""
    angles = message.pointing_c / 100, message.pointing_a / 100, message.pointing_b / 100
    return angles if max(map(abs, angles)) <= 360 else UNKNOWN_ANGLES


def _quaternion_angles(w: float, x: float, y: float, z: float) -> _Angles:
    """By half sums, which stay exact straight down, where the usual formulas divide rounding by rounding."""
    if not 0.5 < w * w + x * x + y * y + z * z < 2:
        return UNKNOWN_ANGLES
    pitch = 2 * math.degrees(math.atan2(math.hypot(w + y, z - x), math.hypot(w - y, z + x))) - 90
    total, difference = (2 * math.degrees(math.atan2(*pair)) for pair in ((z + x, w - y), (z - x, w + y)))
    if pitch < NADIR_DEG:
        return total, pitch, 0.0
    yaw, roll = (total + difference) / 2, wrap_deg((total - difference) / 2)
    if abs(roll) > 90 and pitch < 0:  # it has tilted past the vertical, not turned round
        return yaw + 180, -180 - pitch, wrap_deg(roll + 180)
    return yaw, pitch, roll
