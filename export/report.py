"""The result of an export as a table, for the terminal and the model card."""

from collections.abc import Sequence

from edge.inference.model_folder import DetectorSpec, HealthSpec
from export.variants import Outcome

DETECTOR_COLUMNS = ("File", "Trees", "Lost", "Gained", "Grades changed", "Box shift", "Speed-up", "Result")
HEALTH_COLUMNS = ("File", "Trees", "Grades changed", "Speed-up", "Result")
CARD_SECTION = """
## Export

Each ONNX file against its source, on {samples} samples. Speed-ups are for one thread of the CPU that exported
it, which only imitates the FP16 and TensorRT files.

{table}
"""


def parity_table(outcomes: Sequence[Outcome], spec: DetectorSpec | HealthSpec) -> str:
    """Markdown that lines up as plain text too."""
    columns = DETECTOR_COLUMNS if isinstance(spec, DetectorSpec) else HEALTH_COLUMNS
    rows = [list(columns), *([_cells(outcome).get(name, "") for name in columns] for outcome in outcomes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [" | ".join(map(str.ljust, row, widths)) for row in rows]
    table = "\n".join(f"| {line} |" for line in lines)
    faults = "".join(f"\n\nLeft out, {each.precision}: {each.fault}." for each in outcomes if each.fault)
    return table + faults


def _cells(outcome: Outcome) -> dict[str, str]:
    cells = {"File": outcome.precision, "Result": "left out" if outcome.fault else "passed"}
    if parity := outcome.parity:
        counts = {"Trees": parity.trees, "Lost": parity.lost, "Gained": parity.gained}
        cells |= {name: f"{count:,}" for name, count in {**counts, "Grades changed": parity.regraded}.items()}
        cells |= {"Box shift": f"{parity.shift_px:.2f} px ({parity.shift_share:.1%})"}
        cells |= {"Speed-up": f"{parity.speed_up:.1f}×"}
    return cells
