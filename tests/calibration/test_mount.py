import numpy as np
import pytest
from click.testing import CliRunner

import treescout
from calibration.camera_writer import lens_keys, update_camera
from edge.geometry.camera import Mount, read_rig
from edge.settings import Settings
from edge.telemetry.attitude import on_airframe
from tests.surveys import WIDE, drive, flight
from treescout.cli import main


def badly_mounted(folder, scene, late_s):
    scene.cameras = {"": WIDE.model_copy(update={"mount": Mount(yaw=3, pitch=-3, roll=3)})}
    for leg in np.split(np.arange(len(scene.poses)), np.flatnonzero(np.diff(scene.poses[:, 0]) > 10) + 1):
        seconds = scene.poses[leg, 0]
        for column in (1, 2, 4):
            scene.poses[leg, column] = np.interp(seconds + late_s, seconds, scene.poses[leg, column])
    sightings, camera = scene.write(folder, logged_cameras={"": WIDE})
    treescout.locate(sightings, folder / "log.db", camera=camera)
    return folder / "log.db", camera


def test_three_degrees_and_300_ms_are_recovered_and_mend_the_map(tmp_path):
    scene = drive(length_m=400, bend_deg=80, back=True)
    log, camera = badly_mounted(tmp_path, scene, 0.3)
    result = CliRunner().invoke(main, ["calibrate", "mount", str(log), "--out", str(camera)])
    assert result.exit_code == 0, result.output
    mount = read_rig(camera).camera().mount
    assert (mount.yaw, mount.pitch, mount.roll) == pytest.approx((3, -3, 3), abs=0.3)
    assert mount.clock_offset == pytest.approx(0.3, abs=0.03)
    treescout.locate(log, camera=camera)
    assert scene.f1(log, reach_m=1.0) > 0.95

    # That drive's corner showed the late clock even without calibration. One straight street cannot.
    straight = drive(length_m=200)
    log, _ = badly_mounted(tmp_path / "straight", straight, 0.3)
    assert straight.f1(log) < 0.8
    treescout.locate(log, camera=camera)
    assert straight.f1(log, reach_m=1.0) > 0.95


def test_one_straight_road_cannot_give_the_clock(tmp_path):
    scene = drive(length_m=400)
    scene.poses[:, 1:3] += np.random.default_rng(0).normal(0, 0.1, (len(scene.poses), 2))
    scene.poses, scene.logged = scene.logged, scene.poses  # the jitter is the receiver's
    log, _ = badly_mounted(tmp_path, scene, 0.0)
    out = tmp_path / "new.toml"
    result = CliRunner().invoke(
        main, ["calibrate", "mount", str(log), "--out", str(out), "--lever-arm", "0", "1", "0"]
    )
    assert "clock_offset this survey cannot determine it" in result.stdout
    camera = read_rig(out).camera()
    assert (camera.mount.clock_offset, camera.mount.lever_arm) == (0, (0, 1, 0))
    assert camera.mount.yaw == pytest.approx(3, abs=0.5)
    assert "clock_offset" not in out.read_text()  # or a live run would take its delay as known
    assert camera.fx == pytest.approx(WIDE.fx)


def test_a_survey_with_too_little_in_it_is_refused(tmp_path):
    log = drive(length_m=40, step_m=8).locate(tmp_path)
    result = CliRunner().invoke(main, ["calibrate", "mount", str(log), "--out", str(tmp_path / "new.toml")])
    assert result.exit_code == 1
    assert "log.db: too few trees" in result.stderr
    assert not (tmp_path / "new.toml").exists()


def test_a_camera_fixed_under_an_airframe_keeps_its_measured_tilt(tmp_path):
    """Straight down, a small tilt sideways is a large yaw and an opposite roll, which hold only together."""
    true = Mount(yaw=40, pitch=-86, roll=-38)
    scene = flight(pitch=0, cameras={"": WIDE.model_copy(update={"mount": true})})
    logged = WIDE.model_copy(update={"mount": Mount(pitch=-90)})
    sightings, camera = scene.write(tmp_path, logged_cameras={"": logged})
    treescout.locate(sightings, tmp_path / "log.db", camera=camera)
    update_camera(out := tmp_path / "lens.toml", lens_keys(WIDE))
    result = CliRunner().invoke(main, ["calibrate", "mount", str(tmp_path / "log.db"), "--out", str(out)])
    assert result.exit_code == 0, result.output
    used = on_airframe(read_rig(out).camera().mount, Settings(pitch=-90, facing=0))
    assert used.rotation[:, 2] == pytest.approx(true.rotation[:, 2], abs=np.radians(0.4))
    assert used.rotation == pytest.approx(
        true.rotation, abs=np.radians(2.5)
    )  # it cannot give the compass's 2°


@pytest.mark.parametrize("typed", [Mount(pitch=-85), Mount(pitch=-45.37)])
def test_pitch_replaces_a_mount_that_was_not_measured_for_it(typed):
    assert on_airframe(typed, Settings(pitch=-90)).pitch == -90
