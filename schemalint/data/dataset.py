"""Load labelled items from a file, from rows or from a table that was already read."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Literal

from schemalint.data import prose
from schemalint.data.calls import read_calls
from schemalint.data.cells import as_structure, as_text, number_reader
from schemalint.data.conversations import has_no_question
from schemalint.data.formats import Source, read_table
from schemalint.data.groups import find_groups
from schemalint.data.inputs import build_inputs
from schemalint.data.item import Item
from schemalint.data.labels import DOES_NOT_FIT, LabelColumns, choice_tables, read_labels
from schemalint.data.mapping import ColumnChoices, ColumnMap, Parameters, answer_fields, map_columns
from schemalint.data.paths import Row
from schemalint.data.tables import Table, is_blank, listed, listed_rows
from schemalint.data.values import Assertion, label_paths
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold
from schemalint.targets.shapes import Shape, Shapes

__all__ = ["Dataset", "KeepUnlabelled", "Parameters", "load_dataset"]

# "blank" also takes a row whose label cells are all empty as unlabelled, and not as null.
# "if-all" keeps unlabelled rows only if there are no others.
KeepUnlabelled = bool | Literal["blank", "if-all"]

_BATCH = 1000
_BAD_SHARE = 0.02  # So many of the rows may have a label that does not fit. They are left out.
_TOTALS = {"total", "totals", "grandtotal", "sum"}


@dataclass(frozen=True)
class Dataset:
    """Items are numbered from 1 in `Item.row`, so that the file's form leaves no trace in them."""

    items: list[Item]
    fields: list[str]
    notices: list[str]
    fingerprint: str
    inputs: list[str] = field(default_factory=list)  # the titles of the input columns
    extra_columns: list[str] = field(default_factory=list)  # those in use, as they were asked for
    arguments: dict[str, str] = field(default_factory=dict)  # by parameter, for `Item.cell`
    unlabelled: list[Item] = field(default_factory=list)  # numbered after `items`
    path: Path | None = None  # None for rows in memory
    # `load_dataset` with the same settings, for other rows of this kind.
    read_like: "Callable[..., Dataset] | None" = field(default=None, compare=False)


