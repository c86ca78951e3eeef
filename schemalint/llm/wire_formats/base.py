"""What every wire format can do, and what each must say about itself."""

import base64
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal
from urllib.parse import quote, unquote, urlsplit

from schemalint.llm.endpoint import TransientError
from schemalint.llm.provider_errors import excerpt, read_error
from schemalint.llm.records import Finish, Mode, Reply, Usage
from schemalint.llm.secrets import without_secrets
from schemalint.schema.json_tree import Node
from schemalint.schema.paths import Path, find, first, with_value
from schemalint.schema.tool_lists import tools_in

Body = dict[str, Any]
Event = dict[str, Any]  # a JSON object of a response, whole or streamed
Kind = Literal["response", "tool"]

# The reasons for which the APIs end a reply early.
_ENDINGS: dict[Finish, str] = {
    "length": "length|model_length|max_tokens|max_output_tokens|model_context_window_exceeded",
    "refusal": "refusal|content_filter(ed)?|guardrail_intervened|blocklist|spii|language"
    "|escalation|(image_)?(safety|recitation|prohibited_content)",
    "invalid": r"malformed_\w+|unexpected_tool_call|too_many_tool_calls|schema_enforcement_failed",
}


@dataclass(frozen=True)
class SchemaSlot:
    """A schema inside a request body."""

    name: str
    kind: Kind
    path: Path
    strict: bool
    schema: Any  # as JSON Schema, however the body spells it, or else a list of tools
    spell: Callable[[Node], Any] = field(compare=False, repr=False)

    @property
    def mode(self) -> Mode:
        """The nearest of our modes."""
        if self.kind == "response":
            return Mode.JSON_SCHEMA
        return Mode.STRICT_TOOL if self.strict else Mode.TOOL

    def replace(self, body: Body, schema: Node) -> Body:
        """A copy of the body with another schema here, and all else as it was."""
        if json.dumps(schema) == json.dumps(self.schema):
            return body
        replaced: Body = with_value(body, self.path, self.spell(schema))
        return replaced


@dataclass
class ReplyParts:
    """A reply as it is gathered from the events of a response."""

    text: str = ""
    refusal: str = ""
    calls: dict[Any, tuple[str, str]] = field(default_factory=dict)  # a name and its arguments
    ending: str | None = None  # the API's own word; None until the reply is known to be whole
    usage: Usage = field(default_factory=Usage)

    def add_call(self, key: Any, name: str | None, arguments: Any) -> None:
        """Start or carry on a call. Its arguments are an object, or a piece of JSON text."""
        if isinstance(arguments, dict):
            arguments = json.dumps(arguments, ensure_ascii=False)
        known, so_far = self.calls.get(key, ("", ""))
        self.calls[key] = (known or name or "", so_far + (arguments or ""))

    def reply(self, max_tokens: int | None, tool: str | None = None) -> Reply:
        calls = [text for name, text in self.calls.values() if tool in (None, name)]
        others = ", ".join(f"{name}({text})" for name, text in self.calls.values())
        text = self.refusal or (calls[0] if calls else self.text or others)
        ending = (self.ending or "").lower()
        early = (f for f, words in _ENDINGS.items() if re.fullmatch(words, ending))
        finish: Finish = next(early, "stop")
        if self.refusal:
            finish = "refusal"
        elif finish == "stop" and calls and max_tokens and self.usage.output_tokens >= max_tokens:
            finish = "length"  # some APIs report a call as finished though it ran into the limit
        elif finish in ("stop", "invalid") and not text.strip():
            finish = "empty"
        elif finish == "stop" and tool and not calls:
            finish = "invalid"
        made = [(_storable(name), _storable(text)) for name, text in self.calls.values()]
        return Reply(text=_storable(text), calls=made, finish=finish, **self.usage.model_dump())


def _storable(text: str) -> str:
    """JSON can spell a lone surrogate, which could not be stored."""
    return text.encode(errors="replace").decode()


