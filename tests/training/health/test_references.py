import numpy as np
import pytest

from edge.inference.health import class_distances, class_probabilities
from training.health.references import example_references, fit_references, fit_temperature


def on_circle(angles):
    return np.c_[np.cos(angles), np.sin(angles)].astype(np.float32)


def test_references_move_until_they_separate_the_classes():
    angles = np.linspace(0, 3, 300)
    embeddings, truth = on_circle(angles), (angles > 0.5).astype(int)
    candidates = np.eye(2, dtype=bool)[truth]
    start = example_references(embeddings, candidates, np.random.default_rng(0))
    references = fit_references(embeddings, candidates, np.ones(300), start, 0.1)
    assert np.linalg.norm(references, axis=2) == pytest.approx(1, abs=1e-5)
    assert (class_probabilities(embeddings, references, 1).argmax(axis=1) == truth).mean() > 0.97


def test_a_class_with_no_examples_stays_where_it_is():
    start = [on_circle([0.0]), on_circle([1.0]), on_circle([0.5, 2.0])]
    references = fit_references(on_circle([0.3, 0.7]), np.eye(3, dtype=bool)[:2], np.ones(2), start, 1)
    assert references[2] == pytest.approx(start[2])
    assert references[0] != pytest.approx(start[0], abs=0.01)


def test_the_temperature_makes_confidence_equal_the_share_that_is_right():
    references, embeddings = [on_circle([0]), on_circle([np.pi / 2])], on_circle(np.zeros(10))
    candidates = np.eye(2, dtype=bool)[[0] * 9 + [1]]
    temperature = fit_temperature(class_distances(embeddings, references), candidates)
    assert class_probabilities(embeddings, references, temperature)[0, 0] == pytest.approx(0.9, abs=0.001)
