"""Rules on whether the model gets to think before it answers."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from schemalint.edits import AddField, BoundLength, MakeRequired, Move
from schemalint.rules import prose, roles, wording
from schemalint.rules.context import Context, Hit
from schemalint.schema.model import Field, Schema
from schemalint.schema.vocabulary import ends_in, group, head, mentions, stems

TIGHT_CAP = 500  # characters; the largest cap that is reported to have cost accuracy
REACH = 40  # how many fields on each side a reasoning field may be about

# Unlike `reason` and `explanation`, these are never plain content.
_WORKING_OUT = frozenset(
    {"reasoning", "rationale", "thought", "thinking", "cot", "scratchpad", "calculation"}
)
_FILLER = frozenset({"is", "has", "for", "of", "the", "final", "overall", "brief", "short"})
_OUTRIGHT_ANSWERS = ("answer", "verdict", "decision", "judgement", "judgment", "winner")


def answer_before_reasoning(schema: Schema, context: Context) -> Iterator[Hit]:
    if context.thinks_first:
        return
    fields = list(schema.fields)
    for position, reasoning in enumerate(schema.fields):
        near = slice(max(position - REACH, 0), position + REACH)
        window = fields[near]
        answer = _answer_left_unreasoned(reasoning, window, schema, context)
        if answer is None:
            continue
        remedy = f"Put `{reasoning.wire_name}` before `{answer.wire_name}`"
        is_prompted = _prompt_spells_order(answer, reasoning, context)
        yield Hit(
            f"`{answer.wire_name}` is generated before `{reasoning.wire_name}`, "
            "which can then only justify it",
            f"{remedy}, here and in the prompt, which spells out the order"
            if is_prompted
            else remedy,
            answer,
            edits=() if is_prompted else (Move(schema.name, reasoning.name, answer.name),),
            opt_in=context.model_thinks or _is_an_aside(reasoning, answer, schema),
        )
        # Judge the remaining fields as they will stand once this is mended.
        window.remove(reasoning)
        window.insert(window.index(answer), reasoning)
        fields[near] = window


def _is_an_aside(reasoning: Field, answer: Field, schema: Schema) -> bool:
    """Whether it is a note that may be null, on a label that only sorts or routes the input."""
    is_sorting = mentions(answer.wire_name, "sorting") and roles.is_plain_label(answer, schema)
    return is_sorting and reasoning.type.nullable


def _prompt_spells_order(answer: Field, reasoning: Field, context: Context) -> bool:
    names = answer.wire_name, reasoning.wire_name
    for text in (*context.prompts, context.schema.docstring or ""):
        if wording.orders_in_words(text, *names):
            return True
    # A shape in a prompt is its own list of keys, which the fix rewrites.
    for prompt in () if context.schema.kind == "prompt" else context.prompts:
        first, second = (wording.position_as_key(prompt, name) for name in names)
        if first is not None and second is not None and first < second:
            return True
    return False


def _answer_left_unreasoned(
    reasoning: Field, fields: list[Field], schema: Schema, context: Context
) -> Field | None:
    if not (
        roles.is_reasoning(reasoning) or roles.is_support(reasoning) or roles.is_method(reasoning)
    ):
        return None
    position = fields.index(reasoning)
    if roles.is_for_one_outcome(reasoning):
        return None
    earlier = [field for field in fields[:position] if not _has_own_reasoning(field, context)]
    answers = _answers_explained_by(reasoning, earlier, fields, schema)
    if context.is_action and not _WORKING_OUT & set(stems(reasoning.wire_name)):
        # The `reason` or `comment` of an action is a note to be stored with it.
        answers = [a for a in answers if roles.is_verdict(a) and not roles.is_support(reasoning)]
    if any(map(roles.is_verdict, fields[position + 1 :])):
        # It leads to that verdict; an index or a tag ahead of it only names the subject.
        answers = [a for a in answers if roles.is_verdict(a) or _topic(a) & _topic(reasoning)]
    if not answers:
        return None
    own = [answer for answer in answers if _topic(reasoning) & _topic(answer)]
    if not own and any(_topic(reasoning) & _topic(later) for later in fields[position + 1 :]):
        return None
    answer = (own or answers)[0]
    ahead = fields[: fields.index(answer)]
    thoughts = [field for field in ahead if roles.holds_thought(field, context)]
    if own and thoughts:
        others = frozenset[str]().union(*map(_topic, filter(roles.is_decision, fields))) - _topic(
            answer
        )
        thoughts = [field for field in thoughts if not _topic(field) & others]
    if _is_named_for(reasoning, answer):  # Text on other matters does not stand in for it.
        thoughts = [f for f in thoughts if _topic(f) & _topic(answer) or _is_analysis(f)]
    return None if thoughts else answer


def _is_named_for(reasoning: Field, answer: Field) -> bool:
    return roles.is_reasoning(reasoning) and bool(_topic(reasoning) & _topic(answer))


def _is_analysis(field: Field) -> bool:
    is_named = roles.is_reasoning(field) or roles.is_support(field) or roles.is_method(field)
    return is_named or mentions(field.wire_name, "findings")


def _has_own_reasoning(field: Field, context: Context) -> bool:
    return any(
        roles.is_reasoning(f) for item in context.graph.nested(field.type) for f in item.fields
    )


def _answers_explained_by(
    reasoning: Field, earlier: Sequence[Field], fields: Sequence[Field], schema: Schema
) -> list[Field]:
    if not roles.is_reasoning(reasoning):
        if any(map(roles.is_reasoning, fields)):
            return []
        if roles.is_support(reasoning):
            verdicts = [f for f in earlier if roles.is_verdict(f) and not _is_written_answer(f)]
            flags = [f for f in earlier if f.type.kind == "bool" and not roles.is_copied(f)]
            return verdicts or ([] if _is_a_record(fields) else flags)
        return [field for field in earlier if _is_worked_answer(field)]
    decisions = [field for field in earlier if roles.is_decision(field)]
    if schema.kind == "prompt" and _is_a_record(fields):
        # With no types to go by, its `type` or `action` is a tag that the reason is not about.
        decisions = [f for f in decisions if roles.is_verdict(f) or not roles.is_text(f)]
    return decisions or [field for field in earlier if _is_only_payload(field, reasoning)]


def _is_a_record(fields: Sequence[Field]) -> bool:
    return sum(not (roles.is_decision(f) or roles.is_reasoning(f)) for f in fields) >= 2


def _is_written_answer(field: Field) -> bool:
    return roles.is_text(field) and ends_in(field.wire_name, "prose_answer")


def _is_worked_answer(field: Field) -> bool:
    if head(field.wire_name) == "answer":
        return roles.is_verdict(field)
    return roles.is_computed(field) and head(field.wire_name) != "total"


def _is_only_payload(field: Field, reasoning: Field) -> bool:
    """Whether a field with a neutral name must be what the reasoning is about."""
    name = field.wire_name
    if roles.is_copied(field):
        return False
    is_number = roles.is_number(roles.item_type(field))
    if is_number and (
        head(name) in ("index", "idx", "indice") or _topic(field) & _topic(reasoning)
    ):
        return True
    if not _WORKING_OUT & set(stems(reasoning.wire_name)):
        return False
    return not ends_in(name, "locator") if is_number else ends_in(name, "reply", "computed")


def _topic(field: Field) -> frozenset[str]:
    """The words that pair `accuracy_reason` with `accuracy_score`."""
    return _topic_of(field.wire_name)


@lru_cache(maxsize=4096)
def _topic_of(name: str) -> frozenset[str]:
    general = group("reasoning") | group("reasoning_tails") | group("support") | _FILLER
    return frozenset(stems(name)) - general - {"score", "chain", "by"}


def depends_on_later_field(schema: Schema, context: Context) -> Iterator[Hit]:
    if schema.kind == "function" or not (context.is_reply or mentions(schema.name, "judging")):
        return
    for position, field in enumerate(schema.fields):
        later = schema.fields[position + 1 : position + REACH]
        found = ((other, _dependence(field, other, context)) for other in later)
        source, relation = next(((other, how) for other, how in found if how), (None, None))
        if source is None:
            continue
        told = (*answer_before_reasoning(schema, context), *missing_reasoning(schema, context))
        same = (hit for hit in told if hit.field in (field, None) or roles.is_reasoning(source))
        if any(not hit.opt_in for hit in same):
            return
        is_prompted = _prompt_spells_order(field, source, context)
        yield Hit(
            f"`{field.wire_name}` is generated before `{source.wire_name}`, {relation}",
            f"Put `{source.wire_name}` before `{field.wire_name}`"
            + ", here and in the prompt, which spells out the order" * is_prompted,
            field,
            edits=() if is_prompted else (Move(schema.name, source.name, field.name),),
            opt_in=context.model_thinks,
        )
        return


def _dependence(field: Field, later: Field, context: Context) -> str | None:
    """How a field follows from a later one, if it does."""
    if _adds_up(field, later, context):
        return "which it should sum up"
    if roles.is_list(later) and _points_into(field, later, context):
        return "whose entries it refers to"
    name, core = field.wire_name, field.type.core
    is_scored = roles.is_discrete(core) and (roles.is_verdict(field) or mentions(name, "score"))
    is_ruling = core.kind == "bool" or is_scored or ends_in(name, "ruling")
    # A single `error` or `issue` is mostly a message, or the subject of a record.
    is_told = roles.is_prose(later) and mentions(later.wire_name, "lack")
    if is_ruling and (is_told or (roles.is_list(later) and mentions(later.wire_name, "findings"))):
        fields = context.schema.fields
        has_thought = any(roles.holds_thought(f, context) for f in fields[: fields.index(field)])
        return None if has_thought or roles.is_copied(field) else "from which it should follow"
    return None


def _adds_up(field: Field, later: Field, context: Context) -> bool:
    name, said = field.wire_name, field.description or ""
    if not (roles.is_discrete(field.type.core) and mentions(name, "aggregate")):
        is_derived = roles.is_number(field.type.core) and wording.is_derived(said)
        return is_derived and prose.names(said, later.wire_name)
    if roles.is_copied(field):
        return False
    is_summed = roles.is_list(later) and head(later.wire_name) in stems(name)  # `total_debt`
    if is_summed or ends_in(later.wire_name, "parts"):
        return True
    if roles.is_list(later) and "breakdown" in stems(later.description or ""):
        return True
    if wording.is_derived(said) and prose.names(said, later.wire_name):
        return True
    # An overall score follows from the scores of the parts, which may lie in a nested object.
    inner = [each for nested in context.graph.nested(later.type) for each in nested.fields]
    parts = (f for f in (later, *inner) if ends_in(f.wire_name, "score"))
    is_overall = roles.is_verdict(field) or ends_in(name, "aggregate")
    return is_overall and any(roles.is_number(roles.item_type(f)) for f in parts)


def _points_into(field: Field, later: Field, context: Context) -> bool:
    """Whether it, or a field inside it, must name an entry of a list."""
    inner = [each for nested in context.graph.nested(field.type) for each in nested.fields]
    if any(wording.refers_to(f.description or "", later.wire_name) for f in (field, *inner)):
        return True
    entry = head(later.wire_name)
    if any(stems(f.wire_name)[-2:] in ((entry, "id"), (entry, "index")) for f in inner):
        return True
    is_a_pick = mentions(field.wire_name, "picked", "best") and not roles.is_list(field)
    is_other = mentions(later.wire_name, "picked", "best", "rest")
    return is_a_pick and not (inner or is_other) and entry in stems(field.wire_name)


def optional_reasoning(schema: Schema, context: Context) -> Iterator[Hit]:
    if (found := roles.reasoning_and_answer(schema)) is None:
        return
    reasoning, answers = found
    answer = next((answer for answer in answers if answer.required), None)
    if reasoning.required or answer is None:
        return
    ahead = schema.fields[: schema.fields.index(answer)]
    if any(field.required and roles.is_reasoning(field) for field in ahead):
        return
    for call, route in context.routes:
        if route.key_order == "required-first":
            yield Hit(
                f"`{reasoning.wire_name}` is optional, so {route.name} generates it "
                f"after `{answer.wire_name}`, or not at all",
                f"Make `{reasoning.wire_name}` required",
                reasoning,
                edits=(MakeRequired(schema.name, reasoning.name),),
                call=call,
                opt_in=context.model_thinks,
            )
            return


def reasoning_too_short(schema: Schema, context: Context) -> Iterator[Hit]:
    if (found := roles.reasoning_and_answer(schema)) is None:
        return
    reasoning, _ = found
    cap, least = (reasoning.constraints.get(key) for key in ("max_length", "min_length"))
    if reasoning.type.core.kind == "str" and isinstance(cap, int) and cap <= TIGHT_CAP:
        floor = least if isinstance(least, int) else None
        yield Hit(
            f"`{reasoning.wire_name}` is cut off at {cap} characters, little room to think in",
            "Raise or remove the cap",
            reasoning,
            edits=(BoundLength(schema.name, reasoning.name, floor, None),),
        )


def keys_reordered(schema: Schema, context: Context) -> Iterator[Hit]:
    if (found := roles.reasoning_and_answer(schema)) is None or _sets_key_order(schema):
        return
    reasoning, answers = found
    answer = next((field for field in answers if field.wire_name < reasoning.wire_name), None)
    if answer is None:
        return
    for call, route in context.routes:
        if route.key_order == "sorted":
            yield Hit(
                f"{route.name} loses the order of keys, and `{answer.wire_name}` "
                f"sorts before `{reasoning.wire_name}`",
                f"{route.order_remedy}, or use names that sort in the order you need",
                answer,
                call=call,
                opt_in=context.model_thinks,
            )
            return


def _sets_key_order(schema: Schema) -> bool:
    keys = schema.json.members if schema.json else ()
    return "propertyOrdering" in keys or "property_ordering" in keys


def missing_reasoning(schema: Schema, context: Context) -> Iterator[Hit]:
    if context.thinks_first or not context.is_whole:
        return
    if schema.kind == "function" or any(call.library == "mcp" for call in schema.calls):
        return  # its parameters are what the program needs, and no answer
    prompts = (*context.prompts, schema.docstring or "")
    if context.is_free_text and any(map(wording.asks_to_think_first, prompts)):
        return
    if any(roles.is_reasoning(field) or roles.is_support(field) for field in schema.fields):
        return
    answers = [field for field in schema.fields if _needs_thought(field, schema)]
    if not answers or not _is_the_point(answers, schema, context):
        return
    hard = [f for f in answers if not (roles.is_plain_label(f, schema) or _is_routine(f, context))]
    first = answers[0]
    ahead = schema.fields[: schema.fields.index(first)]
    if any(roles.holds_thought(field, context) for field in ahead):
        return
    if any(map(roles.is_method, schema.fields)) or _parent_thinks_first(schema, context):
        return
    name = context.reasoning_name
    before = next(field for field in schema.fields if field is first or roles.is_decision(field))
    is_prompted = schema.kind != "prompt" and any(
        wording.position_as_key(prompt, first.wire_name) is not None for prompt in context.prompts
    )
    yield Hit(
        f"`{schema.name}` asks for `{(hard or answers)[0].wire_name}` with nowhere to think first",
        f"Add `{name}: str` before `{before.wire_name}`" + ", here and in the prompt" * is_prompted,
        edits=() if is_prompted else (AddField(schema.name, name, before.name),),
        opt_in=not hard or context.model_thinks,
    )


def _is_routine(field: Field, context: Context) -> bool:
    """Whether it tests the connection, or asks for something that is seen at a glance."""
    schema = context.schema
    names = [schema.name, field.wire_name, *(call.function or "" for call in schema.calls)]
    texts = (field.description or "", schema.docstring or "", *context.prompts)
    return any(mentions(name, "routine") for name in names) or any(map(wording.is_routine, texts))


def _needs_thought(field: Field, schema: Schema) -> bool:
    name, item = field.wire_name, roles.item_type(field)
    if roles.is_copied(field) and head(name) not in _OUTRIGHT_ANSWERS:
        return False
    calculates = mentions(f"{schema.name} {schema.docstring or ''}", "calculation")
    if roles.is_verdict(field):
        if roles.is_text(field) and ends_in(name, "prose_answer"):
            return calculates
        return roles.is_discrete(item) or (roles.is_text(field) and not roles.is_list(field))
    if roles.is_number(item):
        if roles.is_computed(field) and head(name) != "total":
            return True
        return not ends_in(name, "locator") and (
            calculates or mentions(field.description or "", "calculation")
        )
    if item.kind == "bool" or roles.is_closed(item):
        is_lone_question = item.kind == "bool" and len(schema.fields) == 1
        return is_lone_question or mentions(schema.name, "task")
    return False


def _is_the_point(answers: list[Field], schema: Schema, context: Context) -> bool:
    """Whether the schema exists for these answers, and is no record with a score on the side."""
    if any(head(field.wire_name) in _OUTRIGHT_ANSWERS for field in answers):
        return True
    is_a_judgement = mentions(schema.name, "task")
    if context.is_action and not mentions(schema.name, "judging", "sorting"):
        return False
    answered = {field.name for field in answers}
    others = [
        field
        for field in schema.fields
        if field.name not in answered and not ends_in(field.wire_name, "confidence")
    ]
    if is_a_judgement:
        return len(others) <= 2 * len(answers)
    has_content = any(roles.holds_thought(field, context) for field in others)
    return len(others) <= len(answers) and not has_content


def _parent_thinks_first(schema: Schema, context: Context) -> bool:
    for parent in filter(None, map(context.graph.by_place.get, schema.parents)):
        for field in parent.fields:
            if any(node.schema == schema.place for node in field.type.walk()):
                break
            if roles.is_reasoning(field) or roles.is_support(field):
                return True
    return False
