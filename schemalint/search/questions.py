"""What the proposer is asked. Each question is small, so that a small model can answer it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rapidfuzz import fuzz

from schemalint.data.cells import as_text
from schemalint.edits import Label
from schemalint.search.field_data import Example, FieldData, excerpt
from schemalint.search.privacy import texts_in

EXAMPLES = 6
EXCERPT = 300
_GENERAL = "Be general and brief, and quote no example."


@dataclass(frozen=True)
class Question:
    name: str
    instruction: str  # the same for each question of its kind, so that a server can cache it
    text: str
    keys: tuple[str, ...]  # of the answer

    @property
    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {key: {"type": "string"} for key in self.keys},
            "required": list(self.keys),
            "additionalProperties": False,
        }


def meaning(task: str | None, data: FieldData, label: Label, earlier: str | None) -> Question:
    """With an `earlier` meaning, it asks for a better one."""
    parts = [*_opening(task, data), f"Label: {as_text(label)}"]
    if earlier:
        missed = [m.input for m in data.mistakes if label in m.missed]
        wrongly = [m.input for m in data.mistakes if label in m.extra]
        parts += [f"Its meaning so far, to be improved: {earlier}", *_confusions(data, label)]
        parts += listed("Inputs that were wrongly given this label", wrongly[:3])
        parts += listed("Inputs that have this label, but were not given it", missed[:3])
    parts += listed("Inputs that have this label", _contexts(data, data.examples_of(label)))
    if not data.is_whole_answer:
        parts.append(
            f'Say only which words or facts show that "{data.field.wire_name}" is '
            f"{_shown(label)}, and pass over the rest of each input."
        )
    instruction = (
        "You write definitions of labels. In one sentence, say what the inputs that have the label "
        f"are about. Go by the inputs, since a label's name can mislead. {_GENERAL} "
        "Then make up a short new input that is typical of the label, in your own words and with "
        "no real names or numbers. Then give a short snake_case name that fits those inputs."
    )
    return Question("Meaning", instruction, "\n".join(parts), ("meaning", "example", "name"))


def contrast(task: str | None, data: FieldData, pair: tuple[Label, Label]) -> Question:
    parts = [*_opening(task, data), *_confusions(data, pair[0])]
    for label in pair:
        missed = [
            m.input for m in data.mistakes if label in m.missed and any(map(pair.count, m.extra))
        ]
        shown = [*missed[:2], *_contexts(data, data.examples_of(label))][:EXAMPLES]
        parts += listed(f"Inputs that have the label {as_text(label)}", shown)
    instruction = (
        "A model confuses two labels. In one sentence that names both, say how to tell from an "
        f"input which one it has. {_GENERAL}"
    )
    return Question("Contrast", instruction, "\n".join(parts), ("rule",))


def description(task: str | None, data: FieldData, earlier: str | None) -> Question:
    parts = _opening(task, data)
    if earlier:
        parts.append(f"Its description so far, to be improved: {earlier}")
    parts += listed("Right values", (_answered(e.input, e.value) for e in data.examples[:EXAMPLES]))
    wrong = (
        f"{_around(m.input, m.missed or m.extra)} => {_shown(m.missed)}, "
        f"but the model gave {_shown(m.extra)}"
        for m in data.mistakes[:EXAMPLES]
    )
    parts += listed(f"Some of the model's {len(data.mistakes)} mistakes", wrong, cut=False)
    if not data.is_whole_answer:
        parts.append(
            f'Describe only the field "{data.field.wire_name}": what belongs in it, in what form, '
            "and what the model should stop doing."
        )
    instruction = (
        "A model fills in one field of a JSON reply, and reads the field's description and name "
        "as instructions. Write a description of one or two sentences that would prevent its "
        f"mistakes on other inputs. {_GENERAL} Then give the best snake_case name for the field."
    )
    return Question("Description", instruction, "\n".join(parts), ("description", "name"))


def docstring(task: str | None, answered: Iterable[tuple[str, Any]]) -> Question:
    parts = [f"Task: {excerpt(task, EXCERPT)}"] if task else []
    parts += listed("Right answers", (_answered(*pair) for pair in answered), cut=False)
    instruction = (
        "In one or two sentences, tell a model how to get from such an input to its right answer. "
        f"{_GENERAL}"
    )
    return Question("Docstring", instruction, "\n".join(parts), ("instruction",))


def _opening(task: str | None, data: FieldData) -> list[str]:
    """Among several fields the task comes second, or a small model describes that instead."""
    about = f" ({excerpt(data.field.description, EXCERPT)})" if data.field.description else ""
    field, prompt = f"Field: {data.field.wire_name}{about}", excerpt(task or "", EXCERPT)
    if not prompt:
        return [field]
    if data.is_whole_answer:
        return [f"Task: {prompt}", field]
    return [field, f'It is one of several fields, for a model that was told "{prompt}"']


def _confusions(data: FieldData, label: Label) -> list[str]:
    pairs = [(pair, count) for pair, count in data.confusions.most_common() if label in pair]
    lines = (f"{as_text(a)} was taken for {as_text(b)}: {count}" for (a, b), count in pairs[:4])
    return listed("Counts of mistakes", lines)


def _contexts(data: FieldData, examples: Sequence[Example]) -> Iterator[str]:
    for example in examples[:EXAMPLES]:
        is_whole = example.context == example.input
        text = _around(example.input, example.value if data.owner.is_root else example.context)
        yield text if is_whole else f'"{excerpt(example.context, EXCERPT)}" in: {text}'


def _answered(text: str, value: Any) -> str:
    return f"{_around(text, value)} => {_shown(value)}"


def _around(text: str, value: Any) -> str:
    """The part of a long input that holds the value, or is most like it."""
    wanted = next(texts_in(value), "")
    if len(text) <= EXCERPT or not wanted:
        return excerpt(text, EXCERPT)
    found = fuzz.partial_ratio_alignment(wanted.casefold(), text.casefold(), score_cutoff=60)
    start = max(found.dest_start - EXCERPT // 2, 0) if found else 0
    return "... " * bool(start) + excerpt(text[start:], EXCERPT)


def _shown(value: Any) -> str:
    if isinstance(value, list) and len(value) < 2:
        return _shown(value[0]) if value else "nothing"
    return json.dumps(value, ensure_ascii=False, default=str)[:EXCERPT]


def listed(heading: str, lines: Iterable[str], *, cut: bool = True) -> list[str]:
    shown = [f"- {excerpt(line, 2 * EXCERPT + 10) if cut else line}" for line in lines]
    return [f"{heading}:", *shown] if shown else []
