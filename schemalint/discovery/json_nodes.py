"""Literal JSON, from a Python dict or a .json file, with the place of every key."""

import ast
import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from schemalint.discovery.catalog import words
from schemalint.discovery.module import Site, last_name
from schemalint.discovery.names import External
from schemalint.discovery.values import Values
from schemalint.schema.model import JsonNode, Place

SUBSCHEMA_KEYS = {"properties", "items", "prefixItems", "anyOf", "oneOf", "allOf", "$defs"}
SUBSCHEMA_KEYS |= {"definitions", "additionalProperties", "any_of"}
MAX_JSON_DEPTH = 80
MAX_JSON_NODES = 100_000
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]]|[^\s,:{}\[\]"]++')


class PythonLiteral:
    """Reads a dict display, and the constants that it names."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._nodes_left = MAX_JSON_NODES

    def read(self, site: Site, place: Place, depth: int = 0) -> JsonNode:
        self._nodes_left -= 1
        if depth > MAX_JSON_DEPTH or self._nodes_left < 0:
            return JsonNode(place)
        site = self._values.literal(site)
        match self._values.of(site) if isinstance(site.node, ast.Name) else ():
            case [External(_, [made])] if is_object_call(made.node):
                site = made
        if isinstance(site.node, ast.Dict):
            return self._object(site, place, depth + 1)
        if is_object_call(site.node):
            return self._keywords(site, place, depth + 1)
        if isinstance(site.node, ast.Attribute) and last_name(site.node.value) == "Type":
            return JsonNode(place, site.node.attr)  # as in `types.Type.STRING`
        if isinstance(site.node, ast.List | ast.Tuple):
            children = [site.child(node) for node in site.node.elts]
            known = [child for child in children if not isinstance(child.node, ast.Starred)]
            items = tuple(self.read(child, child.place, depth + 1) for child in known)
            return _array(place, items, partial=len(known) < len(children))
        return JsonNode(place, self._values.constant(site))

    def _object(self, site: Site, place: Place, depth: int) -> JsonNode:
        members: dict[str, JsonNode] = {}
        partial = False
        for key, value in zip(site.node.keys, site.node.values, strict=True):
            if key is None:
                more = self.read(site.child(value), place, depth)
                members |= more.members
                partial |= more.partial or not isinstance(more.value, dict)
            elif isinstance(name := self._values.constant(site.child(key)), str):
                members[name] = self.read(site.child(value), site.child(key).place, depth)
            else:
                partial = True
        return _object(place, members, partial)

    def _keywords(self, call: Site, place: Place, depth: int) -> JsonNode:
        is_plain = last_name(call.node) == "dict"
        members = {
            site.node.arg if is_plain else _camel(site.node.arg): self.read(
                site.child(site.node.value), site.place, depth
            )
            for site in map(call.child, call.node.keywords)
            if site.node.arg
        }
        return _object(place, members, len(members) < len([*call.node.args, *call.node.keywords]))


def is_object_call(node: ast.AST) -> bool:
    """`dict(type=...)`, or an SDK's class that takes a schema's keywords."""
    return isinstance(node, ast.Call) and last_name(node) in ("dict", *words("schema-classes"))


def literal_name(site: Site, default: str = "schema") -> str:
    """The variable or function that a dict belongs to."""
    for outer in site.ancestors():
        if target := _target(outer.node):
            return last_name(target)
        if outer.is_function:
            return str(outer.node.name)
    return default


def _target(statement: ast.AST) -> ast.AST | None:
    if isinstance(statement, ast.Assign):
        return statement.targets[0]
    if type(statement).__name__ == "TypeAlias":
        return getattr(statement, "name", None)
    return statement.target if isinstance(statement, ast.AnnAssign) else None


def is_literal_schema(site: Site) -> bool:
    """Say whether a dict reads as a JSON Schema with properties, and is no part of a larger one."""
    return any(outermost(each) is site for each in _with_properties(site))


def _with_properties(site: Site) -> Iterator[Site]:
    for key, value in entries(site):
        if key == "properties":
            yield site
        elif key in SUBSCHEMA_KEYS:
            items = map(value.child, getattr(value.node, "elts", ()))
            for inner in (value, *items, *(item for _, item in entries(value))):
                yield from _with_properties(inner)


def entries(site: Site) -> list[tuple[str | None, Site]]:
    """Return the entries of a dict or the keywords of a call. A computed key is None."""
    if not isinstance(site.node, ast.Dict):
        return site.keywords() if site.is_call else []
    keys = (getattr(key, "value", None) for key in site.node.keys)
    pairs = zip(keys, map(site.child, site.node.values), strict=True)
    return [(key if isinstance(key, str) else None, value) for key, value in pairs]


def outermost(schema: Site) -> Site:
    inner = schema
    for outer in schema.ancestors():
        if is_object_call(outer.node):
            schema = outer if getattr(inner.node, "arg", None) in SUBSCHEMA_KEYS else schema
        elif not isinstance(outer.node, ast.Dict | ast.List | ast.keyword):
            break
        if isinstance(outer.node, ast.Dict) and inner.node in outer.node.values:
            key = outer.node.keys[outer.node.values.index(inner.node)]
            if isinstance(key, ast.Constant) and key.value in SUBSCHEMA_KEYS:
                schema = outer
        inner = outer
    return schema


def _camel(keyword: str) -> str:
    first, *rest = keyword.split("_")
    return first + "".join(word.title() for word in rest)


def read_json(path: Path, text: str) -> JsonNode:
    """Raises ValueError or RecursionError if the text is not JSON, or is nested too deeply."""
    data = json.loads(text, object_pairs_hook=tuple)
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def places() -> Iterator[Place]:
        for token in _TOKEN.finditer(text):
            if token[0] not in "}]":
                line = bisect_right(line_starts, token.start())
                yield Place(path, line, token.start() - line_starts[line - 1] + 1)

    return _located(data, places(), None, 0)


def _located(data: Any, places: Iterator[Place], key: Place | None, depth: int) -> JsonNode:
    """Each key and each value starts with one token, in the order in which they were parsed."""
    if depth > MAX_JSON_DEPTH:
        raise ValueError(f"nested over {MAX_JSON_DEPTH} levels deep")
    own = next(places)
    place = key or own
    if isinstance(data, tuple):
        members = {name: _located(item, places, next(places), depth + 1) for name, item in data}
        return _object(place, members, partial=False)
    if isinstance(data, list):
        items = tuple(_located(item, places, None, depth + 1) for item in data)
        return _array(place, items, partial=False)
    return JsonNode(place, data)


def _object(place: Place, members: dict[str, JsonNode], partial: bool) -> JsonNode:
    value = {name: member.value for name, member in members.items()}
    return JsonNode(place, value, members, partial=partial)


def _array(place: Place, items: tuple[JsonNode, ...], partial: bool) -> JsonNode:
    return JsonNode(place, [item.value for item in items], items=items, partial=partial)
