"""Google's dialect of schemas, with types in capitals, `nullable` and `propertyOrdering`."""

import json
from collections.abc import Callable
from typing import Any

from schemalint.schema.json_tree import Node, without
from schemalint.schema.paths import first, plain

_COUNTS = [f"{end}{of}" for end in ("min", "max") for of in ("Items", "Length", "Properties")]
_KEYWORDS = {plain(k): k for k in (*_COUNTS, "anyOf", "additionalProperties", "propertyOrdering")}
_NULL = {"type": "null"}


def is_gemini(written: Node) -> bool:
    return str(written.get("type")).isupper() or "propertyOrdering" in written


def json_schema_of(spelled: Node) -> Node:
    return _as_json_schema(_with_children(_respelled(spelled), json_schema_of))


def _respelled(node: Node) -> Node:
    return {_KEYWORDS.get(plain(keyword), keyword): value for keyword, value in node.items()}


def _with_children(node: Node, change: Callable[[Node], Node]) -> Node:
    def visit(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    copy = dict(node)
    for keyword, value in node.items():
        if keyword in ("properties", "$defs"):
            copy[keyword] = {name: visit(child) for name, child in value.items()}
        elif keyword == "anyOf":
            copy[keyword] = [visit(child) for child in value]
        elif keyword in ("items", "additionalProperties"):
            copy[keyword] = visit(value)
    return copy


def _as_json_schema(node: Node) -> Node:
    if isinstance(node.get("type"), str):
        node["type"] = node["type"].lower()
    node |= {keyword: int(node[keyword]) for keyword in _COUNTS if keyword in node}
    fields = node.get("properties", {})
    if order := [name for name in node.pop("propertyOrdering", ()) if name in fields]:
        node["properties"] = {name: fields[name] for name in (*order, *fields)}
    if not node.pop("nullable", False):
        return node
    notes: Node = {key: node.pop(key) for key in ("title", "description", "default") if key in node}
    return {"anyOf": [*node.get("anyOf", [node]), _NULL], **notes}


class Spelling:
    """Writes an edited schema the way that the original was written."""

    def __init__(self, original: Node) -> None:
        self._originals: dict[str, Node] = {}
        self._ordered = self._several = self._capitals = self._nullable = False
        self._note(original)
        # Google's SDK states the order too, but has no need to for a single field.
        self._ordered |= self._capitals and not self._several

    def _note(self, node: Node) -> Node:
        self._originals[json.dumps(json_schema_of(node))] = node
        self._ordered |= first(node, "propertyOrdering") is not None
        self._several |= len(node.get("properties", ())) > 1
        self._capitals |= str(node.get("type")).isupper()
        self._nullable |= self._capitals or "nullable" in node
        _with_children(_respelled(node), self._note)
        return node

    def of(self, node: Node) -> Node:
        if (untouched := self._originals.get(json.dumps(node))) is not None:
            return untouched
        if self._nullable and _NULL in node.get("anyOf", ()):
            others = [branch for branch in node["anyOf"] if branch != _NULL]
            kept = others[0] if len(others) == 1 else {"anyOf": others}
            node = {**kept, **without(node, "anyOf"), "nullable": True}
        node = _with_children(node, self.of)
        if self._nullable and isinstance(node.get("type"), list) and "null" in node["type"]:
            node |= {"type": next(t for t in node["type"] if t != "null"), "nullable": True}
        if self._capitals and isinstance(node.get("type"), str):
            node["type"] = node["type"].upper()
        if self._ordered and len(node.get("properties", ())) > 1:
            node["propertyOrdering"] = list(node["properties"])
        return node
