"""What a field is for, going by its wire name, its type and its description."""

from functools import lru_cache

from schemalint.rules import wording
from schemalint.rules.context import Context
from schemalint.schema import vocabulary
from schemalint.schema.model import Field, Schema, Type
from schemalint.schema.vocabulary import ends_in, group, head, mentions, stems

SHORTEST_THOUGHT = 40  # characters

_remembered = lru_cache(maxsize=1024)  # the rules ask about each field many times


def item_type(field: Field) -> Type:
    """The type of one value, whether the field holds one, several or possibly none."""
    core = field.type.core
    return core.args[0].core if core.kind in ("list", "set", "dict") and core.args else core


def is_list(field: Field) -> bool:
    return field.type.core.kind in ("list", "set")


def is_number(type_: Type) -> bool:
    return any(option.kind in ("int", "float") for option in type_.options)


def is_closed(type_: Type) -> bool:
    """Whether it is a choice among labels. A single label is a tag, and no choice."""
    options = [option for option in type_.options if option.kind in ("literal", "enum")]
    return len(options) > 1 or any(len(option.labels) != 1 for option in options)


def is_discrete(type_: Type) -> bool:
    return is_number(type_) or is_closed(type_) or type_.kind == "bool"


def is_text(field: Field) -> bool:
    """Whether it is free text, or a list of it."""
    item = item_type(field)
    is_string = item.kind == "str" and item.format is None and "pattern" not in field.constraints
    return is_string or (item.kind == "list" and not item.args)


def is_copied(field: Field) -> bool:
    """Whether the value is taken from the input, so that nothing is decided."""
    first = stems(field.wire_name)[:1]
    return mentions("".join(first), "copied") or mentions(field.description or "", "quoted")


def is_limit(field: Field) -> bool:
    """Whether it sets a number for a later step, as `max_results` and `min_score` do."""
    return mentions(field.wire_name, "limit") and head(field.wire_name) != "answer"


@_remembered
def is_reasoning(field: Field) -> bool:
    """Whether its name or its description asks for working-out."""
    return vocabulary.is_reasoning(
        field.wire_name,
        text=is_text(field),
        objects=item_type(field).kind == "schema",
        description=field.description or "",
    )


@_remembered
def is_support(field: Field) -> bool:
    """Whether it is text such as `feedback`, which backs up a verdict if there is one."""
    if not is_text(field):
        return False
    if ends_in(field.wire_name, "support"):
        return not is_copied(field)
    is_an_answer = ends_in(field.wire_name, "answer", "reply", "score", "category")
    return not is_an_answer and wording.asks_for_evidence(field.description or "")


def is_for_one_outcome(field: Field) -> bool:
    """Whether it is written only on a refusal or the like, as a message to whoever asked."""
    description = field.description or ""
    if wording.says_else_nothing(description):
        return True
    if is_support(field) and not is_reasoning(field) and field.type.nullable and not description:
        return True
    is_named = mentions(field.wire_name, "refusal")
    return is_named or (is_reasoning(field) and wording.is_for_a_refusal(description))


def is_method(field: Field) -> bool:
    """Whether it is text such as `steps`, which is working-out if there is a computed answer."""
    has_text = is_text(field) or item_type(field).kind == "schema"
    return has_text and vocabulary.is_method_name(field.wire_name)


def holds_thought(field: Field, context: Context) -> bool:
    """Whether the model could think in it, whatever it is called."""
    if is_reasoning(field) or is_support(field) or is_method(field):
        return True
    if ends_in(field.wire_name, "answer", "score", "category"):
        return False
    inner = (member for schema in context.graph.nested(field.type) for member in schema.fields)
    return is_prose(field) or any(is_reasoning(member) or is_prose(member) for member in inner)


def is_prose(field: Field) -> bool:
    cap = field.constraints.get("max_length")
    if not is_list(field) and isinstance(cap, int) and cap < SHORTEST_THOUGHT:
        return False
    name = field.wire_name
    is_short = ends_in(name, "not_prose", "answer", "score", "confidence", "category")
    return is_text(field) and not (is_short or is_copied(field) or mentions(name, "pick"))


@_remembered
def is_verdict(field: Field) -> bool:
    """Whether its name and type together say that it holds a judgement or an answer."""
    name, item = field.wire_name, item_type(field)
    if (is_copied(field) and not ends_in(name, "answer")) or is_reasoning(field):
        return False
    if ends_in(name, "answer"):
        return not mentions(stems(name)[0], "copied")
    if (
        is_discrete(item)
        and not is_limit(field)
        and wording.names_a_verdict(field.description or "")
    ):
        return True
    if item.kind == "bool" or is_closed(item):
        judges = any(str(label).lower() in group("judgement") for label in item.labels)
        return judges or mentions(name, "judgement") or ends_in(name, "score")
    if is_number(item) and not is_limit(field):
        return ends_in(name, "score", "pick") or (is_list(field) and mentions(name, "judgement"))
    return is_text(field) and head(name) in ("score", "rating", "correct")


def is_computed(field: Field) -> bool:
    """Whether it is a number that the model has to work out."""
    if not is_number(item_type(field)) or is_copied(field) or is_limit(field):
        return False
    about = f"{field.wire_name} {field.description or ''}"
    return ends_in(field.wire_name, "computed") or mentions(about, "calculation")


@_remembered
def is_decision(field: Field) -> bool:
    """Whether it is something decided, given that a reason comes with it."""
    name, item = field.wire_name, item_type(field)
    if is_verdict(field) or is_computed(field):
        return True
    if is_copied(field) or is_reasoning(field):
        return False
    if item.kind == "bool" or is_closed(item):
        return True
    if is_number(item):
        return mentions(name, "score", "confidence", "pick", "best", "category")
    is_named = ends_in(name, "category", "score", "confidence", "judgement")
    return item.kind in ("str", "union", "unknown") and (is_named or mentions(name, "pick", "best"))


def is_plain_label(field: Field, schema: Schema) -> bool:
    """Whether it only sorts the input into kinds, with nothing to work out, score or judge."""
    name, item = field.wire_name, item_type(field)
    if is_number(item) and not is_closed(item):
        is_a_kind = ends_in(name, "sorting") and not ends_in(name, "score")
        return is_a_kind or mentions(name, "confidence")
    labels = {str(label).lower() for label in item.labels}
    if mentions(name, "sorting") or labels & group("sorting"):
        return len(labels & (group("judgement") - group("sorting"))) < 2 and not is_number(item)
    if 2 * len(labels & group("judgement")) >= max(len(labels), 1):
        return False
    if mentions(schema.name, "classifying") and not mentions(name, "judgement"):
        return True
    if mentions(name, "judgement", "judging"):
        return False
    if ends_in(name, "score") or head(name) in ("answer", "conclusion", "diagnosis", "choice"):
        return False
    return not (
        mentions(schema.name, "judging") or wording.names_a_verdict(field.description or "")
    )


def reasoning_and_answer(schema: Schema) -> tuple[Field, list[Field]] | None:
    """The reasoning field that leads a schema's answers, and those answers."""
    for position, field in enumerate(schema.fields):
        if is_reasoning(field) or is_method(field) or is_support(field):
            is_answer = is_decision if is_reasoning(field) else is_verdict
            answers = [later for later in schema.fields[position + 1 :] if is_answer(later)]
            if answers:
                return field, answers
    return None
