"""What the model was told about each item. A search learns from this, and never from the row.

The user's function may mask or leave out a part of the row before it asks.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

from schemalint.callers.caller import Send
from schemalint.callers.own_function.answers import carries
from schemalint.callers.own_function.caller import for_trials
from schemalint.data.item import Item
from schemalint.llm.endpoint import RequestRejected
from schemalint.llm.records import Reply, Request
from schemalint.runs.dispatcher import BudgetSpent
from schemalint.runs.task import Task
from schemalint.search.privacy import texts_in, words_of

_TURNS = ("system", "instructions", "systemInstruction", "messages", "contents", "input", "prompt")
_CONTENT = ("content", "parts", "text")


class _Found(Exception):
    """Ends a call of the user's function at the request that holds the schema."""


async def request_for(task: Task, item: Item, send: Send) -> Request | None:
    """The request with the original schema, which is not sent. `send` gets those before it."""
    original = task.target.variant()

    async def stop_at_schema(request: Request) -> Reply:
        if "body" not in request or carries(request, original):
            raise _Found(request)
        return await send(request)

    try:
        answer = await for_trials(task.caller).answer(original, item, stop_at_schema)
        request: Request = answer.request
    except _Found as found:
        request = found.args[0]
    return request if "body" in request else None


def text_of(request: Request) -> str:
    """All the text of its turns."""
    body = request.get("body", {})
    return "\n".join(text for key in _TURNS for text in _texts(body.get(key)))


def is_masked(value: Any, item: Item, asked: str) -> bool:
    """Whether the value holds a word of the row that the model was not told."""
    if asked == item.input:
        return False
    own = {word for text in texts_in(value) for word in words_of(text)}
    return bool(own.intersection(words_of(item.input)).difference(words_of(asked)))


async def asked_inputs(
    task: Task, items: Sequence[Item], indices: Sequence[int], send: Send
) -> dict[int, str]:
    """Each item's own part of its request. An item is left out if its request is not known."""
    if task.caller.kind != "call":
        return {index: _request_first(items[index]) for index in indices}

    async def whole_text(index: int) -> str:
        with suppress(BudgetSpent, RequestRejected):
            return text_of(await request_for(task, items[index], send) or {})
        return ""

    texts = zip(indices, await asyncio.gather(*map(whole_text, indices)), strict=True)
    known = {index: text for index, text in texts if text}
    own = _without_template(list(known.values()))
    return {
        index: items[index].input if items[index].input in text else part
        for (index, text), part in zip(known.items(), own, strict=True)
    }


def _request_first(item: Item) -> str:
    """An excerpt shows the start of a text, and an agent's conversation ends with the request."""
    before, found, last = item.input.rpartition("\nuser: ")
    return f"{last}\n{before}" if found and item.wants_calls else item.input


def _without_template(texts: list[str]) -> list[str]:
    """Without the words that all of them start or end with."""
    rows = [text.split() for text in texts]
    start = _shared_start(rows)
    end = _shared_start([row[start:][::-1] for row in rows])
    return [" ".join(row[start : len(row) - end] or row) for row in rows]


def _shared_start(rows: list[list[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*rows, strict=False))))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for entry in value:
            yield from _texts(entry)
    elif isinstance(value, dict):
        yield from _texts([value.get(key) for key in _CONTENT])
