"""Reads one call of the user's function: its answer, and what of the schema its request held."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from schemalint.callers.caller import Answer, HttpReply
from schemalint.callers.own_function import messages as m
from schemalint.callers.own_function.program import Transcript
from schemalint.callers.replies import Reading, json_part, load_json, read_reply
from schemalint.llm.endpoint import RequestRejected
from schemalint.llm.provider_errors import excerpt
from schemalint.llm.records import Failure, Mode, Reply, Request, Usage
from schemalint.targets.variant import Variant

_TOKEN_COUNTS = [name for name in Usage.model_fields if name.endswith("_tokens")]
_UNUSABLE = (Failure.REFUSAL, Failure.EMPTY, Failure.CUT_OFF)
_ABOUT_A_REPLY = re.compile("Validation|JSON|Pars|UnexpectedModel")  # in an exception's name
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_ -]*[A-Za-z0-9_]|[A-Za-z0-9_]")  # never escaped
_ESCAPED_SPACE = re.compile(r"\\+[nt]")


def answer_of(transcript: Transcript, variant: Variant, labelled: Sequence[str]) -> Answer:
    """Raises `RequestRejected` if the function failed because the provider rejected it."""
    exchanges, end = transcript.exchanges, transcript.end
    structured = [each for each in exchanges if carries(each[0], variant)] or exchanges
    request: Request = dict(structured[0][0]) if structured else {}
    last = structured[-1][1] if structured else Reply(text="", cost=0.0)
    reply = _totalled(last, [reply for _, reply in exchanges])
    is_ended = isinstance(end, m.Returned) and not transcript.stopped_at
    values = _values(end.value, variant, labelled) if is_ended else None
    if values is not None:
        return Answer(
            request, reply, Reading(_parsed(last, variant), values, True, True), len(exchanges)
        )
    if exchanges and isinstance(final := exchanges[-1][1], HttpReply) and final.rejection:
        raise RequestRejected(final.rejection)
    if transcript.stopped_at and exchanges:
        return Answer(request, reply, read_reply(last, Mode.TOOL, variant))
    reading = read_reply(last, Mode.JSON_SCHEMA, variant) if exchanges else Reading()
    if isinstance(end, m.Returned):
        error = f"it returned {end.value!r:.80}, which gives no value for {', '.join(labelled)}"
        return Answer(request, reply, _failed(reading, reading.failure, error), len(exchanges))
    return Answer(
        request,
        reply,
        _failed(reading, _cause(end, reading, bool(exchanges)), end.summary),
        len(exchanges),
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


def _values(value: Any, variant: Variant, labelled: Sequence[str]) -> dict[str, Any] | None:
    shapes = variant.shapes
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(ValueError):
            value = load_json(value.lstrip())
    if isinstance(value, dict):
        fields = shapes.by_attribute(value, shapes.root)
        if fields.keys() & set(labelled):
            return dict(fields)
    if len(labelled) != 1:
        return None
    shape = shapes.properties(shapes.root).get(labelled[0], {})
    takes_object = any(each.get("type", "object") == "object" for each in shapes.options(shape))
    if (value is None and not shapes.is_nullable(shape)) or (
        isinstance(value, dict) and not takes_object
    ):
        return None
    return {labelled[0]: shapes.by_attribute(value, shape)}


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
    fields = [field for field in variant.schema.root.fields if field.sent]
    return all(_count(field.wire_name, text) or _count(field.name, text) for field in fields)


def lost_words(before: Request, after: Request, original: Variant, variant: Variant) -> list[str]:
    """The names, labels and descriptions that the edits add, and the request does not gain."""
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
