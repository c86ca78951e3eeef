"""Group wrong answers by their likely cause, each with a title and a remedy."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from schemalint.data.values import is_empty
from schemalint.llm.records import Failure
from schemalint.scoring import symptoms
from schemalint.scoring.outcome import Diagnosis, Outcome
from schemalint.scoring.symptoms import Cause as Cause
from schemalint.scoring.symptoms import Pattern, ReplyInspector, WrongValue, is_copied, patterns
from schemalint.targets.shapes import Shape, Shapes
from schemalint.targets.tools import ARGUMENTS, TOOL, UNKNOWN, arguments_in
from schemalint.targets.variant import Variant

# A title and a remedy for each cause.
_ADVICE = {
    Cause.POSITION: (
        "A position in place of the value",
        "Rename the field so that it asks for the value, such as `answer`, or {describe}.",
    ),
    Cause.ANSWER_IN_REASONING: (
        "The right answer is in the reasoning, but not in the field",
        "Put the field straight after the reasoning, and name or describe it as its conclusion.",
    ),
    Cause.KEY_ORDER: (
        "Keys arrived in another order than the schema's",
        "Use a mode that keeps the order, or names that sort into the order you need.",
    ),
    Cause.REASONING_CUT_OFF: (
        "Reasoning was cut off or stopped early",
        "Give it a minimum length if it stops early; if it runs out, raise its maximum or "
        "--max-tokens, or bound it below the token limit.",
    ),
    Cause.INVENTED_VALUE: (
        "A value or a list entry invented where the label has none",
        "Say in its description when to leave the field empty{null}.{entries}",
    ),
    Cause.COPIED_EXAMPLE: (
        "An example from the description, given as the answer",
        "Describe the value's form without an example, or say that the example is no answer.",
    ),
    Cause.MISSED_VALUE: (
        "Nothing given where the label has a value",
        "Say in its description what belongs in the field{default}.",
    ),
    Cause.CONFUSED_LABELS: (
        "Labels confused with each other",
        "Say in the field's description when each of these labels applies, or give clearer names.",
    ),
    Cause.WRONG_SCALE: (
        "Numbers that are off in the same way",
        "State the unit and the sign in the field's description, or what each point of the scale "
        "means.",
    ),
    Cause.MISPLACED_VALUE: (
        "Fields or parts of a value swapped, such as a day and a month",
        "Say in the descriptions what tells the two apart, or which comes first.",
    ),
    Cause.WRONG_FORM: (
        "Close to the label, but in another form or with more or fewer words",
        "Say in the field's description what form the value has and where it starts and ends, or "
        "allow for the difference with --compare.",
    ),
    Cause.WRONG_TOOL: (
        "The wrong tool",
        "Say in each of these tools' descriptions when to use it, and when to use the other.",
    ),
    Cause.NO_CALL: (
        "No call where one was wanted",
        "Say in the tool's description which requests it serves, and what it can do without.",
    ),
    Cause.NEEDLESS_CALL: (
        "A call where none was wanted",
        "Say in the tool's description which requests it is not for.",
    ),
    Cause.REFUSAL: (
        "The model refused",
        "Reword the prompt, or rename or remove a field that asks for its private reasoning.",
    ),
    Cause.EMPTY: ("An empty reply", "Raise --max-tokens, or try another mode."),
    Cause.CUT_OFF: (
        "The reply hit the token limit",
        "Raise --max-tokens, or bound the length of texts and lists.",
    ),
    Cause.INVALID_JSON: ("The reply is not JSON", "Use a constrained mode, or repair the JSON."),
    Cause.OFF_SCHEMA: (
        "The reply does not follow the schema",
        "Use a constrained mode, state each type and unit, or ask again with the validation error.",
    ),
    Cause.VALIDATOR: (
        "A validator rejected the reply",
        "The model cannot see validators: state the rule in the field's type or description.",
    ),
    Cause.EXCEPTION: (
        "Your function raised, though the reply was usable",
        "Read the error in the report: the fault may be in your code rather than in the schema.",
    ),
    Cause.OTHER: (
        "Wrong, with no sign of why",
        "Try {reasoning}other names and descriptions, or a stronger model.",
    ),
}


def _remedy(cause: Cause, paths: Sequence[str], shapes: Shapes) -> str:
    """Leaves out what the schema does already, going by the field that shows the cause most."""
    _, field = _follow(shapes, paths[0].split(".") if paths else ())
    top = shapes.properties(shapes.root)
    is_list = any(option.get("type") == "array" for option in shapes.options(field))
    reasons = any(shapes.holds_thought(name, top[name]) for name in list(top)[:-1])
    return _ADVICE[cause][1].format(
        describe="sharpen its description" if "description" in field else "describe it",
        null="" if is_list or shapes.tools or shapes.is_nullable(field) else ", and let it be null",
        entries=" Say what makes one entry, or bound the list's length." if is_list else "",
        default=", and drop its default" if "default" in field else "",
        reasoning="" if reasons or shapes.tools else "reasoning ahead of the answer, ",
    )


_EXAMPLES = 3
_REFUSAL = re.compile(
    r"\bI( am|.m)? ?(can.?t|cannot|can not|won.t|will not|unable to|not able to) "
    r"(help|assist|comply|provide|fulfil|share|do that)|\bI must (decline|refuse)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Finding:
    """A cause, and the fields that show it."""

    cause: Cause
    paths: list[str]
    detail: str = ""


def cause_of(outcome: Outcome, variant: Variant) -> Cause | None:
    """The likeliest reason for a wrong answer, from that answer alone. None for a right one."""
    found = diagnose([outcome.model_copy()], variant)
    return Cause(found[0].cause) if found else None


def diagnose(outcomes: Iterable[Outcome], variant: Variant) -> list[Diagnosis]:
    """Set each wrong answer's `cause`, and count them, the commonest first and `other` last."""
    outcomes, inspector = list(outcomes), ReplyInspector(variant.shapes)
    wrong = [(outcome, inspector.mistakes(outcome)) for outcome in outcomes if not outcome.correct]
    shared: dict[WrongValue, Pattern] = {}
    for pattern in patterns(outcomes, {m: o for o, own in wrong if o.values for m in own}):
        shared = dict.fromkeys(pattern.mistakes, pattern) | shared
    groups = defaultdict(list)
    for outcome, own in wrong:
        found = _explain(outcome, variant, own)
        if found.cause is Cause.OTHER and (known := [m for m in own if m in shared]):
            first = max(known, key=lambda mistake: len(shared[mistake].mistakes))
            found = _Finding(shared[first].cause, [first.path], shared[first].detail)
        outcome.cause = found.cause.value
        groups[found.cause].append((outcome, found))
    order = sorted(groups, key=lambda cause: (cause is Cause.OTHER, -len(groups[cause])))
    return [_diagnosis(cause, groups[cause], variant.shapes) for cause in order]


