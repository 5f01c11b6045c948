import math
import random
import re

import numpy as np

from edge.telemetry.digits import numbers_at


def read(texts):
    lengths = np.array([len(text) for text in texts], int)
    return numbers_at(
        np.frombuffer("".join(texts).encode() + b"7", np.uint8), lengths.cumsum() - lengths, lengths
    )


def test_any_text_is_its_float_or_unknown():
    rng = random.Random(0)
    texts = ["".join(rng.choices("0123456789" * 3 + "..,-+e ", k=rng.randrange(15))) for _ in range(5000)]
    plain = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)")
    expected = [float(text.replace(",", ".")) if plain.fullmatch(text) else math.nan for text in texts]
    np.testing.assert_array_equal(read(texts), expected)


def test_spare_decimals_are_dropped_but_no_whole_digits():
    np.testing.assert_array_equal(read(["0.5" + "0" * 40, "1" * 40]), [0.5, math.nan])
