"""`--replay`: finds the schema in a log, and sends each request with a candidate in its place."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from schemalint.callers.caller import Answer, CallerKind, Send
from schemalint.callers.logged_effects import disarmed, taken_out
from schemalint.callers.replies import read_reply
from schemalint.data import paths
from schemalint.data.exports import BODY_COLUMNS, logged_requests, request_body
from schemalint.data.formats import Source, read_table
from schemalint.data.item import Item
from schemalint.data.tables import Table
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import Client, UnsupportedMode
from schemalint.llm.providers import provider_for
from schemalint.llm.records import Mode, Request
from schemalint.llm.replay import ReplayClient
from schemalint.llm.wire_formats import Body, SchemaSlot, WireFormat, format_of
from schemalint.schema.json_tree import resolve
from schemalint.schema.tool_lists import ToolList
from schemalint.targets.target import Target
from schemalint.targets.tools import ToolsTarget
from schemalint.targets.variant import Variant

MOST_LISTED = 20


@dataclass(frozen=True)
class LogEntry:
    body: Body
    url: str
    wire: WireFormat
    has_tools: bool = False  # What is measured is all its tools together.

    @classmethod
    def of(cls, body: Body | None, url: Any, has_tools: bool = False) -> "LogEntry | None":
        url = url if isinstance(url, str) else ""
        wire = format_of(body, url) or format_of(body)
        return cls(body, url, wire, has_tools) if body and wire else None

    @cached_property
    def slots(self) -> dict[str, SchemaSlot]:
        """Each under a text that is the same wherever the same schema is sent in the same way."""
        found = (self.wire.tool_lists if self.has_tools else self.wire.schemas)(self.body)
        return {json.dumps([slot.name, slot.kind, slot.schema]): slot for slot in found}


@dataclass(frozen=True)
class Log:
    """`table` and `entries` hold only the requests that have the chosen schema."""

    table: Table
    column: str
    url_column: str | None
    entries: list[LogEntry]
    key: str

    @property
    def schema(self) -> SchemaSlot:
        return self.entries[0].slots[self.key]

    def entry_of(self, item: Item) -> tuple[LogEntry, SchemaSlot]:
        url = item.cell(self.url_column) if self.url_column else ""
        entry = LogEntry.of(request_body(item.cell(self.column)), url, self.entries[0].has_tools)
        assert entry is not None
        return entry, entry.slots[self.key]


def read_log(
    data: Source, column: str | None, choice: str | None, target: Target | None, tools: bool = False
) -> Log:
    """`choice` is a schema's name or number. Without one, the target's fields choose."""
    table = read_table(data, [column] if column else BODY_COLUMNS)
    column, bodies = logged_requests(table, column)
    outer = column.rpartition(".")[0]
    has_url = outer and "url" in paths.keys_of(table, outer)
    url_column = paths.require(table, f"{outer}.url") if has_url else table.find("url")
    urls = table.columns[url_column] if url_column else [""] * len(table.rows)
    tools = tools or isinstance(target, ToolsTarget)
    entries = [LogEntry.of(body, url, tools) for body, url in zip(bodies, urls, strict=True)]
    if not any(entries):
        raise SchemalintError(
            f"{table.name}: column {column!r} holds no request for OpenAI's, Anthropic's or "
            "Gemini's API: name the column of request bodies with --input"
        )
    key = _choose(table.name, [each for each in entries if each], choice, target)
    fitting = {at: each for at, each in enumerate(entries) if each and key in each.slots}
    table.skip({at: "another schema, or none" for at in range(len(entries)) if at not in fitting})
    kept = list(fitting.values())
    if names := dict.fromkeys(name for each in kept for name in taken_out(each.body)):
        table.notices.append(
            f"Replayed without {', '.join(names)}, so that nothing is recorded in your accounts."
        )
    return Log(table, column, url_column, kept, key)


def _choose(name: str, entries: list[LogEntry], choice: str | None, target: Target | None) -> str:
    counts = Counter(key for entry in entries for key in entry.slots)
    slots = {key: slot for entry in entries for key, slot in entry.slots.items()}
    if not slots and entries[0].has_tools:
        raise SchemalintError(f"no request in {name} has tools")
    if not slots:
        raise SchemalintError(
            f"no request in {name} has a schema, as a response format or a tool. "
            "To measure one that is written into the prompt, use --call"
        )
    numbers = {key: str(number) for number, key in enumerate(slots, 1)}
    named = [key for key in slots if choice in (None, slots[key].name, numbers[key])]
    fitting = named
    if target is not None:
        wanted = {field.wire_name for field in target.schema.root.fields if field.sent}
        wanted = set(target.variant().shapes.tools) or wanted
        fitting = [key for key in named if set(_fields(slots[key])) == wanted]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        problem = f"{name} holds several {'lists of tools' if entries[0].has_tools else 'schemas'}"
    elif named and target is not None:
        problem = f"no schema that was chosen in {name} has the fields of {target.name}"
    else:
        problem = f"{name} has no schema {choice!r}"
    shown = sorted(fitting or slots, key=lambda key: -counts[key])
    lines = [
        f"  {numbers[key]}. {slots[key].name} ({slots[key].kind}, in {counts[key]:,} of the "
        f"requests): {', '.join(_fields(slots[key])):.80}"
        for key in shown[:MOST_LISTED]
    ]
    more = [f"  and {len(shown) - MOST_LISTED:,} more"] * (len(shown) > MOST_LISTED)
    advice = "Choose one by its name or number, with --replay-schema."
    if not entries[0].has_tools and sum(slots[key].kind == "tool" for key in shown) > 1:
        advice += " To measure the choice among an agent's tools, pass --tools."
    raise SchemalintError("\n".join([f"{problem}:", *lines, *more, advice]))


def _fields(slot: SchemaSlot) -> list[str]:
    if isinstance(slot.schema, list):
        return [tool["name"] for tool in ToolList(slot.schema).tools]
    root = {"$defs": slot.schema.get("definitions", {})} | slot.schema
    reference = str(root.get("$ref", "")).replace("/definitions/", "/$defs/")
    return list(resolve({"$ref": reference} if reference else root, root).get("properties", ()))


@dataclass(frozen=True)
class LoggedRequest:
    client: ReplayClient
    log: Log
    target: Target
    is_stand_in: bool = False  # its schema has not been through an SDK, as the logged one has
    identity: Mapping[str, str] = field(default_factory=lambda: {"requests": "as logged"})
    kind: CallerKind = "replay"
    calls_per_item: float = 1.0

    @property
    def mode(self) -> Mode:
        return self.log.schema.mode

    def in_mode(self, mode: Mode) -> "LoggedRequest":
        raise UnsupportedMode("under --replay, the logged request decides the mode")

    def for_target(self, other: Target) -> "LoggedRequest":
        return replace(self, is_stand_in=other is not self.target)

    def open_model(self) -> AbstractContextManager[Client]:
        return self.client.open_model()

    async def begin(self, items: Sequence[Item], send: Send) -> None:
        """There is nothing to find out."""

    def request(self, variant: Variant, item: Item) -> Request:
        entry, slot = self.log.entry_of(item)
        schema = variant.json_schema
        if self.is_stand_in and slot.strict:
            schema = provider_for(f"{entry.wire.prefix}/").repair(schema)
        tool = slot.name if slot.kind == "tool" and not entry.has_tools else None
        return self.client.request(disarmed(slot.replace(entry.body, schema)), entry.url, tool)

    async def answer(self, variant: Variant, item: Item, send: Send) -> Answer:
        request = self.request(variant, item)
        reply = await send(request)
        return Answer(request, reply, read_reply(reply, self.mode, variant))
