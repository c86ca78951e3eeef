"""Rules on whether a schema agrees with its descriptions, its prompt and the code that gets it."""

import re
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any

from schemalint.rules import prose, reasoning, roles
from schemalint.rules.context import Context, Hit, Passage
from schemalint.rules.occurrences import required_names
from schemalint.rules.prose import Limit, Series
from schemalint.schema.model import Field, Schema
from schemalint.schema.vocabulary import ends_in, fold, head, mentions, stems

MOST_COMPARED = 200  # fields of one schema that are compared with each other
SHORTEST_SENTENCE = 6  # words; fewer may name only a kind of value, as "An airport code" does
_TRUTHS = ("true", "false", "yes", "no")
_NULLS = ("null", "none", "nil")
_ONLY_A_FORM = re.compile(r"(?i)format|ISO|YYYY|e\.g\.|\d|optional|default|null")
_GRAMMAR = frozenset({"is", "has", "the", "of", "a", "to", "in", "for", "list", "value", "schema"})
_BOUND_CONSTRUCTS = {"number": "bound", "list": "maxItems", "text": "length"}


def steps_without_field(schema: Schema, context: Context) -> Iterator[Hit]:
    if schema.parents or context.thinks_first or not (context.is_reply and context.is_whole):
        return
    fields = [field for each in context.graph.reachable(schema) for field in each.fields]
    if not fields or any(roles.is_reasoning(field) or roles.is_support(field) for field in fields):
        return
    first = next(filter(roles.is_decision, schema.fields), None)
    ahead = schema.fields[: schema.fields.index(first)] if first else schema.fields
    thoughts = (f for f in ahead if not mentions(f.wire_name, "prose_answer"))
    has_room = any(roles.holds_thought(field, context) for field in thoughts)
    has_text = any(
        roles.is_prose(f) or ends_in(f.wire_name, "prose_answer", "reply") for f in fields
    )
    for source, text, _ in context.surroundings:
        if context.is_free_text and prose.leaves_room_to_think(text):
            continue
        steps = None if has_room else prose.asks_for_steps(text)
        phrase = steps or (None if has_text else prose.asks_for_grounds(text))
        if phrase and all(hit.opt_in for hit in reasoning.missing_reasoning(schema, context)):
            yield Hit(
                f"the {source} asks for reasoning ({prose.quote(phrase)}), "
                f"and `{schema.name}` has nowhere to write it",
                f"Add `{context.reasoning_name}: str` as the first field, or stop asking for it",
                opt_in=bool(steps) and context.model_thinks,
            )
            return


