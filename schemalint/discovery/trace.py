"""The backward analysis: from an argument of an LLM call to the schemas that it may hold.

It is a search over expressions and variables. A `Demand` goes along, and says what is sought at
each of them and what is done to it between there and the call.
"""

import ast
from collections.abc import Container, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from schemalint.discovery.callgraph import RARE_NAME, CallGraph, CallSite, Key
from schemalint.discovery.catalog import matches, rulebook, words
from schemalint.discovery.classes import validated_fields
from schemalint.discovery.json_schemas import (
    SUBSCHEMA_KEYS,
    entries,
    is_literal_schema,
    is_object_call,
)
from schemalint.discovery.members import LISTING_PAIRS, Members, Selection
from schemalint.discovery.module import Site, followed_by, handed_on
from schemalint.discovery.names import External, Variable, parameters
from schemalint.discovery.sinks import (
    SCHEMA_METHODS,
    TEMPLATING,
    TEXT_METHODS,
    TO_TEXT,
    TRANSPARENT,
    Sinks,
    prompt_taking,
)
from schemalint.discovery.syntax import last_name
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
Selector = Key | frozenset[str] | Selection


class Demand(NamedTuple):
    """What is sought in a value, and what happens to it on the way to the call."""

    keys: tuple[Selector, ...] = ()  # They lead to it. After them, any container is opened.
    # It must have this form here. "data" is JSON or text.
    needs: Form | Literal["data"] | None = None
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

    def noting(self, option: str, value: Label) -> "Demand":
        return self._replace(options=tuple({option: value, **dict(self.options)}.items()))

    def under(self, key: Key | Selection) -> "Demand":
        """Return the demand for a container from which the value is taken by a key."""
        if key == ANY_KEY and not (self.keys or self.needs == "class"):
            return self._replace(depth=min(self.depth, max(self.depth - 1, 0)))
        return self._replace(keys=(key, *self.keys), depth=self.depth - 1)

    def into(self, key: Key) -> "Demand | None":
        """Return the demand for the item with a key, or None if that item is not sought."""
        if self.keys:
            wanted = self.keys[0]
            fits = key == wanted or key in _WILD or wanted in _WILD
            if not (key in wanted if isinstance(wanted, frozenset) else fits):
                return None
        elif self.needs == "class":
            return None
        return self._replace(keys=self.keys[1:], depth=self.depth + 1)

    def inside(self, root: Root) -> "Demand":
        return self._replace(root=root) if root == "nested" or not self.root else self

    def altered(self, depth: int = 1) -> "Demand":
        """Note that code may change a JSON Schema that lies fewer than `depth` keys inside."""
        if self.needs in ("class", "text", "data") or depth <= len(self.keys):
            return self
        return self._replace(edited=max(self.edited, min(self.depth + depth, _ALWAYS)))

    def converted(self, form: Form, needs: Any) -> "Demand":
        """Return the demand for the value from which one of this form is made."""
        done = self.arrived(form) if needs == "class" else self._replace(form=self.form or form)
        return done._replace(needs=needs)

    def arrived(self, form: Form) -> "Demand":
        """Settle the demand, now that the form of the value is known."""
        if self.needs == "class":
            return self
        demand = self._replace(form=self.form or form, edited=0)
        if demand.form == "class":
            kept = tuple(each for each in self.options if each[0] != "description")
            return Demand(
                form="class", depth=self.depth, path=self.path, root=self.root, options=kept
            )
        is_altered = form == "json" and self.edited > max(self.depth, 0)
        return demand._replace(repair=self.repair or ("framework" if is_altered else None))

    @property
    def signs(self) -> tuple[str, ...] | None:
        """These limit the search among a function's callers, as in `CallGraph.callers`.

        A dict of options has the texts that mark one. Any other entry of a dict, and any text,
        seldom holds a schema: that search is a guess, and has `()`. All else has None.
        """
        if self.keys and isinstance(self.keys[0], frozenset):
            return ("**", *sorted(self.keys[0].difference(words("mixed-keywords"))))
        named = [key for key in self.keys if not isinstance(key, int)]
        is_entry = len(self.keys) > 2 or named not in ([], [ANY_KEY])
        return () if is_entry or self.is_vague or self.needs not in (None, "class") else None

    def takes(self, form: Form) -> bool:
        wanted = (None, form, "data" if form != "class" else form)
        return not self.keys and self.needs in wanted


class Member(NamedTuple):
    """An attribute of some classes, or of an object whose class is unknown."""

    name: str
    owners: tuple[Site, ...]


