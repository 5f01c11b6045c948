"""Makes a network's ONNX files, and keeps those that agree with its source."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from edge.arrays import Floats, Image
from edge.errors import InputError
from edge.inference import providers
from edge.inference.detector import padded, tiling_of
from edge.inference.model_folder import DetectorSpec, HashedFile, HealthSpec, Parity, Precision, Variant
from edge.inference.session import describe_drift, digest_outputs, open_graph, pack_self_test
from export import drawn, parity, precision, stem
from export.folder import part_of
from export.network import Network
from export.request import Request
from export.source import blamed_on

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
DRAWINGS = 4  # of which the self-test takes the one with the surest trees


@dataclass(frozen=True)
class Outcome:
    precision: Precision
    parity: Parity | None
    fault: str | None
    """Why the file was left out."""


@dataclass(frozen=True)
class Made:
    spec: DetectorSpec | HealthSpec
    files: dict[str, bytes]
    outcomes: list[Outcome]


def make_variants(network: Network, request: Request, say: Callable[[str], None]) -> Made:
    """The first file that was asked for must pass. Any other that fails is left out."""
    spec, wanted = network.spec, FILES[request.precision]
    say(f"Running the source on {len(network.samples) or 'drawn'} samples")
    source = parity.try_out(network.source, spec, network.samples) if network.samples else None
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
                outputs, trial = run(pixels), source and parity.try_out(run, spec, network.samples)
        except InputError as error:
            return Outcome(name, None, error.cause)
        digests[name] = digest_outputs(outputs)
        result = parity.compare(source, trial, spec) if source and trial else None
        fault = parity.fault(result, name, request.tolerance) if result else None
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
    return Made(spec.model_copy(update={"variants": variants}), files, outcomes)


def _conversions(
    network: Network, wanted: Sequence[Precision]
) -> Iterator[tuple[Precision, Callable[[], bytes]]]:
    simple = cache(partial(precision.simplified, network.graph))
    averaged = isinstance(network.spec, HealthSpec)  # a detector's large crowns need the extremes

    def for_cpu() -> bytes:
        batches, spec = _calibration(network), network.spec
        graph = precision.to_int8(simple(), batches, averaged)
        width = batches[0].shape[2]
        if isinstance(spec, DetectorSpec) and spec.size_multiple_px > 1:  # every width is a multiple of it
            width = spec.size_multiple_px
        return graph if width % stem.GROUP_PX else stem.with_fast_stems(graph, batches[0])

    ways: dict[Precision, Callable[[], bytes]] = {
        "fp32": lambda: simple().SerializeToString(),
        "fp16": lambda: precision.to_fp16(simple()),
        "int8": for_cpu,
        "int8-tensorrt": lambda: precision.to_tensorrt_int8(simple(), _calibration(network), averaged),
    }
    return ((name, ways[name]) for name in wanted)


def _calibration(network: Network) -> list[Image]:
    spec, samples = network.spec, network.samples
    fixed = providers.input_shape(providers.load_graph(network.graph))[0]
    if isinstance(spec, DetectorSpec):
        chosen = samples[:: -(-len(samples) // CALIBRATION_PICTURES)]
        pixels, size = [padded(each, tiling_of(spec))[0] for each in chosen], fixed or 1
        return [np.stack([each] * size) for each in pixels]
    size = fixed or min(CALIBRATION_CROPS, len(samples))
    starts = range(0, len(samples), size)
    return [np.stack([samples[(start + n) % len(samples)] for n in range(size)]) for start in starts]


def _self_test_pixels(network: Network, source: parity.Trial | None) -> Image:
    spec = network.spec
    if isinstance(spec, HealthSpec):
        return drawn.draw_crops(spec.crop_px)
    crowns = drawn.crowns_of(network.samples, source.results if source else [])
    # It fills the input: cells of plain padding tie, and a network that keeps its best few may keep any.
    width, height = np.clip([drawn.SIDE_PX] * 2, spec.smallest_tile_px or 0, spec.tile_px).tolist()
    stands = [drawn.draw_stand((width, height), crowns, n, network.view == "street") for n in range(DRAWINGS)]
    batches = [padded(stand, tiling_of(spec))[0][None] for stand in stands]
    return max(batches, key=lambda batch: digest_outputs(network.source(batch))[:, 4].sum())
