"""Splits a file into steps that can run on their own, and picks those that a name needs."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property

from schemalint.rewrite import bindings as names
from schemalint.rewrite.bindings import Import


@dataclass(frozen=True, eq=False)
class Step:
    """`hoisted` marks a class or import that importing the file would not have run."""

    node: ast.stmt
    hoisted: bool = False

    @cached_property
    def binds(self) -> set[str]:
        return names.bound_names(self.node)

    @cached_property
    def changes(self) -> set[str]:
        return names.changed_names(self.node)

    @cached_property
    def reads(self) -> set[str]:
        return names.read_names(self.node)

    @cached_property
    def changes_when_called(self) -> set[str]:
        body = self.node.body if isinstance(self.node, names.Function) else []
        return {name for statement in body for name in names.changed_names(statement)}

    def replaces(self, name: str) -> bool:
        """Whether earlier values of the name are certainly gone. `import a.b` only adds to `a`."""
        uncertain = ast.If | ast.Try | ast.For | ast.While | ast.Match | ast.Import
        return name in self.binds and not isinstance(self.node, uncertain)


class Outline:
    """A file's steps. They are referred to by their position."""

    def __init__(self, statements: Iterable[ast.stmt]) -> None:
        self.steps = list(_steps(statements))
        self._touching: dict[str, list[int]] = defaultdict(list)
        imported = {n for step in self.steps if isinstance(step.node, Import) for n in step.binds}
        for position, step in enumerate(self.steps):
            changed = (step.changes | self._registers_in(step) | self._sets_up(step)) - imported
            for name in step.binds | changed:
                self._touching[name].append(position)
        self.path_extensions = [
            position
            for position, step in enumerate(self.steps)
            if isinstance(step.node, ast.Expr | ast.If)
            and "sys" in step.changes
            and "sys.path" in ast.unparse(step.node)
        ]
        self.postponed_annotations = any(
            isinstance(step.node, ast.ImportFrom) and step.node.module == "__future__"
            for step in self.binding("annotations")
        )

    def binding(self, name: str) -> list[Step]:
        touching = (self.steps[position] for position in self._touching.get(name, []))
        return [step for step in touching if name in step.binds]

    def value_before(self, name: str, end: int, *, hoisted: bool) -> list[int]:
        """The steps that give a name the value that it has when step `end` runs."""
        touching = self._touching.get(name, [])
        found = [at for at in touching if at < end and not self.steps[at].hoisted]
        if hoisted and not found:
            found = [at for at in touching if at < end][-1:]
        start = max((at for at in found if self.steps[at].replaces(name)), default=0)
        return [at for at in found if at >= start]

    def final_value(self, name: str, script_start: int, *, hoisted: bool) -> list[int]:
        """Like `value_before` the end, but what the script goes on to compute is left out."""
        touching = self._touching.get(name, [])
        classes = [at for at in touching if isinstance(self.steps[at].node, ast.ClassDef)]
        regular = [at for at in touching if not self.steps[at].hoisted]
        if classes and name in self.steps[classes[-1]].binds:
            script_start = classes[-1] + 1
        end = max(script_start, (regular or touching or [0])[0] + 1)
        later = [at for at in regular if at >= end and not names.makes_calls(self.steps[at].node)]
        return self.value_before(name, end, hoisted=hoisted) + later

    def with_needs(self, wanted: Iterable[int], done: set[int]) -> list[int]:
        """The wanted steps and all that they need, in the file's order."""
        found: set[int] = set()
        pending = list(wanted)
        while pending:
            position = pending.pop()
            if position not in found and position not in done:
                found.add(position)
                step = self.steps[position]
                for name in step.reads:
                    pending += self.value_before(name, position, hoisted=step.hoisted)
        return sorted(found)

    def _registers_in(self, step: Step) -> set[str]:
        """The registries that a definition's decorators add it to."""
        decorators = getattr(step.node, "decorator_list", [])
        used = {name for decorator in decorators for name in names.read_names(decorator)}
        return {n for name in used for by in self.binding(name) for n in by.changes_when_called}

    def _sets_up(self, step: Step) -> set[str]:
        """The globals that a plain call such as `setup()` assigns or changes."""
        match step.node:
            case ast.Expr(ast.Call(ast.Name(name))) if self.binding(name):
                function = self.binding(name)[-1]
                nodes = list(ast.walk(function.node))
                shared = {n for node in nodes if isinstance(node, ast.Global) for n in node.names}
                local = {node.arg for node in nodes if isinstance(node, ast.arg)}
                local = local.union(*map(names.bound_names, getattr(function.node, "body", ())))
                return shared | (function.changes_when_called - local)
        return set()


def _steps(block: Iterable[ast.stmt]) -> Iterator[Step]:
    for node in block:
        if isinstance(node, Import):
            yield from map(Step, _one_name_each(node))
        elif isinstance(node, ast.If) and _is_skipped_on_import(node):
            yield from _hoisted(node.body)
            yield from _steps(node.orelse)
        elif isinstance(node, ast.If):
            yield from _conditional_steps(node)
        elif isinstance(node, ast.Try | ast.With) and _holds_class(node.body):
            yield from _steps(node.body)
        else:
            yield Step(node)
            if isinstance(node, names.Function) and _holds_class(node.body):
                yield from _hoisted(node.body)


def _conditional_steps(node: ast.If) -> Iterator[Step]:
    negated = ast.copy_location(ast.UnaryOp(ast.Not(), node.test), node.test)
    for test, block in ((node.test, node.body), (negated, node.orelse)):
        for step in _steps(block):
            yield Step(ast.copy_location(ast.If(test, [step.node], []), step.node), step.hoisted)


def _hoisted(block: list[ast.stmt]) -> Iterator[Step]:
    for step in _steps(block):
        if isinstance(step.node, Import | ast.ClassDef):
            yield Step(step.node, hoisted=True)


def _one_name_each(node: Import) -> Iterator[Import]:
    for alias in node.names:
        single = copy(node)
        single.names = [alias]
        yield single


def _is_skipped_on_import(node: ast.If) -> bool:
    test = ast.unparse(node.test)
    return test.endswith("TYPE_CHECKING") or test in (
        "__name__ == '__main__'",
        "'__main__' == __name__",
    )


def _holds_class(block: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.ClassDef) for node in block)
