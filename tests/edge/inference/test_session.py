"""Choosing a file and a provider. The GPU is a stand-in: real ONNX Runtime on the CPU, under other names."""

import hashlib
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner

from edge.errors import InputError, TreeScoutError
from edge.inference import engines, providers
from edge.inference.detector import Detector
from edge.inference.health import HealthRater
from edge.inference.model_folder import HashedFile, Manifest, Parity, Variant, find_model
from edge.inference.session import describe_drift, digest_outputs, open_graph, pack_self_test
from treescout.cli import main

PICTURE = np.random.default_rng(0).integers(0, 255, (1, 64, 64, 3), np.uint8)
RELEASED_MANIFEST = """{"format": 1, "view": "street", "detector": {
    "variants": {"fp32": {"file": "detector-fp32.onnx", "sha256": "%s"}}, "labels": [{"name": "tree"}],
    "layout": "treescout", "pixels": "bgr-uint8-nhwc", "size_multiple_px": 32, "pad_value": 128,
    "frame_px": 384, "threshold": 0.24, "nms_iou": 0.4}}"""
BUILDER = """
import json, pathlib, sys, time
folder = pathlib.Path(json.loads(sys.argv[2])["trt_engine_cache_path"])
assert not list(folder.glob("*.engine"))
time.sleep(0.05)
(folder / "a.engine").write_text("engine"), (folder / "a.timing").write_text("timing")
with (folder.parents[1] / "builds").open("a") as file:
    print(pathlib.Path(sys.argv[1]).stem, file=file)
"""

XYXY = np.array([[[x, 0, x + 10, 10] for x in range(0, 200, 20)]], np.float32)
SCORE = np.linspace(0.9, 0.3, 10, dtype=np.float32)[None]
CLASSES = np.tile(np.float32([0.9, 0.1]), (1, 10, 1))


def folder_of(path, precisions, wrong=(), speed_ups=None):
    """Each file is the bundled INT8 one, marked apart. A `wrong` one's self-test expects other boxes."""
    bundled = find_model("street")
    graph = (bundled.folder / bundled.manifest.detector.variants["int8"].file).read_bytes()
    rows = digest_outputs(open_graph(graph, "int8").run(PICTURE))
    path.mkdir()

    def filed(name, content):
        (path / name).write_bytes(content)
        return {"file": name, "sha256": hashlib.sha256(content).hexdigest()}

    packed = pack_self_test(PICTURE, {name: rows + 500 * (name in wrong) for name in precisions})
    variants = {
        name: Variant(
            **filed(f"{name}.onnx", graph + bytes([0x32, len(name)]) + name.encode()),  # a doc_string
            self_test=HashedFile(**filed("test.npz", packed)),
            parity=Parity(trees=1, speed_up=speed_ups[name]) if speed_ups else None,
        )
        for name in precisions
    }
    spec = bundled.manifest.detector.model_copy(update={"variants": variants})
    (path / "manifest.json").write_bytes(Manifest(view="street", detector=spec).to_bytes())
    return find_model(path)


class Machine:
    def __init__(self, folder):
        self.folder, self.loaded, self.shapes = folder, [], []
        self.optimised_graph = None
        self.gpu, self.tensorrt, self.libraries = providers.Gpu("Orin", "8.7", 12060), {10: 100300}, True

    @property
    def builds(self):
        return (self.folder / "builds").read_text().split() if (self.folder / "builds").exists() else []


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine, run = Machine(tmp_path), providers.run_graph

    class StandIn(onnxruntime.InferenceSession):
        def __init__(self, graph, options, providers, **more):
            if machine.optimised_graph:
                options.optimized_model_filepath = str(machine.optimised_graph)
            super().__init__(graph, options, ["CPUExecutionProvider"], **more)
            if machine.libraries and providers != ["CPUExecutionProvider"]:
                self.get_providers = lambda: [name for name, _ in providers]
                machine.loaded.append(providers[0][1])

    def bound_on_the_cpu(loaded, batch, device=None):
        machine.shapes.append(batch.shape)
        return run(loaded, batch, device and "cpu")

    monkeypatch.setattr(onnxruntime, "InferenceSession", StandIn)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "get_available_providers", providers.PROVIDER_NAMES.values)
    monkeypatch.setattr(providers, "run_graph", bound_on_the_cpu)
    monkeypatch.setattr(providers, "find_gpu", lambda: machine.gpu)
    monkeypatch.setattr(providers, "tensorrt_versions", lambda: machine.tensorrt)
    monkeypatch.setattr(engines, "BUILDER", [sys.executable, "-S", "-c", BUILDER])
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path))
    return machine


@pytest.fixture
def model(tmp_path):
    return folder_of(tmp_path / "model", ["fp32", "fp16", "int8"])


def test_a_released_folder_still_opens(tmp_path):
    graph = Path(shutil.copy(find_model("street").folder / "detector-fp32.onnx", tmp_path))
    (tmp_path / "manifest.json").write_text(
        RELEASED_MANIFEST % hashlib.sha256(graph.read_bytes()).hexdigest()
    )
    detector = Detector(find_model(tmp_path), "cpu")
    assert (detector.precision, detector.session.self_tested) == ("fp32", False)
    assert len(detector(PICTURE[0], 0)) > 0


