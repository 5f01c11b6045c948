"""The bark-beetle paper's two rules, which grade a spruce from the symptoms scored in the field."""

import re
from dataclasses import replace

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.telemetry.table import Block
from office.layers import Headings
from training.labels.options import Rule, Scale
from training.labels.scene import Texts
from training.names import plain

SYMPTOMS: Headings = {
    "colour": ("crown colour", "crown color", "colour", "color", "discoloration", "discolouration"),
    "defoliation": ("defoliation",),
    "resin": ("resin flow", "resin"),
    "bark": ("bark damage", "bark condition", "bark"),
}
# Table 1 of the paper. Both of its columns lie on one range.
SCORES = {
    "colour": (0, 1, 2, 2.5, 3, 4, 5),
    "defoliation": (0, 1, 2, 3, 4),
    "resin": (0, 1, 2),
    "bark": (0, 1, 2),
}
# What Ruokolahti's field scores 1, 2, 3... are on that range.
FROM_ONE = {"colour": (0, 2.5, 4, 5), "defoliation": (0, 2, 3, 4), "resin": (0, 1, 2), "bark": (0, 1, 2)}
COLOUR_WORDS = {"green": 0, "fadedgreen": 1, "yellowish": 2, "yellow": 3, "grey": 5, "gray": 5}
COLOUR_WORDS |= dict.fromkeys(("reddish", "red", "brown", "reddish/brown", "reddishbrown"), 4)
SPRUCE = re.compile(r"spruce|picea|p\.abies|kuusi|fichte|^gran$")  # in a species' plain name
FADED_GREEN, REDDISH, GREY = 1, 4, 5
SCORE = re.compile(r"([0-4]([.,]0+)?)?")  # of any symptom but colour, on either scale
CROWN_WEIGHT, HEALTHY_INDEX = 1.5, 2


def grades(table: Block, rule: Rule, scale: Scale | None) -> Texts:
    """The paper's "infested" is `damaged`. A tree with no colour scored gets an empty name."""
    for name in SYMPTOMS if rule == "b" else ["colour"]:
        if name not in table.columns:
            raise InputError(table.path, f"rule {rule.upper()} needs a column for {SYMPTOMS[name][0]}")
    scores = _scores(_without_other_scales(table) if rule == "a" else table, scale)
    colour = scores["colour"]
    dead, healthy = colour == GREY, colour <= FADED_GREEN
    if rule == "b":
        index = CROWN_WEIGHT * (colour + scores["defoliation"]) + scores["resin"] + scores["bark"]
        dead, healthy = colour >= REDDISH, index <= HEALTHY_INDEX
        for row in np.flatnonzero(np.isnan(index) & (colour < REDDISH))[:1]:
            missing = next(name for name, values in scores.items() if np.isnan(values[row]))
            raise table.fault(row, f"rule B needs a score for {SYMPTOMS[missing][0]}")
    return np.select([np.isnan(colour), dead, healthy], ["", "dead", "healthy"], "damaged").astype(object)


def _without_other_scales(table: Block) -> Block:
    """Rule A uses the other symptoms only to tell the scale, so they may be words or percentages."""
    worded = all(plain(text) in COLOUR_WORDS for text in table.texts("colour") if text)
    unused = {name for name in SYMPTOMS if worded or not all(map(SCORE.fullmatch, table.texts(name)))}
    return replace(table, columns={k: v for k, v in table.columns.items() if k not in unused - {"colour"}})


def _scores(table: Block, scale: Scale | None) -> dict[str, Floats]:
    """On the range of Table 1."""
    worded = np.array([COLOUR_WORDS.get(plain(text), np.nan) for text in table.texts("colour")], float)
    column, rows = table.columns["colour"], list(table.rows)
    for row in np.flatnonzero(np.isfinite(worded)).tolist():
        rows[row] = [*rows[row][:column], "", *rows[row][column + 1 :]]
    scores = {name: replace(table, rows=rows).numbers(name) for name in SYMPTOMS}

    def among(name: str, allowed: object) -> Floats:
        return np.isin(scores[name], allowed) | np.isnan(scores[name])  # type: ignore[arg-type]

    counted = {name: range(1, len(steps) + 1) for name, steps in FROM_ONE.items()}
    on_table, from_one = (
        all(among(name, kind[name]).all() for name in SYMPTOMS) for kind in (SCORES, counted)
    )
    if on_table and from_one and not scale and any(np.isfinite(each).any() for each in scores.values()):
        raise InputError(
            table.path, "its scores could start at 0 or at 1: give --scale paloheina or ruokolahti"
        )
    if from_one and scale != "paloheina":
        for name, steps in FROM_ONE.items():
            scores[name] = np.interp(scores[name], counted[name], steps)
    for name, allowed in SCORES.items():
        if scale == "ruokolahti":
            allowed = FROM_ONE[name]
        for row in np.flatnonzero(~among(name, allowed))[:1]:
            choices = ", ".join(map(str, allowed))
            raise table.fault(
                row, f"{name} {table.texts(name)[row]!r} should be one of {choices}: see --scale"
            )
    return scores | {"colour": np.where(np.isnan(worded), scores["colour"], worded)}
