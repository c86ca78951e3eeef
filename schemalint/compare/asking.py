"""Asks one side of a comparison about items. The search's check, `eval` and `confirm` share it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from schemalint.data.item import Item
from schemalint.llm.endpoint import RequestRejected
from schemalint.runs.dispatcher import Dispatcher
from schemalint.runs.measure import Setup, rejected, run_item
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.scorer import Score, Scorer

T = TypeVar("T")
Values = dict[str, Any] | None  # None for a reply that could not be used


@dataclass(frozen=True)
class Side:
    """One way of asking. If its schema is not the task's, `names` maps the task's fields to its."""

    setup: Setup
    names: Mapping[str, str] = field(default_factory=dict)


async def ask(
    side: Side,
    dispatcher: Dispatcher,
    items: Sequence[Item],
    scorer: Scorer,
    *,
    probes: int = 0,
    on_answer: Callable[[Item, RequestRejected | None], None] = lambda item, rejection: None,
) -> list[Outcome]:
    """An outcome for each item, under the side's own field names. Raises `BudgetSpent`.

    A request that the provider rejects is a wrong answer. But if it rejects the first `probes`
    distinct inputs, the fault is the side's: that rejection is raised, and no more is paid for.
    """
    setup, scorer = side.setup, RenamingScorer(scorer, side.names)
    items = [relabelled(item, side.names) for item in items]

    async def attempt(item: Item) -> Outcome | RequestRejected:
        try:
            return await run_item(dispatcher, setup, item, scorer)
        except RequestRejected as rejection:
            return rejection

    probed: dict[int, Outcome | RequestRejected] = {}
    distinct = list({item.input: item for item in items}.values())[:probes]
    for item in distinct:
        probed[item.row] = last = await attempt(item)
        if isinstance(last, Outcome):
            break
        if item is distinct[-1]:
            raise last

    async def outcome(item: Item) -> Outcome:
        found = probed.get(item.row) or await attempt(item)
        on_answer(item, None if isinstance(found, Outcome) else found)
        return found if isinstance(found, Outcome) else rejected(setup, item, str(found), scorer)

    return await together(map(outcome, items))


async def together(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """The first error stops the other jobs, and is raised as it is."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class RenamingScorer(Scorer):
    """Shows the user's comparisons and functions the task's field names, whatever was asked."""

    def __init__(self, scorer: Scorer, names: Mapping[str, str]) -> None:
        super().__init__()
        self._scorer, self._names = scorer, names

    def score(self, item: Item, values: dict[str, Any] | None) -> Score:
        if not item.labels:
            return Score(float(values is not None), {})
        item = replace(item, labels=by_first_names(item.labels, self._names))
        values = values and values | by_first_names(values, self._names)
        score = self._scorer.score(item, values)
        return Score(score.value, _renamed(score.fields, self._names))


def relabelled(item: Item, names: Mapping[str, str]) -> Item:
    """The item with its labels under a side's `names`, less those that it has no field for."""
    if not names:
        return item
    return replace(item, labels={names[n]: label for n, label in item.labels.items() if n in names})


def as_first(outcome: Outcome, names: Mapping[str, str]) -> Outcome:
    """The outcome under the task's field names. `names` are those of its own side or cell."""
    if all(name == own for name, own in names.items()):
        return outcome
    update = {
        "expected": by_first_names(outcome.expected, names),
        "values": outcome.values and by_first_names(outcome.values, names),
        "fields": by_first_names(outcome.fields, names),
    }
    return outcome.model_copy(update=update)


def by_first_names(values: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    """Values that go by a side's dotted paths, under the task's."""
    return _renamed(values, {own: first for first, own in names.items()})


def _renamed(values: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    parts = ((path.partition("."), value) for path, value in values.items())
    return {names.get(top, top) + dot + rest: value for (top, dot, rest), value in parts}


def differ(one: Values, other: Values, fields: Sequence[str], item: Item, scorer: Scorer) -> bool:
    """Whether two answers with the same field names could be scored apart, whatever the label.

    A lenient scorer does not make them agree: one may be near enough to a label, and the other not.
    """
    if one is None or other is None:
        return one is not other
    if all(one.get(name) == other.get(name) for name in fields):
        return False
    return any(
        each.score(replace(item, labels={name: label.get(name) for name in fields}), answer).value
        < 1
        for each in (Scorer(), scorer)
        for label, answer in ((one, other), (other, one))
    )