def _diagnosis(cause: Cause, group: list[tuple[Outcome, _Finding]], shapes: Shapes) -> Diagnosis:
    paths = Counter(path for _, found in group for path in dict.fromkeys(found.paths) if path)
    details = Counter(found.detail for _, found in group if found.detail).most_common(_EXAMPLES)
    fields = [path for path, _ in paths.most_common()]
    return Diagnosis(
        cause=cause.value,
        title=": ".join(filter(None, [_ADVICE[cause][0], "; ".join(d for d, _ in details)])),
        remedy=_remedy(cause, fields, shapes),
        count=len(group),
        fields=fields,
        examples=[outcome for outcome, _ in group[:_EXAMPLES]],
    )


def _explain(outcome: Outcome, variant: Variant, mistakes: list[WrongValue]) -> _Finding:
    shapes = variant.shapes
    if shapes.tools:
        return _explain_calls(outcome, mistakes)
    if positions := [m.path for m in mistakes if symptoms.gave_position(m, outcome.input)]:
        return _Finding(Cause.POSITION, positions)
    match outcome.failure:
        case None:
            return _explain_valid(outcome, shapes, mistakes)
        case Failure.CUT_OFF:
            return _explain_cut_off(outcome, shapes)
        case Failure.INVALID_JSON if _REFUSAL.search(outcome.reply.text[:300]):
            return _Finding(Cause.REFUSAL, [])
        case Failure.OFF_SCHEMA:
            errors = Draft202012Validator(variant.json_schema).iter_errors(outcome.parsed)
            steps = (best_match([error]).absolute_path for error in errors)
            return _Finding(Cause.OFF_SCHEMA, [_follow(shapes, each)[0] for each in steps])
        case failure:
            return _Finding(Cause(failure.value), [])


