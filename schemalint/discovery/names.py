"""Which variable a name means, through scopes, imports, aliases and re-exports."""

import ast
import os
from collections import defaultdict
from collections.abc import Generator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from schemalint.discovery import dependencies as facts
from schemalint.discovery.module import Module, Site, Where, followed_by
from schemalint.discovery.project import Project
from schemalint.discovery.syntax import FUNCTIONS

_SOURCE_FOLDERS = ("src", "lib")
_INIT = f"{os.sep}__init__.py"

Parts = tuple[str, ...]  # A module's path from the parent of the project's root.


class Variable(NamedTuple):
    scope: Site
    name: str


class Package(NamedTuple):
    """A module or a folder of the project."""

    parts: tuple[str, ...]


class External(NamedTuple):
    """Something from outside the project, and the calls that led to it."""

    dotted: str
    calls: tuple[Site, ...] = ()


Referent = Variable | Package | External
# A search that yields the searches which it needs, and is sent their results.
_Search = Generator[Any, list[Referent], list[Referent]]
_Seen = set[tuple[Module, str]]


def parameters(function: Site) -> list[ast.arg]:
    arguments = function.node.args
    every = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    return every + [extra for extra in (arguments.vararg, arguments.kwarg) if extra]


def defined_variable(definition: Site) -> Variable:
    return Variable(definition.scope, definition.node.name)


class Layout:
    """It knows which file of a project an import means."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._top = project.root.name
        self._prefix = len(str(project.root).rstrip(os.sep)) + 1
        self._files = project.files
        self._absolute = project.memo(self._find_absolute)
        self.dotted_name = project.memo(self._dotted_name)
        self.inits = [file for file in self._files if file.endswith(_INIT)]

    def _dotted_name(self, file: str) -> str:
        """Return the name under which other code imports the file."""
        parts = self.parts(file)
        depths = range(1, len(parts) + 1)
        top = next((n - 1 for n in depths if parts[:n] in self._tables.packages), 1)
        if top > 1 and not self._project.is_rare(f"import:{parts[1]}", 0):
            top = 1  # It is a namespace package.
        return ".".join(parts[top + (parts[top : top + 1] == ("src",)) :])

    def locate(self, importer: str, level: int, dotted: str) -> Parts | None:
        """Return the module or folder that an import names, if it is in the project."""
        if not level:
            return self._absolute(importer, dotted)
        folder = self._folder(importer)
        names = filter(None, dotted.split("."))
        return self.submodule(folder[: max(len(folder) - level + 1, 0)], *names)

    def submodule(self, parts: Parts, *names: str) -> Parts | None:
        inner = (*parts, *names)
        self._project.note(facts.MODULES, inner[-1] if inner else "")
        return inner if inner in self._tables.modules else None

    def file_at(self, parts: Parts) -> str | None:
        return self._tables.modules[parts]

    def parts(self, file: str) -> Parts:
        return _parts(self._top, file[self._prefix :])

    def _find_absolute(self, importer: str, dotted: str) -> Parts | None:
        first, *rest = dotted.split(".")
        self._project.note(facts.MODULES, first)
        if first not in self._tables.homes:
            return None
        folder, own = self._folder(importer), self.parts(importer)
        homes = [home for home in self._tables.homes[first] if self._is_on_path(home, folder)]
        homes.sort(key=lambda home: -_shared_depth(home, folder))
        found = (self.submodule(home, *rest) for home in homes)
        return next((p for p in found if p and (p != own or own in self._tables.packages)), None)

    def _folder(self, file: str) -> Parts:
        return self.parts(file) if file.endswith(_INIT) else self.parts(file)[:-1]

    def _is_on_path(self, top: Parts, importer: Parts) -> bool:
        """Say whether `import top[-1]` could mean this module or folder."""
        base = top[:-1]
        if len(base) <= 1:
            return bool(base) or top in self._tables.packages
        if any(base[:n] in self._tables.packages for n in range(2, len(base) + 1)):
            return False
        beside = importer[: len(base)] == base
        return beside or top in self._tables.packages or base[-1] in _SOURCE_FOLDERS

    def tops(self) -> frozenset[str]:
        """Return the names under which the project's packages and modules are imported."""
        folders = {file.rpartition(os.sep)[0]: file for file in self._project.every_file()}
        return frozenset(self.dotted_name(file).partition(".")[0] for file in folders.values())

    @cached_property
    def _tables(self) -> "_Tables":
        return _tables(self._top, self._prefix, tuple(self._files))


class _Tables(NamedTuple):
    modules: dict[Parts, str | None]  # A folder with no `__init__.py` has no file.
    packages: set[Parts]
    homes: dict[str, list[Parts]]  # These are the modules by their last name.


@lru_cache(maxsize=4)
def _tables(top: str, prefix: int, files: tuple[str, ...]) -> _Tables:
    found: dict[Parts, str | None] = {_parts(top, file[prefix:]): file for file in files}
    packages = {_parts(top, file[prefix:]) for file in files if file.endswith(_INIT)}
    for parts in list(found):
        while (parts := parts[:-1]) and parts not in found:
            found[parts] = None
    homes = defaultdict(list)
    for parts in sorted(found):
        homes[parts[-1]].append(parts)
    return _Tables(found, packages, dict(homes))


def _parts(top: str, relative: str) -> Parts:
    parts = (top, *relative.removesuffix(".py").split(os.sep))  # noqa: PTH206 (thousands of paths)
    return parts[:-1] if parts[-1] == "__init__" else parts


def _shared_depth(one: Parts, other: Parts) -> int:
    return sum(one[:depth] == other[:depth] for depth in range(1, len(one) + 1))


