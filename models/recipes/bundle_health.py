"""Put an exported health network into the bundled model of its view:  bundle_health.py FOLDER

The card is the exported one, followed by VIEW_health.md.
"""

import shutil
import sys
from pathlib import Path

from edge.inference.model_folder import MANIFEST_NAME, named_files, read_manifest

CARD = "HEALTH.md"


def main(folder: Path) -> None:
    exported, recipes = read_manifest(folder), Path(__file__).parent
    bundled = recipes.parent / exported.view
    before, health = read_manifest(bundled), exported.health
    assert health
    health = health.model_copy(update={"needs_colour": True})
    for name in named_files(before.health) if before.health else ():
        (bundled / name).unlink()
    for name in named_files(health):
        shutil.copyfile(folder / name, bundled / name)
    (bundled / MANIFEST_NAME).write_bytes(before.model_copy(update={"health": health}).to_bytes())
    title, _, card = (folder / CARD).read_text("utf-8").partition("\n")
    lead, _, notes = (recipes / f"{exported.view}_health.md").read_text("utf-8").partition("\n\n")
    (bundled / CARD).write_text(f"{title}\n\n{lead}\n{card}\n{notes}", "utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
