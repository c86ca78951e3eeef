"""What calls are likely to cost, and keeping a command to twice what it announced."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from schemalint.llm.endpoint import Endpoint
from schemalint.llm.pricing import likely_usage
from schemalint.llm.records import Reply, Request, dollars
from schemalint.runs.store import Store

LEEWAY = 2  # A command with no --max-cost may spend so many times its estimate.
FIRST_REPLIES = 8  # So many give a second estimate, and an earlier command's count as no more.
_NOTABLY_OFF = 1.5
_CAUTION = 3  # Calls go out together only if each could cost so many times the dearest so far.
_LEAST_TOKENS, _AMPLE_TOKENS = 256, 8192


class OverEstimate(Exception):
    """It is no `SchemalintError`, so that no part of a run takes it for a fault to work around."""


@dataclass(frozen=True)
class Expected:
    """What one call is likely to take."""

    kind: str  # Calls of a kind go to one model, at one effort.
    guess: float  # dollars, from the request alone
    usual: float  # dollars, by the replies so far
    cost: float  # the same for an estimate, which allows for a longer answer
    output_tokens: float

    def limits(self, cut_at: int = 0) -> list[int]:
        """Limits on its output, from one that a reply seldom reaches to the least worth sending.

        `cut_at` is a limit that its reply has already run into.
        """
        least = int(max(1.5 * self.output_tokens, 2 * cut_at, _LEAST_TOKENS))
        found = [int(max(4 * self.output_tokens, 4 * cut_at, _AMPLE_TOKENS))]
        while found[-1] > least:
            found.append(max(found[-1] // 2, least))
        return found


class _Seen(NamedTuple):
    """Sums over the replies of one kind."""

    replies: float = 0
    guessed: float = 0
    paid: float = 0
    output_tokens: float = 0


class Forecast:
    """A guess from each request, put right by the replies of this command and of earlier ones."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._seen: dict[str, _Seen] = {}
        self._learned = 0

    def of(self, client: Endpoint, request: Request) -> Expected | None:
        """None if the price is unknown."""
        if (price := client.price) is None or (worst := client.worst_cost(request)) is None:
            return None
        model = request.get("model", client.model)
        usage = likely_usage(model, request.get("body", request))
        kind = f"forecast/{model.rpartition('/')[2]}/{usage.reasoning_tokens}"
        shown = usage.output_tokens - usage.reasoning_tokens
        plain = usage.input_tokens * price.input + shown * price.output
        guess = min(plain + usage.reasoning_tokens * price.output, worst)
        if not (seen := self._recall(kind)).guessed:
            return Expected(kind, guess, guess, guess, usage.output_tokens)
        # However short the replies have been, a candidate schema may ask for longer ones.
        usual = min(guess * seen.paid / seen.guessed, worst)
        cost = max(usual, min(plain, worst))
        return Expected(kind, guess, usual, cost, seen.output_tokens / seen.replies)

    def cost(self, client: Endpoint, request: Request) -> float | None:
        expected = self.of(client, request)
        return expected.cost if expected else None

    def cost_of_a_step(self, client: Endpoint, first: Request) -> float | None:
        """Of a request of the user's function, whose later steps may be dearer than its first."""
        cost, calls = self.cost(client, first), self._store.calls
        return cost if cost is None or not calls else max(cost, (self._store.cost or 0.0) / calls)

    def learn(self, expected: Expected | None, reply: Reply) -> None:
        if expected is None or not reply.input_tokens or reply.cost is None:
            return
        before = self._recall(expected.kind)
        new = (1, expected.guess, reply.cost, reply.output_tokens)
        self._seen[expected.kind] = seen = _Seen(*map(sum, zip(before, new, strict=True)))
        self._learned += 1
        if seen.replies <= FIRST_REPLIES or self._learned % FIRST_REPLIES == 0:
            self._store.ledger.record(expected.kind, json.dumps(seen))

    def _recall(self, kind: str) -> _Seen:
        if kind not in self._seen:
            seen = _Seen(*self._store.recall(kind) or ())
            weight = FIRST_REPLIES / max(seen.replies, FIRST_REPLIES)
            self._seen[kind] = _Seen(*(weight * each for each in seen))
        return self._seen[kind]


class Bill:
    """What one command spends, against what it announced. Until it announces, anything goes.

    A request is never changed for its sake, so calls are judged by the dearest of their kind so
    far, and not by their worst.
    """

    def __init__(self, notify: Callable[[str], None] = lambda notice: None) -> None:
        self.notices: list[str] = []  # for the result
        self._notify = notify
        self._estimate, self._ceiling = 0.0, math.inf
        self._spent = self._foreseen = 0.0  # on the replies since the announcement
        self._replies = 0
        self._holds: list[float] = []
        # Each of these is by kind, and a multiple of the guess.
        self._announced: dict[str, float] = {}
        self._dearest: dict[str, float] = {}

    def announce(self, estimate: float, beyond: float = 0.0) -> None:
        """`beyond` is the most that was announced for calls which may not be needed."""
        self._estimate, self._ceiling = estimate, LEEWAY * estimate + beyond
        self._spent, self._foreseen, self._replies = 0.0, 0.0, 0
        self._announced.clear()

    def note(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)
            self._notify(notice)

    def has_room(self, expected: Expected) -> bool:
        """False while it must wait for the calls in flight. Raises `OverEstimate` after them."""
        room = self._ceiling - self._spent
        if self._holds:
            return sum(self._holds) + self._at_most(expected, _CAUTION) <= room
        # The first call always goes, so that every resume gets further.
        if self._spent and self._at_most(expected) > room:
            raise OverEstimate(
                f"Stopped after spending {dollars(self._spent)}, since another call could bring "
                f"that to over twice the estimate of {dollars(self._estimate)}."
            )
        return True

    @contextmanager
    def holding(self, expected: Expected | None) -> Iterator[None]:
        """Set dollars aside while a call is in flight."""
        self._holds.append(held := self._at_most(expected, _CAUTION) if expected else 0.0)
        try:
            yield
        finally:
            self._holds.remove(held)

    def _at_most(self, expected: Expected, caution: float = 1) -> float:
        return max(expected.usual, caution * expected.guess * self._dearest.get(expected.kind, 0))

    def charge(self, expected: Expected | None, reply: Reply | None) -> None:
        """A reply that was lost, or has no counts, is taken to have cost what was expected."""
        if expected is None:
            return
        if reply is None or reply.cost is None or not reply.input_tokens:
            self._spent += 0 if reply and reply.cost == 0 else expected.usual
            return
        self._spent += reply.cost
        factor = expected.cost / (expected.guess or 1)
        self._foreseen += expected.guess * self._announced.setdefault(expected.kind, factor)
        self._replies += 1
        if expected.guess:
            ratio = reply.cost / expected.guess
            self._dearest[expected.kind] = max(ratio, self._dearest.get(expected.kind, 0))
        if self._replies == FIRST_REPLIES and self._estimate and self._foreseen:
            self._estimate_again(self._spent / self._foreseen)

    def _estimate_again(self, factor: float) -> None:
        if not 1 / _NOTABLY_OFF < factor < _NOTABLY_OFF:
            stop = f" It will stop at {dollars(self._ceiling)}." if factor > LEEWAY else ""
            self._notify(
                f"Going by its first {FIRST_REPLIES} replies, this run will cost about "
                f"{dollars(factor * self._estimate)}, and not {dollars(self._estimate)}.{stop}"
            )
