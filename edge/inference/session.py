"""Opens a model folder's network on the fastest provider and precision that work.

Every file is checked against its hash and then given its self-test: a drawn picture, stored in the folder
with what the file made of it at export.
"""

import hashlib
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Floats, Image
from edge.errors import InputError
from edge.inference import engines, providers
from edge.inference.detections import Detections, areas, intersection_over_union, suppress_duplicates
from edge.inference.model_folder import HashedFile, Precision, Variant
from edge.inference.providers import Processor, ProviderError, RunError, Runtime

Provider: TypeAlias = Literal["auto", "cpu", "cuda", "tensorrt"]

# Fastest first. A processor without a file's arithmetic imitates it, which is slower than FP32.
PRECISIONS: dict[Processor, list[Precision]] = {
    "cpu": ["int8", "fp32", "fp16", "int8-tensorrt"],
    "cuda": ["fp16", "fp32", "int8-tensorrt", "int8"],
    "tensorrt": ["int8-tensorrt", "fp16", "fp32"],
}

SELF_TEST_BOXES = 12
CANDIDATES = 1000  # the best rows, among which those boxes are sought
APART_IOU = 0.3  # the most that those boxes overlap, so that they test different parts of the picture
# How far a score, a class's share of it or a unit embedding may move. Processors round differently, and in
# INT8 one changed step spreads; overflow or a wrongly built engine moves them several times as far.
DRIFT: dict[Precision, float] = {"fp32": 0.01, "fp16": 0.05, "int8": 0.1, "int8-tensorrt": 0.15}
# The same for a box, as the share of its area that no longer overlaps.
BOX_DRIFT: dict[Precision, float] = {"fp32": 0.05, "fp16": 0.2, "int8": 0.3, "int8-tensorrt": 0.3}


@dataclass(frozen=True)
class Limits:
    """How large the input gets, along the axes that the file leaves free."""

    batch: int = 64
    shortest_px: int = 1
    usual_px: int = 1
    """TensorRT tunes for it, so the network must take it: it is a multiple of the stride."""
    longest_px: int = 1
    cuda_batch: int = 32
    """The length of every batch on CUDA, which plans each convolution again whenever its shape changes."""


@dataclass(frozen=True)
class Session:
    """A network with one input, ready to run from any thread."""

    runtime: Runtime
    provider: Processor
    precision: Precision
    limits: Limits = Limits()
    sha256: str = ""
    self_tested: bool = False
    """False if the folder holds no self-test. A file that fails it is never opened."""
    reason: str = ""
    """Why a faster provider or file was passed over; empty if none was."""

    def run(self, batch: NDArray[Any]) -> list[NDArray[Any]]:
        """Runs a batch of any length, splitting or padding it to the length that the file or CUDA needs."""
        fixed = providers.input_shape(self.runtime)[0]
        if self.provider == "cuda" and not fixed:
            fixed = self.limits.cuda_batch
        step = fixed or self.limits.batch
        device = None if self.provider == "cpu" else "cuda"
        if len(batch) == step or (len(batch) < step and not fixed):
            return providers.run_graph(self.runtime, batch, device)
        padding = -len(batch) % (fixed or 1)
        filled = np.resize(batch, (len(batch) + padding, *batch.shape[1:]))
        parts = [
            providers.run_graph(self.runtime, filled[n : n + step], device)
            for n in range(0, len(batch), step)
        ]
        return [np.concatenate(output)[: len(batch)] for output in zip(*parts, strict=True)]

    @property
    def description(self) -> str:
        reason = f"; {self.reason}" if self.reason else ""
        return f"{self.precision.partition('-')[0].upper()} on {self.provider}{reason}"

    @property
    def record(self) -> dict[str, str]:
        """What ran, for a log."""
        facts = {name: getattr(self, name) for name in ("provider", "precision", "sha256", "reason")}
        return {**facts, "onnxruntime": providers.RUNTIME_VERSION}


def open_session(
    folder: Path,
    variants: Mapping[Precision, Variant],
    provider: Provider = "auto",
    threads: int = 1,
    limits: Limits = Limits(),
) -> Session:
    """Opens the fastest of a network's files.

    A named provider is used or refused. `auto` tries each in turn, but uses TensorRT only where an engine has
    been built before, because a first build takes minutes.
    """
    if provider != "auto":
        return _open(folder, variants, provider, threads, limits)
    built = any(engines.was_built(variant.sha256) for variant in variants.values())
    processors: list[Processor] = ["tensorrt", "cuda"] if built else ["cuda"]
    passed_over: list[str] = []
    for processor in processors:
        try:
            session = _open(folder, variants, processor, threads, limits)
        except ProviderError as error:
            passed_over.append("no {}: {}".format(*error.args))
        else:
            if not built:
                passed_over.append("no tensorrt: no engine was built with `export --tensorrt`")
            break
    else:
        session = _open(folder, variants, "cpu", threads, limits)
    return replace(session, reason="; ".join(filter(None, [*passed_over, session.reason])))


def open_graph(graph: bytes, precision: Precision, processor: Processor = "cpu", threads: int = 1) -> Session:
    """Opens a graph that is in no folder, without a self-test."""
    loaded = providers.load_graph(graph, processor, threads, precision=precision)
    return Session(loaded, processor, precision)


