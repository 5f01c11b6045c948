"""Sends each kind of file to its reader. Only those of PyTorch need torch."""

from dataclasses import replace

from edge.errors import InputError
from edge.inference.model_folder import DetectorSpec
from export.classes import mapped
from export.foreign_detector import foreign_detector
from export.foreign_health import foreign_health
from export.network import Network
from export.onnx_file import read_onnx
from export.request import Request

# A checkpoint of our own says all of this itself.
FOREIGN_OPTIONS = (
    *("factory", "view", "gsd", "size", "pixels", "layout", "anchors"),
    *("classes", "ignore", "references", "branch"),
)


def read_network(request: Request) -> Network:
    path = request.checkpoint
    if not path.is_file():
        raise InputError(path, "is a folder, not a checkpoint" if path.is_dir() else "no such file")
    if path.suffix.lower() == ".onnx":
        source = read_onnx(path, request.branch, request.trust)
    else:
        from export.torch_file import read_torch_file

        if isinstance(read := read_torch_file(request), Network):
            return _adjusted(read, request)
        source = read
    if request.references:
        return foreign_health(source, request, request.references)
    return foreign_detector(source, request)


def _adjusted(network: Network, request: Request) -> Network:
    if idle := [name for name in FOREIGN_OPTIONS if getattr(request, name)]:
        raise InputError(request.checkpoint, f"is from `treescout train`, and takes no --{idle[0]}")
    changes: dict[str, object] = {"labels": mapped(network.spec.labels, request)}
    if isinstance(network.spec, DetectorSpec):
        given = {"threshold": request.threshold, "nms_iou": request.nms_iou}
        changes |= {name: value for name, value in given.items() if value is not None}
    return replace(network, spec=network.spec.model_copy(update=changes))
