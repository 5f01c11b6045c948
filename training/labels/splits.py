"""Assigns tiles to train, val and test, so that no ground is in two of them.

Tiles that share a site, a block or ground form a group, and whole groups are assigned.
"""

from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from edge.arrays import Floats, Ints
from edge.errors import InputError, TreeScoutError
from edge.files.fingerprint import sampled_key
from edge.files.layers import read_layer
from training.datasets import SPLITS, plain
from training.labels.annotations import SPLIT_FOLDERS, PathMatcher
from training.labels.options import ConvertOptions
from training.labels.rows import IMAGE, SITE, rows_by_image
from training.labels.scene import Canvas, Labels
from training.labels.tiles import Tile

SHARES = (70.0, 15.0, 15.0)
INDEX_NAME = "index.csv"
TRIES = 300  # orders of the groups, of which the one that shares out the classes best is kept

RUNS = 10  # of pictures with no site: few, since photos on both sides of a run's end may overlap
ROBOFLOW_COPY = ".rf."  # in the names of a picture's augmented copies, after the part that they share
SPARE_SHARE = 0.5  # of the trees that are to be held out: a group that leaves fewer is too large


def read_sites(labels: Labels, sources: list[Path], table: Path | None) -> None:
    """Sets each scene's site from a table with a row for each picture: `table`, or a data set's own index."""
    tables = [table] if table else [each / INDEX_NAME for each in sources if (each / INDEX_NAME).is_file()]
    for path in tables:
        rows = read_layer(path, {**IMAGE, **SITE, "split": ("split",)}).table
        if not {"image", "site"} <= rows.columns.keys():
            if table:
                raise InputError(path, f"needs a column for the image, and one of {', '.join(SITE['site'])}")
            continue
        listed, sites, splits = rows_by_image(rows), rows.texts("site"), rows.texts("split")
        names = PathMatcher(listed)
        for scene in labels.scenes:
            if found := names.closest(scene.name):
                row = listed[found[0]][0]
                scene.site, scene.split = sites[row], scene.split or SPLIT_FOLDERS.get(plain(splits[row]), "")
            elif table:
                raise InputError(path, f"has no row for {scene.name}")


def split_tiles(tiles: list[Tile], labels: Labels, options: ConvertOptions) -> tuple[list[Tile], str]:
    """Returns the tiles to keep, each with its group and split, and a phrase for how they were split."""
    shares = np.array([*(options.split or SHARES), 0, 0][:3]) / sum(options.split or SHARES)
    if len({id(tile.scene) for tile in tiles}) == 1 and not Canvas(tiles[0].scene).mosaic:
        tiles = [replace(tile, footprint=None) for tile in tiles]  # a lone photo is split by its own blocks
    sites = {plain(tile.site) for tile in tiles} - {""}
    by_site = bool(options.val or options.test) or len(sites) > 1
    splits = [tile.scene.split or "train" for tile in tiles]
    came_split = len(set(splits)) > 1 and not options.split
    if options.val or options.test:
        group, how = _group_tiles(tiles, by_site), "by site"
        splits = _held_out(tiles, group, options)
    elif came_split and _keeps_whole(splits, group := _group_tiles(tiles, by_site, runs=False)):
        how = "as the labels came; --split deals them anew"
    else:
        if came_split:
            labels.notes.append("The labels' own split has the same ground in two parts, so it is not kept")
        if not by_site:
            before, tiles = len(tiles), _break_chain(tiles, shares)
            if gap := before - len(tiles):
                labels.notes.append(f"Pictures left out, as they overlap those of another split: {gap:,}")
        group, how = _group_tiles(tiles, by_site), "by site" if by_site else "by spatial block"
        if len(_unplaced(tiles, by_site)) > 1:
            how = "in runs of file names, as no sites are known. Photos that overlap may leak: see --sites"
        counts = np.zeros((group.max() + 1, len(labels.class_names) + 1))
        for tile, number in zip(tiles, group, strict=True):
            own = Counter(tile.scene.trees.name[tile.own])
            counts[number] += [own.total(), *(own[name] for name in labels.class_names)]
        splits = [SPLITS[number] for number in _best_assignment(counts, shares, options.seed)[group]]
    first: dict[int, Tile] = {}
    for tile, number, split in zip(tiles, group.tolist(), splits, strict=True):
        site = first.setdefault(number, tile).site
        tile.split, tile.group = split, site if by_site and site else f"group {number + 1}"
    if by_site and (strays := _mask_strays(tiles)):
        labels.notes.append(
            f"Trees in a block of another split's site count as unlabelled ground: {strays:,}"
        )
    return tiles, how


