import math

import pytest

A, B, C, A_OR_B = [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]
EAST, NORTH, WEST = [1.0, 0], [0, 1.0], [-1.0, 0]


@pytest.fixture
def loss(torch):
    from training.health.loss import neighbour_loss

    def measure(embeddings, candidates, function=neighbour_loss):
        embeddings = torch.tensor(embeddings, requires_grad=True)
        same_crop = torch.eye(len(embeddings), dtype=torch.bool)
        value = function(embeddings, torch.tensor(candidates, dtype=torch.bool), same_crop)
        value.backward()
        assert embeddings.grad.isfinite().all()
        return value.item()

    return measure


def test_a_batch_with_no_pair_of_one_class_costs_nothing(loss):
    assert loss([EAST, NORTH], [A, B]) == 0
    assert loss([EAST, NORTH], [A_OR_B, A_OR_B]) == 0


def test_classes_apart_cost_nothing_and_classes_mixed_cost_much(loss):
    assert loss([EAST, EAST, WEST, WEST], [A, A, B, B]) < 0.001
    assert loss([EAST, WEST, EAST, WEST], [A, A, B, B]) > 10


def test_a_partly_labelled_crop_may_sit_with_either_of_its_classes_but_no_other(loss):
    certain, labels = [EAST, EAST, NORTH, NORTH, WEST, WEST], [A, A, B, B, C, C, A_OR_B]
    assert loss([*certain, EAST], labels) < 0.001
    assert loss([*certain, NORTH], labels) < 0.001
    assert loss([*certain, WEST], labels) > 1


def test_the_margin_loss_is_the_papers_equation(loss):
    from training.health.loss import margin_loss

    near_east = [0.875, (1 - 0.875**2) ** 0.5]  # 0.5 away
    assert loss([EAST, near_east], [A, A], margin_loss) == pytest.approx(0.5**2 / 2)
    assert loss([EAST, near_east], [A, B], margin_loss) == pytest.approx((1 - 0.5) ** 2 / 2)
    assert loss([EAST, EAST, WEST], [A, A, B], margin_loss) == pytest.approx(0, abs=1e-6)


def test_each_view_must_be_nearest_its_twin(torch):
    from training.health.loss import twin_loss

    crop = torch.tensor([0, 1, 0, 1])
    assert twin_loss(torch.tensor([EAST, WEST, EAST, WEST]), crop[:, None] == crop) < 0.001
    assert twin_loss(torch.tensor([EAST, WEST, WEST, EAST]), crop[:, None] == crop) > 10


def test_the_softmax_takes_either_class_of_a_partial_label(torch):
    from training.health.loss import class_loss

    embedding = torch.tensor([[0.0, 0, 0, 9]])
    assert class_loss(embedding, torch.tensor([A]).bool()) == pytest.approx(math.log(3))
    assert class_loss(embedding, torch.tensor([A_OR_B]).bool()) == pytest.approx(math.log(3 / 2))
