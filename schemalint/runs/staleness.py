"""Tells whether the user's program still makes the requests that a verdict rests on.

The program answers the verdict's rows again with no call allowed. Every request that it makes
must be in the store, and together they must add up to the outcome that was measured.
"""

import asyncio
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from schemalint.callers.caller import Answer, NeedsConnection
from schemalint.callers.own_function.answers import carries
from schemalint.callers.own_function.caller import for_trials
from schemalint.llm.endpoint import RequestRejected, UnsupportedMode
from schemalint.llm.records import Reply, Request
from schemalint.llm.secrets import hide_secrets
from schemalint.runs.dispatcher import stored_reply
from schemalint.runs.measure import Setup
from schemalint.runs.store import Store
from schemalint.runs.task import Task
from schemalint.scoring.outcome import Outcome

CHANGED = "The call has changed since the run"
_CLOCK_OR_ID = re.compile(r"[\w-]*\d[\w-]*")


class _NotStored(Exception):
    def __init__(self, request: Request) -> None:
        self.request = request


async def find_change(
    task: Task,
    setup: Setup,
    outcomes: Iterable[Outcome],
    stores: Sequence[Store],
    *,
    is_same_code: bool,
) -> str:
    """What has changed, as the end of a sentence, or "" if nothing has. Nothing is sent.

    `is_same_code` decides where the requests can't: when they differ on every call, or when the
    rows or the stored replies are gone.
    """
    items = {item.input: item for item in (*task.dataset.unlabelled, *task.dataset.items)}
    known = [outcome for outcome in outcomes if outcome.input in items]
    by_code = "" if is_same_code else "the code of your project, or a file that it reads, differs"
    if not known or not stores:
        return by_code

    async def again(outcome: Outcome, store: Store) -> Answer | Exception:
        async def send(request: Request) -> Reply:
            if (reply := stored_reply(store, setup.caller.client, request)) is None:
                raise _NotStored(request)
            return reply

        try:
            return await for_trials(setup.caller).answer(setup.variant, items[outcome.input], send)
        except (_NotStored, RequestRejected, UnsupportedMode) as stop:
            return stop

    async def change_in(outcome: Outcome) -> str:
        tries = []
        for store in stores:
            tries.append(await again(outcome, store))
            if not _difference(setup, outcome, tries[-1]):
                return ""
        return _difference(setup, outcome, tries[0])

    async def explained(outcome: Outcome, change: str) -> str:
        first = await again(outcome, stores[0])
        if not isinstance(first, _NotStored) or setup.caller.kind != "call":
            return change
        await asyncio.sleep(1)  # A clock in the prompt moves on.
        second = await again(outcome, stores[0])
        if not isinstance(second, _NotStored) or _text(first.request) == _text(second.request):
            return change
        measured, one, other = map(_steady_part, (outcome.request, first.request, second.request))
        is_edited = measured != one == other and carries(first.request, setup.variant)
        return change if is_edited else by_code

    size = task.options.concurrency
    for batch in (known[:1], *(known[at : at + size] for at in range(1, len(known), size))):
        try:
            changes = await asyncio.gather(*map(change_in, batch))
        except NeedsConnection:
            return by_code
        for outcome, change in zip(batch, changes, strict=True):
            if change:
                return await explained(outcome, change)
    return ""


def _difference(setup: Setup, then: Outcome, now: Answer | Exception) -> str:
    if isinstance(now, _NotStored):
        return _new_request(setup, hide_secrets(then.request), hide_secrets(now.request))
    if isinstance(now, RequestRejected):
        return "" if then.reply.finish == "refusal" else "it makes a request that was rejected"
    if isinstance(now, Exception):
        return str(now)
    # An answer's reply holds the totals of all its steps, so these show a step that was dropped.
    old, new = then.reply, now.reply
    is_same = (old.input_tokens, old.output_tokens) == (new.input_tokens, new.output_tokens)
    if not (is_same and math.isclose(old.seconds, new.seconds)):
        return "it no longer makes the same requests for a row"
    if setup.caller.kind == "call" and _scored(then, then.values) != _scored(
        then, now.reading.values
    ):
        return "it returns another answer from the same replies"
    return ""


def _new_request(setup: Setup, then: Request, now: Request) -> str:
    """The words quote nothing from a request but its keys and its model, since it holds a row."""
    if _text(then) == _text(now):
        return "it goes to another server, or has other routing headers"
    if setup.caller.kind == "call" and not carries(now, setup.variant):
        return "one of its steps is not the one that was measured"
    if then.get("model") != now.get("model"):
        return f"it asks {now.get('model')}, and the run measured {then.get('model')}"
    old, new = then.get("body", then), now.get("body", now)
    keys = [f"`{key}`" for key in old | new if _text(old.get(key)) != _text(new.get(key))]
    return f"its request differs in {', '.join(keys) or 'its address'}"


def _scored(outcome: Outcome, values: dict[str, Any] | None) -> str:
    """The labelled fields alone, since another may hold the time or a new id."""
    return _text(values and [values.get(name) for name in outcome.expected if name in values])


def _steady_part(request: Request) -> str:
    return f"{request.get('model')} {_CLOCK_OR_ID.sub('', _text(hide_secrets(request)))}"


def _text(value: object) -> str:
    return json.dumps(value, default=str)
