"""A list of tools, in the form of any API or of MCP, and the same tools in one plain form."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from schemalint.schema.gemini import Spelling, is_gemini, json_schema_of
from schemalint.schema.json_tree import Node, without
from schemalint.schema.paths import Path, find, with_value

Tool = dict[str, Any]  # It has a `name` and `parameters`, and may have a `description`.

_LISTS = ("tools", "functions", "toolConfig.tools", "result.tools", "functionDeclarations")
_WRAPPERS = ("function", "toolSpec", "functionDeclarations.*", "tools.*")
_PARAMETERS = ("parameters", "parametersJsonSchema", "inputSchema.json", "inputSchema")
_NO_PARAMETERS = {"type": "object", "properties": {}}


def tools_in(document: Any) -> tuple[Path, list[Any]] | None:
    """The list of tools that a request, an MCP result or a bare list holds, and where it is."""
    found = (pair for pattern in ("", *_LISTS) for pair in find(document, pattern))
    return next(((at, x) for at, x in found if isinstance(x, list) and ToolList(x).tools), None)


class ToolList:
    """A provider's own tools, such as its web search, are not among `tools`, and never change."""

    def __init__(self, listed: list[Any]) -> None:
        self.listed = listed
        self.declarations = [
            each for index, entry in enumerate(listed) for each in _declarations(entry, (index,))
        ]
        self.tools = [_plain(declared) for _, declared in self.declarations]

    def with_tools(self, tools: Sequence[Tool]) -> list[Any]:
        """The list in its own form, with these plain tools in the places of its own."""
        listed = self.listed
        for (place, declared), old, new in zip(self.declarations, self.tools, tools, strict=True):
            declared = declared | {"name": new["name"]}
            if new.get("description") != old.get("description"):
                declared = described(declared, new.get("description"))
            if new["parameters"] is not old["parameters"] and (found := parameters_in(declared)):
                at, written = found
                spell = Spelling(written).of if is_gemini(written) else dict
                declared = with_value(declared, at, spell(new["parameters"]))
            listed = with_value(listed, place, declared)
        return listed


def tokens_of(listed: list[Any]) -> int:
    """Roughly, since each provider lays tools out in its own way: words and runs of symbols."""
    text = json.dumps(ToolList(listed).tools, ensure_ascii=False, separators=(",", ":"))
    return len(re.findall(r"[A-Za-z]{1,10}|\d{1,3}|[^\w\s]{1,4}|[^\W_]", text))


def described(tool: Tool, description: str | None) -> Tool:
    """A new description follows the name, and an empty one is left out."""
    if not description:
        return without(tool, "description")
    keys = list(tool)
    if "description" not in tool:
        keys.insert(keys.index("name") + 1, "description")
    return {key: description if key == "description" else tool[key] for key in keys}


def parameters_in(declared: Tool) -> tuple[Path, Node] | None:
    found = (pair for pattern in _PARAMETERS for pair in find(declared, pattern))
    return next(((at, schema) for at, schema in found if isinstance(schema, dict)), None)


def _declarations(entry: Any, at: Path) -> Iterator[tuple[Path, Tool]]:
    if not isinstance(entry, dict):
        return
    wrapped = [pair for pattern in _WRAPPERS for pair in find(entry, pattern, at)]
    for place, inner in wrapped:
        yield from _declarations(inner, place)
    is_function = parameters_in(entry) or entry.get("type") in (None, "function")
    if not wrapped and isinstance(entry.get("name"), str) and is_function and "schema" not in entry:
        yield at, entry


def _plain(declared: Tool) -> Tool:
    _, written = parameters_in(declared) or ((), _NO_PARAMETERS)
    parameters = json_schema_of(written) if is_gemini(written) else written
    tool = {"name": declared["name"], "parameters": parameters}
    return described(tool, str(declared.get("description") or ""))
