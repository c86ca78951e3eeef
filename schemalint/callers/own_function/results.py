"""Reads one call of the user's function as an answer."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from schemalint.callers.caller import Answer, HttpReply
from schemalint.callers.own_function import messages as m
from schemalint.callers.own_function.program import Transcript
from schemalint.callers.own_function.reach import carries
from schemalint.callers.replies import Reading, json_part, load_json, read_reply
from schemalint.llm.endpoint import RequestRejected
from schemalint.llm.provider_errors import excerpt
from schemalint.llm.records import Failure, Mode, Reply, Request
from schemalint.targets.variant import Variant

_UNUSABLE = (Failure.REFUSAL, Failure.EMPTY, Failure.CUT_OFF)
_ABOUT_A_REPLY = re.compile("Validation|JSON|Pars|UnexpectedModel")  # in an exception's name


def answer_of(transcript: Transcript, variant: Variant, labelled: Sequence[str]) -> Answer:
    """Raises `RequestRejected` if the function failed because the provider rejected it."""
    exchanges, end = transcript.exchanges, transcript.end
    structured = [each for each in exchanges if carries(each[0], variant)] or exchanges
    request: Request = dict(structured[0][0]) if structured else {}
    last = structured[-1][1] if structured else Reply(text="", cost=0.0)
    reply = _totalled(last, [reply for _, reply in exchanges])
    values = _values(end.value, variant, labelled) if isinstance(end, m.Returned) else None
    if values is not None:
        return Answer(
            request, reply, Reading(_parsed(last, variant), values, True, True), len(exchanges)
        )
    if exchanges and isinstance(final := exchanges[-1][1], HttpReply) and final.rejection:
        raise RequestRejected(final.rejection)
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
    return Reply(
        text=last.text,
        finish=last.finish,
        input_tokens=sum(reply.input_tokens for reply in replies),
        output_tokens=sum(reply.output_tokens for reply in replies),
        cost=sum(costs) if len(costs) == len(replies) else None,
        seconds=sum(reply.seconds for reply in replies),
    )
