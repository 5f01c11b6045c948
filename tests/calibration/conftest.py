import functools

import cv2
import numpy as np
import pytest

from edge.geometry.rotations import from_rotation_vectors


@functools.cache
def pixel_rays(camera):
    return camera.unproject(np.indices((camera.width, camera.height)).T + 0.5)


@pytest.fixture(scope="session")
def photograph():
    """Photographs a flat grey pattern, with its middle at a position counted in its own pixels."""

    def photograph(pattern, camera, rotation_rad, position):
        axes = from_rotation_vectors(np.array(rotation_rad, float))[:, :2]
        on_plane = pixel_rays(camera) @ np.linalg.inv(np.column_stack([axes, position])).T
        cells = on_plane[..., :2] / on_plane[..., 2:].clip(1e-9) + np.array(pattern.shape[::-1]) / 2 - 0.5
        soft = cv2.GaussianBlur(pattern, (0, 0), 1.0)
        grey = cv2.remap(
            soft, cells.clip(-9, 9999).astype(np.float32), None, cv2.INTER_LINEAR, borderValue=120
        )
        return cv2.GaussianBlur(grey, (0, 0), 0.6)

    return photograph
