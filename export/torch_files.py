"""Reads the files that PyTorch writes: checkpoints of `treescout train`, and the networks of other tools.

Any file that can run code when it is opened is opened only with --trust.
"""

import importlib
import json
import os
import pickle
import runpy
import shutil
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from edge.errors import InputError
from edge.inference.model_folder import DetectorSpec, HealthSpec, Label
from export.cards import detector_card, health_card
from export.graphs import OPSET, read_onnx
from export.network import UNWRITTEN, ForeignNetwork, Metadata, Network, blamed_on, class_names, yolo_metadata
from export.request import ExportRequest, label_for
from export.retinanet import is_retinanet, retinanet_from_weights, retinanet_source
from export.samples import read_sample_crops, read_samples
from export.tracing import in_torch, module_source, to_onnx
from training.detector.saved import describe_network, exportable_network, saved_tiling
from training.detector.settings import Settings
from training.health.network import load_branch
from training.health.references import DECIMALS, as_written
from training.health.train import CALIBRATION_CROPS

NOT_A_CHECKPOINT = "not a checkpoint, or a damaged one"
# Where training scripts keep the network. A running average, where there is one, is what they validate.
USUAL_KEYS = ("ema", "state_dict", "model_state_dict", "model")

# Without these, the Ultralytics package would send usage figures, install packages and print banners.
ULTRALYTICS_SETTINGS = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}


def read_torch_file(request: ExportRequest) -> Network | ForeignNetwork:
    """One of our own checkpoints as a finished Network, or another tool's file as a ForeignNetwork."""
    path = request.checkpoint
    # Other tools print to stdout, and warn of things that the user cannot change.
    with warnings.catch_warnings(), redirect_stdout(sys.stderr), _working_folder_importable(request):
        warnings.simplefilter("ignore")
        members = _archive_members(path)
        if "constants.pkl" in members:
            return _torchscript(request)
        if {"archive_format", "serialized_exported_program.json"} & members:
            return _exported_program(request)
        content = _load(request)
        if isinstance(content, dict) and (kind := str(content.get("kind"))) in ("detector", "health"):
            own = _own_detector if kind == "detector" else _own_health
            with blamed_on(path, "not a whole checkpoint of `treescout train`"):
                return own(content, request.images)
        return _foreign(content, request)


