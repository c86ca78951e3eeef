"""The backward analysis: from an argument of an LLM call to the schemas that it may hold.

It is a search over expressions and variables. A `Route` goes along, and says what is sought at
each of them and what is done to it between there and the call.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from schemalint.discovery import prompts
from schemalint.discovery.callgraph import RARE_NAME, CallGraph, Invocation, Key
from schemalint.discovery.catalog import matches, rulebook, words
from schemalint.discovery.json_nodes import (
    SUBSCHEMA_KEYS,
    entries,
    is_literal_schema,
    is_object_call,
)
from schemalint.discovery.module import Site, followed_by, handed_on
from schemalint.discovery.names import External, Variable, parameters
from schemalint.discovery.sinks import SCHEMA_METHODS, TEXT_METHODS, TO_TEXT, TRANSPARENT, Sinks
from schemalint.discovery.syntax import last_name
from schemalint.discovery.validators import validated_fields
from schemalint.discovery.values import (
    COMPUTED,
    Instance,
    Values,
    as_option,
    assigned_value,
    has_decorator,
    type_arguments,
)
from schemalint.schema.model import Label, Place, Repair

MAX_STEPS = 20_000  # One argument is followed through so many expressions.
_MAX_KEYS = 3
_MAX_DEPTH = 7
_MAX_FRAMES = 3
_ALWAYS = 99
_IS_OPENED = followed_by(r"[.\[]")
ANY_KEY = "*"  # This stands for any item of a list, and COMPUTED for any entry of a dict.
_WILD = (ANY_KEY, COMPUTED)

_LIST_TYPES = ("list", "List", "Sequence", "Iterable", "set", "Set", "tuple", "Tuple")
_PLAIN_TYPES = ("Annotated", "Type", "type", "Partial")
_SCALAR_TYPES = ("str", "int", "float", "bool", "bytes")
_MUTATORS = ("pop", "update", "setdefault", "clear", "append", "remove", "extend")
_LABELS = ("name", "description", "strict", "type")

Root = Literal["list", "union", "generic", "nested"]
Form = Literal["class", "json", "text"]
# A set of keys stands for any one of them, in a dict or in a dict of options inside it.
Selector = Key | frozenset[str]


class Route(NamedTuple):
    """What is sought in a value, and what happens to it on the way to the call."""

    keys: tuple[Selector, ...] = ()  # They lead to it. After them, any container is opened.
    # It must have this form here. "data" is JSON or text, and "words" is any part of a prompt.
    needs: Form | Literal["data", "words"] | None = None
    form: Form | None = None  # It reaches the call in this form, if it is converted.
    is_vague: bool = False  # The way to it leads through a key that is computed or unheard of.
    depth: int = 0  # It lies so many containers deep in the argument.
    edited: int = 0  # Code changes the argument at a depth below this.
    path: tuple[str, ...] = ()  # These keys on the way to it are arguments of known calls.
    root: Root | None = None  # This type is put around it.
    repair: Repair | None = None
    strict: bool | None = None
    misplaced_strict: Place | None = None
    name: str | None = None
    name_place: Place | None = None
    options: tuple[tuple[str, Label], ...] = ()

    def noting(self, option: str, value: Label) -> "Route":
        return self._replace(options=tuple({option: value, **dict(self.options)}.items()))

    def under(self, key: Key) -> "Route":
        """Return the route for a container from which the value is taken by a key."""
        if key == ANY_KEY and not (self.keys or self.needs == "class"):
            return self._replace(depth=min(self.depth, max(self.depth - 1, 0)))
        return self._replace(keys=(key, *self.keys), depth=self.depth - 1)

    def into(self, key: Key) -> "Route | None":
        """Return the route for the item with a key, or None if that item is not sought."""
        if self.keys:
            wanted = self.keys[0]
            fits = key in wanted if isinstance(wanted, frozenset) else key == wanted
            if not (
                fits or ((key in _WILD or wanted in _WILD) and not isinstance(wanted, frozenset))
            ):
                return None
        elif self.needs == "class":
            return None
        return self._replace(keys=self.keys[1:], depth=self.depth + 1)

    def inside(self, root: Root) -> "Route":
        return self._replace(root=root) if root == "nested" or not self.root else self

    def altered(self, depth: int = 1) -> "Route":
        """Note that code may change a JSON Schema that lies fewer than `depth` keys inside."""
        if self.needs in ("class", "text", "data", "words") or depth <= len(self.keys):
            return self
        return self._replace(edited=max(self.edited, min(self.depth + depth, _ALWAYS)))

    def converted(self, form: Form, needs: Any) -> "Route":
        """Return the route for the value from which one of this form is made."""
        done = self.arrived(form) if needs == "class" else self._replace(form=self.form or form)
        return done._replace(needs="words" if self.needs == "words" else needs)

    def arrived(self, form: Form) -> "Route":
        """Settle the route, now that the form of the value is known."""
        if self.needs == "class":
            return self
        route = self._replace(form=self.form or form, edited=0)
        if route.form == "class":
            kept = tuple(each for each in self.options if each[0] != "description")
            return Route(
                form="class", depth=self.depth, path=self.path, root=self.root, options=kept
            )
        is_altered = form == "json" and self.edited > max(self.depth, 0)
        return route._replace(repair=self.repair or ("framework" if is_altered else None))

    @property
    def signs(self) -> tuple[str, ...] | None:
        """Most entries of dicts and most texts hold no schema, so they are not followed far.

        Code that may supply this one has one of these keys. It is None for any other value.
        """
        if self.keys and isinstance(self.keys[0], frozenset):
            return ("**", *sorted(self.keys[0].difference(words("mixed-keywords"))))
        is_entry = len(self.keys) > 1 or any(isinstance(k, str) and k != ANY_KEY for k in self.keys)
        return () if is_entry or self.is_vague or self.needs not in (None, "class") else None

    def takes(self, form: Form) -> bool:
        wanted = (None, form, "words", "data" if form != "class" else form)
        return not self.keys and self.needs in wanted


class Member(NamedTuple):
    """An attribute of some classes, or of an object whose class is unknown."""

    name: str
    owners: tuple[Site, ...]


class Step(NamedTuple):
    """The search goes on at `place`. `frame` is the call whose function it thereby enters."""

    place: Site | Variable | Member
    route: Route
    frame: tuple[Site, Invocation, int] | None = None
    is_origin: bool = False


class Origins(NamedTuple):
    found: list[tuple[Site, Route]]  # Each is a class, a function, a dict, a call or a string.
    is_open: bool  # A value comes from where source can't show it.


_OPEN = Step(Member("", ()), Route())  # This step stands for a value of unknown origin.


class Tracer:
    def __init__(
        self,
        values: Values,
        graph: CallGraph,
        sinks: Sinks,
    ) -> None:
        self.values = values
        self._names = values.names
        self._graph = graph
        self._arguments = sinks.arguments
        self._is_sink = sinks.is_sink
        self._may_hold_options = sinks.may_hold_options
        self._steps = cache(self._find_steps)
        self._given = cache(self._find_given)
        self._changes = cache(self._find_changes)

    def origins(self, starts: Iterable[Site], route: Route, is_probe: bool = False) -> Origins:
        """A function's result is followed back only to the call through which it was entered."""
        reach = self._graph.reach
        patience = reach.barren // 8 if is_probe else reach.barren
        found, is_open, seen, guesses, barren = {}, False, set(), 0, 0
        queue: list[tuple[Any, Route, tuple[Any, ...], int]] = [(s, route, (), 0) for s in starts]
        for place, route, frames, hops in queue:
            if (state := (place, route, frames)) in seen or len(seen) > MAX_STEPS:
                continue
            seen.add(state)
            signs = route.signs
            if signs and type(place) is Site and not self._may_hold_options(place):
                continue
            is_guess = signs == ()
            is_member, node = type(place) is Member, getattr(place, "node", None)
            if is_guess and (
                (guesses := guesses + bool(hops)) > reach.steps or hops + is_member > reach.hops
            ):
                is_open = True
                continue
            if (is_member or type(node) is ast.arg) and (barren := barren + 1) > patience:
                return Origins(list(found), True)  # type: ignore[arg-type]
            steps = self._steps(place, route)
            if type(node) is ast.arg and frames and frames[-1][0] is place.parent.parent:
                frames, (_, invocation, depth) = frames[:-1], frames[-1]
                # A function that takes a bare JSON Schema and returns one has likely adapted it.
                inner = route.altered() if route.depth == depth else route
                steps, hops = steps + self._given(place, inner, invocation), hops - is_guess
            elif type(node) is ast.arg and route.needs != "words":
                frames, hops = (), hops + (is_guess and node is not place.parent.node.kwarg)
                is_far = is_guess and hops > reach.hops
                steps = steps + ([_OPEN] if is_far else self._given(place, route, None))
            elif is_member:
                frames, hops = (), hops + is_guess
            for step in steps:
                if step is _OPEN:
                    is_open = True
                elif step.is_origin:
                    found[step.place, step.route] = None
                    barren *= type(node) is ast.Constant
                elif step.frame:
                    deeper = (*frames[1 - _MAX_FRAMES :], step.frame)
                    queue.append((step.place, step.route, deeper, hops + is_guess))
                else:
                    queue.append((step.place, step.route, frames, hops))
        return Origins(list(found), is_open)  # type: ignore[arg-type]

    def _find_steps(self, place: Site | Variable | Member, route: Route) -> list[Step]:
        if len(route.keys) > _MAX_KEYS or abs(route.depth) > _MAX_DEPTH:
            return []
        try:
            if isinstance(place, Site):
                steps = list(self._expression(place, route))
            elif isinstance(place, Variable):
                steps = list(self._variable(place, route))
            else:
                steps = list(self._member(place, route))
        except RecursionError:  # An expression is nested hundreds deep.
            return []
        return _short_of_prompts(steps)

    def _expression(self, site: Site, route: Route) -> Iterator[Step]:
        match site.node:
            case ast.Name() | ast.Attribute():
                yield from self._name(site, route)
            case ast.Call():
                yield from self._call(site, route)
            case ast.Subscript():
                yield from self._subscript(site, route)
            case ast.Dict():
                yield from self._dict(site, route)
            case ast.arg():
                yield from self._parameter(site, route)
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                if route.takes("class") and route.needs != "words":
                    yield Step(site, route.arrived("class"), is_origin=True)
            case ast.Constant(str()) if route.takes("text") or route.takes("class"):
                yield Step(site, route.arrived("class"), is_origin=True)
            case ast.JoinedStr(parts) if route.needs and route.takes("text"):
                yield from (Step(site.child(part), route) for part in parts)
            case ast.FormattedValue(value):
                yield Step(site.child(value), route.converted("text", "data"))
            case ast.BinOp(left, operator, right):
                if isinstance(operator, ast.Mod) and route.needs and route.takes("text"):
                    route = route.converted("text", "data")
                elif isinstance(operator, ast.BitOr) and not route.keys:
                    is_dict = ast.Dict in (type(left), type(right))
                    route = route.altered() if is_dict else route.inside("union")
                elif not isinstance(operator, ast.Add | ast.BitOr):
                    return
                yield from (Step(site.child(node), route) for node in (left, right))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                for position, item in enumerate(map(site.child, items)):
                    if isinstance(item.node, ast.Starred):
                        yield Step(item.child(item.node.value), route)
                    elif not (
                        route.keys and isinstance(route.keys[0], str) and route.keys[0] not in _WILD
                    ):
                        is_placed = isinstance(site.node, ast.Tuple)
                        yield from _item(item, route, position if is_placed else ANY_KEY)
            case ast.ListComp(item) | ast.SetComp(item) | ast.GeneratorExp(item):
                yield from _item(site.child(item), route, ANY_KEY)
            case ast.DictComp(ast.Name(), ast.Name(), [ast.comprehension(iter=source), *_]) if (
                last_name(source) == "items" and isinstance(source, ast.Call)
            ):  # A filtered copy keeps the keys.
                items = site.child(site.node.generators[0]).child(source).child(source.func)
                yield Step(items.child(items.node.value), route)
            case ast.DictComp(_, item):
                yield from _item(site.child(item), route, ANY_KEY)
            case ast.IfExp(_, first, second):
                yield from (Step(site.child(node), route) for node in (first, second))
            case ast.BoolOp(_, options):
                yield from (Step(site.child(node), route) for node in options)
            case ast.Await(value) | ast.NamedExpr(_, value) | ast.Starred(value):
                yield Step(site.child(value), route)
            case ast.Lambda(_, body) if getattr(site.parent.node, "arg", "") == "default_factory":
                yield Step(site.child(body), route)

    def _name(self, site: Site, route: Route) -> Iterator[Step]:
        referents = self._names.referents(site)
        for each in referents:
            if isinstance(each, Variable):
                yield Step(each, route)
            elif isinstance(each, External) and "." in each.dotted:
                yield from () if matches("nothing", each.dotted) else [_OPEN]
        if referents or not isinstance(site.node, ast.Attribute):
            return
        name, owner = site.node.attr, site.child(site.node.value)
        if name in words("schema-attributes") and route.takes("json"):
            yield Step(owner, route.altered(_ALWAYS).converted("json", "class"))
        yield from self._attribute(owner, name, route)

    def _attribute(self, owner: Site, name: str, route: Route) -> Iterator[Step]:
        values = self.values.of(owner)
        classes = (each.of if isinstance(each, Instance) else each for each in values)
        sites = [each for each in classes if isinstance(each, Site)]
        owners = tuple(each for each in sites if each.is_class)
        yield Step(Member(name, owners), route) if sites else _OPEN

    def _variable(self, variable: Variable, route: Route) -> Iterator[Step]:
        if (
            variable.scope is variable.scope.module.top
        ):  # A table of this kind holds no user's data.
            keys = tuple(ANY_KEY if key == COMPUTED else key for key in route.keys)
            route = route._replace(keys=keys, is_vague=False)
        edited, additions = self._changes(variable)
        route = route.altered(edited) if edited else route
        for binding in self._names.bindings(variable):
            yield from self._bound(binding, route)
        for addition in additions:
            yield from self._added(addition, route)
        module = variable.scope.module
        if variable.scope is module.top:
            for statement in module.sites("global", None, followed_by(r"\w", (variable.name,))):
                if variable.name in getattr(statement.node, "names", ()):
                    yield Step(Variable(statement.scope, variable.name), route)

    def _member(self, member: Member, route: Route) -> Iterator[Step]:
        stores = self._graph.stores(
            *member, RARE_NAME if route.signs is None else self._graph.reach.files
        )
        for store in stores:
            if isinstance(store.node, ast.keyword):
                yield Step(store.child(store.node.value), route)
            elif has_decorator(store, "property", "cached_property"):
                yield from self._results(store, route, None)
            else:
                yield from self._bound(store, route)
            if isinstance(store.node, ast.Name) and isinstance(store.parent.node, ast.AnnAssign):
                yield from self._field(store, route)
        classes = dict.fromkeys(up for store in stores for up in store.ancestors() if up.is_class)
        for owner in classes:
            for read in owner.module.sites(member.name, owner, _IS_OPENED):
                yield from self._added(read, route) if isinstance(read.node, ast.Attribute) else ()
        yield from () if stores else [_OPEN]

    def _field(self, field: Site, route: Route) -> Iterator[Step]:
        """A record's field also gets arguments by position, and the results of its validators."""
        owner = field.scope
        if has_decorator(owner, "dataclass") or "NamedTuple" in map(last_name, owner.node.bases):
            declared = [s for s in owner.body if isinstance(s.node, ast.AnnAssign)]
            for invocation in self._graph.constructions(owner) if field.parent in declared else ():
                given = invocation.call.arguments[declared.index(field.parent) :][:1]
                yield from (Step(argument, route) for argument in given)
        for word in ("field_validator", "validator"):
            for site in owner.module.sites(word, owner):
                if field.node.id in validated_fields(self.values, site.parent.parent):
                    yield from self._results(site.parent.parent, route, None)

    def _bound(self, binding: Site, route: Route) -> Iterator[Step]:
        """Yield the steps to what a definition, a parameter or a target is given."""
        outer = binding.parent
        if binding.is_class or binding.is_function or isinstance(binding.node, ast.arg):
            yield Step(binding, route)
        elif isinstance(outer.node, ast.Tuple | ast.List):
            yield from self._bound(outer, route.under(outer.node.elts.index(binding.node)))
        elif isinstance(outer.node, ast.For | ast.AsyncFor | ast.comprehension):
            yield Step(outer.child(outer.node.iter), route.under(ANY_KEY))
        elif isinstance(outer.node, ast.AugAssign):
            yield Step(outer.child(outer.node.value), route)
        elif value := assigned_value(binding):
            yield Step(value, route)

    def _find_changes(self, variable: Variable) -> tuple[int, list[Site]]:
        """Return how deep a variable is changed in place, and the reads that may add to it."""
        is_global = variable.scope is variable.scope.module.top
        reads = self._names.mentions(variable, _IS_OPENED if is_global else None, RARE_NAME)
        if is_global:  # It may be given to a function that changes it.
            reads = reads + self._names.mentions(variable, handed_on(), most=0)
        receivers = (r for r in reads if isinstance(r.parent.node, ast.Attribute | ast.Subscript))
        return max(map(_edit_depth, reads), default=0), list(dict.fromkeys(receivers))

    def _added(self, read: Site, route: Route) -> Iterator[Step]:
        """Yield the steps to what `read[key] = ...`, `read.append(...)` and the like put in."""
        outer, call = read.parent, read.parent.parent
        if isinstance(outer.node, ast.Subscript) and outer.node.value is read.node:
            if inner := self._entry(route, self._key(outer.child(outer.node.slice))):
                is_stored = isinstance(outer.node.ctx, ast.Store)
                yield from self._bound(outer, inner) if is_stored else self._added(outer, inner)
        elif isinstance(outer.node, ast.Attribute) and outer.is_callee:
            name, given = outer.node.attr, call.arguments
            if name in ("append", "add", "insert") and given:
                yield from _item(given[-1], route, ANY_KEY)
            elif name in ("extend", "update"):
                yield from (Step(argument, route) for argument in given)
                yield from self._entries(call, call.keywords(), route)
            elif name == "setdefault" and given[1:]:
                yield from self._entries(call, [(self._key(given[0]), given[1])], route)
                if inner := self._entry(route, self._key(given[0])):
                    yield from self._added(call, inner)

    def _parameter(self, parameter: Site, route: Route) -> Iterator[Step]:
        """Yield the steps that need no caller: to its default, or to the field it validates."""
        holder, function = parameter.parent, parameter.parent.parent
        every = holder.node
        positional = [*every.posonlyargs, *every.args][::-1]
        pairs = [*zip(positional, every.defaults[::-1], strict=False)]
        for name, default in (*pairs, *zip(every.kwonlyargs, every.kw_defaults, strict=True)):
            if name is parameter.node and default:
                yield Step(holder.child(default), route)
        for field in validated_fields(self.values, function) if parameter.node.arg != "cls" else ():
            yield Step(Member(str(field), (function.scope,)), route)

    def _find_given(self, parameter: Site, route: Route, only: Invocation | None) -> list[Step]:
        """Return the steps to the arguments that one call, or all, give to a parameter."""
        function, node = parameter.parent.parent, parameter.node
        if getattr(node.annotation, "id", None) in _SCALAR_TYPES and route.needs in (None, "class"):
            return []
        is_first = function.scope.is_class and parameters(function)[0] is node
        if is_first and not has_decorator(function, "staticmethod", "classmethod"):
            return []
        callers = [only] if only else self._graph.callers(function, route.signs)
        steps: list[Step] = [] if callers else [_OPEN]
        for invocation in callers:
            if is_first and has_decorator(function, "classmethod"):
                callee = invocation.callee
                is_dotted = isinstance(callee.node, ast.Attribute)
                steps += [Step(callee.child(callee.node.value), route)] if is_dotted else []
                continue
            for key, value, inner in self._taken(parameter, invocation, route):
                if only or route.needs in ("text", "words") or not self._is_sink(invocation, key):
                    steps.append(Step(value, inner))
        return _short_of_prompts(steps)

    def _taken(
        self, parameter: Site, invocation: Invocation, route: Route
    ) -> Iterator[tuple[Key | None, Site, Route]]:
        """Yield the arguments of a call that land in a parameter."""
        every, node = parameter.parent.node, parameter.node
        positional = [*every.posonlyargs, *every.args]
        positional = positional[self._graph.is_bound(parameter.parent.parent, invocation.callee) :]
        index = positional.index(node) if node in positional else None
        named = {each.arg for each in (*every.args, *every.kwonlyargs)}
        arguments = invocation.arguments()
        is_given = any(key is not None and key in (node.arg, index) for key, _ in arguments)
        for key, value in arguments:
            inner: Route | None = None
            if isinstance(value.node, ast.Starred) and isinstance(key, int):
                if node is every.vararg:
                    inner = route
                elif index is not None and index >= key:
                    inner = route.under(index - key)
            elif node is every.vararg:
                is_extra = isinstance(key, int) and key >= len(positional)
                inner = route.into(key - len(positional)) if is_extra else None  # type: ignore
            elif node is every.kwarg:
                if key is None:
                    inner = route
                elif isinstance(key, str) and key not in named:
                    inner = self._entry(route, key)
            elif key is None:
                inner = None if is_given else route.under(node.arg)
            elif key in (node.arg, index):
                inner = route
            if inner:
                yield key, value, inner

    def _results(self, function: Site, route: Route, call: Invocation | None) -> Iterator[Step]:
        frame = (function, call, route.depth) if call else None
        if isinstance(function.node, ast.Lambda):
            yield Step(function.child(function.node.body), route, frame)
            return
        is_scalar = getattr(function.node.returns, "id", None) in _SCALAR_TYPES
        for word in () if is_scalar and route.needs in (None, "class") else ("return", "yield"):
            for site in function.module.declarations(function, word):
                inner = route.into(ANY_KEY) if isinstance(site.node, ast.Yield) else route
                if inner and isinstance(getattr(site.node, "value", None), ast.AST):
                    yield Step(site.child(site.node.value), inner, frame)

    def _key(self, site: Site) -> Key:
        value = self.values.constant(site)
        return value if isinstance(value, str | int) else COMPUTED

    def _subscript(self, site: Site, route: Route) -> Iterator[Step]:
        name, base = last_name(site.node), site.child(site.node.value)
        root: Root | None = "list" if name in _LIST_TYPES else None
        root = "union" if name in ("Optional", "Union") else root
        is_generic = name == "dict" or (name[:1].isupper() and not name.isupper())
        if isinstance(site.node.slice, ast.Slice):
            yield Step(base, route)
            return
        if route.takes("class") and (root or is_generic or name in _PLAIN_TYPES):
            bare = route.converted("class", "class")
            inner = bare if name in _PLAIN_TYPES else bare.inside(root or "nested")
            yield from (Step(argument, inner) for argument in type_arguments(site))
            if root or name in _PLAIN_TYPES:
                return
            yield Step(base, bare.inside("generic"))
        yield Step(base, route.under(self._key(site.child(site.node.slice))))

    def _dict(self, site: Site, route: Route) -> Iterator[Step]:
        pairs = zip(site.node.keys, map(site.child, site.node.values), strict=True)
        yield from self._entries(
            site, [(k and self._key(site.child(k)), v) for k, v in pairs], route
        )

    def _entries(
        self, site: Site, pairs: Iterable[tuple[Key | None, Site]], route: Route
    ) -> Iterator[Step]:
        """Yield the steps into a dict. One with `properties` is itself a schema."""
        is_schema = route.takes("json") and route.needs != "words" and is_literal_schema(site)
        if is_schema:
            yield Step(site, route.arrived("json"), is_origin=True)
        for key, value in pairs:
            if key is None:
                yield Step(value, route.altered())
            elif key in SUBSCHEMA_KEYS and route.takes("json"):
                yield Step(value, route.inside("nested")._replace(needs=route.needs or "json"))
            elif not route.keys and route.needs != "words" and (is_schema or key in _LABELS):
                continue
            elif inner := self._entry(route, key):
                is_labelled = isinstance(site.node, ast.Dict) and not inner.keys
                yield Step(value, self.labelled(site, key, inner) if is_labelled else inner)

    def _entry(self, route: Route, key: Key) -> Route | None:
        """As `Route.into`, but it notes arguments, and opens a dict of options."""
        is_seeking = bool(route.keys) and isinstance(route.keys[0], frozenset)
        inner = route.into(key)
        if inner is None:
            is_options = is_seeking and matches("options-name", str(key))
            return route._replace(depth=route.depth + 1) if is_options else None
        is_known = key in (*words("wrapper-keys"), *words("tool-schema-keys"), "schema")
        is_known |= key in self._arguments and "_" in str(key)
        if not (
            is_known or route.keys[:1] == (ANY_KEY,) or route.keys[:1] == (key,) != (COMPUTED,)
        ):
            inner = inner._replace(is_vague=True)
        if (is_seeking or not route.keys) and key in self._arguments and not route.needs:
            return inner._replace(path=(*route.path, str(key)))
        return inner

    def labelled(self, wrapper: Site, key: Key, route: Route) -> Route:
        """Note the `name`, `description` and `strict` of a tool or response format dict."""
        is_beside = key in ("schema", *words("tool-schema-keys"))
        if key == "json_schema":  # It holds a schema, or another wrapper with one.
            labels = dict(entries(wrapper))
            is_beside = "name" in labels and "schema" not in dict(entries(labels[key]))
        if route.needs == "words" or not (is_beside or key in ("json_schema", "function")):
            return route
        for key_node, node in zip(wrapper.node.keys, wrapper.node.values, strict=True):
            label = key_node.value if isinstance(key_node, ast.Constant) else None
            if label not in ("name", "description", "strict"):
                continue
            value, place = self.values.constant(wrapper.child(node)), wrapper.child(key_node).place
            if not is_beside:
                if label == "strict" and value is True:
                    route = route._replace(misplaced_strict=route.misplaced_strict or place)
            elif label == "name" and isinstance(value, str):
                route = route if route.name else route._replace(name=value, name_place=place)
            else:
                route = route.noting(label, as_option(value))
                if label == "strict" and isinstance(value, bool):
                    route = route._replace(strict=value, misplaced_strict=None)
        return (
            route.noting("strict", COMPUTED) if is_beside and None in wrapper.node.keys else route
        )

    def _call(self, call: Site, route: Route) -> Iterator[Step]:
        invocation = self._graph.invocation(call)
        callee = self._graph.callee(invocation.callee)
        is_method = last_name(call.node) in SCHEMA_METHODS and not call.node.args
        steps = [] if callee.functions and not is_method else list(self._built_in(call, route))
        yield from steps
        if steps and not callee.functions:
            return
        functions = self._graph.functions(
            invocation.callee, *([] if route.signs is None else [self._graph.reach.files])
        )
        for function in functions:
            if getattr(function.node, "name", None) != "__init__":
                yield from self._results(function, route, invocation)
        for record in callee.records:
            if any("TypedDict" in base for base in self.values.outside_bases(record)):
                yield from self._entries(call, call.keywords(), route)
        if route.needs == "words":
            receiver = [
                s.child(s.node.value) for s in [invocation.callee] if hasattr(s.node, "attr")
            ]
            given = (value for _, value in invocation.arguments())
            yield from (Step(site, route._replace(keys=())) for site in (*given, *receiver))
        elif not (functions or last_name(call.node)[:1].isupper() or self._is_sink(invocation, 0)):
            yield _OPEN

    def _built_in(self, call: Site, route: Route) -> Iterator[Step]:
        """Follow the standard library's calls, and the helpers of Pydantic and of the SDKs."""
        name, given = last_name(call.node), call.arguments
        keywords = call.keywords()
        if name == "cast" or (name in TRANSPARENT and (given or keywords)):
            defaults = (v for k, v in keywords if k in ("default", "default_factory"))
            yield from (Step(s, route) for s in (*given[name == "cast" :][:1], *defaults))
        elif name == "getattr" and isinstance(label := given[1:] and self._key(given[1]), str):
            yield from self._attribute(given[0], label, route) if label != COMPUTED else [_OPEN]
            yield from (Step(default, route) for default in given[2:])
        elif name in ("create_model", "TypedDict") and route.takes("class"):
            yield Step(call, route.arrived("class"), is_origin=True)
            bare = route.arrived("class")._replace(needs="class")
            for key, value in keywords:
                inner = bare if key == "__base__" else bare.inside("nested").under(0)
                yield Step(value, inner.under(ANY_KEY) if key is None else inner)
        elif (
            name in words("wrappers")
            and not isinstance(call.node.func, ast.Subscript)
            and (
                wrapped := [*given[:1], *(v for k, v in keywords if k in words("wrapper-keywords"))]
            )
        ):
            if strict := call.keyword("strict"):
                route = route.noting("strict", as_option(self.values.constant(strict)))
            yield from (Step(site, route.noting("wrapper", name)) for site in wrapped)
        elif is_object_call(call.node) or name.endswith(words("typed-dicts")):
            yield from (Step(argument, route) for argument in given)
            is_plain = is_object_call(call.node)
            yield from self._entries(call, keywords, route if is_plain else route.altered(_ALWAYS))
        elif given and (inner := self._conversion(name, route)):
            yield Step(given[0], inner)
        elif isinstance(call.node.func, ast.Attribute):
            yield from self._method(call, name, route)

    def _conversion(self, name: str, route: Route) -> Route | None:
        if name == "getsource" and route.takes("text"):
            return route.converted("text", "class")
        if (repair := rulebook("calls")["converters"].get(name)) and route.takes("json"):
            strict = route.strict or (True if name in words("strict-converters") else route.strict)
            made = route._replace(repair=route.repair or repair, strict=strict)
            return made.converted("json", None)
        if name in TO_TEXT and route.needs != "class":
            return route if route.keys else route.converted("text", "data")
        return route.converted("json", "text") if name == "loads" and route.takes("json") else None

    def _method(self, call: Site, name: str, route: Route) -> Iterator[Step]:
        receiver, given = call.child(call.node.func).child(call.node.func.value), call.arguments
        is_text = route.needs is not None and route.takes("text")
        if name in SCHEMA_METHODS and route.takes("text" if name == "schema_json" else "json"):
            route = route.altered(_ALWAYS) if call.keyword("schema_generator") else route
            yield Step(
                receiver, route.converted("text" if name == "schema_json" else "json", "class")
            )
        elif name == "copy" or (name in TEXT_METHODS and (is_text or route.keys)):
            yield Step(receiver, route)
        elif name in ("get", "pop", "setdefault") and given:
            yield Step(receiver, route.under(self._key(given[0])))
            yield from (Step(default, route) for default in given[1:2])
        elif name in ("values", "items") and not given and (item := route.into(ANY_KEY)):
            inner = item.into(1) if name == "items" else item
            yield from [Step(receiver, inner.under(COMPUTED))] if inner else ()
        if name in prompts.TEMPLATING and is_text:
            filled = (*given, *(value for _, value in call.keywords()))
            yield from (Step(site, route.converted("text", "data")) for site in filled)


