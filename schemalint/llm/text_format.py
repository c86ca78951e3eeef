"""The layout of the `text` and `regex` modes: a `name: value` line for each field.

This module describes it to a model, reads it back, and gives the pattern that enforces it.
"""

import json
import re
from typing import Any

from schemalint.llm.endpoint import UnsupportedMode
from schemalint.schema.json_tree import Node, alternatives, choices, resolve, transform, without

_NUMBER = re.compile(r"(?<![\w.])-?\$?(?:\d{1,3}(?:,\d{3})+|\d{1,300})(?:\.\d+)?")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d{1,3}[.)])\s+")
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_NULLS = ("", "null", "none", "n/a")
_DECORATION = " \t\r\n*`\"'"
_UNREAD = object()

_INTEGER = r"-?(?:0|[1-9][0-9]{0,15})"
_SCALARS = {
    "integer": _INTEGER,
    "number": _INTEGER + r"(?:\.[0-9]{1,15})?",
    "boolean": "(?:true|false)",
    "null": "null",
}
_JSON_CHARACTER = r'(?:[^"\\\x00-\x1f]|\\["\\nt])'
_MAX_DEPTH = 8


def fields_of(schema: Node) -> dict[str, Node]:
    fields: dict[str, Node] = resolve(schema, schema).get("properties", {})
    if not fields:
        raise UnsupportedMode("the text and regex modes need a class with named fields")
    return fields


def describe(schema: Node) -> str:
    """The layout in words. Shown a template, a small model copies its placeholders."""
    lines = ["Reply in plain text. Give each of these on a line, after its name and a colon."]
    lines += [f"- {name} {_hint(node, schema)}" for name, node in fields_of(schema).items()]
    if "$defs" in schema and any("$ref" in line for line in lines):
        lines.append(f"\nDefinitions: {compact(schema['$defs'])}")
    return "\n".join(lines)


def render(values: dict[str, Any]) -> str:
    return "\n".join(f"{name}: {spell(value)}" for name, value in values.items())


def spell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _hint(node: Node, root: Node) -> str:
    kinds = " or ".join(_kind(branch) for branch in alternatives(node, root))
    description = resolve(node, root).get("description")
    return f"({kinds}) {' '.join(description.split())}" if description else f"({kinds})"


def _kind(node: Node) -> str:
    if values := choices(node):
        return "one of " + ", ".join(map(spell, values))
    match node.get("type"):
        case "boolean":
            return "true or false"
        case "integer" | "number" | "null" as kind:
            return str(kind)
        case "string":
            return str(node.get("format", "text"))
    untitled = transform(node, lambda part: without(part, "title"))
    return f"JSON with the schema {compact(untitled)}"


def parse(text: str, schema: Node) -> dict[str, Any]:
    """The fields that a reply gives, in its order. What can't be read as its type stays text."""
    fields = fields_of(schema)
    preamble, sections = _sections(text, list(fields))
    values = {name: _value(section, fields[name], schema) for name, section in sections.items()}
    missing = [name for name in fields if name not in values]
    steps = _opening_steps(fields, schema) if preamble else None
    prose = [name for name in missing if name == steps or _is_prose(fields[name], schema)]
    answers = [name for name in missing if name not in prose]
    if len(prose) > 1 and not answers:
        answers = [prose.pop()]
    # A model that ignores the layout still reasons first and concludes last.
    if prose and preamble:
        opening = _value(preamble, fields[prose[0]], schema) if prose[0] == steps else preamble
        values = {prose[0]: opening, **values}
    if len(answers) == 1:
        conclusion = _conclusion(text, fields[answers[0]], schema)
        if conclusion is not _UNREAD:
            values[answers[0]] = conclusion
    return values


def _sections(text: str, names: list[str]) -> tuple[str, dict[str, str]]:
    """The text ahead of the first label, and the text after each label's last use."""
    spellings = "|".join(f"({re.escape(name).replace('_', '[_ ]')})" for name in names)
    label = re.compile(rf"^[ \t>#*-]{{0,8}}(?:final )??(?:{spellings})\**[ \t]?:\**", re.I | re.M)
    labels = list(label.finditer(text))
    starts = [*(match.start() for match in labels), len(text)]
    sections = {
        names[(match.lastindex or 1) - 1]: text[match.end() : end].strip()
        for match, end in zip(labels, starts[1:], strict=True)
    }
    return text[: starts[0]].strip(), sections


def _is_prose(node: Node, root: Node) -> bool:
    return any(b.get("type") == "string" and not choices(b) for b in alternatives(node, root))


def _opening_steps(fields: dict[str, Node], root: Node) -> str | None:
    """The first field's name, if it is a list of texts that leads to other fields."""
    first, *others = fields
    return first if others and _is_prose(_entry(fields[first], root), root) else None


def _says_nothing(section: str) -> bool:
    return section.strip(_DECORATION + ".").lower() in _NULLS


def _value(section: str, node: Node, root: Node) -> Any:
    branches = alternatives(node, root)
    if {"type": "null"} in branches and _says_nothing(section):
        return None
    if _is_prose(node, root):
        return section
    # In "3 * 4 = 12", the value follows the last equals sign.
    line = section.partition("\n")[0].rpartition("=")[2]
    for branch in branches:
        found = _mentions(line, branch) or _mentions(section, branch) or _json(section, branch)
        if found:
            return found[0]
    return _listed(section, _entry(node, root), root)


