"""The peers' side of benchmarks/peers.py, run in their own environment. Prints the seconds that a job took.

Only the work is timed: not imports, loading a model, or its first call. The networks are untrained, so they
find no boxes to merge or store, which favours them.
"""

import os
import sys
import time
from pathlib import Path

os.environ.update(
    YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", CI="true"
)  # no telemetry

import cv2
import numpy as np
import torch
import ultralytics
from ultralytics import YOLO

SIZE = 384, 640
MODELS = {"onnx": "yolo26n.onnx", "openvino": "yolo26n_int8_openvino_model"}
DEEPFOREST_GSD_M, DEEPFOREST_PATCH_PX, DEEPFOREST_STEP_PX = 0.1, 400, 380
TIMED_PATCHES = 6  # each costs the same, and all would take an hour
CLOCK = time.process_time if os.environ["PEER_CLOCK"] == "processor" else time.perf_counter
ultralytics.utils.SETTINGS["sync"] = False


def timed(work) -> float:
    started = CLOCK()
    work()
    return CLOCK() - started


def export(data: str) -> float:
    YOLO("yolo26n.yaml").save("yolo26n.pt")
    YOLO("yolo26n.pt").export(format="onnx", imgsz=SIZE)
    return timed(lambda: YOLO("yolo26n.pt").export(format="openvino", imgsz=SIZE, int8=True, data=data))


def video(path: str, runtime: str, stride: str) -> float:
    model = YOLO(MODELS[runtime], task="detect")
    model(np.zeros((1080, 1920, 3), np.uint8), imgsz=SIZE)
    return timed(lambda: sum(1 for _ in model(path, stream=True, imgsz=SIZE, vid_stride=int(stride))))


def sahi(scale: str, *paths: str) -> float:
    """With the slices of its `predict` command."""
    from PIL import Image
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    Image.MAX_IMAGE_PIXELS = None
    model = AutoDetectionModel.from_pretrained("ultralytics", model_path="yolo26n.pt", device="cpu")
    model.perform_inference(np.zeros((512, 512, 3), np.uint8))

    def work() -> None:
        for path in paths:
            image = path if float(scale) == 1 else read(path, float(scale))
            get_sliced_prediction(image, model, slice_height=512, slice_width=512, verbose=0)

    return timed(work)


def deepforest(gsd_m: str, *paths: str) -> float:
    """Its network, torchvision's RetinaNet, on its default patches."""
    from torchvision.models.detection import retinanet_resnet50_fpn

    network, shapes = retinanet_resnet50_fpn(weights=None, weights_backbone=None, num_classes=1).eval(), []
    reading_s = timed(
        lambda: shapes.extend(read(each, float(gsd_m) / DEEPFOREST_GSD_M).shape[:2] for each in paths)
    )
    patches = np.ceil((np.array(shapes) - DEEPFOREST_PATCH_PX) / DEEPFOREST_STEP_PX + 1).prod(1).sum()
    patch = [torch.rand(3, DEEPFOREST_PATCH_PX, DEEPFOREST_PATCH_PX)]
    with torch.inference_mode():
        network(patch)
        return reading_s + patches * min(timed(lambda: network(patch)) for _ in range(TIMED_PATCHES))


def train(data: str, wanted: str, most_s: str) -> float:
    """Processor seconds of training, without validation, until AP50 is reached. Negative if it is not."""
    model, spent, best = YOLO("yolo26n.yaml"), [0.0], [0.0]

    def ended(trainer) -> None:
        best[0] = max(best[0], trainer.metrics["metrics/mAP50(B)"])
        trainer.stop |= best[0] >= float(wanted) or spent[0] > float(most_s)

    model.add_callback("on_train_epoch_start", lambda _: spent.append(time.process_time()))
    model.add_callback(
        "on_train_epoch_end", lambda _: spent.append(spent.pop(0) - spent.pop() + time.process_time())
    )
    model.add_callback("on_fit_epoch_end", ended)
    model.train(
        data=data,
        imgsz=320,
        batch=8,
        nbs=8,
        workers=0,
        cache=True,
        plots=False,
        amp=False,
        project=Path.cwd(),
    )
    print(f"The peer's best AP50 was {best[0]:.2f}", file=sys.stderr)
    return spent[0] if best[0] >= float(wanted) else -spent[0]


def read(path: str, scale: float) -> np.ndarray:
    return cv2.resize(cv2.imread(path), None, fx=scale, fy=scale)[..., ::-1].copy()


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