def test_a_file_that_fails_its_self_test_gives_way_to_the_next(tmp_path):
    session = Detector(folder_of(tmp_path / "one", ["fp32", "int8"], wrong=["int8"]), "cpu").session
    assert session.description.startswith("FP32 on cpu; int8.onnx: failed its self-test")
    assert session.record["sha256"] == hashlib.sha256((tmp_path / "one/fp32.onnx").read_bytes()).hexdigest()
    with pytest.raises(InputError, match=r"all: int8\.onnx: failed its self-test"):
        Detector(folder_of(tmp_path / "all", ["int8"], wrong=["int8"]), "cpu")


@pytest.mark.parametrize(("int8", "chosen"), [(3, "int8"), (1, "fp32")])
def test_the_cpu_takes_the_file_that_was_measured_faster(tmp_path, int8, chosen):
    model = folder_of(tmp_path / "model", ["fp32", "int8"], speed_ups={"fp32": 2, "int8": int8})
    assert Detector(model, "cpu").precision == chosen


def test_auto_says_what_it_passed_over(machine, model):
    assert Detector(model).session.description.startswith("FP16 on cuda; no tensorrt: no engine was built")
    machine.libraries = False
    assert "INT8 on cpu; no cuda: its NVIDIA libraries did not load" in Detector(model).session.description
    machine.gpu = None
    assert Detector(model).session.description == "INT8 on cpu; no cuda: no NVIDIA GPU was found"
    assert machine.builds == []


def test_a_named_provider_is_never_replaced(machine, model):
    machine.tensorrt, machine.libraries = {}, False
    for provider, cause in ("cuda", "did not load"), ("tensorrt", "not installed"):
        with pytest.raises(TreeScoutError, match=f"provider {provider} cannot be used: .*{cause}"):
            Detector(model, provider)


def test_tensorrt_gets_tiles_in_batches_and_the_same_boxes(machine, model, monkeypatch):
    strip = np.tile(PICTURE[0], (1, 83, 1))[:, :5300]
    batched = Detector(model, "tensorrt")(strip, 0.001)
    assert max(shape[0] for shape in machine.shapes) == 4
    assert len(batched) > 0
    monkeypatch.setattr("edge.inference.detector.GPU_BATCH", 1)
    assert batched.xyxy == pytest.approx(Detector(model, "tensorrt")(strip, 0.001).xyxy, abs=0.01)


def test_tensorrt_gets_the_weights_quantised(machine, tmp_path):
    def quantised_weights(path):
        graph = onnx.load(path).graph
        weights = {each.name for each in graph.initializer}
        return sum(node.op_type == "DequantizeLinear" and node.input[0] in weights for node in graph.node)

    file = find_model("street").folder / "detector-int8-tensorrt.onnx"
    machine.optimised_graph = tmp_path / "given.onnx"
    open_graph(file.read_bytes(), "int8-tensorrt", "tensorrt")
    assert quantised_weights(machine.optimised_graph) == quantised_weights(file) > 0


@pytest.mark.parametrize(("precision", "use_tf32"), [("fp16", "1"), ("fp32", "0")])
def test_only_fp32_is_kept_off_the_tensor_cores(machine, tmp_path, precision, use_tf32):
    Detector(folder_of(tmp_path / "model", [precision]), "cuda")
    assert machine.loaded[-1]["use_tf32"] == use_tf32


def test_cuda_gets_one_shape_as_the_flying_height_changes(machine, model):
    detector = Detector(model, "cuda")
    machine.shapes.clear()
    for width, height in (400, 300), (448, 336), (500, 375), (420, 315):
        detector(np.zeros((height, width, 3), np.uint8))
    assert machine.shapes == [(1, 384, 512, 3)] * 4


def test_cuda_gets_one_shape_for_unequal_tiles(machine, model):
    detector = Detector(model, "cuda")
    machine.shapes.clear()
    found = detector(np.tile(PICTURE[0], (1, 29, 1))[:, :1810], 0.001)  # tiles of 1056 and 1010 px
    assert machine.shapes == [(1, 128, 1152, 3)] * 2
    assert len(found) > 0
    assert (found.xyxy <= (1810, 64) * 2).all()


def test_cuda_gets_one_shape_for_any_number_of_crops(machine):
    rater = HealthRater(find_model("aerial"), "cuda")
    crops = np.random.default_rng(0).integers(0, 255, (35, *[rater.spec.crop_px] * 2, 3), np.uint8)
    assert rater.embed(crops[:3]) == pytest.approx(rater.embed(crops)[:3], abs=1e-3)
    assert len(set(machine.shapes)) == 1


def test_a_tensorrt_that_does_not_load_is_answered_with_the_one_that_does(machine, model, monkeypatch):
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0", raising=False)
    machine.tensorrt, machine.libraries = {11: 110000}, False
    with pytest.raises(TreeScoutError, match=r"did not load: pip install .*'tensorrt-cu13==10\.\*'"):
        Detector(model, "tensorrt")


