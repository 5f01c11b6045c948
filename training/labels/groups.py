"""Which tiles show the same ground, and so must go to the same split."""

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from edge.arrays import Floats, Ints
from edge.telemetry.fingerprint import sampled_key
from training.labels.tiles import Tile
from training.names import plain

RUNS = 10  # of pictures with no site: few, since photos on both sides of a run's end may overlap
ROBOFLOW_COPY = ".rf."  # in the names of a picture's augmented copies, after the part that they share
SPARE_SHARE = 0.5  # of the trees that are to be held out: a group that leaves fewer is too large


def unplaced(tiles: list[Tile], by_site: bool) -> list[str]:
    """The names of the pictures of which nothing says where they are."""
    return sorted({tile.scene.name for tile in tiles if not tile.footprint and not (by_site and tile.site)})


def groups_of(tiles: list[Tile], by_site: bool, runs: bool = True) -> Ints:
    """Numbers the sets of tiles of one site, block or picture, joining any that overlap.

    With `runs`, unplaced pictures are also joined to those with neighbouring names.
    """
    photos = unplaced(tiles, by_site)
    run_of = {name: number * RUNS // len(photos) for number, name in enumerate(photos)}
    firsts: dict[object, int] = {}
    links = []
    for number, tile in enumerate(tiles):
        name, path = tile.scene.name, tile.scene.path
        assert path
        loose = len(photos) > 1 and not tile.footprint and name in run_of
        keys: list[object] = [(id(tile.scene), "" if loose else tile.block)]
        if loose and len(tile.scene.trees):  # blank pictures are all alike, wherever they are from
            keys.append(("content", sampled_key(path)))
        if by_site and tile.site:
            keys.append(("site", plain(tile.site)))
        if ROBOFLOW_COPY in path.name:
            keys.append(("copy", path.name.partition(ROBOFLOW_COPY)[0]))
        if runs and loose:
            keys.append(("run", run_of[name]))
        links += [(number, firsts.setdefault(key, number)) for key in keys]
    footprints = np.array([tile.footprint for tile in tiles], object)
    pairs = np.hstack([np.transpose(links), shapely.STRtree(footprints).query(footprints, "intersects")])
    graph = coo_array((np.ones(pairs.shape[1]), pairs), (len(tiles),) * 2)
    return connected_components(graph, directed=False)[1]  # type: ignore[no-any-return]


def with_gaps(tiles: list[Tile], shares: Floats) -> list[Tile]:
    """Overlapping photos or chips chain into one group. This leaves out those that join its ends to it.

    Val then has one end, and test the other. `shares` add up to 1.
    """
    group, trees = groups_of(tiles, by_site=False), np.array([len(tile.own) for tile in tiles])
    chain = np.flatnonzero(group == np.bincount(group, trees).argmax())
    footprints = np.array([tiles[number].footprint for number in chain], object)
    if 1 - trees[chain].sum() / trees.sum() >= SPARE_SHARE * (1 - shares[0]) or not all(footprints):
        return tiles
    centres = shapely.get_coordinates(shapely.centroid(footprints))
    offsets = (centres - centres.mean(0)) * [np.cos(np.radians(centres[0, 1])), 1]
    along = offsets[:, np.ptp(offsets, axis=0).argmax()]
    place = np.unique(along, return_inverse=True)[1]
    weight = np.bincount(place, trees[chain]) / trees[chain].sum()
    middle = (weight.cumsum() - weight / 2)[place]
    band = np.select([middle < shares[1], middle > 1 - shares[2]], [1, 2], 0)
    one, other = shapely.STRtree(footprints).query(footprints, "intersects")
    bridges = np.isin(np.arange(len(chain)), one[band[one] < band[other]])
    if not trees[chain][~bridges & (band == 0)].any():
        return tiles
    return [tiles[number] for number in np.delete(np.arange(len(tiles)), chain[bridges])]
