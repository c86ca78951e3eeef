"""The causes of wrong answers, each with a title and a remedy."""

from collections.abc import Sequence
from enum import StrEnum

from schemalint.targets.shapes import Shape, Shapes


class Cause(StrEnum):
    POSITION = "position"
    ANSWER_IN_REASONING = "answer-in-reasoning"
    KEY_ORDER = "key-order"
    REASONING_CUT_OFF = "reasoning-cut-off"
    WRONG_TYPE = "wrong-type"
    INVENTED_VALUE = "invented-value"
    MISSED_VALUE = "missed-value"
    CONFUSED_LABELS = "confused-labels"
    OVERUSED_LABEL = "overused-label"
    TOO_HIGH = "too-high"
    TOO_LOW = "too-low"
    WRONG_SCALE = "wrong-scale"
    MISPLACED_VALUE = "misplaced-value"
    WRONG_FORM = "wrong-form"
    WRONG_ORDER = "wrong-order"
    EXTRA_WORDS = "extra-words"
    PARTIAL_VALUE = "partial-value"
    REFUSAL = "refusal"
    EMPTY = "empty"
    CUT_OFF = "cut-off"
    INVALID_JSON = "invalid-json"
    OFF_SCHEMA = "off-schema"
    VALIDATOR = "validator"
    EXCEPTION = "exception"
    OTHER = "other"


_ANCHOR = "Say in the field's description what each point of the scale means, or how to count."
_EXTENT = "Say in the field's description where the value starts and ends, with an example."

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
    Cause.WRONG_TYPE: (
        "A value of the wrong type",
        "Use a constrained mode, or state the type and unit in the field's description.",
    ),
    Cause.INVENTED_VALUE: (
        "A value or a list entry invented where the label has none",
        "Say in its description when to leave the field empty{null}.{entries}",
    ),
    Cause.MISSED_VALUE: (
        "Nothing given where the label has a value",
        "Say in its description what belongs in the field{default}.",
    ),
    Cause.CONFUSED_LABELS: (
        "Labels confused with each other",
        "Say in the field's description what tells these labels apart, or give them clearer names.",
    ),
    Cause.OVERUSED_LABEL: (
        "One label given too often",
        "Say in the field's description when this label applies and when it does not.",
    ),
    Cause.TOO_HIGH: ("Numbers that are mostly too high", _ANCHOR),
    Cause.TOO_LOW: ("Numbers that are mostly too low", _ANCHOR),
    Cause.WRONG_SCALE: (
        "Numbers in another unit or with another sign",
        "State the unit and the sign in the field's description.",
    ),
    Cause.MISPLACED_VALUE: (
        "The value of another field",
        "Say in the descriptions of both fields what tells them apart.",
    ),
    Cause.WRONG_FORM: (
        "The right value, written in another way",
        "Show the form in the field's description, or allow for it with --compare.",
    ),
    Cause.WRONG_ORDER: (
        "Parts of the value are swapped, such as a day and a month",
        "Say in the field's description which part comes first, in the input and in the answer.",
    ),
    Cause.EXTRA_WORDS: ("The right value, with extra words", _EXTENT),
    Cause.PARTIAL_VALUE: ("Only a part of the right value", _EXTENT),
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
        "Use a constrained mode, or ask again with the validation error.",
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


def title(cause: Cause, details: Sequence[str]) -> str:
    return ": ".join(filter(None, [_ADVICE[cause][0], "; ".join(details)]))


def remedy(cause: Cause, paths: Sequence[str], shapes: Shapes) -> str:
    """Leaves out what the schema does already, going by the field that shows the cause most."""
    field, top = _field_at(paths[0] if paths else "", shapes), shapes.properties(shapes.root)
    is_list = any(option.get("type") == "array" for option in shapes.options(field))
    reasons = any(shapes.holds_thought(name, top[name]) for name in list(top)[:-1])
    return _ADVICE[cause][1].format(
        describe="sharpen its description" if "description" in field else "describe it",
        null="" if is_list or shapes.is_nullable(field) else ", and let it be null",
        entries=" Say what makes one entry, or bound the list's length." if is_list else "",
        default=", and drop its default" if "default" in field else "",
        reasoning="" if reasons else "reasoning ahead of the answer, ",
    )


def _field_at(path: str, shapes: Shapes) -> Shape:
    shape = shapes.root
    for name in path.split("."):
        shape = (shapes.properties(shape) or shapes.properties(shapes.entries(shape))).get(name, {})
    return shape
