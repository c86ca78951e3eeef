"""Take a cell's unusable replies through the recovery steps, and count what each step does."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from schemalint.callers import recovery
from schemalint.callers.caller import Answer
from schemalint.callers.replies import Reading, read_reply
from schemalint.compare.options import Grid
from schemalint.compare.rates import total_cost
from schemalint.compare.result import RecoveryStep
from schemalint.data.item import Item
from schemalint.llm.endpoint import RequestRejected
from schemalint.llm.records import Failure, Reply, Request
from schemalint.runs.dispatcher import Dispatcher
from schemalint.runs.measure import Setup, outcome_of, reading_of
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.scorer import Scorer


@dataclass
class _Case:
    item: Item
    outcome: Outcome  # the latest
    request: Request | None = None  # the latest re-ask. An outcome's own is only fit to show

    @property
    def reading(self) -> Reading:
        return reading_of(self.outcome)


@dataclass(frozen=True)
class Rescue:
    dispatcher: Dispatcher
    setup: Setup
    scorer: Scorer
    grid: Grid
    on_reask: Callable[[], None]

    async def run(
        self, items: Sequence[Item], outcomes: Sequence[Outcome]
    ) -> tuple[list[RecoveryStep], list[Outcome]]:
        """The steps that the grid asks for, cheapest first, and the outcomes after them."""
        cases = [_Case(item, outcome) for item, outcome in zip(items, outcomes, strict=True)]
        steps = []
        for name, mend in self._free_steps().items():
            unusable = [case for case in cases if case.outcome.failure]
            for case in unusable:
                mend(case)
            steps.append(_tally(name, unusable, []))
        for round_ in range(1, self.grid.reasks + 1):
            # A refusal has no error to put right.
            unusable = [c for c in cases if c.outcome.failure not in (None, Failure.REFUSAL)]
            replies = await asyncio.gather(*map(self._reask, unusable))
            by_input = {c.item.input: r for c, r in zip(unusable, replies, strict=True) if r}
            steps.append(_tally(f"re-ask {round_}", unusable, list(by_input.values())))
            if not unusable:
                break
        return steps, [case.outcome for case in cases]

    def _free_steps(self) -> dict[str, Callable[[_Case], None]]:
        steps = [
            ("repair", self.grid.repair, self._repair),
            ("coerce", self.grid.coerce, self._coerce),
        ]
        return {name: mend for name, wanted, mend in steps if wanted}

    def _repair(self, case: _Case) -> None:
        reply, setup = case.outcome.reply, self.setup
        self._reread(case, recovery.repair(case.reading, reply, setup.caller.mode, setup.variant))

    def _coerce(self, case: _Case) -> None:
        self._reread(case, recovery.coerce(case.reading, self.setup.variant))

    def _reread(self, case: _Case, reading: Reading) -> None:
        earlier = case.outcome
        case.outcome = outcome_of(
            case.item, Answer(earlier.request, earlier.reply, reading), self.scorer
        )

    async def _reask(self, case: _Case) -> Reply | None:
        asked = case.request or self.setup.request(case.item)
        request = recovery.reask_request(asked, case.outcome.reply, case.reading)
        try:
            reply = await self.dispatcher.call(request)
        except RequestRejected:
            return None
        self.on_reask()
        case.request = request
        reading = read_reply(reply, self.setup.caller.mode, self.setup.variant)
        case.outcome = outcome_of(case.item, Answer(request, reply, reading), self.scorer)
        for mend in self._free_steps().values():
            mend(case)
        return reply


def _tally(name: str, tried: Sequence[_Case], replies: Sequence[Reply]) -> RecoveryStep:
    return RecoveryStep(
        step=name,
        tried=len(tried),
        rescued=sum(case.outcome.failure is None for case in tried),
        correct=sum(case.outcome.correct for case in tried if case.item.labels),
        calls=len(replies),
        tokens=sum(reply.input_tokens + reply.output_tokens for reply in replies),
        cost=total_cost(reply.cost for reply in replies),
    )
