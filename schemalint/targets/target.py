"""Opens the target that a user names. Only this module chooses among the kinds of target."""

import re
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from schemalint.errors import SchemalintError
from schemalint.schema.json_tree import Node
from schemalint.schema.tool_lists import ToolList, tools_in
from schemalint.targets.json_source import JsonSource, read_json, unwrap
from schemalint.targets.json_target import JsonTarget, LoggedTarget
from schemalint.targets.loading import KINDS, describe, load_class, split_spec
from schemalint.targets.models import is_model, is_record, record_schema
from schemalint.targets.pydantic_class import PydanticTarget, loaded_again
from schemalint.targets.tool_source import ToolSource, load_tools
from schemalint.targets.tools import ToolsTarget
from schemalint.targets.variant import Target

__all__ = ["Schema", "Target", "load_target", "logged_target", "target_of", "tools_target"]

Schema = type | Mapping[str, Any] | Sequence[Any] | str | PathLike[str]


def load_target(spec: str, fewest_tools: int = 2, *, python: Path | None = None) -> Target:
    """Open `FILE:NAME` or `FILE.json`. Several tools are one target, unless `:TOOL` follows."""
    if found := re.fullmatch(r"(.*\.json)(?::(.*))?", spec, re.I):
        path = Path(found[1]).expanduser()
        if not found[2] and (listed := _tools(read_json(path)[1], fewest_tools)):
            target = tools_target(listed, path, [str(path.resolve())])
            target.spec = str(path.resolve())
            return target
        return JsonTarget.of(JsonSource.of_file(path, found[2]))
    found = re.fullmatch(r"(.*\.py:\w+):(.+)", spec)
    spec, tool = found.groups() if found else (spec, None)
    path, name = split_spec(spec, "FILE:CLASS, such as schema.py:Answer, or FILE.json")
    loaded = load_class(path, name, python)
    if loaded.reader is not None:
        return PydanticTarget(None, loaded)
    tools = load_tools(loaded.path, loaded.name, python)
    if tools and not tool and _tools(tools[0], fewest_tools):
        target = ToolsTarget(*tools)
        target.spec = f"{loaded.path}:{loaded.name}"
        return target
    return JsonTarget.of(JsonSource.of_dict(loaded, tool))


def tools_target(listed: list[Any], near: Path, used: Collection[str] = ()) -> ToolsTarget:
    """Their source is looked for in the files that are `used`, and then in the project `near`."""
    tools = ToolsTarget(listed).tools
    return ToolsTarget(listed, ToolSource.find(tools, near, used))


def _tools(document: Any, fewest: int) -> list[Any] | None:
    _, listed = tools_in(document) or ((), [])
    return listed if len(ToolList(listed).tools) >= fewest else None


def logged_target(schema: Node, name: str, written: Target | None) -> Target:
    """The schema of a logged request. `written` is its source, if the user has named that."""
    return JsonTarget(schema, name) if written is None else LoggedTarget(schema, written)


def target_of(schema: Schema, fewest_tools: int = 2, *, python: Path | None = None) -> Target:
    """The target for a class, a JSON Schema or tools in memory, or what a command line names."""
    if isinstance(schema, str | PathLike):
        return load_target(str(schema), fewest_tools, python=python)
    if isinstance(schema, Sequence):
        if not all(isinstance(each, Mapping) and _tools([each], 1) for each in schema):
            raise SchemalintError("give tools as JSON data, or name their list as FILE:NAME")
        return ToolsTarget(list(schema))
    if isinstance(schema, Mapping) and (listed := _tools(schema, fewest_tools)):
        return ToolsTarget(listed)
    if isinstance(schema, Mapping):
        wrapped = unwrap(dict(schema), "the schema")
        return JsonTarget(wrapped.schema, wrapped.name or "response")
    if is_model(schema):
        return PydanticTarget.from_class(schema)
    if not is_record(schema):
        raise SchemalintError(f"{schema!r} is not {KINDS}")
    if loaded := loaded_again(schema):
        return PydanticTarget(None, loaded)
    try:
        return JsonTarget(record_schema(TypeAdapter(schema), schema), schema.__name__)
    except (PydanticUserError, NameError) as error:
        raise SchemalintError(f"{schema.__name__} has no JSON Schema: {describe(error)}") from None
