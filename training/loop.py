"""The training loop of any network: one optimiser, schedule and running average of the weights."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from edge.errors import TreeScoutError

WEIGHT_DECAY = 0.05
SGD_MOMENTUM = 0.9
# The rate climbs over the first share of the run, then falls to nothing along a cosine.
WARM_UP_SHARE = 0.04
# Stops one odd batch from undoing the pretrained weights.
LARGEST_GRADIENT_NORM = 10.0
# The average looks back over about this share of the steps taken so far.
AVERAGE_SHARE = 0.04
# Reading a loss makes the processor wait for the GPU, so it is done only this often.
STEPS_BETWEEN_READINGS = 20

Readings = Sequence[tuple[int, float]]
"""Steps, and a value at each."""


class DivergedError(TreeScoutError):
    """The loss is no longer a number."""


def choose_device(name: str = "auto") -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise TreeScoutError("--device cuda: torch finds no CUDA GPU")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def fast_precision(device: torch.device) -> torch.autocast:
    """A context for a forward pass: bfloat16 on a processor that has it, and otherwise no change."""
    if device.type == "cuda":
        able = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        able = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=able)


class Learner:
    """Trains `network`, which is already on its device. `average` is the smoother copy to keep.

    The run ends after `steps`, or after `seconds` if that is sooner, and the schedule fits whichever it is.
    `rate_factor` scales the learning rate of a parameter, given its name.
    """

    def __init__(
        self,
        network: nn.Module,
        learning_rate: float,
        steps: int,
        *,
        seconds: float | None = None,
        optimiser: Literal["adamw", "sgd"] = "adamw",
        weight_decay: float = WEIGHT_DECAY,
        rate_factor: Callable[[str], float] = lambda name: 1.0,
    ) -> None:
        self.network = network.train()
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.step = 0
        self.losses: list[tuple[int, float]] = []
        """The step of each reading, and the mean loss since the one before."""
        self._steps, self._seconds = steps, seconds or math.inf
        self._spent_s = 0.0
        self._last_step_at: float | None = None
        self._unread: list[Tensor] = []

        self._parameters = list(network.parameters())
        alike = defaultdict(list)
        for name, parameter in network.named_parameters():
            alike[parameter.ndim <= 1, rate_factor(name)].append(parameter)
        kinds = sorted(alike)
        self._peak_rates = [learning_rate * factor for _, factor in kinds]
        groups = [{"params": alike[kind], "weight_decay": 0.0 if kind[0] else weight_decay} for kind in kinds]
        self._optimiser = (
            torch.optim.SGD(groups, learning_rate, SGD_MOMENTUM, foreach=True)
            if optimiser == "sgd"
            else torch.optim.AdamW(groups, learning_rate, fused=True)
        )
        self._latest, self._averaged = (
            [value for value in each.state_dict().values() if value.is_floating_point()]
            for each in (network, self.average)
        )

    @property
    def progress(self) -> float:
        """From 0 to 1."""
        return min(1.0, max(self.step / self._steps, self._spent_s / self._seconds))

    @property
    def finished(self) -> bool:
        return self.progress >= 1

    def learn(self, loss: Tensor) -> None:
        """Takes one step down this loss."""
        warm = min(1, (self.progress + 1 / self._steps) / WARM_UP_SHARE)
        cool = (1 + math.cos(math.pi * self.progress)) / 2
        for group, peak in zip(self._optimiser.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak * warm * cool
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._parameters, LARGEST_GRADIENT_NORM)
        self._optimiser.step()
        self.step += 1
        torch._foreach_lerp_(self._averaged, self._latest, min(1.0, 1 / (AVERAGE_SHARE * self.step)))

        now = time.monotonic()
        self._spent_s += now - (self._last_step_at or now)
        self._last_step_at = now
        self._unread.append(loss.detach())
        if self.step % STEPS_BETWEEN_READINGS == 0 or self.step == 1 or self.finished:
            self._read_losses()

    def _read_losses(self) -> None:
        if self._unread:
            mean = torch.stack(self._unread).mean().item()
            if not math.isfinite(mean):
                raise DivergedError(f"training diverged by step {self.step}: lower --learning-rate")
            self.losses.append((self.step, mean))
            self._unread.clear()

    def state(self) -> dict[str, Any]:
        """Raises if training has diverged, so that a good checkpoint is never replaced by a ruined one."""
        self._read_losses()
        return {
            "step": self.step,
            "seconds": self._spent_s,
            "losses": self.losses,
            "network": self.network.state_dict(),
            "average": self.average.state_dict(),
            "optimiser": self._optimiser.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self._spent_s = state.get("seconds", 0.0)
        self.losses = list(state.get("losses", []))
        self.network.load_state_dict(state["network"])
        self.average.load_state_dict(state["average"])
        # Only the moments: the rest follows this run's options and device.
        moments = state["optimiser"]["state"]
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": moments})


def draw_curves(path: Path, losses: Readings, validation: Mapping[str, Readings]) -> None:
    """Saves a picture of the training loss and the validation figures, step by step."""
    from matplotlib.figure import Figure  # not needed by those who only predict

    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    left.plot(*zip(*losses, strict=True))
    left.set(title="Training loss", xlabel="Step")
    for name, curve in validation.items():
        right.plot(*zip(*curve, strict=True), marker="o", label=name)
    right.set(title="Validation", xlabel="Step", ylim=(0, 1))
    right.legend()
    for axes in left, right:
        axes.grid(alpha=0.3)
    figure.savefig(path)