class Edge(NamedTuple):
    """The search goes on at `place`. `frame` is the call whose function it thereby enters."""

    place: Site | Variable | Member
    demand: Demand
    frame: tuple[Site, CallSite, int] | None = None
    is_origin: bool = False
    sink: CallSite | None = None  # The search ends at this known call, where another one starts.


class Origins(NamedTuple):
    found: list[tuple[Site, Demand]]  # Each is a class, a function, a dict, a call or a string.
    is_open: bool  # A value comes from where source can't show it.


_OPEN = Edge(Member("", ()), Demand())  # This edge stands for a value of unknown origin.


class Tracer:
    def __init__(self, values: Values, graph: CallGraph, sinks: Sinks) -> None:
        self.values = values
        self._names = values.names
        self._graph = graph
        self._sinks = sinks
        self._members = Members(values, graph)
        self.met: list[CallSite] = []  # Searches have ended at these known calls.
        self._steps = values.names.project.memo(self._find_steps)
        self._given = values.names.project.memo(self._find_given)
        self._changes = values.names.project.memo(self._find_changes)

    def probe(self, value: Site, is_local: bool) -> Origins:
        """Search briefly, to learn whether a value is worth a closer look.

        A search that `is_local` ends at parameters and attributes.
        """
        demand = Demand(is_vague=self._graph.is_large)
        return self.origins([value], demand, 0 if is_local else self._graph.reach.barren // 8)

    def origins(
        self,
        starts: Iterable[Site],
        demand: Demand,
        patience: int | None = None,
        near: Container[Site] = (),
    ) -> Origins:
        """Search breadth first. `patience` stands in for `Reach.barren`.

        A dict of options is sought only in the scopes that are `near` it.

        Each state has the calls whose functions were entered, so that a parameter is followed
        back only to that call. It also counts the functions that a guess has crossed.
        """
        reach, is_open, guesses, barren = self._graph.reach, False, 0, 0
        patience = reach.barren if patience is None else patience
        found: dict[Any, None] = {}
        seen: set[object] = set()
        queue: list[tuple[Any, Demand, tuple[Any, ...], int]] = [(s, demand, (), 0) for s in starts]
        for place, demand, frames, hops in queue:
            if (state := (place, demand, frames)) in seen or len(seen) > MAX_STEPS:
                continue
            seen.add(state)
            signs, node = demand.signs, getattr(place, "node", None)
            if (
                signs
                and node
                and (place.parent.parent if type(node) is ast.arg else place.scope) not in near
            ):
                continue
            is_guess, is_member, is_parameter = (
                signs == (),
                type(place) is Member,
                type(node) is ast.arg,
            )
            guesses += is_guess and hops > 0
            barren += is_member or is_parameter
            is_far = is_guess and (guesses > reach.steps or hops + is_member > reach.hops)
            # What an unheard-of key of a tool holds, such as an id, is no missing schema.
            may_miss = bool(demand.keys) or not (demand.is_vague and demand.depth > 0)
            if is_far or ((is_member or is_parameter) and barren > patience):
                is_open |= may_miss
                continue
            steps = self._steps(place, demand)
            if is_parameter and frames and frames[-1][0] is place.parent.parent:
                frames, (_, invocation, depth) = frames[:-1], frames[-1]
                # A function that takes a bare JSON Schema and returns one has likely adapted it.
                inner = demand.altered() if demand.depth == depth else demand
                steps, hops = steps + self._given(place, inner, invocation), hops - is_guess
            elif is_parameter:
                frames, hops = (), hops + (is_guess and node is not place.parent.node.kwarg)
                is_far = is_guess and hops > reach.hops
                steps = steps + ([_OPEN] if is_far else self._given(place, demand, None))
            elif is_member:
                frames, hops = (), hops + is_guess
            for step in steps:
                if step is _OPEN:
                    is_open |= may_miss
                elif step.sink:
                    self.met.append(step.sink)
                elif step.is_origin:
                    found[step.place, step.demand] = None
                    barren = barren if type(node) is ast.Constant else 0
                elif step.frame:
                    deeper = (*frames[1 - _MAX_FRAMES :], step.frame)
                    queue.append((step.place, step.demand, deeper, hops + is_guess))
                else:
                    queue.append((step.place, step.demand, frames, hops))
        return Origins(list(found), is_open)

    def _find_steps(self, place: Site | Variable | Member, demand: Demand) -> list[Edge]:
        if len(demand.keys) > _MAX_KEYS or abs(demand.depth) > _MAX_DEPTH:
            return []
        try:
            if isinstance(place, Site):
                steps = list(self._expression(place, demand))
            elif isinstance(place, Variable):
                steps = list(self._variable(place, demand))
            else:
                steps = list(self._member(place, demand))
        except RecursionError:  # An expression is nested hundreds deep.
            return []
        return _short_of_prompts(steps)

    def _expression(self, site: Site, demand: Demand) -> Iterator[Edge]:
        if demand.keys and isinstance(demand.keys[0], Selection):
            if holders := self._members.holders(site):
                yield from self._chosen(holders, demand.keys[0], demand)
                return
            if last_name(site.node) in ("type", "__class__"):
                inner = site.arguments or [site.child(getattr(site.node, "value", site.node))]
                yield from (Edge(each, demand) for each in inner[:1] if each.node is not site.node)
                return
        match site.node:
            case ast.Name() | ast.Attribute():
                yield from self._name(site, demand)
            case ast.Call():
                yield from self._call(site, demand)
            case ast.Subscript():
                yield from self._subscript(site, demand)
            case ast.Dict():
                yield from self._dict(site, demand)
            case ast.arg():
                yield from self._parameter(site, demand)
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                if demand.takes("class"):
                    yield Edge(site, demand.arrived("class"), is_origin=True)
            case ast.Constant(str()) if demand.takes("text") or demand.takes("class"):
                yield Edge(site, demand.arrived("class"), is_origin=True)
            case ast.JoinedStr(parts) if demand.needs and demand.takes("text"):
                yield from (Edge(site.child(part), demand) for part in parts)
            case ast.FormattedValue(value):
                yield Edge(site.child(value), demand.converted("text", "data"))
            case ast.BinOp(left, operator, right):
                if isinstance(operator, ast.Mod) and demand.needs and demand.takes("text"):
                    demand = demand.converted("text", "data")
                elif isinstance(operator, ast.BitOr) and not demand.keys:
                    is_dict = ast.Dict in (type(left), type(right))
                    demand = demand.altered() if is_dict else demand.inside("union")
                elif not isinstance(operator, ast.Add | ast.BitOr):
                    return
                yield from (Edge(site.child(node), demand) for node in (left, right))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                for position, item in enumerate(map(site.child, items)):
                    if isinstance(item.node, ast.Starred):
                        yield Edge(item.child(item.node.value), demand)
                    elif not (
                        demand.keys
                        and isinstance(demand.keys[0], str)
                        and demand.keys[0] not in _WILD
                    ):
                        is_placed = isinstance(site.node, ast.Tuple)
                        yield from _item(item, demand, position if is_placed else ANY_KEY)
            case ast.ListComp(item) | ast.SetComp(item) | ast.GeneratorExp(item):
                yield from _item(site.child(item), demand, ANY_KEY)
            case ast.DictComp(ast.Name(), ast.Name(), [ast.comprehension(iter=source), *_]) if (
                last_name(source) == "items" and isinstance(source, ast.Call)
            ):  # A filtered copy keeps the keys.
                method = site.child(site.node.generators[0]).child(source).child(source.func)
                yield Edge(method.child(method.node.value), demand)
            case ast.DictComp(_, item):
                yield from _item(site.child(item), demand, ANY_KEY)
            case ast.IfExp(_, first, second):
                yield from (Edge(site.child(node), demand) for node in (first, second))
            case ast.BoolOp(_, options):
                yield from (Edge(site.child(node), demand) for node in options)
            case ast.Await(value) | ast.NamedExpr(_, value) | ast.Starred(value):
                yield Edge(site.child(value), demand)
            case ast.Lambda(_, body) if getattr(site.parent.node, "arg", "") == "default_factory":
                yield Edge(site.child(body), demand)

    def _chosen(self, holders: list[Site], selection: Selection, demand: Demand) -> Iterator[Edge]:
        inner = demand._replace(keys=demand.keys[1:], depth=demand.depth + 1)
        for holder in holders:
            yield from (Edge(member, inner) for member in self._members.chosen(holder, selection))

    def _listed(self, lister: Site, holders: list[Site], demand: Demand) -> Iterator[Edge]:
        """Yield the steps into a dict of an object's members, or into a list of its items."""
        is_dict = last_name(lister.node) not in LISTING_PAIRS or demand.keys[:1] == (COMPUTED,)
        inner = demand.into(ANY_KEY)
        if not (inner := inner if is_dict else inner and inner.into(1)):
            return
        selection = self._members.listed_by(lister)
        if is_dict and demand.keys and demand.keys[0] not in _WILD:
            selection = selection._replace(names=frozenset([str(demand.keys[0])]))
        yield from (Edge(holder, inner.under(selection)) for holder in holders)
        if not holders:  # It is `globals()`.
            yield from self._chosen([lister.module.top], selection, inner.under(selection))

    def _name(self, site: Site, demand: Demand) -> Iterator[Edge]:
        referents = self._names.referents(site)
        for each in referents:
            if isinstance(each, Variable):
                yield Edge(each, demand)
            elif isinstance(each, External) and "." in each.dotted:
                yield from () if matches("nothing", each.dotted) else [_OPEN]
        if referents or not isinstance(site.node, ast.Attribute):
            return
        name, owner = site.node.attr, site.child(site.node.value)
        if name in words("schema-attributes") and demand.takes("json"):
            yield Edge(owner, demand.altered(_ALWAYS).converted("json", "class"))
        if name == "__dict__" and demand.needs in (None, "class"):
            yield from self._listed(site, [owner], demand)
        yield from self._attribute(owner, name, demand)

    def _attribute(self, owner: Site, name: str, demand: Demand) -> Iterator[Edge]:
        values = self.values.of(owner)
        classes = (each.of if isinstance(each, Instance) else each for each in values)
        sites = [each for each in classes if isinstance(each, Site)]
        owners = tuple(each for each in sites if each.is_class)
        yield Edge(Member(name, owners), demand) if sites else _OPEN

    def _variable(self, variable: Variable, demand: Demand) -> Iterator[Edge]:
        if (
            variable.scope is variable.scope.module.top
        ):  # A table of this kind holds no user's data.
            keys = tuple(ANY_KEY if key == COMPUTED else key for key in demand.keys)
            demand = demand._replace(keys=keys, is_vague=False)
        edited, additions = self._changes(variable)
        demand = demand.altered(edited) if edited else demand
        for binding in self._names.bindings(variable):
            yield from self._bound(binding, demand)
        for addition in additions:
            yield from self._added(addition, demand)
        module = variable.scope.module
        if variable.scope is module.top:
            for statement in module.sites("global", None, followed_by(r"\w", (variable.name,))):
                if variable.name in getattr(statement.node, "names", ()):
                    yield Edge(Variable(statement.scope, variable.name), demand)

    def _member(self, member: Member, demand: Demand) -> Iterator[Edge]:
        stores = self._graph.stores(
            *member, RARE_NAME if demand.signs is None else self._graph.reach.files
        )
        for store in stores:
            if isinstance(store.node, ast.keyword):
                yield Edge(store.child(store.node.value), demand)
            elif has_decorator(store, "property", "cached_property"):
                yield from self._results(store, demand, None)
            else:
                yield from self._bound(store, demand)
            if isinstance(store.node, ast.Name) and isinstance(store.parent.node, ast.AnnAssign):
                yield from self._field(store, demand)
        classes = dict.fromkeys(up for store in stores for up in store.ancestors() if up.is_class)
        for owner in classes:
            for read in owner.module.sites(member.name, owner, _IS_OPENED):
                yield from self._added(read, demand) if isinstance(read.node, ast.Attribute) else ()
        yield from () if stores else [_OPEN]

    def _field(self, field: Site, demand: Demand) -> Iterator[Edge]:
        """A record's field also gets arguments by position, and the results of its validators."""
        owner = field.scope
        if has_decorator(owner, "dataclass") or "NamedTuple" in map(last_name, owner.node.bases):
            declared = [s for s in owner.body if isinstance(s.node, ast.AnnAssign)]
            for invocation in self._graph.constructions(owner) if field.parent in declared else ():
                given = invocation.call.arguments[declared.index(field.parent) :][:1]
                yield from (Edge(argument, demand) for argument in given)
        for word in ("field_validator", "validator"):
            for site in owner.module.sites(word, owner):
                if field.node.id in validated_fields(self.values, site.parent.parent):
                    yield from self._results(site.parent.parent, demand, None)

    def _bound(self, binding: Site, demand: Demand) -> Iterator[Edge]:
        """Yield the steps to what a definition, a parameter or a target is given."""
        outer = binding.parent
        if binding.is_class or binding.is_function or isinstance(binding.node, ast.arg):
            yield Edge(binding, demand)
        elif isinstance(outer.node, ast.Tuple | ast.List):
            yield from self._bound(outer, demand.under(outer.node.elts.index(binding.node)))
        elif isinstance(outer.node, ast.For | ast.AsyncFor | ast.comprehension):
            yield Edge(outer.child(outer.node.iter), demand.under(ANY_KEY))
        elif isinstance(outer.node, ast.AugAssign):
            yield Edge(outer.child(outer.node.value), demand)
        elif value := assigned_value(binding):
            yield Edge(value, demand)

    def _find_changes(self, variable: Variable) -> tuple[int, list[Site]]:
        """Return how deep a variable is changed in place, and the reads that may add to it."""
        is_global = variable.scope is variable.scope.module.top
        reads = self._names.mentions(variable, _IS_OPENED if is_global else None, RARE_NAME)
        if is_global:  # It may be given to a function that changes it.
            reads = reads + self._names.mentions(variable, handed_on(), most=0)
        receivers = (r for r in reads if isinstance(r.parent.node, ast.Attribute | ast.Subscript))
        return max(map(_edit_depth, reads), default=0), list(dict.fromkeys(receivers))

    def _added(self, read: Site, demand: Demand) -> Iterator[Edge]:
        """Yield the steps to what `read[key] = ...`, `read.append(...)` and the like put in."""
        outer, call = read.parent, read.parent.parent
        if isinstance(outer.node, ast.Subscript) and outer.node.value is read.node:
            if inner := self._entry(demand, self._key(outer.child(outer.node.slice))):
                is_stored = isinstance(outer.node.ctx, ast.Store)
                yield from self._bound(outer, inner) if is_stored else self._added(outer, inner)
        elif isinstance(outer.node, ast.Attribute) and outer.is_callee:
            name, given = outer.node.attr, call.arguments
            if name in ("append", "add", "insert") and given:
                yield from _item(given[-1], demand, ANY_KEY)
            elif name in ("extend", "update"):
                yield from (Edge(argument, demand) for argument in given)
                yield from self._entries(call, call.keywords(), demand)
            elif name == "setdefault" and given[1:]:
                yield from self._entries(call, [(self._key(given[0]), given[1])], demand)
                if inner := self._entry(demand, self._key(given[0])):
                    yield from self._added(call, inner)

    def _parameter(self, parameter: Site, demand: Demand) -> Iterator[Edge]:
        """Yield the steps that need no caller: to its default, or to the field it validates."""
        holder, function = parameter.parent, parameter.parent.parent
        every = holder.node
        positional = [*every.posonlyargs, *every.args][::-1]
        pairs = [*zip(positional, every.defaults[::-1], strict=False)]
        for name, default in (*pairs, *zip(every.kwonlyargs, every.kw_defaults, strict=True)):
            if name is parameter.node and default:
                yield Edge(holder.child(default), demand)
        for field in validated_fields(self.values, function) if parameter.node.arg != "cls" else ():
            yield Edge(Member(str(field), (function.scope,)), demand)

    def _find_given(self, parameter: Site, demand: Demand, only: CallSite | None) -> list[Edge]:
        """Return the steps to the arguments that one call, or all, give to a parameter."""
        function, node = parameter.parent.parent, parameter.node
        if getattr(node.annotation, "id", None) in _SCALAR_TYPES and demand.needs in (
            None,
            "class",
        ):
            return []
        is_first = function.scope.is_class and parameters(function)[0] is node
        if is_first and getattr(function.node, "name", "") == "__init_subclass__":
            return [Edge(heir, demand) for heir in self._graph.subclasses(function.scope)]
        if is_first and not has_decorator(function, "staticmethod", "classmethod"):
            return []
        if not only and self._sinks.takes(function, node.arg):
            return []  # Each call of it is a sink.
        callers = [only] if only else self._graph.callers(function, demand.signs)
        steps: list[Edge] = [] if callers else [_OPEN]
        for invocation in callers:
            if is_first and has_decorator(function, "classmethod"):
                callee = invocation.callee
                is_dotted = isinstance(callee.node, ast.Attribute)
                steps += [Edge(callee.child(callee.node.value), demand)] if is_dotted else []
                continue
            for key, value, inner in self._taken(parameter, invocation, demand):
                is_free = only or demand.needs == "text"
                if is_free or not self._sinks.is_sink(invocation, key):
                    steps.append(Edge(value, inner))
                else:
                    steps.append(_OPEN._replace(sink=invocation))
        return _short_of_prompts(steps)

    def _taken(
        self, parameter: Site, invocation: CallSite, demand: Demand
    ) -> Iterator[tuple[Key | None, Site, Demand]]:
        """Yield the arguments of a call that land in a parameter."""
        every, node = parameter.parent.node, parameter.node
        positional = [*every.posonlyargs, *every.args]
        positional = positional[self._graph.is_bound(parameter.parent.parent, invocation.callee) :]
        index = positional.index(node) if node in positional else None
        named = {each.arg for each in (*every.args, *every.kwonlyargs)}
        arguments = invocation.arguments()
        is_given = any(key is not None and key in (node.arg, index) for key, _ in arguments)
        for key, value in arguments:
            inner: Demand | None = None
            if isinstance(value.node, ast.Starred) and isinstance(key, int):
                if node is every.vararg:
                    inner = demand
                elif index is not None and index >= key:
                    inner = demand.under(index - key)
            elif node is every.vararg:
                is_extra = isinstance(key, int) and key >= len(positional)
                inner = demand.into(key - len(positional)) if is_extra else None  # type: ignore
            elif node is every.kwarg:
                if key is None:
                    inner = demand
                elif isinstance(key, str) and key not in named:
                    inner = self._entry(demand, key)
            elif key is None:
                inner = None if is_given else demand.under(node.arg)
            elif key in (node.arg, index):
                inner = demand
            if inner:
                yield key, value, inner

    def _results(self, function: Site, demand: Demand, call: CallSite | None) -> Iterator[Edge]:
        frame = (function, call, demand.depth) if call else None
        if isinstance(function.node, ast.Lambda):
            yield Edge(function.child(function.node.body), demand, frame)
            return
        is_scalar = getattr(function.node.returns, "id", None) in _SCALAR_TYPES
        for word in () if is_scalar and demand.needs in (None, "class") else ("return", "yield"):
            for site in function.module.declarations(function, word):
                inner = demand.into(ANY_KEY) if isinstance(site.node, ast.Yield) else demand
                if inner and isinstance(getattr(site.node, "value", None), ast.AST):
                    yield Edge(site.child(site.node.value), inner, frame)

    def _key(self, site: Site) -> Key:
        value = self.values.constant(site)
        return value if isinstance(value, str | int) else COMPUTED

    def _subscript(self, site: Site, demand: Demand) -> Iterator[Edge]:
        name, base = last_name(site.node), site.child(site.node.value)
        root: Root | None = "list" if name in _LIST_TYPES else None
        root = "union" if name in ("Optional", "Union") else root
        is_generic = name == "dict" or (name[:1].isupper() and not name.isupper())
        if isinstance(site.node.slice, ast.Slice):
            yield Edge(base, demand)
            return
        if demand.takes("class") and (root or is_generic or name in _PLAIN_TYPES):
            bare = demand.converted("class", "class")
            inner = bare if name in _PLAIN_TYPES else bare.inside(root or "nested")
            yield from (Edge(argument, inner) for argument in type_arguments(site))
            if root or name in _PLAIN_TYPES:
                return
            yield Edge(base, bare.inside("generic"))
        yield Edge(base, demand.under(self._key(site.child(site.node.slice))))

    def _dict(self, site: Site, demand: Demand) -> Iterator[Edge]:
        pairs = zip(site.node.keys, map(site.child, site.node.values), strict=True)
        yield from self._entries(
            site, [(k and self._key(site.child(k)), v) for k, v in pairs], demand
        )

    def _entries(
        self, site: Site, pairs: Iterable[tuple[Key | None, Site]], demand: Demand
    ) -> Iterator[Edge]:
        """Yield the steps into a dict. One with `properties` is itself a schema."""
        is_schema = demand.takes("json") and is_literal_schema(site)
        if is_schema:
            yield Edge(site, demand.arrived("json"), is_origin=True)
        for key, value in pairs:
            if key is None:
                yield Edge(value, demand.altered())
            elif key in SUBSCHEMA_KEYS and demand.takes("json"):
                yield Edge(value, demand.inside("nested")._replace(needs=demand.needs or "json"))
            elif not demand.keys and (is_schema or key in _LABELS):
                continue
            elif inner := self._entry(demand, key):
                is_labelled = isinstance(site.node, ast.Dict) and not inner.keys
                yield Edge(value, self.labelled(site, key, inner) if is_labelled else inner)

    def _entry(self, demand: Demand, key: Key) -> Demand | None:
        """As `Demand.into`, but it notes arguments, and opens a dict of options."""
        is_seeking = bool(demand.keys) and isinstance(demand.keys[0], frozenset)
        inner = demand.into(key)
        if inner is None:
            is_options = is_seeking and matches("options-name", str(key))
            return demand._replace(depth=demand.depth + 1) if is_options else None
        is_known = key in (*words("wrapper-keys"), *words("tool-schema-keys"), "schema")
        is_known |= key in self._sinks.arguments and "_" in str(key)
        if not (
            is_known or demand.keys[:1] == (ANY_KEY,) or demand.keys[:1] == (key,) != (COMPUTED,)
        ):
            inner = inner._replace(is_vague=True)
        if (is_seeking or not demand.keys) and key in self._sinks.arguments and not demand.needs:
            return inner._replace(path=(*demand.path, str(key)))
        return inner

    def labelled(self, wrapper: Site, key: Key, demand: Demand) -> Demand:
        """Note the `name`, `description` and `strict` of a tool or response format dict."""
        is_beside = key in ("schema", *words("tool-schema-keys"))
        if key == "json_schema":  # It holds a schema, or another wrapper with one.
            labels = dict(entries(wrapper))
            is_beside = "name" in labels and "schema" not in dict(entries(labels[key]))
        if not (is_beside or key in ("json_schema", "function")):
            return demand
        for key_node, node in zip(wrapper.node.keys, wrapper.node.values, strict=True):
            label = key_node.value if isinstance(key_node, ast.Constant) else None
            if label not in ("name", "description", "strict"):
                continue
            value, place = self.values.constant(wrapper.child(node)), wrapper.child(key_node).place
            if not is_beside:
                if label == "strict" and value is True:
                    demand = demand._replace(misplaced_strict=demand.misplaced_strict or place)
            elif label == "name" and isinstance(value, str):
                demand = demand if demand.name else demand._replace(name=value, name_place=place)
            else:
                demand = demand.noting(label, as_option(value))
                if label == "strict" and isinstance(value, bool):
                    demand = demand._replace(strict=value, misplaced_strict=None)
        return (
            demand.noting("strict", COMPUTED) if is_beside and None in wrapper.node.keys else demand
        )

    def _call(self, call: Site, demand: Demand) -> Iterator[Edge]:
        invocation = self._graph.invocation(call)
        callee = self._graph.callee(invocation.callee)
        is_method = last_name(call.node) in SCHEMA_METHODS and not call.node.args
        steps = [] if callee.functions and not is_method else list(self._built_in(call, demand))
        yield from steps
        if steps and not callee.functions:
            return
        functions = self._graph.functions(
            invocation.callee, *([] if demand.signs is None else [self._graph.reach.files])
        )
        for function in functions:
            if getattr(function.node, "name", None) != "__init__":
                yield from self._results(function, demand, invocation)
        for record in callee.records:
            if any("TypedDict" in base for base in self.values.outside_bases(record)):
                yield from self._entries(call, call.keywords(), demand)
        if not (functions or last_name(call.node)[:1].isupper()):
            yield _OPEN._replace(sink=invocation) if self._sinks.is_sink(invocation, 0) else _OPEN

    def _built_in(self, call: Site, demand: Demand) -> Iterator[Edge]:
        """Follow the standard library's calls, and the helpers of Pydantic and of the SDKs."""
        name, given = last_name(call.node), call.arguments
        keywords = call.keywords()
        if name == "cast" or (name in TRANSPARENT and (given or keywords)):
            defaults = (v for k, v in keywords if k in ("default", "default_factory"))
            yield from (Edge(s, demand) for s in (*given[name == "cast" :][:1], *defaults))
        elif name in ("zip", "enumerate") and isinstance(call.node.func, ast.Name):
            for position, source in enumerate(given[: None if name == "zip" else 1], name != "zip"):
                item = (row := demand.into(ANY_KEY)) and row.into(position)
                yield from [Edge(source, item.under(ANY_KEY))] if item else ()
        elif name == "getattr" and isinstance(label := given[1:] and self._key(given[1]), str):
            if label != COMPUTED:
                yield from self._attribute(given[0], label, demand)
            elif selection := self._members.got_by(call, given[1]):
                yield Edge(given[0], demand.under(selection))
            else:
                yield _OPEN
            yield from (Edge(default, demand) for default in given[2:])
        elif name in (*LISTING_PAIRS, "vars", "globals") and demand.needs in (None, "class"):
            yield from self._listed(call, given[:1], demand) if given or name != "vars" else ()
        elif name in ("create_model", "TypedDict") and demand.takes("class"):
            yield Edge(call, demand.arrived("class"), is_origin=True)
            bare = demand.arrived("class")._replace(needs="class")
            for key, value in keywords:
                inner = bare if key == "__base__" else bare.inside("nested").under(0)
                yield Edge(value, inner.under(ANY_KEY) if key is None else inner)
        elif (
            name in words("wrappers")
            and not isinstance(call.node.func, ast.Subscript)
            and (
                wrapped := [*given[:1], *(v for k, v in keywords if k in words("wrapper-keywords"))]
            )
        ):
            if strict := call.keyword("strict"):
                demand = demand.noting("strict", as_option(self.values.constant(strict)))
            yield from (Edge(site, demand.noting("wrapper", name)) for site in wrapped)
        elif is_object_call(call.node) or name.endswith(words("typed-dicts")):
            yield from (Edge(argument, demand) for argument in given)
            is_plain = is_object_call(call.node)
            yield from self._entries(
                call, keywords, demand if is_plain else demand.altered(_ALWAYS)
            )
        elif given and (before := self._conversion(name, demand)):
            yield Edge(given[0], before)
        elif isinstance(call.node.func, ast.Attribute):
            yield from self._method(call, name, demand)

    def _conversion(self, name: str, demand: Demand) -> Demand | None:
        if name == "getsource" and demand.takes("text"):
            return demand.converted("text", "class")
        if (repair := rulebook("calls")["converters"].get(name)) and demand.takes("json"):
            strict = demand.strict or (
                True if name in words("strict-converters") else demand.strict
            )
            made = demand._replace(repair=demand.repair or repair, strict=strict)
            return made.converted("json", None)
        if name in TO_TEXT and demand.needs != "class":
            return demand if demand.keys else demand.converted("text", "data")
        return (
            demand.converted("json", "text") if name == "loads" and demand.takes("json") else None
        )

    def _method(self, call: Site, name: str, demand: Demand) -> Iterator[Edge]:
        receiver, given = call.child(call.node.func).child(call.node.func.value), call.arguments
        is_text = demand.needs is not None and demand.takes("text")
        if name in SCHEMA_METHODS and demand.takes("text" if name == "schema_json" else "json"):
            demand = demand.altered(_ALWAYS) if call.keyword("schema_generator") else demand
            yield Edge(
                receiver, demand.converted("text" if name == "schema_json" else "json", "class")
            )
        elif name == "copy" or (name in TEXT_METHODS and (is_text or demand.keys)):
            yield Edge(receiver, demand)
        elif name in ("get", "pop", "setdefault") and given:
            yield Edge(receiver, demand.under(self._key(given[0])))
            yield from (Edge(default, demand) for default in given[1:2])
        elif name == "__subclasses__" and (item := demand.into(ANY_KEY)):
            bases = self._graph.owners(call.child(call.node.func))
            yield from (Edge(heir, item) for base in bases for heir in self._graph.subclasses(base))
        elif name in ("values", "items") and not given and (item := demand.into(ANY_KEY)):
            inner = item.into(1) if name == "items" else item
            yield from [Edge(receiver, inner.under(COMPUTED))] if inner else ()
        if name in TEMPLATING and is_text:
            filled = (*given, *(value for _, value in call.keywords()))
            yield from (Edge(site, demand.converted("text", "data")) for site in filled)


def _item(site: Site, demand: Demand, key: Key) -> Iterator[Edge]:
    if inner := demand.into(key):
        yield Edge(site, inner)


def _short_of_prompts(steps: list[Edge]) -> list[Edge]:
    """A text belongs to the first prompt that it is put in, where a search of its own starts."""
    kept = []
    for step in steps:
        needs, place = step.demand.needs, step.place
        is_text = needs in ("text", "data") and isinstance(place, Site) and not step.is_origin
        if not (is_text and prompt_taking(place)):  # type: ignore[arg-type]
            kept.append(step)
        elif needs == "data":
            kept.append(step._replace(demand=step.demand._replace(needs="json")))
    return kept


def _edit_depth(read: Site) -> int:
    """Measure `schema["key"] = ...`, `schema.pop(...)`, `adapt(schema)` and `x = adapt(x)`."""
    site, depth = read, 0
    while isinstance(site.parent.node, ast.Subscript) and site.parent.node.value is site.node:
        site, depth = site.parent, depth + 1
    if depth and not isinstance(site.node.ctx, ast.Load):
        return depth
    outer, statement = site.parent.node, site.parent.parent.node
    targets = map(last_name, getattr(statement, "targets", ()))
    if isinstance(outer, ast.Call | ast.Dict) and not depth and last_name(read.node) in targets:
        return 1
    if isinstance(outer, ast.Call) and isinstance(statement, ast.Expr):
        return 0 if last_name(outer) in ("print", "validate", "debug", "info") else depth + 1
    return depth + 1 if isinstance(outer, ast.Attribute) and outer.attr in _MUTATORS else 0
