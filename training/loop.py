"""One optimiser, schedule and running average of the weights, for any network."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from edge.errors import TreeScoutError

WEIGHT_DECAY = 0.05
# The rate climbs over the first share of the steps, holds, and falls to nothing over the last.
WARM_UP_SHARE = 0.03
COOL_DOWN_SHARE = 0.6
# Stops one odd batch from undoing the pretrained weights.
LARGEST_GRADIENT_NORM = 10.0
# The average looks back over about this share of the steps taken so far.
AVERAGE_SHARE = 0.04


class Learner:
    """Trains `network`. `average` is the smoother copy to evaluate and keep."""

    def __init__(self, network: nn.Module, learning_rate: float, steps: int) -> None:
        self.network = network.train()
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.step = 0
        self._steps = steps
        self._learning_rate = learning_rate
        groups: list[dict[str, Any]] = [
            {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": WEIGHT_DECAY},
            {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimiser = torch.optim.AdamW(groups, learning_rate, foreach=True)

    def learn(self, loss: Tensor) -> None:
        if not loss.isfinite():
            raise TreeScoutError(f"training diverged at step {self.step}: lower --learning-rate")
        warm = (self.step + 1) / self._steps / WARM_UP_SHARE
        cool = (1 - self.step / self._steps) / COOL_DOWN_SHARE
        for group in self._optimiser.param_groups:
            group["lr"] = self._learning_rate * min(warm, 1, cool)
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self.network.parameters(), LARGEST_GRADIENT_NORM)
        self._optimiser.step()
        self.step += 1

        pull = min(1.0, 1 / (AVERAGE_SHARE * self.step))
        latest = self.network.state_dict()
        for name, value in self.average.state_dict().items():
            if value.is_floating_point():
                value.lerp_(latest[name], pull)

    def state(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "network": self.network.state_dict(),
            "average": self.average.state_dict(),
            "optimiser": self._optimiser.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.network.load_state_dict(state["network"])
        self.average.load_state_dict(state["average"])
        self._optimiser.load_state_dict(state["optimiser"])
