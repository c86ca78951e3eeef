"""Plans the rounds: look at the original, test many options at once, then join the winners."""

import math
from collections.abc import Sequence
from enum import StrEnum

from pydantic import BaseModel

from schemalint.errors import SchemalintError
from schemalint.search.budget import JOINING_ANSWERS
from schemalint.search.history import LEAST_ITEMS, Candidate, History
from schemalint.search.posterior import Choices, Posterior
from schemalint.search.study import Study

TRIALS = 4  # in one round
LEAST_LOOK, MOST_LOOK = 8, 30  # items, for one field and for many
LOOK_AT_A_TOOL = 4  # items
PERFECT_RUN = 40  # After so many right items in a row, there is no gain left to find.
JOINING_SHARE = 0.3  # of the search's calls
DERIVE_AGAIN = 120  # With so many answers left, and as many used, edits are derived once more.
OWN_EVIDENCE = 1.5  # An edit needs this lead, in standard errors, to stay in the winner.
FEW_OPTIONS, PER_DOUBLING = 10, 0.3  # That lead grows with each doubling of a field's options.
SETTLED = 2.5  # An edit with a larger lead is no longer tested.
JOINT_EVIDENCE = 0.5  # Several edits stay if together they have so much more.
FINALISTS = 5  # So many of the best schemas are trimmed, and one of them wins.
CAUTION = 0.5  # in standard errors


class Stage(StrEnum):
    LOOK = "look"
    TEST = "test"
    JOIN = "join"
    CLOSE = "close"


class NewTrial(BaseModel):
    choices: Choices
    origin: str


class Round(BaseModel):
    """The running trials all answer one batch. Every worker, and every resume, reads this plan."""

    stage: Stage
    stopped: dict[int, bool] = {}  # the trials that end before it, and whether each is pruned
    new: list[NewTrial] = []
    items: list[int] = []
    leader: int = 0  # the number of a candidate
    derives: bool = False  # whether edits are derived from the mistakes before it
    sorts_keys: bool = False  # whether the provider has just been seen to sort keys
    check_items: int = 0  # the held-out items that calls and dollars are kept back for
    keep_calls: int = 0
    keep_cost: float = 0.0
    calls_before: int = 0


