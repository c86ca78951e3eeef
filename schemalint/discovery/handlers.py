"""Compare a tool that is written as JSON Schema with the code that gets its arguments."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from schemalint.discovery.classes import LONGEST_STUB
from schemalint.discovery.functions import parameters_of
from schemalint.discovery.module import Module, Site, followed_by
from schemalint.discovery.project import Project
from schemalint.discovery.syntax import last_name
from schemalint.schema.model import Field, Schema

_MAX_FILES = 8  # A tool that more files name is only sought in its own.
_HOLDS_ARGUMENTS = re.compile(r"(?:\w+_)?(?:args|arguments|kwargs|params|parameters|input)")
_IS_INJECTED = re.compile(r"^_|(?:^|_)(?:id|ctx|context|session|user|config|state|agent|key)$")
_GUARDS = (ast.If, ast.IfExp, ast.BoolOp, ast.Match, ast.For, ast.While)


class _Handler(NamedTuple):
    function: Site
    body: list[ast.stmt]  # This is all of the function, or the branch that is for one tool.
    parameters: dict[str, bool]  # A function of the tool's name needs these, or has defaults.

    def nodes(self, skip: tuple[type, ...] = ()) -> list[Any]:
        found: list[Any] = list(self.body)
        for node in found:
            found += () if isinstance(node, skip) else ast.iter_child_nodes(node)
        return found

    def keys(self) -> set[str]:
        return set(filter(None, map(_key_read, self.nodes())))


def with_handler(project: Project, schema: Schema, origin: Site, name: str | None) -> Schema:
    """Note the arguments that the handler ignores, needs, or reads though they are not offered."""
    offered = {field.name for field in schema.fields}

    def serving(found: Iterator[_Handler]) -> list[_Handler]:
        return [h for h in found if 2 * len(offered & {*h.keys(), *h.parameters}) >= len(offered)]

    if not (offered and schema.complete):
        return schema
    handlers = serving(_named(origin.module, name)) or serving(_methods(origin))
    if not handlers and name and project.is_rare(name, _MAX_FILES):
        others = (serving(_named(project.module(file), name)) for file in project.files_with(name))
        elsewhere = list(filter(None, others))
        handlers = elsewhere[0] if len(elsewhere) == 1 else []
    if not handlers:
        return schema
    nodes = [node for each in handlers for node in ast.walk(each.function.node)]
    spelled = {n.value if type(n) is ast.Constant else getattr(n, "id", None) for n in nodes}
    # In `args.get("path") or args.get("file")`, one name is only a fallback.
    choices = (n for n in nodes if isinstance(n, ast.BoolOp) or _key_read(n))
    groups = [set(filter(None, map(_key_read, ast.walk(choice)))) for choice in choices]
    extra = set().union(*(each.keys() for each in handlers)) - offered
    extra = extra.difference(*(group for group in groups if group & offered))
    is_plain = bool(offered & spelled) and not any(map(_may_read_any, handlers))

    def noted(field: Field) -> Field:
        is_needed = not field.required and any(_needs(each, field.name) for each in handlers)
        return replace(field, is_unread=is_plain and field.name not in spelled, is_needed=is_needed)

    modules = origin.module, handlers[0].function.module
    undeclared = (key for key in sorted(extra) if not _comes_from_code(key, modules))
    return replace(schema, fields=tuple(map(noted, schema.fields)), undeclared=tuple(undeclared))


def _named(module: Module, name: str | None) -> Iterator[_Handler]:
    """Yield the functions that have a tool's name, and the branches that test for it."""
    for site in module.sites(name) if name else ():
        if site.is_function:
            needs = {each.name: each.value is None for each in parameters_of(site)}
            yield _Handler(site, site.node.body, needs)
        elif getattr(site.node, "value", None) == name and site.scope.is_function:
            match site.parent.parent.node:
                case ast.If(ast.Compare(ops=[ast.Eq()]), body) | ast.match_case(body=body):
                    yield _Handler(site.scope, body, {})


def _methods(origin: Site) -> Iterator[_Handler]:
    owner = next((each for each in origin.ancestors() if each.is_class), None)
    for site in owner.body if owner else ():
        if site.is_function and site.node.name != "__init__":
            yield _Handler(site, site.node.body, {})


def _holds_arguments(node: ast.AST) -> bool:
    is_variable = isinstance(node, ast.Name | ast.Attribute)
    return is_variable and bool(_HOLDS_ARGUMENTS.fullmatch(last_name(node)))


def _key_read(node: ast.AST) -> str | None:
    match node:
        case ast.Subscript(held, ast.Constant(str() as key), ast.Load()) | ast.Call(
            ast.Attribute(held, "get" | "pop"), [ast.Constant(str() as key), *_]
        ) if _holds_arguments(held):
            return key
    return None


def _may_read_any(handler: _Handler) -> bool:
    """Whether it hands on all of the arguments at once, or is a stub."""
    nodes = handler.nodes()
    if not handler.keys() and len(handler.body) <= LONGEST_STUB:
        return True
    uses = sum(_holds_arguments(n) and isinstance(n.ctx, ast.Load) for n in nodes)
    return uses > sum(map(bool, map(_key_read, nodes))) or "locals" in map(last_name, nodes)


def _needs(handler: _Handler, key: str) -> bool:
    """Whether it fails without an argument, which no code of its file looks for or fills in."""
    reads = (node for node in handler.nodes(skip=_GUARDS) if isinstance(node, ast.Subscript))
    if not (handler.parameters.get(key) or key in map(_key_read, reads)):
        return False
    texts = (s for s in handler.function.module.sites(key) if isinstance(s.node, ast.Constant))
    return not any(isinstance(each.parent.node, ast.Call | ast.Compare) for each in texts)


def _comes_from_code(key: str, modules: tuple[Module, ...]) -> bool:
    """Whether it may be another tool's parameter, or one that the program adds."""
    is_written = followed_by(r"""["'](?::|\] = )""")
    return bool(_IS_INJECTED.search(key)) or any(m.spots(key, is_written) for m in modules)
