"""What `label` and `confirm` keep: samples and looks in the run's store, and a file of labels."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from schemalint.compare.result import RESULT, EvalResult, ItemPair, read_result
from schemalint.errors import SchemalintError
from schemalint.runs.databases import STORE_FILE
from schemalint.runs.store import LATER, Store
from schemalint.stored import to_json

M = TypeVar("M", bound=BaseModel)
_EXPORTS = (RESULT, "rewrite.patch", "schema.json", "report.html", "items.csv")


class Sample(BaseModel):
    """The rows that the original and one challenger have answered, by `input_digest`."""

    fields: list[str] = []  # those that are compared
    asked: list[str] = []  # a random sample of the rows with no label
    differing: dict[str, ItemPair] = {}  # of those, in a random order
    drawn: int | None = None  # how many of those were put up for labelling; None is all
    tested: dict[str, ItemPair] = {}  # the labelled rows of second tests


class Looks(BaseModel):
    by_the_run: int  # the run's own tests of the gain on the data's labels
    evidence: list[str] = []  # a digest of the labels of each later look


def read(run_dir: Path, name: str, default: M) -> M:
    with Store.of_finished(run_dir, later=True) as store:
        return _read(store, name, default)


def _read(store: Store, name: str, default: M) -> M:
    try:
        return type(default).model_validate(store.decision(name) or default)
    except ValueError:
        raise SchemalintError(
            f"the store {store.ledger.database.name} is damaged: restore it, or start a new run"
        ) from None


def keep(run_dir: Path, name: str, value: BaseModel) -> None:
    (run_dir / LATER).mkdir(exist_ok=True)  # It shows `outdates_verdicts` that there are some.
    with Store.of_finished(run_dir, later=True) as store:
        store.ledger.record(name, to_json(value))


def count_look(run_dir: Path, evidence: str, by_the_run: int) -> int:
    """The number of this look. The same evidence again is the same look."""
    with Store.of_finished(run_dir, later=True) as store, store.ledger.deciding("looks"):
        looks = _read(store, "looks", Looks(by_the_run=by_the_run))
        if evidence not in looks.evidence:
            looks.evidence.append(evidence)
            store.ledger.record("looks", to_json(looks))
    return looks.by_the_run + looks.evidence.index(evidence) + 1


def forget_verdicts(run_dir: Path, *, replies_too: bool = False) -> None:
    """Drop all that `label` and `confirm` worked out from answers. A person's labels stay."""
    if (run_dir / STORE_FILE).is_file() or (run_dir / LATER).is_dir():
        with Store.of_finished(run_dir, later=True) as store:
            store.ledger.forget(replies_too=replies_too)
    for name in _EXPORTS:
        (run_dir / LATER / name).unlink(missing_ok=True)


def outdates_verdicts(run_dir: Path, result: EvalResult) -> bool:
    """Whether `result` measured something other than the eval that it is about to replace.

    More rows or fewer are no such change, so long as the rows that both have came out the same.
    """
    if not (run_dir / LATER).is_dir():
        return False
    try:
        earlier = read_result(run_dir / RESULT)
    except SchemalintError:
        return True
    if not isinstance(earlier, EvalResult):
        return True
    before, after = _findings(earlier), _findings(result)
    shared = before.keys() & after.keys()
    is_same = shared and all(before[text] == after[text] for text in shared)
    return not is_same or earlier.metric.name != result.metric.name


def _findings(result: EvalResult) -> dict[str, list[str]]:
    """By input, what each cell asked and got. As text, since the order of keys matters."""
    found: dict[str, list[str]] = {}
    for cell in result.results:
        differing = set(cell.difference.rows if cell.difference else ())
        for each in {outcome.input: outcome for outcome in cell.outcomes}.values():
            seen = [each.request, each.reply.text, each.values, each.expected, each.score]
            seen += [each.group, each.row in differing]
            found.setdefault(each.input, []).append(json.dumps(seen, default=str))
    return found


class Labels:
    """A person's labels, by `input_digest`. Each is appended to a file as it is given.

    `cells` has a digest of each row's cells, by which its labels outlast a change of template.
    """

    def __init__(self, folder: Path, cells: Mapping[str, str]) -> None:
        self.path = folder / "labels.jsonl"
        self.given: dict[str, dict[str, Any]] = {}
        self.skipped: set[str] = set()
        self._cells, rows = cells, {digest: row for row, digest in cells.items()}
        with suppress(FileNotFoundError):
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError, TypeError, KeyError):  # a line that a crash cut short
                    row = (saved := json.loads(line))["row"]
                    row = row if row in cells else rows.get(saved.get("cells"), row)
                    self._take(row, saved["labels"])

    def save(self, row: str, labels: dict[str, Any] | None) -> None:
        """These fields' labels replace earlier ones. None skips the row."""
        if labels is not None and labels.items() <= self.given.get(row, {}).items():
            return
        line = json.dumps({"row": row, "labels": labels, "cells": self._cells.get(row)})
        try:
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("a", encoding="utf-8") as file:
                file.write("\n" + line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise SchemalintError(f"cannot write {self.path}: {error.strerror}") from None
        self._take(row, labels)

    def _take(self, row: str, labels: dict[str, Any] | None) -> None:
        if labels is None:
            self.given.pop(row, None)
            self.skipped.add(row)
        else:
            self.given.setdefault(row, {}).update(labels)
            self.skipped.discard(row)
