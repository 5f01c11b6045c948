"""Searches that train several detectors: a sweep over one setting, and an evolution of hyperparameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from edge.errors import InputError
from training.detector.data import Data, read_data
from training.detector.saved import saved_networks
from training.detector.settings import HOW_RUN, Settings
from training.detector.train import Progress, train_or_reuse
from training.detector.validation import fitness
from training.loop import DivergedError
from training.tuning.thresholds import OperatingPoint, TunableCheckpoint, search_grid

JOURNAL_NAME = "study.jsonl"
# The settings that evolve: their least and greatest values, and whether they vary by factors.
GENES = {
    "learning_rate": (1e-4, 1e-2, True),
    "weight_decay": (0.0, 0.2, False),
    "box_weight": (0.5, 8.0, True),
    "class_weight": (0.1, 4.0, True),
    "balance": (0.0, 1.0, False),
    "scale": (1.0, 2.0, False),
    "colour": (0.0, 1.5, False),
    "flip": (0.0, 0.5, False),
    "mosaic": (0.0, 1.0, False),
    "mixup": (0.0, 0.5, False),
}


@dataclass(frozen=True)
class Candidate:
    """One detector of a sweep."""

    name: str
    checkpoint: Path
    """Holds the thresholds of `choice`."""
    parameters: int
    choice: OperatingPoint
    map50: float


def sweep(
    paths: Sequence[Path],
    validation: Sequence[Path],
    out: Path,
    variants: Mapping[str, Settings],
    on_step: Callable[[str, Progress], None],
) -> Iterator[Candidate]:
    """Trains a detector for each variant, and yields it at its own best thresholds. A rerun resumes."""
    for name, settings in variants.items():
        data, path = read_data(paths, validation, settings), out / f"{name}.pt"
        checkpoint = train_or_reuse(data, path, settings, partial(on_step, name))
        tunable = TunableCheckpoint(path)
        sets = tunable.candidates(data.validation, settings)
        choice = search_grid(sets, settings.match_iou, range(len(data.class_names))).best_f1()
        tunable.write_copy(path, choice)
        parameters = sum(each.numel() for each in saved_networks(checkpoint)[0].parameters())
        yield Candidate(name, path, parameters, choice, checkpoint["class_means"]["ap50"])


@dataclass(frozen=True)
class Individual:
    """One detector of an evolution."""

    number: int
    fitness: float
    genes: dict[str, float]
    checkpoint: Path


def evolve(
    data: Data,
    out: Path,
    settings: Settings,
    trials: int,
    population: int,
    on_step: Callable[[str, Progress], None],
) -> Iterator[Individual]:
    """Evolves GENES with Optuna's genetic sampler, for the best validation fitness.

    The first trial has `settings` as they are. A rerun resumes, and may ask for more trials.
    """
    given = {name: getattr(settings, name) for name in GENES}
    space: dict[str, BaseDistribution] = {
        name: FloatDistribution(min(low, given[name]), max(high, given[name]), log=by_factors)
        for name, (low, high, by_factors) in GENES.items()
    }
    study = _open_study(data, out, settings, population)
    if not study.trials:
        study.enqueue_trial(given)
    for number in range(trials):
        if number == len(study.trials) or study.trials[number].state == TrialState.WAITING:
            study.ask(space)
        trial, path = study.trials[number], out / f"trial-{number}.pt"
        value = trial.value
        if value is None:
            try:
                report = partial(on_step, f"trial {number}")
                value = fitness(
                    train_or_reuse(data, path, replace(settings, **trial.params), report)["class_means"]
                )
            except DivergedError:
                value = 0.0
            study.tell(number, value)
        yield Individual(number, value, trial.params, path)


def _open_study(data: Data, out: Path, settings: Settings, population: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    out.mkdir(parents=True, exist_ok=True)
    journal = str(out / JOURNAL_NAME)
    storage = JournalStorage(JournalFileBackend(journal, JournalFileOpenLock(journal)))
    study = optuna.create_study(
        storage=storage, study_name="evolve", direction="maximize", load_if_exists=True
    )
    # The same seed again would draw the same first generation again.
    study.sampler = optuna.samplers.NSGAIISampler(
        population_size=population, seed=(settings.seed + len(study.trials)) % 2**32
    )
    terms = {name: value for name, value in asdict(settings).items() if name not in HOW_RUN}
    terms["data"] = data.fingerprint
    if study.user_attrs.get("terms", terms) != terms:
        raise InputError(out, "holds a search with other data or options: choose another --out")
    study.set_user_attr("terms", terms)
    return study
