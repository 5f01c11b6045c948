"""Sets how often each YOLO folder is drawn, and prints their paths: python shares.py WORK NAME=SHARE..."""

import sys
from pathlib import Path

import PIL.Image
import tomlkit


def main(work: Path, shares: list[str]) -> None:
    for name, share in (each.split("=") for each in shares):
        path = work / name / "dataset.toml"
        description = tomlkit.parse(path.read_text())
        sizes = (PIL.Image.open(image).size for image in (work / name / "images").iterdir())
        hectares = sum(width * height for width, height in sizes) * description["gsd_m"] ** 2 / 10_000
        description["repeat"] = float(share) / hectares
        path.write_text(tomlkit.dumps(description))
        print(work / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
