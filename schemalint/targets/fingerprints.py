"""Tells whether a class is the same as before. Comments, layout and file names don't count."""

import hashlib
import json
from collections.abc import Set
from typing import Any

from schemalint.targets.loading import LoadedClass
from schemalint.targets.models import Reader

# A class may compute the values of these anew each time that it loads.
FREE_KEYWORDS = frozenset({"default", "description", "examples"})


def fingerprint(reader: Reader, schema: dict[str, Any], loaded: LoadedClass | None) -> str:
    """A digest of what is measured: the exact schema, and the code that replies go through."""
    return digest([schema, sorted(loaded.code) if loaded else reader.compiled()])


def source_fingerprint(loaded: LoadedClass) -> str:
    """A digest of what is rewritten. It holds even if a description gives today's date."""
    return digest([without_free_values(loaded.json_schema), sorted(loaded.code)])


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


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
