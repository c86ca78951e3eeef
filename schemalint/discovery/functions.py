"""Read a tool function's parameters, or a DSPy signature's outputs, as a schema."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from schemalint.discovery.catalog import words
from schemalint.discovery.classes import Declaration, declarations, read_field
from schemalint.discovery.json_schemas import literal_name
from schemalint.discovery.module import Module, Site, is_assigned
from schemalint.discovery.names import parameters
from schemalint.discovery.prompt_schemas import Text
from schemalint.discovery.syntax import last_name, parse
from schemalint.discovery.values import Values, type_arguments, unquoted
from schemalint.schema.model import Field, Schema, Type


class FunctionReader:
    def __init__(self, values: Values, link: Callable[[Site], None]) -> None:
        self._values = values
        self._link = link

    def tool(self, function: Site, types: Site | None = None) -> Schema:
        """`types` is a dict of names and types that stands in for its parameters."""
        summary, described = _documentation(function)
        fields = []
        listed = list(_entries(types) if types else parameters_of(function))
        for declared in listed:
            field = None if self._is_injected(declared) else self._field(declared, function)
            if field and not _is_context(field):
                entry = described.get(field.name)
                noted = self._annotated_text(declared) or entry
                description = noted if field.description is None else field.description
                fields.append(replace(field, description=description, docstring=entry))
        names = {each.arg for each in parameters(function)} | {d.name for d in listed}
        stale = () if function.node.args.kwarg else (n for n in described if n not in names)
        if summary is None and function.module.sites("__doc__", where=is_assigned):
            summary = ""  # Code may give it one.
        return Schema(
            name=function.node.name,
            kind="function",
            place=function.place,
            end_line=function.node.body[0].lineno,
            fields=tuple(fields),
            docstring=summary,
            stale_parameters=tuple(stale),
            false_docstring=_is_computed_text(function.node.body[0]),
        )

    def signature(self, owner: Site) -> Schema:
        fields: dict[str, Field] = {}
        for each in reversed(self._values.classes(owner)):
            for declared in declarations(each):
                call = declared.value
                if call and is_output(call.node):
                    field = self._output(declared._replace(value=None), call, each)
                    fields |= {field.name: replace(field, inherited=each != owner)} if field else {}
        return Schema(
            name=owner.node.name,
            kind="signature",
            place=owner.place,
            end_line=owner.body[-1].node.end_lineno,
            fields=tuple(fields.values()),
            docstring=ast.get_docstring(owner.node),
        )

    def inline_signature(self, string: Site) -> Schema | None:
        """DSPy reads each side of `"question -> answer: int"` as a list of parameters."""
        text, outputs = Text(string), outputs_in(string.node.value)
        if not outputs:
            return None
        name, fields = literal_name(string), []
        for offset, node in outputs:
            for inner in ast.walk(node):
                ast.copy_location(inner, string.node)
            site = string.child(node)
            annotation = node.annotation and site.child(node.annotation)
            declared = Declaration(node.arg, site, annotation or None, None)
            if field := read_field(self._values, self._link, declared, name):
                place = text.place(offset, node.arg)
                fields.append(_as_text(replace(field, place=place, comment=None)))
        return Schema(name, "signature", string.place, string.node.end_lineno, tuple(fields))

    def _field(self, declared: Declaration, function: Site) -> Field | None:
        field = read_field(self._values, self._link, declared, function.node.name)
        return field and replace(field, end_line=field.place.line)

    def _output(self, declared: Declaration, call: Site, owner: Site) -> Field | None:
        field = read_field(self._values, self._link, declared, owner.node.name)
        given = filter(None, map(call.keyword, ("desc", "description", "prefix")))
        texts = [
            text if isinstance(text, str) else "" for text in map(self._values.constant, given)
        ]
        return field and _as_text(replace(field, description=" ".join(texts) if texts else None))

    def _is_injected(self, declared: Declaration) -> bool:
        annotation = declared.annotation and unquoted(declared.annotation)
        parts = [part for part in (annotation, declared.value) if part]
        if annotation and isinstance(annotation.node, ast.Subscript):
            is_optional = last_name(annotation.node) in ("Optional", "Union")
            parts += map(unquoted, type_arguments(annotation) if is_optional else ())
        nodes = (node for part in parts for node in ast.walk(self._values.literal(part).node))
        names = [last_name(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)]
        is_own = declared.annotation and self._values.literal(declared.annotation).is_class
        return not is_own and any(name in words("injected-types") for name in names)

    def _annotated_text(self, declared: Declaration) -> str | None:
        annotation = declared.annotation and unquoted(declared.annotation)
        if not (annotation and isinstance(annotation.node, ast.Subscript)):
            return None
        extras = type_arguments(annotation)[1:] if last_name(annotation.node) == "Annotated" else ()
        return next((t for t in map(self._values.constant, extras) if isinstance(t, str)), None)


def _is_context(field: Field) -> bool:
    """A framework fills in a parameter of such a name, unless its type is plain data."""
    is_plain = all(
        node.kind in ("str", "int", "float", "bool", "none", "literal", "union")
        or (node.kind == "list" and node.args)
        for node in field.type.walk()
    )
    return field.name in words("injected-names") and not (field.annotation and is_plain)


def _is_computed_text(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.JoinedStr() | ast.BinOp()):
            return True
        case ast.Expr(ast.Call(ast.Attribute(ast.Constant(str()) | ast.JoinedStr()))):
            return True
    return False


def parameters_of(function: Site) -> Iterator[Declaration]:
    holder, arguments = function.child(function.node.args), function.node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    every = zip([*positional, *arguments.kwonlyargs], defaults + arguments.kw_defaults, strict=True)
    for node, default in every:
        site = holder.child(node)
        annotation = site.child(node.annotation) if node.annotation else None
        yield Declaration(node.arg, site, annotation, holder.child(default) if default else None)


def is_output(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node) in words("signature-outputs")


def inline_signatures(module: Module) -> list[Site]:
    """Return at least the strings that are DSPy signatures."""
    arrows = re.findall(r"->\s*(\w+)", module.text.decode()) if module.has("dspy") else ()
    sites = dict.fromkeys(site for word in dict.fromkeys(arrows) for site in module.sites(word))
    return [site for site in sites if is_inline_signature(site)]


def is_inline_signature(site: Site) -> bool:
    text = getattr(site.node, "value", None)
    return isinstance(text, str) and "->" in text and not isinstance(site.parent.node, ast.Expr)


def outputs_in(signature: str) -> list[tuple[int, ast.arg]]:
    """Return the outputs of a signature in a string, each with its offset."""
    inputs, _, outputs = signature.partition("->")
    flat = re.sub(r"[\r\n]", " ", outputs).encode(errors="replace")
    match getattr(parse(b"def _(%b): pass" % flat), "body", None):
        case [ast.FunctionDef(args=arguments)]:
            before = (flat[: node.col_offset - len("def _(")] for node in arguments.args)
            offsets = (len(inputs) + len("->") + len(each.decode()) for each in before)
            return list(zip(offsets, arguments.args, strict=True))
    return []


def _as_text(field: Field) -> Field:
    return field if field.annotation else replace(field, type=Type("str"))


def _entries(types: Site) -> Iterator[Declaration]:
    for key, value in zip(types.node.keys, types.node.values, strict=True):
        if isinstance(key, ast.Constant) and isinstance(key.value, str):
            yield Declaration(key.value, types.child(key), types.child(value), None)


def _documentation(function: Site) -> tuple[str | None, dict[str, str | None]]:
    """Return a docstring's own text, and what it says of each parameter."""
    from docstring_parser import ParseError, parse

    text = ast.get_docstring(function.node)
    try:
        parsed = parse(text or "")
    except (ParseError, IndexError):
        return text, {}
    # The parser also takes attributes for parameters, and may take a line of prose for one.
    entries = (each for each in parsed.params if each.args[0] not in ("attribute", "ivar"))
    described = {
        e.arg_name: e.description
        for e in entries
        if re.fullmatch(r"(?![A-Z][a-z]+$)\w+", e.arg_name)
    }
    return (parsed.description or "").strip() or text, described
