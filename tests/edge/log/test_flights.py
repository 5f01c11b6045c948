import shutil

import numpy as np
import PIL.ExifTags
import PIL.Image
import pytest

import treescout
from edge.geometry.camera import Camera
from edge.geometry.geodesy import positions_at
from edge.log import flights, resuming, writer
from edge.log.database import reading
from edge.log.solving import NoTimeError
from edge.mapping.crowns import map_crowns
from edge.mapping.grouping import within
from office.coverage import read_coverage
from tests.forests import rows
from tests.parkland import ORIGIN, PAVED_M, Flight, healthy, places_m, strips, trees_near
from tests.surveys import PowerCutError

MIDDLE = np.array([33.0, 20.0])
DEAD = 2


def at(trees, east_north_m, reach_m=2.0):
    return [trees[n] for n in np.flatnonzero(np.hypot(*(places_m(trees) - east_north_m).T) < reach_m)]


def truly_off_m(trees):
    return np.linalg.norm(places_m(trees)[:, None] - trees_near(MIDDLE, 120)[:, :2], axis=2).min(1)


@pytest.fixture(scope="module")
def park(tmp_path_factory):
    log = tmp_path_factory.mktemp("park") / "log.db"
    return log, Flight().survey(log)


def test_each_tree_is_logged_once_with_its_height_and_an_error_that_holds(park):
    log, trees = park
    apart_m, height_m, missed = Flight().errors(trees)
    assert (missed, np.median(apart_m) < 0.4) == (0, True)
    assert apart_m.max() < 1
    assert np.mean(truly_off_m(trees) < [tree.error_m for tree in trees]) > 0.95
    assert np.mean(abs(height_m) < 1.5) > 0.8
    assert rows(log, "SELECT sum(tied), (SELECT count(*) FROM imagery) FROM solved_poses") == [(21, 0)]


@pytest.mark.parametrize(
    "faults",
    [
        {"logged_yaw": lambda yaw_deg: 0.0, "lag_s": 0.4, "lens": Camera.from_fov(320, 240, 73)},
        {"logged_yaw": lambda yaw_deg: None, "pitch_deg": -62.0, "blank": (0, 9, 10)},
    ],
    ids=["a stuck compass, a late GPS and a wrong lens", "oblique, with no yaw, through fog"],
)
def test_faults_in_the_logged_poses_do_not_reach_the_trees(tmp_path, faults):
    flight = Flight(**faults)
    apart_m, _, missed = flight.errors(flight.survey(tmp_path / "log.db"))
    assert (missed, np.median(apart_m) < 0.7, np.isfinite(apart_m).mean() > 0.95) == (0, True, True)
    untied = rows(tmp_path / "log.db", "SELECT frame - 1, error_m FROM solved_poses WHERE NOT tied")
    assert [number for number, error_m in untied if error_m > 2] == list(flight.blank)


def test_the_surface_sorts_out_a_poor_detectors_boxes(tmp_path):
    snag, wide, *_ = sorted(trees_near(MIDDLE, 20).tolist(), key=lambda tree: tree[3])[::-1]
    lawn = [32.0, 16.0, 1.8, 3.0]

    def detect(number, trees):
        rest = trees[(trees[:, 0] != snag[0]) & (trees[:, 0] != wide[0])]
        found = [(crown, 0.8, 0) for crown in rest.tolist()] + [(lawn, 0.6, DEAD)]
        if number == 10:
            found.append((snag, 0.7, DEAD))
        halves = [([wide[0] + side * wide[3] / 2, *wide[1:3], wide[3] / 2], 0.6, 0) for side in (-1, 1)]
        found += halves if number % 2 else [(wide, 0.7, 0)]
        return [np.array(column) for column in zip(*found, strict=True)]

    trees = Flight(detect=detect).survey(tmp_path / "log.db")
    assert [(tree.health, tree.views) for tree in at(trees, snag[:2])] == [("dead", 1)]
    assert [tree.crown_m for tree in at(trees, wide[:2], wide[3])] == [pytest.approx(2 * wide[3], rel=0.2)]
    assert at(trees, lawn[:2]) == []