def _keeps_whole(splits: list[str], group: Ints) -> bool:
    """Whether every group lies in one split."""
    return len(set(zip(group, splits, strict=True))) == len(set(group))


def _held_out(tiles: list[Tile], group: Ints, options: ConvertOptions) -> list[str]:
    """Each tile's split, where the user names the sites."""
    groups = {plain(tile.site): number for tile, number in zip(tiles, group, strict=True) if tile.site}
    chosen: dict[int, tuple[str, str]] = {}
    for split, site in [*product(["val"], options.val), *product(["test"], options.test)]:
        if plain(site) not in groups:
            if any(plain(site) in map(plain, set(tile.scene.trees.site[tile.own])) for tile in tiles):
                raise TreeScoutError(f"the site {site} fills no block of its own: give a smaller --block-m")
            known = ", ".join(sorted({tile.site for tile in tiles} - {""})) or "unknown: see --sites"
            raise TreeScoutError(f"no site is called {site}. The sites are {known}")
        earlier, other = chosen.setdefault(groups[plain(site)], (split, site))
        if earlier != split:
            raise TreeScoutError(f"--val {other} and --test {site} share ground: hold out only one of them")
    return [chosen[number][0] if number in chosen else "train" for number in group]


def _mask_strays(tiles: list[Tile]) -> int:
    """Marks as doubtful the trees of a block that belong to another split's site, and counts them."""
    split_of, strays = {plain(tile.site): tile.split for tile in tiles if tile.site}, 0
    for tile in tiles:
        trees, own = tile.scene.trees, tile.own
        foreign = [
            site for site in set(trees.site[own]) if split_of.get(plain(site), tile.split) != tile.split
        ]
        rows = own[np.isin(trees.site[own], foreign)]
        trees.doubtful[rows], strays = True, strays + len(rows)
    return strays


def _best_assignment(counts: Floats, shares: Floats, seed: int) -> Ints:
    """Each group's split. `counts` has a row for each group: its trees in all, and of each class."""
    counts = counts[:, counts.any(0)] / counts.sum(0)[counts.any(0)]
    wanted = np.flatnonzero(shares)[: np.count_nonzero(counts[:, 0])]
    shares = shares[wanted] / shares[wanted].sum()
    weight = counts[:, 0] + 0.01 / len(counts)  # so that groups with no trees are shared out too
    random, tries = np.random.default_rng(seed), []
    for _ in range(TRIES):
        order, place = random.permutation(len(counts)), np.empty(len(counts), int)
        middles = (weight[order].cumsum() - weight[order] / 2) / weight.sum()
        place[order] = np.searchsorted(shares.cumsum()[:-1], middles)
        with_trees = order[counts[order, 0] > 0]
        for split in reversed(range(len(wanted))):  # each split gets a group, however uneven they are
            if not counts[place == split, 0].any():
                spare = [each for each in with_trees if (place[with_trees] == place[each]).sum() > 1]
                place[min(spare, key=weight.__getitem__)] = split
        got = (place == np.arange(len(wanted))[:, None]) @ counts
        misfit = ((got - shares[:, None]) ** 2 / shares[:, None]).sum(0)
        tries.append((misfit[0] + misfit[1:].mean(), place))
    return wanted[min(tries, key=lambda tried: tried[0])[1]]


def _unplaced(tiles: list[Tile], by_site: bool) -> list[str]:
    """The names of the pictures that have neither a position nor a site."""
    return sorted({tile.scene.name for tile in tiles if not tile.footprint and not (by_site and tile.site)})


def _group_tiles(tiles: list[Tile], by_site: bool, runs: bool = True) -> Ints:
    """Numbers the sets of tiles of one site, block or picture, joining any that overlap.

    With `runs`, unplaced pictures are also joined to those with neighbouring names.
    """
    photos = _unplaced(tiles, by_site)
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


def _break_chain(tiles: list[Tile], shares: Floats) -> list[Tile]:
    """Leaves out a few overlapping photos or chips, so that one long chain of them becomes three groups.

    Val then gets one end of the chain, and test the other. `shares` add up to 1.
    """
    group, trees = _group_tiles(tiles, by_site=False), np.array([len(tile.own) for tile in tiles])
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
