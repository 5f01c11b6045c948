import numpy as np
import pytest

from edge.inference.references import class_probabilities


def on_circle(angles):
    return np.c_[np.cos(angles), np.sin(angles)].astype(np.float32)


def test_references_move_until_they_separate_the_classes(torch):
    from training.health.references import fit_references

    torch.manual_seed(0)
    angles = np.linspace(0, 3, 300)
    truth = (angles > 0.5).astype(int)
    references = fit_references(torch.from_numpy(on_circle(angles)), torch.eye(2, dtype=torch.bool)[truth])
    assert np.linalg.norm(references, axis=2) == pytest.approx(1, abs=1e-5)
    assert (class_probabilities(on_circle(angles), references, 1).argmax(axis=1) == truth).mean() > 0.97


def test_the_temperature_makes_confidence_equal_the_share_that_is_right(torch):
    from training.health.references import fit_temperature

    references, embeddings = [on_circle([0]), on_circle([np.pi / 2])], on_circle(np.zeros(10))
    temperature = fit_temperature(embeddings, np.eye(2, dtype=bool)[[0] * 9 + [1]], references)
    assert class_probabilities(embeddings, references, temperature)[0, 0] == pytest.approx(0.9, abs=0.001)
