import pytest

from edge.errors import InputError
from edge.geometry.camera import read_rig

LENS = "width = 640\nheight = 480\nfx = 500\nfy = 501.5\ncx = 320\ncy = 240\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "camera.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_rig(path)

    return read


@pytest.mark.parametrize(
    "text", [LENS, (LENS + 'model = "pinhole "').upper(), "\ufeff" + LENS.replace("\n", "\r\n")]
)
def test_one_camera_serves_any_name(read, text):
    rig = read(text)
    assert (rig.camera().fy, rig.camera().model) == (501.5, "pinhole")
    assert rig.camera("left") == rig.camera()


def test_a_panorama_needs_only_its_size(read):
    assert read('width = 4000\nheight = 2000\nmodel = "equirectangular"').camera().cx == 2000


def test_a_rigs_cameras_add_to_the_top_level(read):
    rig = read(
        LENS + "[mount]\nclock_offset = 0.3\n[cameras.Left.Mount]\nYaw = -90\n[cameras.right]\nfx = 600"
    )
    left, right = rig.camera("Left"), rig.camera("right")
    assert (left.fx, left.mount.yaw, left.mount.clock_offset) == (500, -90, 0.3)
    assert (right.fx, right.mount.yaw, right.mount.clock_offset) == (600, 0, 0.3)


@pytest.mark.parametrize(
    ("name", "cause"), [("", "no camera at its top level"), ("c", "no camera named 'c'")]
)
def test_a_rig_names_its_cameras_when_asked_for_another(read, name, cause):
    with pytest.raises(InputError, match=f"{cause}; it has a, b"):
        read(LENS + "[cameras.a]\n[cameras.b]").camera(name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "width"),
        ("width: 640", "not valid TOML"),
        (b"\x81\xff", "UTF-8"),
        pytest.param(b" " * 100_001, "larger than", id="huge"),
        (LENS.replace("500", "-500"), "fx"),
        (LENS.replace("500", "nan"), "fx"),
        (LENS + "FX = 600", "fx: given twice"),
        (LENS + "focal = 3", "focal: no such key"),
        (LENS.replace("501.5", "4.5"), "fx and fy: .* in pixels"),
        (LENS.replace("320", "0.5").replace("240", "0.5"), "cx and cy: .* near 320 and 240"),
        (LENS.replace("320", "640").replace("240", "480"), "cx and cy"),
        (LENS + "[mount]\nlever-arm = [0, 150, 0]", "mount.lever_arm"),
        pytest.param("a = " + "[" * 50_000, "not valid TOML", id="nested"),
        pytest.param("a = " + "9" * 50_000, "not valid TOML", id="long"),
        (LENS + "distortion = [0.1, 0.2]", "a pinhole lens takes 0 or 4 or 5 or 8"),
        (LENS + 'model = "zoom"', "model"),
        (LENS + "cameras = 2", "write each as a table"),
        (LENS + "[cameras.a.mount]\nlever_arm = [1]", "cameras.a.mount.lever_arm"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_cause(read, content, cause):
    with pytest.raises(InputError, match=f"camera.toml: .*{cause}"):
        read(content)
