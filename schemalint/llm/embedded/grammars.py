"""The llguidance grammars that constrain the embedded model."""

import json
from collections.abc import Sequence
from contextlib import suppress

from schemalint.llm.prompts import NO_CALL
from schemalint.llm.records import Mode, Request
from schemalint.llm.text_format import pattern_for
from schemalint.schema.json_tree import Node, transform

_START = "%llguidance {}\nstart: "
_CALL_END = ' arguments "}"\narguments: '
_CALLS = "call: "
_MOST_CALLS = 4
_LARGEST_INTEGER = 10**15 - 1


def constraint(mode: Mode, schema: Node, name: str) -> Request:
    match mode:
        case Mode.JSON_SCHEMA:
            rule = _json(schema)
        case Mode.TOOL:
            rule = _call(name, {"type": "object"})
        case Mode.STRICT_TOOL:
            rule = _call(name, schema)
        case Mode.JSON_MODE:
            rule = _json({"type": "object"})
        case Mode.REGEX:
            rule = "/" + pattern_for(schema).replace("/", r"\/") + "/"
        case _:
            return {}
    return {"extra_body": {"grammar": _START + rule}}


def _call(name: str, arguments: Node) -> str:
    """A forced call. llama.cpp ignores `tools` when, like SmolLM2's, a chat template has none."""
    return json.dumps(f'{{"name": "{name}", "arguments": ') + _CALL_END + _json(arguments)


def any_calls(tools: Sequence[Node]) -> Request:
    """A call on each line, or none. Given a JSON list, a small model calls every tool."""
    rules = [f'{_START}(call ("\\n" call){{0,{_MOST_CALLS - 1}}}) | "{NO_CALL}"']
    openings = (json.dumps(f'{{"name": "{tool["name"]}", "arguments": ') for tool in tools)
    rules.append(_CALLS + " | ".join(f'{x} a{n} "}}"' for n, x in enumerate(openings)))
    for number, tool in enumerate(tools):
        closed = {"type": "object", "additionalProperties": False} | tool["parameters"]
        rules.append(f"a{number}: {_json(closed)}")
    return {"extra_body": {"grammar": "\n".join(rules)}}


def calls_made(text: str, request: Request) -> list[tuple[str, str]]:
    """Each tool with its arguments, if the request offered tools and the reply is whole calls."""
    with suppress(ValueError):
        if f"\n{_CALLS}" in grammar_of(request):
            calls = map(json.loads, text.rpartition("</think>")[2].strip().split("\n"))
            return [(x["name"], json.dumps(x["arguments"], ensure_ascii=False)) for x in calls]
    return []


def ending_with(grammar: str, end_token: int) -> str:
    """The grammar, with the model's own end of turn allowed once the reply is complete.

    llama.cpp allows one end token that it guesses by name, and for SmolLM2 it guesses one that
    the model never writes. A reply that ends in a number or in text could then not stop.
    """
    return grammar.replace(_START, f"{_START}reply <[{end_token}]>?\nreply: ", 1)


def after_thinking(grammar: str, opening: int, closing: int, most_tokens: int) -> str:
    """The grammar, or any text if there is none, after a thought between these two tokens.

    The thought can't be blank: when it is asked for JSON, SmolLM3 would skip it.
    """
    thought = rf"thought[max_tokens={most_tokens}]: /\n\S(?s:.*)/ & ~/(?s:.*)<\/think>(?s:.*)/"
    rules = f"{_START}<[{opening}]> thought <[{closing}]> /\\n{{0,2}}/ answer\n{thought}\nanswer: "
    return (grammar or _START + "/(?s:.*)/").replace(_START, rules, 1)


def grammar_of(request: Request) -> str:
    return str(request.get("extra_body", {}).get("grammar", ""))


def without_call(text: str, request: Request) -> str:
    """The arguments alone, if the request forced a call. They may be cut off."""
    if _CALL_END not in grammar_of(request):
        return text
    return text.partition('"arguments": ')[2].removesuffix("}")


def _json(schema: Node) -> str:
    """JSON on one line, with integers that end: a small model pays for every token, and loops."""
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    guided = {**transform(schema, _bounded), "x-guidance": {**layout, "lenient": True}}
    return f"%json {json.dumps(guided, ensure_ascii=False)}"


def _bounded(node: Node) -> Node:
    limits = [
        node.get(k, 0) for k in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
    ]
    if node.get("type") != "integer" or max(map(abs, limits)) >= _LARGEST_INTEGER:
        return node
    return {"minimum": -_LARGEST_INTEGER, "maximum": _LARGEST_INTEGER, **node}
