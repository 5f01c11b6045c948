"""One lens, for pictures that were turned or scaled after they left the sensor."""

from edge.geometry.camera import Camera

ROUNDING_PX = 1.5  # scaling rounds each side to a whole, often even, number of pixels


def turned(camera: Camera, quarter_turns: int) -> Camera:
    """The lens of its pictures once they are turned clockwise."""
    for _ in range(quarter_turns % 4):
        terms = camera.distortion
        if camera.model == "pinhole" and terms:
            terms = (*terms[:2], terms[3], -terms[2], *terms[4:])
        size = {"width": camera.height, "height": camera.width}
        lens = {"fx": camera.fy, "fy": camera.fx, "cx": camera.height - camera.cy, "cy": camera.cx}
        camera = camera.model_copy(update={**size, **lens, "distortion": terms})
    return camera


def fitted(camera: Camera, size: tuple[int, int], quarter_turns: int) -> Camera | None:
    """For upright pictures of this size, which were stored with these turns. None for another shape."""
    width, height = size
    for lens in (camera, turned(camera, quarter_turns)):
        slack = ROUNDING_PX * max(width, height, lens.width, lens.height)
        if abs(width * lens.height - height * lens.width) <= slack:
            return lens.resized(width, height)
    return None
