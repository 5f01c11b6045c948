"""`treescout export`: reads a network, converts it to each precision, and keeps the files that agree."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from edge.arrays import Floats, Image
from edge.errors import InputError
from edge.inference import providers
from edge.inference.detector import padded, tiling_of
from edge.inference.model_folder import (
    DetectorSpec,
    HashedFile,
    HealthSpec,
    Manifest,
    Model,
    Precision,
    Variant,
)
from edge.inference.session import describe_drift, digest_outputs, open_graph, pack_self_test
from export.cards import EXPORT_SECTION
from export.folder import add_part, build_engines, check_room, part_of
from export.foreign import foreign_detector, foreign_health
from export.graphs import read_onnx
from export.network import Network, blamed_on
from export.parity import Outcome, ParityTrial, compare, parity_table, run_trial, tolerance_fault
from export.precision import GROUP_PX, simplified, to_fp16, to_int8, to_tensorrt_int8, with_fast_stems
from export.request import ExportRequest, with_meanings
from export.samples import DRAWING_PX, crowns_of, draw_crops, draw_stand
from training.health.references import pack_rehearsal

# Options for other tools' networks. A checkpoint of our own states all of this itself.
FOREIGN_OPTIONS = (
    *("factory", "view", "gsd", "size", "pixels", "layout", "anchors"),
    *("classes", "ignore", "references", "branch"),
)

FILES: dict[str | None, list[Precision]] = {
    None: ["fp32", "fp16", "int8", "int8-tensorrt"],
    "fp32": ["fp32"],
    "fp16": ["fp16"],
    "int8": ["int8", "int8-tensorrt"],
}
# Enough for INT8 ranges to settle. Any further samples test them on pictures that they were not set on.
CALIBRATION_PICTURES = 32
# A health network's ranges are the mean of such batches' extremes, so each must hold even a rare class.
CALIBRATION_CROPS = 32
UNPROVEN = (
    "there is no tree to compare on, so nothing proves it: give --images in which the source finds trees"
)
DRAWINGS = 4  # the self-test keeps the drawing in which the detector is surest of its trees


def export(request: ExportRequest, say: Callable[[str], None] = lambda step: None) -> str:
    """Writes the model folder, and returns the comparison table. `say` is told each step as it starts."""
    if request.tensorrt:
        providers.require_provider("tensorrt")
    say(f"Reading {request.checkpoint}")
    network = read_network(request)
    part = part_of(network.spec)
    check_room(request.out, part, network.view)
    variants = make_variants(network, request, say)
    table = "\n\n".join(filter(None, [parity_table(variants.outcomes, variants.spec), network.note]))
    card = network.card(variants.spec) + EXPORT_SECTION.format(
        samples=len(network.samples) or "drawn", table=table
    )
    built: list[str] = []

    def build(staged: Path) -> None:
        if request.tensorrt:
            alone = Manifest.model_validate({"view": network.view, part: variants.spec})
            built.extend(build_engines(Model(request.out.name, staged, alone)))

    add_part(request.out, network.view, variants.spec, variants.files, card, build)
    return "\n".join([table, *built])


def read_network(request: ExportRequest) -> Network:
    """Sends each kind of file to its reader. Only PyTorch's files need torch."""
    path = request.checkpoint
    if not path.is_file():
        raise InputError(path, "is a folder, not a checkpoint" if path.is_dir() else "no such file")
    if path.suffix.lower() == ".onnx":
        source = read_onnx(path, request.branch, request.trust)
    else:
        from export.torch_files import read_torch_file

        if isinstance(read := read_torch_file(request), Network):
            return _with_options(read, request)
        source = read
    if request.references:
        return foreign_health(source, request, request.references)
    return foreign_detector(source, request)


def _with_options(network: Network, request: ExportRequest) -> Network:
    """One of our own networks, with the labels and thresholds that the user gave."""
    if idle := [name for name in FOREIGN_OPTIONS if getattr(request, name)]:
        raise InputError(request.checkpoint, f"is from `treescout train`, and takes no --{idle[0]}")
    changes: dict[str, object] = {"labels": with_meanings(network.spec.labels, request)}
    if isinstance(network.spec, DetectorSpec):
        given = {"threshold": request.threshold, "nms_iou": request.nms_iou}
        changes |= {name: value for name, value in given.items() if value is not None}
    return replace(network, spec=network.spec.model_copy(update=changes))


@dataclass(frozen=True)
class Variants:
    """A network's finished spec, the files that it names, and how each precision fared."""

    spec: DetectorSpec | HealthSpec
    files: dict[str, bytes]
    outcomes: list[Outcome]


