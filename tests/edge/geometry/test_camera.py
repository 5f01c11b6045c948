import cv2
import numpy as np
import pytest

from edge.geometry.camera import Camera, fitted_lens, turned_lens

LENS = {"width": 1920, "height": 1080, "fx": 1200.0, "fy": 1210.0, "cx": 950.0, "cy": 550.0}
CAMERAS = {
    "ideal": Camera(**LENS),
    "barrel": Camera(**LENS, distortion=(-0.27, 0.11, 0.001, -0.0005, -0.015)),
    "pincushion": Camera(**LENS, distortion=(0.1, 0.02, 0.0, 0.0)),
    "rational": Camera(**LENS, distortion=(0.4, 0.02, 0.0, 0.001, 0.0, 0.7, 0.08, 0.0)),
    "ideal fisheye": Camera(**LENS | {"fx": 600, "fy": 600}, model="fisheye"),
    "fisheye": Camera(**LENS | {"fx": 600, "fy": 605}, model="fisheye", distortion=(0.03, -0.008, 0.001, 0)),
    "panorama": Camera.from_fov(1920, 960, 360),
}
every_camera = pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
HALF = 0.5**0.5


@pytest.mark.parametrize(
    ("camera", "pixel", "direction"),
    [
        (Camera.from_fov(200, 100, 90), (100, 50), (0, 0, 1)),
        (Camera.from_fov(200, 100, 90), (200, 50), (HALF, 0, HALF)),
        (Camera.from_fov(200, 200, 90), (100, 0), (0, -HALF, HALF)),
        (CAMERAS["ideal fisheye"], (950, 550), (0, 0, 1)),
        (CAMERAS["ideal fisheye"], (950 + 300 * np.pi, 550), (1, 0, 0)),
        (CAMERAS["ideal fisheye"], (950 - 450 * np.pi, 550), (-HALF, 0, -HALF)),
        (CAMERAS["panorama"], (960, 480), (0, 0, 1)),
        (CAMERAS["panorama"], (1440, 480), (1, 0, 0)),
        (CAMERAS["panorama"], (960, 240), (0, -HALF, HALF)),
        (CAMERAS["panorama"], (240, 480), (-HALF, 0, -HALF)),
    ],
)
def test_worked_directions(camera, pixel, direction):
    assert camera.unproject(np.array(pixel, float)) == pytest.approx(direction, abs=1e-9)
    assert camera.project(np.array([direction], float))[0] == pytest.approx(pixel)


@pytest.mark.parametrize("height", range(900, 1000, 7))
def test_a_panoramas_top_edge_looks_up_and_its_bottom_down(height):
    rays = Camera.from_fov(2 * height, height, 360).unproject(np.array([[5.0, 0], [5, height], [5, -1]]))
    assert rays[:, 1] == pytest.approx([-1, 1, -1], abs=1e-4)


@every_camera
def test_projecting_undoes_unprojecting_out_to_the_corners(camera):
    shares = np.vstack([np.random.default_rng(0).random((200, 2)), [[0.001, 0.001], [0.999, 0.999]]])
    pixels = shares * (camera.width, camera.height)
    rays = camera.unproject(pixels)
    assert np.linalg.norm(rays, axis=1) == pytest.approx(1)
    assert camera.project(7 * rays) == pytest.approx(pixels, abs=0.01)


@pytest.mark.parametrize("name", ["ideal", "barrel", "pincushion", "rational", "ideal fisheye", "fisheye"])
def test_lenses_agree_with_opencv(name):
    camera, still = CAMERAS[name], np.zeros(3)
    points = np.random.default_rng(1).uniform((-0.7, -0.4, 1), (0.7, 0.4, 2), (100, 3))
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    project = cv2.fisheye.projectPoints if camera.model == "fisheye" else cv2.projectPoints
    pixels = project(points[None], still, still, matrix, np.array(camera.distortion or [0.0] * 4))[0]
    assert camera.project(points) == pytest.approx(pixels.reshape(-1, 2))


@every_camera
@pytest.mark.parametrize("shape", [(0,), (1,), (3, 4)])
def test_arrays_keep_their_shape(camera, shape):
    rays = camera.unproject(np.full((*shape, 2), 100.0))
    assert rays.shape == (*shape, 3)
    assert camera.project(rays.reshape(-1, 3)).shape == (np.prod(shape), 2)


@every_camera
def test_a_resized_camera_sees_the_same_directions(camera):
    pixels = np.array([[10.0, 20.0], [1500.0, 900.0]])
    small = camera.resized(camera.width // 4, camera.height // 2)
    assert small.unproject(pixels / (4, 2)) == pytest.approx(camera.unproject(pixels))


@pytest.mark.parametrize("name", ["ideal", "barrel"])
def test_what_is_behind_a_pinhole_has_no_pixel(name):
    assert np.isnan(CAMERAS[name].project(np.array([[0.1, 0.1, -1.0], [1.0, 0.0, 0.0]]))).all()


@pytest.mark.parametrize(
    "camera",
    [
        CAMERAS["barrel"],
        Camera(**LENS, model="fisheye", distortion=(0.05, -0.02, 0.01, -0.005)),
        Camera(**LENS | {"fx": 600, "fy": 600}, model="fisheye", distortion=(0.004, -0.008, 0, 0)),
    ],
)
def test_directions_outside_the_view_never_fold_into_the_picture(camera):
    edge_rad = np.arccos(camera.unproject(np.array([camera.width, camera.cy]))[2])
    angles = np.linspace(edge_rad + 0.01, np.pi - 0.01, 500)
    across = camera.project(np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)]))[:, 0]
    assert not (across < camera.width).any()


LENS = Camera(width=400, height=300, fx=310, fy=300, cx=210, cy=140, distortion=(-0.1, 0.02, 0.01, -0.02))


def test_a_turned_lens_sees_the_same_rays():
    right, down, forward = LENS.unproject(np.array([50.0, 70.0]))
    assert turned_lens(LENS, 1).unproject(np.array([300 - 70.0, 50.0])) == pytest.approx(
        [-down, right, forward]
    )


@pytest.mark.parametrize(
    ("size", "turns", "fx"),
    [((800, 600), 0, 620), ((300, 400), 1, 300), ((300, 400), 0, None), ((400, 225), 0, None)],
)
def test_only_the_same_shape_fits(size, turns, fx):
    lens = fitted_lens(LENS, size, turns)
    assert (lens and lens.fx) == fx
