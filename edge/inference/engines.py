"""TensorRT engines: built once on the device, cached, and built again when the cache is stale or damaged.

As a program, `python -m edge.inference.engines GRAPH OPTIONS` does one build.
"""

import hashlib
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, astuple, dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from edge.errors import TreeScoutError
from edge.inference import providers
from edge.inference.model_folder import INPUT_NAME, Precision
from edge.inference.providers import ProviderError, RunError, Runtime

SEAL_NAME = "seal.json"
BEAT_S = 1.0  # well inside any watchdog's period
GRAPH_HANDLING = 2  # raise it when `load_graph` changes what TensorRT is given, so that engines are rebuilt
BUILDER = [sys.executable, "-m", "edge.inference.engines"]

T = TypeVar("T")
_listeners: list[Callable[[], None]] = []


@dataclass(frozen=True)
class Profile:
    """The input shapes that one engine must take. Any other would make TensorRT build again in mid-survey."""

    smallest: Sequence[int]
    usual: Sequence[int]
    largest: Sequence[int]


def cache_folder() -> Path:
    """systemd's CacheDirectory= where a unit sets it, or else the user's cache."""
    if given := os.environ.get("CACHE_DIRECTORY"):
        return Path(given.split(os.pathsep)[0], "engines")
    home_cache = os.path.expanduser("~/.cache")  # noqa: PTH111 (Path's raises for a user with no home)
    return Path(os.environ.get("XDG_CACHE_HOME") or home_cache, "treescout", "engines")


@contextmanager
def while_building(beat: Callable[[], None]) -> Iterator[None]:
    """Inside this block, `beat` is called every second that any thread waits for an engine."""
    _listeners.append(beat)
    try:
        yield
    finally:
        _listeners.remove(beat)


def was_built(sha256: str) -> bool:
    """Whether this machine ever built that file's engine, though it may be stale by now."""
    return os.access(_folder(sha256) / SEAL_NAME, os.F_OK)


def forget(sha256: str) -> None:
    """Deletes a file's engine, and the record of any failure."""
    shutil.rmtree(_folder(sha256), ignore_errors=True)


def open_engine(
    path: Path, graph: bytes, precision: Precision, profile: Profile | None, prove: Callable[[Runtime], T]
) -> T:
    """Loads the graph's cached engine, building it first if the cache is missing, stale or damaged.

    `prove` tests the loaded engine, and raises RunError if its results are wrong. A failure is recorded, so
    that the same build is not tried twice.
    """
    folder = _folder(hashlib.sha256(graph).hexdigest())
    options = _options(folder, precision, profile)
    device = providers.find_gpu()
    versions = GRAPH_HANDLING, providers.RUNTIME_VERSION, providers.tensorrt_versions()
    key = json.dumps([*versions, device and asdict(device), options])
    load = partial(providers.load_graph, graph, "tensorrt", tensorrt_options=options, precision=precision)
    with _locked(folder):
        seal = _read_seal(folder)
        if seal.get("key") == key and seal.get("files") == _hashes(folder):
            if fault := seal.get("fault"):
                raise RunError(f"{fault} (`treescout export MODEL --tensorrt` tries again)")
            with suppress(RunError):
                return prove(load())
        _empty(folder)
        logging.getLogger(__name__).warning("Building a TensorRT engine for %s: this takes minutes.", path)
        try:
            _build(path, options)
            if not any(folder.glob("*.engine")):
                raise RunError("TensorRT took no part of the network")
            proven = prove(load())
        except RunError as error:
            _seal(folder, key, str(error))
            raise
        _seal(folder, key, "")
        return proven


def _folder(sha256: str) -> Path:
    return cache_folder().absolute() / sha256[:32]


def _options(folder: Path, precision: Precision, profile: Profile | None) -> dict[str, str]:
    options = {
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(folder),
        "trt_timing_cache_enable": "True",
        "trt_timing_cache_path": str(folder),
    }
    # TensorRT 11 follows the types in the file. 10 does so only for the types that these flags allow.
    if 10 in providers.tensorrt_versions() and precision != "fp32":
        options["trt_fp16_enable"] = "True"
        options["trt_int8_enable"] = str(precision == "int8-tensorrt")
    if profile:
        for name, shape in zip(("min", "opt", "max"), astuple(profile), strict=True):
            options[f"trt_profile_{name}_shapes"] = f"{INPUT_NAME}:{'x'.join(map(str, shape))}"
    return options


def _build(path: Path, options: dict[str, str]) -> None:
    """Builds in a process of its own, because a build may hold Python's lock for minutes, or crash."""
    command = [*BUILDER, str(path.resolve()), json.dumps(options)]
    packages = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=packages, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    said = child.communicate(timeout=BEAT_S)[1].decode(errors="replace").strip()
                    break
                _beat()
        finally:
            child.kill()
    if -child.returncode in (signal.SIGINT, signal.SIGTERM):  # no fault of the file's
        raise ProviderError("tensorrt", "the build was stopped")
    if child.returncode:
        raise RunError(f"the build failed: {said.splitlines()[-1] if said else f'exit {child.returncode}'}")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Holds the cache folder's lock, since `check` and the service may start together."""
    import filelock

    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.with_suffix(".lock"))
    while not lock.is_locked:
        with suppress(filelock.Timeout):
            lock.acquire(timeout=BEAT_S)
        _beat()
    try:
        yield
    finally:
        lock.release()


def _beat() -> None:
    for listener in _listeners:
        listener()


def _empty(folder: Path) -> None:
    """Deletes the cached files. The seal stays, so that after a power cut `auto` still wants an engine."""
    folder.mkdir(exist_ok=True)
    for name in _hashes(folder):
        (folder / name).unlink()


def _hashes(folder: Path) -> dict[str, str]:
    """The hash of each cached file. TensorRT may crash on a cache that differs from what it wrote."""
    files = [path for path in folder.iterdir() if path.name != SEAL_NAME]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def _seal(folder: Path, key: str, fault: str) -> None:
    """Records what the cached files were built for, their hashes, and the fault if the engine failed."""
    (folder / SEAL_NAME).write_text(json.dumps({"key": key, "files": _hashes(folder), "fault": fault}))


def _read_seal(folder: Path) -> dict[str, object]:
    try:
        return dict(json.loads((folder / SEAL_NAME).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


if __name__ == "__main__":
    try:
        providers.require_provider("tensorrt")
        # With every shape fixed or in the profile, loading builds the engine and writes both caches.
        providers.load_graph(
            Path(sys.argv[1]).read_bytes(), "tensorrt", tensorrt_options=json.loads(sys.argv[2])
        )
    except TreeScoutError as failure:
        sys.exit(str(failure))
