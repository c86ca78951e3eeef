"""A set of tools as a target. Its answer has two fields: which `tool`, and its `arguments`.

The tools' names are the labels of `tool`. Each tool is an object, whose fields are its parameters
and whose docstring is its description. One more object, `arguments`, has a field for each name of a
parameter, and an edit there is made to every tool that has a parameter of that name.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from schemalint.edits import Edit, EditRefused, Effect, extended
from schemalint.errors import SchemalintError
from schemalint.finding import Finding
from schemalint.rewrite.repository import Use
from schemalint.schema.json_tree import Node, without
from schemalint.schema.paths import every
from schemalint.schema.tool_lists import Tool, ToolList, described, tools_in
from schemalint.schema.wire import WireSchema
from schemalint.targets.fingerprints import digest
from schemalint.targets.json_objects import JsonObjects, check_schema, wire_schema
from schemalint.targets.shapes import TOOLS, Shapes
from schemalint.targets.tool_source import ToolSource
from schemalint.targets.variant import Changes, Target, Variant

NAME = "tools"
TOOL, ARGUMENTS = "tool", "arguments"
UNKNOWN = "(unknown)"  # An answer has under this key the arguments that its tool does not take.
MOST_TOOLS = 1000

_JOINER = " + "
_NAME = re.compile(r"[^\s/~%\"\\]+")
# With any of these, a tool's code would get arguments that it does not expect.
_BREAKING = {
    *(Effect.NEW_FIELD, Effect.REMOVED_FIELD, Effect.REQUIRED, Effect.OPTIONAL),
    *(Effect.MORE_VALUES, Effect.WIRE_LABEL),
}


def joined(calls: Sequence[tuple[str, dict[str, Any]]]) -> dict[str, Any]:
    """Calls as an answer or a label. Several are one class, such as "a + b", in any order."""
    calls = sorted(calls, key=lambda call: call[0])
    arguments = [each for _, each in calls] or [{}]
    return {
        TOOL: _JOINER.join(name for name, _ in calls) or None,
        ARGUMENTS: arguments if len(arguments) > 1 else arguments[0],
    }


def names_in(values: Mapping[str, Any] | None) -> list[str]:
    """The tool of each call in an answer or a label."""
    return str(names).split(_JOINER) if (names := (values or {}).get(TOOL)) else []


def arguments_in(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The arguments of each call."""
    arguments = values.get(ARGUMENTS)
    return arguments if isinstance(arguments, list) else [arguments or {}]


