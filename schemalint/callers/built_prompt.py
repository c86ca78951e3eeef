"""The caller whose request we build, from a system prompt, shots and the item's input."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from schemalint.callers.caller import Answer, Caller, CallerKind, Send
from schemalint.callers.replies import read_reply
from schemalint.data import templates
from schemalint.data.item import Item
from schemalint.llm.endpoint import Client, Input, Shot
from schemalint.llm.records import Mode, Request
from schemalint.schema.wire import WireField
from schemalint.targets.target import Target
from schemalint.targets.variant import Variant


@dataclass(frozen=True)
class BuiltPrompt:
    client: Client
    mode: Mode
    prompt: str | None
    columns: Collection[str] = ()  # those that the prompt may name
    shots: Sequence[Item] = ()
    shot_reasoning: bool = True  # whether shots show the data's reasoning, where they can
    identity: Mapping[str, str] = field(default_factory=dict)
    kind: CallerKind = "prompt"
    calls_per_item: float = 1.0
    effort: str | None = None

    def in_mode(self, mode: Mode) -> "BuiltPrompt":
        return replace(self, mode=mode)

    def for_target(self, other: Target) -> "BuiltPrompt":
        return self

    def open_model(self) -> AbstractContextManager[Client]:
        return nullcontext(self.client)

    async def begin(self, items: Sequence[Item], send: Send) -> None:
        """There is nothing to find out."""

    def request(self, variant: Variant, item: Item) -> Request:
        def lookup(name: str) -> str | None:
            """`{answer}` is a field's name as the model sees it, and `{company}` a row's cell."""
            if name in variant.schema.root.names:
                return variant.wire_name(variant.name, name)
            return item.text(name) if name in self.columns else None

        prompt = self.prompt and templates.fill(self.prompt, lookup)
        schema, shots = variant.json_schema, self.shown(variant)
        return self.client.build(
            schema, variant.name, self.mode, prompt, _input(item), shots, self.effort
        )

    async def answer(self, variant: Variant, item: Item, send: Send) -> Answer:
        request = self.request(variant, item)
        reply = await send(request)
        return Answer(request, reply, read_reply(reply, self.mode, variant))

    def shown(self, variant: Variant) -> list[Shot]:
        """The shots, under the names and in the order of this schema."""
        return [(_input(item), variant.to_wire(self._values(variant, item))) for item in self.shots]

    def _values(self, variant: Variant, item: Item) -> dict[str, Any]:
        answer = item.whole_answer or item.labels
        thought = reasoning_field(variant, answer) if self.shot_reasoning else None
        if thought is None or not item.reasoning:
            return answer
        text = item.reasoning.splitlines() if thought.kind == "list" else item.reasoning
        return {**answer, thought.name: text}


def effort_of(caller: Caller) -> str | None:
    """The level that we set. None stands for the model's own, or for that of the user's request."""
    return caller.effort if isinstance(caller, BuiltPrompt) else None


def reasoning_field(variant: Variant, labelled: Collection[str]) -> WireField | None:
    """The field that a reasoning column's text can fill."""
    fields = (field for field in variant.schema.root.fields if field.name not in labelled)
    first = next((field for field in fields if field.is_reasoning), None)
    return first if first and not first.objects else None


def spelled_out(prompt: str) -> set[str]:
    """The words that stand in the prompt outside placeholders."""
    return set(re.findall(r"\w+", templates.fill(prompt, lambda _: " ")))


def _input(item: Item) -> Input:
    return item.input if item.messages is None else item.turns()
