"""The places that hand a schema to an LLM, at which the backward analysis starts."""

import ast
import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from schemalint.discovery.callgraph import Callee, CallGraph, CallSite, Key
from schemalint.discovery.catalog import KnownCall, matches, rulebook, words
from schemalint.discovery.json_schemas import entries, is_object_call
from schemalint.discovery.module import Site
from schemalint.discovery.names import External, Variable, parameters
from schemalint.discovery.syntax import last_name, written
from schemalint.discovery.values import Instance, Values, assigned_value
from schemalint.schema.model import Call

MAX_AHEAD = 120  # A prompt is sought through so many expressions from a text that holds a schema.
# These library calls give back what they are given first.
TRANSPARENT = {"list", "tuple", "sorted", "copy", "deepcopy", "MappingProxyType", "TypeAdapter"}
TRANSPARENT |= {"dedent", "cleandoc", "indent", "Field", "field", "PrivateAttr", "set"}
TRANSPARENT |= {"validate_python"}
TEMPLATING = ("format", "join", "replace", "render", "substitute", "safe_substitute", "partial")
TO_TEXT = ("dumps", "dump", "safe_dump", "str", "repr", "pformat")
SCHEMA_METHODS = ("model_json_schema", "schema", "json_schema", "schema_json")
TEXT_METHODS = ("strip", "lstrip", "rstrip", "replace", "format", "encode", "decode")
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
    near: frozenset[Site] = frozenset()  # That dict is sought only in these scopes.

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
        self._libraries = dict.fromkeys(library for entry in known for library in entry.modules)
        self.arguments = frozenset(word for entry in known for word in entry.channels)
        self._fitting = self._project.memo(self._entries_fitting)
        self._named = cache(self._entries_named)
        self.present: list[KnownCall] = []  # These need no library, or have one in the project.
        self.own_libraries: frozenset[str] = frozenset()  # The project is the source of these.

    def find_libraries(self) -> None:
        """Settle which entries apply. All later steps take that for granted."""
        imported, own = self._project.step(self._imported), self._project.step(self._own)
        self.own_libraries, libraries = frozenset(own), {*imported, *own}
        self.present = [e for e in self._known if e.anywhere or not libraries.isdisjoint(e.modules)]
        numbers = list(map(self._known.index, self.present))
        self._project.assume((numbers, own, self._values.names.layout.inits, self._graph.reach[:]))

    def _entries_named(self, dotted: str) -> set[KnownCall]:
        """Most names fit only the entries that take any, and one pattern shows that."""
        last_names, catchalls = self._last_names
        known = self.present if last_names.fullmatch(dotted.rpartition(".")[2]) else catchalls
        return {entry for entry in known if entry.has_function(dotted)}

    @cached_property
    def _last_names(self) -> tuple[re.Pattern[str], list[KnownCall]]:
        catchalls = [e for e in self.present if any(f".{n}".endswith(".*") for n in e.functions)]
        return re.compile("|".join(entry.name_pattern for entry in self.present)), catchalls

    def _imported(self) -> list[str]:
        return list(filter(self._project.importers, self._libraries))

    def _own(self) -> list[str]:
        tops = self._values.names.layout.tops()
        return [each for each in self._libraries if fnmatch.filter(tops, each.partition(".")[0])]

    def at(self, invocation: CallSite) -> Iterator[Sink]:
        """Yield the arguments that a known call takes."""
        for key, value in invocation.arguments():
            if self.is_sink(invocation, key):
                yield self._sink(invocation, key, value)

    def is_known_call(self, invocation: CallSite) -> bool:
        return bool(
            invocation.call.is_call and not invocation.decorated and self._fitting(invocation)
        )

    def is_named(self, call: Site, argument: str) -> bool:
        """Say whether a call is written as a known one that takes an argument, or builds a dict."""
        known = self._named(written(call.node.func))
        return last_name(call.node) == "dict" or any(argument in each.channels for each in known)

    def is_sink(self, invocation: CallSite, key: Key | None) -> bool:
        """Say whether a known call takes an argument."""
        if key is None or not self.is_known_call(invocation):
            return False
        return any(entry.argument_for([key]) is not None for entry in self._fitting(invocation))

    def is_at_hand(self, holder: Site, word: str) -> bool:
        """Say whether a dict's own function hands it to a call that may take one of its keys."""
        outers = (site.parent for site, _ in self._ahead(holder, False, is_local=True))
        calls = (outer.parent if isinstance(outer.node, ast.keyword) else outer for outer in outers)
        named = (e for call in calls if call.is_call for e in self._named(written(call.node.func)))
        return any(word in entry.channels and not entry.beside for entry in named)

    def given_options(self, holder: Site, entry: Site) -> Iterator[tuple[CallSite, Sink | None]]:
        """Yield the known calls that a dict of options may reach, each with it as their sink."""
        ahead = [site for site, _ in self._ahead(holder, False)]
        near = frozenset(site.scope for site in ahead)
        for options in ahead:
            call = options.parent if options.parent.is_call else options.parent.parent
            if not call.is_call or options.is_callee or options is entry:
                continue
            invocation = self._graph.invocation(call)
            for key, value in invocation.arguments() if self._fitting(invocation) else ():
                if value is options and not self.is_sink(invocation, key):
                    sought = frozenset(
                        w for each in self._fitting(invocation) for w in each.channels
                    )
                    yield (
                        invocation,
                        self._sink(invocation, key, value)._replace(sought=sought, near=near),
                    )
                elif value is options:
                    yield invocation, None

    def _sink(self, invocation: CallSite, key: Key | None, value: Site) -> Sink:
        callee, name = self._graph.callee(invocation.callee), written(invocation.callee.node)
        return Sink(invocation.call, callee, name, key, value)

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

    def decoration(self, name: Site) -> tuple[Site, KnownCall, Callee, str] | None:
        """If a name stands in a decorator, return its definition's first known decorator."""
        own = name.parent if name.is_callee else name
        known, definition = [entry for entry in self.present if entry.decorates], own.parent
        for node in definition.node.decorator_list if _is_decorator(own) else ():
            decorator = definition.child(node)
            site = decorator.child(node.func) if decorator.is_call else decorator
            # A project's own `@tool` goes by its name.
            callee = self._graph.callee(site)._replace(functions=(), records=())
            if entry := self.best(known, decorator, callee, written(site.node)):
                return decorator, entry, callee, written(site.node)
        return None

    def tool_method(self, owner: Site) -> tuple[Site, KnownCall, Callee] | None:
        """Return the method of a tool class whose parameters stand in for an `args_schema`."""
        callee = Callee((), (owner,), tuple(self._values.outside_bases(owner)))
        entry = self.best((entry for entry in self.present if entry.methods), owner, callee, "")
        classes = self._values.classes(owner) if entry else ()
        keys = words("own-schema-keywords")
        if not entry or any(each.module.sites(key, each) for each in classes for key in keys):
            return None
        found = (site for name in entry.methods for site in self._values.members([owner], name))
        return next(((method, entry, callee) for method in found if method.is_function), None)

    def prompts_near(self, start: Site, as_text: bool) -> Iterator[tuple[Site, bool, Site]]:
        """Yield each expression that hands a value to a prompt, if it is text, and that prompt.

        A project has too many prompts to follow each one back, so they are sought near a schema.
        """
        for site, is_text in self._ahead(start, as_text):
            # A template turns what it is given into text.
            keyword = getattr(site.parent.node, "arg", None)
            is_filled = (
                last_name(site.parent.parent.node if keyword else site.parent.node) in TEMPLATING
            )
            is_filled |= keyword is not None and keyword not in self.arguments
            if (is_text or is_filled) and (prompt := prompt_taking(site)):
                yield site, is_text, prompt

    def _ahead(self, start: Site, is_text: bool, is_local: bool = False) -> list[tuple[Site, bool]]:
        """List some expressions that may hold a value, and say whether it is a text there.

        A search that `is_local` enters no function and leaves none.
        """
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
            if is_local and (isinstance(outer.node, ast.Return) or name not in ("", *_PASSING)):
                continue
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

    def calls_of(self, function: Site) -> Iterator[CallSite]:
        """Yield the calls of what may be a known function, there or wherever it is handed."""
        if not (function.is_callee or self._is_known(function)):
            return
        for invocation in self._graph.uses(function):
            yield invocation
            # What it returns may take the schema, as in `tool(name=...)(function)`.
            if invocation.call.is_call and self._is_known(function):
                yield from self._graph.uses(invocation.call, depth=2)

    def _is_known(self, function: Site) -> bool:
        """Say whether the name alone shows that an expression is a known function."""
        callee, name = self._graph.callee(function), written(function.node)
        known = (entry for each in (name, *callee.names) for entry in self._named(each))
        return any(
            self._evidence(entry, function, callee, name) > (not entry.modules or "." not in name)
            for entry in known
            if entry.functions != ("*",) and (entry.anywhere or callee.names)
        )

    def options_entry(self, site: Site, word: str) -> tuple[Site, Site] | None:
        """If an argument's name may be a key in a dict of options, return the dict and the value.

        A value stands in for a dict that is written elsewhere.
        """
        outer, value = site.parent, None
        if isinstance(site.node, ast.keyword) and outer.is_call:
            invocation = self._graph.invocation(outer)
            if last_name(outer.node) in _PASSING or not self.is_sink(invocation, word):
                functions = self._graph.callee(invocation.callee).functions
                if not any(word in (p.arg for p in parameters(each)) for each in functions):
                    value = site.child(site.node.value)
        elif getattr(site.node, "value", None) == word:
            if isinstance(outer.node, ast.Dict) and word in (pairs := dict(entries(outer))):
                return outer, pairs[word]
            if isinstance(outer.node, ast.Subscript):
                value = assigned_value(outer)
            elif last_name(outer.node) == "setdefault" and outer.is_call:
                value = next(iter(outer.arguments[1:]), None)
        return (value, value) if value else None

    def settings(self, target: Site, word: str) -> Iterator[Sink]:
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
            yield from [sink] if self.entry_for(sink, [word]) else ()

    def _entries_fitting(self, invocation: CallSite) -> list[KnownCall]:
        call, last = invocation.call, last_name(invocation.call.node)
        if last in _INSPECTING or (last in _ROUTES and _is_decorator(call)):
            return []
        callee, name = self._graph.callee(invocation.callee), written(invocation.callee.node)
        named = set().union(*map(self._named, (name, *callee.names)))
        return [entry for entry in named if self._evidence(entry, call, callee, name)]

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
            self._project.imports(call.module.file, each) for each in known.modules
        ):
            return 2
        return int(known.anywhere)


def defined_schema(site: Site, key: str) -> Site | None:
    """Return the value of a key in what can only be a tool or a response format."""
    labels = dict(entries(site.parent))
    if key != "schema":
        fits = {key, "name", "description"} <= labels.keys()
    else:
        kind = getattr(labels.get("type", site).node, "value", None)
        is_format = kind == "json_schema" or {"name", "strict"} <= labels.keys()
        fits = is_format and key in labels and not site.parent.is_call
    return labels[key] if fits and labels[key] is not site else None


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