class WireFormat(ABC):
    name: ClassVar[str]
    path: ClassVar[str]  # a pattern for the end of the URL's path, with any `model` as a group
    conversation: ClassVar[tuple[str, ...]] = ("messages",)  # a body has one of these keys
    marks: ClassVar[tuple[str, ...]] = ()  # what tells its bodies from those of later formats
    limits: ClassVar[tuple[str, ...]]  # where the limit on output tokens may be
    responses: ClassVar[tuple[str, ...]]  # where the schema of a response format may be
    tools: ClassVar[tuple[str, ...]]  # where the schemas of tools may be
    model_key: ClassVar[str] = "model"
    # For sending: litellm's prefix for the API's owner, and the variables for key and address.
    prefix: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    address_variables: ClassVar[tuple[str, ...]]
    address: ClassVar[str | None]
    route: ClassVar[str]  # what follows the address in a URL

    def serves(self, path: str, body: Body) -> bool:
        return bool(re.search(f"(?:{self.path})$", path) and body.keys() & self.conversation)

    def resembles(self, body: Body) -> bool:
        """Whether a body that came without a URL is in this format."""
        return self.conversation[0] in body and first(body, *self.marks) is not None

    def model(self, body: Body, url: str = "") -> str | None:
        found = re.search(f"(?:{self.path})$", urlsplit(url).path.rstrip("/"))
        name = body.get(self.model_key) or unquote((found and found.groupdict().get("model")) or "")
        return str(name).removeprefix("models/") or None

    def max_tokens(self, body: Body) -> int | None:
        limit = first(body, *self.limits)
        return int(limit) if isinstance(limit, int | float) and limit > 0 else None

    def schemas(self, body: Body) -> list[SchemaSlot]:
        slots = []
        for pattern in (*self.responses, *self.tools):
            kind: Kind = "response" if pattern in self.responses else "tool"
            for path, spelled in find(body, pattern):
                schema, spell = self.dialect(spelled)
                if isinstance(schema, dict):
                    around: list[Any] = [body]  # the objects that hold the schema, nearest first
                    for step in path[:-1]:
                        around.insert(0, around[0][step])
                    name = first(around[:-1], "*.name") or schema.get("title") or "response"
                    strict = first(around[:-1], "*.strict") is True
                    slots.append(SchemaSlot(str(name), kind, path, strict, schema, spell))
        return slots

    def tool_lists(self, body: Body) -> list[SchemaSlot]:
        """All the tools of a request as one slot, if it has any."""
        if (found := tools_in(body)) is None:
            return []
        return [SchemaSlot("tools", "tool", found[0], False, found[1], lambda listed: listed)]

    def read(
        self,
        body: Body,
        status: int,
        headers: Mapping[str, str],
        content: bytes,
        *,
        where: str,
        tool: str | None = None,
    ) -> Reply:
        """The reply to a request, without its cost. Raises what `Endpoint.send` raises.

        Its text is the arguments of the call to `tool`. With no tool named, it is those of the
        first call, or else the model's text. `where` names the model in messages.
        """
        if not 200 <= status < 300:
            said = without_secrets(content.decode(errors="replace"), body)
            return read_error(status, headers, said, where)
        try:
            events = _events_in(content)
            if error := next(filter(None, map(self.error_in, events)), None):
                return read_error(status, headers, json.dumps({"error": error}), where)
            answer = self.answer(body, events)
            if answer.ending is not None:
                return answer.reply(self.max_tokens(body), tool)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            pass
        said = excerpt(content[:2000].decode(errors="replace"))
        raise TransientError(f"{where} sent no whole reply: {said}", may_be_billed=True)

    def error_in(self, event: Event) -> Any:
        return event.get("error")

    @abstractmethod
    def answer(self, body: Body, events: list[Event]) -> ReplyParts: ...

    def url(self, address: str, model: str) -> str:
        return address + self.route.format(model=quote(model, safe=""))

    def headers(self, key: str | None, body: Body) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def for_model(self, body: Body, model: str) -> Body:
        return {**body, self.model_key: model}

    def dialect(self, spelled: Any) -> tuple[Any, Callable[[Node], Any]]:
        """The JSON Schema that a value in a body stands for, and the way back."""
        if isinstance(spelled, str) and spelled.lstrip().startswith("{"):
            with suppress(ValueError):
                return json.loads(spelled), json.dumps
        return spelled, lambda schema: schema


def _events_in(content: bytes) -> list[Event]:
    """The JSON objects in a response body. Raises ValueError if it has no known framing."""
    if content.startswith(b"\0"):  # the high byte of a frame's length
        return list(_aws_events(content))
    text = content.decode("utf-8-sig", errors="replace").strip()
    if not text.startswith(("{", "[")):
        events = list(_server_sent_events(text))
    elif re.match(r"\{[^\n]*\}\r?\n\s*\{", text):
        events = [json.loads(line) for line in text.split("\n") if line.strip()]
    else:
        events = whole if isinstance(whole := json.loads(text), list) else [whole]
    if not events or not all(isinstance(event, dict) for event in events):
        raise ValueError("it holds no JSON object")
    return events


def _server_sent_events(text: str) -> Iterator[Event]:
    for block in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        if block.startswith("{"):  # how Gemini ends a stream with an error
            yield json.loads(block)
        data = "\n".join(re.findall("^data: ?(.*)", block, re.M))
        if data.strip() not in ("", "[DONE]"):
            yield json.loads(data)


def _aws_events(content: bytes) -> Iterator[Event]:
    """Each event under its type, as boto3 gives it, or else the model's own chunk."""
    from botocore.eventstream import EventStreamBuffer, ParserError  # type: ignore[import-untyped]

    frames = EventStreamBuffer()
    frames.add_data(content)
    try:
        for frame in frames:
            headers, payload = frame.headers, json.loads(frame.payload or "{}")
            if headers.get(":message-type", "event") != "event":
                kind = headers.get(":exception-type") or headers.get(":error-code")
                yield {"error": {"type": kind, "message": headers.get(":error-message"), **payload}}
            elif headers[":event-type"] == "chunk":
                yield json.loads(base64.b64decode(payload["bytes"]))
            else:
                yield {headers[":event-type"]: payload}
    except ParserError as error:
        raise ValueError(str(error)) from None
