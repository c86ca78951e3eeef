"""The sampler: Thompson sampling among the schemas that are near the leader."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from schemalint.scoring.diagnosis import Cause, cause_of
from schemalint.search.history import SETTLED, Candidate, History
from schemalint.search.posterior import Posterior
from schemalint.search.space import KEY_ORDER, UNCHANGED, Choices, Configuration

CHANGES_AT_ONCE = 2
DRAWS = 40
LEAST_FOCUS = 0.2
Change = tuple[str, int | None]  # a parameter, and its new option or None for unchanged
# The parameters that can mend each cause of wrong answers.
_REMEDIES = {
    Cause.POSITION: (":name", ":description"),
    Cause.ANSWER_IN_REASONING: (":name", ":description"),
    Cause.KEY_ORDER: (":reasoning",),
    Cause.REASONING_CUT_OFF: (":bounds",),
    Cause.OFF_SCHEMA: (":description",),
    Cause.INVENTED_VALUE: (":support", ":description"),
    Cause.REFUSAL: (":reasoning",),
}


class ThompsonSampler(BaseSampler):
    """Serves one round, since the posterior and the leader change with every batch."""

    def __init__(
        self, history: History, posterior: Posterior, leader: Candidate, random: np.random.Generator
    ) -> None:
        self._history, self._posterior = history, posterior
        self._leader, self._random = leader, random
        self.base = leader.config.without(KEY_ORDER)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._history.space.distributions()

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """The first draw that no trial has tried."""
        untried = (config for config in self._draws() if self._history.find(config) is None)
        return self._history.space.to_params(next(untried, self._leader.config).choices)

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> str:
        return UNCHANGED

    def allocate(self, places: int, active: list[Candidate]) -> tuple[list[Candidate], int]:
        """Shares a round's free places by the draws: old trials to go on with, and how many new."""
        drawn = map(self._history.find, self._draws())
        usable = (c for c in drawn if c is None or (c.is_running and c not in active))
        chosen = list(islice(usable, max(places, 0)))
        return [c for c in chosen if c], chosen.count(None)

    def _draws(self) -> Iterator[Configuration]:
        """For each draw from the posterior, the leader with the changes that gain most in it."""
        seen: set[str | None] = {None}
        for gains, left_out in zip(self._drawn_gains, self._left_out, strict=False):
            changes: dict[str, int | None] = {}
            for place in np.argsort(-gains, kind="stable"):
                if len(changes) == CHANGES_AT_ONCE or (changes and gains[place] <= 0):
                    break
                changes.setdefault(*self._neighbours[place][0])
            config = self._changed(dict.fromkeys(left_out) | changes)
            if (request := self._history.request(config)) not in seen:
                seen.add(request)
                yield config

    @cached_property
    def _drawn_gains(self) -> Any:
        if not (configs := [config for _, config in self._neighbours]):
            return []
        gains = self._posterior.draw_gains(configs, self._changed({}), DRAWS, self._random)
        return gains * [self._focus(name) for (name, _), _ in self._neighbours]

    @cached_property
    def _left_out(self) -> list[list[str]]:
        """Half of the draws lack each doubtful edit of the leader, and so test it for free."""
        lead = partial(self._posterior.lead, self._leader.config)
        doubtful = [name for name in self.base if lead(self._changed({name: None})).z < SETTLED]
        return [[name for name in doubtful if self._random.random() < 0.5] for _ in range(DRAWS)]

    def best_guess(self) -> Configuration:
        """The leader with every change that is expected to help."""
        utility = {change: self._posterior.utility(c) for change, c in self._neighbours}
        bar = self._posterior.utility(self._changed({}))
        helpful = (change for change in utility if utility[change] > bar)
        return self._changed(dict(sorted(helpful, key=utility.__getitem__)))

    def remedies(self) -> Iterator[Configuration]:
        """Untried changes that match the leader's commonest cause of wrong answers."""
        causes = [cause_of(o, self._leader.setup.variant) for o in self._leader.outcomes.values()]
        commonest = max(_REMEDIES, key=causes.count)
        if causes.count(commonest) < max(2, len(causes) / 10):
            return
        tried = {change for c in self._history.candidates for change in c.config.choices.items()}
        untried = (change for change in self._history.space.changes() if change not in tried)
        for name, index in sorted(untried, key=lambda change: (-self._focus(change[0]), change[1])):
            if name.endswith(_REMEDIES[commonest]):
                yield self._changed({name: index})

    @cached_property
    def _neighbours(self) -> list[tuple[Change, Configuration]]:
        """Each single change, but for options seen only in candidates that were rejected."""
        history, current = self._history, self._changed({})
        barred = {x for c in history.candidates if c.rejection for x in c.config.choices.items()}
        barred -= {x for c in history.measured for x in c.config.choices.items()}
        changes: list[Change] = [x for x in history.space.changes() if x not in barred]
        changes += [(name, None) for name in self.base]
        configs = ((change, self._changed(dict([change]))) for change in changes)
        return [(x, c) for x, c in configs if c != current and history.passes_guards(c)]

    def _focus(self, parameter: str) -> float:
        return self._weights.get(parameter.partition(":")[0], 1.0)

    @cached_property
    def _weights(self) -> dict[str, float]:
        """By field: they send calls to the parameters of those that the leader gets wrong."""
        missed: dict[str, float] = {}
        for outcome in self._leader.outcomes.values():
            for name, score in outcome.fields.items():
                top = name.split(".")[0]
                missed[top] = missed.get(top, 0) + 1 - score
        worst = max(missed.values(), default=0) or 1
        return {
            f"{owner.name}.{field.name}": max(missed[top] / worst, LEAST_FOCUS)
            for owner in self._history.space.objects.values()
            for field in owner.scored
            if (top := owner.under or field.name) in missed
        }

    def _changed(self, changes: dict[str, int | None]) -> Configuration:
        choices: Choices = {k: i for k, i in {**self.base, **changes}.items() if i is not None}
        return self._history.configure(choices)
