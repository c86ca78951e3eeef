"""Load labelled items from a file, from rows or from a table that was already read."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from schemalint.data import exports, paths, templates
from schemalint.data.cells import as_structure, as_text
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
from schemalint.data.values import Assertion
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold
from schemalint.targets.shapes import Shapes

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
) -> Dataset:
    """Read the rows of `source` as inputs, with labels typed by the fields in `shapes`.

    A request may depend on `extra_columns` besides its input, and on those `optional_columns`
    that the data has and that are no labels. With `parameters`, the inputs are the arguments of a
    function, and with `request_column` they are logged requests. With `unlabelled`, rows that have
    no label are kept, and there may be no others.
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
    expected = _labels(table, shapes, label_columns, label_names or {}, unlabelled)
    built = build_inputs(visible, shapes, plan, expected)
    slices, reasonings = _texts(table, slice_title), _texts(table, reasoning_title)
    owners = _texts(table, group_title)
    unlabelled = not any(expected) if unlabelled == "if-all" else unlabelled
    without = [index for index, row in enumerate(expected) if unlabelled and not row]
    order = [*sorted(set(range(len(expected))).difference(without)), *without]
    items = [
        Item(
            built.texts[index],
            expected[index],
            number,
            slices[index] or None,
            reasonings[index] or None,
            Row(visible, index),
            built.messages[index],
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
    labelled = {path[0] for path in label_columns.titles} or set(answer_fields(shapes))
    return Dataset(
        items[:count],
        [name for name in shapes.properties(shapes.root) if name in labelled],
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
    first = next(filter(None, (as_text(cells[-1]) for cells in table.columns.values())))
    if fold(first) in _TOTALS and len(table.rows) > 1:
        table.skip([row == table.rows[-1] for row in table.rows], "a total")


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
        content = [(i.input, i.labels, i.slice, i.reasoning) for i in items[start : start + _BATCH]]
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
