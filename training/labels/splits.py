"""Deals tiles into train, val and test, so that no ground is in two of them."""

from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from edge.arrays import Floats, Ints
from edge.errors import InputError, TreeScoutError
from office.layers import read_layer
from training.labels.canvas import Canvas
from training.labels.groups import groups_of, unplaced, with_gaps
from training.labels.image_files import SPLIT_FOLDERS, Names
from training.labels.options import Converting
from training.labels.rows import IMAGE, SITE, rows_by_image
from training.labels.scene import Labels
from training.labels.tiles import Tile
from training.names import plain
from training.yolo import SPLITS

SHARES = (70.0, 15.0, 15.0)
INDEX_NAME = "index.csv"
TRIES = 300  # orders of the groups, of which the one that shares out the classes best is kept


def read_sites(labels: Labels, sources: list[Path], table: Path | None) -> None:
    """From a table with a row for each picture: the one given, or a data set's own."""
    tables = [table] if table else [each / INDEX_NAME for each in sources if (each / INDEX_NAME).is_file()]
    for path in tables:
        rows = read_layer(path, {**IMAGE, **SITE, "split": ("split",)}).table
        if not {"image", "site"} <= rows.columns.keys():
            if table:
                raise InputError(path, f"needs a column for the image, and one of {', '.join(SITE['site'])}")
            continue
        listed, sites, splits = rows_by_image(rows), rows.texts("site"), rows.texts("split")
        names = Names(listed)
        for scene in labels.scenes:
            if found := names.closest(scene.name):
                row = listed[found[0]][0]
                scene.site, scene.split = sites[row], scene.split or SPLIT_FOLDERS.get(plain(splits[row]), "")
            elif table:
                raise InputError(path, f"has no row for {scene.name}")


def deal(tiles: list[Tile], labels: Labels, options: Converting) -> tuple[list[Tile], str]:
    """Returns the tiles to keep, each with its group and split, and a line that says how they were dealt."""
    shares = np.array([*(options.split or SHARES), 0, 0][:3]) / sum(options.split or SHARES)
    if len({id(tile.scene) for tile in tiles}) == 1 and not Canvas(tiles[0].scene).mosaic:
        tiles = [replace(tile, footprint=None) for tile in tiles]  # a lone photo is split by its own blocks
    sites = {plain(tile.site) for tile in tiles} - {""}
    by_site = bool(options.val or options.test) or len(sites) > 1
    splits = [tile.scene.split or "train" for tile in tiles]
    came_split = len(set(splits)) > 1 and not options.split
    if options.val or options.test:
        group, how = groups_of(tiles, by_site), "by site"
        splits = _held_out(tiles, group, options)
    elif came_split and _keeps_whole(splits, group := groups_of(tiles, by_site, runs=False)):
        how = "as the labels came; --split deals them anew"
    else:
        if came_split:
            labels.notes.append("The labels' own split has the same ground in two parts, so it is not kept")
        if not by_site:
            before, tiles = len(tiles), with_gaps(tiles, shares)
            if gap := before - len(tiles):
                labels.notes.append(f"Pictures left out, as they overlap those of another split: {gap:,}")
        group, how = groups_of(tiles, by_site), "by site" if by_site else "by spatial block"
        if len(unplaced(tiles, by_site)) > 1:
            how = "in runs of file names, as no sites are known. Photos that overlap may leak: see --sites"
        counts = np.zeros((group.max() + 1, len(labels.class_names) + 1))
        for tile, number in zip(tiles, group, strict=True):
            own = Counter(tile.scene.trees.name[tile.own])
            counts[number] += [own.total(), *(own[name] for name in labels.class_names)]
        splits = [SPLITS[number] for number in _best_deal(counts, shares, options.seed)[group]]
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
    return len(set(zip(group, splits, strict=True))) == len(set(group))


def _held_out(tiles: list[Tile], group: Ints, options: Converting) -> list[str]:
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
    """A block on the boundary of two sites goes with one. The other's trees must not go with it."""
    split_of, strays = {plain(tile.site): tile.split for tile in tiles if tile.site}, 0
    for tile in tiles:
        trees, own = tile.scene.trees, tile.own
        foreign = [
            site for site in set(trees.site[own]) if split_of.get(plain(site), tile.split) != tile.split
        ]
        rows = own[np.isin(trees.site[own], foreign)]
        trees.doubtful[rows], strays = True, strays + len(rows)
    return strays


def _best_deal(counts: Floats, shares: Floats, seed: int) -> Ints:
    """Each group's split. `counts` has a row for each group: its trees in all, and of each class."""
    counts = counts[:, counts.any(0)] / counts.sum(0)[counts.any(0)]
    wanted = np.flatnonzero(shares)[: np.count_nonzero(counts[:, 0])]
    shares = shares[wanted] / shares[wanted].sum()
    weight = counts[:, 0] + 0.01 / len(counts)  # so that groups with no trees are shared out too
    random, deals = np.random.default_rng(seed), []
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
        deals.append((misfit[0] + misfit[1:].mean(), place))
    return wanted[min(deals, key=lambda deal: deal[0])[1]]
