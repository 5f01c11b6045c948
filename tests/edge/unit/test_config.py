import pytest

from edge.errors import TreeScoutError
from edge.sources.devices import Devices
from edge.sources.live_config import camera_address, is_live, telemetry_address
from edge.unit.config import unit_config

VAN = """
telemetry = "gpsd://"
log = "logs/survey.db"
camera = "rig.toml"
pitch = 5

[cameras.left]
source = "rtsp://admin:hunter2@10.0.0.2/main"
facing = -60

[cameras.right]
source = "watch:photos"
pitch = 10
"""
LONE = 'source = "/dev/video0"\ntelemetry = "gpsd://"\n'


def read(folder, text, **options):
    (folder / "unit.toml").write_text(text)
    return unit_config(folder / "unit.toml", **options)


def test_cameras_add_to_the_top_level_and_paths_start_at_the_file(tmp_path):
    unit = read(tmp_path, VAN)
    left, right = unit.cameras.values()
    assert (left.settings.pitch, left.settings.facing, right.settings.pitch) == (5, -60, 10)
    assert (unit.log, left.settings.camera) == (tmp_path / "logs/survey.db", tmp_path / "rig.toml")
    assert right.source.target == str(tmp_path / "photos")
    assert (str(unit.telemetry), unit.give_up_s, unit.status.loopback) == (
        "gpsd://127.0.0.1:2947",
        None,
        True,
    )
    assert "hunter2" not in repr(unit)


def test_options_override_the_file(tmp_path):
    assert {each.settings.pitch for each in read(tmp_path, VAN, pitch=0, log=None).cameras.values()} == {0}
    unit = read(tmp_path, VAN, source="/dev/video2")
    assert [each.source.target for each in unit.cameras.values()] == ["/dev/video2"]


def test_a_nearer_camera_file_is_not_spoilt_by_a_wider_field_of_view(tmp_path):
    text = VAN.replace('camera = "rig.toml"', "fov = 90") + 'camera = "right.toml"'
    assert [each.settings.fov for each in read(tmp_path, text).cameras.values()] == [90, None]
    assert [each.settings.fov for each in read(tmp_path, text, camera="a").cameras.values()] == [None, None]
    assert [each.settings.fov for each in read(tmp_path, text, fov=70).cameras.values()] == [70, 70]


def test_letter_case_and_spaces_make_no_difference(tmp_path):
    clean = 'mounting = "gimbal"\nprovider = "cpu"\nmodel = "street"\nsize = [64, 48]\n[status]\nport = 1'
    typed = 'Mounting = "Gimbal"\nprovider = "CPU "\nmodel = "Street"\nsize = "64 x 48"\n[Status]\nPort = 1'
    assert read(tmp_path, LONE.replace('= "', '= " ') + typed) == read(tmp_path, LONE + clean)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "source: name one camera"),
        ("pitch = ", "not valid TOML"),
        (LONE + "pich = 3", r"pich: no such key\. Is it pitch\?"),
        (VAN + "keep_frames = 'kept'", "cameras.right.keep_frames: belongs at the top"),
        (LONE + "[status]\npitch = 3", "status.pitch: belongs at the top"),
        (VAN + "token = 'hunter2'", "token: belongs under"),
        (LONE + "log = ''", "log: is empty"),
        (LONE + "pitch = 0\nPitch = 5", "pitch: given twice"),
        (LONE + 'log = "C:\\Users\\survey.db"', "Write a path with /"),
        (LONE + "pitch = 100", "pitch"),
        (LONE + "area = 'a.gpkg'", "only for recordings"),
        (LONE + "[cameras.a]\nsource = '/dev/video1'", "source: name one camera"),
        (LONE + "[status]\nhost = '0.0.0.0'", "needs a token"),
        (LONE + "[status]\ntoken = 'hunter2'", "12 to 200"),
        ("source = '/dev/video0'", "telemetry"),
        ("[[cameras]]\nsource = '/dev/video0'", "cameras: write each as a table"),
        (VAN.replace("left", '"../left"'), "short name"),
        (VAN.replace("rtsp:", "ftp:"), "cameras.left.source: a live camera is"),
        (VAN.replace("gpsd://", "mavlink:udpin:14550"), "after mavlink: comes"),
        ("#" * 200_000, "larger than"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    with pytest.raises(TreeScoutError, match=rf"unit\.toml: .*{cause}") as refusal:
        read(tmp_path, text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:hunter2@cam:554/main", "rtsp://cam:554"),
        ("RTSP://admin:hu/n#t@er2@cam/main", "rtsp://cam"),
        ("rtsp://cam/user=admin_password=hunter2_channel=1", "rtsp://cam"),
        ("rtsp://cam/user=admin&password=hun@ter2", "rtsp://…"),
        ("rtsps://cam?pwd=hunter2", "rtsps://cam"),
        ("gst:rtspsrc user-pw=hunter2 ! decodebin", "gst:rtspsrc"),
    ],
)
def test_an_address_is_shown_without_its_password(address, shown):
    assert is_live(address)
    assert str(camera_address(address)) == shown


@pytest.mark.parametrize("target", ["udpin:0.0.0.0:14550", "127.0.0.1:14550", "/dev/ttyAMA0,57600", "COM3"])
def test_mavlink_addresses(target):
    assert telemetry_address(f"mavlink:{target}").target == target


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LONE, "give --pitch.*give --fov"),
        (LONE + "pitch = 0\ncamera = 'none.toml'", "none.toml: no such file"),
        (LONE + "pitch = 0\nfov = 60\nclock_offset = 3600", "minus its delay"),
        (VAN.replace('camera = "rig.toml"', "fov = 60").replace("10\n", "-90\n"), "one camera looks down"),
    ],
)
def test_what_cannot_be_known_is_refused_before_connecting(tmp_path, text, cause):
    with pytest.raises(TreeScoutError, match=cause):
        Devices(read(tmp_path, text))
