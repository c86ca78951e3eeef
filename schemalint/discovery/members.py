"""Code that collects tools by looking through a class or a module, and which members it keeps.

It lists them with `inspect.getmembers`, `dir`, `vars` or `globals`, and tests each in a loop.
"""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from schemalint.discovery.callgraph import CallGraph
from schemalint.discovery.module import Site
from schemalint.discovery.names import Package, Variable, parameters
from schemalint.discovery.syntax import last_name
from schemalint.discovery.values import Values, has_decorator
from schemalint.schema.model import DYNAMIC

LISTING_PAIRS = ("getmembers", "getmembers_static")
_LISTING_NAMES = ("dir", "vars", "__dict__", "globals", "keys", "items", *LISTING_PAIRS)
_REORDERING = ("sorted", "list", "tuple", "set", "dict", "reversed", "items", "values", "keys")
_FUNCTION_TESTS = ("ismethod", "isfunction", "isroutine", "iscoroutinefunction")
_PLAIN_DECORATORS = ("staticmethod", "classmethod", "override", "abstractmethod")
_MAX_DEPTH = 3


class Selection(NamedTuple):
    """These are the members of an object that pass some tests."""

    lister: Site  # This expression lists or gets them.
    tests: tuple[tuple[Site, bool], ...] = ()  # Each must come out so.
    variables: frozenset[str] = frozenset()  # These hold a member's name.
    names: frozenset[str] | None = None  # If they are spelled out, only these count.


class Members:
    def __init__(self, values: Values, graph: CallGraph) -> None:
        self._values = values
        self._names = values.names
        self._graph = graph

    def listed_by(self, lister: Site) -> Selection:
        """Return what is kept of `getmembers(...)`, `vars(...)` or the like."""
        predicates = [*lister.arguments[1:], *filter(None, [lister.keyword("predicate")])]
        return _selection(lister, list(self._loops_over(lister)), predicates)

    def got_by(self, getter: Site, name: Site) -> Selection | None:
        """Return what `getattr(..., name)` gets, if the name runs through the members or a list."""
        variables = (each for each in self._names.referents(name) if isinstance(each, Variable))
        targets = (site for each in variables for site in self._names.bindings(each))
        outers = (
            t.parent.parent if type(t.parent.node) is ast.Tuple else t.parent for t in targets
        )
        loops = [outer for outer in outers if _is_loop(outer)]
        loops = [loop for loop in loops if _whole(loop) in getter.ancestors()][-1:]
        for loop in loops:
            source = self._values.literal(loop.child(loop.node.iter))
            while source.is_call and last_name(source.node) in _REORDERING:
                callee = source.child(source.node.func)
                inner = source.arguments or [
                    callee.child(getattr(callee.node, "value", callee.node))
                ]
                source = self._values.literal(inner[0])
            if hasattr(source.node, "generators") and len(loops) < _MAX_DEPTH:
                loops.append(source.child(source.node.generators[0]))
            elif last_name(source.node) in _LISTING_NAMES:
                return _selection(getter, loops, [])
            elif isinstance(names := self._values.constant(source), list | dict):
                spelled = frozenset(each for each in names if isinstance(each, str))
                return _selection(getter, loops, [])._replace(names=spelled)
        return None

    def holders(self, site: Site) -> list[Site]:
        """Return the classes and modules that a site makes or names. `self` may be any heir."""
        if isinstance(site.node, ast.arg):
            method = site.parent.parent
            is_own = method.scope.is_class and parameters(method)[0] is site.node
            if not is_own or has_decorator(method, "staticmethod"):
                return []
            return [method.scope, *self._graph.subclasses(method.scope)]
        if site.is_class:
            return [site]
        if isinstance(site.node, ast.Subscript) and last_name(site.node.slice) == "__name__":
            return [site.module.top]  # It is `sys.modules[__name__]`.
        if site.is_call:
            made = self._values.of(site.child(site.node.func))
            return [each for each in made if isinstance(each, Site) and each.is_class]
        packages = (each for each in self._names.referents(site) if isinstance(each, Package))
        files = filter(None, (self._names.layout.file_at(each.parts) for each in packages))
        return [self._names.project.module(file).top for file in files]

    def chosen(self, holder: Site, selection: Selection) -> Iterator[Site]:
        """Yield the functions and classes of a class or a module that a selection keeps."""
        for name, member in self._definitions(holder).items():
            is_hidden = name.startswith("__" if selection.tests or selection.names else "_")
            is_hidden |= member in selection.lister.ancestors()
            is_hidden |= has_decorator(member, "property", "cached_property", "setter")
            if is_hidden or name not in (selection.names or [name]):
                continue
            judge = _Judge(self._values, self._graph, selection.variables, holder, name, member)
            if all(judge.truth(test) in (wanted, None) for test, wanted in selection.tests):
                yield member

    def _definitions(self, holder: Site) -> dict[str, Site]:
        if holder.is_class:
            owners = reversed(self._values.classes(holder))
            return {s.node.name: s for owner in owners for s in owner.body if s.is_function}
        found: dict[str, Site] = {}
        for statement in holder.module.statements():
            aliases = statement.node.names if isinstance(statement.node, ast.ImportFrom) else ()
            for name in [a.asname or a.name for a in aliases] or [
                getattr(statement.node, "name", "")
            ]:
                referents = self._names.lookup(statement, name) if isinstance(name, str) else ()
                variables = (each for each in referents if name and isinstance(each, Variable))
                bindings = (site for each in variables for site in self._names.bindings(each))
                found.update((name, site) for site in bindings if site.is_function or site.is_class)
        return found

    def _loops_over(self, site: Site, depth: int = 0) -> Iterator[Site]:
        outer = site.parent
        if _is_loop(outer):
            yield outer
        elif last_name(outer.node) in _REORDERING:
            yield from self._loops_over(outer, depth)
        elif isinstance(outer.node, ast.Assign) and depth < _MAX_DEPTH:
            for read in self._graph.reads(outer.child(outer.node.targets[0])):
                yield from self._loops_over(read, depth + 1)


