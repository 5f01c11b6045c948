import numpy as np
import pytest

from edge.inference.session import open_graph

pytestmark = pytest.mark.filterwarnings("ignore")

PICTURES = np.random.default_rng(0).integers(0, 256, (2, 24, 40, 3), np.uint8)


def simple_graph(torch, flip=False, mean=128.0):
    from export.precision import simplified
    from export.tracing import to_onnx

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            layers = [
                torch.nn.Conv2d(3, 8, 3, 2, 1),
                torch.nn.SiLU(),
                torch.nn.Conv2d(8, 8, 3),
                torch.nn.ReLU(),
            ]
            self.layers = torch.nn.Sequential(
                *layers, torch.nn.Upsample(scale_factor=2), torch.nn.Conv2d(8, 2, 1)
            )

        def forward(self, images):
            scaled = (images.float() - torch.tensor(mean)).permute(0, 3, 1, 2) / 58
            return self.layers(scaled[:, [2, 1, 0]] if flip else scaled) + 5000  # FP16 counts in fours here

    torch.manual_seed(0)
    return simplified(to_onnx(Network(), torch.from_numpy(PICTURES), {0: "batch", 1: "rows", 2: "columns"}))


def run(graph, precision="fp32"):
    return open_graph(graph, precision).run(PICTURES)[0]


def constants(onnx, graph):
    return {
        each.name: onnx.numpy_helper.to_array(each) for each in onnx.load_from_string(graph).graph.initializer
    }


def test_fp16_rounds_the_body_and_not_the_boxes(torch, onnx):
    from export.precision import to_fp16

    half = to_fp16(simple := simple_graph(torch))
    onnx.checker.check_model(half, full_check=True)
    assert sorted(str(each.dtype) for each in constants(onnx, half).values() if each.ndim == 4) == [
        "float16",
        "float16",
        "float32",
    ]
    assert run(half) == pytest.approx(run(simple.SerializeToString()), abs=0.005)


def test_tensorrts_int8_is_signed_and_symmetric_with_float_biases(torch, onnx):
    from export.precision import to_tensorrt_int8

    graph = to_tensorrt_int8(simple := simple_graph(torch), [PICTURES], False)
    stored = constants(onnx, graph)
    zeros = [
        stored[node.input[2]] for node in onnx.load_from_string(graph).graph.node if "Linear" in node.op_type
    ]
    assert len(zeros) == 6
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert run(graph, "int8-tensorrt") == pytest.approx(run(simple.SerializeToString()), abs=0.02)


@pytest.mark.parametrize(
    ("flip", "mean", "faster"), [(False, 128.0, True), (True, 128.0, True), (False, [100.0, 120, 140], False)]
)
def test_the_cpus_int8_cannot_overflow_and_its_fast_stem_changes_nothing(torch, onnx, flip, mean, faster):
    from export.precision import to_int8, with_fast_stems

    plain = to_int8(simple_graph(torch, flip, mean), [PICTURES], False)
    fast = with_fast_stems(plain, PICTURES)
    weights = [each for each in constants(onnx, fast).values() if each.dtype == np.int8 and each.ndim == 4]
    assert 2 * 255 * max(int(np.abs(each).max()) for each in weights) < 2**15
    assert any(each.shape[1] == 12 for each in weights) == faster
    assert run(fast) == pytest.approx(run(plain), abs=0.003)