def label_not_in_type(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in schema.fields:
        if not (labels := _labels(field)):
            continue
        known = {*map(fold, labels), *(_NULLS if field.type.nullable or not field.required else ())}
        for source, offered in _offered(field, labels, context):
            lacking = [
                value
                for value in dict.fromkeys(offered)
                if fold(value) not in known | context.names and not _shortens(value, labels)
                if source == "its description" or fold(value) not in context.labels
            ]
            if lacking:
                yield Hit(
                    f"{source} offers {_listed(lacking)} for `{field.wire_name}`, "
                    "which its type does not allow",
                    "Add it to the type, or take it out of the text",
                    field,
                )
                break


def _labels(field: Field) -> list[str]:
    """The words that it may be, if it can be nothing else."""
    options = [option for option in roles.item_type(field).options if option.kind != "none"]
    if [option.kind for option in options] == ["bool"]:
        return list(_TRUTHS)
    labels = [label for option in options for label in option.labels if label is not None]
    is_closed = all(option.labels for option in options) and len(labels) > 1
    return list(map(str, labels)) if is_closed and all(isinstance(x, str) for x in labels) else []


def _offered(field: Field, labels: list[str], context: Context) -> Iterator[tuple[str, list[str]]]:
    """Yield the values that stand beside its labels in some text, or are given as a way out."""
    known, is_flag = set(map(fold, labels)), labels == list(_TRUTHS)
    own = [each for each in context.passages(field) if each.is_own and each.source != "comment"]
    for passage in own:
        values = [value for each in prose.sentences(passage.text) for value in prose.offers(each)]
        if is_flag or known.isdisjoint(map(fold, values)):
            values = list(filter(prose.is_a_way_out, values))
        yield passage.name, values
    # Among several flags, "yes, no or maybe" could be about any.
    shared = () if is_flag and len(context.schema.fields) > 2 else context.surroundings
    for passage in (*own, *shared):
        for listing in prose.listings(passage.text):
            yield passage.name, _beside(listing, known, least=0.5)
    others = (other for other in context.schema.fields if other is not field)
    is_alone = all(roles.is_reasoning(f) or roles.is_number(f.type) for f in others)
    named = "|".join(map(prose.spellings, [field.wire_name, *([] if is_flag else labels)]))
    for passage in context.surroundings:
        for sentence in prose.sentences(passage.text):
            is_about = is_alone and not context.schema.parents
            if is_about or re.search(rf"""(?i)["'`](?:{named})["'`]""", sentence):
                yield passage.name, list(filter(prose.is_a_way_out, prose.offers(sentence)))


def _beside(listing: Series, known: set[str], least: float) -> list[str]:
    """The other items of a list in which at least two, and a share of all, are known."""
    items = listing.items
    if not prose.is_set_off(listing) and fold(items[0]) not in known:
        items = items[1:]
    others = [item for item in items if fold(item) not in known]
    found = {fold(item) for item in items} & known
    return others if len(found) >= max(2, least * len(items)) else []


def _shortens(value: str, labels: list[str]) -> bool:
    return any(set(stems(value)) <= set(stems(x)) or fold(value) in fold(x) for x in labels)


def _listed(values: Iterable[str]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def field_not_in_schema(schema: Schema, context: Context) -> Iterator[Hit]:
    if not (context.is_reply and context.is_whole) or schema.config.get("extra") == "allow":
        return
    known = {fold(name) for field in schema.fields for name in (field.name, field.wire_name)}
    for prompt in context.prompts:
        lists = (_beside(each, known, least=2 / 3) for each in _lists_of_keys(prompt, schema))
        listed = [key for keys in lists for key in keys if re.fullmatch(r"\w+_\w+", key)]
        drawn = [] if schema.kind == "prompt" else _keys_beside(prompt, schema)
        asked = dict.fromkeys(listed + drawn)
        if lacking := [key for key in asked if fold(key) not in context.names | context.labels]:
            yield Hit(
                f"the prompt asks for {_listed(lacking)}, which `{schema.name}` has no field for",
                "Add the field, or take it out of the prompt",
            )
            return


def _lists_of_keys(prompt: str, schema: Schema) -> Iterator[Series]:
    """Yield the lists that name most of a schema's fields, unless they describe the input."""
    for listing in prose.listings(prompt):
        is_input = re.search(r"(?i)\b(?:input|given|receive|provided with)", listing.lead)
        if _covers(listing.items, schema) and not is_input:
            yield listing


def _keys_beside(prompt: str, schema: Schema) -> list[str]:
    """The other keys of the JSON object in a prompt that is most like a schema."""
    if not any(re.search(rf"""{re.escape(f.wire_name)}["']:""", prompt) for f in schema.fields):
        return []
    from schemalint.discovery.prompt_schemas import shapes_in  # A cached run seldom needs it.

    known = {field.wire_name for field in schema.fields}
    shapes = (shape for outer in shapes_in(prompt) for shape in outer.walk())
    alike = (keys for shape in shapes if _covers(keys := [e.key for e in shape.entries], schema))
    others = min(([key for key in keys if key not in known] for keys in alike), key=len, default=[])
    return others if len(others) <= len(known) + 1 else []


def _covers(keys: Iterable[str], schema: Schema) -> bool:
    named = set(map(fold, keys))
    return 3 * sum(fold(f.wire_name) in named for f in schema.fields) >= 2 * len(schema.fields) > 0


def pasted_description(schema: Schema, context: Context) -> Iterator[Hit]:
    alike: dict[str, list[Field]] = {}
    for field in schema.fields[:MOST_COMPARED]:
        if len((field.description or "").split()) >= 3:
            alike.setdefault(" ".join(stems(field.description or "")), []).append(field)
    # A sentence that three fields share is meant to be general.
    pairs = (
        pair for fields in alike.values() if len(fields) == 2 for pair in combinations(fields, 2)
    )
    for first, second in pairs:
        fits_first, fits_second = _describes(first, second), _describes(second, first)
        said, kind = first.description or "", first.type.core.kind
        is_short = len(said.split()) < SHORTEST_SENTENCE and kind != "bool"
        is_vague = is_short or _ONLY_A_FORM.search(said) is not None
        is_general = is_vague and kind == second.type.core.kind
        is_general = is_general or schema.kind == "prompt"  # Its values may be examples.
        if fits_first != fits_second or not (fits_first or is_general):
            copy, original = (first, second) if fits_second else (second, first)
            yield _pasted(copy, f"`{original.wire_name}`")
    yield from _pasted_docstring(schema, context)
    for field in schema.fields:
        for owner, other in context.graph.described_as(schema.path, field.description or ""):
            is_vague = ends_in(field.wire_name, "generic", "empty", "reply", "open_ended")
            is_distinct = field.type.core.kind != other.type.core.kind or not is_vague
            if owner.place != schema.place and is_distinct and _is_about(other, field):
                yield _pasted(field, f"`{owner.name}.{other.wire_name}`")
                break


def _pasted_docstring(schema: Schema, context: Context) -> Iterator[Hit]:
    def is_about(each: Schema, other: Schema) -> bool:
        own = set(stems(each.name)) - set(stems(other.name)) - _GRAMMAR
        return not own.isdisjoint(stems(each.docstring or ""))

    for other in () if context.is_action else context.graph.documented_alike(schema):
        if is_about(other, schema) and not is_about(schema, other):
            yield Hit(
                f"`{schema.name}` is described to the model with the docstring of `{other.name}`",
                "Say what this schema holds",
            )
            return


def _subject(field: Field) -> set[str]:
    return set(stems(field.wire_name)) - _GRAMMAR


def _describes(field: Field, other: Field) -> bool:
    """Whether its description has a word of its name that the other's name lacks."""
    said = stems(field.description or "")
    own = _subject(field) - _subject(other)
    return any(word[:5] == each[:5] for word in own for each in said)


def _is_about(field: Field, other: Field) -> bool:
    """Whether a description that two fields share spells the name of one, and not the other's."""
    is_spelt = _subject(field) <= set(stems(field.description or ""))
    are_kin = any(test(field) and test(other) for test in (roles.is_reasoning, roles.is_verdict))
    is_apart = _subject(other) - _subject(field) and not are_kin
    return bool(is_spelt and is_apart and _describes(field, other) and not _describes(other, field))


def _pasted(field: Field, original: str) -> Hit:
    return Hit(
        f"`{field.wire_name}` has the same description as {original}",
        "Say what this field holds",
        field,
    )


def choices_in_description(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in filter(roles.is_text, schema.fields):
        is_restricted = {"enum", "json_schema_extra"} & set(field.keywords)
        if is_restricted or schema.custom_json_schema or roles.is_reasoning(field):
            continue
        if roles.item_type(field).kind != "str":
            continue
        if found := _choices(field, context):
            source, values = found
            shown = values or "[...]"
            declaration = f'"enum": {shown}' if schema.json else f"Literal{shown}"
            yield Hit(
                f"only {source} lists the choices of `{field.wire_name}`, "
                "so the model may write any other value",
                f"Declare them{', and any others' * (source == 'the code')}: `{declaration}`",
                field,
            )


def _choices(field: Field, context: Context) -> tuple[str, list[str]] | None:
    name = field.wire_name
    is_label = ends_in(name, "label", "judgement") or stems(name)[:1] in (("is",), ("has",))
    is_open = ends_in(name, "open_ended") and not is_label
    for passage in (each for each in context.passages(field) if each.is_own):
        values = prose.choices(passage.text, is_label=is_label)
        if fold(name) in map(fold, values) and not is_label:
            continue  # as in "give either url or path"
        if values and not (is_open and not re.search(r"(?i)one of|must be", passage.text)):
            return passage.name, values
    if prose.has_computed_choices(field.description_source):
        return "its description", []
    told = " ".join(each.text for each in context.passages(field)).lower()
    # Outside a tool's own body, the code may be testing something else of the same name.
    is_sure = context.schema.kind == "function" or not (
        context.schema.json or ends_in(name, "common_label")
    )
    if sum(is_sure or value.lower() in told for value in field.tested) > 1:
        return "the code", list(field.tested)
    namesakes = [each for each in context.schema.fields if head(each.wire_name) == head(name)]
    for passage in context.surroundings if is_label and len(namesakes) == 1 else ():
        for listing in filter(prose.is_announced, prose.listings(passage.text)):
            is_own = head(name) in stems(listing.lead)[-8:] and prose.is_set_off(listing)
            if is_own and context.names.isdisjoint(map(fold, listing.items)):
                return passage.name, list(listing.items)
        if any(map(prose.has_computed_choices, prose.sentences_on(head(name), passage.text))):
            return passage.name, []
    return None


def limit_in_prose(schema: Schema, context: Context) -> Iterator[Hit]:
    """A schema gets one finding, since its fields are mended together."""
    refused = {c for _, r in context.routes for c in (*r.rejects, *r.ignores) if c not in r.mended}
    checked = {name for validator in schema.validators for name in validator.fields}
    found = []
    for field in () if schema.custom_json_schema else schema.fields:
        kind = _measure(field)
        can_be_bound = kind and _BOUND_CONSTRUCTS[kind] not in refused and _most(field) is None
        if can_be_bound and (stated := _stated_limit(field, context)):
            matters = _matters(field, *stated, context) and field.name not in checked
            found.append((matters, field, *stated))
    for is_default in (True, False):
        if chosen := [each[1:] for each in found if each[0] == is_default]:
            (field, passage, limit), *others = chosen
            more = _listed(other.wire_name for other, _, _ in others)
            also = f"; the same holds for {more}" if more else ""
            yield Hit(
                f"only {passage.name} limits `{field.wire_name}` ({prose.quote(limit.phrase)}), "
                f"so a reply past the limit is valid{also}",
                f"Declare it: `{_declaration(field, limit, schema)}`",
                field,
                opt_in=not is_default,
            )


def _matters(field: Field, passage: Passage, limit: Limit, context: Context) -> bool:
    """Whether a reply is likely to pass the limit, and the program to mind."""
    if passage.source == "comment":
        return _measure(field) == "number"  # The model is never told.
    if not (context.is_reply or field.required):
        return False  # A setting of a tool is mostly left as it is.
    if not (context.is_reply or context.is_strict or context.schema.kind != "json"):
        return False  # Nothing would enforce a bound.
    if _measure(field) != "number":
        return limit.is_firm
    is_a_share = (limit.low, limit.high) == (0, 1)
    is_a_scale = context.is_reply and not ends_in(field.wire_name, "confidence")
    return not is_a_share and (limit.is_firm or is_a_scale)


def _measure(field: Field) -> str | None:
    """What a bound on it would limit."""
    if roles.is_list(field):
        return "list"
    kinds = {"int": "number", "float": "number", "str": "text"}
    return kinds.get(field.type.core.kind)


def _most(field: Field) -> Any:
    keys = ("le", "lt") if _measure(field) == "number" else ("max_length",)
    return next((field.constraints[key] for key in keys if key in field.constraints), None)


def _stated_limit(field: Field, context: Context) -> tuple[Passage, Limit] | None:
    """The limit in the first source that has one. The bands of a rubric make one range."""
    passages = context.passages(field)
    every = [(p, x) for p in passages for x in prose.limits(p.text) if _is_on(x, field, p)]
    if not (found := [(p, limit) for p, limit in every if p.source == every[0][0].source]):
        return None
    passage, widest = max(found, key=lambda pair: (pair[1].high, pair[1].is_firm))
    lows = (limit.low for _, limit in found if limit.low is not None)
    return passage, widest._replace(low=min(lows, default=None))


def _is_on(limit: Limit, field: Field, passage: Passage) -> bool:
    name, kind = field.wire_name, _measure(field)
    if kind == "text":
        return passage.is_own and limit.unit in ("character", "char")
    if kind == "list":
        is_on_each = limit.unit or {"each", "per", "scale"} & set(limit.counted)
        is_on_entries = is_on_each or roles.is_number(roles.item_type(field))
        is_bare = passage.is_own and (limit.low is None or limit.counted) and not is_on_entries
        return limit.high >= 1 and bool(is_bare or prose.counts(limit, name))
    if passage.is_own:
        return limit.unit is None or limit.unit in stems(name)
    near = rf"(?i){prose.spellings(name)}\W{{0,3}}(?:\w+\W+){{0,7}}?{re.escape(limit.phrase)}"
    is_score = ends_in(name, "score", "confidence")
    return (
        is_score
        and limit.low is not None
        and not limit.unit
        and bool(re.search(near, passage.text))
    )


def _declaration(field: Field, limit: Limit, schema: Schema) -> str:
    names = {
        "number": ("ge", "le", "minimum", "maximum"),
        "list": ("min_length", "max_length", "minItems", "maxItems"),
        "text": ("min_length", "max_length", "minLength", "maxLength"),
    }[_measure(field) or "number"]
    bounds = zip(names[2:] if schema.json else names, (limit.low, limit.high), strict=False)
    form = '"{}": {:.12g}' if schema.json else "{}={:.12g}"
    given = ", ".join(form.format(key, value) for key, value in bounds if value is not None)
    return given if schema.json else f"Field({given})"


def text_contradicts_schema(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in schema.fields:
        most = _most(field) if _measure(field) else None
        if isinstance(most, int | float) and (stated := _stated_limit(field, context)):
            passage, limit = stated
            # A looser bound is often slack that is left on purpose.
            is_tighter = limit.high < most - ("lt" in field.constraints)
            is_whole = limit.is_firm if _measure(field) == "list" else _is_a_scale(field, *stated)
            if limit.high > most or (is_tighter and is_whole):
                yield Hit(
                    f"{passage.name} says {prose.quote(limit.phrase)} of `{field.wire_name}`, "
                    f"and the schema's limit is {most:g}",
                    "Give both the same limit",
                    field,
                )
        default = field.default.value if field.default else None
        said = prose.stated_default(field.description or "")
        if said and isinstance(default, int | float) and _value_of(said) != default:
            yield Hit(
                f"the description of `{field.wire_name}` gives its default as {said}, "
                f"and it is {default}",
                "Give both the same default",
                field,
            )
        is_demanded = field.required and not (field.type.nullable or context.is_strict)
        phrase = is_demanded and not context.is_reply and _default_offered(field, schema)
        if phrase:
            yield Hit(
                f"`{field.wire_name}` is required, and is also given a default ({phrase})",
                "Make it optional and apply the default in code, or take the default out",
                field,
            )
        if strays := _stray_examples(field):
            yield Hit(
                f"the examples of `{field.wire_name}` have {strays[0]!r:.40}, "
                "which its type does not allow",
                "Allow the value, or take the example out",
                field,
            )


def _default_offered(field: Field, schema: Schema) -> str | None:
    if schema.json and field.wire_name not in (required_names(schema.json) or ()):
        return None  # The list of required names is computed.
    phrase = prose.offers_a_default(field.description or "")
    return phrase and prose.quote(phrase)


def _stray_examples(field: Field) -> list[Any]:
    examples, labels = field.keywords.get("examples"), field.type.core.labels
    is_typed = not any(option.kind in ("any", "unknown") for option in field.type.options)
    return [
        each
        for each in (examples if isinstance(examples, list) and is_typed else ())
        if (each is None and not field.type.nullable)
        or (labels and isinstance(each, str) and each not in labels)
    ]


def _is_a_scale(field: Field, passage: Passage, limit: Limit) -> bool:
    """A range that words follow, as in "1-3 is poor", may be one band of the scale."""
    is_whole = limit.phrase[0].isalpha() or not limit.counted
    return (
        is_whole
        and passage.source == "description"
        and ends_in(field.wire_name, "score", "confidence")
    )


def _value_of(literal: str) -> float:
    return float({"true": "1", "false": "0"}.get(literal.lower(), literal))


def unread_parameter(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in schema.fields:
        is_for_the_model = roles.is_reasoning(field) or mentions(field.name, "reasoning")
        is_admitted = re.search(r"(?i)unused|ignored|not used|reserved", field.description or "")
        is_unread = field.is_unread and (context.is_action or schema.kind != "json")
        if is_unread and not (is_for_the_model or is_admitted or field.name[0] == "_"):
            yield Hit(
                f"`{schema.name}` offers `{field.wire_name}` to the model, and never reads it",
                "Use the parameter, or remove it",
                field,
            )


def handler_needs_more(schema: Schema, context: Context) -> Iterator[Hit]:
    if not context.is_action:
        return
    if schema.undeclared:
        yield Hit(
            f"the tool's handler reads {_listed(schema.undeclared)}, which its schema lacks",
            "Add it to the properties, or stop reading it",
        )
    for field in schema.fields:
        if field.is_needed and not context.is_strict:
            yield Hit(
                f"`{field.wire_name}` is optional, and the tool's handler fails without it",
                "Make it required, or give it a default in the handler",
                field,
            )
