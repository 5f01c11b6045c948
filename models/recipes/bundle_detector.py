"""Put an exported detector into a bundled model:  bundle_detector.py FOLDER NAME [PRECISION...]

The card is the exported one, followed by FOLDER/measured.md and NAME_detector.md.
"""

import shutil
import sys
from pathlib import Path

from edge.inference.model_folder import MANIFEST_NAME, Manifest, named_files, read_manifest


def main(folder: Path, name: str, precisions: list[str]) -> None:
    exported, recipes = read_manifest(folder), Path(__file__).parent
    assert exported.detector
    variants = exported.detector.variants
    kept = {key: variant for key, variant in variants.items() if key in (precisions or variants)}
    detector = exported.detector.model_copy(update={"variants": kept})
    bundled = recipes.parent / name
    before = read_manifest(bundled) if bundled.exists() else Manifest(view=exported.view)
    bundled.mkdir(exist_ok=True)
    for file in named_files(before.detector) if before.detector else ():
        (bundled / file).unlink()
    for file in named_files(detector):
        shutil.copyfile(folder / file, bundled / file)
    (bundled / MANIFEST_NAME).write_bytes(before.model_copy(update={"detector": detector}).to_bytes())
    card, measured = ((folder / file).read_text("utf-8") for file in ("README.md", "measured.md"))
    notes = (recipes / f"{name}_detector.md").read_text("utf-8")
    (bundled / "README.md").write_text(f"{card}\n## Measured\n\n{measured}\n{notes}", "utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
