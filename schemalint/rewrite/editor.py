"""Writes edits and ignore comments into Python source. The caller checks that they are safe."""

import ast
import io
import keyword
import re
import tokenize
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from pathlib import Path
from typing import Any

import libcst as cst
from pydantic import alias_generators

from schemalint import edits as e
from schemalint.edits import Edit, EditRefused, Effect, Label, SetLabels
from schemalint.rewrite.bindings import Function, bound_names
from schemalint.rewrite.classes import fields_of, header_names, lineage_of, wire_object
from schemalint.rewrite.declaration import FieldEditor, ParameterEditor, PlainFieldEditor
from schemalint.rewrite.files import split_lines
from schemalint.rewrite.forms import parameter_slots
from schemalint.rewrite.imports import Imports
from schemalint.rewrite.layout import (
    LINE_LENGTH,
    Brackets,
    Element,
    Style,
    around,
    code,
    is_named,
    walk,
)
from schemalint.rewrite.pieces import ClassBody, Pieces, field_name, span_of
from schemalint.rewrite.repository import File

_BY_POSITION = {"dataclass", "define", "NamedTuple", "Struct"}
_OPEN_LIST = re.compile(r"#\s*schemalint:\s*ignore\s*\[[^\]]*")


class FileEditor:
    """Once it has refused an edit, part of that edit may be in its text."""

    def __init__(self, source: str) -> None:
        self.pieces = Pieces(source)
        self.imports = Imports(self.pieces)
        self.index = self.pieces.index
        self._described: dict[tuple[ast.ClassDef, str], str] = {}

    def apply(
        self,
        edit: Edit,
        owner: ast.ClassDef,
        keys: Sequence[str],
        others: Sequence["FileEditor"] = (),
        *,
        plain: bool = False,
        described: str | None = None,
        values: Sequence[Label] | None = None,
    ) -> None:
        """`keys` are those that the field accepts. Its labels may be defined in `others`.

        A `plain` class, such as a dataclass or a TypedDict, takes `Field` only in annotations.
        `described` is the value of the description before any edit. One that is computed can be
        added to only if this is given. `values` are the field's labels or booleans, if known.
        """
        described = self._described.get((owner, edit.field), described)
        body, style = self.pieces.body(owner), self.pieces.style(owner)
        kind = PlainFieldEditor if plain else FieldEditor
        _write(edit, _Site(self, owner, body, style, kind, keys, others, described, values))
        if isinstance(edit, e.Describe):
            self._described[owner, edit.field] = edit.description

    def apply_to_parameter(self, edit: Edit, function: Function, described: str | None) -> None:
        """The parameter is edited as the one field of a class, and then put back."""
        top = self.index.top_of(function)
        text, line = self.pieces.source(top), function.lineno - span_of(top)[0]
        slots = dict(parameter_slots(text, line))
        outer = self.index.lines[function.lineno - 1][: function.col_offset]
        unit = "\t" if self.index.lines[function.body[0].lineno - 1][0] == "\t" else "    "
        margin, slot = outer + unit, slots[edit.field]
        piece = cst.parse_module(f"class _:\n{margin}{slot.body}\n")
        body = ClassBody(cst.ensure_type(piece.body[0], cst.ClassDef), field_name)
        if edit.field not in body.members:
            raise EditRefused(f"{edit.path} has no type annotation")
        style = Style(self.index.quote, unit, len(margin.expandtabs(4)) + len(","))
        keys = (edit.field,)
        _write(edit, _Site(self, function, body, style, ParameterEditor, keys, (), described, None))
        new = piece.code_for_node(body.block()).strip()
        head, tail = text[: slot.start], text[slot.start + len(slot.body) :]
        start, rest = head.rpartition("\n")[2], tail.partition("\n")[0]
        first, last = next(iter(slots.values())), [*slots.values()][-1]
        end = text.index(")", last.start + len(last.body + last.comma + last.note))
        is_alone = not start.strip() and not rest.strip(", ").partition("#")[0].strip(", ")
        is_short = "\n" not in new and Style().fits(start + new + rest)
        if not (is_alone or is_short or "#" in text[head.rfind("(", 0, first.start) : end]):
            bodies = (new if each is slot else each.body for each in slots.values())
            new = "".join(f"\n{margin}{each}," for each in bodies) + f"\n{outer}"
            head, tail = text[: first.start].rstrip(), text[end:]
        self.pieces.replace(top, head + new + tail)

    def text(self) -> str:
        """The edited file. Call this once, after the last edit."""
        if (body := self.pieces.text()) == self.index.source:
            return body
        self.imports.finish(body)
        return self.pieces.text()