def _item(site: Site, route: Route, key: Key) -> Iterator[Step]:
    if inner := route.into(key):
        yield Step(site, inner)


def _short_of_prompts(steps: list[Step]) -> list[Step]:
    """A text belongs to the first prompt that it is put in, where a search of its own starts."""
    kept = []
    for step in steps:
        needs, place = step.route.needs, step.place
        is_text = needs in ("text", "data") and isinstance(place, Site) and not step.is_origin
        if not (is_text and prompts.prompt_taking(place)):  # type: ignore[arg-type]
            kept.append(step)
        elif needs == "data":
            kept.append(step._replace(route=step.route._replace(needs="json")))
    return kept


def _edit_depth(read: Site) -> int:
    """Measure `schema["key"] = ...`, `schema.pop(...)`, and `adapt(schema)` as a statement."""
    site, depth = read, 0
    while isinstance(site.parent.node, ast.Subscript) and site.parent.node.value is site.node:
        site, depth = site.parent, depth + 1
    if depth and not isinstance(site.node.ctx, ast.Load):
        return depth
    outer = site.parent.node
    if isinstance(outer, ast.Call) and isinstance(site.parent.parent.node, ast.Expr):
        return 0 if last_name(outer) in ("print", "validate", "debug", "info") else depth + 1
    return depth + 1 if isinstance(outer, ast.Attribute) and outer.attr in _MUTATORS else 0