def make_variants(network: Network, request: ExportRequest, say: Callable[[str], None]) -> Variants:
    """Converts the network to each precision, and compares each file with the source.

    The first precision that was asked for must pass. Any other that fails is left out.
    """
    spec, wanted = network.spec, FILES[request.precision]
    say(f"Running the source on {len(network.samples) or 'drawn'} samples")
    source = run_trial(network.source, spec, network.samples) if network.samples else None
    pixels = _self_test_pixels(network, source)
    expected = digest_outputs(network.source(pixels))
    graphs: dict[Precision, bytes] = {}
    digests: dict[Precision, Floats] = {}
    outcomes: list[Outcome] = []

    def attempt(name: Precision, convert: Callable[[], bytes]) -> Outcome:
        if name != "fp32" and not (source and sum(map(len, source.results))):
            return Outcome(name, None, UNPROVEN)
        try:
            with blamed_on(request.checkpoint, "ONNX Runtime cannot make or run it"):
                graphs[name] = convert()
                run = open_graph(graphs[name], name).run
                outputs, trial = run(pixels), source and run_trial(run, spec, network.samples)
        except InputError as error:
            return Outcome(name, None, error.cause)
        digests[name] = digest_outputs(outputs)
        result = compare(source, trial, spec) if source and trial else None
        fault = tolerance_fault(result, name, request.tolerance) if result else None
        # In FP32 even the boxes under the threshold must agree. Any file must give finite numbers.
        against = expected if name == "fp32" else digests[name]
        return Outcome(name, result, fault or describe_drift(against, outputs, name))

    for name, convert in _conversions(network, wanted):
        say(f"Making and comparing the {name} file")
        outcomes.append(attempt(name, convert))
        if fault := outcomes[0].fault:
            raise InputError(request.checkpoint, f"its {name} export failed, and nothing was saved: {fault}")

    files: dict[str, bytes] = {}

    def filed(name: str, content: bytes) -> dict[str, str]:
        files[file := f"{part_of(spec)}-{name}"] = content
        return {"file": file, "sha256": hashlib.sha256(content).hexdigest()}

    test = HashedFile(**filed("self-test.npz", pack_self_test(pixels, digests)))
    variants = {
        each.precision: Variant(
            **filed(f"{each.precision}.onnx", graphs[each.precision]), parity=each.parity, self_test=test
        )
        for each in outcomes
        if not each.fault
    }
    made: dict[str, object] = {"variants": variants}
    if network.rehearsal is not None:
        made["rehearsal"] = HashedFile(**filed("rehearsal.npy", pack_rehearsal(network.rehearsal)))
    return Variants(spec.model_copy(update=made), files, outcomes)


def _conversions(
    network: Network, wanted: Sequence[Precision]
) -> Iterator[tuple[Precision, Callable[[], bytes]]]:
    """Each wanted precision, with the function that makes its graph."""
    simple = cache(partial(simplified, network.graph))
    averaged = isinstance(network.spec, HealthSpec)  # a detector's large crowns need the extremes

    def for_cpu() -> bytes:
        batches, spec = _calibration_batches(network), network.spec
        graph = to_int8(simple(), batches, averaged)
        width = batches[0].shape[2]
        if isinstance(spec, DetectorSpec) and spec.size_multiple_px > 1:  # every width is a multiple of it
            width = spec.size_multiple_px
        return graph if width % GROUP_PX else with_fast_stems(graph, batches[0])

    ways: dict[Precision, Callable[[], bytes]] = {
        "fp32": lambda: simple().SerializeToString(),
        "fp16": lambda: to_fp16(simple()),
        "int8": for_cpu,
        "int8-tensorrt": lambda: to_tensorrt_int8(simple(), _calibration_batches(network), averaged),
    }
    return ((name, ways[name]) for name in wanted)


def _calibration_batches(network: Network) -> list[Image]:
    spec, samples = network.spec, network.samples
    fixed = providers.input_shape(providers.load_graph(network.graph))[0]
    if isinstance(spec, DetectorSpec):
        chosen = samples[:: -(-len(samples) // CALIBRATION_PICTURES)]
        pixels, size = [padded(each, tiling_of(spec))[0] for each in chosen], fixed or 1
        return [np.stack([each] * size) for each in pixels]
    size = fixed or min(CALIBRATION_CROPS, len(samples))
    starts = range(0, len(samples), size)
    return [np.stack([samples[(start + n) % len(samples)] for n in range(size)]) for start in starts]


def _self_test_pixels(network: Network, source: ParityTrial | None) -> Image:
    """The input of the self-test: drawn crowns that look like those in the user's samples."""
    spec = network.spec
    if isinstance(spec, HealthSpec):
        return draw_crops(spec.crop_px)
    crowns = crowns_of(network.samples, source.results if source else [])
    # It fills the input: cells of plain padding tie, and a network that keeps its best few may keep any.
    width, height = np.clip([DRAWING_PX] * 2, spec.smallest_tile_px or 0, spec.tile_px).tolist()
    stands = [draw_stand((width, height), crowns, n, network.view == "street") for n in range(DRAWINGS)]
    batches = [padded(stand, tiling_of(spec))[0][None] for stand in stands]
    return max(batches, key=lambda batch: digest_outputs(network.source(batch))[:, 4].sum())
