"""Applies edits to source text, without running it. Whether they are safe is not asked here."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import alias_generators

from schemalint.edits import Edit, EditRefused, Effect
from schemalint.rewrite.bindings import Function
from schemalint.rewrite.classes import fields_of, header_names, lineage_of, wire_object
from schemalint.rewrite.editor import FileEditor
from schemalint.rewrite.repository import File

_BY_POSITION = {"dataclass", "define", "NamedTuple", "Struct"}


def rewrite_source(source: str, edits: Sequence[Edit], *, class_line: int | None = None) -> str:
    """`class_line` picks among classes that share a name. Raises `EditRefused`."""
    editor = FileEditor(source)
    index, file = editor.index, File(Path("edited.py"), source)
    nodes = {edit.model: index.find_class(edit.model, class_line) for edit in edits}
    for name, node in nodes.items():
        lineage = lineage_of(_classes(file)[[*index.classes].index(node)])
        fields = wire_object(lineage, name)
        for edit in (each for each in edits if each.model == name):
            before, fields = fields, edit.arrange(fields)
            keys = before[edit.field].keys if edit.field in before.names else (edit.field,)
            if Effect.WIRE_NAME in edit.effects:
                if re.search(r"pydantic[._]v1", source):
                    raise EditRefused("Pydantic 1 can't accept a field under two names")
                if keys == (edit.field,):
                    keys = (_generated_name(file, lineage, edit.field),)
            editor.apply(edit, node, keys)
    text = editor.text()
    for node, new in zip(index.classes, _classes(File(file.path, text)), strict=True):
        if node in nodes.values():
            _check_plain_class(node, lineage_of(new))
    return text


def _check_plain_class(old: ast.ClassDef, lineage: list[ast.ClassDef]) -> None:
    """A dataclass and the like know nothing of `Field`, and take their fields by position."""
    header = header_names(lineage)
    is_by_keyword = "kw_only" in " ".join(ast.unparse(each) for each in lineage)
    calls = [ast.unparse(cls).count("Field(") for cls in (old, lineage[0])]
    if header & {*_BY_POSITION, "TypedDict"} and calls[0] < calls[1]:
        raise EditRefused(f"{old.name} is not a Pydantic model")
    defaults = [_has_default(field.value) for field in fields_of(lineage).values()]
    if header & _BY_POSITION and not is_by_keyword and defaults != sorted(defaults):
        raise EditRefused(f"in {old.name}, fields with a default must come last")


def _has_default(value: ast.expr | None) -> bool:
    if isinstance(value, ast.Call) and ast.unparse(value.func).lower().endswith("field"):
        return bool(value.args) or any("default" in (each.arg or "") for each in value.keywords)
    return value is not None


def _generated_name(file: File, lineage: list[ast.ClassDef], field: str) -> str:
    text = "\n".join(map(ast.unparse, lineage))
    found = re.search(r"alias_generator'?\s*[=:]\s*(?:\w+\.)*(\w+)", text)
    if found is None:
        return field
    if isinstance(file.definition(found[1]), Function) or found[1] not in alias_generators.__all__:
        raise EditRefused(f"an alias generator names the fields of {lineage[0].name}")
    return str(getattr(alias_generators, found[1])(field))


def _classes(file: File) -> list[ast.ClassDef]:
    classes = (node for node in file.nodes if isinstance(node, ast.ClassDef))
    return sorted(classes, key=lambda node: node.lineno)
