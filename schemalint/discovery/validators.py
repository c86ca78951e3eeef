"""What a class's validators check, and which other fields they read."""

import ast
from collections.abc import Iterator
from typing import Any

from schemalint.discovery.module import Site, last_name
from schemalint.discovery.names import parameters
from schemalint.discovery.values import Values
from schemalint.schema.model import Validator

_DECORATORS = ("field_validator", "validator", "model_validator", "root_validator")


def validators_of(values: Values, owner: Site) -> Iterator[Validator]:
    for function in owner.body:
        for decorator in function.node.decorator_list if function.is_function else ():
            if last_name(decorator) in _DECORATORS:
                yield _read(values, function, function.child(decorator))


def field_validators(values: Values, owner: Site) -> Iterator[tuple[Site, list[Any]]]:
    """Each with the fields that it names."""
    for function in owner.body:
        if fields := validated_fields(values, function):
            yield function, fields


def validated_fields(values: Values, function: Site) -> list[Any]:
    decorators = map(function.child, getattr(function.node, "decorator_list", ()))
    named = (each for each in decorators if last_name(each.node) in _DECORATORS)
    return [
        values.constant(each.child(n)) for each in named for n in getattr(each.node, "args", ())
    ]


def _read(values: Values, function: Site, decorator: Site) -> Validator:
    is_call = isinstance(decorator.node, ast.Call)
    named = [values.constant(decorator.child(n)) for n in decorator.node.args] if is_call else []
    options = {
        k.arg: getattr(k.value, "value", None) for k in getattr(decorator.node, "keywords", ())
    }
    sites = list(_below(function))
    compared = [
        (operator, values.constant(site.child(operand)))
        for site in sites
        if isinstance(site.node, ast.Compare) and _tests_value(site.node, function)
        for operator, operand in _operands(site.node)
    ]
    return Validator(
        name=function.node.name,
        place=function.place,
        fields=tuple(name for name in named if isinstance(name, str)),
        mode=str(options.get("mode") or ("before" if options.get("pre") else "after")),
        reads=tuple(dict.fromkeys(_fields_read(function, sites))) if named else (),
        raises=any(isinstance(site.node, ast.Raise | ast.Assert) for site in sites),
        allowed=next((tuple(value) for op, value in compared if _is_label_test(op, value)), ()),
        bounds=tuple(value for op, value in compared if _is_bound(op, value)),
    )


def _below(function: Site) -> Iterator[Site]:
    pending = [function.child(node) for node in reversed(function.node.body)]
    while pending:
        site = pending.pop()
        yield site
        pending += map(site.child, reversed(list(ast.iter_child_nodes(site.node))))


def _tests_value(comparison: ast.Compare, function: Site) -> bool:
    """Whether one side is the validated value, its length, or a method's result on it."""
    names = [p.arg for p in parameters(function) if p.arg != "cls"][:1]
    for side in (comparison.left, *comparison.comparators):
        while isinstance(side, ast.Call | ast.Attribute):
            if isinstance(side, ast.Attribute):
                side = side.value
            else:
                side = side.args[0] if last_name(side) == "len" and side.args else side.func
        if isinstance(side, ast.Name) and side.id in names:
            return True
    return False


def _operands(comparison: ast.Compare) -> Iterator[tuple[ast.cmpop, ast.expr]]:
    yield comparison.ops[0], comparison.left
    yield from zip(comparison.ops, comparison.comparators, strict=True)


def _is_label_test(operator: ast.cmpop, value: Any) -> bool:
    is_labels = isinstance(value, list | dict) and all(isinstance(v, str | int) for v in value)
    return isinstance(operator, ast.In | ast.NotIn) and is_labels


def _is_bound(operator: ast.cmpop, value: Any) -> bool:
    return isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE) and type(value) in (int, float)


def _fields_read(function: Site, sites: list[Site]) -> Iterator[str]:
    """Earlier fields come in `info.data`, or in Pydantic 1's `values`."""
    extras = {parameter.arg for parameter in parameters(function)[2:]}
    for site in sites:
        match site.node:
            case ast.Attribute(ast.Name(name), "data") if name in extras:
                yield _key_read(site.parent)
            case ast.Name("values") if "values" in extras and last_name(site.parent.node) != "data":
                yield _key_read(site.parent)


def _key_read(use: Site) -> str:
    match use.node, use.parent.node:
        case (
            (ast.Subscript(_, ast.Constant(str() as key)), _)
            | (ast.Compare(ast.Constant(str() as key)), _)
            | (ast.Attribute(_, "get"), ast.Call(_, [ast.Constant(str() as key), *_]))
        ):
            return key
    return "*"
