"""What the search items and the mistakes so far show about one labelled field."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from textwrap import shorten
from typing import Any

from schemalint.edits import Label
from schemalint.schema.wire import WireField
from schemalint.scoring.outcome import Outcome
from schemalint.search.asked import is_masked
from schemalint.search.forms import REPEATED, copied_share
from schemalint.search.history import Candidate, History
from schemalint.search.labelled import LabelledObject, entries, unmatched
from schemalint.search.parameters import Parameter
from schemalint.search.privacy import Privacy

MOST_FIELDS = 8  # that get options at once
OFTEN_WRONG = 0.1  # A field with fewer mistakes is left alone, unless the others are as good.
MOST_LABELS = 12  # that are described at once
MOST_FREE_VALUES = 30  # for free text or a number to count as a list of labels
UNSEEN_SHARE = 0.02  # of new inputs whose value may be missing from that list


@dataclass(frozen=True)
class Example:
    index: int  # of the search item
    input: str
    value: Any
    context: str  # what a label applies to: the input, or the rest of a nested object


@dataclass(frozen=True)
class Mistake:
    input: str
    missed: list[Any]
    extra: list[Any]


@dataclass(frozen=True)
class FieldData:
    owner: LabelledObject
    field: WireField
    examples: list[Example]  # those that no candidate has answered come first
    mistakes: list[Mistake]
    privacy: Privacy

    @property
    def place(self) -> tuple[str, str]:
        return self.owner.name, self.field.name

    @property
    def parameter(self) -> Parameter:
        return Parameter(*self.place, "description")

    @cached_property
    def values(self) -> list[Any]:
        return [value for example in self.examples for value in entries(example.value)]

    @cached_property
    def labels(self) -> list[Label]:
        """Its closed list, or those of its few values that an edit may name. Otherwise empty."""
        if len(lists := self.field.label_lists) == 1:
            return [label for label in lists[0] if isinstance(label, Label)]
        if not all(type(value) in (str, int, bool) for value in self.values):
            return []
        if copied_share([(e.input, v) for e in self.examples for v in entries(e.value)]) >= 0.5:
            return []  # Names, products and places stay open, however few of them were seen.
        counts = Counter(self.values)
        # Good and Turing: values seen once tell how often a new input has a value never seen.
        is_closed = list(counts.values()).count(1) <= UNSEEN_SHARE * len(self.values)
        is_few = 1 < len(counts) <= min(MOST_FREE_VALUES, len(self.values) / 4)
        found = sorted(counts, key=lambda v: (type(v) is str, v)) if is_closed and is_few else []
        return list(filter(self.may_name, found))

    @property
    def is_whole_answer(self) -> bool:
        return self.owner.is_root and len(self.owner.scored) == 1

    @property
    def mistakes_labels(self) -> bool:
        """Whether the model takes one label for another, rather than giving one where none fits."""
        invented = sum(not mistake.missed for mistake in self.mistakes)
        is_invented = self.field.kind != "list" and invented > len(self.mistakes) / 2
        return bool(self.labels) and not is_invented

    def may_name(self, value: Label) -> bool:
        return self.privacy.may_list(value, (example.index for example in self.examples_of(value)))

    @cached_property
    def confusions(self) -> Counter[tuple[Label, Label]]:
        """How often the first label was taken for the second."""
        pairs = (pair for m in self.mistakes for pair in zip(m.missed, m.extra, strict=False))
        return Counter(pair for pair in pairs if all(label in self.labels for label in pair))

    @cached_property
    def wrong_labels(self) -> list[Label]:
        """Those that were missed or wrongly given, the commonest first."""
        involved = (label for m in self.mistakes for label in (*m.missed, *m.missed, *m.extra))
        counts = Counter(label for label in involved if label in self.labels)
        return [label for label, _ in counts.most_common()]

    @property
    def labels_to_describe(self) -> list[Label]:
        """All of a short list, and those of a long one that go wrong. The worst come first."""
        others = self.labels if len(self.labels) <= MOST_LABELS else []
        return list(filter(self.examples_of, dict.fromkeys([*self.wrong_labels, *others])))

    def examples_of(self, label: Label) -> list[Example]:
        return [example for example in self.examples if label in entries(example.value)]


def fields_with_mistakes(
    history: History, leader: Candidate, asked: Mapping[int, str], privacy: Privacy
) -> list[FieldData]:
    """The worst first. Other candidates stand in on the items that the leader has not seen."""
    candidates = (*sorted(history.measured, key=lambda each: each.accuracy), leader)
    outcomes = {i: o for c in candidates for i, o in c.outcomes.items()}
    indices = sorted(filter(asked.__contains__, history.examples), key=outcomes.__contains__)

    def may_learn(field: WireField, value: Any, index: int) -> bool:
        """A function may restore in its answer what it had masked in its request."""
        return bool(field.label_lists) or not is_masked(value, history.items[index], asked[index])

    found = []
    for owner in history.space.objects.values():
        for field in owner.scored:
            if (owner.name, field.name) in history.space.restrictions.frozen:
                continue
            mistakes = [
                mistake
                for index in filter(asked.__contains__, outcomes)
                if (mistake := _mistake(owner, field, outcomes[index], asked[index]))
                and may_learn(field, [mistake.missed, mistake.extra], index)
            ]
            examples = [
                Example(index, text, row[field.name], context)
                for index in (indices if mistakes else ())
                for text, item in [(asked[index], history.items[index])]
                for row in owner.rows(item.labels)
                if field.name in row and may_learn(field, row[field.name], index)
                for context in [owner.context(field, row) or text]
                if not is_masked(context, item, text)
            ]
            found += [FieldData(owner, field, examples, mistakes, privacy)] if examples else []
    found.sort(key=lambda data: -len(data.mistakes))
    least = min(OFTEN_WRONG * len(outcomes), len(found[0].mistakes) / 2) if found else 0
    most = MOST_FIELDS
    if history.tools:  # A parameter is in few of the items, and each call has few of them.
        least, most = min(least, REPEATED), 2 * MOST_FIELDS
    return [data for data in found if len(data.mistakes) >= least][:most]


def excerpt(text: str, length: int) -> str:
    """On one line. Text with no spaces, such as Chinese, is cut between characters."""
    short = shorten(text[: 4 * length], length, placeholder=" ...")
    return short if len(short) > length / 2 else " ".join(text[:length].split())


def _mistake(
    owner: LabelledObject, field: WireField, outcome: Outcome, asked: str
) -> Mistake | None:
    top = owner.under or field.name
    mark = outcome.fields.get(owner.path_of(field), outcome.fields.get(top, outcome.score))
    if top not in outcome.expected.keys() & outcome.fields or mark >= 1:
        return None
    wanted, given = (owner.values(field, side) for side in (outcome.expected, outcome.values))
    missed, extra = unmatched(wanted, given), unmatched(given, wanted)
    return Mistake(asked, missed, extra) if missed or extra or owner.is_root else None
