"""Rules on whether the model can say that it does not know, and on what silence means."""

import re
from collections.abc import Iterator

from schemalint.edits import MakeNullable, MakeRequired, SetLabels
from schemalint.rules import prose, roles
from schemalint.rules.context import Context, Hit
from schemalint.rules.profiles import routes
from schemalint.schema.model import DYNAMIC, Field, Schema
from schemalint.schema.vocabulary import ends_in, group, mentions, stems

MOST_PARTS = 3  # A class with more optional fields is a form to be filled in as far as it goes.
_PRESENT = (
    r"any|available|present|known|given|provided|stated|mentioned|specified|applicable|listed"
    r"|shown|found|included|printed"
)
_MAY_BE_ABSENT = re.compile(
    rf"\b(?:if|when|where) (?:(?:one |it )?is |they are )?(?:{_PRESENT})"
    r"\s*(?:$|[.,;)]|in\b|on\b|by\b)"
    r"|\b(?:if|when) (?:the )?(?:\w+ ){1,2}(?:gives|has|states|mentions|names|lists|includes|shows"
    r"|provides|specifies) (?:one|any|it)\b|\bif there is one\b|^optional\b|\(optional\)"
    r"|\b(?:may|might) (?:be (?:missing|absent)|not be)\b|\bnot always\b",
    re.IGNORECASE,
)
_ASKS_FOR_NULL = re.compile(
    r"\b(?<!not )(?<![Nn]ever )(?:or|else|otherwise|[Rr]eturn|[Uu]se|leave|[Ss]et to)"
    r" (?:null|None)\b|\b(?:[Nn]ull|None) (?:if|when)\b|\| ?null\b"
)
_NAMES_A_STAND_IN = re.compile(
    r"empty|blank|unknown|n/a|otherwise|else|default|\b0\b|-1|''|\"\"", re.I
)


def _must_have_a_value(field: Field) -> bool:
    is_single = field.type.core.kind in ("str", "int", "float", "schema")
    return is_single and field.required and not field.type.nullable


