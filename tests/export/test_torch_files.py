import json
import os

import pytest

from edge.inference.model_folder import find_model

pytestmark = pytest.mark.filterwarnings("ignore")

TOLD = ["--gsd", 0.1, "--layout", "yolov8", "--classes", "dead,healthy", "--precision", "fp32"]
SIZE = ["--size", 64]


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def save(torch, form, path):
    from tests.export.toys import Toy

    example = torch.zeros(1, 3, 64, 64)
    if form == "torchscript":
        torch.jit._trace.trace(Toy(), example).save(path)
    elif form == "torch.export":
        with path.open("wb") as file:
            torch.export.save(torch.export.export(Toy(), (example,)), file)
    elif form == "pickle":
        torch.save({"model": Toy().half(), "ema": None}, path)
    else:
        torch.save({"state_dict": torch.nn.DataParallel(Toy()).state_dict(), "epoch": 3}, path)
    return path


@pytest.mark.parametrize(("form", "options"), [("torchscript", SIZE), ("torch.export", []), ("pickle", SIZE)])
def test_a_program_opens_only_on_trust(torch, tmp_path, export, images, finds_the_crowns, form, options):
    path = save(torch, form, tmp_path / "toy.pt")
    assert "add --trust" in export(path, *TOLD, *options, refused=True)
    export(path, *TOLD, *options, "--trust", "--images", images)
    assert finds_the_crowns()[0]["health"] == "dead"


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_code_does_not_run_unasked(torch, tmp_path, export, zipped):
    torch.save({"model": Planted(tmp_path / "ran")}, tmp_path / "x.pt", _use_new_zipfile_serialization=zipped)
    assert "add --trust" in export(
        tmp_path / "x.pt", *TOLD, "--factory", "tests.export.toys:Toy", refused=True
    )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("factory", ["tests.export.toys:Toy", f"{os.path.dirname(__file__)}/toys.py:Toy"])  # noqa: PTH120
def test_a_state_dict_is_built_by_its_factory(torch, tmp_path, export, finds_the_crowns, factory):
    export(save(torch, "weights", tmp_path / "toy.pth"), *TOLD, *SIZE, "--factory", factory)
    assert len(finds_the_crowns()) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (SIZE, "--factory MODULE:NAME"),
        (["--factory", "tests.export.toys:Toy"], "give --size"),
        (["--factory", "nowhere:Toy"], "No module named 'nowhere'"),
        (["--factory", "tests.export.toys:Siamese"], "weights do not fit"),
    ],
)
def test_a_state_dict_alone_is_not_enough(torch, tmp_path, export, options, message):
    assert message in export(save(torch, "weights", tmp_path / "toy.pth"), *TOLD, *options, refused=True)


@pytest.mark.parametrize(
    "content", [b"", b"epoch,loss\n1,0.5\n", b"<html>Not found</html>", b"PK\x03\x04cut"]
)
def test_other_files_are_not_mistaken_for_pickles(torch, tmp_path, export, content):
    (tmp_path / "x.pt").write_bytes(content)
    assert "x.pt: not a checkpoint" in export(tmp_path / "x.pt", refused=True)


@pytest.mark.parametrize("kind", ["detector", "health", ["yolo"]])
def test_anothers_checkpoint_may_have_a_kind(torch, tmp_path, export, kind):
    torch.save({"kind": kind}, tmp_path / "x.pt")
    assert "x.pt: not a " in export(tmp_path / "x.pt", refused=True)


def small_retinanet():
    import torch
    from torchvision.models.detection import RetinaNet
    from torchvision.models.detection.anchor_utils import AnchorGenerator

    torch.manual_seed(0)
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 8, 8), torch.nn.ReLU())
    backbone.out_channels = 8
    anchors = AnchorGenerator(((16, 24),), ((0.5, 1.0),))
    network = RetinaNet(backbone, 2, min_size=100, anchor_generator=anchors, topk_candidates=200)
    for layer in network.head.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.normal_(layer.weight, std=0.15)
    return network


def test_a_deepforest_checkpoint_gives_torchvisions_boxes(torch, tmp_path, export, images, out):
    import cv2

    from edge.inference.detector import Detector

    network = small_retinanet().eval()
    config = {"patch_size": 64, "score_thresh": 0.02, "nms_thresh": 0.3}
    weights = {f"model.{name}": value for name, value in network.state_dict().items()}
    checkpoint = {
        "state_dict": weights,
        "hyper_parameters": {"config": config},
        "label_dict": {"Dead": 1, "Alive": 0},
    }
    torch.save(checkpoint, tmp_path / "forest.ckpt")
    options = ["--gsd", 0.1, "--images", images, "--precision", "fp32"]
    export(tmp_path / "forest.ckpt", *options, "--factory", f"{__file__}:small_retinanet")

    detector, image = Detector(find_model(out)), cv2.imread(images / "0.png")
    network.score_thresh, network.nms_thresh = 0.02, 0.3
    theirs = network([torch.from_numpy(image[..., ::-1].copy()).permute(2, 0, 1) / 255])[0]
    ours = detector(image, as_source=True)
    assert [label.health for label in detector.spec.labels] == [None, "dead"]
    assert len(ours) > len(detector(image)) > 3
    assert ours.xyxy == pytest.approx(theirs["boxes"].detach().numpy(), abs=0.01)
    assert ours.class_scores.argmax(1).tolist() == theirs["labels"].tolist()


def test_deepforests_download_is_rebuilt_with_its_settings(torch, tmp_path):
    from torchvision.models.detection import retinanet_resnet50_fpn

    from export.request import ExportRequest
    from export.retinanet import deepforest_config, retinanet_from_weights

    weights = retinanet_resnet50_fpn(weights_backbone=None, num_classes=1).state_dict()
    (tmp_path / "config.json").write_text(json.dumps({"label_dict": {"Tree": 0}, "nms_thresh": 0.15}))
    request = ExportRequest(tmp_path / "model.safetensors", tmp_path / "out")
    network = retinanet_from_weights(
        request, {key: value for key, value in weights.items() if "tracked" not in key}
    )
    assert torch.equal(
        network.head.classification_head.cls_logits.weight,
        weights["head.classification_head.cls_logits.weight"],
    )
    assert (network.score_thresh, network.nms_thresh) == (0.1, 0.05)
    assert deepforest_config({}, request)["nms_thresh"] == 0.15
