import numpy as np
import pytest

from edge.mapping.registration import OffsetGrid, best_pairs, match_trees, one_to_one, vote_on_offset


def test_no_trees_make_no_pairs():
    assert len(match_trees(np.zeros((0, 2)), np.ones((3, 2)), 2.0)) == 0


def test_the_nearest_pair_wins_and_nothing_is_paired_twice_or_out_of_reach():
    matches = match_trees(np.array([[0, 0], [1, 0], [9, 0.0]]), np.array([[0.8, 0], [-1.5, 0], [11, 0]]), 2.0)
    assert (matches.first.tolist(), matches.second.tolist()) == ([1, 0], [0, 1])
    assert matches.distance_m == pytest.approx([0.2, 1.5])


def test_best_pairs_numbers_both_sides_as_one_set_and_one_to_one_as_two():
    left, right = np.array([0, 1]), np.array([1, 2])
    assert best_pairs(left, right, np.array([1.0, 2.0])).tolist() == [1]
    assert best_pairs(left, right, np.array([0.0, -1.0])).tolist() == []
    assert one_to_one(left, right, np.array([1.0, 2.0])).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_the_vote_finds_an_offset_wider_than_the_gaps_between_trees(seed):
    rng = np.random.default_rng(seed)
    trees, offset = rng.uniform(0, 30, (40, 2)), rng.uniform(-6, 6, 2)
    moved = trees + offset + rng.normal(0, 0.15, trees.shape)
    peak = vote_on_offset((moved[:, None] - trees).reshape(-1, 2), 0.4, 8.0)
    assert peak.clear
    assert peak.offset == pytest.approx(offset, abs=0.2)


def test_groups_of_voters_are_counted_apart():
    grid = OffsetGrid(0.5, 1.0)
    cells = np.append(grid.cells(np.array([[0.4, -0.9], [0.6, -1.0], [0, 0]])), grid.no_vote)
    votes = grid.tally(cells, np.array([0, 0, 1, 1]), 2).reshape(2, -1)
    assert votes.sum(1).tolist() == [2, 1]
    assert grid.offsets(votes.argmax(1)).tolist() == [[0.5, -1.0], [0, 0]]


def test_only_optimal_matching_pairs_a_whole_row_that_lies_over_half_a_gap_out():
    row = np.column_stack([np.arange(6) * 4.0, np.zeros(6)])
    shifted = row + np.array([2.2, 0])
    assert len(match_trees(row, shifted, 3.0)) == 5
    matches = match_trees(row, shifted, 3.0, optimal=True)
    assert sorted(matches.first[matches.first == matches.second]) == list(range(6))
    assert len(match_trees(row, row + 99, 3.0, optimal=True)) == 0
