"""Finds the rows on which two schemas differ, and what a person must say about each."""

import math
import random
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from schemalint.compare.asking import differ
from schemalint.compare.comparison import USUAL_LABELS
from schemalint.compare.contest import Contest, Settings, digest_of
from schemalint.compare.record import Labels
from schemalint.compare.result import ItemPair
from schemalint.data.calls import as_labels
from schemalint.data.item import Item
from schemalint.data.prose import compared_fields
from schemalint.errors import SchemalintError
from schemalint.runs.dispatcher import BudgetSpent
from schemalint.stored import digest

_LEAST_BATCH, _MOST_BATCH = 8, 200
_STRETCH = 1000  # the most rows that are agreed to at once
_RARE = 1 / 200  # a share of disagreements that leaves no gain worth more calls


@dataclass(frozen=True)
class LabelQuestion:
    """One field of one row. The order of the answers says nothing of which schema gave them."""

    row: str
    item: Item
    field: str
    answers: list[Any]


class Labelling:
    """The sample has one row of each group, so that related rows count once.

    A label counts only once its row has been drawn, in the sample's own random order. One that was
    given for another challenger or prompt was picked by other answers, and would bias the verdict.
    """

    def __init__(self, contest: Contest) -> None:
        self.contest, self.sample, dataset = contest, contest.sample, contest.task.dataset
        columns = [*dataset.inputs, *dataset.extra_columns]
        cells = {row: digest(list(map(i.text, columns))) for row, i in contest.items.items()}
        self.labels = Labels(contest.folder, cells if columns else {})
        self.shapes = contest.task.target.variant().shapes
        known = {digest_of(pair): pair for pair in contest.unlabelled_pairs}  # these are free
        self._add({row: known[row] for row in self._new_rows(known, ())})
        first = list(self.sample.differing)[:USUAL_LABELS]
        if self.sample.drawn == 0 and all(map(self._with_labels, first)):
            self._draw(first)

    @property
    def drawn(self) -> list[str]:
        return list(self.sample.differing)[: self.sample.drawn]

    def to_label(self, settings: Settings) -> list[str]:
        """The next rows for a person. Both schemas answer more rows until enough differ."""
        while True:
            wanted = settings.limit or USUAL_LABELS - len(self.labelled()) % USUAL_LABELS
            self._find(wanted, settings)
            self._draw(rows := self._open()[:wanted])
            unlabelled = [row for row in rows if self._with_labels(row) is None]
            if unlabelled or len(rows) < wanted:
                return unlabelled

    def questions(self, row: str) -> list[LabelQuestion]:
        item, pair = self.contest.items[row], self.sample.differing[row]
        replies = [each.values for each in (pair.baseline, pair.best) if each.values is not None]
        questions = []
        for name in self._needed(row):
            answers = [values.get(name) for values in replies]
            answers = answers[:1] if answers[0] == answers[-1] else answers
            random.Random(f"{self.contest.place(row)} {name}").shuffle(answers)
            questions.append(LabelQuestion(row, item, name, answers))
        return questions

    def labelled(self) -> dict[str, Item]:
        """The rows that count, with their labels: those drawn, and those that the data labels."""
        drawn, items = set(self.drawn), self.contest.items
        rows = (row for row in self.sample.differing if row in items)
        counted = (row for row in rows if row in drawn or items[row].labels)
        return {row: item for row in counted if (item := self._with_labels(row))}

    def _with_labels(self, row: str) -> Item | None:
        """The row's item, if it has every label that it needs. The data's own labels win."""
        if (item := self.contest.items.get(row)) is None:
            return None
        given = self.labels.given.get(row, {}) | item.labels
        if not given or not given.keys() >= set(self._needed(row)):
            return None
        # Where the two agree, any label adds the same to both.
        known = (self.sample.differing[row].baseline.values or {}) | given
        labels = as_labels(self.shapes, {name: known.get(name) for name in self.sample.fields})
        return replace(item, labels=labels)

    def _open(self) -> list[str]:
        done = self.labels.skipped.union(self.labelled())
        rows = self.sample.differing
        return [row for row in rows if row not in done and row in self.contest.items]

    def _draw(self, rows: Sequence[str]) -> None:
        """Let labels count up to the last of these rows."""
        if rows and rows[-1] not in self.drawn:
            self.sample.drawn = list(self.sample.differing).index(rows[-1]) + 1
            self.contest.save_sample()

    def _new_rows(self, among: Container[str], taken: Iterable[str]) -> list[str]:
        """One unlabelled row of each group that has none in the sample, or among those taken."""
        contest = self.contest
        first: dict[str, str] = {}
        items = {row: i for row, i in contest.items.items() if row in among and not i.labels}
        for row in contest.unrelated(items, [*taken, *self.sample.asked]):
            first.setdefault(contest.known[row].group or row, row)
        return list(first.values())

    def _find(self, wanted: int, settings: Settings) -> None:
        """Ask both sides about more rows, until `wanted` that differ are open."""
        contest, sample = self.contest, self.sample
        pool = self._new_rows(contest.items, contest.used.union(sample.tested))
        if not pool and not sample.asked:
            raise SchemalintError(
                "the run's data has no unlabelled row that the run did not use. Add logged inputs "
                "to it, or test on labelled rows with `schemalint confirm`"
            )
        while pool and len(self._open()) < wanted:
            stretch = pool[: min(math.ceil(1.2 * self._rows_for(wanted)), _STRETCH)]
            count = contest.affordable([contest.items[row] for row in stretch], settings)
            asked = len(sample.asked)
            if not count or not settings.wait_for(self._ask(stretch[:count], wanted, settings)):
                settings.notify("The cap is reached. Raise it to look for more rows that differ.")
                break
            pool = pool[len(sample.asked) - asked :]
            if len(sample.asked) >= _STRETCH and len(sample.differing) < _RARE * len(sample.asked):
                break

    def _needed(self, row: str) -> list[str]:
        """The user's scorer may weigh the fields together, so it needs them all."""
        if self.contest.task.options.scorer is not None:
            return self.sample.fields
        pair = self.sample.differing[row]
        return [name for name in self.sample.fields if self._differs(row, pair, [name])]

    def _differs(self, row: str, pair: ItemPair, fields: Sequence[str]) -> bool:
        item, scorer = self.contest.items[row], self.contest.task.scorer
        return differ(pair.baseline.values, pair.best.values, fields, item, scorer)

    def _rows_for(self, wanted: int) -> float:
        share = (len(self.sample.differing) + 0.5) / (len(self.sample.asked) + 1)
        return max((wanted - len(self._open())) / share, _LEAST_BATCH)

    async def _ask(self, rows: list[str], wanted: int, settings: Settings) -> bool:
        """False if the budget ran out. A batch joins the sample whole, or not at all."""
        items = [self.contest.items[row] for row in rows]
        try:
            async with self.contest.asking(items, settings) as ask_both:
                while rows and (found := len(self._open())) < wanted:
                    size = min(max(int(self._rows_for(wanted) / 2), _LEAST_BATCH), _MOST_BATCH)
                    pairs = await ask_both(items[:size], f"{found} of {wanted} rows that differ")
                    self._add(dict(zip(rows, pairs, strict=False)))
                    rows, items = rows[size:], items[size:]
        except BudgetSpent:
            return False
        return True

    def _add(self, pairs: dict[str, ItemPair]) -> None:
        if not pairs:
            return
        sample, contest = self.sample, self.contest
        sample.fields = sample.fields or self._fields(list(pairs.values()))
        for row in sorted(pairs, key=contest.place):
            sample.asked.append(row)
            if self._differs(row, pairs[row], sample.fields):
                sample.differing[row] = pairs[row]
        contest.save_sample()

    def _fields(self, pairs: list[ItemPair]) -> list[str]:
        """Those that the run scored, or else all that can be compared."""
        dataset, standing = self.contest.task.dataset, self.contest.standing
        shared = [n for n in dataset.fields if n in (self.contest.challenger.names or {n})]
        scored = [name for name in shared if name in standing.holdout.baseline_fields]
        if self.shapes.tools:
            return shared
        if dataset.items or scored:
            return scored or shared
        return compared_fields(shared, (pair.baseline.values for pair in pairs))
