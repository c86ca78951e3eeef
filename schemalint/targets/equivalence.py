"""Finds where two targets with the same JSON Schema still differ, as by a validator."""

import ast
import json
from collections.abc import Mapping, Sequence

from schemalint.edits import Edit
from schemalint.rewrite.bindings import bound_names
from schemalint.rewrite.repository import name_of
from schemalint.targets.cores import has_code, unshared_code
from schemalint.targets.interpreter import home_of
from schemalint.targets.json_target import JsonTarget
from schemalint.targets.models import Reader
from schemalint.targets.pydantic_class import PydanticTarget, PydanticVariant, reader_of
from schemalint.targets.variant import Target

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
        readers = _reader(target, edits), _reader(other, ())
        if home_of(readers[0]) is home_of(readers[1]):
            return unshared_code(*readers)
    classes = (each for each in (target, other) if isinstance(each, PydanticTarget))
    return [f"the code of {each.name}" for each in classes if has_code(_reader(each, ()))]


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
    if not (isinstance(target, PydanticTarget) and target.source):
        return set()
    statements = target.source.loaded.statements
    lineage = target.reader.lineage(model)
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


def _reader(target: PydanticTarget, edits: Sequence[Edit]) -> Reader:
    """The class as it would be written."""
    variant = target.variant(edits)
    assert isinstance(variant, PydanticVariant)
    if not target.source:
        return variant.reader
    loaded = target.source.load(target.changes(edits))
    loaded.prepare_validators()
    return reader_of(loaded)
