"""Take a cell's unusable replies through the recovery steps, and count what each step does."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from schemalint.callers import recovery
from schemalint.callers.caller import Answer
from schemalint.callers.replies import read_reply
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


async def rescue(
    dispatcher: Dispatcher,
    setup: Setup,
    scorer: Scorer,
    grid: Grid,
    answered: Iterable[tuple[Item, Outcome]],
    on_reask: Callable[[], None],
) -> tuple[list[RecoveryStep], list[Outcome]]:
    """The steps that the grid asks for, cheapest first, and the outcomes after them."""
    mode, variant = setup.caller.mode, setup.variant
    free = [step for step, wanted in (("repair", grid.repair), ("coerce", grid.coerce)) if wanted]

    def mend(case: _Case, step: str) -> None:
        reading, reply = reading_of(case.outcome), case.outcome.reply
        if step == "repair":
            reading = recovery.repair(reading, reply, mode, variant)
        else:
            reading = recovery.coerce(reading, variant)
        case.outcome = outcome_of(case.item, Answer(case.outcome.request, reply, reading), scorer)

    async def reask(case: _Case) -> Reply | None:
        asked = case.request or setup.request(case.item)
        request = recovery.reask_request(asked, case.outcome.reply, reading_of(case.outcome))
        try:
            reply = await dispatcher.call(request)
        except RequestRejected:
            return None
        on_reask()
        answer = Answer(request, reply, read_reply(reply, mode, variant))
        case.request, case.outcome = request, outcome_of(case.item, answer, scorer)
        for step in free:
            mend(case, step)
        return reply

    cases, steps = [_Case(*pair) for pair in answered], []
    for step in free:
        unusable = [case for case in cases if case.outcome.failure]
        for case in unusable:
            mend(case, step)
        steps.append(_tally(step, unusable, []))
    for number in range(1, grid.reasks + 1):
        # A refusal has no error to put right.
        unusable = [c for c in cases if c.outcome.failure not in (None, Failure.REFUSAL)]
        replies = await asyncio.gather(*map(reask, unusable))
        by_input = {c.item.input: r for c, r in zip(unusable, replies, strict=True) if r}
        steps.append(_tally(f"re-ask {number}", unusable, list(by_input.values())))
        if not unusable:
            break
    return steps, [case.outcome for case in cases]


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
