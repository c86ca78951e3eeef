"""A stronger model labels the rows that have no label, as the search comes to them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from statistics import fmean
from typing import cast

from schemalint.callers.built_prompt import BuiltPrompt
from schemalint.callers.caller import Send
from schemalint.callers.replies import Reading
from schemalint.compare.result import TeacherLabels
from schemalint.data.calls import as_labels
from schemalint.data.inputs import read_turns
from schemalint.data.item import Item
from schemalint.data.prose import compared_fields, prose_fields, without_fields
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import Client, RequestRejected, UnsupportedMode
from schemalint.llm.records import Mode, Price
from schemalint.llm.same_model import is_same_model
from schemalint.runs.dispatcher import Dispatcher
from schemalint.runs.options import RunOptions
from schemalint.runs.task import Notify, Task, client_for, ignore
from schemalint.search.asked import request_for, text_of

MOST_CHECKED = 30
_TRIAL_ROWS = 5
# The modes that show a model the whole schema, the best first.
_MODES = (Mode.JSON_SCHEMA, Mode.TOOL, Mode.STRICT_TOOL, Mode.JSON_MODE, Mode.PROMPT)


@contextmanager
def teacher_client(
    task: Task, model: str, api_base: str | None, price: Price | None, notify: Notify = ignore
) -> Iterator[Client]:
    """It has the address of the measured model if their provider is the same. Nothing is sent."""
    run = task.options
    if api_base is None and model.partition("/")[0] == run.model.partition("/")[0]:
        api_base = run.api_base
    own = RunOptions(model=model, api_base=api_base, price=price, timeout=run.timeout)
    with client_for(own, notify) as client:
        if run.max_cost is not None and client.price is None:
            raise SchemalintError(
                f"--max-cost needs the price of {model}: give --teacher-price IN,OUT"
            )
        _require_another(task, client)
        yield client


def _require_another(task: Task, teacher: Client) -> None:
    if is_same_model(task.caller.client, teacher):
        raise SchemalintError(
            f"--teacher {teacher.model} is the model being measured, so your schema would agree "
            "with it on every row: name a stronger model"
        )


class Teacher:
    """It answers the original schema, with the prompt that the measured model gets."""

    def __init__(self, task: Task, dispatcher: Dispatcher, measured: Dispatcher) -> None:
        self._task, self._dispatcher, self._measured = task, dispatcher, measured
        self._variant = task.target.variant()
        are_known = task.dataset.items or self._variant.shapes.tools
        self._fields = task.dataset.fields if are_known else None
        self._labelled: set[int] = set()
        self._prose: list[str] = []
        self._checks: list[float] = []
        self._failures: dict[int, str] = {}

    async def label(
        self, items: Sequence[Item], *, keep_calls: int = 0, keep_cost: float = 0.0
    ) -> None:
        """Fill in `labels` where it is empty. It stays so if the teacher gives no usable answer.

        Raises `BudgetSpent`, once the rows that could be paid for are labelled.
        """
        ask = partial(self._ask, keep_calls=keep_calls, keep_cost=keep_cost)
        todo = [item for item in items if not item.labels and item.row not in self._failures]
        if not self._labelled and len(todo) > _TRIAL_ROWS:
            await self._label(todo[:_TRIAL_ROWS], ask)
            todo = todo[_TRIAL_ROWS:]
        await self._label(todo, ask)

    async def check(self, items: Sequence[Item]) -> None:
        """Ask it about rows that the data labels, to learn how often it is right."""
        readings = await asyncio.gather(*map(self._ask, items))
        self._checks = [
            self._task.scorer.score(item, reading.values).value
            for item, reading in zip(items, readings, strict=True)
            if reading.values is not None
        ]

    def has_labelled(self, row: int) -> bool:
        return row in self._labelled

    @property
    def summary(self) -> TeacherLabels:
        return TeacherLabels(
            model=self._dispatcher.client.model,
            labelled=len(self._labelled),
            checked=len(self._checks),
            accuracy=fmean(self._checks) if self._checks else None,
        )

    @property
    def notices(self) -> Iterator[str]:
        if self._failures:
            yield (
                f"Rows left out because the teacher gave no usable answer: {len(self._failures)} "
                f"({self._failures[min(self._failures)]})"
            )
        fields = self._task.dataset.fields
        unscored = (name for name in fields if name not in (self._fields or fields))
        if prose := dict.fromkeys([*unscored, *self._prose]):
            yield f"Not scored, since prose is never worded twice alike: {', '.join(prose)}."

    async def _label(
        self, items: Sequence[Item], ask: Callable[[Item], Awaitable[Reading]]
    ) -> None:
        results = await asyncio.gather(*map(ask, items), return_exceptions=True)
        answered = []
        for item, result in zip(items, results, strict=True):
            if isinstance(result, Reading) and result.values is not None and not result.failure:
                answered.append((item, result.values))
            elif isinstance(result, Reading):
                self._failures[item.row] = str(result.error)
        if answered and self._fields is None:
            self._fields = compared_fields(self._task.dataset.fields, (v for _, v in answered))
        shapes = self._variant.shapes
        labels = [as_labels(shapes, {n: v.get(n) for n in self._fields or ()}) for _, v in answered]
        if shapes.tools:  # Each batch may bring other tools, with prose among their arguments.
            self._prose += prose_fields(shapes, labels, [[item.input for item, _ in answered]])
        for (item, _), own in zip(answered, labels, strict=True):
            item.labels.update(without_fields(own, self._prose))
            self._labelled.add(item.row)
        if error := next((each for each in results if isinstance(each, BaseException)), None):
            raise error
        if len(self._failures) >= _TRIAL_ROWS and not self._labelled:
            raise SchemalintError(
                f"the teacher gave no usable answer on {len(self._failures)} rows "
                f"({self._failures[min(self._failures)]}): try another --teacher"
            )

    async def _ask(self, item: Item, keep_calls: int = 0, keep_cost: float = 0.0) -> Reading:
        # In a function of several steps, the model that gets the schema is known only by now.
        _require_another(self._task, cast(Client, self._dispatcher.client))
        send, lead_in = (
            partial(each.call, keep_calls=keep_calls, keep_cost=keep_cost)
            for each in (self._dispatcher, self._measured)
        )
        try:
            if (asked := await self._as_asked(item, lead_in)) is None:
                return Reading(error="no request for the row can be seen, so it has none to answer")
            return (await self._caller.answer(self._variant, asked, send)).reading
        except RequestRejected as rejection:
            return Reading(error=str(rejection))

    @cached_property
    def _caller(self) -> BuiltPrompt:
        own, client = self._task.caller, cast(Client, self._dispatcher.client)
        is_built = isinstance(own, BuiltPrompt)
        mode = own.mode if is_built and own.mode in _MODES else _MODES[0]
        for each in (mode, *_MODES):
            with suppress(UnsupportedMode):
                client.build(self._variant.json_schema, self._variant.name, each, None, "")
                if isinstance(own, BuiltPrompt):
                    return replace(own, client=client, mode=each, effort=None)
                return BuiltPrompt(client, each, None)
        raise SchemalintError(f"{client.model} can't be sent this schema: try another --teacher")

    async def _as_asked(self, item: Item, lead_in: Send) -> Item | None:
        """The turns of the user's own request, and nothing of the row that it leaves out."""
        if self._task.caller.kind == "prompt":
            return item
        if (request := await request_for(self._task, item, lead_in)) is None:
            return None
        asked = Item(text_of(request), {}, item.row)
        with suppress(ValueError):
            return replace(asked, messages=read_turns(request["body"]))
        return asked
