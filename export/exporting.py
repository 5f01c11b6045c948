"""A checkpoint in, a proven model folder out."""

from collections.abc import Callable
from pathlib import Path

from edge.inference import providers
from edge.inference.model_folder import Manifest, Model
from export.ahead import build_engines
from export.folder import add_part, check_room, part_of
from export.reading import read_network
from export.report import CARD_SECTION, parity_table
from export.request import Request
from export.variants import make_variants


def export(request: Request, say: Callable[[str], None] = lambda step: None) -> str:
    """Gives the table of the comparison. `say` is told each step as it starts."""
    if request.tensorrt:
        providers.require_provider("tensorrt")
    say(f"Reading {request.checkpoint}")
    network = read_network(request)
    part = part_of(network.spec)
    check_room(request.out, part, network.view)
    made = make_variants(network, request, say)
    table = "\n\n".join(filter(None, [parity_table(made.outcomes, made.spec), network.note]))
    card = network.card(made.spec) + CARD_SECTION.format(samples=len(network.samples) or "drawn", table=table)
    built: list[str] = []

    def build(staged: Path) -> None:
        if request.tensorrt:
            alone = Manifest.model_validate({"view": network.view, part: made.spec})
            built.extend(build_engines(Model(request.out.name, staged, alone)))

    add_part(request.out, network.view, made.spec, made.files, card, build)
    return "\n".join([table, *built])
