"""Reads one call of the user's function: its answer, and what of the schema its request held."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from schemalint.callers.caller import Answer, HttpReply
from schemalint.callers.own_function import messages as m
from schemalint.callers.own_function.processes import OwnRequest
from schemalint.callers.own_function.program import Transcript
from schemalint.callers.replies import Reading, json_part, load_json, read_reply
from schemalint.llm.endpoint import RequestRejected
from schemalint.llm.provider_errors import excerpt
from schemalint.llm.records import Failure, Mode, Reply, Request, Usage
from schemalint.schema.json_tree import Node, pointed
from schemalint.schema.paths import every, plain
from schemalint.schema.tool_lists import tools_in
from schemalint.schema.vocabulary import fold
from schemalint.targets.shapes import Shape, choices
from schemalint.targets.tools import ToolsVariant
from schemalint.targets.variant import Variant

Values = dict[str, Any]

_MARKDOWN = re.compile(r"^(#+ |\|.*\|$)|\*\*\S.*\*\*", re.M)  # a heading, a table or bold text
_TOKEN_COUNTS = [name for name in Usage.model_fields if name.endswith("_tokens")]
_UNUSABLE = (Failure.REFUSAL, Failure.EMPTY, Failure.CUT_OFF)
_ABOUT_A_REPLY = re.compile("Validation|JSON|Pars|UnexpectedModel")  # in an exception's name
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_ -]*[A-Za-z0-9_]|[A-Za-z0-9_]")  # never escaped
_BOUNDS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "format"),
}
_ESCAPED_SPACE = re.compile(r"\\+[nt]")


class AnswerReader:
    """Reads the answer in what the function returns, or else in the reply that it got.

    Only a field that the function has never been seen to return is taken from the reply. If it
    returns one for other rows, then leaving it out is its answer, or a fault that an edit caused.
    """

    def __init__(self, name: str, returns_nothing: bool, say: Callable[[str], None]) -> None:
        self._name, self._returns_nothing, self._say = name, returns_nothing, say
        self._returned: set[str] = set()

    def answer(self, transcript: Transcript, variant: Variant, labelled: Sequence[str]) -> Answer:
        """Raises `RequestRejected` if the function failed because the provider rejected it."""
        exchanges, end = transcript.exchanges, transcript.end
        structured = [each for each in exchanges if carries(each[0], variant)] or exchanges
        request: Request = dict(structured[0][0]) if structured else {}
        last = structured[-1][1] if structured else Reply(text="", cost=0.0)
        replies = [reply for _, reply in exchanges]

        def answer(reading: Reading, reply: Reply = last) -> Answer:
            return Answer(request, _totalled(reply, replies), reading, len(exchanges))

        if isinstance(end, m.Returned) and not transcript.stopped_at:
            values = self._own_values(end.value, variant, labelled)
            self._returned.update(values or ())
            absent = [name for name in labelled if name not in self._returned]
            # A function that can return a value means something by None.
            if absent and (end.value is not None or self._returns_nothing):
                for _, reply in reversed(structured):
                    reading = read_reply(reply, Mode.JSON_SCHEMA, variant)
                    if reading.values is not None:
                        self._say_absent(absent, values, reading.values)
                        taken = {n: v for n, v in reading.values.items() if n not in self._returned}
                        return answer(replace(reading, values=taken | (values or {})), reply)
            if values is None and end.value is not None:
                values = _bare_value(end.value, variant, labelled)
            if values is not None:
                return answer(Reading(_parsed(last, variant), values, True, True))
        if replies and isinstance(final := replies[-1], HttpReply) and final.rejection:
            raise RequestRejected(final.rejection)
        if transcript.stopped_at and exchanges:
            return answer(read_reply(last, Mode.TOOL, variant))
        reading = read_reply(last, Mode.JSON_SCHEMA, variant) if exchanges else Reading()
        if isinstance(end, m.Returned):
            error = f"it returned {end.value!r:.80}, which gives no value for {', '.join(labelled)}"
            return answer(_failed(reading, reading.failure, error))
        return answer(_failed(reading, _cause(end, reading, bool(exchanges)), end.summary))

    def _own_values(self, result: Any, variant: Variant, labelled: Sequence[str]) -> Values | None:
        shapes = variant.shapes
        if isinstance(result, str) and result.lstrip().startswith("{"):
            with suppress(ValueError):
                result = load_json(result.lstrip())
        if isinstance(result, dict):
            fields = shapes.by_attribute(result, shapes.root)
            if fields.keys() & set(labelled):
                return dict(fields)
        bare = None if self._returns_nothing else _bare_value(result, variant, labelled)
        return bare if bare and _fits(bare[labelled[0]], variant, labelled[0]) else None

    def _say_absent(self, absent: list[str], own: Values | None, replied: Values) -> None:
        if not own or any(replied.get(name) is not None for name in absent):  # A dump drops nulls.
            self._say(
                f"What {self._name} returns does not hold {', '.join(absent)}, so that is scored "
                "in the model's last reply that fits the schema, before your code has used it."
            )


def _cause(raised: m.Raised, reading: Reading, was_answered: bool) -> Failure | None:
    """What was wrong with the reply, if that is why the function raised."""
    if not was_answered or "WorkerEnded" in raised.kinds:
        return None
    if any(map(_ABOUT_A_REPLY.search, raised.kinds)):
        return reading.failure
    # A framework's own layout is no JSON either, so that alone shows nothing.
    return reading.failure if reading.failure in _UNUSABLE or reading.valid_json else None


def _failed(reading: Reading, cause: Failure | None, error: str) -> Reading:
    return replace(reading, values=None, failure=cause or Failure.EXCEPTION, error=excerpt(error))


def _bare_value(value: Any, variant: Variant, labelled: Sequence[str]) -> Values | None:
    """The result as the value of the only labelled field."""
    if len(labelled) != 1:
        return None
    shapes = variant.shapes
    shape = shapes.properties(shapes.root).get(labelled[0], {})
    takes_object = any(each.get("type", "object") == "object" for each in shapes.options(shape))
    if (value is None and not shapes.is_nullable(shape)) or (
        isinstance(value, dict) and not takes_object
    ):
        return None
    return {labelled[0]: shapes.by_attribute(value, shape)}


def _fits(value: Any, variant: Variant, name: str) -> bool:
    """Whether a bare result is of the field's kind, and not a message or a wrapper around it."""
    options = variant.shapes.options(variant.shapes.properties(variant.shapes.root).get(name, {}))

    def fits(shape: Shape) -> bool:
        kind, labels = shape.get("type"), choices(shape)
        if isinstance(value, list | dict):
            return kind in (None, "array") if isinstance(value, list) else bool(value)
        if kind in ("array", "object"):
            return False
        if kind in (None, "string") and labels is None:
            return not _MARKDOWN.search(str(value))
        return len(str(value).split()) == 1 or fold(str(value)) in map(fold, map(str, labels or ()))

    return value is None or any(map(fits, options))


