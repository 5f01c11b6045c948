import numpy as np
import pytest

import treescout
from edge.geometry.geodesy import offsets_m, positions_at
from edge.geometry.pose import Pose
from edge.mapping.gps_lag import without_lag
from tests.surveys import flight


def test_fixes_move_on_along_their_own_strip_even_at_its_ends():
    path_m = np.array([(0, 0), (10, 0), (20, 0), (20, 25), (10, 25), (0, 25)], float)
    poses = [Pose(*place, 2.0 * n) for n, place in enumerate(positions_at((57, 12), path_m).tolist())]
    moved_m = offsets_m(
        (57, 12), np.array([(pose.latitude, pose.longitude) for pose in without_lag(poses, 0.4)])
    )
    assert moved_m - path_m == pytest.approx(np.array([(2, 0)] * 3 + [(-2, 0)] * 3), abs=0.01)


def test_a_flight_whose_fixes_are_late_logs_each_tree_once_and_solves_again_alike(tmp_path):
    scene = flight()
    scene.logged[:, 1] -= 4 * np.sin(np.radians(scene.poses[:, 4]))
    log = scene.locate(tmp_path)
    trees = treescout.read_trees(log)
    assert scene.f1(log) > 0.95
    treescout.locate(log)
    assert treescout.read_trees(log) == trees
