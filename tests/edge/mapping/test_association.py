import numpy as np
import pytest

from edge.log.database import reading
from tests.surveys import drive, flight


def dense_flight():
    scene = flight(strips=1)
    steps = np.linspace(0, 1, 120)[:, None]
    scene.poses = scene.logged = scene.poses[0] + steps * (scene.poses[-1] - scene.poses[0])
    return scene


@pytest.mark.parametrize("make", [dense_flight, lambda: drive(length_m=120, step_m=0.5)])
def test_boxes_between_keyframes_join_their_own_trees(tmp_path, make):
    """A scene's boxes carry their tree's true grade, and neighbours' grades differ."""
    with reading(make().locate(tmp_path)) as database:
        names = [name for (name,) in database.execute("SELECT name FROM labels ORDER BY label")]
        rows = database.execute(
            "SELECT health, votes FROM trees JOIN members USING (landmark) JOIN sightings USING (sighting)"
        ).fetchall()
        (views,) = database.execute("SELECT sum(views) FROM trees").fetchone()
    right = [names[np.frombuffer(votes, "<f4").argmax()] == health for health, votes in rows]
    assert len(right) > 1.6 * views
    assert np.mean(right) > 0.98
