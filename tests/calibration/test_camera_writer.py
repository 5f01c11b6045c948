import pytest

from calibration.camera_writer import lens_keys, update_camera
from edge.errors import InputError
from edge.geometry.camera import Camera, read_rig

LENS = "width = 640\nheight = 480\nfx = 500\nfy = 500\ncx = 320\ncy = 240\n"
FISHEYE = Camera(
    width=99, height=66, fx=40.5, fy=41, cx=50, cy=33, model="fisheye", distortion=(0.1, 0, 0, 0)
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "camera.toml"


@pytest.mark.parametrize("name", ["", "front left"])
def test_a_new_file_reads_back(path, name):
    update_camera(path, lens_keys(FISHEYE), name)
    assert read_rig(path).cameras == {name: FISHEYE}
    assert list(path.parent.iterdir()) == [path]


def test_comments_spelling_and_other_keys_stay(path):
    text = "# van 2\n" + LENS.replace("fx = 500", "FX = 500  # maker's") + "\n[Mount]\nyaw = 1\nroll = 2\n"
    path.write_text(text)
    update_camera(path, {"fx": 512.5, "mount": {"yaw": -3.25}})
    assert path.read_text() == text.replace("FX = 500", "FX = 512.5").replace("yaw = 1", "yaw = -3.25")


@pytest.mark.parametrize("mount", ["[mount]\nroll = 2\n", "mount = {roll = 2}\n", "mount.roll = 2"])
def test_a_new_lens_keeps_the_mount_however_it_is_written(path, mount):
    path.write_text(LENS + mount)
    update_camera(path, lens_keys(FISHEYE) | {"mount": {"lever_arm": (0, 1, 0)}})
    camera = read_rig(path).camera()
    assert (camera.distortion, camera.mount.roll, camera.mount.lever_arm) == ((0.1, 0, 0, 0), 2, (0, 1, 0))


@pytest.mark.parametrize(
    "cameras",
    ["[cameras.a]\n[cameras.b]\nfx = 900\n", "cameras = {a = {}, b = {fx = 900}}", "cameras.b.fx = 900\n"],
)
def test_only_the_named_camera_of_a_rig_changes(path, cameras):
    path.write_text(LENS + cameras)
    before = read_rig(path).camera("b")
    update_camera(path, {"mount": {"yaw": 90}}, "a")
    assert (read_rig(path).camera("a").mount.yaw, read_rig(path).camera("b")) == (90, before)


def test_a_rigs_only_camera_needs_no_name(path):
    path.write_text("[cameras.a]\n" + LENS)
    update_camera(path, {"fx": 700})
    assert read_rig(path).camera("a").fx == 700


def test_a_link_and_permissions_stay(path):
    target = path.with_name("van.toml")
    target.write_text(LENS)
    target.chmod(0o640)
    path.symlink_to(target)
    update_camera(path, {"fx": 700})
    assert (path.is_symlink(), target.stat().st_mode & 0o777, read_rig(target).camera().fx) == (
        True,
        0o640,
        700,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x81\xff", "UTF-8"),
        (b"notes", "not valid TOML"),
        (b"[project]\nname = 'other'\n", "project"),
        (b"cameras = 3", "should be a table"),
        (LENS.encode() + b"[cameras.a]\n[cameras.b]\n", "--name"),
    ],
)
def test_any_other_file_is_left_as_it_was(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"camera.toml: .*{cause}"):
        update_camera(path, lens_keys(FISHEYE))
    assert path.read_bytes() == content


def test_a_place_that_cannot_be_written_is_named(path):
    path.touch()
    with pytest.raises(InputError, match="cannot be written"):
        update_camera(path / "camera.toml", lens_keys(FISHEYE))
