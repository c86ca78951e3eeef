"""`--call`: the user's function builds each request, with the candidate's patch in place."""

import ast
import json
import os
import re
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from schemalint.callers.caller import Answer, Caller, CallerKind, NeedsConnection, Send
from schemalint.callers.own_function import messages as m
from schemalint.callers.own_function.answers import (
    AnswerReader,
    carries,
    lost_on_the_way,
    lost_words,
)
from schemalint.callers.own_function.endpoints import Relay, WholeCalls, state_of
from schemalint.callers.own_function.processes import OwnRequest
from schemalint.callers.own_function.program import ImportFailed, Overlay, Program, Transcript, Use
from schemalint.callers.replies import Reading
from schemalint.data.dataset import Dataset
from schemalint.data.item import Item
from schemalint.discovery.syntax import parse
from schemalint.edits import Effect
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import Client, RequestRejected, UnsupportedMode
from schemalint.llm.records import Failure, Mode, Price, Reply, Request
from schemalint.rewrite.files import read_source, split_lines
from schemalint.stored import digest
from schemalint.targets.interpreter import is_ours
from schemalint.targets.loading import split_spec
from schemalint.targets.target import Target
from schemalint.targets.variant import Variant

TRIAL_ROWS = 3  # an error on so many rows in a row is not down to the row
_CLOCK = re.compile(r"\d:\d\d:\d\d|\b1\d{9}\b")


@contextmanager
def open_program(
    call: str | Callable[..., object],
    timeout: float,
    notify: Callable[[str], None],
    agree: Callable[[str], bool] = lambda reason: True,
    *,
    python: Path | None = None,
    first_step: bool = False,
) -> Iterator[Program]:
    """Import the project. `agree` is asked before it may connect to anything but a database.

    With `first_step`, no reply of a model reaches the function, and so it can't run a tool.
    """
    path, name = split_spec(call, "FILE:FUNCTION") if isinstance(call, str) else _source_of(call)
    if not path.is_file():
        raise SchemalintError(f"--call: {path}: no such file")
    extent = (
        "up to its first request to a model. It never gets the reply, so no tool runs"
        if first_step
        else "and trial calls run it again on some rows, up to its request"
    )
    notify(
        f"Importing {path}{'' if is_ours(python) else f' with {python}'} and calling {name} for "
        f"each row. Your code runs for real, side effects included, {extent}."
    )
    program = Program(path, name, timeout, notify, agree, python=python, first_step=first_step)
    with closing(program):
        program.start()
        yield program


def _source_of(function: Callable[..., object]) -> tuple[Path, str]:
    name = getattr(function, "__qualname__", "<none>")
    file = getattr(sys.modules.get(getattr(function, "__module__", "")), "__file__", None)
    if file is None or "<" in name or hasattr(function, "__self__"):
        raise SchemalintError(
            "`call` must be a function at the top level of a file, since a worker imports it"
        )
    return Path(file), name


