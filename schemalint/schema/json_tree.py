"""Ways around a JSON Schema that keep the order of its keys."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from jsonpointer import JsonPointer, JsonPointerException, resolve_pointer

from schemalint.schema.paths import Path

Node = dict[str, Any]

_BY_NAME = ("$defs", "properties", "patternProperties")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE = ("items", "additionalProperties")
_SIGNS = ("properties", "patternProperties", "items", "anyOf", "oneOf", "$ref")


def schemas_in(
    value: Any, at: Path = (), name: Any = None
) -> Iterator[tuple[Path, str | None, Node]]:
    """The outermost schemas in a document, each with its place and the name that it goes by."""
    if isinstance(value, list):
        for index, entry in enumerate(value):
            yield from schemas_in(entry, (*at, index), name)
    elif isinstance(value, dict) and value.keys() & _SIGNS:
        name = name or value.get("title")
        yield at, name if isinstance(name, str) else None, value
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from schemas_in(entry, (*at, key), value.get("name", name))


def transform(schema: Node, change: Callable[[Node], Node]) -> Node:
    """A copy in which `change` has replaced every subschema, innermost first."""

    def visit(child: Any) -> Any:
        return transform(child, change) if isinstance(child, dict) else child

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _BY_NAME:
            copy[keyword] = {name: visit(child) for name, child in value.items()}
        elif keyword in _LISTED:
            copy[keyword] = [visit(child) for child in value]
        elif keyword in _SINGLE:
            copy[keyword] = visit(value)
    return change(copy)


def resolve(node: Node | bool, root: Node) -> Node:
    """The node, merged over the definition that it refers to."""
    if not isinstance(node, dict):
        return {}
    if "$ref" not in node:
        return node
    return {**(pointed(root, node["$ref"]) or {}), **without(node, "$ref")}


def pointed(root: Node, reference: str) -> Node | None:
    """The schema that a local `$ref` points to, or None if there is none."""
    if not reference.startswith("#"):
        return None
    try:
        found = resolve_pointer(root, unquote(reference[1:]))
    except (JsonPointerException, TypeError):
        return None
    return found if isinstance(found, dict) else {} if isinstance(found, bool) else None


def steps(reference: str) -> list[str]:
    """The keys that a local `$ref` goes through, or none if it is malformed."""
    try:
        return list(JsonPointer(unquote(reference.removeprefix("#"))).parts)
    except JsonPointerException:
        return []


def alternatives(node: Node | bool, root: Node) -> list[Node]:
    """The branches of a union, resolved. Any other node is its own single branch."""
    node = resolve(node, root)
    if branches := node.get("anyOf") or node.get("oneOf"):
        return [leaf for branch in branches for leaf in alternatives(branch, root)]
    if isinstance(node.get("type"), list):
        return [{**node, "type": kind} for kind in node["type"]]
    return [node]


def choices(node: Node) -> list[Any]:
    """The values of an enum or a constant."""
    return [node["const"]] if "const" in node else list(node.get("enum", []))


def without(node: Node, *keywords: str) -> Node:
    return {keyword: value for keyword, value in node.items() if keyword not in keywords}


def update(node: Node, **keywords: Any) -> None:
    """Set keywords, or remove them with None. Alphabetical order, which is Pydantic's, is kept."""
    merged = node | keywords
    order = sorted(merged) if list(node) == sorted(node) else list(merged)
    node.clear()
    node.update((key, merged[key]) for key in order if keywords.get(key, True) is not None)


def parts(node: Node) -> Iterator[Node]:
    """A node, its union's branches and its list's entries. References are not followed."""
    yield node
    for part in [*node.get("anyOf", []), node.get("items")]:
        if isinstance(part, dict):
            yield from parts(part)


def references(value: Any) -> Iterator[str]:
    """The names of the definitions that are referred to, at any depth."""
    if isinstance(value, dict):
        if isinstance(value.get("$ref"), str):
            yield value["$ref"].rpartition("/")[2]
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from references(part)


def reached(node: Node, definitions: Mapping[str, Node]) -> list[str]:
    """The definitions that a node refers to, directly or through those in `definitions`."""
    names = list(dict.fromkeys(references(without(node, "$defs"))))
    for name in names:
        names += [
            new for new in dict.fromkeys(references(definitions.get(name))) if new not in names
        ]
    return names