def _parsed(reply: Reply, variant: Variant) -> Any:
    try:
        return load_json(json_part(reply.text, variant.json_schema))
    except ValueError:
        return None


def _totalled(last: Reply, replies: Sequence[Reply]) -> Reply:
    """The reply that held the answer, with the tokens, cost and time of all."""
    costs = [reply.cost for reply in replies if reply.cost is not None]
    tokens: dict[str, Any] = {n: sum(getattr(reply, n) for reply in replies) for n in _TOKEN_COUNTS}
    return Reply(
        text=last.text,
        finish=last.finish,
        **tokens,
        cost=sum(costs) if len(costs) == len(replies) else None,
        seconds=sum(reply.seconds for reply in replies),
    )


def carries(request: Request, variant: Variant) -> bool:
    """Whether it names every top-level field, under its wire name or its attribute's."""
    text = _text(request)
    if isinstance(variant, ToolsVariant):
        return tools_in(request.get("body")) is not None
    fields = [field for field in variant.schema.root.fields if field.sent]
    return all(_count(field.wire_name, text) or _count(field.name, text) for field in fields)


def lost_words(before: Request, after: Request, original: Variant, variant: Variant) -> list[str]:
    """The names, labels and descriptions that the edits add, and the request does not gain."""
    if isinstance(variant, ToolsVariant):
        return variant.lacking_in(after.get("body"), original)
    old, new = _text(before), _text(after)
    added = dict.fromkeys(_new_words(original, variant))
    return [words for words in added if _count(words, new) <= _count(words, old)]


