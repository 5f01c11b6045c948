import numpy as np
import pytest

import treescout
from treescout.demo.scenes import flight_scene, record


@pytest.fixture(scope="session")
def flown(tmp_path_factory):
    """Photos, poses and a camera, with the log that they give."""
    folder, rng = tmp_path_factory.mktemp("flown"), np.random.default_rng(0)
    record(flight_scene(rng), rng, folder)
    treescout.run(folder / "photos", folder / "whole.db")
    return folder
