"""Runs TreeScout and the alternatives on the same inputs, and prints the ratios as Markdown. Not for Windows.

python benchmarks/peers.py SHARED WORK [--processor] [PART...]

The inputs and the peers' own environment (6 GB) are made in WORK the first time. TreeScout's time is its
whole job, from starting the command to its exit; a peer's is its detection alone.
"""

import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
import click
import cv2
import numpy as np
from peer_inputs import CODINGS, MOSAIC_GSD_M, PHOTO_GSD_M, Inputs
from scenes import SHARED, Took, check_target, exit_if_missed, print_header, print_row, score, timed_command

from edge.inference.detector import Detector
from edge.inference.model_folder import find_model
from edge.inference.providers import onnxruntime

PEERS = ["ultralytics", "sahi", "onnx", "onnxslim", "onnxruntime", "openvino", "nncf"]
OUR_GSD_M = 0.12
MOSAIC_SIDE_PX, GIGAPIXEL_SIDE_PX = 10_240, 32_256
WANTED_AP50, PEER_PATIENCE = 0.7, 8  # the peer gets this many times our processor time


@dataclass(frozen=True)
class TimedInputs(Inputs):
    processor: bool
    """Both sides are timed by the processor, and not by the clock."""

    def seconds(self, took: Took) -> float:
        return took.processor_s if self.processor else took.clock_s


def peer(inputs: TimedInputs, job: str, *arguments: object) -> float:
    folder = inputs.work / "peers"
    python, jobs = folder / "bin/python", Path(__file__).resolve().with_name("peer_jobs.py")
    settings = {"YOLO_CONFIG_DIR": str(folder), "PEER_CLOCK": "processor" if inputs.processor else "wall"}
    run = partial(subprocess.run, check=True, cwd=folder, env=os.environ | settings)
    if not python.exists():
        venv.create(folder, with_pip=True)
        run([python, "-m", "pip", "install", "--quiet", *PEERS])
    if not (folder / "yolo26n_int8_openvino_model").exists():
        run([python, jobs, "export", inputs.larch() / "data.yaml"], stdout=subprocess.DEVNULL)
    return float(run([python, jobs, job, *map(str, arguments)], stdout=subprocess.PIPE).stdout.split()[-1])


def compare(job: str, ours_s: float, name: str, theirs_s: float, target: float, note: str = "") -> None:
    print_row(
        job, f"{ours_s:.3g} s", name, f"{theirs_s:.3g} s", f"{theirs_s / ours_s:.1f}", target or "", note
    )
    check_target(f"{job}, against {name},", theirs_s / ours_s, least=target)


