"""Load labelled items from a file, from rows or from a table that was already read."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from schemalint.data import exports, paths, prose, templates
from schemalint.data.cells import as_structure, as_text, number_reader
from schemalint.data.conversations import has_no_question
from schemalint.data.formats import Source, read_table
from schemalint.data.groups import grouped
from schemalint.data.input_columns import Parameters, reasoning_column
from schemalint.data.input_plan import InputOptions, Plan, build_inputs, plan_inputs
from schemalint.data.item import Item
from schemalint.data.label_columns import LabelColumns, answer_fields, choose_labels, no_labels
from schemalint.data.label_rows import read_labels, read_partial_labels
from schemalint.data.rows import Row, Unlabelled
from schemalint.data.tables import NoRows, Table, is_blank, listed, listed_rows
from schemalint.data.values import Assertion, label_paths
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold
from schemalint.targets.shapes import Shape, Shapes

__all__ = ["Dataset", "KeepUnlabelled", "Parameters", "Source", "load_dataset"]

# "blank" also takes a row whose label cells are all empty as unlabelled, and not as null.
# "if-all" keeps unlabelled rows only if there are no others.
KeepUnlabelled = bool | Literal["blank", "if-all"]

_BATCH = 1000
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
    inputs: Sequence[str] = (),
    template: str | None = None,
    labels: Mapping[str, str] | None = None,
    slice_column: str | None = None,
    group: str | None = None,
    label_names: Mapping[str, Sequence[str]] | None = None,
    extra_columns: Sequence[str] = (),
    optional_columns: Sequence[str] = (),
    parameters: Parameters | None = None,
    request_column: str | None = None,
    unlabelled: KeepUnlabelled = False,
    compares_prose: Callable[[str], bool] = lambda path: False,
    unscored: Sequence[str] | None = None,
) -> Dataset:
    """Read the rows of `source` as inputs, with labels typed by the fields in `shapes`.

    A request may depend on `extra_columns` besides its input, and on those `optional_columns`
    that the data has and that are no labels. With `parameters`, the inputs are the arguments of a
    function, and with `request_column` they are logged requests. With `unlabelled`, rows that have
    no label are kept, and there may be no others. The `unscored` fields are left out of the labels.
    By default they are those that hold prose, unless `compares_prose` accepts their dotted path.
    """
    labels = labels or {}
    pieces = None if template is None else templates.parse(template)
    names = [request_column] if request_column else _input_names(inputs, pieces)
    if isinstance(source, Table):
        table = source.copy()
    else:
        wanted = [*names, *labels.values(), *(parameters.required if parameters else ())]
        table = read_table(source, [*shapes.field_names(), *wanted])
    layout = exports.recognize(table, shapes.field_names())

    named = {name: paths.require(table, name) for name in names}
    label_columns = choose_labels(table, shapes, layout, labels, set(named.values()))
    label_titles = set(label_columns.titles.values())
    if not label_titles:
        problem = no_labels(table, shapes, layout)
        if not unlabelled:
            raise SchemalintError(f"{problem}. To search without labels, pass --teacher MODEL")
        table.notices.append(problem)
    slice_title = paths.require(table, slice_column) if slice_column else None
    group_title = paths.require(table, group) if group else None
    reasoning_title = reasoning_column(table, {*named.values(), *label_titles, *layout.replies})
    visible = Unlabelled(table, label_titles)
    options = InputOptions(
        named, pieces, extra_columns, optional_columns, parameters, request_column is not None
    )
    taken = {*label_titles, slice_title or "", group_title or ""}
    plan = plan_inputs(visible, shapes, layout, options, taken)

    _drop_rows_without_input(visible, plan)
    label_columns.text = _text_of_spans(plan)
    expected = _labels(table, shapes, label_columns, label_names or {}, unlabelled)
    built = build_inputs(visible, shapes, plan, expected)
    labelled = {path for row in expected for path in label_paths(row)}
    _report_unlabelled_fields(table, shapes, labelled)
    if unscored is None:
        found = [
            p for p in prose.prose_fields(shapes, expected, built.texts) if not compares_prose(p)
        ]
        unscored = _leave_out_prose(table, found, labelled)
    scored = [prose.without_fields(row, unscored) for row in expected] if unscored else expected
    slices, reasonings = _texts(table, slice_title), _texts(table, reasoning_title)
    owners = _texts(table, group_title)
    unlabelled = not any(expected) if unlabelled == "if-all" else unlabelled
    without = [index for index, row in enumerate(scored) if unlabelled and not row]
    order = [*(index for index, row in enumerate(scored) if row), *without]
    if left := [
        row for row, labels in zip(table.rows, scored, strict=True) if not (labels or unlabelled)
    ]:
        table.notices.append(f"{table.name}: skipped {listed_rows(left)}, with nothing to score")
    items = [
        Item(
            built.texts[index],
            scored[index],
            number,
            slices[index] or None,
            reasonings[index] or None,
            Row(visible, index),
            built.messages[index],
            expected[index] if unscored else None,
            owners[index],
        )
        for number, index in enumerate(order, 1)
    ]
    items = grouped(items)
    if (groups := len({item.group for item in items})) < len(items):
        kinds = f"near copies, and rows with the same {group_title!r}," if group else "near copies"
        table.notices.append(
            f"{table.name}: {kinds} count once, so its {len(items):,} rows count as {groups:,}"
        )
    count = len(items) - len(without)
    _report_conflicts(table, [table.rows[index] for index in order[:count]], items[:count])
    if without and label_titles:
        table.notices.append(f"{table.name}: {len(without):,} of {len(items):,} rows have no label")
    fields = {path[0] for path in label_columns.titles} or set(answer_fields(shapes))
    return Dataset(
        items[:count],
        [
            name
            for name in shapes.properties(shapes.root)
            if name in fields and name not in unscored
        ],
        list(table.notices),
        _fingerprint(items, visible.column(request_column) if request_column else []),
        plan.titles,
        list(plan.extras),
        plan.arguments,
        items[count:],
        table.path,
        partial(
            load_dataset,
            shapes=shapes,
            inputs=inputs,
            template=template,
            labels=labels,
            group=group,
            unscored=unscored,
            label_names=label_names,
            extra_columns=list(plan.extras),
            parameters=parameters,
            request_column=request_column,
        ),
    )


def _labels(
    table: Table,
    shapes: Shapes,
    columns: LabelColumns,
    names: Mapping[str, Sequence[str]],
    keep: KeepUnlabelled,
) -> list[dict[str, Any]]:
    if keep == "if-all" and not all(table.empty_rows(columns.titles.values(), is_blank)):
        with suppress(NoRows):
            return read_labels(table, shapes, columns, names)
    if not keep:
        return read_labels(table, shapes, columns, names)
    return read_partial_labels(table, shapes, columns, names, blank_is_unlabelled=keep == "blank")


def _input_names(inputs: Sequence[str], template: templates.Template | None) -> Sequence[str]:
    if template is None:
        return inputs
    names = [placeholder.name for placeholder in templates.placeholders(template)]
    if unused := [name for name in inputs if fold(name) not in map(fold, names)]:
        raise SchemalintError(f"the template does not use the input column {listed(unused)}")
    return names


def _drop_rows_without_input(source: Unlabelled, plan: Plan) -> None:
    table = source.table
    is_empty = has_no_question if plan.as_turns else is_blank
    table.skip(table.empty_rows(plan.titles, is_empty), f"no input in {listed(plan.titles)}")
    if _ends_in_a_total(table):
        table.skip([row == table.rows[-1] for row in table.rows], "a total")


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


def _text_of_spans(plan: Plan) -> str | None:
    """The input column into which the offsets of labelled spans point."""
    named = [title for title in plan.titles if fold(title.rpartition(".")[2]) == "text"]
    return next(iter(plan.titles if len(plan.titles) == 1 else named), None)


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
    table.notices.append(
        f"{table.name}: the labels for {listed(found)} are prose, and are left out of the score; "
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


def _texts(table: Table, title: str | None) -> list[str]:
    return [""] * len(table.rows) if title is None else list(map(as_text, table.columns[title]))


def _report_conflicts(table: Table, numbers: list[int], items: list[Item]) -> None:
    first: dict[str, Item] = {}
    rows: dict[str, list[int]] = {
        item.input: [] for item in items if first.setdefault(item.input, item).labels != item.labels
    }
    if not rows:
        return
    for row, item in zip(numbers, items, strict=True):
        rows.get(item.input, []).append(row)
    conflicts = list(map(listed_rows, sorted(rows.values())))
    more = f"; and {len(conflicts) - 5} more" if len(conflicts) > 5 else ""
    table.notices.append(
        f"{table.name}: duplicate inputs have conflicting labels in "
        f"{'; '.join(conflicts[:5])}{more}"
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
    for entry in [*messages, *assertions, *map(as_structure, requests)]:
        digest.update(json.dumps(entry, default=repr).encode())
    return digest.hexdigest()
