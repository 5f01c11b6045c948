from contextlib import closing

import numpy as np
import pytest

import treescout
from edge.geometry.camera import Camera, Mount
from edge.geometry.pose import Pose, PosedFrame
from edge.sources.kept_frames import FrameKeeper
from tests.live_scenes import rows


class Noise:
    def colour(self, size):
        return np.random.default_rng().integers(0, 255, (*size[::-1], 3), np.uint8)


@pytest.mark.parametrize("repeated", ["option", "unit.toml"])
def test_kept_frames_are_not_tilted_again_by_the_live_run_s_settings(tmp_path, repeated):
    camera = Camera.from_fov(64, 48, 70).model_copy(update={"mount": Mount(pitch=-90)})
    with closing(FrameKeeper(tmp_path / "kept")) as keeper:
        for n in range(2):
            leaning = Pose(50 + n * 2e-4, 8, 2e9 + n, True, 260, 60, 0, -10, 0)
            keeper.keep(PosedFrame(str(n), str(n), leaning, camera), Noise())
    (tmp_path / "unit.toml").write_text('telemetry = "mavlink:COM1"\npitch = -90\ncamera = "gone.toml"')
    options = {"pitch": -90} if repeated == "option" else {"config": tmp_path / "unit.toml"}
    summary = treescout.run(tmp_path / "kept", tmp_path / "again.db", **options)
    query = "SELECT pitch_deg, json_extract(lens, '$.mount.pitch') FROM frames JOIN cameras USING (camera)"
    assert rows(tmp_path / "again.db", query) == [(-10, -90)] * 2
    assert any("--pitch was not used" in note for note in summary.notes) == (repeated == "option")
