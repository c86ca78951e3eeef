"""Rules on what the provider of a call refuses, spoils or ignores, and on its limits."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache

from schemalint.edits import Edit, MakeRequired, Rename
from schemalint.rules import roles
from schemalint.rules.constructs import CONSTRUCTS, Occurrence
from schemalint.rules.context import Context, Hit
from schemalint.rules.graph import Graph
from schemalint.rules.profiles import Route, asks_for_thinking, reasoning_refusal, routes
from schemalint.schema.model import Call, Field, Place, Schema

# Says what a route does with a construct, in words that follow its noun; None if nothing of note.
Outcome = Callable[[Route, str], str | None]
LARGE_ENUM = 250  # values

_NOUNS = {
    "properties": "properties",
    "depth": "levels of nesting",
    "enum-values": "enum values",
    "characters": "characters of names and labels",
    "large-enum-characters": f"characters in one enum of over {LARGE_ENUM} values",
    "description": "characters of description",
    "optional": "optional properties",
    "unions": "union or nullable properties",
    "list-caps": "items in the caps of its lists",
    "tools": "tools",
}
# The documents count these through `$ref`, which links classes. The APIs were seen not to.
_INLINE_ONLY = ("depth", "optional", "unions")


def refused_by(rule: str) -> Callable[[Schema, Context], Iterator[Hit]]:
    """The check for one family of constructs that a provider rejects or spoils."""

    def fails(route: Route, construct: str) -> str | None:
        if construct in route.rejects:
            return f", which {route.name} rejects"
        return (how := route.breaks.get(construct)) and f", and {route.name} {how}"

    def harms(route: Route, construct: str) -> str | None:
        return (how := route.warns.get(construct)) and f", and {route.name} {how}"

    def check(schema: Schema, context: Context) -> Iterator[Hit]:
        failed = set()
        for hit in _report(schema, context, fails, rule):
            failed.add(hit.field and hit.field.name)
            yield hit
        for hit in _report(schema, context, harms, rule):
            if (hit.field and hit.field.name) not in failed:
                yield replace(hit, severity="warning")

    return check


def unenforced_constraint(schema: Schema, context: Context) -> Iterator[Hit]:
    def effect(route: Route, construct: str) -> str | None:
        return f", which {route.name} does not enforce" if construct in route.ignores else None

    return _report(schema, context, effect)


def doubtful_construct(schema: Schema, context: Context) -> Iterator[Hit]:
    def effect(route: Route, construct: str) -> str | None:
        return (doubt := route.doubts.get(construct)) and f"; {route.name} {doubt}"

    return _report(schema, context, effect)


def _report(schema: Schema, context: Context, effect: Outcome, rule: str = "") -> Iterator[Hit]:
    """One hit for each field at fault, however many calls and constructs are involved."""
    if not context.routes or schema.custom_json_schema:
        return
    own = [use for use in context.uses if rule in ("", CONSTRUCTS[use.construct].rule)]
    seen, reported = set(), set()
    for call, route in context.routes:
        way = route, call.nested, call.list_root, call.union_root, call.generic_root
        if way in seen:
            continue
        seen.add(way)
        of_call = (
            u for u in _call_uses(schema, call) if rule in ("", CONSTRUCTS[u.construct].rule)
        )
        for use in (*own, *of_call):
            outcome = effect(route, use.construct)
            if not outcome or use.at == ("root" if call.nested else "nested"):
                continue
            if use.construct in route.mended or use.detail in route.allows.get(use.construct, ()):
                continue
            subject = use.field.wire_name if use.field else schema.name
            if (subject, use.place) not in reported:
                reported.add((subject, use.place))
                construct = CONSTRUCTS[use.construct]
                noun = construct.noun.replace("{}", use.detail)
                message = (
                    f"`{subject}` {'has' if noun.startswith('no ') else 'uses'} {noun}{outcome}"
                )
                edits = _edits(use, schema)
                yield Hit(message, construct.remedy, use.field, use.place, edits, call)


def _edits(use: Occurrence, schema: Schema) -> tuple[Edit, ...]:
    if use.field is not None and use.construct in ("optional", "default", "null-default"):
        return (MakeRequired(schema.name, use.field.name),)
    return ()


def _call_uses(schema: Schema, call: Call) -> Iterator[Occurrence]:
    """The constructs that come of how the schema is passed."""
    if call.nested:
        return
    yield Occurrence("response-format")
    if schema.docstring is None:
        yield Occurrence("undescribed")
    kind = schema.root.kind if schema.root else "schema"
    place = _keyword_place(schema, "type", "anyOf", "oneOf", "enum")
    if call.list_root or kind in ("list", "set", "tuple"):
        yield Occurrence("list-root", place=place)
    elif call.union_root or kind == "union":
        yield Occurrence("union-root", place=place)
    elif kind in ("str", "int", "float", "bool", "literal", "enum"):
        yield Occurrence("scalar-root", place=place)
    if call.generic_root:
        yield Occurrence("generic-name")


def _keyword_place(schema: Schema, *keywords: str) -> Place | None:
    members = schema.json.members if schema.json else {}
    return next((members[key].place for key in keywords if key in members), None)


def invalid_name(schema: Schema, context: Context) -> Iterator[Hit]:
    yield from refused_by("invalid-name")(schema, context)
    checked = set()
    for call, route in context.routes:
        if call.nested:
            continue
        name, place = _name_sent(schema, call)
        if (pattern := route.schema_name) and name is not None and not re.fullmatch(pattern, name):
            message = f"{route.name} rejects the name `{name}`"
            yield Hit(message, f"Make it match `{pattern}`", place=place, call=call)
        if (pattern := route.property_name) and pattern not in checked:
            checked.add(pattern)
            for field in schema.fields:
                if not re.fullmatch(pattern, field.wire_name):
                    message = f"{route.name} rejects the property name `{field.wire_name}`"
                    yield Hit(message, f"Make it match `{pattern}`", field, call=call)


def _name_sent(schema: Schema, call: Call) -> tuple[str | None, Place | None]:
    if call.name is not None or "name" in dict(call.options):
        return call.name, call.name_place
    if schema.json is None:
        return None if call.as_json else schema.name, None
    # A framework that insists on a title sends it as the name.
    title = schema.json.members.get("title")
    takes_title = any("untitled" in route.rejects for route in routes(call, schema))
    if takes_title and title and isinstance(title.value, str):
        return title.value, title.place
    return None, None


def misplaced_strict(schema: Schema, context: Context) -> Iterator[Hit]:
    for call in context.calls:
        if call.misplaced_strict is not None and not call.nested:
            yield Hit(
                "`strict` stands where the API does not read it, so the schema is not enforced",
                "Put it beside `name`",
                place=call.misplaced_strict,
                call=call,
            )


def implicit_strict(schema: Schema, context: Context) -> Iterator[Hit]:
    call = next((call for call, route in context.routes if route.strict_unasked), None)
    # The API leaves a schema alone if it can't be made strict.
    if call is None or any(use.construct in ("dict", "extra-allowed") for use in context.uses):
        return
    forced = [
        field
        for field in schema.fields
        if not (field.required or field.type.nullable)
        and (field.default is None or field.default.value is None)
    ]
    if forced:
        names = ", ".join(f"`{field.wire_name}`" for field in forced)
        yield Hit(
            "the Responses API makes a tool strict unless told otherwise, "
            f"so the model must make up a value for the optional {names}",
            'Set `"strict": False` on the tool, or allow null',
            forced[0],
            call=call,
        )


def reasoning_may_be_refused(schema: Schema, context: Context) -> Iterator[Hit]:
    sure = next((call for call in context.calls if reasoning_refusal(call) == "documented"), None)
    unnamed = (call for call in context.calls if reasoning_refusal(call) and not call.model)
    if (call := sure or next(unnamed, None)) is None:
        return
    taken = {field.wire_name for field in schema.fields}
    for field in filter(roles.is_text, schema.fields):
        name = field.wire_name
        is_described = asks_for_thinking("", field.description)
        if asks_for_thinking(name, field.description):
            rename = Rename(schema.name, field.name, "explanation")
            yield Hit(
                f"`{name}` asks Claude to write out its reasoning, which it may refuse to do",
                "Ask for a short `explanation`" + ", in the description too" * is_described,
                field,
                edits=() if is_described or rename.name in taken else (rename,),
                call=call,
                opt_in=sure is None,
            )
            taken.add(rename.name)


def schema_too_large(schema: Schema, context: Context) -> Iterator[Hit]:
    sizes = _sizes(context.graph)
    for call, route in context.routes:
        if call.nested or not (route.limits or route.request_limits):
            continue
        own = sizes.of(schema.place) + Counter(description=len(_description(schema, call)))
        if call.channel != "tool":
            del own["tools"]
        request = own | sizes.of_request(call.place, route.name)
        for counts, limits in (own, route.limits), (request, route.request_limits):
            for name, limit in limits.items():
                if own[name] and counts[name] > limit:
                    hit = _excess(schema, name, is_alone=counts[name] == own[name])
                    is_unsure = name in _INLINE_ONLY and counts[f"inline-{name}"] <= limit
                    amount = f"{counts[name]} {_NOUNS[name]}, and {route.name} allows {limit}"
                    yield replace(
                        hit,
                        message=f"{hit.message} comes to {amount}",
                        call=call,
                        severity="warning" if is_unsure else None,
                        opt_in=route.disputed,
                    )


def _excess(schema: Schema, limit: str, *, is_alone: bool) -> Hit:
    """What is too large, and what to do about it."""
    subject = f"`{schema.name}`" if is_alone else f"the request with `{schema.name}`"
    if limit != "list-caps":
        return Hit(subject, "Make it smaller, or split it over several calls")
    largest = max(filter(_cap, schema.fields), key=_cap, default=None)
    return Hit(subject, "Drop the caps, and check them in code", largest)


def _description(schema: Schema, call: Call) -> str:
    given = dict(call.options).get("description")
    return (given if isinstance(given, str) else schema.docstring) or ""


def _cap(field: Field) -> int:
    """The sum of `maxItems` over the lists in a field's type."""
    caps = [node.constraints for node in field.type.walk() if node.kind in ("list", "set")]
    if caps and field.type.core.kind in ("list", "set"):
        caps[0] = {**caps[0], **field.constraints}
    return sum(cap for each in caps if isinstance(cap := each.get("max_length"), int))


