"""What a vehicle's MAVLink messages say about its position, its clock, and its camera's attitude and shutter.

There is no I/O here: a .tlog file and a live link both feed their messages to a Vehicle.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from edge.files.cells import EARLIEST_DATE_S
from edge.geometry.rotations import wrap_deg

AUTOPILOT_COMPONENT, STATION_SYSTEM = 1, 255  # by convention, and trusted only until a heartbeat tells
NO_AUTOPILOT = 8  # MAV_AUTOPILOT_INVALID: a radio, a gimbal, a companion computer
PX4 = 12  # MAV_AUTOPILOT_PX4
ON_THE_GROUND = (5, 6)  # MAV_TYPE: an antenna tracker and a ground station, which send positions of their own
LEAST_FIX = 2  # GPS_FIX_TYPE_2D_FIX. Without one, the autopilot goes on sending its own drifting estimate
UNKNOWN_HEADING = 65535
UNKNOWN_ACCURACY = (0, 2**32 - 1)

RETRACTED, NEUTRAL, YAW_LOCK, YAW_FROM_VEHICLE, YAW_FROM_NORTH = 1, 2, 16, 32, 64  # GIMBAL_DEVICE_FLAGS
SILENT_S = 5.0  # gimbals report at least once a second, and a radio link drops a few in a row
LEAN_STEP_DEG = 3.0  # the airframe leans this much further before a gimbal's answer to it counts
FOLLOWS_SHARE = 0.35  # of that lean: what is left for a report's lag, and for the pilot's own tilting
SAME_DEG = 0.5  # between two messages' angles in steady flight
NADIR_DEG = -89.5  # below this, yaw and roll are one angle, and how they share it is noise
UNKNOWN_ANGLES = (math.nan, math.nan, math.nan)

SHUTTER_KINDS = ("CAMERA_FEEDBACK", "CAMERA_IMAGE_CAPTURED")
CAPTURE_FAILED = 0  # its capture_result. PX4 sends -1 when nothing confirms the capture
SHUTTER_LEAD_S = (-3.0, 1.0)  # a stamp further than this from the autopilot's latest is on some other clock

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


class Shutter(NamedTuple):
    """A photo was taken. The message's own angles are the airframe's, so only its moment is kept."""

    boot_s: float
    number: int
    """It counts the photos, so a step of more than one shows lost messages."""


Reading: TypeAlias = Position | Aim | Clock | Shutter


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
        self._boot_s = self._booted_s = math.nan
        """The autopilot's latest stamp, and the UTC at which its clock was zero."""
        self._shutter_source: tuple[str, int, int] | None = None
        self._last_shutter: tuple[int, float, float] | None = None
        self._handlers: dict[str, Callable[[Any], Reading | None]] = {
            "GLOBAL_POSITION_INT": self._position,
            "ATTITUDE": self._attitude,
            "SYSTEM_TIME": self._clock,
            "GPS_RAW_INT": lambda message: self._receiver(1, message),
            "GPS2_RAW": lambda message: self._receiver(2, message),
        }
        self.kinds = ("HEARTBEAT", *self._handlers, *Gimbal.KINDS, *SHUTTER_KINDS)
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
            reading = handler(message) if autopilot else None
            self._boot_s = reading.boot_s if reading else self._boot_s
            return reading
        if kind == "HEARTBEAT":
            self._heartbeat(system, component, message)
        elif ours and kind in SHUTTER_KINDS:
            return self._shutter(kind, component, message, autopilot)
        elif ours and self._use_gimbal and self._airframe and kind in Gimbal.KINDS:
            taken = self._gimbal.read(kind, component, message, self._airframe[:4], autopilot)
            if taken and self._gimbal.reports_joints:
                return self._aim(self._airframe)
        return None

    def _heartbeat(self, system: int, component: int, message: Any) -> None:
        if message.type in ON_THE_GROUND:
            if component == AUTOPILOT_COMPONENT:
                self._grounded.add(system)
        elif self.address is None and message.autopilot != NO_AUTOPILOT:
            self.address, self._gimbal.on_px4 = (system, component), message.autopilot == PX4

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
        if utc_s < EARLIEST_DATE_S:
            return None
        self._booted_s = utc_s - message.time_boot_ms / 1e3
        return Clock(message.time_boot_ms / 1e3, utc_s)

    def _shutter(self, kind: str, component: int, message: Any, from_autopilot: bool) -> Shutter | None:
        """From the first sender only: a camera and the autopilot may both report the same photo."""
        if kind == "CAMERA_FEEDBACK":  # ArduPilot's stamp is UTC, or the boot clock if it has a feedback pin
            camera, number = message.cam_idx, message.img_idx
            boot_s = utc_s = message.time_usec / 1e6
        elif message.capture_result == CAPTURE_FAILED:
            return None
        else:
            camera, number = message.camera_id, message.image_index
            boot_s, utc_s = message.time_boot_ms / 1e3, message.time_utc / 1e6
        self._shutter_source = self._shutter_source or (kind, component, camera)
        if self._shutter_source != (kind, component, camera) or self._last_shutter == (number, boot_s, utc_s):
            return None
        self._last_shutter = number, boot_s, utc_s
        earliest_s, latest_s = (self._boot_s + lead_s for lead_s in SHUTTER_LEAD_S)
        stamps_s = boot_s if from_autopilot else math.nan, utc_s - self._booted_s, self._boot_s
        return next((Shutter(each, number) for each in stamps_s if earliest_s <= each <= latest_s), None)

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
        self.heard = self.on_px4 = False
        self.reports_joints = False
        """Its pitch and roll are measured from the airframe, and not from the horizon."""
        self._source = len(self.KINDS), 0, 0
        self._angles, self._from_north, self._names_frames = UNKNOWN_ANGLES, False, False
        self._airframe: _Airframe = (math.nan, *UNKNOWN_ANGLES)
        self._pitch, self._roll = _ServoTest(), _ServoTest()

    def read(self, kind: str, component: int, message: Any, airframe: _Airframe, by_autopilot: bool) -> bool:
        """Whether the message was this gimbal's."""
        source = self.KINDS.index(kind), component, getattr(message, "gimbal_device_id", 0)
        if source != self._source:
            if source[0] >= self._source[0] and self.is_fresh(airframe[0]):
                return False
            self._source, self._pitch, self._roll = source, _ServoTest(), _ServoTest()
        parked = False
        if kind == "MOUNT_STATUS":
            self._angles, self._from_north = _mount_status(message), False
        elif kind == "MOUNT_ORIENTATION":
            absolute = getattr(message, "yaw_absolute", 0.0)  # 0 from a sender that is older than the field
            self._from_north = math.isfinite(absolute) and (absolute != 0 or math.isnan(message.yaw))
            self._angles = absolute if self._from_north else message.yaw, message.pitch, message.roll
        else:
            self._angles = UNKNOWN_ANGLES if message.flags & RETRACTED else _quaternion_angles(*message.q)
            self._from_north = self._yaw_is_from_north(message.flags, by_autopilot)
            parked = bool(message.flags & NEUTRAL) and not self.on_px4  # which sets that flag at all times
        self._airframe, self.heard = airframe, True
        if not parked:  # parked servos do not answer the airframe, and would pass for a stabilised gimbal
            self._detect_servos(by_autopilot)
        return True

    def is_fresh(self, boot_s: float) -> bool:
        return abs(boot_s - self._airframe[0]) <= SILENT_S

    def angles_deg(self, airframe: _Airframe) -> _Angles:
        if not self.is_fresh(airframe[0]):
            return UNKNOWN_ANGLES
        yaw, pitch, roll = self._angles
        if self.reports_joints:  # the autopilot drives each servo by subtracting the airframe's lean
            lean_pitch, lean_roll = self._lean_deg(airframe)
            pitch, roll = pitch + lean_pitch, roll + lean_roll
        return (yaw if self._from_north else yaw + airframe[1]) % 360, pitch, roll

    def _yaw_is_from_north(self, flags: int, by_autopilot: bool) -> bool:
        """With no flag for its frame, MAVLink says that a locked yaw is from north.

        For a gimbal that it drives itself, PX4 has set the lock while sending the yaw servo's angle. The
        versions that mended this are also the first to name the frame of an unlocked yaw.
        """
        if flags & (YAW_FROM_VEHICLE | YAW_FROM_NORTH):
            self._names_frames = True
            return bool(flags & YAW_FROM_NORTH)
        return bool(flags & YAW_LOCK) and (self._names_frames or not (self.on_px4 and by_autopilot))

    def _lean_deg(self, airframe: _Airframe) -> tuple[float, float]:
        """The airframe's pitch and roll along the camera's own heading."""
        _, heading, pitch, roll = airframe
        pan = math.radians(self._angles[0] - heading if self._from_north else self._angles[0])
        if self._angles[1] < NADIR_DEG:  # a roll servo's angle is then in the yaw
            return pitch, roll
        return pitch * math.cos(pan) - roll * math.sin(pan), roll * math.cos(pan) + pitch * math.sin(pan)

    def _detect_servos(self, by_autopilot: bool) -> None:
        """Autopilots send their servos' angles in the same messages, with the same flags, as a camera's own.

        Only the numbers tell which they are. Until the airframe has rocked, they are taken for servos' if
        that alone makes the camera level from side to side, or makes it look straight down.
        """
        (_, pitch, roll), (lean_pitch, lean_roll) = self._angles, self._lean_deg(self._airframe)
        if not math.isfinite(pitch + roll + lean_pitch):
            return
        votes = self._pitch.vote(pitch, lean_pitch), self._roll.vote(roll, lean_roll)
        if any(votes):
            self.reports_joints = max(votes) > 0
        else:
            axes = (pitch + 90, lean_pitch), (roll, lean_roll)
            cancels = any(abs(off + lean) < SAME_DEG and abs(off) > 2 * SAME_DEG for off, lean in axes)
            self.reports_joints = by_autopilot and cancels


class _ServoTest:
    """Whether one axis of a gimbal moves against the airframe's lean, as a servo must, or holds still."""

    def __init__(self) -> None:
        self._votes = 0
        self._last: tuple[float, float] | None = None

    def vote(self, angle_deg: float, lean_deg: float) -> int:
        """Takes in a report. Returns the votes so far: positive for a servo, and negative against."""
        self._last = self._last or (angle_deg, lean_deg)
        turned, leaned = angle_deg - self._last[0], lean_deg - self._last[1]
        if abs(leaned) >= LEAN_STEP_DEG:
            self._last, slack = (angle_deg, lean_deg), FOLLOWS_SHARE * abs(leaned)
            self._votes += (abs(turned + leaned) < slack) - (abs(turned) < slack)
        return self._votes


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
