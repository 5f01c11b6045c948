import numpy as np
import pytest

from edge.inference.model_folder import find_model
from training.detector.augment import Crop
from training.detector.settings import Settings


@pytest.mark.parametrize(
    ("name", "millions"),
    [("yolov5n", 1.9), ("yolov5s", 7.2), ("yolov5m", 21.2), ("yolov5l", 46.5), ("yolov5x", 86.7)],
)
def test_the_sizes_are_those_of_the_black_pine_paper(torch, name, millions):
    from training.detector.saved import build_network

    with torch.device("meta"):
        count = sum(each.numel() for each in build_network(name, 5).parameters())
    # The published figures include heads for 80 classes and three anchors.
    assert millions - 0.7 < count / 1e6 < millions


@pytest.mark.parametrize("name", ["treescout", "slim", "yolov5n", "yolov4-p5", "dinov2"])
def test_the_loss_and_the_network_number_cells_alike(torch, name):
    from training.detector.batches import as_batch
    from training.detector.cells import heads
    from training.detector.saved import build_network

    network = build_network(name, 2).eval()
    for head in heads(network):
        torch.nn.init.zeros_(head.reach.weight)
    boxes = np.array([[40, 4, 60, 26], [3, 35, 25, 60]], np.float32)
    crops = [
        Crop(np.zeros((64, 64, 3), np.uint8), box[None], np.array([1]), np.ones((64, 64))) for box in boxes
    ]
    batch = as_batch(crops, [head.stride_px for head in heads(network)])
    with torch.no_grad():
        cells = network(batch.images)
    assert cells.tree_logits.shape == batch.background_weight.shape
    centres = cells.xyxy.reshape(-1, 2, 2).mean(dim=1)[batch.cell]
    assert ((batch.xyxy[batch.tree, :2] < centres) & (centres < batch.xyxy[batch.tree, 2:])).all()


def test_a_false_tree_on_unlabelled_ground_is_not_unlearnt(torch):
    from training.detector.batches import as_batch
    from training.detector.cells import Cells
    from training.detector.loss import label_loss

    weight = np.ones((32, 32), np.float32)
    weight[:, 16:] = 0
    crop = Crop(np.zeros((32, 32, 3), np.uint8), np.zeros((0, 4), np.float32), np.zeros(0, int), weight)
    logits = torch.zeros(1, 16, requires_grad=True)
    cells = Cells(torch.zeros(1, 16, 4), logits, torch.zeros(1, 16, 1), torch.zeros(0))
    label_loss(cells, as_batch([crop], [8]), Settings(), torch.ones(1)).backward()
    assert logits.grad.reshape(4, 4).sign().tolist() == [[1, 1, 0, 0]] * 4


def test_an_ensemble_takes_its_boxes_from_the_members_that_see_a_tree(torch):
    from training.detector.cells import Cells, ScoringEnsemble

    class Fixed(torch.nn.Module):
        def __init__(self, edge, logit):
            super().__init__()
            self.cells = Cells(
                torch.full((1, 1, 4), edge), torch.tensor([[logit]]), torch.zeros(1, 1, 2), None
            )

        def forward(self, images):
            return self.cells

    xyxy, score, _ = ScoringEnsemble([Fixed(10.0, 20.0), Fixed(14.0, 20.0), Fixed(90.0, -20.0)])(None)
    assert xyxy.flatten().tolist() == pytest.approx([12] * 4, abs=0.01)
    assert score.item() == pytest.approx(2 / 3)


def test_a_network_started_from_a_bundled_model_answers_as_it_does_even_in_training(torch):
    from edge.inference.session import open_session
    from training.detector.cells import ScoringDetector
    from training.detector.saved import build_network
    from training.detector.start import read_start, start_from

    blocks = np.random.default_rng(0).integers(0, 255, (6, 32, 32, 3), np.uint8)
    images = blocks.repeat(4, axis=1).repeat(4, axis=2)
    model = find_model("aerial")
    session = open_session(model.folder, {"fp32": model.manifest.detector.variants["fp32"]}, "cpu", 1)
    xyxy, score, _ = session.run(images)

    start = read_start("aerial")
    network = build_network(start.settings["network"], 2)
    start_from(start, network, ["oak", "ash"], torch.from_numpy(images))
    with torch.no_grad():
        own_xyxy, own_score, _ = ScoringDetector(network.train())(torch.from_numpy(images))
    np.testing.assert_allclose(own_score, score, atol=0.02)
    assert np.abs(own_xyxy.numpy() - xyxy).mean() < 0.5
