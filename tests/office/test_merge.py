import os
import shutil
from itertools import permutations

import numpy as np
import pytest
from scipy.spatial import cKDTree

import treescout
from edge.errors import InputError
from edge.geometry.geodesy import offsets_m
from edge.log.database import reading, writing
from edge.log.photos import tree_photos
from office.coverage import read_coverage
from office.examples import reviewed_photos
from office.inventory import health_history
from office.merge import merge
from tests import surveys
from tests.edge.log.test_schema import released
from tests.forests import ORIGIN, command, forest, logged, places_m, rows, rule

TREES = forest()
FELLED = TREES[:, 0] > 45


def noisy(at_m, seed, offset_m=(0, 0)):
    return at_m + offset_m + np.random.default_rng(seed).normal(0, 0.25, at_m.shape)


def content(log):
    tables = ("trees", "aliases", "health_history", "surveys", "coverage", "photos", "corrections")
    return {table: sorted(rows(log, f"SELECT * FROM {table}"), key=repr) for table in tables}


def by_id(log):
    return {tree.tree_id: tree for tree in treescout.read_trees(log)}


def history(log, tree_id):
    with reading(log) as database:
        return [each[:2] for each in health_history(database)[tree_id]]


@pytest.mark.parametrize("seed", range(6))
def test_an_offset_larger_than_the_gap_between_trees_doubles_none(tmp_path, seed):
    rng, origin = np.random.default_rng(seed), [(52.25, -1.5), (-16.8, 179.9996), (78.0, 15.0)][seed % 3]
    trees, turn = forest(seed, jitter_m=2), rng.uniform(0, 7)
    offset_m = (1.5 * seed + 1) * np.array([np.cos(turn), np.sin(turn)])
    west, east = np.flatnonzero(trees[:, 0] < 55), np.flatnonzero(trees[:, 0] > 25)
    a = logged(tmp_path / "a.db", noisy(trees[west], 1, -offset_m / 2), origin=origin, ids=west)
    b = logged(tmp_path / "b.db", noisy(trees[east], 2, offset_m / 2), origin=origin, ids=east)
    merge([a, b], tmp_path / "m.db")
    merged = treescout.read_trees(tmp_path / "m.db")
    assert len(merged) == len(trees)
    assert dict(rows(tmp_path / "m.db", "SELECT * FROM aliases")) == {
        f"b-{n}": f"a-{n}" for n in {*west} & {*east}
    }
    assert cKDTree(trees).query(places_m(merged, origin))[0].max() < 1.2
    assert min(tree.error_m for tree in merged) > np.hypot(*offset_m) / 2


@pytest.mark.parametrize(("shift_m", "count"), [((1.5, 1), 196), ((14 * 4, 0), 392)])
def test_a_plantation_is_not_slid_by_a_row(tmp_path, shift_m, count):
    trees = forest(gap_m=4, jitter_m=0)
    logs = logged(tmp_path / "a.db", noisy(trees, 1)), logged(tmp_path / "b.db", noisy(trees, 2, shift_m))
    assert sum(merge(logs, tmp_path / "m.db").trees.values()) == count
    assert all(old[1:] == new[1:] for old, new in rows(tmp_path / "m.db", "SELECT * FROM aliases"))


def test_order_grouping_and_repeats_leave_no_trace_and_inputs_are_untouched(tmp_path):
    logs = [
        logged(
            tmp_path / f"{key}.db", noisy(TREES[n * 30 : n * 30 + 120], n, (n, -n)), day=day, health=health
        )
        for n, (key, day, health) in enumerate(
            [("b", "2025-06-01", "healthy"), ("c", "2026-06-01", "dead"), ("a", "2026-06-01", "damaged")]
        )
    ]
    rule(logs[1], "c-3", "rejected")
    before = [log.read_bytes() for log in logs]
    merge(logs, tmp_path / "once.db")
    wanted = content(tmp_path / "once.db")
    for n, order in enumerate(permutations(logs)):
        merge(order[:2], tmp_path / f"m{n}.db")
        merge([order[2], tmp_path / f"m{n}.db"], tmp_path / f"nested{n}.db")
        merge([order[2], order[0]], tmp_path / f"m{n}.db")
        assert content(tmp_path / f"m{n}.db") == content(tmp_path / f"nested{n}.db") == wanted
    assert merge([*logs, tmp_path / "once.db"], tmp_path / "once.db").logs_known == 3
    assert content(tmp_path / "once.db") == wanted
    assert [log.read_bytes() for log in logs] == before


