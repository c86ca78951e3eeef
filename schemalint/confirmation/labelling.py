"""Finds the rows on which two schemas differ, and what a person must say about each."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from schemalint.compare.gain import USUAL_LABELS
from schemalint.confirmation.asking import affordable, open_asker
from schemalint.confirmation.comparison import Comparison, digest_of
from schemalint.confirmation.record import Labels
from schemalint.confirmation.settings import Settings
from schemalint.data.agreement import compared_fields
from schemalint.data.item import Item
from schemalint.data.label_rows import as_label
from schemalint.errors import SchemalintError
from schemalint.runs.disagreement import differ
from schemalint.runs.dispatcher import BudgetSpent
from schemalint.search.result import ItemPair

_LEAST_BATCH, _MOST_BATCH = 8, 200
_STRETCH = 1000  # the most rows that are agreed to at once
_RARE = 1 / 200  # a share of disagreements that leaves no gain worth more calls


@dataclass(frozen=True)
class Question:
    """One field of one row. The order of the answers says nothing of which schema gave them."""

    row: str
    item: Item
    field: str
    answers: list[Any]


class Labelling:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.sample = comparison.sample
        self.labels = Labels(comparison.folder)
        self.shapes = comparison.task.target.variant().shapes
        # The run's own replies are free.
        known = {digest_of(pair): pair for pair in comparison.unlabelled_pairs}
        rows = known.keys() & comparison.items.keys() - set(self.sample.asked)
        self._add({row: known[row] for row in rows if not comparison.items[row].labels})

    def to_label(self, settings: Settings) -> list[str]:
        """The next rows for a person. Both schemas answer more rows until enough differ."""
        wanted = settings.limit or USUAL_LABELS - len(self.labelled()) % USUAL_LABELS
        comparison, sample = self.comparison, self.sample
        taken = comparison.used.union(sample.asked, sample.tested)
        pool = [row for row, item in comparison.items.items() if not (item.labels or row in taken)]
        if not pool and not sample.asked:
            raise SchemalintError(
                "the run's data has no unlabelled row that the run did not use. Add logged inputs "
                "to it, or test on labelled rows with `schemalint confirm`"
            )
        while pool and len(self._open()) < wanted:
            stretch = pool[: min(math.ceil(1.2 * self._rows_for(wanted)), _STRETCH)]
            count = affordable(comparison, [comparison.items[row] for row in stretch], settings)
            asked = len(sample.asked)
            if not count or not settings.wait_for(self._ask(stretch[:count], wanted, settings)):
                settings.notify("The cap is reached. Raise it to look for more rows that differ.")
                break
            pool = pool[len(sample.asked) - asked :]
            if len(sample.asked) >= _STRETCH and len(sample.differing) < _RARE * len(sample.asked):
                break
        return self._open()[:wanted]

    def questions(self, row: str) -> list[Question]:
        item, pair = self.comparison.items[row], self.sample.differing[row]
        replies = [each.values for each in (pair.baseline, pair.best) if each.values is not None]
        questions = []
        for name in self._needed(row):
            answers = [values.get(name) for values in replies]
            answers = answers[:1] if answers[0] == answers[-1] else answers
            random.Random(f"{self.comparison.place(row)} {name}").shuffle(answers)
            questions.append(Question(row, item, name, answers))
        return questions

    def labelled(self) -> dict[str, Item]:
        """The rows that differ and have every label that they need. The data's own labels win."""
        found = {}
        for row, pair in self.sample.differing.items():
            if (item := self.comparison.items.get(row)) is None:
                continue
            given = self.labels.given.get(row, {}) | item.labels
            if given and given.keys() >= set(self._needed(row)):
                # Where the two agree, any label adds the same to both.
                known = (pair.baseline.values or {}) | given
                labels = {n: as_label(self.shapes, n, known.get(n)) for n in self.sample.fields}
                found[row] = replace(item, labels=labels)
        return found

    def _open(self) -> list[str]:
        done = self.labels.skipped.union(self.labelled())
        rows = self.sample.differing
        return [row for row in rows if row not in done and row in self.comparison.items]

    def _needed(self, row: str) -> list[str]:
        """The user's scorer may weigh the fields together, so it needs them all."""
        if self.comparison.task.options.scorer is not None:
            return self.sample.fields
        pair = self.sample.differing[row]
        return [name for name in self.sample.fields if self._differs(row, pair, [name])]

    def _differs(self, row: str, pair: ItemPair, fields: Sequence[str]) -> bool:
        item, scorer = self.comparison.items[row], self.comparison.task.scorer
        return differ(pair.baseline.values, pair.best.values, fields, item, scorer)

    def _rows_for(self, wanted: int) -> float:
        share = (len(self.sample.differing) + 0.5) / (len(self.sample.asked) + 1)
        return max((wanted - len(self._open())) / share, _LEAST_BATCH)

    async def _ask(self, rows: list[str], wanted: int, settings: Settings) -> bool:
        """False if the budget ran out. A batch joins the sample whole, or not at all."""
        items = [self.comparison.items[row] for row in rows]
        try:
            async with open_asker(self.comparison, items, settings) as asker:
                while rows and (found := len(self._open())) < wanted:
                    asker.status = f"{found} of {wanted} rows that differ"
                    size = min(max(int(self._rows_for(wanted) / 2), _LEAST_BATCH), _MOST_BATCH)
                    self._add(dict(zip(rows, await asker.pairs(items[:size]), strict=False)))
                    rows, items = rows[size:], items[size:]
        except BudgetSpent:
            return False
        return True

    def _add(self, pairs: dict[str, ItemPair]) -> None:
        if not pairs:
            return
        sample, comparison = self.sample, self.comparison
        sample.fields = sample.fields or self._fields(list(pairs.values()))
        for row in sorted(pairs, key=comparison.place):
            sample.asked.append(row)
            if self._differs(row, pairs[row], sample.fields):
                sample.differing[row] = pairs[row]
        comparison.save_sample()

    def _fields(self, pairs: list[ItemPair]) -> list[str]:
        """Those that the run scored, or else all that can be compared."""
        dataset, standing = self.comparison.task.dataset, self.comparison.standing
        shared = [n for n in dataset.fields if n in (self.comparison.challenger.names or {n})]
        scored = [name for name in shared if name in standing.holdout.baseline_fields]
        if dataset.items or scored:
            return scored or shared
        return compared_fields(shared, (pair.baseline.values for pair in pairs))
