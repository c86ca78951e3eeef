"""Writes edits into tool functions, DSPy signatures and the shapes in prompts.

Their fields can be moved. A signature or a shape can also gain one.
"""

import ast
import io
import tokenize
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import libcst as cst

from schemalint.discovery import prompt_schemas
from schemalint.discovery.functions import inline_signatures, is_output, outputs_in
from schemalint.discovery.module import Module, Site
from schemalint.discovery.prompt_schemas import Entry, Shape, Text
from schemalint.discovery.syntax import parse
from schemalint.edits import Edit, EditRefused, Effect
from schemalint.rewrite.pieces import Pieces
from schemalint.schema.wire import WireObject


class Form(NamedTuple):
    site: Site  # a function, a class or a string
    names: list[str]
    shape: Shape | None = None


class Slot(NamedTuple):
    """Where one field is written, with the comma and the comment that follow it."""

    start: int
    body: str
    comma: str = ""
    note: str = ""


def form_at(module: Module, edit: Edit, line: int | None) -> Form | None:
    """The schema of these kinds that starts on a line, and that the edit is meant for."""
    for site in module.sites(edit.model):
        if site.is_function and site.node.lineno == line and site.node.name == edit.model:
            return Form(
                site, [name for name, _ in parameter_slots(module.text.decode(), site.node.lineno)]
            )
        if site.is_class and site.node.lineno == line:
            outputs = (n for n in site.node.body if is_output(getattr(n, "value", n)))
            names = [ast.unparse(getattr(n, "target", None) or n.targets[0]) for n in outputs]
            return Form(site, names) if names else None
    forms = [
        Form(string, [node.arg for _, node in outputs_in(string.node.value)])
        for string in inline_signatures(module)
        if string.node.lineno == line
    ]
    forms += [
        Form(text.site, [entry.key for entry in shape.entries], shape)
        for text in prompt_schemas.texts_with_shapes(module)
        for outer in prompt_schemas.reply_shapes(text)
        for shape in outer.walk()
        if prompt_schemas.place_of(text, shape).line == line
    ]
    anchor = edit.field if Effect.NEW_FIELD not in edit.effects else getattr(edit, "before", None)
    return next((form for form in forms if anchor in form.names), None)


def rewrite_form(source: str, edits: Sequence[Edit], line: int | None) -> str | None:
    """None if no schema of these kinds starts on the line. Raises `EditRefused`."""
    text = source.replace("\r\n", "\n")
    for edit in edits:
        form = form_at(Module("", text.encode()), edit, line)
        if form is None:
            return None
        if not edit.effects <= {Effect.ORDER, Effect.NEW_FIELD}:
            raise EditRefused(f"in {edit.model}, this change must be made by hand")
        order = edit.arrange(WireObject.of(edit.model, dict.fromkeys(form.names, ()))).names
        text = (
            _in_class(text, form, edit, order)
            if form.site.is_class
            else _in_slots(text, form, order)
        )
        _check(text, form, edit, line, order)
    if source.count("\n") != text.count("\n"):
        return text.replace("\n", "\r\n") if "\r\n" in source else text
    pairs = zip(source.split("\n"), text.split("\n"), strict=True)
    return "\n".join(new + "\r" * old.endswith("\r") for old, new in pairs)


def _check(text: str, old: Form, edit: Edit, line: int | None, order: list[str]) -> None:
    """The result must read as it was meant to."""
    is_python = isinstance(parse(text.encode()), ast.Module)
    new = form_at(Module("", text.encode()), edit, line) if is_python else None
    if old.site.is_function and not (new and _groups(new.site) == _groups(old.site)):
        raise EditRefused(f"the parameters of {edit.model} can't stand in that order")
    if not new or new.names != order or _computed(old.site) != _computed(new.site):
        raise EditRefused(f"{edit.model} is spread over several strings")


def _groups(function: Site) -> list[set[str]]:
    arguments = function.node.args
    groups = (arguments.posonlyargs, arguments.args, arguments.kwonlyargs)
    return [{parameter.arg for parameter in group} for group in groups]


def _computed(site: Site) -> list[str]:
    """What a string interpolates."""
    nodes = [] if site.is_class or site.is_function else list(ast.walk(site.node))
    return sorted(ast.dump(node) for node in nodes if isinstance(node, ast.FormattedValue))


def _in_class(text: str, form: Form, edit: Edit, order: list[str]) -> str:
    def name_of(statement: cst.CSTNode) -> str | None:
        match statement:
            case cst.SimpleStatementLine(
                body=[cst.AnnAssign(target=cst.Name(name))]
                | [cst.Assign(targets=[cst.AssignTarget(target=cst.Name(name))])]
            ):
                return name
        return None

    pieces = Pieces(text)
    body = pieces.body(pieces.index.find_class(edit.model, form.site.node.lineno), name_of)
    before = [*order, None][order.index(edit.field) + 1]
    if edit.field in form.names:
        body.move(edit.field, before)
    else:
        call = next(n.value for n in form.site.node.body if is_output(getattr(n, "value", n)))
        body.add(f"{edit.field}: str = {ast.unparse(call.func)}()", before)
    return pieces.text()


