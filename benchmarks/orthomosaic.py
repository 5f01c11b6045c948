"""Prints the time and memory of `treescout run` on made-up mosaics of real forest, as Markdown.

python benchmarks/orthomosaic.py TILES [--megapixels 100 --megapixels 1000]
"""

import math
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import rasterio
from rasterio.transform import Affine
from scenes import print_header, print_row, timed_command

import treescout
from training.datasets import list_images, read_picture

TILE_PX, PICTURES = 512, 100
JPEG = {"compress": "jpeg", "photometric": "ycbcr"}
BLOCKS = {"tiled": True, "blockxsize": TILE_PX, "blockysize": TILE_PX}
LAYOUTS = {
    "tiles": JPEG | BLOCKS,
    "strips": JPEG | {"blockysize": 16},
    "deflate": BLOCKS | {"compress": "deflate", "zlevel": 1},
}


def write_forest(path: Path, tiles: Path, side: int, pixel_m: float, layout: str) -> None:
    pictures = cycle([read_picture(each)[:TILE_PX, :TILE_PX, ::-1] for each in list_images(tiles)[:PICTURES]])
    place = {"crs": "EPSG:32633", "transform": Affine(pixel_m, 0, 400_000, 0, -pixel_m, 6_400_000)}
    profile = {"width": side, "height": side, "count": 3, "dtype": "uint8", **place, **LAYOUTS[layout]}
    with rasterio.Env(GDAL_CACHEMAX=64), rasterio.open(path, "w", bigtiff="yes", **profile) as raster:
        for top in range(0, side, TILE_PX):
            row = np.hstack([next(pictures) for _ in range(side // TILE_PX)])
            raster.write(row.transpose(2, 0, 1), window=((top, top + TILE_PX), (0, side)))


@click.command()
@click.argument("tiles", type=click.Path(exists=True, path_type=Path))
@click.option("--megapixels", multiple=True, default=[100, 1000])
@click.option(
    "--layout", "layouts", multiple=True, default=["tiles", "strips"], type=click.Choice(list(LAYOUTS))
)
@click.option("--gsd", default=0.05)
def main(tiles: Path, megapixels: list[int], layouts: list[str], gsd: float) -> None:
    print_header("Layout", "Megapixels", "Hectares", "Trees", "Clock, s", "CPU, s", "Peak memory, MB")
    for layout, size in product(layouts, megapixels):
        side = math.ceil(math.sqrt(size) * 1000 / TILE_PX) * TILE_PX
        with TemporaryDirectory() as folder:
            mosaic, log = Path(folder, "forest.tif"), Path(folder, "forest.db")
            write_forest(mosaic, tiles, side, gsd, layout)
            clock_s, cpu_s, peak_mb = timed_command("run", mosaic, "--log", log)
            trees = len(treescout.read_trees(log))
        sizes = f"{side**2 / 1e6:,.0f}", f"{(side * gsd) ** 2 / 1e4:.0f}", f"{trees:,}"
        print_row(layout, *sizes, f"{clock_s:.1f}", f"{cpu_s:.1f}", f"{peak_mb:.0f}")


if __name__ == "__main__":
    main()
