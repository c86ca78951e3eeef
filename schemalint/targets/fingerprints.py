"""Tells whether a class is the same as before. Comments, layout and file names don't count."""

import ast
import hashlib
import json
from collections.abc import Set
from types import FunctionType
from typing import Any

from pydantic import BaseModel

from schemalint.targets.loading import LoadedClass
from schemalint.targets.models import codes_in, function_of, nested_models

# A class may compute the values of these anew each time that it loads.
FREE_KEYWORDS = frozenset({"default", "description", "examples"})


def fingerprint(model: type[BaseModel], schema: dict[str, Any], loaded: LoadedClass | None) -> str:
    """A digest of what is measured: the exact schema, and the code that replies go through."""
    if loaded:
        return digest([schema, _code(loaded)])
    models = nested_models(model).values()
    return digest([schema, [(list(each.model_fields), _compiled(each)) for each in models]])


def source_fingerprint(loaded: LoadedClass) -> str:
    """A digest of what is rewritten. It holds even if a description gives today's date."""
    return digest([without_free_values(loaded.json_schema), _code(loaded)])


def without_free_values(schema: Any, free: Set[str] = FREE_KEYWORDS) -> Any:
    """A schema with None for the values of some keywords."""
    if isinstance(schema, list):
        return [without_free_values(part, free) for part in schema]
    if not isinstance(schema, dict):
        return schema
    masked = {k: None if k in free else without_free_values(v, free) for k, v in schema.items()}
    if isinstance(fields := schema.get("properties"), dict):  # A field may have a keyword's name.
        masked["properties"] = {name: without_free_values(v, free) for name, v in fields.items()}
    return masked


def _code(loaded: LoadedClass) -> list[str]:
    return sorted(map(ast.unparse, loaded.statements))


def _compiled(model: type[BaseModel]) -> list[object]:
    """The compiled functions of a class, which stand in for its source where it has none."""
    members = [
        member
        for cls in model.__mro__
        if cls.__module__.partition(".")[0] not in ("pydantic", "builtins", "typing")
        for member in vars(cls).values()
    ]
    for field in model.model_fields.values():
        given = [getattr(item, "func", None) for item in field.metadata]
        given += [field.default_factory] if field.default_factory_takes_validated_data else []
        members += [each for each in given if isinstance(each, FunctionType)]
    return [
        (
            code.co_code.hex(),
            code.co_names,
            [each for each in code.co_consts if isinstance(each, str | int | float)],
        )
        for function in filter(None, map(function_of, members))
        for code in codes_in(function)
    ]


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
