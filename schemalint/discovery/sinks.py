"""The places that hand a schema to an LLM, at which the backward analysis starts."""

import ast
import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from schemalint.discovery.callgraph import (
    COMMON_NAME,
    Callee,
    CallGraph,
    CallSite,
    Key,
)
from schemalint.discovery.catalog import KnownCall, matches, rulebook, words
from schemalint.discovery.json_schemas import entries, is_object_call, outermost
from schemalint.discovery.module import Module, Site, Where, followed_by, handed_on, is_defined
from schemalint.discovery.names import External, Variable, parameters
from schemalint.discovery.syntax import last_name, written
from schemalint.discovery.values import Instance, Values, assigned_value
from schemalint.schema.model import Call

MAX_AHEAD = 120  # A prompt is sought through so many expressions from a text that holds a schema.
# These library calls give back what they are given first.
TRANSPARENT = {"list", "tuple", "sorted", "copy", "deepcopy", "MappingProxyType", "TypeAdapter"}
TRANSPARENT |= {"dedent", "cleandoc", "indent", "Field", "field", "PrivateAttr", "set"}
TEMPLATING = ("format", "join", "replace", "render", "substitute", "safe_substitute", "partial")
TO_TEXT = ("dumps", "dump", "safe_dump", "str", "repr", "pformat")
SCHEMA_METHODS = ("model_json_schema", "schema", "json_schema", "schema_json")
TEXT_METHODS = ("strip", "lstrip", "rstrip", "replace", "format", "encode", "decode")
_GAP = r"(?:[\s\\)]|#.*)*+"
_IS_SET = rf"""=(?!=)|["']{_GAP}(?::|\]{_GAP}=(?!=))"""  # This follows a keyword or a key.
_ROUTES = ("get", "post", "put", "patch", "delete", "head", "options", "route", "api_route")
_INSPECTING = {"isinstance", "issubclass", "hasattr", "getattr", "len", "id", "type", "callable"}
_INSPECTING |= {"print", "Depends", "bool", "add_api_route", "add_route"}
_PASSING = {*TRANSPARENT, *TO_TEXT, *TEXT_METHODS, *TEMPLATING, "dict", "cast", "loads"}
_PASSING |= {"append", "extend", "setdefault", "write", "update", "get", "pop", "values", "items"}

_LOGGING = ("print", "debug", "info", "warning", "warn", "error", "exception")
_REQUEST = re.compile(r"\b(?:respond|reply|answer|output|return)\b[^\n]{0,120}\bjson\b", re.I)


class Sink(NamedTuple):
    """One argument of a call, or one attribute of a library's object, that may take a schema."""

    site: Site  # This is the call, or the target of the assignment.
    callee: Callee
    name: str  # This is the callee as it is written.
    key: Key | None
    value: Site
    sought: frozenset[str] = frozenset()  # The value is a dict of options, with these keys.

    @property
    def is_weak(self) -> bool:
        """It only builds or copies a dict, so it counts if the schema reaches no other call."""
        return self.name.rpartition(".")[2] in _PASSING


