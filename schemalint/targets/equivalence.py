"""Finds where two targets with the same JSON Schema still differ, as by a validator."""

import ast
import builtins
import dataclasses
import dis
import json
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from pydantic import TypeAdapter

from schemalint.edits import Edit
from schemalint.rewrite.bindings import bound_names
from schemalint.rewrite.repository import name_of
from schemalint.targets.json_target import JsonTarget
from schemalint.targets.models import codes_in, core_nodes, function_of, is_from_library, is_record
from schemalint.targets.pydantic_class import PydanticTarget, PydanticVariant
from schemalint.targets.variant import Target

# These keys of a core schema hold names, or what the JSON Schema shows already.
_NAMING = {"ref", "metadata", "model_name", "cls_name", "dataclass_name", "title", "name"}
_NAMING |= {"validation_alias", "serialization_alias", "field_name", "generic_origin"}
_TEXT_HELPERS = {"dedent", "cleandoc", "textwrap", "inspect"}


def differences(target: Target, edits: Sequence[Edit], other: Target) -> list[str]:
    """Names each part of `other` that the edited target lacks and that no JSON Schema shows.

    Fields are paired by position, so their attributes may differ. A method that only the target
    has is no difference, since nothing that was measured used it.
    """
    target, other = target.written, other.written
    if isinstance(target, JsonTarget) and isinstance(other, JsonTarget):
        ours, theirs = (json.dumps(each.settings) for each in (target, other))
        return [] if ours == theirs or not other.settings else ["the settings around the schema"]
    if isinstance(target, PydanticTarget) and isinstance(other, PydanticTarget):
        cores = _core_schema(target, edits), _core_schema(other, ())
        return list(dict.fromkeys(_Pair(*cores).schemas(*cores, "the validation of the whole")))
    classes = (each for each in (target, other) if isinstance(each, PydanticTarget))
    return [f"the code of {each.name}" for each in classes if _has_code(_core_schema(each, ()))]


def computed_from(target: Target, model: str, field: str) -> set[str]:
    """The names from which a field's description, bounds or labels are computed.

    With no `field`, they are those of the class's docstring.
    """
    target = target.written
    if isinstance(target, JsonTarget) and target.source and not field:
        statements = target.source.statements
        texts = [
            value
            for statement in statements
            for node in ast.walk(statement)
            if isinstance(node, ast.Dict)
            for key, value in zip(node.keys, node.values, strict=True)
            if getattr(key, "value", None) in ("description", "enum")
        ]
        return _variables(texts, _assigned(statements)) if model == target.name else set()
    if not (isinstance(target, PydanticTarget) and target.source and model in target.models):
        return set()
    statements = target.source.loaded.statements
    lineage = [base.__name__ for base in target.models[model].__mro__]
    classes = [node for each in statements for node in ast.walk(each)]
    declarations = [
        part
        for name in lineage
        for node in classes
        if isinstance(node, ast.ClassDef) and node.name == name
        for part in node.body
        if (field or "__doc__") in {*bound_names(part), name_of(getattr(part, "target", None))}
    ]
    assigned = _assigned(statements)
    nodes = [node for each in declarations[:1] for node in ast.walk(each)]
    sources: list[ast.expr] = []
    for node in nodes:
        match node:
            case ast.keyword("description" | "min_length" | "max_length", value):
                sources.append(value)
            case ast.Assign(value=value):
                sources.append(value)
            case ast.Subscript(slice=labels) if name_of(node) == "Literal":
                sources.append(labels)
            case ast.Name(name) if isinstance(assigned.get(name), ast.Subscript):
                nodes += ast.walk(assigned.pop(name))  # It is an alias of a type.
    return _variables(sources, assigned)


def _assigned(statements: Sequence[ast.stmt]) -> dict[str, ast.expr]:
    return {
        name: each.value
        for each in statements
        if isinstance(each, ast.Assign | ast.AnnAssign) and each.value
        for name in bound_names(each)
    }


def _variables(sources: Sequence[ast.expr], assigned: Mapping[str, ast.expr]) -> set[str]:
    """The names that some expressions read. One that just names a literal counts as that."""
    values = (assigned.get(ast.unparse(source), source) for source in sources)
    nodes = (node for value in values for node in ast.walk(value))
    return {node.id for node in nodes if isinstance(node, ast.Name)} - _TEXT_HELPERS


def _core_schema(target: PydanticTarget, edits: Sequence[Edit]) -> Any:
    """The core schema of the class as it would be written."""
    variant = target.variant(edits)
    assert isinstance(variant, PydanticVariant)
    reader = variant.model
    if target.source:
        loaded = target.source.load(target.changes(edits))
        loaded.prepare_validators()
        reader = loaded.adapter if is_record(loaded.model) else loaded.model
    adapter = reader if isinstance(reader, TypeAdapter) else TypeAdapter(reader)
    adapter.rebuild()  # The class may defer its build.
    return adapter.core_schema


def _has_code(core_schema: Any) -> bool:
    """Whether a class does more with a reply than its JSON Schema says."""
    return any(
        node.keys() & {"function", "default_factory", "serialization"}
        or any(node.get(key) for key in ("strict", "to_lower", "to_upper", "strip_whitespace"))
        or ("cls" in node and (_members(node["cls"]) or node.get("config", {}).keys() - _NAMING))
        for node in core_nodes(core_schema)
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
