"""One branch of the user's own Siamese net, with references fitted to their example crops."""

from functools import partial
from pathlib import Path

import numpy as np
from onnx import TensorProto

from edge.errors import InputError
from edge.inference.model_folder import HealthSpec
from edge.inference.session import open_graph
from export.foreign_card import foreign_card
from export.network import UNWRITTEN, Network
from export.nodes import Nodes, opset_of
from export.pixels import ASK_PIXELS, input_size, intake_of, wrapped
from export.request import Request
from export.source import Source, blamed_on
from training.health.examples import find_examples, square_crops
from training.pictures import read_picture
from training.teach.lesson import learn
from training.yolo import list_images

MOST_SAMPLES = 256
ASK_BRANCH = "name the part that embeds one crop with --branch"


def foreign_health(source: Source, request: Request, references: Path) -> Network:
    path = request.checkpoint
    if not request.view:
        raise InputError(path, "does not say what it was trained on: give --view aerial or --view street")
    if not request.pixels:
        raise InputError(path, f"does not say {ASK_PIXELS}")
    intake = intake_of(path, source.model)
    size = input_size(source, intake, request)
    if size[0] != size[1]:
        raise InputError(path, f"takes {size[0]}×{size[1]} pixels, and crops of crowns are square")
    with blamed_on(path, f"does not run on a crop of {size[0]} pixels"):
        shapes = [output.shape for output in source.run(intake.noise(size))]
    if not shapes or (length := int(np.prod(shapes[0][1:]))) < 2:
        raise InputError(path, f"gives a distance or a score, not an embedding: {ASK_BRANCH}")
    if set(shapes) != {shapes[0]}:
        raise InputError(path, f"gives outputs of several shapes, {shapes}: {ASK_BRANCH}")

    nodes = Nodes("embedding", opset_of(source.model))
    flat = nodes("Reshape", nodes.input("given", TensorProto.FLOAT, [None] * len(shapes[0])), [-1, length])
    graph, run = wrapped(path, source, request.pixels, size, True, nodes.model({"embedding": (flat, 2)}))
    with blamed_on(path, "ONNX Runtime cannot load it"):
        session = open_graph(graph, "fp32")
    untaught = HealthSpec(variants=UNWRITTEN, labels=[], crop_px=size[0], temperature=1, references={})
    examples = find_examples([references])
    lesson = learn(
        examples, lambda crops: session.run(crops)[0], untaught, request.view, request.grades, request.species
    )
    paths = list_images(request.images or references)
    # Shuffled, or a batch would hold one class.
    chosen = np.random.default_rng(0).permutation(len(paths))[:MOST_SAMPLES]
    crops = list(square_crops((read_picture(paths[n]) for n in chosen), size[0], 1))
    right, tried = (
        sum(getattr(tally, name) for tally in lesson.taught.values()) for name in ("right", "crops")
    )
    note = f"Of the {tried} example crops, {right} are rated right when left out of the fit."
    card = partial(foreign_card, request, source.facts, request.view)
    return Network(request.view, lesson.spec, graph, run, crops, card, note)
