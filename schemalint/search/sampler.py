"""The sampler and the pruner. Both decide from the study alone, so Optuna's own can stand in.

The study's attribute `space` describes the options. A trial's attribute `changes` holds the options
that took effect, `marks` each item's score on each field, and `refused` what could not be tried.
"""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from schemalint.search.posterior import (
    DRAWS,
    UNCHANGED,
    Array,
    Choices,
    Posterior,
    Record,
    SpaceFacts,
)

CHANGES_AT_ONCE = 2  # to one field, beyond those that are thought best so far
# An option that is expected to help gets a head start until it has so many replies.
FAIR_TRIAL = 16
# A fix that the linter or the user asks for is not pruned on fewer items than this.
FAIR_HEARING = 12
HEAD_START = 0.6  # in log-odds
PLANNED_REPLIES = 8  # A trial that has just been asked for is counted as so many.
LEAST_CHANCE = 0.25  # Each change needs this chance of being the better one for its trial to go on.
MOST_TRIES = 20
Mask = NDArray[np.bool_]

_latest: dict[tuple[str, int], Posterior] = {}


def posterior_of(study: Study) -> Posterior:
    """It is fitted again only when the study has new replies."""
    trials = study.get_trials(deepcopy=False)
    records = [
        Record(t.user_attrs.get("changes", {}), t.user_attrs.get("marks", {})) for t in trials
    ]
    key = study.study_name, sum(len(record.marks) for record in records)
    if (posterior := _latest.get(key)) is None:
        attributes = study.user_attrs
        posterior = Posterior(attributes["space"], records, attributes["seed"])
        _latest.clear()
        _latest[key] = posterior
    return posterior


def distributions(space: SpaceFacts) -> dict[str, BaseDistribution]:
    return {
        name: CategoricalDistribution([UNCHANGED, *options])
        for name, options in space["options"].items()
    }


def best_guess(study: Study) -> Choices:
    """The winners on each field, joined. Only options that have been measured can win."""
    posterior = posterior_of(study)
    allowed = (posterior.replies > 0) & ~posterior.fails_a_guard
    means = posterior.base.mean(axis=0), posterior.effects.mean(axis=0)
    return _climb(posterior, *means, {}, allowed, len(posterior.options))


class FieldSampler(BaseSampler):
    """Thompson sampling. In one draw from the posterior, each field gets the options that do best.

    Once the study's attribute `joining` is set, it tries no option that is still unmeasured.
    """

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return distributions(study.user_attrs["space"])

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        posterior, trials = posterior_of(study), study.get_trials(deepcopy=False)
        attributes, start = study.user_attrs, best_guess(study)
        running = [t for t in trials if t.state is TrialState.RUNNING and "changes" in t.user_attrs]
        taken = [each.user_attrs["changes"] for each in running]
        replies = posterior.replies.copy()
        for choices in taken:
            replies[list(posterior.places(choices))] += PLANNED_REPLIES
        bonus = HEAD_START * np.maximum(1 - replies / FAIR_TRIAL, 0) * posterior.is_hopeful
        allowed = ~(posterior.fails_a_guard | _barred(posterior, trials))
        if attributes.get("joining"):
            allowed &= posterior.replies > 0
        # With many fields a trial has changes enough, and two to one field blur the credit.
        most = CHANGES_AT_ONCE if posterior.field_count <= 2 else 1
        random = np.random.default_rng([attributes["seed"], trial.number])
        for draw in random.choice(DRAWS, MOST_TRIES):
            effects = posterior.effects[draw] + bonus * posterior.is_own
            choices = _climb(posterior, posterior.base[draw], effects, start, allowed, most)
            if choices not in taken:
                break
        return {name: choices.get(name, UNCHANGED) for name in search_space}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> str:
        return UNCHANGED


class FieldPruner(BasePruner):
    """Stops a trial once any of its choices is unlikely to beat the one that is thought best."""

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        posterior, best, own = posterior_of(study), best_guess(study), trial.user_attrs["changes"]
        is_asked_for = trial.user_attrs["origin"] in ("obvious", "lint", "user")
        if is_asked_for and len(trial.user_attrs.get("marks", ())) < FAIR_HEARING:
            return not posterior.passes_guards(own)
        bar = posterior.chances(posterior.odds(best)) @ posterior.weights
        for name in (name for name in {*best, *own} if best.get(name) != own.get(name)):
            swapped = {key: label for key, label in best.items() if key != name}
            swapped |= {name: own[name]} if name in own else {}
            scores = posterior.chances(posterior.odds(swapped)) @ posterior.weights
            if (scores > bar).mean() < LEAST_CHANCE:
                return True
        return not posterior.passes_guards(own)


def _barred(posterior: Posterior, trials: list[FrozenTrial]) -> Mask:
    """The unmeasured options that the source refused, or that the provider seems to reject."""
    blame = Counter[int]()
    for trial in trials:
        blame.update(dict.fromkeys(posterior.places(trial.user_attrs.get("refused", {})), 2))
        if trial.state is TrialState.FAIL:
            places = posterior.places(trial.user_attrs["changes"])
            suspects = [place for place in places if not posterior.replies[place]]
            blame.update(dict.fromkeys(suspects, 1 if len(suspects) > 1 else 2))
    is_blamed = np.array([blame[place] >= 2 for place in range(len(posterior.options))], dtype=bool)
    return np.asarray(is_blamed & (posterior.replies == 0))


def _climb(
    posterior: Posterior, base: Array, effects: Array, start: Choices, allowed: Mask, most: int
) -> Choices:
    """Make the change that gains most, again and again. No field takes more than `most`."""
    if not posterior.options:
        return {}
    names = np.array([name for name, _ in posterior.options])
    is_rival = names[:, None] == names  # Two options are rivals if they are of one parameter.
    chosen = np.zeros(len(names), dtype=bool)
    chosen[list(posterior.places(start))] = True
    changes = np.zeros(len(base))
    while True:
        odds = base + effects @ chosen
        # A step takes an option in the place of its rival, or leaves it if it is chosen now.
        leaving, entering = is_rival & chosen[:, None], ~chosen
        stepped = odds[:, None] - effects @ leaving + effects * entering
        gains = posterior.weights @ (posterior.chances(stepped) - posterior.chances(odds)[:, None])
        gains += posterior.penalties @ leaving - posterior.penalties * entering
        has_room = ~posterior.is_own[changes >= most].any(axis=0)
        gains[~(chosen | (allowed & has_room))] = 0
        if gains[step := int(gains.argmax())] <= 1e-9:
            return dict(posterior.options[place] for place in np.flatnonzero(chosen))
        chosen[is_rival[step]] = False
        chosen[step] = entering[step]
        changes += posterior.is_own[:, step] * entering[step]
