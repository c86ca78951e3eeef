"""Plans the rounds: the initial candidates, then sampled ones, then final rounds among the best."""

import math
from collections.abc import Sequence

import numpy as np

from schemalint.errors import SchemalintError
from schemalint.search.budget import Allowance
from schemalint.search.catalog import priors
from schemalint.search.history import LEAST_ITEMS, SETTLED, Candidate, History
from schemalint.search.pruner import PosteriorPruner
from schemalint.search.rounds import NewTrial, Round
from schemalint.search.sampler import ThompsonSampler
from schemalint.search.space import Configuration
from schemalint.search.study import Study

FINAL_SHARE = 0.3  # of the search's calls
PERFECT_RUN = 40  # items in a row, after which there is no gain left to find
DERIVING_ROUNDS = (0, 3, 6)
FAIR_TRIAL = 24  # the items that a queued candidate gets, while it has a fair chance
FAIR_CHANCE = 0.25  # of beating the leader

ABLATION_ITEMS, ABLATION_CALLS, ABLATION_FROM = 40, 60, 600


class Planner:
    """Plans one round."""

    def __init__(self, history: History, study: Study, allowance: Allowance, spent: int) -> None:
        self._history, self._study, self._calls = history, study, allowance.calls
        self._total = spent + allowance.calls
        self._size = min(max(round(math.sqrt(self._total) / 3.2), 6), 12)  # trials in a round
        self._batch = max(round(math.sqrt(self._total) / 4), 4)  # items for each
        self._first_new = len(history.candidates)
        self._active: list[Candidate] = []
        self._round = Round(
            keep_calls=allowance.keep_calls, keep_cost=allowance.keep_cost, calls_before=spent
        )

    def next_round(self, queue: Sequence[NewTrial]) -> Round:
        """One with no active trial ends the search."""
        history, plan = self._history, self._round
        if not history.candidates:
            self._add_queued(queue)
            plan.derives = True
            return self._schedule(self._batch + 2, max(self._calls, self._size))

        plan.keys_sorted = history.keys_sorted = history.keys_sorted or history.shows_sorted_keys()
        posterior, leader = history.posterior(), history.leader()
        random = np.random.default_rng([history.task.options.seed % 2**32, len(history.rounds)])
        sampler = ThompsonSampler(history, posterior, leader, random)
        pruner = PosteriorPruner(history, posterior, leader, random)
        enough = min(PERFECT_RUN, len(history.items))
        perfect = leader.accuracy == 1 and len(leader.outcomes) >= enough
        finals = sum(past.is_final for past in history.rounds)
        reserved = FINAL_SHARE * self._total + self._size * self._batch / 2
        if not (explores := self._calls > reserved and not (finals or perfect)):
            pruner.halve(least=self._size)
        plan.leader, plan.pruned = leader.number, self._study.prune(pruner)

        self._active = list(
            dict.fromkeys([leader, history.original] if history.guards else [leader])
        )
        if explores:
            self._explore(queue, sampler, pruner)
            if self._schedule(self._batch, self._calls).active:
                has_time = self._calls - 2 * self._size * self._batch > reserved
                is_first = not any(trial.origin in ("data", "proposer") for trial in queue)
                plan.derives = is_first or (has_time and len(history.rounds) in DERIVING_ROUNDS)
                return plan
        plan.is_final, self._active = True, [leader]
        if not (perfect and finals >= 2):
            self._choose_finalists(leader, queue, sampler, pruner.survivors, finals)
        for_closing = ABLATION_CALLS if self._total >= ABLATION_FROM else LEAST_ITEMS
        calls = self._calls - (for_closing if sampler.base else 0) if len(self._active) > 1 else 0
        return self._schedule(self._batch + self._batch // 2, calls)

    def closing(self, sealed: int | None) -> Round:
        """Its leader is the winner, which is measured without each change if calls remain."""
        history = self._history
        if len(history.candidates) == 1 and history.refusals and history.original.accuracy < 1:
            [(reason, _)] = history.refusals.most_common(1)
            raise SchemalintError(f"no candidate could be measured: {reason}")
        winner = history.candidates[history.rounds[-1].leader if sealed is None else sealed]
        if sealed is None and self._calls > 0:
            winner = history.add(history.trimmed(winner.config), "simplification") or winner
        elif sealed is None:
            winner = history.find(history.trimmed(winner.config)) or winner
        self._round.leader, self._active = winner.number, [winner]
        if len(winner.outcomes) < LEAST_ITEMS:
            return self._schedule(LEAST_ITEMS, self._calls)
        found = (history.add(part, "simplification") for _, part in history.parts(winner.config))
        self._active = [c for c in dict.fromkeys([winner, *found]) if c]
        items = list(dict.fromkeys([*winner.outcomes, *range(len(history.items))]))
        count = min(max(len(winner.outcomes), ABLATION_ITEMS // 2), ABLATION_ITEMS)
        return self._schedule(count, self._calls if len(self._active) > 1 else 0, items[:count])

    def _add(self, config: Configuration, origin: str) -> bool:
        candidate = self._history.add(config, origin)
        if candidate is None or candidate in self._active or not candidate.is_running:
            return False
        self._active.append(candidate)
        return True

    def _add_queued(self, queue: Sequence[NewTrial]) -> None:
        for trial in queue:
            config = self._history.configure(trial.choices)
            if len(self._active) < self._size and not self._history.find(config):
                self._add(config, trial.origin)

    def _explore(
        self, queue: Sequence[NewTrial], sampler: ThompsonSampler, pruner: PosteriorPruner
    ) -> None:
        """What the data, the linter or the user suggested comes before the stock edits."""
        self._add_queued(queue)
        for rival in pruner.survivors:
            has_chance = pruner.chances[rival] >= FAIR_CHANCE
            if has_chance and self._is_due(rival) and len(self._active) < self._size - 1:
                self._add(rival.config, rival.origin)
        if len(self._active) < self._size - 1 and len(self._history.rounds) % 2 == 0:
            self._add(sampler.best_guess(), "search")
        for remedy in sampler.remedies():
            if len(self._active) >= self._size or self._add(remedy, "diagnosis"):
                break
        old, new = sampler.allocate(self._size - len(self._active), self._active)
        self._active += [*old, *(self._study.ask(sampler) for _ in range(new))]

    def _is_due(self, rival: Candidate) -> bool:
        """Whether it was queued with an edit that is expected to help, and is barely tried."""
        options = self._history.space.option_of(rival.config)
        is_hopeful = rival.origin == "obvious" or any(priors()[o.family].mean > 0 for o in options)
        is_queued = rival.origin not in ("search", "diagnosis")
        return is_hopeful and is_queued and len(rival.outcomes) < FAIR_TRIAL

    def _choose_finalists(
        self,
        leader: Candidate,
        queue: Sequence[NewTrial],
        sampler: ThompsonSampler,
        rivals: list[Candidate],
        finals: int,
    ) -> None:
        """The leader, the parts that test its edits, and fewer rivals with each round."""
        history = self._history
        if history.guards:
            self._add(history.original.config, "original")
        if not finals:
            self._add_queued(queue)
        trimmed = history.trimmed(leader.config)
        doubtful = [part for z, part in history.parts(trimmed) if z < SETTLED and part.size]
        for config in (trimmed, *doubtful[:2]):
            if known := history.find(config):
                known.pruned = False
            self._add(config, "simplification")
        if finals < 2:
            self._add(sampler.best_guess(), "search")
        for rival in rivals:
            if len(self._active) < max(self._size - 1 - finals, 3):
                self._add(rival.config, rival.origin)

    def _schedule(self, batch: int, calls: int, among: Sequence[int] = ()) -> Round:
        """Give the active trials the items that they have seen least, as many as calls allow."""
        history, plan = self._history, self._round
        seen = {index for candidate in history.candidates for index in candidate.outcomes}
        cost = {
            index: sum(index not in candidate.outcomes for candidate in self._active)
            for index in among or range(len(history.items))
            if index not in history.withheld and index not in history.quoted
        }
        for index in sorted(cost, key=lambda index: (-cost[index], index in seen))[:batch]:
            calls -= cost[index]
            if calls >= 0 and cost[index]:
                plan.items.append(index)
        if not plan.items:
            history.forget_from(self._first_new)
            self._active = []
        new = history.candidates[self._first_new :]
        plan.new = [NewTrial(choices=c.config.choices, origin=c.origin) for c in new]
        plan.active = [candidate.number for candidate in self._active]
        self._study.update()
        return plan