def _explain_calls(outcome: Outcome, mistakes: list[WrongValue]) -> _Finding:
    if outcome.values is None:
        return _Finding(Cause(outcome.failure or Cause.OTHER), [])
    if (wanted := outcome.expected.get(TOOL)) != (given := outcome.values.get(TOOL)):
        if wanted and given:
            return _Finding(Cause.WRONG_TOOL, [], f"{given} for {wanted}")
        return _Finding(Cause.NO_CALL if wanted else Cause.NEEDLESS_CALL, [], wanted or given or "")
    if outcome.failure:
        return _Finding(Cause(outcome.failure), [m.path for m in mistakes])
    unknown = [name for each in arguments_in(outcome.values) for name in each.get(UNKNOWN, ())]
    signs = [
        _Finding(Cause.OFF_SCHEMA, [f"{ARGUMENTS}.{name}" for name in unknown]),
        _Finding(Cause.INVENTED_VALUE, [m.path for m in mistakes if is_empty(m.expected)]),
        _Finding(Cause.MISSED_VALUE, [m.path for m in mistakes if is_empty(m.actual)]),
    ]
    return next((s for s in signs if s.paths), _Finding(Cause.OTHER, [m.path for m in mistakes]))


def _explain_valid(outcome: Outcome, shapes: Shapes, mistakes: list[WrongValue]) -> _Finding:
    arrived = shapes.by_attribute(outcome.parsed, shapes.root)
    late = list(symptoms.late_keys(shapes, arrived, shapes.root))
    reasoned = [m.path for m in mistakes if symptoms.answer_was_in_reasoning(m, outcome.input)]
    unfinished = [t.path for m in mistakes for t in m.thoughts if t.is_unfinished]
    open_fields = (m for m in mistakes if not m.choices)
    copied = [m.path for m in open_fields if is_copied(m.actual, m.description, outcome.input)]
    signs = [
        _Finding(Cause.KEY_ORDER, [path for path, is_reasoning in late if is_reasoning]),
        _Finding(Cause.COPIED_EXAMPLE, copied),
        _Finding(Cause.INVENTED_VALUE, [m.path for m in mistakes if is_empty(m.expected)]),
        _Finding(Cause.ANSWER_IN_REASONING, reasoned),
        _Finding(Cause.REASONING_CUT_OFF, unfinished),
        _Finding(Cause.MISSED_VALUE, [m.path for m in mistakes if is_empty(m.actual)]),
        _Finding(Cause.KEY_ORDER, [path for path, _ in late]),
    ]
    other = _Finding(Cause.OTHER, [m.path for m in mistakes])
    return next((sign for sign in signs if sign.paths), other)


def _explain_cut_off(outcome: Outcome, shapes: Shapes) -> _Finding:
    """Blame reasoning, unless the reply had moved on to another field when it was cut."""
    fields = shapes.properties(shapes.root)
    keys = re.findall(r'(?<!\\)"([^"\\\n]{1,80})"\s*:', outcome.reply.text)
    begun = [name for key in keys if (name := shapes.find_field(shapes.root, key))]
    open_fields = begun[-1:] or list(fields)[:1]
    if any(shapes.holds_thought(name, fields[name]) for name in open_fields):
        return _Finding(Cause.REASONING_CUT_OFF, open_fields)
    return _Finding(Cause.CUT_OFF, begun[-1:])


def _follow(shapes: Shapes, steps: Iterable[str | int]) -> tuple[str, Shape]:
    """The dotted path and the shape of the field that some keys lead to, through any lists."""
    names, shape = [], shapes.root
    for step in steps:
        holder = shape if shapes.properties(shape) else shapes.entries(shape)
        if isinstance(step, str) and (name := shapes.find_field(holder, step)):
            names.append(name)
            shape = shapes.properties(holder)[name]
    return ".".join(names), shape
