import pytest


@pytest.mark.parametrize("depthwise", [False, True])
def test_channels_that_others_repeat_go_without_changing_the_answer(torch, depthwise):
    from training.detector.cells import convolution
    from training.detector.slimming import slim

    torch.manual_seed(0)
    network = torch.nn.Sequential(convolution(3, 8), convolution(8, 5, 3)).eval()
    if depthwise:
        layer = torch.nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False)
        network.insert(1, torch.nn.Sequential(layer, torch.nn.BatchNorm2d(8).eval()))
    for block in network[:-1]:
        block[0].weight.data = block[0].weight.data[[0, 0, 1, 1, 1, 2, 3, 3]]
    samples, unseen = torch.randn(2, 12, 3, 16, 16)
    before = network(unseen)

    slim(network, {"0.0": 4}, samples)
    assert network[0](unseen).shape[1] == 4
    assert (network(unseen) - before).abs().max() < 0.03 * before.abs().max()