class _Sizes:
    """Counts each schema and each request once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._own = cache(self._count_own)
        self.of = cache(self._count)
        self.of_request = cache(self._count_request)

    def _count_own(self, place: Place) -> tuple[Counter[str], dict[object, tuple[object, ...]]]:
        fields = self._graph.by_place[place].fields
        counts = Counter(
            {
                "properties": len(fields),
                "characters": sum(len(field.wire_name) for field in fields),
                "optional": sum(not field.required for field in fields),
                "unions": sum(field.type.kind == "union" for field in fields),
                "list-caps": sum(map(_cap, fields)),
            }
        )
        # An Enum class is defined once, however many fields refer to it.
        nodes = (node for field in fields for node in field.type.walk() if node.labels)
        return counts, {n.name if n.kind == "enum" else object(): n.labels for n in nodes}

    def _count(self, place: Place) -> Counter[str]:
        schema = self._graph.by_place[place]
        sizes = Counter(tools=1, depth=self._graph.depth(schema))
        enums: dict[object, tuple[object, ...]] = {}
        for part in self._graph.reachable(schema):
            counts, labels = self._own(part.place)
            sizes.update(counts)
            enums |= labels
        for values in enums.values():
            length = sum(len(str(value)) for value in values)
            sizes.update({"enum-values": len(values), "characters": length})
            if len(values) > LARGE_ENUM:
                sizes |= Counter({"large-enum-characters": length})
        inline = sizes if schema.json else self._own(place)[0]
        return sizes + Counter({f"inline-{name}": inline[name] for name in _INLINE_ONLY})

    def _count_request(self, place: Place, route: str) -> Counter[str]:
        """All its tools, and the largest response format: a call takes one of those at a time."""
        tools: Counter[str] = Counter()
        largest: Counter[str] = Counter()
        for schema in self._graph.sent_at(place):
            calls = (call for call in schema.calls if call.place == place and not call.nested)
            counted = {c.channel for c in calls if _has_limits(routes(c, schema), route)}
            if "tool" in counted:
                tools += self.of(schema.place)
            if "response" in counted:
                largest |= self.of(schema.place) - Counter(tools=1)
        return tools + largest


def _has_limits(found: tuple[Route, ...], name: str) -> bool:
    return any(route.name == name and route.request_limits for route in found)


_sizes = lru_cache(maxsize=1)(_Sizes)
