import pytest


@pytest.mark.parametrize("network", ["light", "six-conv", "vgg16", "resnet34", "alexnet"])
def test_a_frozen_branch_learns_only_after_its_convolutions(torch, network):
    from training.health.network import Branch

    branch = Branch(network, frozen=True).train()
    before = {name: value.clone() for name, value in branch.stages.state_dict().items()}
    embeddings = branch(torch.randint(256, (2, branch.crop_px, branch.crop_px, 3), dtype=torch.uint8))
    embeddings.square().sum().backward()
    assert embeddings.shape == (2, 128)
    assert all(weights.grad.any() for weights in branch.head.parameters())
    assert all(weights.grad is None for weights in branch.stages.parameters())
    assert all(torch.equal(value, before[name]) for name, value in branch.stages.state_dict().items())


@pytest.mark.parametrize("disguised", [0, 0.03, 1])
@pytest.mark.parametrize("upright", [True, False])
def test_varied_crops_keep_their_hue_and_street_trees_stay_upright(torch, upright, disguised):
    from training.health.augment import Augmenter

    torch.manual_seed(0)
    held = torch.zeros(64, 64, 64, 3, dtype=torch.uint8)
    held[:, :32] = torch.tensor([40, 180, 60])
    varied = Augmenter(48, upright, disguised, torch.device("cpu"))(held).float()
    assert varied.shape == (64, 48, 48, 3)
    assert (varied.mean((1, 2)).argmax(1) == 1).all()
    assert (varied[:, :24].mean((1, 2, 3)) > 1.2 * varied[:, 24:].mean((1, 2, 3))).all() == upright
