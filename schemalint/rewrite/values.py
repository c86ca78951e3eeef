"""What code does with the value of one field, and whether that survives an edit to its type."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from schemalint.edits import Edit, Effect
from schemalint.rewrite.bindings import Function
from schemalint.rewrite.classes import fields_of, header_names, lineage_of
from schemalint.rewrite.replies import parameter_for
from schemalint.rewrite.repository import (
    File,
    Use,
    ancestors,
    definition_of,
    file_of,
    is_store,
    name_of,
    parent,
    scope_of,
    text_of,
)

_OPERATIONS = ast.Attribute | ast.Subscript | ast.BinOp | ast.AugAssign | ast.Starred
_FIELD_CALLS = ("Field", "field")


def value_uses(
    read: Any, edit: Edit, is_ours: bool, effects: frozenset[Effect] | None = None
) -> Iterator[Use]:
    """What is done with a field's value, directly or through one variable.

    `is_ours` says that the value is known to come from a reply.
    """
    name, effects, scope = edit.field, effects or edit.effects, scope_of(read)
    names = [ast.unparse(each) for each in (read, *getattr(parent(read), "targets", ()))]
    alike = (n for n in ast.walk(scope) if isinstance(n, (ast.Name, type(read))))
    nodes = [node for node in alike if not is_store(node) and ast.unparse(node) in names]
    is_tested = any(map(_is_tested, nodes))
    for node in nodes:
        outer = parent(node)
        if effects == {Effect.MORE_VALUES}:  # It may now be null.
            breaks = is_ours and _needs_a_value(node)
            if not is_tested:
                yield Use.at(node, f"reads `{name}`, and may not expect None", breaks)
        elif Effect.FEWER_VALUES in effects:
            for other in _compared_with(node, tidied=edit.null_name is not None):
                if not is_kept(other, edit) and (shown := ast.unparse(other)) != "''":
                    reason = f"compares `{name}` with {shown}, which it could not hold"
                    yield Use.at(node, reason, is_ours)
        elif effects & {Effect.MORE_VALUES, Effect.WIRE_NAME}:
            callee = definition_of(outer.func) if isinstance(outer, ast.Call) else None
            is_enum = isinstance(callee, ast.ClassDef) and "Enum" in str(header_names([callee]))
            is_match = isinstance(outer, ast.Match) and not re.search(
                r"case _:\s+(?!\s|raise|assert)", ast.unparse(outer)
            )
            adds_label = Effect.MORE_VALUES in effects
            if getattr(outer, "slice", None) is node or (adds_label and (is_enum or is_match)):
                breaks = is_ours and adds_label and not is_tested
                yield Use.at(node, f"uses `{name}` as a position or a key", breaks)


def argument_uses(file: File, edit: Edit) -> Iterator[Use]:
    """What a tool's code does with an argument: a parameter, or a key of the call's arguments."""
    keyed = (parent(node) for node in file.nodes if text_of(node) == edit.field)
    lookups = (each for each in keyed if isinstance(each, ast.Subscript | ast.Call))
    named = (each for each in file.named(edit.field) if isinstance(each, ast.Name | ast.Attribute))
    for read in (*named, *lookups):
        yield from value_uses(read, edit, True)


def default_of(field: ast.AnnAssign) -> str | None:
    """The source of a field's default, or of its factory. None if the field is required."""
    calls = [n for n in ast.walk(field) if isinstance(n, ast.Call) and name_of(n) in _FIELD_CALLS]
    named = (k.value for call in calls for k in call.keywords if str(k.arg).startswith("default"))
    given = [*(each for call in calls for each in call.args), *named]
    value = next(iter(given), None if field.value in calls else field.value)
    return text if value and (text := ast.unparse(value)) != "..." else None


def is_kept(node: ast.expr, edit: Edit) -> bool:
    """Whether a value, if it is spelt out, comes through the edit."""
    try:
        return edit.keeps(ast.literal_eval(node))
    except (ValueError, TypeError):
        return True


def _compared_with(read: Any, *, tidied: bool) -> list[Any]:
    """What a value is tested against. With `tidied`, also after a call such as `lower`."""
    while tidied and name_of(parent(read)) in ("strip", "lower", "upper", "casefold"):
        read = parent(read)
    match parent(read):
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            return [_unwrapped(left), _unwrapped(right)]
        case ast.Compare(_, [ast.In() | ast.NotIn()], [right]):
            return list(filter(text_of, ast.walk(right)))
        case ast.Match(_, cases):
            parts = (part for case in cases for part in ast.walk(case.pattern))
            return [part.value for part in parts if isinstance(part, ast.MatchValue)]
    return []


def _unwrapped(node: ast.expr) -> ast.expr:
    """The value in a call such as `Kind("hat")`, or else the node itself."""
    match node:
        case ast.Call(ast.Name(), [ast.Constant() as value]):
            return value
    return node


def _is_tested(read: Any) -> bool:
    outer = parent(read)
    is_compared = isinstance(outer, ast.Compare) and isinstance(
        outer.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn
    )
    is_truth = getattr(outer, "test", None) is read or isinstance(outer, ast.BoolOp | ast.UnaryOp)
    return is_truth or (is_compared and outer.left is read)


def _allows_none(annotation: ast.expr) -> bool:
    return re.search("None|Optional|Any|object", ast.unparse(annotation)) is not None


def _needs_a_value(read: Any) -> bool:
    if isinstance(parent(read), _OPERATIONS):
        return True
    match parent(read):
        case ast.GeneratorExp() | ast.Lambda():
            return True
        case ast.For() | ast.comprehension() | ast.FormattedValue(format_spec=ast.JoinedStr()):
            return True
        case ast.Call() | ast.keyword() as outer:
            call = outer if isinstance(outer, ast.Call) else parent(outer)
            callee = definition_of(call.func)
            if isinstance(callee, ast.ClassDef) and isinstance(outer, ast.keyword):
                field = fields_of(lineage_of(callee)).get(outer.arg or "")
                return bool(field and not _allows_none(field.annotation))
            if isinstance(callee, Function) and call.func is not read:
                parameter = parameter_for(read, callee)
                if parameter and parameter.annotation:
                    return not _allows_none(parameter.annotation)
                named = file_of(callee).named(parameter.arg) if parameter else ()
                reads = [each for each in named if callee in ancestors(each)]
                is_used = any(isinstance(parent(each), _OPERATIONS) for each in reads)
                return is_used and not any(map(_is_tested, reads))
        case ast.Return():
            returns = getattr(scope_of(read), "returns", None)
            return bool(returns and not _allows_none(returns))
        case ast.Compare(_, [operator]):
            return not isinstance(operator, ast.Eq | ast.NotEq)
    return name_of(parent(read)) in ("len", "int", "float", "round", "abs", "sum", "join")
