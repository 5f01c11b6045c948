"""How a pose's errors behave from frame to frame, which is what ties an adjustment to the logged poses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Floats

ROUGHEST = 6.0  # times the usual: a heading from a slow, noisy track, or a camera in the hand
GLITCH_SIGMAS, MOST_GLITCHES = 4.5, 3  # in one window
USUAL_ROUGHNESS = 0.75  # what an adjustment shows of errors that are as assumed, since it also smooths them


@dataclass(frozen=True)
class Wander:
    """An error that is part slow drift and part fresh in every frame, as standard deviations."""

    drift: float
    memory_s: float
    jitter: float

    def covariance(self, clock_s: Floats) -> Floats:
        together = np.exp(-abs(clock_s[:, None] - clock_s) / self.memory_s)
        covariance: Floats = self.drift**2 * together + self.jitter**2 * np.eye(len(clock_s))
        return covariance

    def measured(self, errors: Floats, clock_s: Floats, usual: "Wander") -> "Wander":
        """Moved towards the roughness of these errors, one a frame, but never below the usual."""
        kept = np.exp(-np.diff(clock_s) / self.memory_s)
        moved = kept < 1
        if moved.sum() < 4:
            return self
        steps2 = (errors[1:] - kept * errors[:-1]) ** 2 / (self.drift**2 * (1 - kept**2) + 2 * self.jitter**2)
        factor = self.drift / usual.drift * np.sqrt(np.minimum(steps2[moved], 9).mean()) / USUAL_ROUGHNESS
        factor = float(np.clip(np.sqrt(factor * self.drift / usual.drift), 1, ROUGHEST))
        return replace(usual, drift=factor * usual.drift, jitter=factor * usual.jitter)


def pose_information(wanders: Sequence[Wander], clock_s: Floats, errors: Floats) -> Floats:
    """How unlikely each pattern of errors is, frame by frame and within a frame axis by axis.

    A frame whose present `errors` its neighbours' cannot explain is a glitch, and is barely tied down.
    """
    covariance = np.array([wander.covariance(clock_s) for wander in wanders])
    inverse, frame = np.linalg.inv(covariance), np.arange(len(clock_s))
    for _ in range(MOST_GLITCHES):
        sureness = inverse[:, frame, frame]
        unexplained = (inverse @ errors.T[..., None])[..., 0] / sureness
        surprise = unexplained**2 * sureness
        worst = surprise.max(0).argmax()
        if surprise[:, worst].max() < GLITCH_SIGMAS**2:
            break
        covariance[:, worst, worst] += (10 * unexplained[:, worst]) ** 2
        inverse = np.linalg.inv(covariance)
    information = np.zeros((len(clock_s) * len(wanders),) * 2)
    for axis, block in enumerate(inverse):
        information[axis :: len(wanders), axis :: len(wanders)] = block
    return information