def _new_words(original: Variant, variant: Variant) -> Iterator[str]:
    for owner in variant.schema.objects.values():
        earlier = {field.name: field for field in original.schema[owner.name].fields}
        for field in owner.fields:
            old = earlier.get(field.name)
            if old is None or old.wire_name != field.wire_name:
                yield field.wire_name
            yield from (str(label) for label in field.labels if not old or label not in old.labels)
            known = (old and old.description) or ""
            runs = [run for run in _PLAIN_RUN.findall(field.description or "") if run not in known]
            if runs:
                yield max(runs, key=len)


def _count(words: str, text: str) -> int:
    run = max(_PLAIN_RUN.findall(words), key=len, default="")
    return len(
        re.findall(rf"{re.escape(run)}(?![A-Za-z0-9_])(?<![A-Za-z0-9_]{re.escape(run)})", text)
    )


def _text(request: Request) -> str:
    return _ESCAPED_SPACE.sub(" ", json.dumps(request.get("body", request)))


def lost_on_the_way(variant: Variant, request: OwnRequest) -> list[str]:
    """Each field, description, label and bound that the schema has, and the request lacks.

    Where the schema is only in the prompt, its words are looked for there. A request that names
    none of the fields is some earlier step, and lacks nothing.
    """
    if isinstance(variant, ToolsVariant):
        return variant.lacking_in(request["body"])
    own, text = variant.json_schema, _text(request)
    prose, names = _words(request["body"]), _properties(_branches(own, own))

    def shared(schema: Node) -> int:
        return len(names.keys() & _properties(_branches(schema, schema)).keys())

    slots = [slot.schema for slot in request.wire.schemas(request["body"])]
    sent = max(filter(shared, slots), key=shared, default=None)
    if sent is None and not carries(request, variant):
        return []
    seen: set[int] = set()

    def compare(node: Node, other: Node | None, path: str) -> Iterator[str]:
        ours, theirs = _branches(node, own), _branches(other or {}, sent or {})
        for description in dict.fromkeys(each.get("description") for each in ours):
            if isinstance(description, str) and _words(description) not in prose:
                yield f"the description of {path}"
        labels = [label for each in ours for label in choices(each) or () if label is not None]
        offered = [str(label) for each in theirs for label in choices(each) or ()]
        # With no schema to enforce them, labels and bounds can only be words.
        words = prose if other is None else _words([each.get("description") for each in theirs])
        for label in labels:
            if str(label) not in offered and (other is not None or _words(str(label)) not in words):
                yield f"the label {label!r} of {path}"
        kept = {plain(keyword) for each in theirs for keyword in each}
        for keyword, value in {k: v for each in ours for k, v in each.items()}.items():
            if keyword in _BOUNDS and plain(keyword) not in kept:
                is_told = _words(json.dumps(value, ensure_ascii=False)) in words
                if other is not None or not is_told:
                    yield f"{keyword} {value} of {path}" + " (it is only described)" * is_told
        their_fields, fields = _properties(theirs), _properties(ours)
        for name, field in fields.items():
            if id(field) not in seen:  # A schema may be recursive.
                seen.add(id(field))
                if name in their_fields or (not their_fields and _count(name, text)):
                    yield from compare(field, their_fields.get(name), f"{path}.{name}")
                else:
                    yield f"the field {path}.{name}"

    return list(dict.fromkeys(compare(own, sent, variant.name)))


def _branches(node: Any, root: Node) -> list[Node]:
    """A node with all that describes its value: what it refers to, unions, and a list's entries."""
    found = [node] if isinstance(node, dict) else []
    for each in found:
        inner = [pointed(root, each["$ref"])] if isinstance(each.get("$ref"), str) else []
        inner += every(each, "anyOf.*", "oneOf.*", "allOf.*", "prefixItems.*", "items")
        inner += every(each, "additionalProperties")
        found += [p for p in inner if isinstance(p, dict) and not any(p is f for f in found)]
    return found


def _properties(branches: list[Node]) -> dict[str, Node]:
    return {name: node for each in branches for name, node in each.get("properties", {}).items()}


def _words(value: Any) -> str:
    """The words of all the text in some JSON data, however it was escaped, wrapped or indented."""
    text = _ESCAPED_SPACE.sub(" ", json.dumps(value))
    return " ".join(["", *re.findall("[A-Za-z0-9]+", text), ""])
