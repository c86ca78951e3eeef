"""One item, asked in one way: the request, the reply and its score."""

from dataclasses import dataclass, fields
from functools import partial

from schemalint.callers.caller import Answer, Caller
from schemalint.callers.replies import Reading
from schemalint.data.item import Item
from schemalint.llm.records import Failure, Reply, Request
from schemalint.runs.dispatcher import Dispatcher
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.scorer import Scorer
from schemalint.targets.variant import Variant


@dataclass(frozen=True)
class Setup:
    """Everything in a request but the item."""

    variant: Variant
    caller: Caller

    def request(self, item: Item) -> Request:
        return self.caller.request(self.variant, item)


async def run_item(
    dispatcher: Dispatcher,
    setup: Setup,
    item: Item,
    scorer: Scorer,
    *,
    keep_calls: int = 0,
    keep_cost: float = 0.0,
) -> Outcome:
    """Raises UnsupportedMode, RequestRejected or BudgetSpent; any reply gives an outcome."""
    send = partial(dispatcher.call, keep_calls=keep_calls, keep_cost=keep_cost)
    return outcome_of(item, await setup.caller.answer(setup.variant, item, send), scorer)


def rejected(setup: Setup, item: Item, reason: str, scorer: Scorer) -> Outcome:
    """A wrong answer, so that the item stays in every comparison."""
    reply = Reply(text="", finish="refusal", cost=0.0)
    reading = Reading(failure=Failure.REFUSAL, error=reason)
    return outcome_of(item, Answer(setup.request(item), reply, reading), scorer)


def reading_of(outcome: Outcome) -> Reading:
    return Reading(**{each.name: getattr(outcome, each.name) for each in fields(Reading)})


def rescored(outcome: Outcome, item: Item, scorer: Scorer) -> Outcome:
    """The same answer, against the labels of `item`."""
    answer = Answer(outcome.request, outcome.reply, reading_of(outcome), outcome.requests)
    return outcome_of(item, answer, scorer)


def outcome_of(item: Item, answer: Answer, scorer: Scorer) -> Outcome:
    score = scorer.score(item, answer.reading.values)
    return Outcome(
        row=item.row,
        input=item.input,
        expected=item.labels,
        slice=item.slice,
        group=item.group,
        requests=answer.requests,
        request=answer.request,
        reply=answer.reply,
        score=score.value,
        fields=score.fields,
        **vars(answer.reading),
    )
