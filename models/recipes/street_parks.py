"""Splits the park trees by date, and cuts out those that train:  street_parks.py DATA WORK

WORK gets cut-outs/GRADE, as PNG with transparency. SAM 2.1 (Ravi et al., 2024) outlines each tree, and the
sky is then taken from between its twigs. It needs `pip install transformers`.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from aerial_health_crops import model_labels
from datasets import table

from edge.arrays import Floats, Image, Mask
from training.datasets import read_folder, read_picture

# Runs of dates as YYMMDD, each with its first and last, so that a tree is not tested on the day after it
# trained. Each part has green, discoloured and bare trees.
HELD_OUT = {
    "test": (("200701", "200702"), ("200929", "201008"), ("210101", "210314"), ("210513", "210518")),
    "val": (("200703", "200704"), ("200915", "200922"), ("201226", "201230"), ("210603", "210604")),
}
# A photo that lies on its side, or that shows only a trunk or a far hillside.
UNUSABLE = "unusable"

SAM, SAM_PX = "facebook/sam2.1-hiera-tiny", 512  # half its usual side is ample for photos of 448 px
SAM_MEAN, SAM_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LEAST_HEIGHT_PX = 150
# An outline that fills less of the box's width or height has lost part of its tree.
LEAST_FILL = 0.75
# Sky is at least this blue, and nearly as blue as anything near it.
SKY_BLUE, SKY_SHARE = 120, 0.88
# The percentile of blue, inside an outline, at which a pixel holds no sky.
SOLID_LEAFY, SOLID_BARE = 65, 12


@dataclass(frozen=True)
class ParkPhoto:
    name: str
    image: Image
    xyxy: Floats
    grades: list[str]


def park_photos(data: Path, part: str) -> Iterator[ParkPhoto]:
    folder, labels = data / "street/park-trees-all-seasons", model_labels("park", "street")
    dates = {row["image"]: row["date"] for row in table(folder / "index.csv")}
    for file in read_folder(folder).files:
        date, name = dates[file.path.name], file.path.name.partition("-")[0]
        held = [key for key, runs in HELD_OUT.items() if any(first <= date <= last for first, last in runs)]
        grades = [labels.get(f"{name}-{line}", "healthy") for line in range(len(file.xyxy))]
        if (held or ["train"]) == [part] and UNUSABLE not in grades:
            image = read_picture(file.path)
            yield ParkPhoto(name, image, file.xyxy * np.tile(image.shape[1::-1], 2), grades)


class Outliner:
    def __init__(self) -> None:
        from transformers import Sam2Config, Sam2Model  # the other street recipes need only the photos

        config: Any = Sam2Config.from_pretrained(SAM)
        config.prompt_encoder_config.image_size = SAM_PX
        config.vision_config.backbone_feature_sizes = [[SAM_PX // stride] * 2 for stride in (4, 8, 16)]
        self._model = Sam2Model.from_pretrained(SAM, config=config)

    def __call__(self, image: Image, xyxy: Floats) -> list[Mask]:
        import torch

        size = image.shape[1::-1]
        rgb = (cv2.resize(image, (SAM_PX, SAM_PX))[..., ::-1] / 255 - SAM_MEAN) / SAM_DEVIATION
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            found = self._model(
                pixel_values=torch.tensor(rgb).float().permute(2, 0, 1)[None],
                input_boxes=torch.tensor(xyxy * SAM_PX / np.tile(size, 2)).float()[None],
                multimask_output=False,
            )
        return [cv2.resize(logits.float().numpy(), size) > 0 for logits in found.pred_masks[0, :, 0]]


def sky_behind(image: Image) -> Floats:
    """The sky's colour at every pixel, spread from the nearest that show it."""
    blue, green = image[..., 0], image[..., 1].astype(int)
    bluest = cv2.dilate(blue, np.ones((41, 41), np.uint8))
    shown = ((blue > SKY_BLUE) & (blue > SKY_SHARE * bluest) & (blue > green - 12)).astype(np.float32)
    weighted = np.dstack([image * shown[..., None], shown])
    near, far = (cv2.blur(weighted, (side, side)) for side in (15, 151))
    spread = near + 0.02 * far + np.array([255, 255, 255, 1], np.float32) * 1e-5
    sky: Floats = spread[..., :3] / spread[..., 3:]
    return sky


def cut_out(image: Image, outline: Mask, bare: bool) -> Image:
    """Each pixel is taken to be a blend of tree and sky, which differ most in blue."""
    _, parts, sizes, _ = cv2.connectedComponentsWithStats(outline.astype(np.uint8))
    body = (parts == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()).astype(np.uint8)
    sky, blue = sky_behind(image), image[..., 0]
    solid = np.percentile(blue[body > 0], SOLID_BARE if bare else SOLID_LEAFY)
    cover = (1.1 * (sky[..., 0] - blue) / (sky[..., 0] - solid).clip(40) - 0.1).clip(0, 1)[..., None]
    colour = ((image - (1 - cover) * sky) / cover.clip(0.05)).clip(0, 255)
    # Where little of a pixel is tree, its own colour is mostly error.
    colour = cover * colour + (1 - cover) * np.median(image[(body > 0) & (blue <= solid)], axis=0)
    alpha = 255 * cover[..., 0] * cv2.GaussianBlur(body.astype(np.float32), (0, 0), 1)
    left, top, width, height = cv2.boundingRect(body)
    return np.dstack([colour, alpha]).astype(np.uint8)[top : top + height, left : left + width]


def main(data: Path, work: Path) -> None:
    outliner, spoilt = Outliner(), model_labels("cut-out", "street")
    for photo in park_photos(data, "train"):
        sides = photo.xyxy[:, 2:] - photo.xyxy[:, :2]
        lines = [
            line
            for line, grade in enumerate(photo.grades)
            if sides[line, 1] >= LEAST_HEIGHT_PX and grade.count("+") < 2
            if f"{photo.name}-{line}" not in spoilt
        ]
        outlines = outliner(photo.image, photo.xyxy[lines]) if lines else []
        for line, outline in zip(lines, outlines, strict=True):
            grade = photo.grades[line]
            if (cv2.boundingRect(outline.astype(np.uint8))[2:] >= LEAST_FILL * sides[line]).all():
                (work / "cut-outs" / grade).mkdir(parents=True, exist_ok=True)
                path = work / "cut-outs" / grade / f"{photo.name}-{line}.png"
                cv2.imwrite(path, cut_out(photo.image, outline, "dead" in grade))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