def survey(
    inputs: TimedInputs,
    source: Path,
    *options: str,
    times: int = 1,
    then: Callable[[Path], str] = lambda _: "",
) -> tuple[Took, str]:
    """The middle one of several runs, and what `then` says of its log."""
    with tempfile.TemporaryDirectory() as scratch:
        logs = [Path(scratch, f"{n}.db") for n in range(times)]
        took = [timed_command("run", source, "--log", log, *options) for log in logs]
        return sorted(took, key=inputs.seconds)[times // 2], then(logs[0])


def flown(inputs: TimedInputs, video: Path, *options: str, times: int = 1) -> tuple[float, str]:
    def f1(log: Path) -> str:
        return f"F1 {score(inputs.shared, video.with_name('truth.csv'), log, 2)['f1']:.3f}"

    took, accuracy = survey(inputs, video, *options, times=times, then=f1)
    with av.open(video) as container:
        speed = container.duration / av.time_base / inputs.seconds(took)
    return inputs.seconds(took), f"{accuracy}, {speed:.1f} times real time, {took.megabytes:.0f} MB"


def default(inputs: TimedInputs) -> None:
    ours_s, note = flown(inputs, inputs.flight(), times=5)
    for runtime in "onnx", "openvino":
        theirs_s = peer(inputs, "video", inputs.flight(), runtime, 30)
        compare("1080p flight, one frame in 30", ours_s, f"YOLO26n, {runtime}", theirs_s, 2, note)


def every_frame(inputs: TimedInputs) -> None:
    ours_s, note = flown(inputs, inputs.flight(), "--every-frame")
    for runtime, target in ("onnx", 2), ("openvino", 1):
        theirs_s = peer(inputs, "video", inputs.flight(), runtime, 1)
        compare("1080p flight, every frame", ours_s, f"YOLO26n, {runtime}", theirs_s, target, note)


def recoded(coding: str, inputs: TimedInputs) -> None:
    ours_s, note = flown(inputs, inputs.flight(coding))
    theirs_s = peer(inputs, "video", inputs.flight(coding), "openvino", 30)
    target = 1 if coding == "long-groups" else 2
    compare(f"Flight as {coding}, one frame in 30", ours_s, "YOLO26n, openvino", theirs_s, target, note)


def street(inputs: TimedInputs) -> None:
    ours_s, note = flown(inputs, inputs.street(), times=3)
    for runtime in "onnx", "openvino":
        theirs_s = peer(inputs, "video", inputs.street(), runtime, 6)
        compare("1080p drive, one frame in 6", ours_s, f"YOLO26n, {runtime}", theirs_s, 2, note)


def detector(inputs: TimedInputs) -> None:
    """Ours from pixels to merged boxes, and the peer's network alone, by turns."""
    peer(inputs, "sahi", 1)
    image = cv2.resize(cv2.imread(min((inputs.tiles / "images").glob("B03*"))), None, fx=0.5, fy=0.5)
    image = np.tile(image, (2, 2, 1))[:384, :640].copy()
    planes = {"images": (image.transpose(2, 0, 1)[None] / 255).astype(np.float32, order="C")}
    for threads in 1, 2:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        theirs = onnxruntime.InferenceSession(
            inputs.work / "peers/yolo26n.onnx", options, ["CPUExecutionProvider"]
        )
        jobs = (
            partial(Detector(find_model("aerial"), "cpu", threads), image),
            partial(theirs.run, None, planes),
        )
        ours_s, theirs_s = np.median([[_fastest(job) for job in jobs] for _ in range(9)], axis=0)
        compare(f"384×640 on {threads} of 2 cores", ours_s, "YOLO26n, onnx", theirs_s, 0)


def photos(inputs: TimedInputs, unscaled: bool = False) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        took = timed_command(
            "detect", inputs.photos(), "--gsd", PHOTO_GSD_M, "--out", Path(scratch, "boxes.csv")
        )
    _against_slicers(
        inputs, "Ten 20 MP photos", took, PHOTO_GSD_M, sorted(inputs.photos().iterdir()), unscaled
    )


def mosaic(inputs: TimedInputs, unscaled: bool = False) -> None:
    path = inputs.mosaic(MOSAIC_SIDE_PX)
    _against_slicers(inputs, "105 MP orthomosaic", survey(inputs, path)[0], MOSAIC_GSD_M, [path], unscaled)


def gigapixel(inputs: TimedInputs) -> None:
    """SAHI holds the whole picture in memory, so this has no peer."""
    took = survey(inputs, inputs.mosaic(GIGAPIXEL_SIDE_PX))[0]
    print_row("1,040 MP orthomosaic", f"{inputs.seconds(took):.3g} s", *[""] * 4, f"{took.megabytes:.0f} MB")


def training(inputs: TimedInputs) -> None:
    """Processor time. Ours is whole commands, each twice as long as the last, of which the last counts."""
    from training.checkpoint import read_checkpoint

    data, steps, reached = inputs.larch(), 25, 0.0
    while reached < WANTED_AP50:
        with tempfile.TemporaryDirectory() as scratch:
            out, steps = Path(scratch, "larch.pt"), 2 * steps
            folders = [data / "train", "--val", data / "val", "--gsd", OUR_GSD_M]
            took = timed_command("train", "detector", *folders, "--steps", steps, "--out", out)
            reached = read_checkpoint(out)["figures"]["average_precision"]
    theirs_s = peer(inputs, "train", data / "data.yaml", WANTED_AP50, PEER_PATIENCE * took.processor_s)
    note = f"AP50 {reached:.2f}" + "; the peer was stopped short of it" * (theirs_s < 0)
    compare(f"Training to AP50 {WANTED_AP50}", took.processor_s, "YOLO26n", abs(theirs_s), 2, note)


def _against_slicers(
    inputs: TimedInputs, job: str, took: Took, gsd_m: float, paths: list[Path], unscaled: bool
) -> None:
    """SAHI takes minutes over pictures that are `unscaled`, so that is a part of its own."""
    scaled = (
        ("SAHI at 12 cm", ("sahi", gsd_m / OUR_GSD_M), 2),
        ("DeepForest's network", ("deepforest", gsd_m), 10),
    )
    for name, arguments, target in [("SAHI", ("sahi", 1), 5)] if unscaled else scaled:
        theirs_s = peer(inputs, *arguments, *paths)
        compare(job, inputs.seconds(took), name, theirs_s, target, f"{took.megabytes:.0f} MB")


def _fastest(job: Callable[[], object]) -> float:
    time.sleep(0.1)  # for the other's threads to stop spinning
    moments = [time.perf_counter(), *((job(), time.perf_counter())[1] for _ in range(6))]
    return float(np.diff(moments).min())


PARTS: dict[str, Callable[[TimedInputs], None]] = {
    **{part.__name__: part for part in (default, every_frame, street, detector)},
    **{coding: partial(recoded, coding) for coding in CODINGS},
    **{part.__name__: part for part in (photos, mosaic, gigapixel, training)},
    **{f"unscaled-{part.__name__}": partial(part, unscaled=True) for part in (photos, mosaic)},
}


@click.command()
@SHARED
@click.argument("work", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--processor", is_flag=True, help="Compare processor time, as on a machine that is shared.")
def main(shared: Path, work: Path, parts: tuple[str, ...], processor: bool) -> None:
    print_header("Job", "TreeScout", "Peer", "Its time", "Ratio", "Target", "TreeScout's result")
    for part in parts or PARTS:
        PARTS[part](TimedInputs(shared.resolve(), work, processor))
        sys.stdout.flush()
    exit_if_missed()


if __name__ == "__main__":
    main()