@dataclass(frozen=True, eq=False)
class ToolsVariant(Variant):
    listed: list[Any]
    tools: list[Tool]
    parts: Mapping[str, WireSchema]  # It has each tool's parameters, under the tool's own name.

    @property
    def json_schema(self) -> Any:
        """The list of tools, in the form in which it came."""
        return self.listed

    @cached_property
    def by_wire_name(self) -> dict[str, tuple[str, Tool]]:
        return {
            tool["name"]: (name, tool) for name, tool in zip(self.parts, self.tools, strict=True)
        }

    def validate(self, data: Any) -> dict[str, Any]:
        """`data` lists the calls, each with a `name` and its `arguments`. A default is null."""
        return joined([self._read(call["name"], call[ARGUMENTS]) for call in data])

    def lacking_in(self, body: Any, apart_from: Variant | None = None) -> list[str]:
        """The names and descriptions that a request does not have, however it spaces them."""
        wanted, sent = (list(_texts(tools_in(each))) for each in (self.listed, body))
        known = {*sent, *_texts(tools_in(apart_from.json_schema) if apart_from else None)}
        return [text for tool, text in wanted if not any(tool == t and text in x for t, x in known)]

    def _read(self, wire_name: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        if wire_name not in self.by_wire_name:
            return wire_name, given
        name, tool = self.by_wire_name[wire_name]
        fields = [each for each in self.parts[name].root.fields if each.sent]
        sent = ((each, given.get(each.wire_name)) for each in fields)
        values = {each.name: None if x == each.node.get("default") else x for each, x in sent}
        if any(each.objects for each in fields):
            shapes = Shapes(self.parts[name])
            values = shapes.by_attribute(values, shapes.root)
        unknown = without(given, *(each.wire_name for each in fields))
        is_open = tool["parameters"].get("additionalProperties")
        return name, values | ({UNKNOWN: unknown} if unknown and not is_open else {})


class ToolsTarget(Target):
    """It renames only what its source can send under another name than the code's."""

    def __init__(self, listed: list[Any], source: ToolSource | None = None) -> None:
        super().__init__()
        self.name, self._list, self.source = NAME, ToolList(listed), source
        self.tools = self._list.tools
        _check(self.tools)
        self._parts = {t["name"]: JsonObjects(t["parameters"], t["name"]) for t in self.tools}
        self.schema = _answer_schema(self.tools, self._parts, source.unfound if source else ())
        self.fingerprint = digest(listed)
        self._changes: dict[tuple[Edit, ...], Changes] = {}
        if source:
            self.path, self.source_fingerprint = source.path, source.fingerprint

    def changes(self, edits: Sequence[Edit]) -> Changes:
        return self._changes.get(self.variant(edits).edits, [])

    def places(self, edits: Sequence[Edit], first: int = 0) -> list[Use]:
        return []

    def fingerprint_after(self, edits: Sequence[Edit], changes: Changes) -> str:
        assert self.source is not None
        return self.source.fingerprint_after(changes)

    def findings(self) -> list[Finding]:
        """No rule's fix is safe in a tool."""
        return []

    def _build(self, edits: tuple[Edit, ...]) -> Variant:
        schema = self.schema.edited(edits)
        tools = {tool["name"]: tool for tool in self.tools}
        parts = {name: part.schema for name, part in self._parts.items()}
        for whole in edits:
            if why := self.objection_to(whole):
                raise EditRefused(f"can't {whole.summary()}: {why}")
            for name, edit in self._for_each_tool(whole, parts):
                if self.source and Effect.FEWER_VALUES in self.schema.effects(whole):
                    for use in self.source.uses_at_risk(name, edit):
                        raise EditRefused(f"can't {whole.summary()}: {use}")
                if edit.field or edit.model != name:
                    parts[name] = parts[name].edited([edit])
                else:
                    tools[name] = described(tools[name], getattr(edit, "description", ""))
        for name, part in self._parts.items():
            if parts[name] is not part.schema:
                parameters = _keeping_required(part.original, part.sent(parts[name]))
                tools[name] = tools[name] | {"parameters": parameters}
        for new, old in schema.root[TOOL].renamed_labels.items():
            if not isinstance(old, str):
                raise EditRefused("calling no tool can't be given a name")
            tools[old] = tools[old] | {"name": new}
        sent = list(tools.values())
        if self.source and edits:
            self._changes[edits], sent = self.source.rewritten(sent)
        return ToolsVariant(edits, schema, self._list.with_tools(sent), sent, parts)

    def objection_to(self, edit: Edit) -> str | None:
        effects = self.schema.effects(edit)
        if edit.model == NAME and (edit.field != TOOL or Effect.WIRE_LABEL not in effects):
            return "name a tool as the edit's `model`"
        if edit.model != NAME and effects & _BREAKING:
            return "the tool's code does not expect that"
        if effects & {Effect.WIRE_NAME, Effect.WIRE_LABEL} and not self.source:
            return "your code would get the new name"
        return None

    def _for_each_tool(
        self, edit: Edit, parts: Mapping[str, WireSchema]
    ) -> Iterator[tuple[str, Edit]]:
        """Where parameters of one name have different descriptions, a shared one adds to each."""
        for name, part in parts.items():
            if edit.model == name:
                yield name, edit
            elif edit.model != ARGUMENTS:
                if (inner := edit.model.removeprefix(f"{name}:")) != edit.model:
                    yield name, replace(edit, model=inner)
            elif edit.field in self.schema[name].names and self.schema[name].editable:
                own, text = replace(edit, model=name), getattr(edit, "description", "")
                if text and not self.schema.description_at(edit):
                    own = own.reworded(text, extended(part.description_at(own), text))
                yield name, own


def _texts(found: tuple[Any, list[Any]] | None) -> Iterator[tuple[str, str]]:
    """Each name and description in a list, with the name of its tool."""
    for tool in ToolList(found[1]).tools if found else ():
        fields = tool["parameters"].get("properties", {})
        texts = [tool["name"], *fields, *every([tool, *fields.values()], "*.description")]
        yield from ((tool["name"], " ".join(str(text).split())) for text in texts)


def _check(tools: Sequence[Tool]) -> None:
    if not 0 < len(tools) <= MOST_TOOLS:
        raise SchemalintError(f"there are {len(tools):,} tools: give from 1 to {MOST_TOOLS:,}")
    for name, count in Counter(tool["name"] for tool in tools).items():
        if count > 1:
            raise SchemalintError(f"{count} tools are called {name!r}: give each its own name")
        if name in (NAME, ARGUMENTS) or not _NAME.fullmatch(name):
            raise SchemalintError(f"a tool that is measured can't be called {name!r}: rename it")
    for tool in tools:
        check_schema(tool["parameters"], f"the tool {tool['name']}")


def _keeping_required(old: Node, new: Node) -> Node:
    """A list of required parameters stays as it was written, unless one was renamed."""
    if sorted(old.get("required", ())) != sorted(new.get("required", ())):
        return new
    return old | without(new, "required")


def _answer_schema(
    tools: Sequence[Tool], parts: Mapping[str, JsonObjects], fixed: Collection[str]
) -> WireSchema:
    """An object inside a tool's parameters is called `tool:Object`. `fixed` tools take no edit."""
    definitions: dict[str, Node] = {}
    parameters = defaultdict(list)
    for tool in tools:
        name = tool["name"]
        text = json.dumps(parts[name].schema.json_schema)
        top = json.loads(text.replace('"$ref": "#/$defs/', f'"$ref": "#/$defs/{name}:'))
        definitions |= {f"{name}:{key}": node for key, node in top.pop("$defs", {}).items()}
        if "$ref" in top:
            top = definitions.get(top["$ref"].rpartition("/")[2], {})
        definitions[name] = {"properties": {}, **top, "description": tool.get("description")}
        for key, node in top.get("properties", {}).items():
            parameters[key].append(node)
    definitions[ARGUMENTS] = {
        "type": "object",
        "properties": {key: _shared(nodes) for key, nodes in parameters.items()},
    }
    one_call = {"$ref": f"#/$defs/{ARGUMENTS}"}
    top = {
        "type": "object",
        "properties": {
            TOOL: {"anyOf": [{"type": "string", "enum": list(parts)}, {"type": "null"}]},
            ARGUMENTS: {"anyOf": [one_call, {"type": "array", "items": one_call}]},
        },
        TOOLS: {name: {"$ref": f"#/$defs/{name}"} for name in parts},
        "$defs": definitions,
    }
    objects = {
        name: replace(each, fields=each.fields if each.editable else (), editable=name not in fixed)
        for name, each in wire_schema(top, NAME).objects.items()
    }
    return WireSchema(top, objects)


def _shared(nodes: Sequence[Node]) -> Node:
    """One field for the parameters of one name. It has a description if all have the same."""
    bare = (without(node, "title", "description", "default") for node in nodes)
    types = list({json.dumps(node): node for node in bare}.values())
    texts = {node.get("description") for node in nodes}
    about = {"description": text} if len(texts) == 1 and (text := texts.pop()) else {}
    return (types[0] if len(types) == 1 else {"anyOf": types}) | about
