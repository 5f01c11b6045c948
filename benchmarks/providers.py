"""Runs each file of a model folder on each provider, and prints its parity and speed as Markdown.

python benchmarks/providers.py MODEL IMAGES

Parity is against the FP32 file on the CPU. IMAGES are already at the model's scale.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click
import cv2
import numpy as np

from edge.errors import TreeScoutError
from edge.inference.detector import Detector
from edge.inference.model_folder import find_model
from edge.inference.providers import RUNTIME_VERSION, Processor, find_gpu
from export.parity import compare, run_trial

FRAME_SIZE, MOSAIC_SIZE = (640, 384), (2304, 2304)
TIMED_RUNS = 7


def milliseconds(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(TIMED_RUNS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


@click.command()
@click.argument("model")
@click.argument("images", type=click.Path(exists=True, path_type=Path))
def main(model: str, images: Path) -> None:
    found = find_model(model)
    samples = [cv2.imread(path) for path in sorted(images.iterdir())]
    frame, mosaic = (np.tile(samples[0], (20, 20, 1))[:h, :w].copy() for w, h in (FRAME_SIZE, MOSAIC_SIZE))
    automatic = Detector(found)
    spec, source = automatic.spec, None
    print(f"ONNX Runtime {RUNTIME_VERSION}, {find_gpu()}. auto: {automatic.session.description}\n")
    print(
        "| Provider | File | Trees | Lost | Gained | Shift px | Frame ms | Four tiles ms |\n"
        + "|---" * 8
        + "|"
    )
    for provider in get_args(Processor):
        for precision, variant in spec.variants.items():
            alone = {"detector": spec.model_copy(update={"variants": {precision: variant}})}
            try:
                detector = Detector(
                    replace(found, manifest=found.manifest.model_copy(update=alone)), provider
                )
                trial = run_trial(detector.session.run, spec, samples)
            except TreeScoutError as error:
                print(f"| {provider} | {precision} | {error} |")
                continue
            parity = compare(source := source or trial, trial, spec)
            times = " | ".join(f"{milliseconds(partial(detector, each)):.1f}" for each in (frame, mosaic))
            counts = f"{parity.trees} | {parity.lost} | {parity.gained} | {parity.shift_px}"
            print(f"| {provider} | {precision} | {counts} | {times} |", flush=True)


if __name__ == "__main__":
    main()