@dataclass(frozen=True)
class _Site:
    """The class or the function that an edit is written into."""

    file: FileEditor
    owner: Any
    body: ClassBody
    style: Style
    kind: type[FieldEditor]
    keys: Sequence[str]
    others: Sequence[FileEditor]
    described: str | None
    values: Sequence[Label] | None

    def field(self, name: str) -> FieldEditor:
        return self.kind(name, self.body, self.owner, self.file.imports, self.style, self.described)

    def literal(self, labels: Sequence[e.Label]) -> str:
        name = self.file.imports.name("Literal", "typing", self.owner)
        return f"{name}[{', '.join(map(self.style.literal, labels))}]"


@singledispatch
def _write(edit: Edit, site: _Site) -> None:
    raise EditRefused(f"a {edit.kind} edit can't be written into Python source")


@_write.register
def _move(edit: e.Move, site: _Site) -> None:
    site.body.move(edit.field, edit.before)


@_write.register
def _rename(edit: e.Rename, site: _Site) -> None:
    site.field(edit.field).rename(edit.name, site.keys)


@_write.register
def _add(edit: e.AddField, site: _Site) -> None:
    site.body.add(f"{edit.field}: {edit.type}", edit.before)
    site.field(edit.field).configure(
        description=edit.description, min_length=edit.min_length, max_length=edit.max_length
    )


@_write.register
def _remove(edit: e.RemoveField, site: _Site) -> None:
    site.body.remove(edit.field)


@_write.register
def _describe(edit: e.Describe, site: _Site) -> None:
    site.field(edit.field).describe(edit.description)


@_write.register
def _describe_class(edit: e.DescribeClass, site: _Site) -> None:
    written = ast.get_docstring(site.owner) or ""
    is_set = "__doc__" in {name for part in site.owner.body for name in bound_names(part)}
    is_set |= f"{site.owner.name}.__doc__" in site.file.index.source
    if is_set or (site.described and site.described.split() != written.split()):
        raise EditRefused(f"the docstring of {edit.model} is computed")
    site.body.set_docstring(edit.text and site.style.docstring(edit.text))


@_write.register
def _bound(edit: e.BoundLength, site: _Site) -> None:
    site.field(edit.field).configure(min_length=edit.min_length, max_length=edit.max_length)


@_write.register
def _set_labels(edit: e.SetLabels, site: _Site) -> None:
    field = site.field(edit.field)
    if literals_in(field.node):
        field.write(relabel_literal(field.node, edit, field.style))
        return
    words = re.findall(r"\w+", code(field.node.annotation.annotation))
    names = [site.file.imports.original_name(word) for word in words]
    files = [site.file, *site.others]
    if not any(relabel_definition(file.pieces, name, edit) for file in files for name in names):
        raise EditRefused(f"the labels of {edit.model}.{edit.field} are defined elsewhere")


@_write.register
def _rename_labels(edit: e.RenameLabels, site: _Site) -> None:
    quoted = site.style.literal
    pairs = ", ".join(f"{quoted(name)}: {quoted(label)}" for name, label in edit.renamed.items())
    field = site.field(edit.field)
    field.annotate(
        field.value_type(),
        f"{site.file.imports.name('BeforeValidator', 'pydantic', site.owner)}("
        f"lambda name: {{{pairs}}}.get(str(name), name), "
        f"json_schema_input_type={site.literal(edit.names)})",
    )


@_write.register
def _name_null(edit: e.NameNull, site: _Site) -> None:
    if site.values is None:
        raise EditRefused(f"the labels of {edit.path} are not known")
    quoted, sent = site.style.literal, edit.sent(site.values)
    if site.values:
        pairs = ", ".join(f"{quoted(k)}: {quoted(v)}" for k, v in sent.items() if k != v)
        function, offered = f"lambda name: {{{pairs}}}.get(str(name), name)", site.literal([*sent])
    else:
        words, stops = ", ".join(map(quoted, edit.spellings)), quoted(" .")
        function = f"lambda text: None if str(text).strip({stops}).lower() in {{{words}}} else text"
        offered = "str"
    validator = site.file.imports.name("BeforeValidator", "pydantic", site.owner)
    field = site.field(edit.field)
    field.annotate(field.whole_type(), f"{validator}({function}, json_schema_input_type={offered})")


@_write.register
def _set_pattern(edit: e.SetPattern, site: _Site) -> None:
    site.field(edit.field).configure(pattern=edit.pattern)


@_write.register
def _make_optional(edit: e.MakeOptional, site: _Site) -> None:
    if site.kind is PlainFieldEditor and not site.owner.decorator_list:
        raise EditRefused(f"a TypedDict has no defaults, so your code would miss {edit.field}")
    site.field(edit.field).default_to_none()


@_write.register
def _narrow(edit: e.NarrowToLabels, site: _Site) -> None:
    field = site.field(edit.field)
    if code(field.value_type()) != "str":
        raise EditRefused(f"{edit.path} is not declared as str")
    field.retype(field.value_type(), site.literal(edit.labels))


