"""What the status page costs on a large log: the demo's flight, laid side by side many times.

python benchmarks/field_unit.py [--trees 20000 200000]
"""

import argparse
import json
import math
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from edge.log.database import reading
from edge.unit.coverage import CoverageReader
from edge.unit.status_map import read_tree_places, shapes, sick_trees, trees_in_view
from treescout.demo.trial import run_trial

APART_DEG = 0.0006
NUMBERS = {"frame": "frames", "sighting": "sightings", "first_sighting": "sightings"}
NUMBERS |= {"landmark": "sightings", "photo": "sightings"}


def tile(flight: Path, log: Path, trees: int) -> None:
    with closing(sqlite3.connect(shutil.copy(flight, log))) as database, database:
        count = {
            table: database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
            for table in ("frames", "sightings", "mapped_trees")
        }
        copies = trees // count["mapped_trees"]
        side = math.isqrt(copies)
        changed = {name: f"{name} + n * {count[table]}" for name, table in NUMBERS.items()}
        changed |= {"latitude": f"latitude + n / {side} * {APART_DEG}", "key": "key || '/' || n"}
        changed |= {"longitude": f"longitude + n % {side} * {APART_DEG}", "tree_id": "tree_id || '/' || n"}
        for table in ("frames", "sightings", "photos", "members", "mapped_trees", "solved_poses"):
            names = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            columns = ", ".join(changed.get(name, f'"{name}"') for name in names)
            database.execute(
                f"""WITH copies(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM copies WHERE n < {copies})
                INSERT INTO {table} SELECT {columns} FROM copies CROSS JOIN {table}"""
            )


def timed(job, clock=time.process_time):
    started = clock()
    result = job()
    return clock() - started, result


def measure_page(log: Path) -> None:
    with reading(log) as database:
        reader = CoverageReader("aerial", [""])
        first_s, _ = timed(lambda: reader.read(database, None, None))
        ground_s, ground = timed(lambda: json.dumps(shapes(reader.read(database, None, None))))
        trees_s, trees = timed(lambda: read_tree_places(database))
        bounds_deg = *trees[:, 1::-1].min(0), *trees[:, 1::-1].max(0)
        view_s, view = timed(lambda: json.dumps(trees_in_view(trees, bounds_deg)))
        list_s, _ = timed(lambda: sick_trees(database, 0))
    print(
        f"  CPU ms: coverage {ground_s * 1e3:.0f}, at first {first_s * 1e3:.0f}; trees {trees_s * 1e3:.0f},"
    )
    print(f"  a view {view_s * 1e3:.0f}, the sick list {list_s * 1e3:.0f}. {len(ground + view) / 1e3:.0f} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, nargs="+", default=[20_000, 200_000])
    with tempfile.TemporaryDirectory() as top:
        run_trial("flight", Path(top, "flight.db"))
        for trees in parser.parse_args().trees:
            with tempfile.TemporaryDirectory(dir=top) as folder:
                tile(Path(top, "flight.db"), log := Path(folder, "survey.db"), trees)
                print(f"{trees:,} trees, {log.stat().st_size / 1e6:,.0f} MB")
                measure_page(log)


if __name__ == "__main__":
    main()
