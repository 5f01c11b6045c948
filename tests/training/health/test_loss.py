import pytest

A, B, C, A_OR_B = [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]
EAST, NORTH, WEST = [1.0, 0], [0, 1.0], [-1.0, 0]


@pytest.fixture
def loss(torch):
    from training.health.loss import contrastive_loss

    def measure(embeddings, candidates):
        embeddings = torch.tensor(embeddings, requires_grad=True)
        value = contrastive_loss(embeddings, torch.tensor(candidates, dtype=torch.bool))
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
