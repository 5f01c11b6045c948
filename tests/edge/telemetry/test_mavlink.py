import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as dialect
from scipy.spatial.transform import Rotation

from edge.geometry.rotations import world_from_camera
from edge.telemetry.mavlink import Clock, Vehicle

SENDER = dialect.MAVLink(None)


def tell(vehicle, message, system=1, component=1):
    return vehicle.read(message.get_type(), system, component, message)


def position(lat=490_000_000, lon=80_000_000, hdg=9000):
    return SENDER.global_position_int_encode(5000, lat, lon, 215_000, 80_000, 0, 0, 0, hdg)


def attitude(boot_s, yaw, pitch=0.0, roll=0.0):
    return SENDER.attitude_encode(round(boot_s * 1000), *map(math.radians, (roll, pitch, yaw)), 0, 0, 0)


def gimbal(flags, yaw, pitch, roll=0.0):
    x, y, z, w = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_quat().astype(np.float32)
    return SENDER.gimbal_device_attitude_status_encode(0, 0, 0, flags, [w, x, y, z], 0, 0, 0, 0)


def aim_with(message, boot_s=1.1):
    vehicle = Vehicle()
    assert tell(vehicle, attitude(1, 100, 5, 3)) == pytest.approx((1, 100, 5, 3, True))
    tell(vehicle, message, component=154)
    return tell(vehicle, attitude(boot_s, 100, 5, 3))


def test_a_position_needs_a_fix():
    vehicle = Vehicle()
    assert tell(vehicle, position())[:6] == (5, 49, 8, 215, 80, 90)
    assert math.isnan(tell(vehicle, position(0, 0)).latitude)
    assert math.isnan(tell(vehicle, position(hdg=65535)).heading_deg)
    tell(vehicle, SENDER.gps_raw_int_encode(0, 1, 0, 0, 0, 0, 0, 0, 0, 0))
    assert math.isnan(tell(vehicle, position()).latitude)
    tell(vehicle, SENDER.gps2_raw_encode(0, 6, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, h_acc=20))
    assert tell(vehicle, position()).accuracy_m == 0.02


def test_only_the_first_vehicle_is_heard():
    vehicle = Vehicle()
    assert tell(vehicle, position(), system=255) is None
    tell(vehicle, SENDER.heartbeat_encode(5, 3, 0, 0, 0), system=2)
    assert tell(vehicle, position(), system=2) is None
    for system in (7, 8):
        tell(vehicle, SENDER.heartbeat_encode(2, 12, 0, 0, 0), system=system)
    assert vehicle.address == (7, 1)
    assert tell(vehicle, position(), system=8) is None
    assert tell(vehicle, attitude(1, 0), system=7, component=154) is None
    assert tell(vehicle, SENDER.system_time_encode(0, 1000), system=7) is None
    assert tell(vehicle, SENDER.system_time_encode(17 * 10**14, 1000), system=7) == Clock(1, 1.7e9)


@pytest.mark.parametrize(("flags", "yaw"), [(0, 130), (16, 30), (32, 130), (64, 30), (16 + 32, 130)])
@pytest.mark.parametrize("pitch", [-40, -90, -93])
def test_gimbal_yaw_follows_its_flags(flags, yaw, pitch):
    assert aim_with(gimbal(flags, 30, pitch)) == pytest.approx((1.1, yaw, pitch, 0, False), abs=0.01)


def test_any_quaternion_keeps_its_rotation():
    for angles in np.random.default_rng(0).uniform((-180, -89, -180), (180, 89, 180), (200, 3)):
        aim = aim_with(gimbal(64, *angles))
        assert world_from_camera(*aim[1:4]) == pytest.approx(world_from_camera(*angles), abs=1e-4)


def test_older_gimbals():
    assert aim_with(SENDER.mount_status_encode(0, 0, -8000, 100, 1000))[1:4] == pytest.approx((110, -80, 1))
    assert aim_with(SENDER.mount_orientation_encode(0, 1, -80, 10))[1:4] == pytest.approx((110, -80, 1))
    assert aim_with(SENDER.mount_orientation_encode(0, 1, -80, 10, 45)).yaw_deg == 45


def test_a_silent_stowed_or_senseless_gimbal_gives_no_angles():
    assert math.isnan(aim_with(gimbal(64, 0, -90), boot_s=10).pitch_deg)
    assert math.isnan(aim_with(gimbal(1, 0, -90)).pitch_deg)
    assert math.isnan(aim_with(SENDER.mount_status_encode(0, 0, 490_000_000, 80_000_000, 0)).pitch_deg)


@pytest.mark.parametrize("servos", [False, True])
def test_a_servo_mount_is_told_by_its_mirroring_the_airframe(servos):
    vehicle, aims = Vehicle(), []
    for n, (pitch, roll) in enumerate(np.random.default_rng(0).integers(-10, 10, (20, 2)).tolist()):
        status = SENDER.mount_status_encode(0, 0, (-60 - servos * pitch) * 100, -servos * roll * 100, 0)
        aims += filter(None, [tell(vehicle, attitude(n, 0, pitch, roll)), tell(vehicle, status)])
    assert np.array(aims)[-15:, 2:4] == pytest.approx(np.tile((-60, 0), (15, 1)))