def test_a_seldom_boxed_sapling_or_mound_is_a_tree_but_a_stain_and_a_lump_are_not(tmp_path):
    shy, wide, *_ = sorted(trees_near(MIDDLE, 20).tolist(), key=lambda tree: tree[3])[::-1]
    sapling, stain, wide = [32.0, 16.0, 0.7, 1.1], [PAVED_M, PAVED_M, 0.7, 1.1], [*wide[:3], 4.6]
    lump = [wide[0], wide[1] + 4.7, wide[2] - 3, 2.6]

    def detect(number, trees):
        rest = trees[(trees[:, 0] != shy[0]) & (trees[:, 0] != wide[0])]
        found = [(crown, 0.8, 0) for crown in [*rest.tolist(), wide]] + [(stain, 0.45, 0)]
        found += [(shy, 0.5, 0)] * (number == 10) + [(sapling, 0.6, 0)] * (number in (3, 10, 11))
        found += [(lump, 0.42, 0)]
        return [np.array(column) for column in zip(*found, strict=True)]

    trees = Flight(detect=detect).survey(tmp_path / "log.db")
    assert [len(at(trees, each[:2])) for each in (shy, sapling, wide, stain, lump)] == [1, 1, 1, 0, 0]


@pytest.mark.parametrize(("dead", "logged"), [(0.95, 1), (0.6, 0)])
def test_two_boxes_make_a_sick_tree_only_if_it_looks_plainly_sick(tmp_path, dead, logged):
    bare = [32.0, 16.0, 8.0, 2.0]  # the surface passes under it

    def detect(number, trees):
        found = [(crown, 0.8, (1, 0, 0)) for crown in trees.tolist()]
        found += [(bare, 0.6, (1 - dead, 0, dead))] * (number in (9, 11))
        return [np.array(column, float) for column in zip(*found, strict=True)]

    assert len(at(Flight(detect=detect).survey(tmp_path / "log.db"), bare[:2])) == logged


@pytest.mark.parametrize("towards", [1, -1], ids=["each other", "themselves"])
def test_a_tree_on_a_border_is_logged_once_when_two_regions_disagree(park, tmp_path, monkeypatch, towards):
    def disagreeing(frames, surface, bounds_m, sick):
        mapped = map_crowns(frames, surface, bounds_m + np.array([-9, -9, 9, 9]), sick)
        if mapped:
            row = abs(mapped.top_m[:, 1] - 6) < 6  # the border runs east from the first frame
            mapped.top_m[row, 1] = towards * np.sign(-bounds_m[1::2].mean()) * 0.1
        return mapped and mapped.only(within(mapped.top_m, bounds_m))

    monkeypatch.setattr(flights, "map_crowns", disagreeing)
    log = shutil.copy(park[0], tmp_path / "log.db")
    treescout.locate(log)
    assert rows(log, "SELECT count(*) - count(DISTINCT sighting) FROM members") == [(0,)]
    assert len(treescout.read_trees(log)) == len(park[1])


def test_ground_that_two_solved_frames_showed_is_searched(tmp_path):
    Flight(strips(1, 5, step_m=24)).survey(tmp_path / "log.db")
    along_m = np.column_stack([np.arange(5.0, 92), np.zeros(87)])
    with reading(tmp_path / "log.db") as database:
        coverage = read_coverage(database)
    assert coverage.contains(positions_at(ORIGIN, along_m)).all()
    assert not coverage.contains(positions_at(ORIGIN, np.array([[-15.0, 0]]))).any()


def test_a_hover_places_its_trees_with_a_wider_error(park, tmp_path):
    hover = Flight(
        np.tile([*MIDDLE, 90], (3, 1)),
        detect=lambda *given: (*healthy(*given)[:2], given[1][:, 0].astype(int) * 0 + DEAD),
    )
    trees = hover.survey(tmp_path / "log.db")
    errors_m = np.array([tree.error_m for tree in trees])
    assert len(trees) >= len(trees_near(MIDDLE, 18))
    assert (truly_off_m(trees) < errors_m).all()
    assert np.median(errors_m) > 1.5 * np.median([tree.error_m for tree in park[1]])
    assert {tree.height_m for tree in trees} == {None}


def test_trees_keep_the_ids_that_they_had_in_flight_and_a_cut_flight_resumes(park, tmp_path, monkeypatch):
    def cut(survey):
        if survey.tally.used == 16:
            raise PowerCutError

    monkeypatch.setattr(writer, "COMMIT_S", 0.0)
    with pytest.raises(PowerCutError):
        Flight().survey(tmp_path / "log.db", cut)
    early = treescout.read_trees(tmp_path / "log.db")
    trees = Flight().survey(tmp_path / "log.db")
    assert trees == park[1]
    assert len(early) > 10
    aliases = dict(rows(tmp_path / "log.db", "SELECT * FROM aliases"))
    for tree in early:
        (there,) = at(trees, places_m([tree])[0], tree.error_m)
        assert there.tree_id == aliases.get(tree.tree_id, tree.tree_id)