def test_the_latest_rating_wins_and_each_day_is_kept(tmp_path):
    days = {"2024-06-01": "healthy", "2025-06-01": "damaged", "2026-06-01": "unrated"}
    merge(
        [logged(tmp_path / f"y{d[:4]}.db", TREES, day=d, health=h) for d, h in days.items()],
        tmp_path / "m.db",
    )
    tree = by_id(tmp_path / "m.db")["y2024-5"]
    assert (tree.health, tree.views, tree.first_seen[:4], tree.last_seen[:4]) == (
        "damaged",
        30,
        "2024",
        "2026",
    )
    assert history(tmp_path / "m.db", "y2024-5") == list(days.items())
    assert treescout.read_photo(tmp_path / "m.db", "y2025-5") == b"y2026-5"


@pytest.mark.parametrize("worse", ["a", "b"])
def test_of_two_orthomosaics_the_worse_grade_is_taken_for_the_later(tmp_path, worse):
    logs = [
        logged(tmp_path / f"{n}.db", TREES, day=None, health="damaged" if n == worse else "healthy")
        for n in "abc"
    ]
    assert merge(logs, tmp_path / "m.db").trees["damaged"] == len(TREES)


def test_corrections_outlive_merging_until_a_later_survey_rates_the_tree(tmp_path):
    merged, second = tmp_path / "m.db", logged(tmp_path / "b.db", TREES, day="2025-06-01")
    rule(second, "b-1", "rejected")
    merge([second], merged)
    rule(merged, "b-2", "confirmed", "dead", "Larix")
    merge([logged(tmp_path / "a.db", TREES, day="2024-06-01"), second], merged)
    assert "a-1" not in by_id(merged)
    assert (by_id(merged)["a-2"].health, by_id(merged)["a-2"].species) == ("dead", "Larix")
    merge([logged(tmp_path / "c.db", TREES, day="2026-06-01", health="unrated")], merged)
    assert by_id(merged)["a-2"].health == "dead"
    merge([logged(tmp_path / "d.db", TREES, day="2027-06-01", health="damaged")], merged)
    assert [health for _, health in history(merged, "a-2")] == ["healthy", "dead", "unrated", "damaged"]
    assert (by_id(merged)["a-2"].health, len(by_id(merged))) == ("damaged", len(TREES) - 1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_snapshot_replaces_the_earlier_and_keeps_its_corrections(tmp_path, order):
    early = logged(
        tmp_path / "early.db", [*TREES[:50], (-30, -30)], "s", east_m=(0, 40), ids=[*range(49), 900, 901]
    )
    late = logged(tmp_path / "late.db", TREES, "s")
    rule(early, "s-900", "rejected")
    for log in [early, late][::order]:
        merge([log], tmp_path / "m.db")
    trees = by_id(tmp_path / "m.db")
    assert {*trees} == {f"s-{n}" for n in range(len(TREES))} - {"s-49"}
    assert {tree.views for tree in trees.values()} == {10}
    assert rows(tmp_path / "m.db", "SELECT count(*) FROM photos") == [(len(TREES),)]
    with reading(tmp_path / "m.db") as merged, reading(late) as own:
        assert read_coverage(merged).area.equals(read_coverage(own).area)


@pytest.mark.parametrize("order", [1, -1])
def test_corrections_follow_trees_when_a_recording_is_run_again_under_other_numbers(tmp_path, order):
    old = logged(tmp_path / "old.db", TREES, "s")
    new = logged(tmp_path / "new.db", noisy(TREES, 1), "s", ids=np.roll(range(len(TREES)), 7))
    rule(old, "s-20", "rejected")
    os.utime(old, (1e9, 1e9))
    for log in [old, new][::order] * 2:
        merge([log], tmp_path / "m.db")
    assert {*by_id(new)} - {*by_id(tmp_path / "m.db")} == {"s-13"}


def test_reviewing_an_earlier_run_does_not_make_it_the_later(tmp_path):
    old, new = logged(tmp_path / "old.db", TREES, "s"), logged(tmp_path / "new.db", TREES, "s", health="dead")
    with writing(old) as database:
        database.execute("UPDATE surveys SET started = '2020-01-01T00:00:00+00:00'")
    rule(old, "s-20", "rejected")
    assert merge([old, new], tmp_path / "m.db").trees["dead"] == len(TREES) - 1


def test_a_tree_that_a_later_survey_lacks_leaves_every_output_until_it_is_seen_again(tmp_path):
    health, merged = np.full(len(TREES), "healthy", object), tmp_path / "m.db"
    health[[30, 13]] = "damaged"  # the second lies outside the later survey
    kept = np.setdiff1d(np.flatnonzero(TREES[:, 0] < 51), 30)
    a = logged(tmp_path / "a.db", TREES, health=health)
    b = logged(tmp_path / "b.db", noisy(TREES[kept], 1, (4, 3)), day="2027-06-01", east_m=(-12, 48))
    merge([a], merged)
    rule(merged, "a-30", "confirmed", "damaged")
    assert "Gone:   1 more" in command("merge", b, "--log", merged).stderr
    assert {*by_id(a)} - {*by_id(merged)} == {"a-30"}
    assert rows(merged, "SELECT tree_id, date(gone) FROM gone_trees") == [("a-30", "2027-06-01")]
    assert history(merged, "a-30") == [("2026-06-01", "damaged")]
    command("report", merged, "--out", tmp_path / "m.html")
    assert "Not counted: 1 that" in (tmp_path / "m.html").read_text(encoding="utf-8")
    gpx = (tmp_path / "m-work-list.gpx").read_text()
    assert gpx.count("<wpt") == 2  # the group, and its one tree
    assert "Spot 1 (1 damaged earlier)</name>\n  <desc>rated 2026-06-01<" in gpx
    assert "Tree 1.1 (damaged)</name>\n  <desc>damaged, 90% sure; a-13<" in gpx
    merge([b, merged], tmp_path / "nested.db")
    assert content(tmp_path / "nested.db") == content(merged)
    merge([logged(tmp_path / "c.db", TREES, day="2028-06-01")], merged)
    assert {*by_id(merged)} == {*by_id(a)}


@pytest.mark.parametrize(
    ("day", "sensor", "gone"),
    [
        ("2026-07-01", "orthomosaic", FELLED.sum()),
        ("2026-07-01", "street", 0),
        ("2026-06-03", "aerial", 0),
        ("2025-06-01", "aerial", 0),
        (None, "aerial", 0),
    ],
)
def test_only_a_survey_of_the_same_kind_and_well_after_can_tell_of_a_clear_cut(tmp_path, day, sensor, gone):
    merge([logged(tmp_path / "b.db", TREES[~FELLED], day=day)], tmp_path / "m.db")
    with writing(tmp_path / "m.db") as database:
        database.execute("UPDATE surveys SET sensor = ?", (sensor,))
    merged = merge([logged(tmp_path / "a.db", TREES)], tmp_path / "m.db")
    assert (merged.gone, sum(merged.trees.values())) == (gone, len(TREES) - gone)


def test_a_merged_log_gives_the_photos_that_were_reviewed_as_examples(tmp_path):
    merged = tmp_path / "m.db"
    merge([logged(tmp_path / "a.db", TREES), logged(tmp_path / "0.db", TREES, day="2025-06-01")], merged)
    rule(merged, "0-0", "confirmed", "dead")
    rule(merged, "0-1", "confirmed", "damaged", "Larix")
    rule(merged, "0-2", "rejected")
    merge([logged(tmp_path / "b.db", TREES[1:], day="2027-06-01")], merged)
    with reading(merged) as database:
        assert list(reviewed_photos(database)) == [
            ("dead", None, b"a-0", "aerial"),
            ("damaged", "Larix", b"a-1", "aerial"),
            ("not_a_tree", None, b"a-2", "aerial"),
        ]


def test_a_tree_keeps_its_latest_views_through_merging_twice(tmp_path):
    def photographed(name, key, **options):
        log = logged(tmp_path / f"{name}.db", TREES, key, **options)
        with writing(log) as database:
            for tree, sighting in ((0, 0), (0, 500), (1, 1)):
                database.execute("INSERT INTO members VALUES (?,?)", (tree, sighting))
                jpeg = f"{name} {sighting}".encode()
                database.execute("INSERT INTO wide_photos VALUES (?,0,.2,.3,.7,.8,NULL,?)", (sighting, jpeg))
        return log

    old, cut = photographed("old", "a", day="2025-06-01"), photographed("cut", "b", east_m=(0, 40))
    merge([old, cut], tmp_path / "m.db")
    merge([photographed("whole", "b")], tmp_path / "m.db")
    merge([tmp_path / "m.db"], tmp_path / "again.db")
    for log in (tmp_path / "m.db", tmp_path / "again.db"):
        assert rows(log, "SELECT count(*) FROM wide_photos") == [(6,)]
        with reading(log) as database:
            (landmark,) = database.execute("SELECT landmark FROM trees WHERE tree_id = 'a-0'").fetchone()
            views = tree_photos(database, landmark)
        assert views == [(jpeg, (0.2, 0.3, 0.7, 0.8)) for jpeg in (b"whole 0", b"whole 500")]


@pytest.mark.parametrize("east_m", [2.5, 20])
def test_each_mosaic_moves_with_its_trees_however_often_it_is_merged(tmp_path, east_m):
    own_m = {"a": forest(jitter_m=3)}
    own_m["b"] = own_m["a"] + (east_m, 0)
    a, b = (
        logged(tmp_path / f"{key}.db", own_m[key], day=day, east_m=(-10, 120))
        for key, day in (("a", "2025-06-01"), ("b", "2026-06-01"))
    )
    for log in (a, b):
        with writing(log) as database:
            database.execute("INSERT INTO mosaics VALUES (?,?,?,NULL,0,1)", (log.stem, *ORIGIN))
    once, twice = tmp_path / "once.db", tmp_path / "twice.db"
    merge([a, b], once)
    merge([once], twice)
    rule(a, "a-0", "confirmed")
    merge([a], twice)

    trees = by_id(once)
    assert len(trees) == len(own_m["a"])
    for key, *origin in rows(once, "SELECT key, latitude, longitude FROM mosaics"):
        moved_m = places_m([trees["a-0"]]) - own_m[key][0]
        assert offsets_m(ORIGIN, np.array([origin])) == pytest.approx(moved_m, abs=0.2)
    assert rows(twice, "SELECT * FROM mosaics") == rows(once, "SELECT * FROM mosaics")


def test_two_logs_that_give_one_id_to_different_trees(tmp_path):
    a, b = logged(tmp_path / "a.db", [(0, 0)]), logged(tmp_path / "b.db", [(50, 0)])
    with writing(b) as database:
        database.execute("UPDATE mapped_trees SET tree_id = 'a-0'")
    merge([a, b, logged(tmp_path / "empty.db", [])], tmp_path / "m.db")
    assert [*by_id(tmp_path / "m.db")] == ["a-0", "a-0b"]


def test_a_log_of_two_years_keeps_both_ratings(tmp_path):
    scene = surveys.drive(length_m=100)
    for year, grade in enumerate(["healthy", "dead"]):
        scene.grades = [grade] * len(scene.trees)
        scene.logged[:, 0] += year * 365 * 86400
        log = scene.locate(tmp_path)
        if not year:
            shutil.copy(log, tmp_path / "first.db")
    merge([log, tmp_path / "first.db"], tmp_path / "m.db")
    assert {tree.health for tree in by_id(tmp_path / "m.db").values()} == {"dead"}
    tree_id = next(iter(by_id(log)))
    assert (
        history(log, tree_id)
        == history(tmp_path / "m.db", tree_id)
        == [("2026-06-02", "healthy"), ("2027-06-02", "dead")]
    )
    assert ",healthy," not in command("trees", log).stdout
    changes = command("compare", tmp_path / "first.db", log).stdout
    assert changes.count(",worse,") == len(by_id(tmp_path / "first.db"))


def test_a_flight_split_in_two(tmp_path):
    scene, logs = surveys.flight(strips=4), []
    for name, poses in zip("ab", np.split(scene.poses, 2), strict=True):
        scene.poses, scene.logged = poses, poses.copy()
        scene.logged[:, 1:3] += 2 if name == "a" else -2
        logs.append(scene.locate(tmp_path / name))
    (tmp_path / "Thumbs.db").write_bytes(b"Windows")
    result = command("merge", tmp_path, "--log", tmp_path / "m.db")
    assert "Logs:   2 read" in result.stderr
    assert scene.f1(tmp_path / "m.db") > 0.97


def test_a_log_of_the_first_format(tmp_path):
    log = released("format-1", tmp_path)
    before = log.read_bytes()
    assert sum(merge([log], tmp_path / "m.db").trees.values()) == len(rows(log, "SELECT * FROM trees"))
    assert log.read_bytes() == before


def test_a_fault_changes_nothing(tmp_path):
    a, b, merged = logged(tmp_path / "a.db", TREES), logged(tmp_path / "b.db", TREES), tmp_path / "m.db"
    with pytest.raises(InputError, match="survey's own log"):
        merge([a, b], a)
    damaged = tmp_path / "damaged.db"
    damaged.write_bytes(b.read_bytes()[:-20_000] + b"\xff" * 20_000)
    with pytest.raises(InputError, match=r"damaged\.db"):
        merge([a, damaged], merged)
    assert not merged.exists()
    merge([a], merged)
    before = content(merged)
    with pytest.raises(InputError, match=r"damaged\.db"):
        merge([b, damaged], merged)
    assert content(merged) == before


def test_a_drive_s_waste_baskets_are_not_merged(tmp_path):
    for n, folder in enumerate(["van", ".Trash-1000/files", "$RECYCLE.BIN/S-1-5", ".treescout-incoming"]):
        logged(tmp_path / "usb" / folder / "a.DB", [(30 * n, 0)], key=str(n))
    (tmp_path / "usb/Thumbs.db").write_bytes(b"of Windows")
    merge([tmp_path / "usb"], tmp_path / "m.db")
    assert [tree.tree_id for tree in treescout.read_trees(tmp_path / "m.db")] == ["0-0"]