class Sinks:
    def __init__(self, values: Values, graph: CallGraph, known: Sequence[KnownCall]) -> None:
        self._values = values
        self._graph = graph
        self._project = values.names.project
        self._known = known
        self.arguments = frozenset(word for entry in known for word in entry.channels)
        self._users = cache(self._files_using)
        self._fitting = cache(self._entries_fitting)
        self._named = cache(lambda name: {e for e in self.present if e.has_function(name)})
        self._near_options: set[Site] = set()  # These scopes may see a dict of options.
        self._pending: list[Sink] = []
        self._visited: set[tuple[CallSite, Site | None]] = set()

    @cached_property
    def present(self) -> list[KnownCall]:
        """These entries need no library, or have one that the project imports or is."""
        has = cache(self._has_library)
        return [entry for entry in self._known if entry.anywhere or any(map(has, entry.modules))]

    @cached_property
    def _web_files(self) -> set[str]:
        libraries = (name.rstrip(".") for name in words("other-libraries"))
        return set().union(*map(self._project.importers, libraries))

    def find(self, holds_a_schema: Callable[[Site], bool]) -> Iterator[Sink]:
        """Following one sink may bring others to light, which are then yielded too.

        A dict of options is sought at calls only if one of its entries `holds_a_schema`.
        """
        self._by_position()
        for holder, value in self._by_keyword():
            for options, _ in self._ahead(holder, False) if holds_a_schema(value) else ():
                self._near_options.add(options.scope)
                call = options.parent if options.parent.is_call else options.parent.parent
                if call.is_call and not options.is_callee and options is not value:
                    self._visit(self._graph.invocation(call), options)
        seen = set()
        for sink in self._pending:
            if sink not in seen:
                seen.add(sink)
                yield sink

    def may_hold_options(self, site: Site) -> bool:
        scope = site.parent.parent if isinstance(site.node, ast.arg) else site.scope
        return scope in self._near_options

    def is_sink(self, invocation: CallSite, key: Key | None) -> bool:
        """Say whether a known call takes an argument. That call is then among the sinks."""
        if not invocation.call.is_call or invocation.decorated:
            return False
        fitting = self._fitting(invocation)
        is_taken = key is not None and any(e.argument_for([key]) is not None for _, e in fitting)
        if is_taken:
            self._visit(invocation)
        return is_taken

    def takes(self, function: Site, parameter: str) -> bool:
        """Say whether a function of the project is a known one, as in a library's own source."""
        names = self._graph.dotted_names(function) if parameter in self.arguments else ()
        known = ((entry, name) for name in names for entry in self._named(name))
        return any(parameter in e.channels and e.has_module(name) for e, name in known)

    def entry_for(self, sink: Sink, keys: Sequence[Key]) -> KnownCall | None:
        """Return the entry that fits best, of those that take a schema through these keys."""
        taking = (entry for entry in self.present if entry.argument_for(keys) is not None)
        return self.best(taking, sink.site, sink.callee, sink.name)

    def best(
        self, known: Iterable[KnownCall], call: Site, callee: Callee, name: str
    ) -> KnownCall | None:
        fits = [(self._evidence(entry, call, callee, name), entry) for entry in known]
        evidence, entry = max(fits, key=lambda fit: fit[0], default=(0, None))
        if entry and evidence == 1 and entry.modules:  # It may be another library's.
            return replace(entry, provider=None)
        return entry if evidence else None

    def decorated(self) -> Iterator[tuple[Site, Site, KnownCall, Callee, str]]:
        """Yield each definition that a known decorator sends, with that decorator and its name."""
        known = [entry for entry in self.present if entry.decorates]
        names = "|".join(re.escape(name) for entry in known for name in entry.last_names)
        for word in filter(re.compile(rf"@\w*(?:{names})").match, self._project.words_with("@")):
            modules = map(self._project.module, self._project.files_with(word))
            sites = (site for module in modules for site in module.sites(word[1:]))
            decorators = (site.parent if site.is_callee else site for site in sites)
            owners = (d.parent for d in decorators if _is_decorator(d))
            for definition in dict.fromkeys(owners):
                for decorator in map(definition.child, definition.node.decorator_list):
                    site = decorator.child(decorator.node.func) if decorator.is_call else decorator
                    # A project's own `@tool` goes by its name.
                    callee = self._graph.callee(site)._replace(functions=(), records=())
                    if entry := self.best(known, decorator, callee, name := written(site.node)):
                        yield definition, decorator, entry, callee, name
                        break

    def tool_methods(self) -> Iterator[tuple[Site, KnownCall, Callee]]:
        """Yield the method of each tool class whose parameters stand in for an `args_schema`."""
        known = [entry for entry in self.present if entry.methods]
        names = dict.fromkeys(name for entry in known for name in entry.methods)
        sites = (site for n in names for site in self._project.sites(n, is_defined))
        for owner in dict.fromkeys(s.scope for s in sites if s.is_function and s.scope.is_class):
            callee = Callee((), (owner,), tuple(self._values.outside_bases(owner)))
            entry = self.best(known, owner, callee, "")
            classes = self._values.classes(owner) if entry else ()
            keys = words("own-schema-keywords")
            if entry and not any(each.module.sites(key, each) for each in classes for key in keys):
                found = (s for name in entry.methods for s in self._values.members([owner], name))
                yield from [(method, entry, callee) for method in found if method.is_function][:1]

    def inspections(self) -> Iterator[Site]:
        """Yield the calls of `inspect.signature` in functions that build a JSON Schema."""
        needed = ("signature", "inspect", "properties", "description")
        files = set.intersection(*(set(self._project.files_with(word)) for word in needed))
        for module in map(self._project.module, sorted(files)):
            for site in module.sites("signature", where=followed_by(r"\(", ("properties",))):
                if site.is_callee and site.scope.is_function:
                    yield from [site.parent] if module.sites("properties", site.scope) else ()

    def definitions(self) -> Iterator[tuple[Site, str, Site]]:
        """Yield the dicts and calls that can only be a tool or a response format."""
        for key in ("schema", *words("tool-schema-keys")):
            beside = ("json_schema", "strict") if key == "schema" else ("description",)
            for module in map(self._project.module, self._project.files_with(key)):
                for site in module.sites(key, where=followed_by(_IS_SET, beside)):
                    labels = dict(entries(site.parent))
                    if key != "schema":
                        fits = {key, "name", "description"} <= labels.keys()
                    else:
                        kind = getattr(labels.get("type", site).node, "value", None)
                        is_format = kind == "json_schema" or {"name", "strict"} <= labels.keys()
                        fits = is_format and key in labels and not site.parent.is_call
                    if fits and labels[key] is not site:
                        yield site.parent, key, labels[key]

    def prompts_near(self, texts: Iterable[Site]) -> Iterator[tuple[Site, bool, Site]]:
        """Yield each expression that is handed to a prompt, whether it is text, and that prompt.

        A project has too many prompts to follow each one back, so they are sought near these
        texts, near the calls that make a JSON Schema, and near literal ones.
        """
        seeds = [(text, True) for text in texts]
        makers = (*SCHEMA_METHODS, "getsource", *rulebook("calls")["converters"])
        for word in makers:
            called = (s for s in self._project.sites(word, followed_by(r"\(")) if s.is_callee)
            seeds += ((site.parent, word in ("schema_json", "getsource")) for site in called)
        keys = (site.parent for site in self._project.sites("properties", followed_by(_IS_SET)))
        literals = (outermost(site) for site in keys if isinstance(site.node, ast.Dict))
        seeds += ((site, False) for site in dict.fromkeys(literals))
        for site, is_text in dict.fromkeys(each for seed in seeds for each in self._ahead(*seed)):
            # A template turns what it is given into text.
            keyword = getattr(site.parent.node, "arg", None)
            is_filled = (
                last_name(site.parent.parent.node if keyword else site.parent.node) in TEMPLATING
            )
            is_filled |= keyword is not None and keyword not in self.arguments
            if (is_text or is_filled) and (prompt := prompt_taking(site)):
                yield site, is_text, prompt

    def _ahead(self, start: Site, is_text: bool) -> list[tuple[Site, bool]]:
        """List some expressions that may hold a value, and say whether it is a text there."""
        found, seen = [(start, is_text, 0)], {(start, is_text)}
        for site, is_text, hops in found:
            if (
                len(found) > MAX_AHEAD
                or hops > self._graph.reach.hops
                or (is_text and prompt_taking(site))
            ):
                continue
            outer = site.parent.parent if isinstance(site.parent.node, ast.keyword) else site.parent
            name = last_name(outer.node) if outer.is_call else ""
            is_text |= name in (*TO_TEXT, *TEMPLATING)
            is_text |= isinstance(outer.node, ast.FormattedValue)
            is_text |= isinstance(getattr(outer.node, "op", None), ast.Mod)
            is_spread = getattr(site.parent.node, "arg", "") is None and not self._graph.is_large
            for each in self._following(site, outer, name):
                if (each, is_text) not in seen:
                    seen.add((each, is_text))
                    found.append(
                        (each, is_text, hops + (each.scope is not site.scope and not is_spread))
                    )
        return [(site, is_text) for site, is_text, _ in found]

    def _following(self, site: Site, outer: Site, callee: str) -> Iterable[Site]:
        match outer.node:
            case (
                ast.Assign([target, *_])
                | ast.AnnAssign(target)
                | ast.AugAssign(target)
                | ast.For(target)
                | ast.comprehension(target)
                | ast.NamedExpr(target)
            ):
                whole = outer.child(target)
                targets = [*map(whole.child, getattr(target, "elts", ()))] or [whole]
                return [read for each in targets for read in self._graph.reads(each)]
            case ast.Call(ast.Attribute(owner, "append" | "extend" | "update" | "setdefault")):
                return self._graph.reads(outer.child(outer.node.func).child(owner))
            case ast.Return() if outer.scope.is_function:
                calls = [each.call for each in self._graph.callers(outer.scope, ())]
                is_special = outer.scope.node.decorator_list and outer.scope.scope.is_class
                return calls + (self._reads_of_method(outer.scope) if is_special else [])
            case ast.arguments(args=positional, kwonlyargs=named):
                variables = (Variable(outer.parent, each.arg) for each in (*positional, *named))
                return [read for each in variables for read in self._values.names.mentions(each)]
            case ast.Call() if not (site.is_callee or callee in _PASSING):
                is_made = callee in rulebook("calls")["converters"] or is_object_call(outer.node)
                is_made |= callee.endswith(words("typed-dicts"))
                return [outer] if is_made else self._graph.receiving(site)
            case ast.expr() if not is_diagnostic(site):
                return [outer]
        return ()

    def _reads_of_method(self, method: Site) -> list[Site]:
        """A property is read by its own name, and a validator's result by that of its field."""
        named = (n for d in method.node.decorator_list for n in getattr(d, "args", ()))
        names = [method.node.name, *(str(getattr(node, "value", "")) for node in named)]
        return [s for name in names for s in self._graph.attribute_reads(name, [method.scope])]

    def _by_position(self) -> None:
        """Find the calls of the known functions that take a schema by position."""
        placed = (entry for entry in self.present if entry.position is not None)
        known = [(re.compile(entry.name_pattern), entry) for entry in placed]
        for _, entry in known:  # With `gateway.*` or `*`, any call may be one.
            for name in (name for name in entry.functions if name.rpartition(".")[2] == "*"):
                owner = name.removesuffix("*").rstrip(".").rpartition(".")[2]
                files = self._project.files_with(owner) if owner else sorted(self._users(entry))
                for module in map(self._project.module, files):
                    for call in module.calls():
                        self._visit(self._graph.invocation(call))
        names = [n for _, entry in known for n in entry.name_pattern.split("|")]
        pieces = (max(name.split(r"\w*"), key=len) for name in names if "*" in name)
        for word in dict.fromkeys([*names, *self._project.words_with(filter(None, pieces))]):
            fitting = [entry for pattern, entry in known if pattern.fullmatch(word)]
            is_telling = any(entry.anywhere for entry in fitting)
            for file in self._project.files_with(word) if fitting else ():
                if is_telling or any(file in self._users(entry) for entry in fitting):
                    where = handed_on() if is_telling else _is_called_or_dotted
                    for site in self._with_aliases(self._project.module(file), word, where):
                        self._used(site)

    def _files_using(self, known: KnownCall) -> set[str]:
        """A file may use a library's objects if it imports the library, or a module that does."""
        if any(map(self._is_own, known.modules)):
            return set(self._project.files)
        files = {file for library in known.modules for file in self._project.importers(library)}
        names = {self._values.names.layout.parts(file)[-1] for file in files}
        names |= {self._values.names.layout.parts(file)[-2:][0] for file in files}
        few = (name for name in names if self._project.spread(name) <= COMMON_NAME)
        return files | {file for name in few for file in self._project.files_with(name)}

    def _used(self, function: Site) -> None:
        """Visit the calls of a function, there or wherever it is handed."""
        if not (function.is_callee or self._is_known(function)):
            return
        for invocation in self._graph.uses(function):
            self._visit(invocation)
            # What it returns may take the schema, as in `tool(name=...)(function)`.
            if invocation.call.is_call and self._is_known(function):
                for later in self._graph.uses(invocation.call, depth=2):
                    self._visit(later)

    def _is_known(self, function: Site) -> bool:
        """Say whether the name alone shows that an expression is a known function."""
        callee, name = self._graph.callee(function), written(function.node)
        known = (entry for each in (name, *callee.names) for entry in self._named(each))
        return any(
            self._evidence(entry, function, callee, name) > (not entry.modules or "." not in name)
            for entry in known
            if entry.functions != ("*",) and (entry.anywhere or callee.names)
        )

    def _with_aliases(self, module: Module, word: str, where: Where) -> Iterator[Site]:
        imports = (site.node for site in module.sites(word, where=followed_by(r"as\b")))
        aliases = [node.asname for node in imports if isinstance(node, ast.alias) and node.asname]
        sites = (site for name in (word, *aliases) for site in module.sites(name, where=where))
        return (site for site in sites if isinstance(getattr(site.node, "ctx", None), ast.Load))

    def _by_keyword(self) -> Iterator[tuple[Site, Site]]:
        """Find the calls and the assignments that name an argument of a known call.

        Yield the other places that do, which may be dicts of options, each with the value.
        """
        for word in sorted(self.arguments):
            known = [entry for entry in self.present if word in entry.channels]
            is_telling = "_" in word or not word.islower() or any(e.is_users for e in known)
            for file in self._project.files_with(word) if known else ():
                signs = () if is_telling else self._signs(word, known, file)
                if signs is None:
                    continue
                module, is_key = (
                    self._project.module(file),
                    is_telling or word in words("option-keys"),
                )
                where = followed_by(_IS_SET if is_key else "=(?!=)", signs)
                where = _outside_decorators if file in self._web_files and is_telling else where
                in_classes = module.in_classes(word, _is_set_in_class) if is_telling else []
                defaults = module.sites(word, where=_is_defaulted) if is_key else []
                for site in dict.fromkeys(
                    (*module.sites(word, where=where), *in_classes, *defaults)
                ):
                    yield from self._keyed(site, word)

    def _signs(self, word: str, known: list[KnownCall], file: str) -> tuple[str, ...] | None:
        """Return the texts of which one must stand near a plain word. None skips the file."""
        signs: list[str] = []
        for entry in known:
            is_imported = any(file in self._project.importers(each) for each in entry.modules)
            if word == "tools" or (is_imported and word not in words("common-keywords")):
                return ()
            if entry.anywhere or file in self._users(entry):
                names = (max(n.split(r"\w*"), key=len) for n in entry.name_pattern.split("|"))
                signs += entry.beside or ([""] if "*" in entry.functions else names)
        return tuple(dict.fromkeys(signs)) or None

    def _keyed(self, site: Site, word: str) -> Iterator[tuple[Site, Site]]:
        outer = site.parent
        if isinstance(site.node, ast.keyword) and outer.is_call:
            invocation, value = self._graph.invocation(outer), site.child(site.node.value)
            if last_name(outer.node) in _PASSING or not self.is_sink(invocation, word):
                self._visit(invocation)
                functions = self._graph.callee(invocation.callee).functions
                if not any(word in (p.arg for p in parameters(each)) for each in functions):
                    yield value, value
        elif isinstance(getattr(site.node, "ctx", None), ast.Store):
            self._attribute(site, word)
        elif getattr(site.node, "value", None) == word:
            if isinstance(outer.node, ast.Dict) and word in (pairs := dict(entries(outer))):
                yield outer, pairs[word]
            elif isinstance(outer.node, ast.Subscript) and (stored := assigned_value(outer)):
                yield stored, stored
            elif last_name(outer.node) == "setdefault" and outer.is_call:
                yield from ((value, value) for value in outer.arguments[1:])

    def _attribute(self, target: Site, word: str) -> None:
        """A library's object, or a subclass of its class, may be given the schema as a setting."""
        owners: list[object] = [Instance(target.scope)] if target.scope.is_class else []
        if isinstance(target.node, ast.Attribute):
            owners = [*self._values.of(target.child(target.node.value))]
        if (value := assigned_value(target)) is None:
            return
        for each in owners:
            owner = each.of if isinstance(each, Instance) else each
            if isinstance(owner, Site) and owner.is_class:
                callee = Callee((), (owner,), tuple(self._values.outside_bases(owner)))
                sink = Sink(target, callee, owner.node.name, word, value)
            else:
                names = (owner.dotted,) if isinstance(owner, External) else ()
                sink = Sink(target, Callee(names=names), "".join(names), word, value)
            self._pending += [sink] if self.entry_for(sink, [word]) else []

    def _visit(self, invocation: CallSite, options: Site | None = None) -> None:
        """Note the arguments that a known call takes. `options` is known to be a dict of them."""
        call = invocation.call
        if (invocation, options) in self._visited or invocation.decorated:
            return
        self._visited.add((invocation, options))
        fitting = [entry for _, entry in self._fitting(invocation)]
        if not fitting:
            return
        callee, name = self._graph.callee(invocation.callee), written(invocation.callee.node)
        for key, value in invocation.arguments():
            if key is not None and any(e.argument_for([key]) is not None for e in fitting):
                self._pending.append(Sink(call, callee, name, key, value))
            elif value is options:
                sought = frozenset(word for entry in fitting for word in entry.channels)
                self._pending.append(Sink(call, callee, name, key, value, sought))

    def _entries_fitting(self, invocation: CallSite) -> list[tuple[int, KnownCall]]:
        call, last = invocation.call, last_name(invocation.call.node)
        if last in _INSPECTING or (last in _ROUTES and _is_decorator(call)):
            return []
        callee, name = self._graph.callee(invocation.callee), written(invocation.callee.node)
        named = set().union(*map(self._named, (name, *callee.names)))
        fits = ((self._evidence(entry, call, callee, name), entry) for entry in named)
        return [fit for fit in fits if fit[0]]

    def _evidence(self, known: KnownCall, call: Site, callee: Callee, name: str) -> int:
        """Give 3 if the callee is of the library, 2 if the file imports it, 1 if only names fit."""
        keywords = getattr(call.node, "keywords", ())
        if known.beside and not any(keyword.arg in known.beside for keyword in keywords):
            return 0
        if any(dotted.startswith(words("other-libraries")) for dotted in callee.names):
            return 0
        named = [dotted for dotted in callee.names if known.has_function(dotted)]
        fits = bool(named) or known.has_function(name)
        if known.is_users and known.anywhere and fits:
            return 4
        if any(map(known.has_module, named or callee.names if fits else ())):
            return 3
        if not fits or callee.functions or callee.records:
            return 0
        if callee.is_unknown and any(
            call.module.file in self._project.importers(each) for each in known.modules
        ):
            return 2
        return int(known.anywhere)

    def _has_library(self, library: str) -> bool:
        return self._is_own(library) or bool(self._project.importers(library))

    def _is_own(self, library: str) -> bool:
        return bool(_matching(self._values.names.layout.tops, library.partition(".")[0]))