class Names:
    """The resolver: it follows a name to the variable, module or library that it means."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.layout = Layout(project)
        self.bindings = project.memo(self._bindings)
        self.member = project.memo(self._member)
        self._lookup = project.memo(self._lookup_in)
        self._stars = project.memo(self._star_imports)
        self.spellings = project.memo(self._spellings)

    def lookup(self, site: Site, name: str) -> list[Referent]:
        return self._lookup(site.scope, name)

    def referents(self, site: Site) -> list[Referent]:
        """Return what a name, or a dotted name that starts at an import, refers to."""
        attributes = []
        node = site.node
        while isinstance(node, ast.Attribute):
            attributes.append(node.attr)
            node = node.value
        found = self.lookup(site, node.id) if isinstance(node, ast.Name) else []
        for name in reversed(attributes):
            found = [inner for outer in found for inner in self._attribute(outer, name)]
        return found

    def mentions(
        self, variable: Variable, where: Where | None = None, most: int | None = None
    ) -> list[Site]:
        """Return the expressions that read a variable. `where` is as in `Module.sites`.

        If more than `most` files have its name, only its own is searched.
        """
        scope, name = variable
        if scope is not scope.module.top or (
            most is not None and not self.project.is_rare(name, most)
        ):
            sites = scope.module.sites(name, scope, where)
        else:
            sites = [s for word in self.spellings(name) for s in self.project.sites(word, where)]
        reads = (site for site in sites if isinstance(getattr(site.node, "ctx", 0), ast.Load))
        return [site for site in reads if variable in self.referents(site)]

    def _spellings(self, name: str) -> list[str]:
        """Return a name, and those that it is imported as."""
        words = [name]
        for word in words:
            imports = (site.node for site in self.project.sites(word, followed_by(r"as\b")))
            aliases = (n.asname for n in imports if isinstance(n, ast.alias) and n.name == word)
            words += [alias for alias in dict.fromkeys(aliases) if alias and alias not in words]
        return words

    def _attribute(self, owner: Referent, name: str) -> list[Referent]:
        if isinstance(owner, External):
            return [External(f"{owner.dotted}.{name}")]
        return self.member(owner, name) if isinstance(owner, Package) else []

    def _lookup_in(self, innermost: Site, name: str) -> list[Referent]:
        module, scope = innermost.module, innermost
        while scope != module.top:
            is_visible = scope == innermost or not scope.is_class
            if is_visible and (found := _run(self._declared(scope, name, set()))):
                return found
            scope = scope.scope
        if innermost != module.top:
            return self._lookup(module.top, name)
        return _run(self._global(module, name, set())) or [External(name)]

    def _member(self, package: Package, name: str) -> list[Referent]:
        return _run(self._find_member(package, name, set()))

    def _find_member(self, package: Package, name: str, seen: _Seen) -> _Search:
        file = self.layout.file_at(package.parts)
        found = (yield self._global(self.project.module(file), name, seen)) if file else []
        if not found and (inner := self.layout.submodule(package.parts, name)):
            return [Package(inner)]
        return found

    def _global(self, module: Module, name: str, seen: _Seen) -> _Search:
        if (module, name) in seen:
            return []
        seen.add((module, name))
        if found := (yield from self._declared(module.top, name, seen)):
            return found
        for star in reversed(self._stars(module)):
            if found := (yield from self._find_member(star, name, seen)):
                return found
        found = []
        if module.file.endswith(_INIT):  # A package may import it lazily, inside a function.
            for alias in _imports(module.sites(name), name):
                found += yield from self._follow(alias, seen)
        return found

    def _star_imports(self, module: Module) -> list[Package]:
        stars = (alias.parent.node for alias in module.star_imports())
        homes = (self.layout.locate(module.file, s.level, s.module or "") for s in stars)
        return [Package(home) for home in homes if home]

    def _declared(self, scope: Site, name: str, seen: _Seen) -> _Search:
        found: list[Referent] = []
        for alias in _imports(scope.module.declarations(scope, name), name):
            found += yield from self._follow(alias, seen)
        variable = Variable(scope, name)
        return list(dict.fromkeys([*found, variable] if self.bindings(variable) else found))

    def _follow(self, alias: Site, seen: _Seen) -> _Search:
        statement, name, file = alias.parent.node, alias.node.name, alias.module.file
        if isinstance(statement, ast.Import):
            dotted = name if alias.node.asname else name.partition(".")[0]
            home = self.layout.locate(file, 0, dotted)
            return [Package(home) if home else External(dotted)]
        home = self.layout.locate(file, statement.level, statement.module or "")
        found = (yield from self._find_member(Package(home), name, seen)) if home else []
        return found or [External(".".join(filter(None, (statement.module, name))))]

    def _bindings(self, variable: Variable) -> list[Site]:
        """Return the parameters, targets and definitions that give a variable its values."""
        scope, name = variable
        found = []
        if isinstance(scope.node, (*FUNCTIONS, ast.Lambda)):
            holder = scope.child(scope.node.args)
            found = [holder.child(arg) for arg in parameters(scope) if arg.arg == name]
        declared = scope.module.declarations(scope, name)
        return found + [site for site in declared if _binds(site.node)]


def _run(search: _Search) -> list[Referent]:
    """Run a search on its own stack, since a chain of re-exports may overflow Python's."""
    stack = [search]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as end:
            stack.pop()
            result = end.value
    return list(result)


def _imports(sites: list[Site], name: str) -> list[Site]:
    aliases = (site for site in sites if isinstance(site.node, ast.alias))
    return [s for s in aliases if (s.node.asname or s.node.name.partition(".")[0]) == name]


def _binds(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return isinstance(node.ctx, ast.Store)
    return isinstance(node, (*FUNCTIONS, ast.ClassDef))