def load_dataset(
    source: Source | Table,
    shapes: Shapes,
    *,
    unlabelled: KeepUnlabelled = False,
    compares_prose: Callable[[str], bool] = lambda path: False,
    unscored: Sequence[str] | None = None,
    reads_labels: bool = True,
    **choices: Any,
) -> Dataset:
    """Read the rows of `source` as inputs, with labels typed by the fields in `shapes`.

    `choices` are those of `ColumnChoices`. With `unlabelled`, rows that have no label are kept,
    and there may be no others. The `unscored` fields are left out of the labels. By default they
    are those that hold prose, unless `compares_prose` accepts their dotted path.
    """
    said = ColumnChoices(**choices)
    required = said.parameters.required if said.parameters else ()
    wanted = [*shapes.field_names(), *said.input_names, *(said.labels or {}).values(), *required]
    table = (
        source.select(range(len(source.rows)))
        if isinstance(source, Table)
        else read_table(source, wanted)
    )
    mapped = map_columns(table, shapes, said, needs_labels=not unlabelled)
    mapped.labels = mapped.labels if reads_labels else LabelColumns()
    titles = mapped.input_titles
    empty = table.where(has_no_question if mapped.as_turns else is_blank, *titles)
    table.skip(dict.fromkeys(empty, f"no input in {listed(titles)}"))
    if _ends_in_a_total(table):
        table.skip({len(table.rows) - 1: "a total"})

    is_bare = len(table.where(is_blank, *mapped.labels.titles.values())) == len(table.rows)
    keeps_blank = unlabelled == "blank" or (is_bare and bool(unlabelled))
    (whole, *others), missing = read_right_answers(
        table, shapes, mapped.labels, blank_is_unlabelled=keeps_blank, tolerated=_BAD_SHARE
    )
    labelled = set(label_paths(whole))
    if not shapes.tools:
        _report_unlabelled_fields(table, shapes, labelled)
    if unscored is None:
        found = prose.prose_fields(shapes, whole, [table.columns[title] for title in titles])
        unscored = _leave_out_prose(table, [p for p in found if not compares_prose(p)], labelled)
    scored = [prose.without_fields(row, unscored) for row in whole] if unscored else whole
    rows = list(zip(scored, whole, *others, strict=True))
    if not unlabelled or (unlabelled == "if-all" and any(scored)):
        table.skip(
            {i: missing.get(i, "nothing to score") for i, row in enumerate(scored) if not row}
        )
        rows = [row for row in rows if row[0]]
    elif bad := [table.rows[index] for index, why in missing.items() if why.endswith(DOES_NOT_FIT)]:
        table.notice(f"the labels of {listed_rows(bad)} do not fit, and are not used")

    items = _items(shapes, said, mapped, rows)
    count = sum(map(bool, scored))
    if count < len(items) and mapped.labels.titles:
        table.notice(f"{len(items) - count:,} of {len(items):,} rows have no label")
    fields = {path[0] for path in mapped.labels.titles} or set(answer_fields(shapes))
    requests = mapped.visible.column(said.request_column) if said.request_column else []
    alike: dict[str, Any] = choices | {
        "slice_column": None,
        "optional_columns": (),
        "extra_columns": [*mapped.extras],
    }
    return Dataset(
        items=items[:count],
        fields=[n for n in shapes.properties(shapes.root) if n in fields and n not in unscored],
        notices=list(table.notices),
        fingerprint=_fingerprint(items, requests),
        inputs=titles,
        extra_columns=list(mapped.extras),
        arguments=mapped.arguments,
        unlabelled=items[count:],
        path=table.path,
        read_like=partial(load_dataset, shapes=shapes, unscored=unscored, **alike),
    )


def read_right_answers(
    table: Table, shapes: Shapes, columns: LabelColumns, **leniency: Any
) -> tuple[list[list[dict[str, Any]]], dict[int, str]]:
    """As `read_labels`, but with a column of labels for each answer that is right."""
    if shapes.tools:
        return read_calls(table, shapes, columns, **leniency)
    read = [read_labels(t, shapes, columns, **leniency) for t in choice_tables(table, columns)]
    return [labels for labels, _ in read], read[0][1]


def _items(
    shapes: Shapes, said: ColumnChoices, mapped: ColumnMap, rows: list[tuple[dict[str, Any], ...]]
) -> list[Item]:
    """An item for each row, the labelled ones first.

    A row is its scored labels, the same with their prose, and then any others that are right too.
    """
    table, scored = mapped.visible.table, [row[0] for row in rows]
    texts, messages = build_inputs(shapes, said, mapped, [row[1] for row in rows])
    slices, reasonings, owners = (
        list(map(as_text, table.columns[title])) if title else [""] * len(rows)
        for title in (mapped.slice, mapped.reasoning, mapped.group)
    )
    families, groups = find_groups(texts, scored, owners)
    if (count := len(set(groups))) < len(rows):
        kinds = f", and rows with the same {mapped.group!r}," if mapped.group else ""
        table.notice(f"near copies{kinds} count once, so its {len(rows):,} rows count as {count:,}")
    if len(set(texts)) < len(texts):
        _report_conflicts(table, texts, scored)
    return [
        Item(
            input=texts[index],
            labels=scored[index],
            row=number,
            slice=slices[index] or None,
            reasoning=reasonings[index] or None,
            columns=Row(mapped.visible, index),
            messages=messages[index],
            whole_answer=None if rows[index][1] == scored[index] else rows[index][1],
            alternatives=rows[index][2:],
            owner=owners[index],
            family=families[index],
            group=groups[index],
            wants_calls=bool(shapes.tools),
        )
        for number, index in enumerate(sorted(range(len(rows)), key=lambda i: not scored[i]), 1)
    ]