ARDUPILOT, PX4 = 3, 12


def flown_with(autopilot, report, airframes, component=1):
    """The camera's angles at the end of a flight in which `report` answers each attitude of the airframe."""
    vehicle, aims = Vehicle(), []
    tell(vehicle, SENDER.heartbeat_encode(2, autopilot, 0, 0, 0))
    for n, angles in enumerate(airframes):
        aims += [
            tell(vehicle, attitude(n / 10, *angles)),
            tell(vehicle, report(*angles), component=component),
        ]
    return np.array([aim[1:4] for aim in aims if aim and not aim.airframe])


def assert_looks(aims, *angles):
    for aim in aims:
        assert world_from_camera(*aim) == pytest.approx(world_from_camera(*angles), abs=0.02)


SETTING_OFF = [(70, -0.2 * n, 0.1 * n) for n in range(61)]  # too gently for one step to show anything
CRUISING = [(70, -12, 0)] * 5


@pytest.mark.parametrize("airframes", [SETTING_OFF, CRUISING])
@pytest.mark.parametrize("servos", [False, True])
def test_ardupilots_servo_gimbal_looks_straight_down_however_the_airframe_leans(airframes, servos):
    aims = flown_with(ARDUPILOT, lambda _, p, r: gimbal(44, 0, -90 - servos * p, -servos * r), airframes)
    assert_looks(aims[-len(aims) // 2 :], 70, -90, 0)


def test_a_panned_servo_gimbal_answers_the_airframes_roll_with_its_tilt():
    aims = flown_with(ARDUPILOT, lambda _, p, r: gimbal(44, 90, -45 + r, -p), SETTING_OFF)
    assert_looks(aims[-20:], 160, -45, 0)


def test_a_gimbal_with_a_tilt_servo_alone_rolls_with_the_airframe():
    aims = flown_with(ARDUPILOT, lambda _, p, r: gimbal(44, 0, -45 - p), SETTING_OFF)
    assert aims[-1] == pytest.approx((70, -45, 6), abs=0.1)


def test_a_stabilised_gimbal_that_only_chances_to_match_the_lean_is_found_out():
    aims = flown_with(ARDUPILOT, lambda *_: gimbal(44, 0, -78), SETTING_OFF + CRUISING)
    assert_looks(aims[-5:], 70, -78, 0)


@pytest.mark.parametrize(("flags", "component", "yaw"), [(30, 1, 70), (28, 1, 70), (64, 1, 0), (28, 154, 0)])
def test_px4s_own_gimbal_output_heads_with_the_nose_despite_its_yaw_lock(flags, component, yaw):
    assert_looks(flown_with(PX4, lambda *_: gimbal(flags, 0, -60), CRUISING, component), yaw, -60, 0)


def test_px4s_stabilised_servos_hold_their_heading_and_tilt():
    aims = flown_with(PX4, lambda y, p, r: gimbal(30, 70 - y, -60 - p, -r), SETTING_OFF)
    assert_looks(aims[-20:], 70, -60, 0)


def test_a_px4_that_names_the_frame_of_its_yaw_is_believed():
    flags = iter([44, 28, 28, 28, 28])
    assert_looks(flown_with(PX4, lambda *_: gimbal(next(flags), 0, -60), CRUISING)[1:], 0, -60, 0)


def feedback(time_s, number):
    return SENDER.camera_feedback_encode(round(time_s * 1e6), 0, 0, number, 0, 0, 0, 0, 0, 0, 0, 0, 0)


def captured(boot_s, utc_s, result=1):
    stamps = round(boot_s * 1e3), round(utc_s * 1e6)
    return SENDER.camera_image_captured_encode(*stamps, 0, 0, 0, 0, 0, [1, 0, 0, 0], 7, result, b"")


@pytest.mark.parametrize(
    ("message", "component", "boot_s"),
    [
        (feedback(1.7e9 + 99.75, 7), 1, 99.75),
        (feedback(99.75, 7), 1, 99.75),
        (feedback(0, 7), 1, 100),
        (captured(99.75, 0, result=-1), 1, 99.75),
        (captured(99, 1.7e9 + 99.75), 100, 99.75),  # a camera has a boot clock of its own
        (captured(99, 0), 100, 100),
        (captured(99.75, 0, result=0), 1, None),
    ],
)
def test_a_shutter_is_timed_on_the_autopilots_clock_and_counted_once(message, component, boot_s):
    vehicle = Vehicle()
    tell(vehicle, SENDER.system_time_encode(1_700_000_100 * 10**6, 100_000))
    assert tell(vehicle, message, component=component) == (boot_s and pytest.approx((boot_s, 7)))
    assert tell(vehicle, message, component=component) is None
    assert (tell(vehicle, captured(100, 0), component=101) is None) == bool(boot_s)
