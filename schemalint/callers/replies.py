"""Read a reply, keeping apart whether it is JSON, fits the schema and passes the class."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from pydantic import ValidationError
from referencing import Registry

from schemalint.llm import text_format
from schemalint.llm.prompts import TEXT_MODES
from schemalint.llm.records import Failure, Mode, Reply
from schemalint.schema.json_tree import Node, resolve, transform, without
from schemalint.targets.tools import ToolsVariant
from schemalint.targets.variant import Variant

# Many chat templates put the opening tag into the prompt, so a reply may have only the closing one.
_THINKING_START = re.compile(r"\s*(<(think|thinking|thought|reasoning|seed:think)>|\[THINK\])")
_THINKING_END = re.compile(r"</(think|thinking|thought|reasoning|seed:think)>|\[/THINK\]")
_FENCED = re.compile(r"```(?:json)?\s*(.*?)```", re.S | re.I)
# Where JSON starts, unlike the brackets of prose such as "{name}" or "[see below]".
_OBJECT_START = re.compile(r"""\{\s*(?:["'}]|\w+\s*:)""")
_ARRAY_START = re.compile(r"""\[\s*["'{\[\]\d-]""")
_INVALID = "(invalid)"
_MAX_DEPTH = 64
_MAX_ERROR = 500


@dataclass(frozen=True)
class Reading:
    parsed: Any = None  # wire names, in the order of arrival
    values: dict[str, Any] | None = None  # attribute names; None unless the reply can be scored
    valid_json: bool = False
    schema_valid: bool = False
    failure: Failure | None = None
    error: str | None = None


def read_reply(reply: Reply, mode: Mode, variant: Variant) -> Reading:
    if reply.finish == "refusal":
        return Reading(failure=Failure.REFUSAL, error="the model refused to answer")
    cut_off = Reading(failure=Failure.CUT_OFF, error="the reply reached the token limit")
    if isinstance(variant, ToolsVariant) and (reply.calls or reply.text.strip()):
        is_cut = reply.finish == "length" and (reply.calls or not reply.text.strip()[0].isalpha())
        return cut_off if is_cut else _read_calls(reply, variant)
    if reply.finish == "invalid" and reply.calls and reply.text != reply.calls[0][1]:
        why = f"the model called another tool, {reply.calls[0][0]}: to measure that, pass --tools"
        return Reading(failure=Failure.OFF_SCHEMA, error=why)
    if not reply.text.strip():
        empty = Reading(failure=Failure.EMPTY, error="the reply is empty")
        return cut_off if reply.finish == "length" else empty
    try:
        parsed = _parse(reply.text, mode, variant.json_schema)
    except ValueError as error:
        invalid = Reading(failure=Failure.INVALID_JSON, error=str(error))
        return cut_off if reply.finish == "length" else invalid
    reading = check(parsed, variant)
    if reply.finish == "invalid" and reading.failure is None:
        why = "the provider rejected the model's reply"
        return Reading(parsed, None, True, False, Failure.OFF_SCHEMA, why)
    # Whole JSON followed by chatter lost nothing, but a cut tool call can arrive as `{}`,
    # and cut text shows no sign of what is missing.
    whole = reading.failure is None and bool(parsed) and mode not in TEXT_MODES
    return cut_off if reply.finish == "length" and not whole else reading


def _read_calls(reply: Reply, variant: ToolsVariant) -> Reading:
    """The choice of tool is scored even if its arguments are at fault. Those match no label."""
    if reply.finish == "invalid" and not reply.calls:
        return Reading(failure=Failure.OFF_SCHEMA, error="the provider rejected the model's call")
    calls, faults = [], dict[Failure, str]()
    for name, text in reply.calls:
        try:
            given = load_json(text.strip() or "{}") or {}
        except ValueError as error:
            faults[Failure.INVALID_JSON], given = f"{name}: it is not valid JSON: {error}", text
        arguments = given if isinstance(given, dict) else {_INVALID: given}
        if problems := _faults_in(variant, name, given):
            faults.setdefault(Failure.OFF_SCHEMA, next(iter(problems.values())))
            arguments = {k: {_INVALID: v} if k in problems else v for k, v in arguments.items()}
        calls.append({"name": name, "arguments": arguments})
    failure, why = next(iter(faults.items()), (None, None))
    is_json = Failure.INVALID_JSON not in faults
    return Reading(calls, variant.validate(calls), is_json, not faults, failure, why)


def _faults_in(variant: ToolsVariant, name: str, given: Any) -> dict[Any, str]:
    """What is wrong with a call, by argument. One that is null counts as absent."""
    if name not in variant.by_wire_name:
        return {None: f"there is no tool called {name}"}
    errors = _validator(variant, name).iter_errors(given)
    return {
        next(iter(each.path), None): _located([name, *each.path], each.message)
        for each in errors
        if each.instance is not None
    }


def check(parsed: Any, variant: Variant) -> Reading:
    """Hold JSON data to the schema, and then to the class and its validators."""
    if problem := best_match(_validator(variant).iter_errors(parsed)):
        message = _located(problem.absolute_path, problem.message)
        return Reading(parsed, None, True, False, Failure.OFF_SCHEMA, message)
    try:
        return Reading(parsed, variant.validate(parsed), True, True)
    except ValidationError as error:
        message = "; ".join(_located(each["loc"], each["msg"]) for each in error.errors())
        return Reading(parsed, None, True, True, Failure.VALIDATOR, message[:_MAX_ERROR])


def json_part(text: str, schema: Node) -> str:
    """A reply from where its JSON starts: without thinking, a preamble or a fence."""
    text = _after_thinking(text).strip()
    if text.startswith(("{", "[")) and _opening(text, schema) == 0:
        return text
    for fenced in _FENCED.findall(text):
        if _opening(fenced, schema) == 0:
            return text[text.index(fenced) :]
    return text[_opening(text, schema) or 0 :]


def load_json(text: str) -> Any:
    """The JSON value that opens a text. Raises ValueError, also for data that can't be stored."""
    try:
        decoder = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)
        value, end = decoder.raw_decode(text)
        json.dumps(value, ensure_ascii=False).encode()  # refuses a lone surrogate
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(value, dict | list) and text[end:].strip("` \r\n"):
        raise ValueError("it is prose")
    if _depth_exceeds(value, _MAX_DEPTH):
        raise ValueError("it is nested too deeply")
    return value


def _after_thinking(text: str) -> str:
    """Thinking often holds drafts of the answer. If it never ends, there is no answer."""
    opened = _THINKING_START.match(text)
    for end in _THINKING_END.finditer(text):
        if opened or not _is_inside_json(text, end.start()):
            rest = text[end.end() :]
            return _after_thinking(rest) if _THINKING_START.match(rest) else rest
    return "" if opened else text


def _is_inside_json(text: str, position: int) -> bool:
    """An answer may quote a tag in one of its strings."""
    if start := _OBJECT_START.search(text, 0, position):
        with suppress(ValueError, RecursionError):
            return json.JSONDecoder().raw_decode(text, start.start())[1] > position
    return False


def _parse(text: str, mode: Mode, schema: Node) -> Any:
    if mode in TEXT_MODES:
        text = _after_thinking(text)
        if not text.lstrip().startswith(("{", "```")):
            if values := text_format.parse(text, schema):
                return load_json(json.dumps(values))
            raise ValueError("no field could be read from the reply")
    try:
        return load_json(json_part(text, schema))
    except ValueError as error:
        raise ValueError(f"the reply is not valid JSON: {error}") from None


def _opening(text: str, schema: Node) -> int | None:
    """A list counts only if the schema wants one, or it wraps objects."""
    wants_list = resolve(schema, schema).get("type") == "array"
    starts = [_OBJECT_START.search(text), re.search(r"\[\s*\{", text)]
    if wants_list:
        starts.append(_ARRAY_START.search(text))
    return min((start.start() for start in starts if start), default=None)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def _depth_exceeds(value: Any, limit: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return limit == 0 or any(_depth_exceeds(child, limit - 1) for child in children)


def validator_for(schema: Node) -> Validator:
    # With a registry of its own, jsonschema does not fetch a `$ref` from the network.
    draft = validators.validator_for(schema, Draft202012Validator)
    return draft(transform(schema, _checkable), registry=Registry())


@lru_cache(maxsize=256)
def _validator(variant: Variant, tool: str = "") -> Validator:
    if isinstance(variant, ToolsVariant):
        return validator_for({"type": "object"} | variant.by_wire_name[tool][1]["parameters"])
    return validator_for(variant.json_schema)


def _checkable(node: Node) -> Node:
    """Pydantic takes patterns that `re` does not. Those are left for the class to check."""
    if node.get("nullable") is True:  # OpenAPI's word, which some generators use
        return {"anyOf": [_checkable(without(node, "nullable")), {"type": "null"}]}
    try:
        for pattern in [node.get("pattern", ""), *node.get("patternProperties", ())]:
            re.compile(pattern)
    except re.error:
        return without(node, "pattern", "patternProperties")
    return node


def _located(path: Any, message: str) -> str:
    if len(message) > _MAX_ERROR:  # jsonschema quotes the whole value ahead of its complaint
        message = f"{message[: _MAX_ERROR // 2]} ... {message[-_MAX_ERROR // 2 :]}"
    place = ".".join(map(str, path))
    return f"{place}: {message}" if place else message
