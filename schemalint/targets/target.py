"""Opens the target that a user names. Only this module chooses among the kinds of target."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from schemalint.errors import SchemalintError
from schemalint.schema.json_tree import Node
from schemalint.targets.json_source import JsonSource, unwrap
from schemalint.targets.json_target import JsonTarget, LoggedTarget
from schemalint.targets.loading import KINDS, describe, load_class, split_spec
from schemalint.targets.models import is_model, is_record, record_schema
from schemalint.targets.pydantic_class import PydanticTarget, loaded_again
from schemalint.targets.variant import Target

__all__ = ["Schema", "Target", "load_target", "logged_target", "target_of"]

Schema = type | Mapping[str, Any] | str | PathLike[str]


def load_target(spec: str) -> Target:
    """Open `FILE:NAME` or `FILE.json`. Where that holds several tools, `:TOOL` follows."""
    if found := re.fullmatch(r"(.*\.json)(?::(.*))?", spec, re.I):
        return JsonTarget.of(JsonSource.of_file(Path(found[1]).expanduser(), found[2]))
    found = re.fullmatch(r"(.*\.py:\w+):(.+)", spec)
    spec, tool = found.groups() if found else (spec, None)
    loaded = load_class(*split_spec(spec, "FILE:CLASS, such as schema.py:Answer, or FILE.json"))
    if isinstance(loaded.value, dict | list):
        return JsonTarget.of(JsonSource.of_dict(loaded, tool))
    return PydanticTarget(loaded.model, loaded)


def logged_target(schema: Node, name: str, written: Target | None) -> Target:
    """The schema of a logged request. `written` is its source, if the user has named that."""
    return JsonTarget(schema, name) if written is None else LoggedTarget(schema, written)


def target_of(schema: Schema) -> Target:
    """The target for a class or a JSON Schema in memory, or for what a command line would name."""
    if isinstance(schema, str | PathLike):
        return load_target(str(schema))
    if isinstance(schema, Mapping):
        wrapped = unwrap(dict(schema), "the schema")
        return JsonTarget(wrapped.schema, wrapped.name or "response")
    if is_model(schema):
        return PydanticTarget.from_class(schema)
    if not is_record(schema):
        raise SchemalintError(f"{schema!r} is not {KINDS}")
    if loaded := loaded_again(schema):
        return PydanticTarget(loaded.model, loaded)
    try:
        return JsonTarget(record_schema(TypeAdapter(schema), schema), schema.__name__)
    except (PydanticUserError, NameError) as error:
        raise SchemalintError(f"{schema.__name__} has no JSON Schema: {describe(error)}") from None
