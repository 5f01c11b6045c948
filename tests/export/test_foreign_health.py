import cv2
import numpy as np
import pytest

from edge.inference.health import HealthRater
from edge.inference.model_folder import find_model

pytestmark = pytest.mark.filterwarnings("ignore")

COLOURS = {"healthy": (30, 200, 30), "red": (30, 30, 220), "Dead": (200, 200, 200)}
TOLD = ["--view", "aerial", "--pixels", "imagenet", "--grade", "red=damaged"]


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("references"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir()
        for number in range(4):
            cv2.imwrite(
                folder / name / f"{number}.png",
                random.normal(colour, 8, (30, 30, 3)).clip(0, 255).astype(np.uint8),
            )
    return ["--references", folder]


@pytest.fixture
def siamese(torch, onnx, tmp_path):
    from tests.export import toys

    def write(form):
        if form == "onnx":
            return [toys.write_onnx(tmp_path / "net.onnx", toys.Siamese(), shape=(1, 3, 16, 16), inputs=2)]
        if form == "torchscript":
            torch.jit._script.script(toys.Siamese().twin).save(tmp_path / "net.pt")
            return [tmp_path / "net.pt", "--size", 16, "--trust"]
        torch.save(toys.Siamese().state_dict(), tmp_path / "net.pt")
        return [tmp_path / "net.pt", "--size", 16, "--factory", f"tests.export.toys:{form}"]

    return write


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("onnx", []),
        ("torchscript", []),
        ("Siamese", []),
        ("distance", ["--branch", "twin"]),
        ("distance", ["--branch", "forward_once"]),
    ],
)
def test_one_branch_rates_crowns_by_its_references(siamese, references, export, out, form, options):
    assert "Of the 12 example crops, 12 are rated right" in export(
        *siamese(form), *references, *TOLD, *options
    )
    rater = HealthRater(find_model(out))
    image = np.hstack([np.full((20, 20, 3), colour, np.uint8) for colour in COLOURS.values()])
    best = rater(image, np.array([[x, 0, x + 20, 20] for x in (0, 20, 40)])).argmax(1)
    assert [rater.spec.labels[n].health for n in best] == ["healthy", "damaged", "dead"]
    assert (len(rater.spec.variants), rater.session.self_tested) == (4, True)


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ("distance", TOLD, "--branch"),
        ("onnx", TOLD[:2], "--pixels"),
        ("onnx", TOLD[2:], "--view"),
        ("onnx", TOLD[:4], "--grade red="),
    ],
)
def test_what_is_unknown_is_asked(siamese, references, export, form, options, message):
    assert message in export(*siamese(form), *references, *options, refused=True)
