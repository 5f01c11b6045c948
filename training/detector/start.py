"""Starts a network from a trained detector: a checkpoint, or a model folder's ONNX file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from edge.errors import InputError
from edge.inference.model_folder import find_model
from training.detector.cells import SIZE_MULTIPLE_PX, heads
from training.detector.saved import build_network, read_detector, saved_networks
from training.detector.settings import NETWORKS, SHAPING, Settings


@dataclass(frozen=True)
class Start:
    network: nn.Module
    class_names: list[str]
    settings: dict[str, Any]
    """Those that fine-tuning takes over, unless it is told otherwise."""
    folded: bool
    """Export has folded each batch normalisation into its convolution."""


def read_start(name: str) -> Start:
    """`name` is a bundled model, a model folder or a checkpoint."""
    if Path(name).is_file():
        checkpoint = read_detector(Path(name))
        network, *others = saved_networks(checkpoint)
        if others:
            raise InputError(Path(name), "holds an ensemble: start from one of its members")
        settings = Settings(**checkpoint["settings"])
        inherited = {key: getattr(settings, key) for key in SHAPING}
        return Start(network, checkpoint["class_names"], inherited, folded=False)

    model = find_model(name)
    spec = model.manifest.detector
    if spec is None or "fp32" not in spec.variants:
        raise InputError(model.folder, "holds no FP32 detector to start from")
    path = model.folder / spec.variants["fp32"].file
    layers = _convolutions(path)
    for kind in NETWORKS[:-1]:
        network = build_network(kind, len(spec.labels))
        if _take_folded(network, layers):
            scale = {"gsd_m": spec.gsd_m} if spec.gsd_m else {"frame_px": spec.frame_px}
            inherited = {"network": kind, "view": model.manifest.view, **scale}
            return Start(network, [label.name for label in spec.labels], inherited, folded=True)
    raise InputError(path, "not a single network from `treescout train`, so it cannot be fine-tuned")


@torch.no_grad()
def start_from(start: Start, network: nn.Module, class_names: Sequence[str], samples: Tensor) -> None:
    """Classes keep their weights by name; new ones start level. `samples` are crops of the new data."""
    if start.folded:
        _unfold(start.network, samples)
    for old, new in zip(heads(start.network), heads(network), strict=True):
        rows = [(0, 0)] + [
            (1 + number, 1 + start.class_names.index(name))
            for number, name in enumerate(class_names)
            if name in start.class_names
        ]
        for part in "weight", "bias":
            for to, source in rows:
                new.logits.get_parameter(part)[to] = old.logits.get_parameter(part)[source]
    weights = {key: value for key, value in start.network.state_dict().items() if "logits." not in key}
    network.load_state_dict(weights, strict=False)


def _convolutions(path: Path) -> list[list[Tensor]]:
    """The weight and bias of each, in the order of `_walk`."""
    try:
        graph = onnx.load(path).graph
    except Exception as error:  # protobuf's own kinds, which differ between its builds
        raise InputError(path, "not a readable ONNX file") from error
    values = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    # Equal tensors are stored once.
    for name, node in makers.items():
        if node.op_type == "Identity" and node.input[0] in values:
            values[name] = values[node.input[0]]
    names = _walk(
        [each.name for each in graph.output], lambda name: makers[name].input if name in makers else []
    )
    nodes = [makers[name] for name in names if name in makers and makers[name].op_type == "Conv"]
    return [[values[name] for name in node.input if name in values] for node in nodes]


def _walk(outputs: Sequence[Any], inputs_of: Callable[[Any], Sequence[Any]]) -> list[Any]:
    """Depth first from the outputs. Export renames and reorders layers, but this order stays."""
    seen, waiting = {}, list(outputs)[::-1]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen[node] = True
            waiting += list(inputs_of(node))[::-1]
    return list(seen)


def _take_folded(network: nn.Module, layers: list[list[Tensor]]) -> bool:
    """Whether they fit. If so the network, in evaluation mode, now gives what the file does."""
    # Each convolution with what holds its bias: itself, or the normalisation that follows it.
    modules: list[Any] = [*network.modules(), None]
    pairs: dict[Any, Any] = {
        layer.weight: following if layer.bias is None else layer
        for layer, following in pairwise(modules)
        if isinstance(layer, nn.Conv2d)
    }
    if len(pairs) != len(layers):
        return False

    def inputs_of(step: Any) -> list[Any]:
        return [each for each, _ in step.next_functions if each]

    cells = network.eval()(torch.zeros(1, SIZE_MULTIPLE_PX, SIZE_MULTIPLE_PX, 3))
    steps = _walk([cells.xyxy.grad_fn, cells.tree_logits.grad_fn], inputs_of)
    used: Iterator[Any] = (getattr(each, "variable", None) for step in steps for each in inputs_of(step))
    for weight, tensors in zip([each for each in used if each in pairs], layers, strict=True):
        if len(tensors) != 2 or tensors[0].shape != weight.shape:
            return False
        weight.data, pairs[weight].bias.data = tensors[0].clone(), tensors[1].clone()
        if isinstance(norm := pairs[weight], nn.BatchNorm2d):
            norm.get_buffer("running_var").fill_(1 - norm.eps)
    return True


def _unfold(network: nn.Module, samples: Tensor) -> None:
    """Training normalises by each batch's statistics: each layer gets the scale and shift that undo that."""

    def settle(norm: Any, inputs: tuple[Tensor, ...]) -> None:
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)
        norm.weight.copy_((variance + norm.eps).sqrt())
        norm.bias.add_(mean)

    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(settle) for norm in norms]
    network.eval()(samples)
    for hook in hooks:
        hook.remove()