def test_a_second_flight_joins_the_first_and_solving_again_changes_nothing(park, tmp_path):
    log, second = shutil.copy(park[0], tmp_path / "log.db"), Flight(strips(2), seed=1)
    trees = second.survey(log)
    assert {tree.tree_id for tree in park[1]} <= {tree.tree_id for tree in trees}
    assert np.isfinite(second.errors(trees)[0]).all()
    treescout.locate(log)
    assert treescout.read_trees(log) == trees


def no_time():
    raise NoTimeError


def test_a_live_flight_is_solved_on_landing_and_can_fly_on(park, tmp_path, monkeypatch):
    log, seen = tmp_path / "log.db", {}

    def hover_and_land(survey):
        if (used := survey.tally.used) in (9, 14, 21):
            survey.land(no_time if used == 9 else lambda: None)
            seen[used] = treescout.read_trees(log)
        if used == 21:
            raise PowerCutError

    with pytest.raises(PowerCutError):
        Flight().survey(log, hover_and_land, live=True)
    assert [any(tree.height_m for tree in trees) for trees in seen.values()] == [False, True, True]
    apart_m, _, missed = Flight().errors(seen[21])
    assert (missed, apart_m.max() < 1, len(seen[21])) == (0, True, pytest.approx(len(park[1]), abs=2))
    monkeypatch.setattr(resuming, "solve_flight", None)
    assert Flight(strips(1)[:0], seed=1).survey(log, live=True) == seen[21]
    assert rows(log, "SELECT count(*) FROM imagery") == [(0,)]


def test_a_cut_flight_does_not_hold_up_the_next_and_locate_solves_it(park, tmp_path, monkeypatch):
    log, faults = tmp_path / "log.db", []

    def cut(survey):
        if survey.tally.used == 21:
            raise PowerCutError

    monkeypatch.setattr(writer, "COMMIT_S", 0.0)
    monkeypatch.setattr(resuming, "LIVE_SOLVING_S", 0.0)
    with pytest.raises(PowerCutError):
        Flight().survey(log, cut, live=True)
    far_off = Flight(strips(1, 1) + np.array([500, 0, 0]), blank=(0,), seed=1)
    rough = far_off.survey(log, lambda survey: faults.extend(survey.tally.faults), live=True)
    assert ("treescout locate" in faults[0], {tree.height_m for tree in rough}) == (True, {None})
    treescout.locate(log)
    assert places_m(treescout.read_trees(log)) == pytest.approx(places_m(park[1]))
    assert rows(log, "SELECT count(*) FROM imagery") == [(0,)]


def test_a_real_oblique_flight_with_gps_alone_gets_its_pitch_and_poses(shared, tmp_path):
    (tmp_path / "bare").mkdir()
    for photo in sorted((shared / "data/aerial/flight-sheffield-cross-gcp/images").iterdir())[:8]:
        with PIL.Image.open(photo) as image:
            exif = image.getexif()
            exif.get_ifd(PIL.ExifTags.IFD.Exif).pop(PIL.ExifTags.Base.MakerNote, None)
            image.save(tmp_path / "bare" / photo.name, exif=exif, xmp=b"", quality="keep")
    summary = treescout.run(tmp_path / "bare", tmp_path / "log.db")
    assert "no pitch is recorded" in summary.notes[0]
    ((tied, pitch_deg),) = rows(tmp_path / "log.db", "SELECT avg(tied), avg(pitch_deg) FROM solved_poses")
    assert (tied, pitch_deg) == (1, pytest.approx(-75, abs=3))


def test_trees_that_are_told_apart_on_landing_each_keep_a_photo(shared, tmp_path):
    treescout.run(shared / "data/aerial/flight-brighton-beach/images", tmp_path / "log.db")
    viewed = "landmark IN (SELECT landmark FROM members JOIN wide_photos USING (sighting))"
    ((trees, photos),) = rows(tmp_path / "log.db", f"SELECT count(*), count(photo) FROM trees WHERE {viewed}")
    assert photos == trees > 50