class Planner:
    def __init__(self, history: History, study: Study, queue: Sequence[NewTrial]) -> None:
        self._history, self._study = history, study
        self.queue = list(queue)  # the candidates that are tried whole, ahead of the sampler's
        self.rounds: list[Round] = []
        self._derived_at = 0  # answers

    def begin(self, plan: Round, *, is_own: bool) -> None:
        """Unless this worker made the plan, bring the study to where the plan left it."""
        self.rounds.append(plan)
        self._derived_at = self._history.answers if plan.derives else self._derived_at
        for number, pruned in () if is_own else plan.stopped.items():
            self._study.stop(number, pruned=pruned)
        for trial in () if is_own else plan.new:
            self._study.ask(trial.origin, trial.choices)
        self.queue = [trial for trial in self.queue if trial not in plan.new]

    @property
    def posterior(self) -> Posterior:
        return self._study.posterior

    def sort_keys(self) -> None:
        """Reasoning whose name sorts first is now the obvious fix."""
        choices = [each for each in self._history.space.sort_keys() if each]
        self.queue += [NewTrial(choices=each, origin="obvious") for each in choices[:1]]

    def next_round(self, answers: int) -> Round:
        """`answers` is how many more the search can afford."""
        history = self._history
        if not self.rounds or (self.rounds[-1].stage is Stage.LOOK and not self._derived_at):
            return self._look(answers)
        if not history.space.keys_sorted and history.shows_sorted_keys():
            return Round(stage=Stage.TEST, sorts_keys=True, leader=self.leader().number)
        if history.model_thinks:
            self.queue = [
                trial
                for trial in self.queue
                if trial.origin == "user" or not history.space.adds_reasoning(trial.choices)
            ]
        total = history.answers + answers
        batch = max(round(math.sqrt(total) / 4 * self._width), 4)
        batch = max(batch, LEAST_ITEMS) if history.original.accuracy == 1 else batch
        is_short = answers < LEAST_ITEMS + 2 * batch
        if is_short and answers >= 2 and self._has_found_nothing():
            return self._last_try(answers)
        if is_short or self._is_perfect():
            return self._close(answers)
        if min(answers, history.answers - self._derived_at) >= DERIVE_AGAIN:
            return Round(stage=Stage.TEST, derives=True, leader=self.leader().number)
        is_joining = self.rounds[-1].stage is Stage.JOIN or answers <= max(
            JOINING_SHARE * total, JOINING_ANSWERS
        )
        is_joining &= len(history.candidates) > 1  # A small budget has tested nothing yet.
        plan = Round(stage=Stage.JOIN if is_joining else Stage.TEST, leader=self.leader().number)
        # While joining, the schemas to measure are chosen afresh for each batch.
        ending = {each.trial.number: False for each in self._study.running if is_joining}
        self._stop(plan, ending | self._study.to_stop())
        places = min(TRIALS, (answers - LEAST_ITEMS) // batch)
        if is_joining:
            self._study.join()
            self._ask(plan, "joined", joined := self._joined())
            for part in self._doubtful_parts(joined)[: places - 1]:
                self._ask(plan, "simplification", part)
        for trial in self.queue:
            if len(self._study.running) < places:
                self._ask(plan, trial.origin, trial.choices)
        for _ in range(places - len(self._study.running)):
            self._ask(plan, "search")
        self._schedule(plan, batch, answers - LEAST_ITEMS)
        return plan if plan.items else self._close(answers, plan)

    @property
    def _width(self) -> float:
        """A trial that tests several fields at once needs, and can afford, a larger batch."""
        return min(math.sqrt(sum(self._history.weights.values())), 2)

    def _look(self, answers: int) -> Round:
        """The original answers until it shows which fields go wrong."""
        history, plan = self._history, Round(stage=Stage.LOOK)
        if not self.rounds:
            self._ask(plan, "original", {})
            fields = sum(history.weights.values())
            size = min(LEAST_LOOK + 3 * (fields - 1), MOST_LOOK) * max(answers / 200, 1) ** 0.5
            size = max(size, LOOK_AT_A_TOOL * len(history.tools))
            self._schedule(plan, max(round(min(size, answers / 4)), 4), max(answers, 4))
        elif sum(not o.correct for o in history.original.outcomes.values()) < 2:
            left = PERFECT_RUN - len(history.original.outcomes)
            self._schedule(plan, min(LEAST_LOOK, left), answers // 3)
        plan.derives = bool(self.rounds) and not plan.items
        return plan

    def _last_try(self, answers: int) -> Round:
        """The last answers go to one candidate at a time, since there is nothing to join."""
        plan = Round(stage=Stage.TEST, leader=self._history.original.number)
        self._stop(plan, {each.trial.number: False for each in self._study.running})
        for trial in self.queue[:1]:
            self._ask(plan, trial.origin, trial.choices)
        for _ in range(TRIALS):  # The sampler may draw the original, but not while that runs.
            if all(each.candidate is self._history.original for each in self._study.running):
                self._ask(plan, "search")
        self._schedule(plan, min(answers, LEAST_ITEMS), answers)
        return plan if plan.items else self._close(answers, plan)

    def _has_found_nothing(self) -> bool:
        return self.leader() is self._history.original and self._history.original.accuracy < 1

    def _is_perfect(self) -> bool:
        """The queued candidates still get a batch, since one of them may be cheaper."""
        leader, enough = self.leader(), min(PERFECT_RUN, len(self._history.items))
        is_right = all(outcome.correct for outcome in leader.outcomes.values())
        return is_right and len(leader.outcomes) >= enough and not self.queue

    def _close(self, answers: int, plan: Round | None = None) -> Round:
        """Measure the joined schema, since edits that each help may not help together."""
        history, plan = self._history, plan or Round(stage=Stage.CLOSE)
        all_refused = len(history.candidates) == 1 and len(self._study.trials) > TRIALS
        if all_refused and history.refusals and history.original.accuracy < 1:
            [(reason, _)] = history.refusals.most_common(1)
            raise SchemalintError(f"no candidate could be measured: {reason}")
        plan.stage, plan.leader = Stage.CLOSE, self.leader().number
        stopping = [each.trial.number for each in self._study.running]
        joined = self._joined()
        known = history.find(joined)
        if answers > 0 and not (known and len(known.outcomes) >= 2 * LEAST_ITEMS) and not plan.new:
            self._stop(plan, dict.fromkeys(stopping, False))
            self._ask(plan, "joined", joined)
            self._schedule(plan, 2 * LEAST_ITEMS, answers)
        return plan

    def winner(self) -> Choices:
        """The best schema that has been measured, without the edits that have no evidence."""
        return self._best_trimmed([each.config.choices for each in self._ranked()[:FINALISTS]])

    def leader(self) -> Candidate:
        return self._ranked()[0]

    def _ranked(self) -> list[Candidate]:
        """The best first. Among near ties, that is the one with the fewest tokens."""
        history, posterior = self._history, self._study.posterior
        if all(outcome.correct for outcome in history.original.outcomes.values()):
            return [history.original]
        allowed = (c for c in history.measured if posterior.passes_guards(c.config.choices))
        return sorted(
            allowed, key=lambda c: (-round(posterior.utility(c.config.choices), 3), c.tokens())
        )

    def _joined(self) -> Choices:
        """The winners on each field together, unless a schema that was measured looks better."""
        best = self._study.best_guess()
        return self._best_trimmed([self.winner(), *[best] * self._history.is_possible(best)])

    def _best_trimmed(self, schemas: Sequence[Choices]) -> Choices:
        """One that rests on few replies is marked down, since its lead may be luck."""
        posterior = self._study.posterior

        def worth(choices: Choices) -> float:
            scores = posterior.chances(posterior.odds(choices)) @ posterior.weights
            return posterior.utility(choices) - CAUTION * float(scores.std())

        return max(map(self._trimmed, schemas), key=worth)

    def _doubtful_parts(self, joined: Choices) -> list[Choices]:
        """The joined schema without each edit whose worth is not settled, the weakest first."""
        parts = self._parts(joined)
        return [part for z, part in parts if z < SETTLED and self._history.is_possible(part)]

    def _parts(self, choices: Choices) -> list[tuple[float, Choices]]:
        """For each change, its lead and the schema without it. The weakest change comes first."""
        space, posterior = self._history.space, self._study.posterior
        parts = filter(None, space.simpler(space.configure(choices)))
        return sorted(((posterior.lead(choices, p).z, p) for p in parts), key=lambda pair: pair[0])

    @property
    def _bar(self) -> float:
        """The more options were tried on a field, the further luck can put one ahead."""
        posterior = self._study.posterior
        tried = posterior.is_own[:, posterior.replies > 0].sum(axis=1).max()
        return OWN_EVIDENCE + PER_DOUBLING * math.log2(max(tried / FEW_OPTIONS, 1))

    def _trimmed(self, whole: Choices) -> Choices:
        """Drop the weakest edit while it lacks evidence. The last stays, for the check to test."""
        history, posterior, choices = self._history, self._study.posterior, whole
        while True:
            doubtful = (
                part
                for evidence, part in self._parts(choices)
                if evidence < self._bar * posterior.share(choices, part)
                and posterior.lead(whole, part).z < self._bar + JOINT_EVIDENCE
                and history.is_possible(part)
            )
            if (simpler := next(doubtful, None)) is None:
                return choices
            choices = simpler

    def _stop(self, plan: Round, trials: dict[int, bool]) -> None:
        plan.stopped |= trials
        for number, pruned in trials.items():
            self._study.stop(number, pruned=pruned)

    def _ask(self, plan: Round, origin: str, choices: Choices | None = None) -> None:
        if choices is None or all(
            r.candidate.config.choices != choices for r in self._study.running
        ):
            plan.new.append(NewTrial(choices=self._study.ask(origin, choices), origin=origin))

    def _schedule(self, plan: Round, batch: int, answers: int) -> None:
        """Take the items that cost most and have the fewest replies, so that each trial is paired.

        A lone trial takes those with the most, which are its best comparison.
        """
        history = self._history
        active = {each.candidate for each in self._study.running if not each.candidate.rejection}
        usable = set(range(len(history.items))) - history.withheld - history.quoted
        cost = {index: sum(index not in each.outcomes for each in active) for index in usable}
        replies = {index: sum(index in c.outcomes for c in history.candidates) for index in usable}

        passed_over = history.passed_over(active)

        def rank(index: int) -> tuple[bool, int, int, int]:
            is_only_looked_at = replies[index] == 1 and index in history.original.outcomes
            order = (
                -replies[index] if len(active) == 1 else -1 if is_only_looked_at else replies[index]
            )
            return index in passed_over or not cost[index], -cost[index], order, index

        for index in sorted(usable, key=rank)[:batch]:
            answers -= cost[index]
            if answers >= 0 and cost[index]:
                plan.items.append(index)
