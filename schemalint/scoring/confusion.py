"""Answers against labels, field by field: confusion counts, and predicted against true."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from schemalint.data.values import is_empty
from schemalint.scoring.outcome import (
    LabelToCheck,
    Outcome,
    as_amount,
    as_class,
    at,
    classes_of,
    leaves,
)
from schemalint.targets.tools import TOOL

_FEW = 12  # distinct values: so many are taken for labels even if some occur once
_LONGEST_LABEL = 80


@dataclass(frozen=True)
class Confusion:
    """`cells` holds the outcomes for each pair of the true label and the one given."""

    field: str
    cells: dict[tuple[str, str], list[Outcome]]

    @property
    def labels(self) -> list[str]:
        """The true ones, the commonest first, and then those that were only given."""
        true = Counter(label for (label, _), members in self.cells.items() for _ in members)
        given = [label for _, label in self.cells]
        return list(dict.fromkeys([*(label for label, _ in true.most_common()), *given]))

    def mistakes(self) -> list[tuple[str, str, int]]:
        """The true label, the one given in its place, and how often. The commonest is first."""
        wrong = [(*pair, len(each)) for pair, each in self.cells.items() if pair[0] != pair[1]]
        return sorted(wrong, key=lambda mistake: (-mistake[2], mistake))


@dataclass(frozen=True)
class Predictions:
    """`points` are the true number, the one given and the outcome, where a reply gave one."""

    field: str
    points: list[tuple[float, float, Outcome]]


def confusions(outcomes: Iterable[Outcome]) -> list[Confusion]:
    """For each field whose labels are short and recur, as classes and the points of a scale do."""
    return [
        Confusion(path, _cells(path, labelled))
        for path, labelled in _by_field(outcomes).items()
        if _are_classes(path, labelled)
    ]


def predictions(outcomes: Iterable[Outcome]) -> list[Predictions]:
    """For each field whose labels are numbers."""
    found = []
    for path, labelled in _by_field(outcomes).items():
        given = [(label, outcome) for label, outcome in labelled if not is_empty(label)]
        if all(type(label) in (int, float) for label, _ in given):
            pairs = [(as_amount(label), as_amount(at(o.values, path)), o) for label, o in given]
            points = [(x, y, o) for x, y, o in pairs if x is not None and y is not None]
            found += [Predictions(path, points)] if points else []
    return found


def labels_to_check(sides: Sequence[Sequence[Outcome]]) -> list[LabelToCheck]:
    """Where two or more schemas all gave one answer, and it is not the label.

    Each side has one schema's outcomes, under the same field names. An answer that is given
    against many items' labels is left out, since that is the model's habit.
    """
    by_row = defaultdict(list)
    for outcome in (outcome for side in sides for outcome in side):
        by_row[outcome.row].append(outcome)
    found = []
    for row, outcomes in sorted(by_row.items()):
        if len(outcomes) < 2 or any(outcome.values is None for outcome in outcomes):
            continue
        for path, label in leaves(outcomes[0].expected):
            answers = [at(outcome.values, path) for outcome in outcomes]
            is_wrong = all(outcome.fields.get(path, 1) < 1 for outcome in outcomes)
            if is_wrong and len(set(map(as_class, answers))) == 1:
                found.append(LabelToCheck(row=row, field=path, label=label, answer=answers[0]))
    habits = Counter((each.field, as_class(each.answer)) for each in found)
    most = max(3, len(by_row) / 10)
    return [each for each in found if habits[each.field, as_class(each.answer)] <= most]


def _by_field(outcomes: Iterable[Outcome]) -> dict[str, list[tuple[Any, Outcome]]]:
    fields = defaultdict(list)
    for outcome in outcomes:
        marked = {name: x for name, x in outcome.expected.items() if name in outcome.fields}
        for path, label in leaves(marked):
            fields[path].append((label, outcome))
    return fields


def _are_classes(path: str, labelled: Sequence[tuple[Any, Outcome]]) -> bool:
    labels = [label for label, _ in labelled if not is_empty(label)]
    if any(isinstance(each, list | dict) for each in labels):
        return False
    if path != TOOL and any(len(str(each)) > _LONGEST_LABEL for each in labels):
        return False
    true = Counter(map(as_class, labels))
    # Free text and measurements are seldom answered with another item's label.
    wrong = [pair[1] for _, o in labelled if o.values and len(set(pair := classes_of(o, path))) > 1]
    recurs = len(true) <= len(labels) / 2 or len(true) <= min(_FEW, len(labels) - 1)
    is_text = all(isinstance(label, str) for label in labels)
    is_closed = path == TOOL or sum(w in true for w in wrong) > len(wrong) / 2
    return bool(true) and (recurs or (is_text and is_closed))


def _cells(
    path: str, labelled: Sequence[tuple[Any, Outcome]]
) -> dict[tuple[str, str], list[Outcome]]:
    values = [at(outcome.values, path) for _, outcome in labelled] + [v for v, _ in labelled]
    # A wrong answer in its label's own class shows that spellings were told apart.
    exact = any(o.fields.get(path, 1) < 1 and len({*classes_of(o, path)}) == 1 for _, o in labelled)
    texts = (value for value in values if isinstance(value, str) and not is_empty(value))
    spelling = {as_class(text, exact=exact): text for text in texts}
    cells = defaultdict(list)
    for _, outcome in labelled:
        true, given = classes_of(outcome, path, exact=exact)
        cells[spelling.get(true, true), spelling.get(given, given)].append(outcome)
    return dict(cells)