def _archive_members(path: Path) -> set[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return set()


def _require_trust(request: ExportRequest, what: str) -> None:
    if not request.trust:
        cause = f"{what}, so opening it can run any code: add --trust if you trust where it came from"
        raise InputError(request.checkpoint, cause)


def _torchscript(request: ExportRequest) -> ForeignNetwork:
    _require_trust(request, "is a TorchScript program")
    extra = {"config.txt": ""}
    with blamed_on(request.checkpoint, NOT_A_CHECKPOINT):
        import torchvision  # noqa: F401 (it registers the operators that its models call)

        # PyTorch is retiring TorchScript, and its newest releases have the loader only under this name.
        from torch.jit._serialization import load

        module = load(request.checkpoint, "cpu", extra)  # type: ignore[no-untyped-call]
        metadata = json.loads(extra["config.txt"] or "{}")
    if is_retinanet(module.state_dict()):
        return retinanet_source(retinanet_from_weights(request, module.state_dict(), module), {}, request)
    return module_source(module.float(), yolo_metadata(request.checkpoint, "TorchScript", metadata), request)


def _exported_program(request: ExportRequest) -> ForeignNetwork:
    _require_trust(request, "is a torch.export archive, which holds pickles")
    with blamed_on(request.checkpoint, NOT_A_CHECKPOINT), request.checkpoint.open("rb") as file:
        program = torch.export.load(file)
        example = program.example_inputs[0][0]
    return module_source(program.module(), Metadata("torch.export"), request, example)


def _load(request: ExportRequest) -> Any:
    """The file's content. Only tensors are unpickled, unless the user trusts it."""
    path = request.checkpoint
    with blamed_on(path, NOT_A_CHECKPOINT):
        if path.suffix.lower() == ".safetensors":
            return importlib.import_module("safetensors.torch").load_file(path)
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            if (
                "GLOBAL" not in str(error)
                and not _archive_members(path)
                and path.read_bytes()[:1] != pickle.PROTO
            ):
                raise InputError(path, NOT_A_CHECKPOINT) from error
    _require_trust(request, "holds pickled Python objects")
    with blamed_on(path, "cannot be unpickled"):
        try:
            with _ultralytics_offline():
                return torch.load(path, map_location="cpu", weights_only=False)
        except ModuleNotFoundError as error:
            fix = "install it, or run this in the folder that holds it, or export to ONNX with its own tool"
            raise InputError(path, f"needs the module {error.name}: {fix}") from error


def _foreign(content: Any, request: ExportRequest) -> ForeignNetwork:
    """Finds the network in a file's content, which is a pickled module or a state dict."""
    held = content
    if isinstance(content, Mapping):
        keys = [key for key in USUAL_KEYS if isinstance(content.get(key), Mapping | torch.nn.Module)]
        held = content[keys[0]] if keys else content
    if isinstance(held, torch.nn.Module):
        if type(held).__module__.startswith("ultralytics."):
            return _ultralytics_source(request)
        module, origin = held.float(), "a pickled module"
    elif not (isinstance(held, Mapping) and held and all(map(torch.is_tensor, held.values()))):
        raise InputError(request.checkpoint, "not a checkpoint: it holds neither a network nor its weights")
    elif request.factory:
        module, origin = _build_with_factory(request, held), f"a state dict for {request.factory}"
    elif is_retinanet(held):
        module, origin = retinanet_from_weights(request, held), ""
    else:
        raise InputError(
            request.checkpoint, "holds only weights: name what builds the network, --factory MODULE:NAME"
        )
    if is_retinanet(module.state_dict()):
        return retinanet_source(module, content if isinstance(content, Mapping) else {}, request)
    return module_source(module, Metadata(origin, names=class_names(getattr(module, "names", ()))), request)


def _build_with_factory(request: ExportRequest, weights: Mapping[str, torch.Tensor]) -> torch.nn.Module:
    where, _, name = (request.factory or "").rpartition(":")
    if not where:
        raise InputError(request.checkpoint, "--factory takes MODULE:NAME or FILE.py:NAME")
    with blamed_on(request.checkpoint, f"--factory {request.factory} failed"):
        names = runpy.run_path(where) if where.endswith(".py") else vars(importlib.import_module(where))
        module: torch.nn.Module = names[name]()
        wanted = module.state_dict().keys()
    for wrapper in "module.", "_orig_mod.", "model.":  # DataParallel, torch.compile and Lightning
        if not wanted & weights.keys():
            weights = {key.removeprefix(wrapper): value for key, value in weights.items()}
    with blamed_on(request.checkpoint, f"its weights do not fit {request.factory}"):
        module.load_state_dict(weights)
    return module


@contextmanager
def _working_folder_importable(request: ExportRequest) -> Iterator[None]:
    """Lets the user's own modules be imported from the working folder, if they have asked for their code to
    run.
    """
    added = [str(Path.cwd())] if request.trust or request.factory else []
    sys.path.extend(added)
    try:
        yield
    finally:
        for folder in added:
            sys.path.remove(folder)


@contextmanager
def _ultralytics_offline() -> Iterator[None]:
    added = {name: value for name, value in ULTRALYTICS_SETTINGS.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _ultralytics_source(request: ExportRequest) -> ForeignNetwork:
    """Exports an Ultralytics .pt file through the user's own copy of that package."""
    path = request.checkpoint
    with (
        tempfile.TemporaryDirectory() as scratch,
        _ultralytics_offline(),
        blamed_on(path, "Ultralytics cannot export it"),
    ):
        # It writes beside the file that it is given.
        model = importlib.import_module("ultralytics").YOLO(shutil.copy(path, Path(scratch, "model.pt")))
        size = {"imgsz": request.size[::-1]} if request.size else {}
        written = model.export(format="onnx", dynamic=True, simplify=False, opset=OPSET, device="cpu", **size)
        try:
            source = read_onnx(Path(written))
        except InputError as error:
            raise InputError(path, error.cause) from error
        if getattr(model.model, "end2end", False) != (end_to_end := source.metadata.layout == "yolo26"):
            model.model.end2end = end_to_end  # a network with two heads is compared on the one exported
    metadata = replace(source.metadata, origin="Ultralytics")
    return ForeignNetwork(source.model, in_torch(model.model.float()), metadata)


def _own_detector(checkpoint: dict[str, Any], images: Path | None) -> Network:
    """A checkpoint of `treescout train detector`, ready to export."""
    settings = Settings(**checkpoint["settings"])
    module, tiling = exportable_network(checkpoint), saved_tiling(checkpoint)
    axes = {0: "batch", 1: "rows", 2: "columns"}
    graph = to_onnx(module, checkpoint["samples"][:1], axes, ["xyxy", "score", "class_scores"])
    spec = DetectorSpec(
        variants=UNWRITTEN,
        labels=[label_for(name) for name in checkpoint["class_names"]],
        size_multiple_px=tiling.multiple_px,
        pad_value=tiling.pad_value,
        gsd_m=settings.gsd_m if settings.view == "aerial" else None,
        frame_px=settings.frame_px if settings.view == "street" else None,
        threshold=checkpoint["figures"]["threshold"],
        nms_iou=tiling.nms_iou,
    )
    source = in_torch(module)
    samples = read_samples(images, spec, source, graph) if images else list(checkpoint["samples"].numpy())
    card = partial(detector_card, checkpoint, *describe_network(checkpoint))
    return Network(settings.view, spec, graph, source, samples, card)


def _own_health(checkpoint: dict[str, Any], images: Path | None) -> Network:
    """A checkpoint of `treescout train health`, ready to export."""
    branch = load_branch(checkpoint)
    graph = to_onnx(branch, checkpoint["samples"][:1], {0: "batch"}, ["embedding"])
    labels = [Label.model_validate(label) for label in checkpoint["labels"]]
    references = map(as_written, checkpoint["references"].numpy())
    spec = HealthSpec(
        variants=UNWRITTEN,
        labels=labels,
        crop_px=branch.crop_px,
        crown_share=checkpoint.get("crown_share", 1),
        temperature=round(checkpoint["temperature"], DECIMALS),
        references={label.name: rows for label, rows in zip(labels, references, strict=True)},
    )
    crops = (
        read_sample_crops(images, spec, CALIBRATION_CROPS) if images else list(checkpoint["samples"].numpy())
    )
    card = partial(health_card, checkpoint, branch.architecture.description, branch.architecture.weights)
    rehearsal = checkpoint["rehearsal"].numpy() if "rehearsal" in checkpoint else None
    return Network(checkpoint["view"], spec, graph, in_torch(branch), crops, card, rehearsal=rehearsal)
