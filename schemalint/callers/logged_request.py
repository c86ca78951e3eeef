"""`--replay`: each request is sent as it was logged, with the candidate's schema in its place."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from schemalint.callers.caller import Answer, CallerKind, Send
from schemalint.callers.logged_effects import disarmed
from schemalint.callers.logged_schemas import Log
from schemalint.callers.replies import read_reply
from schemalint.data.item import Item
from schemalint.llm.endpoint import Client, UnsupportedMode
from schemalint.llm.providers import provider_for
from schemalint.llm.records import Mode, Request
from schemalint.llm.replay import ReplayClient
from schemalint.targets.target import Target
from schemalint.targets.variant import Variant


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