def test_an_engine_built_ahead_is_used_by_auto_for_every_shape(machine, model):
    result = CliRunner().invoke(main, ["export", str(model.folder), "--tensorrt"])
    assert "passed its self-test: FP16 on tensorrt" in result.stderr
    assert Detector(model).session.description == "FP16 on tensorrt"
    assert machine.builds == ["fp16"]
    options = machine.loaded[-1]
    assert (options["trt_profile_min_shapes"], options["trt_profile_max_shapes"]) == (
        "images:1x32x32x3",
        "images:4x1280x1280x3",
    )


def test_an_imported_networks_engine_is_tuned_for_a_size_that_it_takes(machine, model):
    sizes = {"tile_px": (416, 416), "smallest_tile_px": (32, 32)}
    manifest = Manifest(view="street", detector=model.manifest.detector.model_copy(update=sizes))
    Detector(replace(model, manifest=manifest), "tensorrt")
    assert machine.loaded[-1]["trt_profile_opt_shapes"] == "images:1x416x416x3"


def test_onnx_runtime_knows_every_option(machine, model):
    libraries = Path(onnxruntime.__file__).parent / "capi"
    if not (library := libraries / "libonnxruntime_providers_tensorrt.so").exists():
        pytest.skip("this build of ONNX Runtime has no TensorRT provider")
    Detector(model, "tensorrt")
    known = library.read_bytes()
    assert [name for name in machine.loaded[-1] if name.encode() + b"\0" not in known] == []


@pytest.mark.parametrize(
    "spoil",
    [
        lambda machine, cache: (cache / "a.engine").write_text("engin"),
        lambda machine, cache: (cache / "a.timing").unlink(),
        lambda machine, cache: (cache / "seal.json").write_text("{"),
        lambda machine, cache: setattr(machine, "gpu", replace(machine.gpu, name="Thor")),
        lambda machine, cache: setattr(machine, "tensorrt", {11: 110000}),
    ],
)
def test_a_stale_or_damaged_cache_is_built_again(machine, model, spoil):
    Detector(model, "tensorrt")
    spoil(machine, Path(machine.loaded[-1]["trt_engine_cache_path"]))
    assert [Detector(model).provider for _ in range(2)] == ["tensorrt"] * 2
    assert machine.builds == ["fp16"] * 2
    assert ("trt_fp16_enable" in machine.loaded[-1]) == (10 in machine.tensorrt)


def test_an_engine_that_fails_its_self_test_is_built_only_once(machine, tmp_path):
    model = folder_of(tmp_path / "model", ["fp32", "fp16"], wrong=["fp16"])
    assert [Detector(model, "tensorrt").precision for _ in range(2)] == ["fp32"] * 2
    assert machine.builds == ["fp16", "fp32"]


def test_a_cache_that_cannot_be_written_is_named(machine, model, tmp_path):
    (tmp_path / "engines").write_text("a file")
    with pytest.raises(TreeScoutError, match=r"its cache cannot be written: .*engines"):
        Detector(model, "tensorrt")


def test_a_slow_build_keeps_the_watchdog_fed(machine, model, monkeypatch):
    monkeypatch.setattr(engines, "BEAT_S", 0.005)
    beats = []
    with engines.while_building(lambda: beats.append(machine.builds)):
        Detector(model, "tensorrt")
    assert beats.count([]) >= 2


@pytest.mark.skipif(bool(providers.find_gpu()), reason="needs a machine with no GPU")
def test_the_real_builder_reports_its_failure(machine, model, monkeypatch):
    monkeypatch.setattr(engines, "BUILDER", [sys.executable, "-m", "edge.inference.engines"])
    with pytest.raises(TreeScoutError, match=r"fp16\.onnx: the build failed: provider tensorrt cannot"):
        Detector(model, "tensorrt")


@pytest.mark.parametrize(
    ("outputs", "said"),
    [
        ((XYXY[:, ::-1] + 0.2, SCORE[:, ::-1] - 0.03, CLASSES), None),
        ((XYXY + 3, SCORE, CLASSES), "10 of 10 boxes"),
        ((XYXY, SCORE * 0, CLASSES), "10 of 10 boxes"),
        ((XYXY, SCORE, CLASSES[..., ::-1]), "10 of 10 boxes"),
        ((XYXY, SCORE + 0.1, CLASSES), "not there"),
        ((XYXY, SCORE * np.nan, CLASSES), "not finite"),
    ],
)
def test_rounding_and_order_pass_and_faults_do_not(outputs, said):
    found = describe_drift(digest_outputs((XYXY, SCORE, CLASSES)), outputs, "fp16")
    assert said in found if said else found is None


def test_embeddings_are_compared_by_direction():
    expected = digest_outputs([np.array([[3.0, 4.0]])])
    assert describe_drift(expected, [np.array([[6.0, 8.01]])], "fp32") is None
    assert describe_drift(expected, [np.array([[4.0, 3.0]])], "int8") == "embeddings moved by 0.28"