@_write.register
def _allow_null(edit: e.MakeNullable, site: _Site) -> None:
    site.field(edit.field).allow_null()


@_write.register
def _require(edit: e.MakeRequired, site: _Site) -> None:
    site.field(edit.field).drop_default()


def literals_in(node: cst.CSTNode) -> list[cst.Subscript]:
    found = walk(node)
    return [part for part in found if isinstance(part, cst.Subscript) and is_named(part, "Literal")]


def relabel_literal(statement: cst.CSTNode, edit: SetLabels, style: Style) -> str:
    literal, *others = literals_in(statement)
    if others:
        raise EditRefused(f"{edit.model}.{edit.field} has several lists of labels")
    labels = Brackets.of(literal)
    present = {_value(item.text, edit): item for item in labels.items}
    edit.check(list(present))
    labels.reorder([present.get(label) or Element(style.literal(label)) for label in edit.labels])
    head, tail = around(statement, literal)
    if "\n" in (head + tail).rstrip() and "\n" not in code(literal):  # split at other brackets
        return head + labels.joined() + tail
    return labels.between(head, tail, style)


def relabel_definition(pieces: Pieces, name: str, edit: SetLabels) -> bool:
    """Edit the Enum or the `Literal` alias of a name, if the file defines one."""
    for node in pieces.index.classes:
        if node.name == name and any("Enum" in ast.unparse(base) for base in node.bases):
            _relabel_enum(node, pieces.body(node, _member_name), edit, pieces.style(node))
            return True
    alias = pieces.index.names.get(name)
    if alias and type(alias).__name__ in ("Assign", "AnnAssign", "TypeAlias"):
        line = cst.ensure_type(pieces.parsed(alias).body[0], cst.SimpleStatementLine)
        if literals_in(line):
            pieces.replace(alias, relabel_literal(line, edit, pieces.style(alias)))
            return True
    return False


def _relabel_enum(node: ast.ClassDef, body: ClassBody, edit: SetLabels, style: Style) -> None:
    is_text = any(ast.unparse(base).endswith("StrEnum") for base in node.bases)
    names: dict[Label, str] = {}
    for name, line in body.members.items():
        value = cst.ensure_type(line.body[0], cst.Assign).value
        label = name.lower() if is_text and is_named(value, "auto") else _value(code(value), edit)
        if names.setdefault(label, name) != name:
            raise EditRefused(f"two members of {node.name} have the value {label!r}")
    edit.check(list(names))
    body.reorder([names[label] for label in edit.labels if label in names])
    before = None
    for label in reversed(edit.labels):
        if label not in names:
            names[label] = _new_member_name(label, list(body.members))
            body.add(f"{names[label]} = {style.literal(label)}", before)
        before = names[label]


def _member_name(statement: cst.CSTNode) -> str | None:
    match statement:
        case cst.SimpleStatementLine(
            body=[cst.Assign(targets=[cst.AssignTarget(target=cst.Name(value=name))])]
        ) if not name.startswith("_"):
            return name
    return None


def _new_member_name(label: Label, taken: list[str]) -> str:
    name = re.sub(r"[^0-9A-Za-z]+", "_", str(label)).strip("_").upper()
    name = name if name[:1].isalpha() else f"LABEL_{name}"
    name = name.lower() if all(other.islower() for other in taken) else name
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def _value(text: str, edit: SetLabels) -> Label:
    try:
        value = ast.literal_eval(f"({text})")
    except (ValueError, SyntaxError):
        value = None
    if not isinstance(value, Label):
        raise EditRefused(f"the labels of {edit.model}.{edit.field} are not spelt out")
    return value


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


def with_ignore_comments(text: str, rules: Mapping[int, Mapping[str, str]]) -> str:
    """`rules` gives, for a line, the name of each rule by its code. Codes keep long lines short."""
    lines = split_lines(text)
    tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
    ends = [token.start[0] for token in tokens if token.type in (tokenize.NL, tokenize.NEWLINE)]
    for number, names in rules.items():
        # A line that ends inside a string or in a backslash can't take a comment.
        position = next(end for end in ends if end >= number) - 1
        code = lines[position].rstrip("\r\n")
        commented = _commented(code, ", ".join(names.values()))
        if len(commented) > LINE_LENGTH:
            commented = _commented(code, ", ".join(names))
        lines[position] = commented + lines[position][len(code) :]
    return "".join(lines)


def _commented(line: str, rules: str) -> str:
    if present := _OPEN_LIST.search(line):
        return f"{line[: present.end()]}, {rules}{line[present.end() :]}"
    return f"{line.rstrip()}  # schemalint: ignore[{rules}]"
