"""Compares what classes do with a reply. This runs in the project's interpreter."""

import builtins
import dataclasses
import dis
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from schemalint.targets.interpreter import at_home
from schemalint.targets.models import Reader, codes_in, core_nodes, function_of, is_from_library

# These keys of a core schema hold names, or what the JSON Schema shows already.
_NAMING = {"ref", "metadata", "model_name", "cls_name", "dataclass_name", "title", "name"}
_NAMING |= {"validation_alias", "serialization_alias", "field_name", "generic_origin"}


@at_home
def unshared_code(ours: Reader, theirs: Reader) -> list[str]:
    cores = ours.core_schema, theirs.core_schema
    return list(dict.fromkeys(_Pair(*cores).schemas(*cores, "the validation of the whole")))


@at_home
def has_code(reader: Reader) -> bool:
    """Whether a class does more with a reply than its JSON Schema says."""
    return any(
        node.keys() & {"function", "default_factory", "serialization"}
        or any(node.get(key) for key in ("strict", "to_lower", "to_upper", "strip_whitespace"))
        or ("cls" in node and (_members(node["cls"]) or node.get("config", {}).keys() - _NAMING))
        for node in core_nodes(reader.core_schema)
        if isinstance(node.get("type"), str)
    )


class _Pair:
    """Compares two core schemas. A pair that is met again, as in a recursive class, is the same."""

    def __init__(self, *roots: Any) -> None:
        self._definitions = [
            {node["ref"]: node for node in core_nodes(root) if isinstance(node.get("ref"), str)}
            for root in roots
        ]
        self._seen: dict[tuple[int, int], object] = {}

    def schemas(self, ours: Any, theirs: Any, place: str) -> Iterator[str]:
        if not (isinstance(ours, dict) and isinstance(theirs, dict)):
            if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
                for one, other in zip(ours, theirs, strict=True):
                    yield from self.schemas(one, other, place)
            elif not self._same(ours, theirs):
                yield place
            return
        ours, theirs = self._resolved(ours, 0), self._resolved(theirs, 1)
        if self._is_seen(ours, theirs):
            return
        if ours.get("type") != theirs.get("type"):
            yield place
            return
        for key in (key for key in theirs | ours if key not in _NAMING):
            one, other = ours.get(key), theirs.get(key)
            if key == "cls":
                yield from self._classes(one, other)
            elif key == "config":
                yield from self.schemas(one or {}, other or {}, "its configuration")
            elif key == "members":
                values = [[member.value for member in side or ()] for side in (one, other)]
                yield from self.schemas(values[0], values[1], place)
            elif key == "fields" and isinstance(one, dict | list):
                yield from self._fields(one, other)
            elif key == "default":
                yield from () if self._same(one, other) else [place]
            else:
                yield from self.schemas(one, other, place)

    def _fields(self, ours: Any, theirs: Any) -> Iterator[str]:
        """A dataclass lists its fields, where other classes keep them by name."""
        if any(isinstance(each, str) for each in ours) and isinstance(ours, list):
            return
        one, other = (
            side if isinstance(side, dict) else {each["name"]: each for each in side}
            for side in (ours, theirs)
        )
        if len(one) != len(other):
            yield "its fields"
        for (own, field), (name, their_field) in zip(one.items(), other.items(), strict=False):
            yield from self.schemas(field, their_field, f"the validation of {name}")
            if not _keys(name, their_field) <= _keys(own, field):
                yield f"the aliases of {name}"
            if their_field.get("serialization_alias") not in (
                None,
                own,
                field.get("serialization_alias"),
                their_field.get("validation_alias"),
            ):
                yield f"the aliases of {name}"

    def _classes(self, ours: Any, theirs: Any) -> Iterator[str]:
        if ours is theirs or self._is_seen(ours, theirs):
            return
        if is_from_library(ours) or is_from_library(theirs):
            yield f"the class {theirs.__name__}"
            return
        for base in filter(is_from_library, theirs.__mro__):
            if base not in ours.__mro__:
                yield f"the base class {base.__name__}"
        own = _members(ours)
        for name, member in _members(theirs).items():
            if name not in own or not self._same(own[name], member):
                yield f"{theirs.__name__}.{name}"

    def _same(self, ours: Any, theirs: Any) -> bool:
        if ours is theirs:
            return True
        if isinstance(ours, type) and isinstance(theirs, type):
            return not any(self._classes(ours, theirs))
        if isinstance(ours, Enum) and isinstance(theirs, Enum):
            return self._same(ours.value, theirs.value)
        if not self._same(type(ours), type(theirs)):
            return False
        if isinstance(ours, list | tuple):
            return len(ours) == len(theirs) and all(map(self._same, ours, theirs))
        if isinstance(ours, Mapping):
            return self._same(list(ours.items()), list(theirs.items()))
        if isinstance(ours, FunctionType):
            if self._is_seen(ours, theirs):
                return True
            # Two functions in one file read the same globals, whichever of those were loaded.
            is_apart = ours.__code__.co_filename != theirs.__code__.co_filename
            return self._same(_parts(ours, is_apart), _parts(theirs, is_apart))
        if isinstance(ours, CodeType):
            code = [(each.co_code, each.co_names, each.co_consts) for each in (ours, theirs)]
            return self._same(*code)
        if isinstance(ours, partial):
            return self._same(*((each.func, each.args, each.keywords) for each in (ours, theirs)))
        if (function := function_of(ours)) is not None:
            return self._same(function, function_of(theirs))
        if not is_from_library(type(ours)) and hasattr(ours, "__dict__"):
            return self._is_seen(ours, theirs) or self._same(vars(ours), vars(theirs))
        return (ours == theirs) is True

    def _is_seen(self, ours: object, theirs: object) -> bool:
        key = id(ours), id(theirs)
        was_seen = key in self._seen
        self._seen[key] = ours, theirs  # An id is unique only while its object lives.
        return was_seen

    def _resolved(self, node: dict[str, Any], side: int) -> dict[str, Any]:
        while node.get("type") in ("definitions", "definition-ref"):
            node = node.get("schema") or self._definitions[side][node["schema_ref"]]
        return node


def _parts(function: FunctionType, with_globals: bool) -> list[object]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    closure = [cell.cell_contents for name, cell in cells if name != "__class__"]
    steps = (step for code in codes_in(function) for step in dis.get_instructions(code))
    names = [step.argval for step in steps if with_globals and step.opname == "LOAD_GLOBAL"]
    # A global that was never loaded is unknown, so it gets a value that equals no other.
    read = [(vars(builtins) | function.__globals__).get(name, object()) for name in names]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, closure, read]


def _members(cls: type) -> dict[str, object]:
    """The methods, properties and class variables that the user wrote in a class or its bases."""
    found: dict[str, object] = {}
    for base in (base for base in reversed(cls.__mro__) if not is_from_library(base)):
        for name, member in vars(base).items():
            function = function_of(member)
            is_generated = function is not None and (
                name.startswith("__annotate")
                or is_from_library(function)
                or (dataclasses.is_dataclass(base) and function.__code__.co_filename == "<string>")
            )
            if (function and not is_generated) or name in getattr(base, "__class_vars__", ()):
                found[name] = member
    private = getattr(cls, "__private_attributes__", {})
    return found | {name: (each.default, each.default_factory) for name, each in private.items()}


def _keys(name: str, field: dict[str, Any]) -> set[str]:
    """Each key or path under which a reply may give a field."""
    alias = field.get("validation_alias", name)
    paths = [[alias]] if isinstance(alias, str) else alias
    return set(map(str, paths if isinstance(paths[0], list) else [paths]))
