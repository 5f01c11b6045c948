"""Opens one network of a model folder in ONNX Runtime, on the processor that was asked for."""

import contextlib
import ctypes
import hashlib
import io
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

from edge.errors import InputError, TreeScoutError
from edge.inference.manifest import Precision, Variant

# Official builds report usage unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

Processor: TypeAlias = Literal["cpu", "cuda", "tensorrt"]
Provider: TypeAlias = Literal["auto", "cpu", "cuda", "tensorrt"]

# Each runs what it can and hands the rest of the graph to the next.
EXECUTION_PROVIDERS: dict[Processor, list[str]] = {
    "cpu": ["CPUExecutionProvider"],
    "cuda": ["CUDAExecutionProvider"],
    "tensorrt": ["TensorrtExecutionProvider", "CUDAExecutionProvider"],
}
# Best first. The INT8 files are made for CPUs; a GPU would only convert them back to floats.
PRECISIONS: dict[Processor, list[Precision]] = {
    "cpu": ["int8", "fp32"],
    "cuda": ["fp32", "int8"],
    "tensorrt": ["fp32", "int8"],
}
FATAL_ONLY = 4


@dataclass(frozen=True)
class Session:
    """A network with one input, ready to run from any thread."""

    runtime: onnxruntime.InferenceSession
    provider: Processor
    precision: Precision

    def run(self, batch: NDArray[Any]) -> list[NDArray[Any]]:
        return list(self.runtime.run(None, {self.runtime.get_inputs()[0].name: batch}))


def open_session(
    folder: Path, variants: Mapping[Precision, Variant], provider: Provider = "auto", threads: int = 1
) -> Session:
    """`auto` is CUDA where that works, otherwise the CPU. A named provider is used or refused."""
    if provider != "auto":
        return _open(folder, variants, provider, threads)
    if _has_nvidia_driver():
        with contextlib.suppress(TreeScoutError):
            return _open(folder, variants, "cuda", threads)
    return _open(folder, variants, "cpu", threads)


def _has_nvidia_driver() -> bool:
    """The GPU build of ONNX Runtime lists CUDA as available on any machine."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _open(folder: Path, variants: Mapping[Precision, Variant], processor: Processor, threads: int) -> Session:
    wanted = EXECUTION_PROVIDERS[processor]
    if wanted[0] not in onnxruntime.get_available_providers():
        raise TreeScoutError(f"provider {processor} cannot be used: this build of ONNX Runtime lacks it")
    if processor != "cpu" and not _has_nvidia_driver():
        raise TreeScoutError(f"provider {processor} cannot be used: no NVIDIA driver was found")

    precision = next(precision for precision in PRECISIONS[processor] if precision in variants)
    path = folder / variants[precision].file
    graph = _read_verified(path, variants[precision].sha256)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads would otherwise spin, taking the cores from video decoding.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = FATAL_ONLY
    try:
        # It prints its own fallback to stdout, where our data goes.
        with contextlib.redirect_stdout(io.StringIO()):
            runtime = onnxruntime.InferenceSession(graph, options, providers=wanted)
    except Exception as error:  # its errors share no narrower base
        raise InputError(path, f"ONNX Runtime cannot load it: {' '.join(str(error).split())}") from error
    if runtime.get_providers()[0] != wanted[0]:
        raise TreeScoutError(f"provider {processor} cannot be used: its NVIDIA libraries did not load")
    runtime.disable_fallback()
    return Session(runtime, processor, precision)


def _read_verified(path: Path, sha256: str) -> bytes:
    if not path.is_file():
        raise InputError(path, "is named in the manifest but missing")
    graph = path.read_bytes()
    if hashlib.sha256(graph).hexdigest() != sha256:
        raise InputError(path, "is damaged or was replaced: its hash differs from the manifest's")
    return graph
