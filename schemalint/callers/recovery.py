"""Ways to rescue a reply that could not be scored. None of them changes a reading that could."""

from typing import Any

import json_repair

from schemalint.callers.replies import Reading, check, json_part, load_json, validator_for
from schemalint.data import cells
from schemalint.llm.prompts import COMPLAINT, TEXT_MODES
from schemalint.llm.records import Failure, Mode, Reply, Request
from schemalint.llm.text_format import spell
from schemalint.schema.json_tree import Node, alternatives, choices
from schemalint.targets.variant import Variant


def repair(reading: Reading, reply: Reply, mode: Mode, variant: Variant) -> Reading:
    """Mend broken or cut-off JSON: quotes, commas, closing brackets."""
    if reading.failure not in (Failure.INVALID_JSON, Failure.CUT_OFF) or mode in TEXT_MODES:
        return reading
    try:
        parsed = load_json(json_repair.repair_json(json_part(reply.text, variant.json_schema)))
    except (ValueError, RecursionError):
        return reading
    return check(parsed, variant) if parsed and isinstance(parsed, dict | list) else reading


def coerce(reading: Reading, variant: Variant) -> Reading:
    """Read each value that is off the schema as a label in a sheet would be: "12" as 12."""
    if reading.failure is not Failure.OFF_SCHEMA:
        return reading
    schema = variant.json_schema
    return check(_coerced(reading.parsed, schema, schema), variant)


def reask_request(request: Request, reply: Reply, reading: Reading) -> Request:
    """The same conversation, carried on with the reply and what was wrong with it."""
    complaint = f"{COMPLAINT}{reading.error}\nAnswer again, in the same format."
    turns = [
        {"role": "assistant", "content": reply.text.strip() or "(no reply)"},
        {"role": "user", "content": complaint},
    ]
    return {**request, "messages": [*request["messages"], *turns]}


def _coerced(value: Any, node: Node, root: Node) -> Any:
    fits = validator_for({"$defs": root.get("$defs", {}), **node}).is_valid
    if not node or fits(value):
        return value
    attempts = [_as(value, branch, root) for branch in alternatives(node, root)]
    return next(filter(fits, attempts), attempts[0] if len(attempts) == 1 else value)


def _as(value: Any, node: Node, root: Node) -> Any:
    kind = node.get("type")
    if kind == "object" and isinstance(value, dict):
        fields, others = node.get("properties", {}), node.get("additionalProperties")
        others = others if isinstance(others, dict) else {}
        return {key: _coerced(item, fields.get(key, others), root) for key, item in value.items()}
    if kind == "array" and isinstance(value, list):
        return [_coerced(item, node.get("items") or {}, root) for item in value]
    if isinstance(value, dict | list) or value is None:
        return value
    if kind in ("object", "array"):
        return _unquoted(value, node, root)
    if kind == "null":
        return None if spell(value).strip().lower() in ("", "null", "none") else value
    if labels := choices(node):
        read = cells.choice_reader(labels, {})
    elif kind in ("integer", "number"):
        read = cells.number_reader((), whole=kind == "integer")
    elif kind == "boolean":
        read = cells.read_boolean
    else:
        return spell(value) if kind == "string" else value
    try:
        return read(value)
    except ValueError:
        return value


def _unquoted(value: Any, node: Node, root: Node) -> Any:
    """A list or an object that arrived as a string of JSON."""
    try:
        inner = load_json(spell(value))
    except ValueError:
        return value
    return _as(inner, node, root) if isinstance(inner, dict | list) else value
