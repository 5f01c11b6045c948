import numpy as np

from edge.geometry.camera import Camera
from edge.geometry.geodesy import positions_at
from edge.geometry.pose import Pose, PosedFrame
from edge.reconstruction.features import XY_SCALE
from edge.reconstruction.placement import NO_TIES, Ties
from edge.reconstruction.poses import PoseSolver

CAMERA = Camera(width=1000, height=1000, fx=1000, fy=1000, cx=500, cy=500)
ORIGIN, HEIGHT_M, STEP_M, FRAMES = (47.0, 8.0), 60.0, 10.0, 30


def ties_to_previous(number, turned):
    """On a strip to the north. A `turned` match is wrong, as in rows that look the same upside down."""
    random = np.random.default_rng(number)
    here = random.uniform(0.3, 0.7, (60, 2))
    there = (1 - here if turned else here) - (0, STEP_M) / random.uniform(50, HEIGHT_M, (60, 1))
    return Ties((number - 1,), (np.stack([here, there]) * XY_SCALE).astype(np.uint16), 1 / 640)


def test_poses_return_to_the_fixes_after_a_wrong_match():
    ties = [NO_TIES, *(ties_to_previous(number, turned=number == 10) for number in range(1, FRAMES))]
    true_m = np.arange(FRAMES)[:, None] * (0, STEP_M)
    solver = PoseSolver(ties.__getitem__)
    for number, place in enumerate(positions_at(ORIGIN, true_m)):
        pose = Pose(*place, time_s=float(number), height_m=HEIGHT_M, yaw_deg=0, pitch_deg=-90, roll_deg=0)
        solver.add(PosedFrame(str(number), str(number), pose, CAMERA))
    solver.refine()
    assert abs(solver.cameras.position_m[20:, :2] - true_m[20:]).max() < 1
    assert all(solver.solved(number).tied for number in range(20, FRAMES))
