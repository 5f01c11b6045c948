"""ONNX Runtime's execution providers: which ones this machine has, and loading and running a graph on one.

ONNX Runtime's GPU build lists its providers on any machine, so NVIDIA's own libraries are asked as well.
"""

import contextlib
import ctypes
import importlib
import io
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from edge.errors import TreeScoutError
from edge.inference.model_folder import Precision

# Official builds report usage unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

TENSORRT_MAJORS = (11, 10)
# Values of CUdevice_attribute.
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


Processor: TypeAlias = Literal["cpu", "cuda", "tensorrt"]
"""A provider that is named, or that `auto` has chosen."""
Runtime: TypeAlias = onnxruntime.InferenceSession

RUNTIME_VERSION: str = onnxruntime.__version__
PROVIDER_NAMES: dict[Processor, str] = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
FATAL_ONLY = 4  # ONNX Runtime's log level; its errors reach us as exceptions


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str
    driver: int
    """The newest CUDA that the driver runs, as 1000 × major + 10 × minor."""


def find_gpu() -> Gpu | None:
    """The first NVIDIA GPU, which is the one that ONNX Runtime uses."""
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    device, major, minor, driver = (ctypes.c_int() for _ in range(4))
    if cuda.cuInit(0) or cuda.cuDeviceGet(ctypes.byref(device), 0):
        return None
    name = ctypes.create_string_buffer(256)
    cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
    cuda.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
    cuda.cuDriverGetVersion(ctypes.byref(driver))
    return Gpu(name.value.decode(), f"{major.value}.{minor.value}", driver.value)


def tensorrt_versions() -> dict[int, int]:
    """The full version of each major release that is installed. ONNX Runtime is linked to one of them."""
    with contextlib.suppress(ImportError):
        importlib.import_module("tensorrt_libs")  # NVIDIA's wheel, which loads its libraries on import
    versions = {}
    for major in TENSORRT_MAJORS:
        with contextlib.suppress(OSError):
            name = f"nvinfer_{major}.dll" if sys.platform == "win32" else f"libnvinfer.so.{major}"
            versions[major] = int(ctypes.CDLL(name).getInferLibVersion())
    return versions


class RunError(TreeScoutError):
    """ONNX Runtime could not load or run a graph."""


class ProviderError(TreeScoutError):
    """A provider cannot be used on this machine."""

    def __init__(self, processor: Processor, cause: str) -> None:
        super().__init__(processor, cause)

    def __str__(self) -> str:
        return "provider {} cannot be used: {}".format(*self.args)


def require_provider(processor: Processor) -> None:
    """Raises ProviderError for what can be seen to be missing before a graph is loaded."""
    if processor == "cpu":
        return
    if PROVIDER_NAMES[processor] not in onnxruntime.get_available_providers():
        raise ProviderError(processor, "this build of ONNX Runtime lacks it")
    if not find_gpu():
        raise ProviderError(processor, "no NVIDIA GPU was found")
    with contextlib.redirect_stdout(io.StringIO()):  # it prints to stdout, where our data goes
        onnxruntime.preload_dlls()  # from NVIDIA's wheels, which are on no library path
    if processor == "tensorrt" and not tensorrt_versions():
        raise ProviderError(processor, f"TensorRT is not installed: {_how_to_install(processor)}")


def _how_to_install(processor: Processor) -> str:
    if processor == "cuda":
        return "pip install 'treescout[cuda]'"
    # Published builds are linked to TensorRT 10, while a bare `pip install tensorrt` gives a later one.
    cuda_major = (getattr(onnxruntime, "cuda_version", "") or "12").partition(".")[0]
    return f"pip install 'treescout[cuda]' 'tensorrt-cu{cuda_major}==10.*'"


def load_graph(
    graph: bytes,
    processor: Processor = "cpu",
    threads: int = 1,
    tensorrt_options: Mapping[str, str] | None = None,
    *,
    precision: Precision = "fp32",
) -> Runtime:
    """Loads a serialised ONNX graph on exactly this processor, with no silent fallback to another."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if processor == "tensorrt":
        # TensorRT optimises the graph itself, and runs a layer in INT8 only if it finds the Q/DQ nodes there.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    elif processor == "cuda" or precision == "int8-tensorrt":
        # This turns the weights back into floats. CUDA has no integer kernels for these files, and TensorRT's
        # eight-bit weights would overflow those of x86 without VNNI.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    # A graph given as bytes could otherwise take any file in the working folder as its weights.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    options.log_severity_level = FATAL_ONLY
    onnxruntime.set_default_logger_severity(FATAL_ONLY)
    wanted = PROVIDER_NAMES[processor]
    cuda = PROVIDER_NAMES["cuda"], _cuda_options(precision)
    # Each runs what it can and hands the rest of the graph to the next.
    providers = {"cpu": [wanted], "cuda": [cuda], "tensorrt": [(wanted, tensorrt_options or {}), cuda]}
    with _one_line_errors(), contextlib.redirect_stdout(io.StringIO()):
        runtime = onnxruntime.InferenceSession(graph, options, providers[processor], enable_fallback=False)
    if runtime.get_providers()[0] != wanted:
        raise ProviderError(processor, f"its NVIDIA libraries did not load: {_how_to_install(processor)}")
    runtime.disable_fallback()
    return runtime


def _cuda_options(precision: Precision) -> dict[str, str]:
    return {
        "cudnn_conv_algo_search": "HEURISTIC",  # plans a convolution sooner than the default does
        # Without TF32, FP32 means what was compared at export. But "0" bars Tensor Cores from every
        # convolution, whatever its type, so the other files must not get it.
        "use_tf32": "0" if precision == "fp32" else "1",
    }


def run_graph(runtime: Runtime, batch: NDArray[Any], device: str | None = None) -> list[NDArray[Any]]:
    """Runs one batch. With a `device`, the batch is copied there once, and the outputs back at the end."""
    name = runtime.get_inputs()[0].name
    with _one_line_errors():
        if device is None:
            return list(runtime.run(None, {name: batch}))
        binding = runtime.io_binding()  # one for each call, so that threads may share the runtime
        binding.bind_cpu_input(name, np.ascontiguousarray(batch))
        for output in runtime.get_outputs():
            binding.bind_output(output.name, device)
        runtime.run_with_iobinding(binding)
        return list(binding.copy_outputs_to_cpu())


def save_folded(graph: bytes, path: Path) -> None:
    """Saves the graph with only those optimisations that suit every provider, such as constant folding."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.log_severity_level = FATAL_ONLY
    with _one_line_errors():
        onnxruntime.InferenceSession(graph, options, [PROVIDER_NAMES["cpu"]])


def input_shape(runtime: Runtime) -> list[int | None]:
    """The length of each axis of the graph's input, or None for an axis that takes any length."""
    return [length if isinstance(length, int) else None for length in runtime.get_inputs()[0].shape]


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its errors share no narrower base
        raise RunError(" ".join(str(error).split())) from error
