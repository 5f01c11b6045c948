"""Many short stretches of ASCII text, read at once. Python would take a microsecond for each."""

import numpy as np

from edge.arrays import Bytes, Floats, Ints

MOST_CHARACTERS = 17  # a float holds no more digits


def characters_at(data: Bytes, starts: Ints, lengths: Ints) -> Bytes:
    """A column for each stretch, filled up with zeros."""
    places = np.arange(min(lengths.max(initial=1), MOST_CHARACTERS))[:, None]
    characters: Bytes = data.take(starts + places, mode="clip") * (places < lengths)
    return characters


def numbers_at(data: Bytes, starts: Ints, lengths: Ints) -> Floats:
    """Decimal numbers, with a point or a comma. NaN for anything else."""
    characters = characters_at(data, starts, lengths)
    digit = characters - ord("0") < 10
    mark = (characters == ord(".")) | (characters == ord(","))
    stray = ~(digit | mark) & (characters > 0)
    stray[0] &= (characters[0] != ord("-")) & (characters[0] != ord("+"))
    whole, decimals = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.uint8)
    marks = np.zeros(len(starts), np.uint8)
    for character, is_digit, is_mark in zip(characters, digit, mark, strict=True):
        whole = np.where(is_digit, whole * 10 + (character - ord("0")), whole)
        marks += is_mark
        decimals += is_digit & (marks > 0)
    sound = digit.any(0) & ~stray.any(0) & ((marks == 1) | ((marks == 0) & (lengths <= MOST_CHARACTERS)))
    numbers = whole / (10.0 ** np.arange(MOST_CHARACTERS))[decimals]
    return np.where(sound, np.where(characters[0] == ord("-"), -numbers, numbers), np.nan)