class _Judge(NamedTuple):
    """It works out a test for one member. The answer is None if source does not show it."""

    values: Values
    graph: CallGraph
    variables: frozenset[str]
    holder: Site
    name: str
    member: Site
    depth: int = 0

    def truth(self, test: Site) -> bool | None:
        match test.node:
            case ast.UnaryOp(ast.Not(), operand):
                inner = self.truth(test.child(operand))
                return None if inner is None else not inner
            case ast.BoolOp(operator, operands):
                found = {self.truth(test.child(operand)) for operand in operands}
                decisive = isinstance(operator, ast.Or)
                return decisive if decisive in found else None if None in found else not decisive
            case ast.Compare(left, [operator], [right]):
                inner = self._is_like(test.child(left), test.child(right))
                is_negated = isinstance(operator, ast.NotIn | ast.NotEq | ast.IsNot)
                return None if inner is None else inner != is_negated
            case ast.Lambda(_, body) | ast.NamedExpr(_, body):
                return self.truth(test.child(body))
            case ast.Call(callee):
                return self._called(test.child(callee), test.arguments)
            case ast.Attribute(_, "__doc__"):
                return bool(ast.get_docstring(self.member.node))
            case ast.Name() | ast.Attribute() if test.parent.is_call or test.parent.parent.is_call:
                return self._called(test, [])  # It is a predicate.
        return None

    def _is_name(self, site: Site) -> bool:
        return last_name(site.node) in (*self.variables, "__name__") and not site.is_call

    def _is_like(self, left: Site, right: Site) -> bool | None:
        """Say whether the left side is the right one, or is in it."""
        if last_name(left.node) == "__module__":
            return self.member.module is self.holder.module
        if right.is_call and last_name(right.node) in ("dir", "vars") and self._is_name(left):
            return self._is_of(right.arguments)
        other: Any = self.values.constant(right)
        if not self._is_name(left):
            is_marked = (
                self.truth(left) if left.is_call and isinstance(other, bool | None) else None
            )
            return None if is_marked is None else is_marked == bool(other)
        if isinstance(other, str):
            return self.name == other
        is_known = isinstance(other, list | dict) and other and DYNAMIC not in other
        return self.name in other if is_known else None

    def _called(self, callee: Site, given: list[Site]) -> bool | None:
        function, constants = last_name(callee.node), list(map(self.values.constant, given))
        if function in ("startswith", "endswith") and hasattr(callee.node, "value") and given:
            ends = constants[0] if isinstance(constants[0], list) else constants[:1]
            is_known = self._is_name(callee.child(callee.node.value)) and DYNAMIC not in ends
            return getattr(self.name, function)(tuple(map(str, ends))) if is_known else None
        if function in ("hasattr", "getattr") and given[1:]:
            if self._is_name(given[1]):
                return self._is_of(given[:1]) if function == "hasattr" else None
            return self._has_mark(constants[1]) if isinstance(constants[1], str) else None
        if function in _FUNCTION_TESTS or function == "isclass":
            is_plain = (
                function == "iscoroutinefunction" and type(self.member.node) is ast.FunctionDef
            )
            return self.member.is_class == (function == "isclass") and not is_plain
        if function == "isinstance" and given[1:] and "tool" in last_name(given[1].node).lower():
            return bool(self._decorators())
        if function == "issubclass" and given[1:]:
            ancestry = self.values.classes(self.member)[1:] if self.member.is_class else None
            outside = self.values.outside_bases(self.member) if self.member.is_class else ()
            bases = [*(each.node.name for each in ancestry or ()), *outside]
            return last_name(given[1].node) in (base.rpartition(".")[2] for base in bases)
        for own in self.graph.callee(callee).functions[:1] if self.depth < _MAX_DEPTH else ():
            returns = own.module.declarations(own, "return") if own.is_function else []
            if len(returns) == 1 and returns[0].node.value:
                inner = self._replace(depth=self.depth + 1)
                return inner.truth(returns[0].child(returns[0].node.value))
        return None

    def _is_of(self, objects: list[Site]) -> bool | None:
        """Say whether a class that is named, such as a base, has a member of this name."""
        found = (each for site in objects for each in self.values.of(site))
        classes = [each for each in found if isinstance(each, Site) and each.is_class]
        if not classes:
            return None
        return bool(self.values.members(self.values.classes(classes[0]), self.name))

    def _has_mark(self, mark: str) -> bool | None:
        """A decorator marks a tool by setting an attribute on it."""
        if mark.startswith("__") and mark in dir(self._has_mark):
            return bool(ast.get_docstring(self.member.node)) if mark == "__doc__" else None
        if self.member.is_class:
            return bool(self.values.members(self.values.classes(self.member), mark)) or None
        for decorator in self._decorators():
            own = self.graph.callee(decorator).functions
            if not own or any(each.module.has(mark) for each in own):
                return True
        return False

    def _decorators(self) -> list[Site]:
        every = map(self.member.child, self.member.node.decorator_list)
        named = (each.child(each.node.func) if each.is_call else each for each in every)
        return [each for each in named if last_name(each.node) not in _PLAIN_DECORATORS]


def _is_loop(site: Site) -> bool:
    return isinstance(site.node, ast.For | ast.comprehension)


def _whole(loop: Site) -> Site:
    return loop.parent if isinstance(loop.node, ast.comprehension) else loop


def _selection(lister: Site, loops: list[Site], predicates: list[Site]) -> Selection:
    tests = [(predicate, True) for predicate in predicates]
    variables = set()
    for loop in loops:
        target = loop.node.target
        variables.add(last_name(target.elts[0] if getattr(target, "elts", None) else target))
        tests += ((loop.child(node), True) for node in getattr(loop.node, "ifs", ()))
        tests += _guards(loop)
    return Selection(lister, tuple(tests), frozenset(variables))


def _guards(block: Site) -> Iterator[tuple[Site, bool]]:
    """Yield the tests of `if ...: continue`, and of an `if` that holds the rest of a loop."""
    for statement in map(block.child, getattr(block.node, "body", ())):
        match statement.node:
            case ast.If(test, [*_, ast.Continue()]):
                yield statement.child(test), False
            case ast.If(test, _, []) if statement.node is block.node.body[-1]:
                yield statement.child(test), True
                yield from _guards(statement)