@dataclass
class Function:
    """The user's function, as every candidate shares it."""

    program: Program
    columns: Mapping[str, str]  # by parameter
    labelled: Sequence[str]
    notify: Callable[[str], None]
    notices: list[str]  # for the report
    first: Request = field(default_factory=dict)  # the request that it was first seen to make
    calls_per_item: float = 1.0
    # A row, and the replies that it gets before its request with the schema.
    sample: Item | None = None
    lead_in: dict[str, Reply] = field(default_factory=dict)
    # Each of these is by overlay and input.
    requests: dict[tuple[Overlay, str], Request] = field(default_factory=dict)
    _asked: set[tuple[Overlay, str]] = field(default_factory=set)  # in a real call
    _unasked: set[str] = field(default_factory=set)  # inputs that were answered with no request
    _asking: set[str] = field(default_factory=set)  # inputs that have led to a request
    _said: set[str] = field(default_factory=set)

    @cached_property
    def reader(self) -> AnswerReader:
        return AnswerReader(self.program.name, self.program.parameters.returns_nothing, self.report)

    def report(self, notice: str) -> None:
        self.notices += [notice] * (notice not in self.notices)
        self.say_once(notice)

    def note_losses(self, original: Variant, request: Request) -> None:
        if isinstance(request, OwnRequest):
            lost = lost_on_the_way(original, request)
            notice = f"{self.program.name}'s request lacks these parts of {original.name}, so the "
            notice += f"model is not held to them: {'; '.join(lost)}."
            self.notices += [notice] * (bool(lost) and notice not in self.notices)

    def say_once(self, notice: str) -> None:
        if notice not in self._said:
            self._said.add(notice)
            self.notify(notice)

    def arguments(self, item: Item) -> dict[str, Any]:
        cells = {name: item.cell(column) for name, column in self.columns.items()}
        required = self.program.parameters.required
        return {n: cell for n, cell in cells.items() if n in required or cell not in (None, "")}

    def probe(self, overlay: Overlay, item: Item, use: Use | None = None) -> Transcript:
        """Run up to the first request that is no part of the lead-in, or else to the end."""
        found = self.program.probe(overlay, self.arguments(item), self.lead_in, use)
        is_known = item.input in self._asking and (overlay, item.input) not in self._asked
        if found.asked_nothing and is_known:
            raise self.cache_error("answered a row with no request, having asked about it before")
        if found.stopped_at:
            self._asking.add(item.input)
        return found

    async def run(self, overlay: Overlay, item: Item, send: Send, *, trial: bool) -> Transcript:
        """One whole call. Raises if the function turns out to answer from a cache."""
        transcript = await self.program.call(overlay, self.arguments(item), send, trial=trial)
        if transcript.blocked:
            raise NeedsConnection(
                f"{self.program.name} has to {transcript.blocked[0]}, and nothing may be sent"
            )
        if transcript.exchanges:
            self._asked.add((overlay, item.input))
            self._asking.add(item.input)
            self.requests.setdefault((overlay, item.input), transcript.exchanges[0][0])
        elif transcript.asked_nothing and (overlay, item.input) not in self._asked:
            self._check_unasked(overlay, item)
        return transcript

    def _check_unasked(self, overlay: Overlay, item: Item) -> None:
        """A rule may answer some rows, and a cache in memory is one candidate's own."""
        if item.input in self._asking:
            self.probe(overlay, item)  # in another process, which has no such cache
            return
        is_new = item.input not in self._unasked
        self._unasked.add(item.input)
        if is_new and len(self._unasked) == max(len(self._asked) + 1, TRIAL_ROWS):
            self.refuse_cache(item)
        self.say_once(
            f"{self.program.name} answered a row with no request that could be seen. "
            "If it asked a model in some other way, that call is neither counted nor capped."
        )

    def refuse_cache(self, item: Item) -> None:
        """Raise if an input that was answered with no request needs one once it is altered.

        A cache misses however the input is altered, which a rule for short or known texts seldom
        does.
        """
        arguments = self.arguments(item)
        texts = {name: cell for name, cell in arguments.items() if isinstance(cell, str) and cell}
        if not texts:
            return
        name, text = max(texts.items(), key=lambda pair: len(pair[1]))
        other = "z" if text[0] in "qQ" else "q"
        for altered in (f"{text} {secrets.token_hex(2)}", other + text[1:]):
            found = self.program.probe((), arguments | {name: altered}, {}, "sealed")
            if not (found.stopped_at or found.blocked):
                return
        raise self.cache_error("asks nothing about your rows, but does ask about a new input")

    def cache_error(self, sign: str) -> SchemalintError:
        return SchemalintError(
            f"no candidate could be measured, and nor could your schema: {self.program.name} "
            f"{sign}. It seems to keep its own cache of answers, which no change to the schema "
            "gets past. Switch the cache off, or give --call the function behind it"
        )

    def failure(self, raised: m.Raised | str, rows: int) -> str:
        shown = raised if isinstance(raised, str) else raised.traceback
        tried = "the only row" if rows == 1 else f"all {rows} rows tried"
        return f"{self.program.name} failed on {tried}, with your schema as it is:\n{shown}"