def _open(
    folder: Path, variants: Mapping[Precision, Variant], processor: Processor, threads: int, limits: Limits
) -> Session:
    """Tries the network's files on one processor, fastest first."""
    providers.require_provider(processor)
    faults: list[str] = []
    for precision in _fastest_first(variants, processor):
        try:
            session = _open_variant(folder, variants[precision], precision, processor, threads, limits)
        except RunError as error:
            faults.append(f"{variants[precision].file}: {error}")
        else:
            return replace(session, reason="; ".join(faults))
    if processor == "cpu":
        raise InputError(folder, "; ".join(faults))
    raise ProviderError(processor, "; ".join(faults) or f"{folder} holds no file that suits it")


def _fastest_first(variants: Mapping[Precision, Variant], processor: Processor) -> list[Precision]:
    order = [precision for precision in PRECISIONS[processor] if precision in variants]
    if order[:2] == ["int8", "fp32"]:
        int8, fp32 = (variants[precision].parity for precision in order[:2])
        if int8 and fp32 and int8.speed_up < fp32.speed_up:  # some layers have no integer kernel
            order[:2] = ["fp32", "int8"]
    return order


def _open_variant(
    folder: Path, variant: Variant, precision: Precision, processor: Processor, threads: int, limits: Limits
) -> Session:
    graph = read_verified(folder, variant)
    packed = read_verified(folder, variant.self_test) if variant.self_test else None

    def self_tested(loaded: Runtime) -> Session:
        session = Session(loaded, processor, precision, limits, variant.sha256, self_tested=bool(packed))
        if packed and (fault := run_self_test(packed, precision, session.run)):
            raise RunError(f"failed its self-test: {fault}")
        return session

    if processor == "tensorrt":
        profile = _profile(providers.input_shape(providers.load_graph(graph)), limits)
        try:
            return engines.open_engine(folder / variant.file, graph, precision, profile, self_tested)
        except OSError as error:
            raise ProviderError(processor, f"its cache cannot be written: {error}") from error
    return self_tested(open_graph(graph, precision, processor, threads).runtime)


def _profile(shape: list[int | None], limits: Limits) -> engines.Profile | None:
    """The range of input shapes for TensorRT to build for, or None if the file has one fixed shape."""

    def filled(batch: int, side_px: int) -> list[int]:
        return [length or free for length, free in zip(shape, (batch, side_px, side_px, 3), strict=True)]

    if all(shape):
        return None
    usual = filled(max(limits.batch // 4, 1), limits.usual_px)
    return engines.Profile(filled(1, limits.shortest_px), usual, filled(limits.batch, limits.longest_px))


def read_verified(folder: Path, named: HashedFile) -> bytes:
    path = folder / named.file
    if not path.is_file():
        raise InputError(path, "is named in the manifest but missing")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != named.sha256:
        raise InputError(path, "is damaged or was replaced: its hash differs from the manifest's")
    return content


def digest_outputs(outputs: Sequence[Floats]) -> Floats:
    """What a self-test keeps of a network's outputs: unit embeddings, or a row for each of the best boxes."""
    if len(outputs) == 1:
        return outputs[0] / np.maximum(np.linalg.norm(outputs[0], axis=1, keepdims=True), 1e-12)  # type: ignore[no-any-return]
    found = _whole_boxes(outputs)
    return _rows(
        suppress_duplicates(found[np.argsort(-found.score)[:CANDIDATES]], APART_IOU)[:SELF_TEST_BOXES]
    )


def describe_drift(expected: Floats, outputs: Sequence[Floats], precision: Precision) -> str | None:
    """Says how the outputs differ from the expected digest, or returns None if they agree with it."""
    if not all(np.isfinite(output).all() for output in outputs):
        return "it gives numbers that are not finite"
    if len(outputs) == 1:
        moved = np.linalg.norm(digest_outputs(outputs) - expected, axis=1).mean()
        return f"embeddings moved by {moved:.2f}" if moved > DRIFT[precision] else None
    rows = _rows(_whole_boxes(outputs))
    if rows[:, 4].max(initial=0) > expected[:, 4].max(initial=0) + DRIFT[precision]:
        return "it finds a tree that is not there"
    # Any row may answer: of two near-equal boxes on one crown, either may come first.
    there = intersection_over_union(expected[:, :4], rows[:, :4]) >= 1 - BOX_DRIFT[precision]
    lost = sum(
        not (np.abs(rows[near, 4:] - row[4:]).max(axis=1) <= DRIFT[precision]).any()
        for row, near in zip(expected, there, strict=True)
    )
    return f"{lost} of {len(expected)} boxes are lost or changed" if lost > len(expected) // 6 else None


def pack_self_test(pixels: Image, digests: Mapping[Precision, Floats]) -> bytes:
    """The content of a self-test file: the input, and the digest expected of each precision."""
    arrays = {"pixels": pixels, **{str(name): rows for name, rows in digests.items()}}
    np.savez_compressed(file := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    return file.getvalue()


def run_self_test(
    packed: bytes, precision: Precision, run: Callable[[Image], Sequence[Floats]]
) -> str | None:
    """Returns what went wrong, or None if the network passes."""
    with np.load(io.BytesIO(packed)) as arrays:
        return describe_drift(arrays[precision], run(arrays["pixels"]), precision)


def _whole_boxes(outputs: Sequence[Floats]) -> Detections:
    found = Detections(*(output[0] for output in outputs))
    return found[areas(found.xyxy) > 0]


def _rows(found: Detections) -> Floats:
    return np.column_stack([found.xyxy, found.score, found.class_scores * found.score[:, None]])