def _entry(node: Node, root: Node) -> Node:
    """The schema of a list's entries. It is empty for anything but a list."""
    lists = [branch for branch in alternatives(node, root) if branch.get("type") == "array"]
    return resolve(lists[0].get("items", {}), root) if lists else {}


def _listed(section: str, entry: Node, root: Node) -> list[Any] | str:
    """A list of scalars that is written out, with or without bullets, in place of JSON."""
    if not entry or section.lstrip("`").startswith(("[", "{", "json\n")):
        return section
    if _says_nothing(section):
        return []
    lines = [_BULLET.sub("", line).strip() for line in section.splitlines() if line.strip()]
    if _is_prose(entry, root):
        return lines
    parts = [part for line in lines for part in re.split(r"[,;] ", line)]
    return [value for part in parts for value in _mentions(part, entry) or [part]]


def _conclusion(text: str, node: Node, root: Node) -> Any:
    """What follows the last "answer is", or else the last value of the right type."""
    *stated, tail = re.split(r"answer(?: is\b:?|:)", text, flags=re.I)
    if _is_prose(node, root):
        return tail.strip().partition("\n")[0].strip(_DECORATION + ".") if stated else _UNREAD
    for branch in alternatives(node, root):
        if found := _mentions(tail, branch):
            return found[0 if stated else -1]
    return _UNREAD


def _mentions(text: str, node: Node) -> list[Any]:
    """The values of a scalar type that a text mentions, in order."""
    named = {spell(value): value for value in choices(node)}
    if node.get("type") == "boolean":
        named = _BOOLEANS
    if named:
        longest_first = "|".join(map(re.escape, sorted(named, key=len, reverse=True)))
        pattern = rf"(?<!\w)(?:{longest_first})(?!\w)"
        if exact := re.findall(pattern, text):
            return [named[word] for word in exact]
        folded = {word.lower(): value for word, value in named.items()}
        words = (word.lower() for word in re.findall(pattern, text, re.I))
        return [folded[word] for word in words if word in folded]
    if node.get("type") in ("integer", "number"):
        numbers = (re.sub("[$,]", "", number) for number in _NUMBER.findall(text))
        return [float(number) if "." in number else int(number) for number in numbers]
    return []


def _json(section: str, node: Node) -> list[Any]:
    if node.get("type") not in ("array", "object", None):
        return []
    body = section.removeprefix("```json").strip("` \n")
    if "type" in node and not body.startswith(("[", "{")):
        return []  # the 1 of a numbered list is JSON too
    try:
        return [json.JSONDecoder().raw_decode(body)[0]]
    except (ValueError, RecursionError):
        return []


def pattern_for(schema: Node) -> str:
    """It enforces types, labels and lengths, in the syntax that Python and Rust share."""
    lines = [
        f"{_escape(name)}: {_value_pattern(node, schema, depth=0)}"
        for name, node in fields_of(schema).items()
    ]
    # A model that has more to say would otherwise have to say it inside the last value.
    return r"\n".join(lines) + r"\n?"


def _value_pattern(node: Node, root: Node, depth: int) -> str:
    """A field's own text is bare. Anything deeper is JSON."""
    if depth > _MAX_DEPTH:
        raise UnsupportedMode("a regular expression can't describe a recursive schema")
    return _either([_branch_pattern(branch, root, depth) for branch in alternatives(node, root)])


def _branch_pattern(node: Node, root: Node, depth: int) -> str:
    kind = node.get("type")
    if values := choices(node):
        spelled = [json.dumps(v, ensure_ascii=False) if depth else spell(v) for v in values]
        return _either([_escape(text) for text in spelled])
    if kind in _SCALARS:
        return _SCALARS[kind]
    if kind == "string":
        length = _repeat(node.get("minLength", 0), node.get("maxLength"))
        return f'"{_JSON_CHARACTER}{length}"' if depth else rf"[^\n]{length}"
    if kind == "array" and "prefixItems" in node:
        parts = [_value_pattern(part, root, depth + 1) for part in node["prefixItems"]]
        return rf"\[{', '.join(parts)}\]"
    if kind == "array":
        return _array_pattern(node, _value_pattern(node.get("items", {}), root, depth + 1))
    if "properties" in node:
        members = [
            f"{_escape(compact(name))}: {_value_pattern(child, root, depth + 1)}"
            for name, child in node["properties"].items()
        ]
        return rf"\{{{', '.join(members)}\}}"
    raise UnsupportedMode("a regular expression can't describe a dict or a field of any type")


def _array_pattern(node: Node, item: str) -> str:
    least, most = node.get("minItems", 0), node.get("maxItems")
    if most == 0:
        return r"\[\]"
    items = f"{item}(?:, {item}){_repeat(max(least - 1, 0), most and most - 1)}"
    return rf"\[{items}\]" if least else rf"\[(?:{items})?\]"


def _repeat(least: int, most: int | None) -> str:
    return f"{{{least},{'' if most is None else most}}}"


def _either(patterns: list[str]) -> str:
    return patterns[0] if len(patterns) == 1 else f"(?:{'|'.join(patterns)})"


def _escape(text: str) -> str:
    """Unlike `re.escape`, escapes only what every engine takes as an escape."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text).replace("\n", r"\n")