def function_caller(
    program: Program,
    target: Target,
    dataset: Dataset,
    *,
    concurrency: int,
    price: Price | None,
    timeout: float,
    needs_price: bool,
    max_calls: int | None,
    notify: Callable[[str], None],
) -> "OwnFunction":
    """Find out how the function asks a model. Nothing is sent unless the user agrees."""
    program.at_once = concurrency
    function = Function(program, dataset.arguments, dataset.fields, notify, dataset.notices)
    trials, blocked = _try_rows(function, dataset, max_calls)
    item, last = trials[-1]
    if (first := last.stopped_at) is None:
        return _unseen(function, target, trials, blocked, needs_price)
    if last.blocked:
        notify(
            f"{program.name} was not let {last.blocked[0]}, so its real request may "
            "differ from the one that it then made."
        )
    return _seen(function, target, item, first, Relay(first, price, timeout, needs_price))


def first_request(program: Program, dataset: Dataset) -> OwnRequest:
    """The request that holds the tools, of a program opened with `first_step`. It is not sent."""
    function = Function(program, dataset.arguments, dataset.fields, lambda notice: None, [])
    request = _try_rows(function, dataset, None)[0][-1][1].stopped_at
    assert request is not None
    return request


def _try_rows(
    function: Function, dataset: Dataset, most: int | None
) -> tuple[list[tuple[Item, Transcript]], list[str]]:
    """Trial calls until one makes a request, and what the seal stopped on the way."""
    program, items = function.program, dataset.items or dataset.unlabelled
    trials: list[tuple[Item, Transcript]] = []
    blocked: list[str] = []
    for item in items[:: max(len(items) // TRIAL_ROWS, 1)][:TRIAL_ROWS][:most]:
        found = program.probe((), function.arguments(item), {})
        blocked += found.blocked
        if found.blocked and program.ask_to_connect(found.blocked[0]):
            found = program.probe((), function.arguments(item), {})
        trials.append((item, found))
        request = found.stopped_at
        if request and (request.has_tools or not program.first_step):
            return trials, blocked
        if found.blocked:
            break
    if program.first_step:
        raise _no_step(function, [trial for _, trial in trials])
    return trials, blocked


def _no_step(function: Function, trials: list[Transcript]) -> SchemalintError:
    name, last = function.program.name, trials[-1]
    if any(trial.stopped_at for trial in trials):
        return SchemalintError(
            f"--tools scores the first step, and {name}'s first request to a model holds no "
            "tools. Give --call the function that asks with the tools"
        )
    if last.blocked:
        return NeedsConnection(f"{name} has to {last.blocked[0]} before it shows its tools")
    if isinstance(last.end, m.Raised):
        return SchemalintError(function.failure(last.end, len(trials)))
    return SchemalintError(
        f"--tools needs to see the request, and {name} answered {len(trials)} trial rows with "
        "none, as from a cache or a model in its own process"
    )


def _seen(
    function: Function, target: Target, item: Item, first: OwnRequest, relay: Relay
) -> "OwnFunction":
    program, function.first = function.program, first

    def again() -> bool:
        """Whether the same row gives the same request again."""
        second = program.probe((), function.arguments(item), {}).stopped_at
        if json.dumps(second) == json.dumps(first) and second is not None:
            relay.ignore_varying_headers(second)
            return True
        return False

    if _CLOCK.search(json.dumps(first)):
        time.sleep(1)
    if not (is_steady := again()):  # the call that was stopped may have left something behind
        program.end_idle("trial", "sealed")
        is_steady = again()
        program.reuses_trial_workers = not is_steady
        program.end_idle("trial", "sealed")
    function.requests[(), item.input] = first
    function.note_losses(target.variant(), first)
    identity = {"function": program.name, "code": program.settle(relays=True), "request": "varies"}
    if is_steady:
        identity["request"] = digest(first)
    else:
        identity["files"] = state_of(program.survey.files_read)
        function.notify(
            f"{program.name} sends another request each time for the same row, as with a clock "
            "or a random id in its prompt. So a resumed run has to pay for its replies again."
        )
    slots = first.wire.schemas(first["body"])
    return OwnFunction(function, relay, slots[0].mode if slots else Mode.PROMPT, target, identity)


def _unseen(
    function: Function,
    target: Target,
    trials: list[tuple[Item, Transcript]],
    blocked: list[str],
    needs_price: bool,
) -> "OwnFunction":
    program, (item, last) = function.program, trials[-1]
    if last.blocked:
        function.notify(
            f"{program.name} has to {last.blocked[0]} before it makes any request that can be "
            "shown. It was stopped there, and nothing was sent. The figures count one call a row."
        )
    elif isinstance(last.end, m.Raised) and all(isinstance(t.end, m.Raised) for _, t in trials):
        raise SchemalintError(function.failure(last.end, len(trials)))
    else:
        if not blocked:
            function.refuse_cache(item)
        unseen = (
            f"{program.name} answered {len(trials)} trial rows with no request that can be seen, "
            "as over gRPC, through an unknown API or from a model in its own process"
        )
        if needs_price:
            raise SchemalintError(f"--max-cost can't be kept: {unseen}. Use --max-calls instead")
        function.notify(f"{unseen}. Each row counts as one call, and its cost is unknown.")
    code, files = program.settle(relays=False), state_of(program.survey.files_read)
    calls = WholeCalls(program, code, files)
    for item, trial in trials:
        if not trial.blocked:
            calls.keep(item.input, function.arguments(item), trial)
    identity = {"function": program.name, "code": code, "files": files}
    return UnseenFunction(
        function,
        calls,
        Mode.PROMPT,
        target,
        identity,
        connects=bool(blocked),
        untried=bool(last.blocked),
    )


@dataclass(frozen=True)
class OwnFunction:
    function: Function
    client: Relay | WholeCalls
    mode: Mode
    target: Target
    identity: Mapping[str, str]
    stand_in: Target | None = None
    is_trial: bool = False
    _overlays: dict[Variant, Overlay] = field(default_factory=dict, init=False)
    _tried: dict[str, Transcript] = field(default_factory=dict, init=False)  # by `begin`

    @property
    def kind(self) -> CallerKind:
        return "call"

    @property
    def calls_per_item(self) -> float:
        return self.function.calls_per_item

    def in_mode(self, mode: Mode) -> "OwnFunction":
        raise UnsupportedMode("under --call, your function chooses the mode")

    def for_target(self, other: Target) -> "OwnFunction":
        return self if other is self.target else replace(self, stand_in=other)

    def open_model(self) -> AbstractContextManager[Client]:
        if not isinstance(self.client, Relay):
            raise SchemalintError(f"the model that {self.function.program.name} asks can't be seen")
        return self.client.open_model()

    async def begin(self, items: Sequence[Item], send: Send) -> None:
        """Run the original, to see that it works and what it asks before it sends the schema."""
        function, original = self.function, self.target.variant()
        tried: list[tuple[m.Raised | str, Failure]] = []
        for item in items[:TRIAL_ROWS]:
            transcript = self._tried[item.input] = await self._transcript((), item, send)
            try:
                reading = function.reader.answer(transcript, original, function.labelled).reading
            except RequestRejected:
                return  # reported as with any other caller
            if function.sample is None or reading.failure is None:
                self._learn(item, transcript, original)
            if reading.failure is None and (transcript.exchanges or not function.first):
                return
            if reading.failure is not None:
                end = transcript.end
                tried.append(
                    (end if isinstance(end, m.Raised) else str(reading.error), reading.failure)
                )
        if len(tried) < len(items[:TRIAL_ROWS]):
            return
        if all(failure is Failure.EXCEPTION for _, failure in tried):
            raise SchemalintError(function.failure(tried[-1][0], len(tried)))
        cause = "The replies caused that, so it counts as a wrong answer."
        function.notify(f"{function.failure(tried[-1][0], len(tried))}\n{cause}")

    def request(self, variant: Variant, item: Item) -> Request:
        if not (overlay := self._overlay(variant)):
            return self._first(overlay, item) or self.function.first
        sample = self.function.sample or item
        before, after = self._first((), sample), self._first(overlay, sample)
        if before is None:  # this row asks nothing, so it shows nothing of the change
            return self._first(overlay, item) or self.function.first
        if after is None:
            raise UnsupportedMode("with the change, your function sends no schema")
        if json.dumps(before) == json.dumps(after):
            raise UnsupportedMode(
                f"the change does not reach {self.function.program.name}'s request"
            )
        if variant.edits and (lost := lost_words(before, after, self.target.variant(), variant)):
            raise UnsupportedMode(f"{lost[0]!r} does not reach the request")
        # Only for the sample is it known what comes after the lead-in.
        return after if self.function.lead_in else self._first(overlay, item) or after

    async def answer(self, variant: Variant, item: Item, send: Send) -> Answer:
        transcript = await self._transcript(self._overlay(variant), item, send)
        answer = self.function.reader.answer(transcript, variant, self._labelled(variant))
        return self._unless_broken(variant, answer)

    async def _transcript(self, overlay: Overlay, item: Item, send: Send) -> Transcript:
        if not overlay and item.input in self._tried:
            return self._tried[item.input]
        return await self.function.run(overlay, item, send, trial=self.is_trial)

    def _unless_broken(self, variant: Variant, answer: Answer) -> Answer:
        """Once the program is seen to read a removed field, no answer without it counts."""
        for edit in variant.edits:
            if Effect.REMOVED_FIELD in edit.effects and edit.path in self.function.program.missed:
                error = f"your program reads {edit.path}, so it can't be removed"
                self.function.say_once(f"A candidate is out: {error}.")
                return replace(answer, reading=Reading(failure=Failure.EXCEPTION, error=error))
        return answer

    def _labelled(self, variant: Variant) -> Sequence[str]:
        """A schema that stands in may have other names for the labelled fields."""
        fields = variant.schema.root.fields
        own = [field.name for field in fields if field.name in self.function.labelled]
        return own or [field.name for field in fields if not field.is_reasoning]

    def _learn(self, item: Item, transcript: Transcript, original: Variant) -> None:
        function, exchanges = self.function, transcript.exchanges
        function.sample = function.sample or item
        if not exchanges or not isinstance(self.client, Relay):
            return
        carrying = [at for at, (request, _) in enumerate(exchanges) if carries(request, original)]
        if not carrying:
            function.say_once(
                f"No request of {function.program.name} names {original.name}'s fields."
            )
        function.sample, function.calls_per_item = item, len(exchanges)
        *lead_in, (request, _) = exchanges[: min(carrying, default=0) + 1]
        function.lead_in = {json.dumps(request): reply for request, reply in lead_in}
        function.requests = {((), item.input): request}
        self.client.note_schema_request(request)
        function.note_losses(original, request)

    def _overlay(self, variant: Variant) -> Overlay:
        if variant not in self._overlays:
            self._overlays[variant] = (
                _replaced(self.target, self.stand_in)
                if self.stand_in
                else _edited(self.target, variant)
            )
        return self._overlays[variant]

    def _first(self, overlay: Overlay, item: Item) -> Request | None:
        """It is None for a row that ends before it asks anything."""
        key, requests = (overlay, item.input), self.function.requests
        if key not in requests:
            try:
                requests[key] = self.function.probe(overlay, item).stopped_at or {}
            except ImportFailed as error:
                raise UnsupportedMode(str(error)) from None
        return requests[key] or None


@dataclass(frozen=True)
class UnseenFunction(OwnFunction):
    """For a function whose traffic we can't see, such as gRPC: each row counts as one call."""

    client: WholeCalls
    connects: bool = False
    untried: bool = False  # it was stopped on its way to a request, since nothing may be sent

    async def begin(self, items: Sequence[Item], send: Send) -> None:
        if self.connects:  # Its trial calls may have been charged for.
            await self.client.count_trials(send)
        await super().begin(items, send)

    def request(self, variant: Variant, item: Item) -> Request:
        return self.client.request(
            self._overlay(variant), item.input, self.function.arguments(item)
        )

    async def answer(self, variant: Variant, item: Item, send: Send) -> Answer:
        if self.untried:
            raise NeedsConnection(f"{self.function.program.name} has to connect to something")
        overlay = self._overlay(variant)
        if overlay and not self.is_trial:
            self._refuse_written_cache(overlay)
        request = self.request(variant, item)
        reply, end = await self.client.current_reply(request, send)
        answer = self.function.reader.answer(Transcript(end=end), variant, self._labelled(variant))
        answer = replace(answer, request=dict(request), reply=reply, requests=1)
        return self._unless_broken(variant, answer)

    async def _transcript(self, overlay: Overlay, item: Item, send: Send) -> Transcript:
        request = self.client.request(overlay, item.input, self.function.arguments(item))
        return Transcript(end=(await self.client.current_reply(request, send))[1])

    def _refuse_written_cache(self, overlay: Overlay) -> None:
        """Once, see that a candidate still connects for a row that the original has answered."""
        function = self.function
        if self.connects and function.sample and not function.requests:
            function.requests[overlay, function.sample.input] = {}
            with suppress(ImportFailed):  # it connects on import
                if function.probe(overlay, function.sample, "sealed").asked_nothing:
                    function.refuse_cache(function.sample)


def for_trials(caller: Caller) -> Caller:
    """The same caller, for a `send` that often raises to stop a call at one of its requests.

    Such calls leave the workers that measure untouched, and connect to nothing until the user has
    agreed to spend.
    """
    return replace(caller, is_trial=True) if isinstance(caller, OwnFunction) else caller


def files_used(caller: Caller) -> list[str]:
    """The project's code, and the files that the user's function has read so far."""
    return caller.function.program.files_used() if isinstance(caller, OwnFunction) else []


def was_held_back(caller: Caller) -> bool:
    """Whether the function was kept from a connection, and so may not have asked as it would."""
    program = caller.function.program if isinstance(caller, OwnFunction) else None
    return bool(program and program.was_blocked and not program.may_connect)


def _edited(target: Target, variant: Variant) -> Overlay:
    """The files that a worker sees in place of the project's own."""
    changes = target.changes(variant.edits) if variant.edits else []
    return tuple((os.path.realpath(new.path), new.text) for _, new in changes)


def _replaced(target: Target, other: Target) -> Overlay:
    """Another schema under the target's name, from where the target is defined."""
    if target.path is None or other.path is None or target.path.suffix != other.path.suffix:
        raise UnsupportedMode(f"{other.name} can't stand in for {target.name} in your project")
    path = os.path.realpath(target.path)
    if target.path.suffix != ".py":
        return ((path, read_source(other.path).text),)
    text, value = read_source(target.path).text, other.name
    names = {target.name, other.name}
    if not target.path.samefile(other.path):
        names = {target.name}
        importer = f"__import__('importlib').import_module('{__package__}.worker')"
        value = f"{importer}.import_file({os.path.realpath(other.path)!r}).{other.name}"
    statements = getattr(parse(text.encode()), "body", ())
    ends = [node.end_lineno or 0 for node in statements if names & _bound(node)]
    if not ends:
        raise UnsupportedMode(f"{target.name} is not at the top level of {target.path.name}")
    lines = split_lines(text)
    lines.insert(ends[-1], f"\n{target.name} = {value}\n")
    return ((path, "".join(lines)),)


def _bound(node: ast.stmt) -> set[object]:
    targets = [node, *getattr(node, "targets", ()), getattr(node, "target", None)]
    return {getattr(each, "name", None) or getattr(each, "id", None) for each in targets}
