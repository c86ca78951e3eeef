"""The Optuna study. A trial is one candidate on a few batches of items.

Each worker keeps the study in memory. The worker that plans a round asks for its trials, and the
others enqueue the same parameters, so all of them hold the same study.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from schemalint.search.history import Candidate, History
from schemalint.search.posterior import UNCHANGED, Choices, Posterior
from schemalint.search.sampler import (
    FieldPruner,
    FieldSampler,
    best_guess,
    distributions,
    posterior_of,
)

MOST_BATCHES = 3  # After so many a trial is complete, though a later one may go on with its schema.


@dataclass(eq=False)
class Running:
    trial: optuna.Trial
    candidate: Candidate
    items: list[int] = field(default_factory=list)
    batches: int = 0


class Study:
    def __init__(
        self, history: History, sampler: BaseSampler | None, pruner: BasePruner | None
    ) -> None:
        self._history = history
        self._sampler, self._pruner = sampler or FieldSampler(), pruner or FieldPruner()
        self.running: list[Running] = []
        self._start(())

    @property
    def trials(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False)

    @property
    def posterior(self) -> Posterior:
        return posterior_of(self._study)

    def best_guess(self) -> Choices:
        return best_guess(self._study)

    def widen(self) -> None:
        """Take in new options. Optuna can't add a choice, so the trials move to a new study."""
        if self._history.facts() != self._facts:
            self.finish()
            self._start(self.trials)

    def _start(self, trials: Sequence[FrozenTrial]) -> None:
        self._facts = self._history.facts()
        self._distributions = distributions(self._facts)
        with quietly():
            self._study = optuna.create_study(
                direction="maximize", sampler=self._sampler, pruner=self._pruner
            )
        self._study.set_user_attr("space", self._facts)
        self._study.set_user_attr("seed", self._history.task.options.seed % 2**32)
        for trial in map(copy, trials):
            trial.params = dict.fromkeys(self._distributions, UNCHANGED) | trial.params
            trial.distributions = self._distributions
            self._study.add_trial(trial)

    def join(self) -> None:
        """From now on, the trials decide among the options that have been measured."""
        self._study.set_user_attr("joining", True)

    def ask(self, origin: str, choices: Choices | None = None) -> Choices:
        """Start a trial of these choices, or of the sampler's. Returns what was asked for."""
        if choices is not None:
            self._study.enqueue_trial(dict.fromkeys(self._distributions, UNCHANGED) | choices)
        trial = self._study.ask(self._distributions)
        asked = {name: label for name, label in trial.params.items() if label != UNCHANGED}
        candidate = self._history.add(asked, origin)
        changes = candidate.config.choices
        attributes = {
            "candidate": candidate.number,
            "origin": origin,
            "edits": candidate.summary,
            "changes": changes,
            "refused": dict(asked.items() - changes.items()),
        }
        for key, value in attributes.items():
            trial.set_user_attr(key, value)
        self.running.append(Running(trial, candidate))
        return asked

    def report(self, items: Sequence[int]) -> None:
        """Tell each running trial's marks on a batch. Its steps are the items, as for Wilcoxon."""
        for each in list(self.running):
            candidate = each.candidate
            if candidate.rejection:
                each.trial.set_user_attr("rejection", candidate.rejection)
                self._tell(each, TrialState.FAIL)
                continue
            each.batches += 1
            for index in items:
                if index in candidate.outcomes and index not in each.items:
                    each.items.append(index)
                    each.trial.report(self._history.merit(candidate.outcomes[index]), index)
            marks = {str(i): self._history.marks(candidate.outcomes[i]) for i in each.items}
            each.trial.set_user_attr("marks", marks)

    def to_stop(self) -> dict[int, bool]:
        """The trials that end now, by number, and whether each is pruned."""
        return {
            each.trial.number: not is_over
            for each in self.running
            if (is_over := each.batches >= MOST_BATCHES) or each.trial.should_prune()
        }

    def stop(self, number: int, *, pruned: bool) -> None:
        for each in [each for each in self.running if each.trial.number == number]:
            self._tell(each, TrialState.PRUNED if pruned or not each.items else TrialState.COMPLETE)

    def finish(self) -> None:
        for each in list(self.running):
            self.stop(each.trial.number, pruned=False)

    def _tell(self, running: Running, state: TrialState) -> None:
        merits = [self._history.merit(running.candidate.outcomes[i]) for i in running.items]
        value = sum(merits) / len(merits) if state is TrialState.COMPLETE else None
        with quietly():
            self._study.tell(running.trial, value, state)
        self.running.remove(running)


@contextmanager
def quietly() -> Iterator[None]:
    """The program that calls us may have studies of its own, whose logging must stay as it is."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