@cache
def _matching(names: frozenset[str], glob: str) -> list[str]:
    return fnmatch.filter(names, glob)


def _is_called_or_dotted(module: Module, at: int, end: int) -> object:
    is_called = followed_by(r"[(\[]")(module, at, end)
    return handed_on((), not is_called)(module, at, end)


def _outside_decorators(module: Module, at: int, end: int) -> object:
    """A web framework's routes have a `response_model` too."""
    after = end + len(module.rest_of_call(end) or b"")
    is_route = followed_by(r"@|(?:async )?def ")(module, at, after)
    return followed_by(_IS_SET)(module, at, end) and not is_route


def _is_defaulted(module: Module, at: int, _: int) -> bool:
    return module.text[max(at - 60, 0) : at].rstrip(b"\"'( \n").endswith(b".setdefault")


def _is_set_in_class(module: Module, at: int, end: int) -> object:
    return followed_by(r":[^\n=]*=|:[^\n]*[(\[\\]\s")(module, at, end)


def _is_decorator(site: Site) -> bool:
    return site.node in getattr(site.parent.node, "decorator_list", ())


def prompt_call(site: Site) -> Call:
    return Call(site.place, "prompt", repair="none", strict=False, channel="prompt", in_prompt=True)


def prompt_taking(text: Site) -> Site | None:
    """Return the prompt that an expression is handed to, if it is handed to one."""
    outer = text.parent
    match outer.node:
        case ast.Call() | ast.keyword() if not text.is_callee:
            call = outer if outer.is_call else outer.parent
            callee = getattr(call.node, "func", call.node)
            is_filled = getattr(callee, "attr", None) in TEMPLATING
            names = getattr(outer.node, "arg", ""), last_name(callee.value) if is_filled else ""
            if any(map(_names_a_prompt, names)) or matches("prompt-call", last_name(callee)):
                return call
            if getattr(callee, "attr", None) in ("append", "extend", "insert", "add"):
                return _prompt_among([call.child(callee).child(callee.value)])
        case ast.Assign(targets, value) if value is text.node:
            return _prompt_among(list(map(outer.child, targets)))
        case ast.AnnAssign(target) | ast.AugAssign(target) if outer.node.value is text.node:
            return _prompt_among([outer.child(target)])
        case ast.Return() if _names_a_prompt(getattr(outer.scope.node, "name", "")):
            return outer.scope
        case ast.Dict(keys) if any(getattr(key, "value", None) == "role" for key in keys):
            return outer
        case ast.JoinedStr(parts) if isinstance(text.node, ast.FormattedValue):
            words = " ".join(str(part.value) for part in parts if isinstance(part, ast.Constant))
            return outer if _REQUEST.search(words) and not is_diagnostic(outer) else None
    return None


def is_diagnostic(site: Site) -> bool:
    """Say whether an expression is part of an error or a log line."""
    for outer in site.ancestors():
        if isinstance(outer.node, ast.stmt):
            return isinstance(outer.node, ast.Raise | ast.Assert)
        if isinstance(outer.node, ast.Call) and last_name(outer.node) in _LOGGING:
            return True
    return False


def _prompt_among(targets: list[Site]) -> Site | None:
    return next((target for target in targets if _names_a_prompt(last_name(target.node))), None)


def _names_a_prompt(name: str | None) -> bool:
    return bool(name and matches("prompt-name", name))
