"""Tells whether the user's program still makes the requests that a verdict rests on.

The program answers the verdict's rows again with no call allowed. Every request that it makes
must be in the store, and together they must add up to the outcome that was measured.
"""

import asyncio
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from schemalint.callers.caller import Answer, NeedsConnection
from schemalint.callers.own_function.answers import carries
from schemalint.callers.own_function.caller import for_trials, was_held_back
from schemalint.data.item import Item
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
_DAY = re.compile(
    r"(?:\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day,? \(?)?"
    r"(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}|(?:\d\d? [A-Z][a-z]+|[A-Z][a-z]+ \d\d?,?) \d{4})"
    r"(?:[T, ]+\d\d?:\d\d(?::\d\d)?(?: [AP]M)?)?(?:,? \(?[A-Z][a-z]{2,5}day\b)?"
)


class _NotStored(Exception):
    def __init__(self, request: Request) -> None:
        self.request = request


async def find_change(
    task: Task,
    setup: Setup,
    outcomes: Iterable[Outcome],
    stores: Sequence[Store],
    edited_files: str = "",
) -> str:
    """What has changed, as the end of a sentence, or "" if nothing has. Nothing is sent.

    `edited_files` is the answer where the requests can't tell: when they differ on every call,
    when the function must connect to something first, or when the rows or replies are gone.
    """
    items = {item.input: item for item in (*task.dataset.unlabelled, *task.dataset.items)}
    known = [outcome for outcome in outcomes if outcome.input in items]
    if not known or not stores:
        return edited_files
    rerun, size = _Rerun(setup, items, task.dataset.fields), task.options.concurrency
    # The first row goes alone, since a change usually shows in every row.
    for batch in (known[:1], *(known[at : at + size] for at in range(1, len(known), size))):
        try:
            changes = await asyncio.gather(*(rerun.change_in(each, stores) for each in batch))
            for outcome, change in zip(batch, changes, strict=True):
                if change:
                    is_unknown = was_held_back(setup.caller)
                    is_unknown = is_unknown or await rerun.varies(outcome, stores[0])
                    return edited_files if is_unknown else change
        except NeedsConnection:
            return edited_files
    return ""


@dataclass(frozen=True)
class _Rerun:
    setup: Setup
    items: Mapping[str, Item]  # by input
    fields: Sequence[str]  # those that can have a label

    async def change_in(self, outcome: Outcome, stores: Sequence[Store]) -> str:
        """An outcome holds if any one store's replies give it again."""
        changes = []
        for store in stores:
            changes.append(self._difference(outcome, await self._answer(outcome, store)))
            if not changes[-1]:
                return ""
        return changes[0]

    async def varies(self, outcome: Outcome, store: Store) -> bool:
        """Whether a change is only that of a clock or a random id, which no two calls share."""
        if self.setup.caller.kind != "call":
            return False
        first = await self._answer(outcome, store)
        await asyncio.sleep(1)  # A clock in the prompt moves on.
        second = await self._answer(outcome, store)
        if isinstance(first, Answer) and isinstance(second, Answer):
            return self._scored(outcome, first) != self._scored(outcome, second)
        if not (isinstance(first, _NotStored) and isinstance(second, _NotStored)):
            return False
        measured, one, other = map(_steady_part, (outcome.request, first.request, second.request))
        is_edited = measured != one == other and carries(first.request, self.setup.variant)
        return _text(first.request) != _text(second.request) and not is_edited

    async def _answer(self, outcome: Outcome, store: Store) -> Answer | Exception:
        caller = for_trials(self.setup.caller)

        async def send(request: Request) -> Reply:
            reply = stored_reply(store, caller.client, request)
            reply = reply or stored_reply(store, caller.client, _backdated(request, outcome))
            if reply is None:
                raise _NotStored(request)
            return reply

        try:
            return await caller.answer(self.setup.variant, self.items[outcome.input], send)
        except (_NotStored, RequestRejected, UnsupportedMode) as stop:
            return stop

    def _difference(self, then: Outcome, now: Answer | Exception) -> str:
        if isinstance(now, _NotStored):
            return self._new_request(hide_secrets(then.request), hide_secrets(now.request))
        if isinstance(now, RequestRejected):
            return "" if then.reply.finish == "refusal" else "it makes a request that was rejected"
        if isinstance(now, Exception):
            return str(now)
        # An answer's reply holds the totals of all its steps, so these show one that was dropped.
        old, new = then.reply, now.reply
        is_same = (old.input_tokens, old.output_tokens) == (new.input_tokens, new.output_tokens)
        if not (is_same and math.isclose(old.seconds, new.seconds)):
            return "it no longer makes the same requests for a row"
        if self.setup.caller.kind == "call" and self._scored(then, then) != self._scored(then, now):
            return "it returns another answer from the same replies"
        return ""

    def _new_request(self, then: Request, now: Request) -> str:
        """The words quote only a request's keys and its model, since the rest holds a row."""
        if _text(then) == _text(now):
            return "it goes to another server, or has other routing headers"
        if self.setup.caller.kind == "call" and not carries(now, self.setup.variant):
            return "one of its steps is not the one that was measured"
        if then.get("model") != now.get("model"):
            return f"it asks {now.get('model')}, and the run measured {then.get('model')}"
        old, new = then.get("body", then), now.get("body", now)
        keys = [f"`{key}`" for key in old | new if _text(old.get(key)) != _text(new.get(key))]
        return f"its request differs in {', '.join(keys) or 'its address'}"

    def _scored(self, outcome: Outcome, answer: Outcome | Answer) -> str:
        """The labelled fields alone, since another may hold the time or a new id."""
        values = answer.reading.values if isinstance(answer, Answer) else answer.values
        return _text(values and [values.get(name) for name in outcome.expected or self.fields])


def _backdated(request: Request, outcome: Outcome) -> Request:
    """The request as it was on the day of the outcome, if it names the present day."""
    then = (found[0] for found in _DAY.finditer(_text(outcome.request.get("body"))))
    now = datetime.now(UTC)
    days = [now + timedelta(hours=zone) for zone in (-12, 0, 14)]

    def earlier(found: re.Match[str]) -> str:
        old, numbers = next(then, found[0]), set(map(int, re.findall(r"\d+", found[1])))
        is_today = any(numbers <= {day.year, day.month, day.day} for day in days)
        return old if is_today else found[0]

    request = copy(request)  # It keeps its address.
    if "body" in request:
        request["body"] = json.loads(_DAY.sub(earlier, _text(request["body"])))
    return request


def _steady_part(request: Request) -> str:
    return f"{request.get('model')} {_CLOCK_OR_ID.sub('', _text(hide_secrets(request)))}"


def _text(value: object) -> str:
    return json.dumps(value, default=str)
