"""Read one field of a class or of a `create_model` call."""

import ast
import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from schemalint.discovery.annotations import TypeReader, constraints_in, keywords_of, refined
from schemalint.discovery.module import Site, last_name, source_of
from schemalint.discovery.values import Values, unquoted
from schemalint.schema.model import DYNAMIC, Default, Field, Type

_FIELD_CALLS = ("Field", "field")
_NOT_SHOWN = ("ClassVar", "SkipJsonSchema", "KW_ONLY")


class Declaration(NamedTuple):
    name: str
    statement: Site  # gives the field its place
    annotation: Site | None
    value: Site | None
    docstring: str | None = None


def is_field_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node) in _FIELD_CALLS


def declarations(owner: Site) -> list[Declaration]:
    """The public names that a class body annotates or assigns."""
    found = []
    body = [statement.node for statement in owner.body]
    for node, following in zip(body, [*body[1:], None], strict=True):
        if not isinstance(node, ast.AnnAssign | ast.Assign):
            continue
        target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
        if isinstance(target, ast.Name):
            statement = owner.child(node)
            annotation = statement.child(node.annotation) if hasattr(node, "annotation") else None
            value = statement.child(node.value) if node.value else None
            found.append(Declaration(target.id, statement, annotation, value, _text(following)))
    return found


def read_field(
    values: Values, link: Callable[[Site], None], declared: Declaration, owner: str
) -> Field | None:
    """None for a field that the LLM is not shown."""
    annotation = declared.annotation and unquoted(declared.annotation)
    if annotation and last_name(annotation.node) in _NOT_SHOWN:
        return None
    reader = TypeReader(values, link)
    declared_type = reader.read(annotation) if annotation else _type_of(values, declared.value)
    if any(last_name(site.node) == "SkipJsonSchema" for site in reader.metadata):
        return None
    calls = [site for site in reader.metadata if is_field_call(site.node)]
    value = declared.value
    if value and is_field_call(values.literal(value).node):
        calls, value = [*calls, values.literal(value)], None
    keywords = {key: item for call in calls for key, item in keywords_of(values, call).items()}
    default = _plain_default(values, value) or next(
        filter(None, (_default_in(values, call) for call in reversed(calls))), None
    )
    field_type = refined(declared_type, {"discriminator": keywords.get("discriminator")})
    limits = {**field_type.core.constraints, **field_type.constraints, **constraints_in(keywords)}
    return Field(
        name=declared.name,
        wire_name=_alias(values, calls) or declared.name,
        type=field_type,
        place=declared.statement.place,
        end_line=declared.statement.node.end_lineno,
        owner=owner,
        annotation=source_of(annotation.node) if annotation else "",
        required=default is None,
        default=default,
        description=_description(keywords),
        docstring=declared.docstring,
        comment=_comment(declared.statement),
        constraints=limits,
        keywords=keywords,
    )


def generated_alias(generator: str, name: str) -> str:
    """The alias that one of the usual generators gives; any other is taken to keep the name."""
    if case := re.search("camel|pascal|snake", generator.lower()):
        from pydantic import alias_generators

        return str(getattr(alias_generators, f"to_{case[0]}")(name))
    return name.upper() if re.search(r"\.upper\b", generator) else name


def _text(statement: ast.stmt | None) -> str | None:
    match statement:
        case ast.Expr(ast.Constant(str() as text)):
            return inspect.cleandoc(text)
    return None


def _type_of(values: Values, value: Site | None) -> Type:
    kinds = {str: Type("str"), int: Type("int"), float: Type("float"), bool: Type("bool")}
    return kinds.get(type(value and values.constant(value)), Type("unknown"))


def _plain_default(values: Values, value: Site | None, positional: bool = False) -> Default | None:
    if value is None or getattr(value.node, "value", None) is Ellipsis:
        return None
    return Default(source_of(value.node), values.constant(value), positional=positional)


def _default_in(values: Values, call: Site) -> Default | None:
    if factory := call.keyword("default_factory"):
        empty: dict[str, Any] = {"list": [], "set": [], "tuple": [], "dict": {}, "str": ""}
        source = source_of(factory.node)
        return Default(source, empty.get(source, DYNAMIC), factory=True)
    if call.node.args:
        return _plain_default(values, call.child(call.node.args[0]), positional=True)
    return _plain_default(values, call.keyword("default"))


def _alias(values: Values, calls: list[Site]) -> str | None:
    for keyword in ("validation_alias", "alias"):
        for site in filter(None, (call.keyword(keyword) for call in reversed(calls))):
            is_choice = isinstance(site.node, ast.Call) and last_name(site.node) == "AliasChoices"
            options = [site.child(node) for node in site.node.args] if is_choice else [site]
            for alias in map(values.constant, options):
                if isinstance(alias, str):
                    return alias
    return None


def _description(keywords: dict[str, Any]) -> str | None:
    extra = keywords.get("json_schema_extra") or keywords.get("metadata")
    text = keywords.get("description") or (isinstance(extra, dict) and extra.get("description"))
    if text:
        return text if isinstance(text, str) else ""
    return None


def _comment(statement: Site) -> str | None:
    node = statement.node
    rest = statement.module.line(node.end_lineno)[node.end_col_offset :].lstrip(b", \t")
    return rest[1:].decode(errors="replace").strip() if rest.startswith(b"#") else None