def absent_but_required(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in schema.fields:
        text = (field.description or "").partition("\n-")[0]  # A list may be about its parts.
        has_no_way_out = _MAY_BE_ABSENT.search(text) and not _NAMES_A_STAND_IN.search(text)
        if _must_have_a_value(field) and has_no_way_out:
            problem = f"`{field.wire_name}` is described as possibly absent"
        elif _refuses_null(field) and (source := _asker_of_null(field, context)):
            problem = f"{source} asks for null in `{field.wire_name}`"
        else:
            continue
        yield Hit(
            f"{problem}, but its type makes the model write a value",
            "Allow null, and say when to use it",
            field,
            edits=(MakeNullable(schema.name, field.name),),
        )


def _refuses_null(field: Field) -> bool:
    has_its_own = "none" in (str(label).lower() for label in field.type.labels)
    is_typed = roles.is_list(field) or (roles.is_discrete(field.type) and not has_its_own)
    return _must_have_a_value(field) or (is_typed and field.required and not field.type.nullable)


def _asker_of_null(field: Field, context: Context) -> str | None:
    is_set = rf"""(?i)\b(?:set|leave) (?:the )?\W?{prose.spellings(field.wire_name)}\W? """
    is_set += r"(?:field )?(?:to |as )?(?:null|none)\b"
    for passage in context.passages(field):
        pattern = _ASKS_FOR_NULL if passage.is_own else is_set
        if passage.source != "comment" and re.search(pattern, passage.text):
            return passage.name
    # An example in the prompt may have the same key in several objects.
    shown = [p.text for p in context.passages(field) if p.is_own and p.source == "prompt"]
    return "the prompt" if shown and all(re.match(r"null\b", text) for text in shown) else None


def required_fact(schema: Schema, context: Context) -> Iterator[Hit]:
    if schema.kind == "function":
        return
    extracts = mentions(f"{schema.name} {schema.docstring or ''}", "quoted") or any(
        field.type.nullable and roles.is_copied(field) for field in schema.fields
    )
    admitted = {hit.field for hit in absent_but_required(schema, context)}
    for field in filter(_must_have_a_value, schema.fields):
        if field in admitted or _NAMES_A_STAND_IN.search(field.description or ""):
            continue
        if field.type.kind == "schema" or roles.is_reasoning(field) or roles.is_decision(field):
            continue
        if extracts or ends_in(field.wire_name, "often_absent"):
            yield Hit(
                f"`{field.wire_name}` can't be null, so the model invents it when it is absent",
                "Allow null, unless every input states it",
                field,
                edits=(MakeNullable(schema.name, field.name),),
            )


def labels_without_fallback(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in schema.fields:
        core = field.type.core
        labels = [label for label in core.labels if isinstance(label, str)]
        if len(labels) < 2 or len(labels) < len(core.labels) or field.type.nullable:
            continue
        if any(mentions(label, "fallback") for label in labels):
            continue
        if sum("_".join(stems(label)) in group("exhaustive") for label in labels) >= 2:
            continue
        other = "OTHER" if all(label.isupper() for label in labels) else "other"
        yield Hit(
            f"`{field.wire_name}` has no label for an input that fits none of them",
            f"Add a label such as `{other}`, unless the list covers every input",
            field,
            edits=(SetLabels(schema.name, field.name, (*labels, other)),),
        )


def _may_be_left_out(field: Field, context: Context) -> bool:
    """Whether it is optional on some call: OpenAI's SDK makes every field required."""
    if field.required:
        return False
    schema = context.schema
    return not all(any(r.requires_all for r in routes(call, schema)) for call in context.calls)


def null_default_not_nullable(schema: Schema, context: Context) -> Iterator[Hit]:
    call = next((call for call, route in context.routes if route.requires_all), None)
    # `Field(None, ...)` on every field is a habit, and the values are meant to be there.
    sets_apart = schema.kind == "function" or any(
        not (field.default and field.default.positional and field.default.value is None)
        for field in schema.fields
    )
    for field in schema.fields if call else ():
        default, type_ = field.default, field.type
        if default is None or default.value is not None or default.factory or type_.nullable:
            continue
        if not any(option.kind in ("any", "unknown") for option in type_.options):
            yield Hit(
                f"`{field.wire_name}` defaults to None, but strict mode makes it required "
                "and its type has no null, so the model has to make a value up",
                "Allow null in its type",
                field,
                edits=(MakeNullable(schema.name, field.name),),
                call=call,
                opt_in=not (sets_apart or _MAY_BE_ABSENT.search(field.description or "")),
            )


def default_verdict(schema: Schema, context: Context) -> Iterator[Hit]:
    has_defaults = any(field.default for field in schema.fields)
    for field in _rulings(schema, context) if has_defaults else ():
        default = field.default
        if default is None or default.factory or default.value is None:
            continue
        if not _may_be_left_out(field, context):
            continue
        shown = default.source if default.value is DYNAMIC else str(default.value)
        if shown and not mentions(shown, "fallback"):
            yield Hit(
                f"a reply that leaves out `{field.wire_name}` counts as `{default.source}`",
                "Remove the default, so that silence is an error",
                field,
                edits=(MakeRequired(schema.name, field.name),),
            )


def _rulings(schema: Schema, context: Context) -> Iterator[Field]:
    if context.is_action and (schema.kind == "function" or not mentions(schema.name, "judging")):
        return
    decisions = list(filter(roles.is_decision, schema.fields))
    has_reasons = any(roles.is_reasoning(f) or roles.is_support(f) for f in schema.fields)
    is_judgement = has_reasons or mentions(schema.name, "task") or len(schema.fields) <= 3
    for field in decisions:
        if not roles.is_discrete(field.type.core):
            continue
        if roles.is_verdict(field):  # but not a flag or a score on the side of a record
            if is_judgement or ends_in(field.wire_name, "answer"):
                yield field
        # Without a telling name, it has to be the only thing that the reasoning can lead to.
        elif has_reasons and len(decisions) == 1:
            yield field


def empty_reply_passes(schema: Schema, context: Context) -> Iterator[Hit]:
    if schema.parents or schema.kind == "signature" or not (context.is_reply and context.is_whole):
        return
    payload = [field for field in schema.fields if not roles.is_reasoning(field)]
    if not payload or any(field.required or _has_unknown_default(field) for field in payload):
        return
    if any(v.raises and not v.fields for v in schema.validators):
        return  # A validator of the whole reply may refuse an empty one.
    if not _may_be_left_out(payload[0], context) or any(default_verdict(schema, context)):
        return
    # A record of facts that may each be absent is optional on purpose.
    are_facts = all(f.type.nullable and not roles.is_list(f) for f in payload)
    is_a_wrapper = len(schema.fields) == 1 and payload[0].type.core.kind == "schema"
    is_meant = are_facts and not is_a_wrapper
    names = ", ".join(f"`{field.wire_name}`" for field in payload[:3]) + ", ..." * bool(payload[3:])
    yield Hit(
        f"a reply that leaves out all that `{schema.name}` is for ({names}) is valid",
        "Make it required; the model can still answer with null or `[]` where the type allows",
        payload[0] if len(payload) == 1 else None,
        edits=tuple(MakeRequired(schema.name, field.name) for field in payload),
        opt_in=is_meant or (len(payload) > MOST_PARTS and schema.kind != "json"),
    )


def _has_unknown_default(field: Field) -> bool:
    """It may be a call of `Field` under another name, or a description in the wrong place."""
    default = field.default
    if default is None or default.factory:
        return False
    return default.value is DYNAMIC or bool(default.positional and default.value)


def optional_list(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in filter(roles.is_list, schema.fields):
        default = field.default
        is_empty = default is not None and (default.factory or default.value in ([], ()))
        if (is_empty or schema.kind == "json") and _may_be_left_out(field, context):
            yield Hit(
                f"`{field.wire_name}` is optional, so skipping it looks like finding nothing",
                "Make it required; the model can still answer `[]`",
                field,
                edits=(MakeRequired(schema.name, field.name),),
            )
