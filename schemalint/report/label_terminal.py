"""Asks a person for labels at the terminal, one key an answer."""

from collections.abc import Sequence
from typing import Any

import typer
from rich.console import Console
from rich.rule import Rule
from rich.text import Text

from schemalint.compare.labelling import Labelling, LabelQuestion
from schemalint.data.labels import BadLabel, read_label
from schemalint.data.values import is_empty
from schemalint.llm.text_format import spell
from schemalint.report.text import one_line, plain, shorten
from schemalint.targets.shapes import choices

_SHOWN = 3000  # characters of an input, until the rest is asked for
_BACK = ("b", "\x7f", "\x08", "\x1b[D")


def ask_for_labels(labelling: Labelling, rows: Sequence[str], console: Console) -> None:
    """Each answer is saved as it is given. Raises `KeyboardInterrupt` or `EOFError` to stop."""
    questions = [question for row in rows for question in labelling.questions(row)]
    labels, at, shown = labelling.labels, 0, None
    while at < len(questions):
        question = questions[at]
        if question.row != shown:
            shown = question.row
            console.print(Rule(f"Row {rows.index(shown) + 1} of {len(rows)}", style="dim"))
            _print_input(question, console)
        _print_answers(labelling, question, console)
        match _next_key(question, console):
            case "q":
                return
            case "s":
                labels.save(question.row, None)
                at = max(i for i, each in enumerate(questions) if each.row == question.row) + 1
            case "b":
                at = max(at - 1, 0)
                if questions[at].row in labels.skipped:
                    at = min(i for i, q in enumerate(questions) if q.row == questions[at].row)
            case "t":
                for label in _typed(labelling, question, console):
                    labels.save(question.row, {question.field: label})
                    at += 1
            case number:
                labels.save(question.row, {question.field: question.answers[int(number) - 1]})
                at += 1


def _print_input(question: LabelQuestion, console: Console) -> None:
    text = question.item.input
    if len(text) > _SHOWN:
        half, hidden = _SHOWN // 2, len(text) - _SHOWN
        text = f"{text[:half]}\n[{hidden:,} more characters: press m]\n{text[-half:]}"
    console.print(plain(text), "", sep="\n")


def _print_answers(labelling: Labelling, question: LabelQuestion, console: Console) -> None:
    console.print(one_line(f"What is {question.field}?", style="bold"))
    for number, answer in enumerate(question.answers, 1):
        console.print(Text.assemble((f"  {number}  ", "bold cyan"), plain(_spelled(answer))))
    if question.field in (given := labelling.labels.given.get(question.row, {})):
        console.print(one_line(f"You said: {_spelled(given[question.field])}", style="dim"))
    console.print("t type another   s skip   b back   q quit", style="dim", highlight=False)


def _next_key(question: LabelQuestion, console: Console) -> str:
    numbers = [str(number) for number in range(1, len(question.answers) + 1)]
    while True:
        key = typer.getchar()
        if key in _BACK:
            return "b"
        if key.lower() in (*numbers, "t", "s", "b", "q"):
            return key.lower()
        if key == "m":
            console.print(plain(question.item.input))
        elif not key:
            raise EOFError


def _typed(labelling: Labelling, question: LabelQuestion, console: Console) -> list[Any]:
    """The label, or nothing if the person thinks better of it."""
    shapes = labelling.shapes
    shape = shapes.properties(shapes.root)[question.field]
    options = [*shapes.options(shape), *shapes.options(shapes.entries(shape))]
    if allowed := [_spelled(each) for option in options for each in choices(option) or ()]:
        console.print(one_line(f"Choices: {', '.join(allowed)}", style="dim"))
    nothing = ", null for no value" if shapes.is_nullable(shape) else ""
    while text := input(f"{shorten(question.field)} (Enter to go back{nothing}): ").strip():
        try:
            return [read_label(shapes, question.field, text)]
        except BadLabel as error:
            console.print(plain(str(error), style="red"))
    return []


def _spelled(value: Any) -> str:
    return "(nothing)" if is_empty(value) else spell(value)
