"""How the calls and dollars of a run are shared between the search and the held-out check."""

import math
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import NamedTuple

from schemalint.search.history import Candidate, History
from schemalint.search.posterior import Choices, Posterior

SPARE_CALLS = 3
COST_MARGIN = 1.2
LEAST_SEARCH_CALLS = 60
FAIR_SEARCH_ITEMS = 80  # to quote some, and score candidates on the others
ENOUGH_FOR_A_FAIR_GAIN = 90  # So many held-out items confirm a gain of 25 points.
JOINING_ANSWERS = 32  # The check does not grow so far that fewer are left for joining the winners.
LIKELY_GAIN = 0.7  # in standard errors: from here on, the leader's gain sizes the check
OUT_OF_REACH = 2  # A gain that needs so many times the largest check can't be confirmed.
_Z_TEST, _Z_POWER = NormalDist().inv_cdf(0.975), NormalDist().inv_cdf(0.9)


class Spent(NamedTuple):
    calls: int = 0
    cost: float = 0.0


class CheckSize(NamedTuple):
    """Numbers of held-out items. Calls are kept back for the first two."""

    least: int  # for a large gain, or while none is in sight
    most: int  # for a small gain
    held_out: int  # all that the check may use, if the search leaves calls over

    @classmethod
    def exactly(cls, items: int) -> "CheckSize":
        return cls(items, items, items)

    @classmethod
    def for_gain(cls, items: int, calls: int, calls_per_pair: float) -> "CheckSize":
        """Usually a third of the calls."""
        pairs = calls / calls_per_pair
        affordable = int(max(pairs - LEAST_SEARCH_CALLS / 2, pairs / 3, 1))
        held_out = min(most_held_out(items), affordable)
        least = min(max(int(pairs / 3), 1), held_out)
        most = min(max(least, min(int(0.6 * pairs), ENOUGH_FOR_A_FAIR_GAIN)), held_out)
        return cls(least, most, held_out)

    @classmethod
    def for_no_loss(cls, items: int, calls: int, calls_per_pair: float) -> "CheckSize":
        """Showing that nothing was lost takes many more items than showing a large gain."""
        pairs = calls / calls_per_pair
        held_out = min(items // 2, int(max(pairs - LEAST_SEARCH_CALLS / 2, pairs / 3, 1)))
        kept = min(max(int(0.6 * pairs), 1), held_out)
        return cls(kept, kept, held_out)


def most_held_out(items: int) -> int:
    """A third, or up to half if a third could not confirm a fair gain and the rest can search."""
    spare = min(items // 2, items - FAIR_SEARCH_ITEMS)
    return max(items // 3, min(spare, ENOUGH_FOR_A_FAIR_GAIN))


def items_to_confirm(gain: float, spread: float, fields: float = 1) -> int:
    """To confirm a gain nine times in ten. `spread` is that of one item's difference."""
    return math.ceil(
        ((_Z_TEST * math.hypot(spread, gain) + _Z_POWER * spread) / gain) ** 2 + 2 / (gain * fields)
    )


def likely_confirmable_gain(items: int) -> float | None:
    """The least rise from 60% that so many items would confirm nine times in ten."""
    gains = (points / 100 for points in range(1, 41))
    spreads = ((gain, math.sqrt(0.6 * 0.4 + (0.6 + gain) * (0.4 - gain))) for gain in gains)
    return next((gain for gain, spread in spreads if items_to_confirm(gain, spread) <= items), None)


@dataclass(frozen=True)
class Allowance:
    calls: int  # what the search may still spend
    check_items: int
    keep_calls: int
    keep_cost: float


@dataclass(frozen=True)
class Budget:
    max_calls: int
    max_cost: float | None
    check: CheckSize
    typical_cost: float  # of a call, estimated before any reply
    worst_cost: float  # what a call in flight is debited
    calls_per_item: float
    replaced_cost: float | None = None  # of a call to the model to be replaced, if there is one
    teacher_cost: float | None = None  # of a label, if there is a teacher

    def allowance(
        self,
        spent: Spent,
        history: History,
        leader: Candidate | None,
        posterior: Posterior,
        side_calls: int,
        check_items: int,
    ) -> Allowance:
        """What is left once the check, and retries at the rate seen so far, are set aside.

        `check_items` is how many the check had in the round before.
        """
        wanted = self._wanted(posterior, leader.config.choices) if leader else self.check.least
        for items in range(wanted, min(max(check_items, self.check.least), wanted) - 1, -1):
            calls, keep_calls, keep_cost = self._left(spent, history, leader, items, side_calls)
            if calls >= JOINING_ANSWERS:
                break
        is_alone = history.answers and (leader is None or leader is history.original)
        if self.max_cost and is_alone and not self.replaced_cost:
            # With no challenger in sight, the dollars for checking one go to finding one.
            calls, _, keep_cost = self._left(spent, history, leader, items, side_calls, share=0.5)
        return Allowance(max(int(calls), 0), items, keep_calls, keep_cost)

    def items_to_check(
        self, spent: Spent, history: History, winner: Candidate, side_calls: int
    ) -> int:
        """Whatever the search has left goes to the check, unless there is nothing to compare."""
        if winner is history.original and self.replaced_cost is None:
            return self.check.least
        least = self.check.least if self.max_cost is None else math.ceil(self.check.least / 2)
        sizes = range(self.check.held_out, least, -1)
        affordable = (n for n in sizes if self._left(spent, history, winner, n, side_calls)[0] >= 0)
        return next(affordable, least)

    def _wanted(self, posterior: Posterior, leader: Choices) -> int:
        """Enough items to confirm the leader's gain, taken one standard error too low."""
        if posterior.is_sparse:  # Most items say nothing about an edit to a few of the tools.
            return self.check.most
        lead = posterior.lead(leader, {})
        if lead.z < LIKELY_GAIN:
            return self.check.least
        gain, spread = lead.mean - lead.error, posterior.spread_of_pairs(leader, {})
        least, fields = self.check.least, posterior.field_count
        # The mean of many fields varies less, so even a small gain takes few items to confirm.
        most = least + round((self.check.most - least) / math.sqrt(fields))
        if items_to_confirm(lead.mean, spread, fields) > OUT_OF_REACH * most:
            return least  # The calls are better spent on finding a larger gain.
        return min(max(items_to_confirm(gain, spread, fields), least), most) if gain > 0 else most

    def _requests(self, candidate: Candidate | None) -> float:
        """How many a row takes. A candidate may make the user's function ask again."""
        counts = [outcome.requests for outcome in candidate.outcomes.values()] if candidate else []
        return max(fmean(counts or [0]), self.calls_per_item)

    def _left(
        self,
        spent: Spent,
        history: History,
        leader: Candidate | None,
        items: int,
        side_calls: int,
        share: float = 1.0,
    ) -> tuple[float, int, float]:
        """The answers that fit beside a check of so many items, and its calls and dollars."""
        outcomes = [o for candidate in history.candidates for o in candidate.outcomes.values()]
        answered, requests = len(outcomes), sum(outcome.requests for outcome in outcomes)
        asked = spent.calls - side_calls
        tries = max(asked / answered if answered else 0, self.calls_per_item)
        sides = (history.original, leader) if leader else (None, None)
        needed = items * (sum(map(self._requests, sides)) + (self.teacher_cost is not None))
        retries = needed * min(max(asked / requests - 1, 0), 1) if requests else 0
        keep_calls = math.ceil(1.04 * needed + retries + 3 * math.sqrt(retries)) + SPARE_CALLS
        calls = (self.max_calls - spent.calls - keep_calls) / tries
        if self.max_cost is None:
            return calls, keep_calls, 0.0
        usual = spent.cost / answered if answered else self.typical_cost * self.calls_per_item
        # A leader with long descriptions costs more than the average so far.
        costs = [o.reply.cost or 0.0 for o in leader.outcomes.values()] if leader else []
        own = fmean(costs or [0.0])
        pair = max(usual, self.replaced_cost or 0) + max(usual, own) + (self.teacher_cost or 0)
        keep_cost = share * items * pair * COST_MARGIN
        if usual:
            calls = min(calls, (self.max_cost - spent.cost - keep_cost - self.worst_cost) / usual)
        return calls, keep_calls, keep_cost