def _ends_in_a_total(table: Table) -> bool:
    """Whether the last row has the word "Total", and otherwise only the sums of its columns."""
    filled = [cells for cells in table.columns.values() if not is_blank(cells[-1])]
    if len(table.rows) < 3 or len(filled) < 2 or fold(as_text(filled[0][-1])) not in _TOTALS:
        return False
    try:
        given = [[cell for cell in cells if not is_blank(cell)] for cells in filled[1:]]
        numbers = [list(map(number_reader(cells, whole=False), cells)) for cells in given]
    except ValueError:
        return False
    return all(
        math.isclose(sum(each[:-1]), each[-1]) and each[-1] not in each[:-1] for each in numbers
    )


def _leave_out_prose(table: Table, found: list[str], labelled: Set[str]) -> list[str]:
    if not found:
        return []
    unscored = prose.with_parents(found, labelled)
    how = f"pass --compare {found[0]}=fuzzy, =exact or =FILE.py:FUNCTION"
    if labelled <= set(unscored):
        raise SchemalintError(
            f"{table.name}: nothing is left to score, since the labels for {listed(found)} are "
            f"prose, which a right answer seldom repeats word for word: {how}"
        )
    table.notice(
        f"the labels for {listed(found)} are prose, and are left out of the score; "
        f"to score them, {how}"
    )
    return unscored


def _report_unlabelled_fields(table: Table, shapes: Shapes, labelled: Set[str]) -> None:
    def missing(shape: Shape, parent: str) -> Iterator[str]:
        fields = shapes.properties(shape) or shapes.properties(shapes.entries(shape))
        for name, inner in fields.items():
            if parent + name in labelled:
                yield from missing(inner, f"{parent}{name}.")
            elif parent and not shapes.is_reasoning(name, inner):
                yield parent + name

    if names := list(missing(shapes.root, "")):
        table.notices.append(
            f"{table.name} has no labels for {listed(names)}: what a reply gives there is not "
            "checked, and earns no credit"
        )


def _report_conflicts(table: Table, texts: list[str], labels: list[dict[str, Any]]) -> None:
    first: dict[str, dict[str, Any]] = {}
    labelled = list(compress(zip(table.rows, texts, labels, strict=True), labels))
    rows: dict[str, list[int]] = {
        t: [] for _, t, own in labelled if first.setdefault(t, own) != own
    }
    for row, text, _ in labelled:
        rows.get(text, []).append(row)
    if conflicts := list(map(listed_rows, sorted(rows.values()))):
        more = f"; and {len(conflicts) - 5} more" if len(conflicts) > 5 else ""
        table.notice(
            f"duplicate inputs have conflicting labels in {'; '.join(conflicts[:5])}{more}"
        )


def _fingerprint(items: list[Item], requests: list[Any]) -> str:
    """Stored runs are found by this, so what plain text items add to it must never change."""
    digest = hashlib.sha256()
    for start in range(0, len(items), _BATCH):  # the JSON of one list, a stretch at a time
        content = [
            (i.input, i.whole_answer or i.labels, i.slice, i.reasoning)
            for i in items[start : start + _BATCH]
        ]
        digest.update(f"{', ' if start else '['}{json.dumps(content)[1:-1]}".encode())
    digest.update(b"]")
    messages = [item.messages for item in items if item.messages is not None]
    assertions = [
        (item.row, label.kind)
        for item in items
        for label in item.labels.values()
        if isinstance(label, Assertion)
    ]
    alternatives = [item.alternatives for item in items if item.alternatives]
    for entry in [*messages, *assertions, *alternatives, *map(as_structure, requests)]:
        digest.update(json.dumps(entry, default=repr).encode())
    return digest.hexdigest()
