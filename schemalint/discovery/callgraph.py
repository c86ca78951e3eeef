"""Which functions a call runs, which calls run a function, and where an attribute is set."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from schemalint.discovery.module import (
    Module,
    Site,
    followed_by,
    handed_on,
    is_assigned,
    is_defined,
    is_dotted,
)
from schemalint.discovery.names import External, Variable, defined_variable, parameters
from schemalint.discovery.syntax import last_name
from schemalint.discovery.values import Instance, Value, Values, has_decorator

Key = str | int  # An argument has a keyword or a position.
MAX_NAMESAKES = 80  # A method name with more definitions says nothing about its receiver.
RARE_NAME = 25  # A name that so few files have is followed on objects of unknown class.
COMMON_NAME = 200  # A method that more files name is sought only near its class.
_MAX_ALIASES = 3
_CONTAINER_METHODS = frozenset(dir(dict) + dir(list) + dir(set) + dir(str))
# A library's function with such a name calls its first argument with the others.
_DEFERRING = re.compile(r"(?i)partial|to_thread|submit|run_in_\w+|add_task|\w*retr[yi]\w*")


class Reach(NamedTuple):
    """How far a search goes where it is unlikely to find a schema."""

    files: int  # A name is followed if no more files have it.
    hops: int  # So many functions are crossed.
    steps: int  # So many expressions are visited in other functions.
    barren: int  # Any search ends after so many parameters in a row that lead to nothing.


LARGE_PROJECT = 1500  # A project of more files has the shorter reach.
_REACH, _SHORT_REACH = Reach(25, 4, 400, 200), Reach(6, 1, 60, 30)


class Callee(NamedTuple):
    functions: tuple[Site, ...] = ()  # These are the project's own.
    records: tuple[Site, ...] = ()  # These classes keep their arguments as attributes.
    names: tuple[str, ...] = ()  # These are dotted, and include the names of base classes.
    setup: tuple[Site, ...] = ()  # These calls made the receiver.

    @property
    def is_unknown(self) -> bool:
        return not (self.functions or self.names)


class CallSite(NamedTuple):
    """A call of `callee`: a plain one, `retry(callee, ...)`, or its use as a decorator."""

    call: Site
    callee: Site
    shift: int = 0  # An argument's position in `call`, plus this, is its position for `callee`.
    decorated: Site | None = None

    def arguments(self) -> list[tuple[Key | None, Site]]:
        """The key of `**more` is None, and `*more` has its first position."""
        if self.decorated:
            return [(0, self.decorated)]
        positional = list(enumerate(self.call.arguments, self.shift))[max(-self.shift, 0) :]
        return [*positional, *self.call.keywords()]


class CallGraph:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._names = values.names
        self._project = values.names.project
        self.is_large = len(self._project.files) > LARGE_PROJECT
        self.reach = _SHORT_REACH if self.is_large else _REACH
        self.callee = self._project.memo(self._callee)
        self.invocation = self._project.memo(self._invocation)
        self.callers = self._project.memo(self._callers)
        self.stores = self._project.memo(self._stores)
        self.functions = self._project.memo(self._functions)
        self._heirs = self._project.memo(self._heir_names)
        self._family = self._project.memo(self._family_files)

    def _functions(self, callee: Site, most: int = COMMON_NAME) -> list[Site]:
        """Return all that may run: overrides too, and namesakes if the receiver is unknown.

        Those are left out if more than `most` files define the name.
        """
        found = list(self.callee(callee).functions)
        name = getattr(callee.node, "attr", "__")
        if not name.startswith("__") and (self.owners(callee) or self.callee(callee).is_unknown):
            files = self._project.files_with(f"def:{name}")
            if (owners := self.owners(callee)) and not any(map(_is_protocol, owners)):
                heirs = (heir for owner in owners for heir in self._heirs(owner))
                near = {file for heir in heirs for file in self._project.files_with(f"base:{heir}")}
                files = [file for file in files if file in near]
            elif not self._has_few_namesakes(name):
                files = []
            for module in map(self._project.module, files if len(files) <= most else ()):
                sites = module.sites(name, where=is_defined)
                found += (s for s in sites if s.is_function and self._may_run(callee, s))
        return list(dict.fromkeys(found))

    def owners(self, attribute: Site) -> tuple[Site, ...]:
        """Return the project's classes that the object before the dot is, or is an instance of."""
        values = self._values.of(attribute.child(attribute.node.value))
        classes = (each.of if isinstance(each, Instance) else each for each in values)
        return tuple(each for each in classes if isinstance(each, Site) and each.is_class)

    def files_near(self, name: str, owners: Iterable[Site], most: int = RARE_NAME) -> list[str]:
        """Return the files with a name. If over `most` have it, they must know a class too."""
        if self._project.is_rare(name, most):
            return self._project.files_with(name)
        files = self._project.files_among(name, set().union(*map(self._family, owners)))
        own = {each.module.file for owner in owners for each in self._values.classes(owner)}
        return files if len(files) <= 2 * most else [file for file in files if file in own]

    def is_bound(self, function: Site, callee: Site) -> bool:
        """Say whether a call leaves out the function's first parameter."""
        if not function.scope.is_class or has_decorator(function, "staticmethod"):
            return False
        if has_decorator(function, "classmethod") or not isinstance(callee.node, ast.Attribute):
            return True
        if callee.node.attr != getattr(function.node, "name", None):
            return True
        receivers = self._values.of(callee.child(callee.node.value))
        return not any(isinstance(each, Site) and each.is_class for each in receivers)

    def uses(self, callee: Site, site: Site | None = None, depth: int = 0) -> Iterator[CallSite]:
        """Yield the calls of what `callee` names, there or through aliases. It is now at `site`."""
        site = site or callee
        outer = site.parent
        if site.is_callee:
            yield CallSite(outer, callee)
        elif site.node in getattr(outer.node, "decorator_list", ()):
            yield CallSite(site, callee, decorated=outer)
        elif outer.is_call and (deferred := self.invocation(outer)).callee is site:
            yield deferred._replace(callee=callee)
            given = len(outer.node.args) + deferred.shift
            if last_name(outer.node) == "partial" or not given:
                later = self.uses(callee, outer, depth + 1)
                yield from (each._replace(shift=each.shift + given) for each in later)
        elif depth < _MAX_ALIASES:
            for alias in self._aliases(site):
                yield from self.uses(callee, alias, depth + 1)

    def reads(self, target: Site) -> list[Site]:
        """Return the expressions that read what is stored in a name, an attribute or an item."""
        while isinstance(target.node, ast.Subscript):
            target = target.child(target.node.value)
        name = last_name(target.node)
        found = []
        if isinstance(target.node, ast.Name):
            variables = (v for v in self._names.lookup(target, name) if isinstance(v, Variable))
            found = [site for v in variables for site in self._names.mentions(v, most=RARE_NAME)]
        if name and (isinstance(target.node, ast.Attribute) or target.scope.is_class):
            found += self.attribute_reads(
                name, [up for up in target.ancestors() if up.is_class][:1]
            )
        return found

    def attribute_reads(self, name: str, owners: list[Site]) -> list[Site]:
        files = self.files_near(name, owners, self.reach.files)
        modules = map(self._project.module, files)
        sites = (site for module in modules for site in module.sites(name, where=is_dotted))
        return [
            s for s in sites if isinstance(s.node, ast.Attribute) and type(s.node.ctx) is ast.Load
        ]

    def receiving(self, argument: Site) -> Iterator[Site]:
        """Yield the reads of the parameters, or of the attributes, that take an argument."""
        call = argument.parent if argument.parent.is_call else argument.parent.parent
        invocation = self.invocation(call)
        key = next((key for key, value in invocation.arguments() if value is argument), None)
        for function in (
            ()
            if argument is invocation.callee
            else self.functions(invocation.callee, self.reach.files)
        ):
            names = [each.arg for each in parameters(function)]
            if isinstance(key, int):
                names = names[key + self.is_bound(function, invocation.callee) :][:1]
            for name in [key] if key in names else names[-1:]:
                yield from self._names.mentions(Variable(function, str(name)))
        if isinstance(key, str) and (records := self.callee(invocation.callee).records):
            yield from self.attribute_reads(key, list(records))

    def _aliases(self, site: Site) -> Iterator[Site]:
        outer = site.parent
        match outer.node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value) if (
                value is site.node
            ):
                name, home = last_name(target), outer.scope
                if isinstance(target, ast.Attribute):
                    sites = outer.module.sites(name, where=handed_on((), True))
                    yield from (s for s in sites if isinstance(s.node, ast.Attribute))
                elif isinstance(target, ast.Name):
                    yield from self._names.mentions(Variable(home, name), handed_on(), RARE_NAME)
            case ast.IfExp() | ast.BoolOp():
                yield outer
            case ast.Subscript(generic) if generic is site.node:
                yield outer
            case ast.Return() if outer.scope.is_function and self._is_rare(outer.scope.node.name):
                calls = (each for each in self.callers(outer.scope) if not each.decorated)
                yield from (each.call for each in calls)
            case ast.Call() | ast.keyword() if outer.is_call or outer.parent.is_call:
                yield from self.receiving(site)
                yield from [outer] if outer.is_call and outer.is_callee else ()

    def _invocation(self, call: Site) -> CallSite:
        """See through a call that hands its other arguments to one of them."""
        callee, arguments = call.child(call.node.func), call.arguments
        functions = self.callee(callee).functions if arguments else ()
        position = None
        for function in functions:
            if function.node.args.vararg or function.node.args.kwarg:
                named = [*function.node.args.posonlyargs, *function.node.args.args]
                named = named[self.is_bound(function, callee) :][: len(arguments)]
                called = (n for n, each in enumerate(named) if _forwards_to(function, each.arg))
                position = next(called, position)
        if not functions and _DEFERRING.fullmatch(last_name(call.node)):
            position = int(last_name(call.node) == "run_in_executor")
        if position is None or position >= len(arguments):
            return CallSite(call, callee)
        return CallSite(call, arguments[position], -position - 1)

    def _callers(self, function: Site, beside: tuple[str, ...] | None = None) -> list[CallSite]:
        """If more than a few files have its name, a caller must have one of the texts `beside`."""
        if not function.is_function:
            return list(self.uses(function))
        name, owner = function.node.name, function.scope
        variable = defined_variable(function)
        if owner.is_function:
            sites = self._names.mentions(variable)
        elif not owner.is_class:
            is_far = beside == () and not self._is_rare(name)
            words = [] if is_far else self._names.spellings(name)
            reads = (
                s for w in words for s in self._spelled(w, self._project.files_with(w), beside)
            )
            sites = [site for site in reads if variable in self._names.referents(site)]
        elif name in ("__init__", "__call__"):
            sites = [s for s in self._makers(owner, name, beside) if self._may_run(s, function)]
        else:
            is_open = self._has_few_namesakes(name)
            files = self.files_near(name, [owner], COMMON_NAME if is_open else RARE_NAME)
            dotted = self._spelled(name, files, beside, is_attribute=True)
            sites = [s for s in dotted if hasattr(s.node, "attr") and self._may_run(s, function)]
        # An inner function is mostly handed on, as a decorator is by its factory.
        depth = _MAX_ALIASES if beside == () and not owner.is_function else 0
        return list(dict.fromkeys(each for site in sites for each in self.uses(site, None, depth)))

    def _spelled(
        self,
        name: str,
        files: list[str],
        beside: tuple[str, ...] | None,
        is_attribute: bool = False,
    ) -> Iterator[Site]:
        """Yield the expressions that read a name, and that may call it or hand it on."""
        if len(files) <= self.reach.files:
            beside = None
        for module in map(self._project.module, files if beside != () else ()):
            sites = module.sites(name, where=handed_on(beside or (), is_attribute))
            yield from (s for s in sites if isinstance(getattr(s.node, "ctx", 0), ast.Load))

    def _makers(self, owner: Site, method: str, beside: tuple[str, ...] | None) -> Iterator[Site]:
        """Yield the expressions that may stand for a class's `__init__` or `__call__`."""
        for name in self._heirs(owner):
            for word in self._names.spellings(name):
                for site in self._spelled(word, self._project.files_with(word), beside):
                    outer = site.parent
                    if method == "__call__":
                        is_declared = isinstance(outer.node, ast.arg)
                        if is_declared and outer.parent.parent.is_function:
                            yield from self._names.mentions(
                                Variable(outer.parent.parent, outer.node.arg)
                            )
                        yield from self._aliases(outer) if site.is_callee else ()
                    elif site.is_callee or isinstance(outer.node, ast.Subscript | ast.Assign):
                        yield site
            for module in map(self._project.module, self._project.files_with(f"base:{name}")):
                bases = (
                    s.parent for s in module.in_classes(name, followed_by("")) if s.parent.is_class
                )
                yield from (site for heir in bases for site in self._own_makers(heir))
        yield from self._own_makers(owner)

    def _own_makers(self, owner: Site) -> Iterator[Site]:
        """Yield `cls` in `cls(...)`, and `super().__init__`."""
        yield from owner.module.sites("cls", owner, followed_by(r"\("))
        yield from owner.module.sites("__init__", owner, handed_on((), True))

    def _heir_names(self, owner: Site) -> list[str]:
        """Return the names of a class and of those that may descend from it."""
        names = [owner.node.name]
        for name in names:
            for file in self._project.files_with(f"base:{name}"):
                names += (
                    each for each in self._project.module(file).heirs(name) if each not in names
                )
        return names

    def subclasses(self, owner: Site) -> list[Site]:
        """Return the project's classes that descend from a class."""
        named = (
            (n, file)
            for n in self._heirs(owner)[1:]
            for file in self._project.files_with(f"def:{n}")
        )
        sites = (
            s for n, file in named for s in self._project.module(file).sites(n, None, is_defined)
        )
        return [
            site for site in sites if site.is_class and owner in self._values.ancestry(site)[1:]
        ]

    def _family_files(self, owner: Site) -> set[str]:
        named = {file for name in self._heirs(owner) for file in self._project.files_with(name)}
        return named | {each.module.file for each in self._values.classes(owner)}

    def _may_run(self, callee: Site, method: Site) -> bool:
        known = self.callee(callee)
        if method in known.functions:
            return True
        if not isinstance(callee.node, ast.Attribute) or not method.scope.is_class:
            return False
        owners = self.owners(callee)
        if callee.node.attr.startswith("__"):
            return False
        if any(map(_is_protocol, owners)) or (known.is_unknown and not owners):
            return self._has_few_namesakes(callee.node.attr)
        is_plain = last_name(callee.node.value) != "super"
        return is_plain and any(owner in self._values.ancestry(method.scope) for owner in owners)

    def _has_few_namesakes(self, name: str) -> bool:
        return name not in _CONTAINER_METHODS and self._project.is_rare(
            f"def:{name}", MAX_NAMESAKES
        )

    def _is_rare(self, name: str) -> bool:
        return self._project.is_rare(name, RARE_NAME)

    def _stores(self, name: str, owners: tuple[Site, ...], most: int) -> list[Site]:
        """Return the targets, definitions and keywords that set an attribute of these classes."""
        is_rare = self._project.is_rare(name, most)
        is_open = is_rare and (not owners or any(map(_is_protocol, owners)))
        # A keyword counts where one of the classes is built.
        family = {each.node.name for owner in owners for each in self._values.classes(owner)}
        family.update(heir for owner in owners for heir in self._heirs(owner))
        is_given = followed_by("=(?!=)", () if is_rare else ("cls(", "__init__", *sorted(family)))
        found = []
        for file in self.files_near(name, owners, most) if owners or is_open else ():
            module = self._project.module(file)
            sites = (*module.sites(name, where=_may_be_set), *module.sites(name, where=is_given))
            for site in dict.fromkeys((*sites, *module.in_classes(name, is_assigned))):
                holders = self._holders(site)
                if holders is None:
                    continue
                related = (self._values.are_related(h, owner) for h in holders for owner in owners)
                if is_open or any(related) or (is_rare and not holders):
                    found.append(site)
        return found

    def _holders(self, site: Site) -> tuple[Site, ...] | None:
        """Return the classes whose attribute a site sets, or None if it sets no attribute."""
        if isinstance(site.node, ast.keyword) and site.parent.is_call:
            return self.callee(self.invocation(site.parent).callee).records or None
        is_stored = isinstance(getattr(site.node, "ctx", None), ast.Store)
        if is_stored and isinstance(site.node, ast.Attribute):
            return self.owners(site)
        is_binding = is_stored or site.is_class or site.is_function
        return (site.scope,) if is_binding and site.scope.is_class else None

    def constructions(self, record: Site) -> Iterator[CallSite]:
        """Yield the calls that build a class."""
        sites = self._names.mentions(defined_variable(record), followed_by(r"\("))
        return (CallSite(site.parent, site) for site in sites if site.is_callee)

    def _callee(self, callee: Site) -> Callee:
        functions: list[Site] = []
        records: list[Site] = []
        names: list[str] = []
        setup: list[Site] = []
        for value in self._values.of(callee):
            if isinstance(value, External):
                names.append(value.dotted.removesuffix(".__init__"))
                setup += value.calls
            elif isinstance(value, Site):
                names += self.dotted_names(value)
            bodies = list(self._bodies(value))
            functions += bodies
            if isinstance(value, Site) and value.is_class and not any(map(_has_names, bodies)):
                records.append(value)
        return Callee(tuple(functions), tuple(records), tuple(names), tuple(setup))

    def _bodies(self, value: Value) -> Iterator[Site]:
        members = []
        if isinstance(value, Instance):
            members = self._values.members(self._values.classes(value.of), "__call__")
        elif isinstance(value, Site) and value.is_class:
            members = self._values.members(self._values.classes(value), "__init__")
        elif isinstance(value, Site):
            members = [value]
        return (each for each in members if each.is_function or isinstance(each.node, ast.Lambda))

    def dotted_names(self, definition: Site) -> list[str]:
        if definition.is_class:
            return [self._dotted(each) for each in self._values.ancestry(definition)]
        if definition.is_function and definition.scope.is_class:
            owners = self.dotted_names(definition.scope)
            return [f"{name}.{definition.node.name}" for name in owners]
        return [self._dotted(definition)] if definition.is_function else []

    def _dotted(self, each: Site | External) -> str:
        if isinstance(each, External):
            return each.dotted
        return f"{self._names.layout.dotted_name(each.module.file)}.{each.node.name}"


def _forwards_to(function: Site, parameter: str) -> bool:
    """Say whether a function calls a parameter with `*args` or `**kwargs`, itself or by another."""
    for site in function.module.sites(parameter, function):
        call = site.parent.node
        if isinstance(site.node, ast.Name) and isinstance(call, ast.Call):
            has_star = any(isinstance(argument, ast.Starred) for argument in call.args)
            has_more = has_star or any(keyword.arg is None for keyword in call.keywords)
            is_deferred = has_star or _DEFERRING.fullmatch(last_name(call))
            if has_more and (site.is_callee or is_deferred):
                return True
    return False


def _may_be_set(module: Module, at: int, end: int) -> object:
    return is_defined(module, at) or (is_dotted(module, at) and is_assigned(module, at, end))


def _is_protocol(owner: Site) -> bool:
    return "Protocol" in map(last_name, owner.node.bases)


def _has_names(initializer: Site) -> bool:
    """It is False for an `__init__` that only hands `**data` on to its base."""
    return len(parameters(initializer)) > 2 or not initializer.node.args.kwarg