def _in_slots(text: str, form: Form, order: list[str]) -> str:
    """The fields change places, and the commas and the layout stay."""
    slots = dict(_slots(form))
    if len(slots) < len(form.names):
        raise EditRefused("a key is written twice")
    for name, following in pairwise(order):
        if name not in slots:
            start = slots[following].start
            margin = text[text.rfind("\n", 0, start) + 1 : start]
            entry = _new_entry(form, name, slots[following].body.partition(following)[0])
            gap = " " if margin.strip() else f"\n{margin}"
            return f"{text[:start]}{entry},{gap}{text[start:]}"
    for slot, name in reversed(list(zip(slots.values(), order, strict=True))):
        end = slot.start + len(slot.body + slot.comma + slot.note)
        text = text[: slot.start] + slots[name].body + slot.comma + slots[name].note + text[end:]
    return text


def _new_entry(form: Form, name: str, quote: str) -> str:
    if form.site.is_function or (form.shape and form.shape.is_list):
        raise EditRefused(f"{name} must be added by hand")
    return f"{quote}{name}{quote}: {quote}...{quote}" if form.shape else name


def _offsets(text: str) -> list[int]:
    """Of each line, in characters."""
    lengths = (len(line) + 1 for line in text.split("\n"))
    return [0, *accumulate(lengths, initial=0)]


def _slots(form: Form) -> Iterator[tuple[str, Slot]]:
    if form.site.is_function:
        yield from parameter_slots(form.site.module.text.decode(), form.site.node.lineno)
        return
    text, lines = Text(form.site), _offsets(form.site.module.text.decode())
    start = lines[form.site.place.line] + form.site.place.column - 1
    for entry in form.shape.entries if form.shape else _outputs(text.value):
        slot = _spelt(text, entry)
        yield entry.key, slot._replace(start=start + slot.start)


def _outputs(signature: str) -> Iterator[Entry]:
    outputs = outputs_in(signature)
    for (at, node), (end, _) in zip(outputs, [*outputs[1:], (None, None)], strict=True):
        yield Entry(node.arg, at, at, at + len(signature[at:end].rstrip(", \n")))


def _spelt(text: Text, entry: Entry) -> Slot:
    """An entry as the source has it, where its quotes and line breaks may be escaped."""
    lead, body = text.value[entry.start : entry.key_at], text.value[entry.start : entry.end]
    if "{}" in body.replace("{{}}", "") or "%s" in body:
        raise EditRefused(f"the value of {entry.key} is filled in by position")
    key = text.offset(entry.key_at, entry.key)
    for escaped in ("", '"', "'", "\n", '"\n', "'\n"):
        table = {ord(char): "\\n" if char == "\n" else f"\\{char}" for char in escaped}
        parts = [part.translate(table) for part in (body, entry.comma, entry.note)]
        if text.source.startswith("".join(parts), start := key - len(lead.translate(table))):
            return Slot(start, *parts)
    raise EditRefused(f"the entry {entry.key} is spread over several strings")


def parameter_slots(text: str, top: int) -> Iterator[tuple[str, Slot]]:
    """The parameters of the function on line `top`, each with the comments above it."""
    lines, depth = _offsets(text), 0
    own: list[tokenize.TokenInfo] = []

    def at(position: tuple[int, int]) -> int:
        return lines[top + position[0] - 1] + position[1]

    for token in tokenize.generate_tokens(io.StringIO(text[lines[top] :]).readline):
        is_operator = token.type == tokenize.OP
        depth -= is_operator and token.string in (")", "]", "}")
        ends = is_operator and (token.string, depth) in ((",", 1), (")", 0))
        if ends and (code := [each for each in own if each.type != tokenize.COMMENT]):
            start, end = at(own[0].start), at(code[-1].end)
            comma = text[end : at(token.end)] if token.string == "," else ""
            rest = text[end + len(comma) :].partition("\n")[0]
            name = "".join(each.string for each in code[: 1 + (code[0].type == tokenize.OP)])
            yield name, Slot(start, text[start:end], comma, rest * rest.lstrip().startswith("#"))
        if ends and not depth:
            return
        is_note = token.type == tokenize.COMMENT and token.line[: token.start[1]].strip()
        if ends or not depth:
            own = []
        elif token.type != tokenize.NL and not is_note:
            own.append(token)
        depth += is_operator and token.string in ("(", "[", "{")
