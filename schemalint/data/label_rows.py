"""Gather the label columns into one typed object for each row."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from schemalint.data import paths
from schemalint.data.cells import as_object, as_structure
from schemalint.data.label_columns import FieldPath, LabelColumns, field_shape, require_field
from schemalint.data.labels import BadLabel, Column, LabelReader, join_fields
from schemalint.data.tables import MISSING, NoRows, Table, is_blank, listed, listed_rows
from schemalint.data.values import as_number, is_empty
from schemalint.errors import SchemalintError
from schemalint.targets.shapes import Shape, Shapes

_INDEX = "\0index"  # a title that no file has


def read_labels(
    table: Table, shapes: Shapes, columns: LabelColumns, names: Mapping[str, Sequence[str]]
) -> list[dict[str, Any]]:
    """An object of labels for each row. Rows that were left unlabelled leave the table."""
    titles = columns.titles
    class_names = _class_names(shapes, titles, names)
    _skip_unanswered(table, columns, class_names)
    texts = dict(zip(table.rows, table.columns[columns.text], strict=True)) if columns.text else {}
    reader = LabelReader(shapes, table.name, texts)
    values = {}
    for path, title in titles.items():
        shape = field_shape(shapes, path)
        cells = table.columns[title]
        if title in columns.answers:
            cells = [inner if isinstance(inner := as_structure(c), list) else c for c in cells]
        if not {title, *paths.ancestors(table, title)}.isdisjoint(columns.answers):
            cells = _fitted(shapes, shape, cells)
        column = Column(title, ".".join(path), table.rows, cells, class_names.get(path, ()))
        values[path] = _read_column(reader, column, shape, table.class_names.get(title))
    table.notices.extend(reader.notices.values())
    labels = _nest(shapes, values, (), len(table.rows))
    strict = [
        path
        for path in titles
        if ".".join(path) in reader.cannot_be_empty and not _has_nullable_parent(shapes, path)
    ]
    if strict:
        unlabelled = table.empty_rows(titles.values(), is_blank)
        kept = table.skip(unlabelled, f"no label in {listed(titles.values())}")
        labels = [labels[index] for index in kept]
        for path in strict:
            _report_empty(table, path, [_label_at(row, path) for row in labels])
    return labels


def read_partial_labels(
    table: Table,
    shapes: Shapes,
    columns: LabelColumns,
    names: Mapping[str, Sequence[str]],
    *,
    blank_is_unlabelled: bool,
) -> list[dict[str, Any]]:
    """Like `read_labels`, but a row that is not labelled stays, and gets an empty object."""
    labels: list[dict[str, Any]] = [{} for _ in table.rows]
    blank = table.empty_rows(columns.titles.values(), is_blank)
    if all(blank):
        return labels
    rest = table.copy()
    rest.columns[_INDEX] = list(range(len(labels)))
    with suppress(NoRows):
        if blank_is_unlabelled:
            rest.skip(blank, "no label")
        found = read_labels(rest, shapes, columns, names)
        for index, row in zip(rest.columns[_INDEX], found, strict=True):
            labels[index] = row
    added = rest.notices[len(table.notices) :]
    table.notices += [text for text in added if not text.startswith(f"{table.name}: skipped ")]
    return labels


def as_label(shapes: Shapes, field: str, value: Any) -> Any:
    """A reply's value as a label. JSON does not tell a free mapping from an object."""
    if isinstance(value, dict | list) and value:
        with suppress(BadLabel):
            return read_label(shapes, field, value)
    return value


def read_label(shapes: Shapes, field: str, cell: Any) -> Any:
    """One cell, as the type of a top-level field. Raises `BadLabel`."""
    column = Column(field, field, [1], [cell])
    return LabelReader(shapes, "").read(column, field_shape(shapes, (field,)))[0]


def _class_names(
    shapes: Shapes, titles: Mapping[FieldPath, str], names: Mapping[str, Sequence[str]]
) -> dict[FieldPath, Sequence[str]]:
    by_path = {require_field(shapes, field): given for field, given in names.items()}
    for path in by_path.keys() - titles.keys():
        field = ".".join(path)
        raise SchemalintError(
            f"--label-names names the classes of {field}, which has no column of its own: "
            f"pass --label {field}=COLUMN"
        )
    return by_path


def _skip_unanswered(
    table: Table, columns: LabelColumns, class_names: Mapping[FieldPath, Sequence[str]]
) -> None:
    """Where a format marks a row as not labelled, it does not mean that the answer is null."""
    for title in dict.fromkeys(columns.answers):
        cells = table.columns[title]
        has_objects = title not in columns.titles.values() and any(map(as_object, cells))
        empty = [as_object(cell) is None if has_objects else is_blank(cell) for cell in cells]
        table.skip(empty, f"no label in {title!r}")
    for path, title in columns.titles.items():
        if path in class_names or title in table.class_names:  # Hugging Face's hidden labels
            hidden = [as_number(cell) == -1 for cell in table.columns[title]]
            table.skip(hidden, f"the class -1 in {title!r}, which stands for no label")


def _read_column(
    reader: LabelReader, column: Column, shape: Shape, own_names: Sequence[str] | None
) -> list[Any]:
    """Names that the file gives its classes are used, unless the field takes only the numbers."""
    if column.class_names or not own_names:
        return reader.read(column, shape)
    try:
        return reader.read(replace(column, class_names=own_names), shape)
    except BadLabel:
        with suppress(BadLabel):
            return reader.read(column, shape)
        raise


def _fitted(shapes: Shapes, shape: Shape, cells: list[Any]) -> list[Any]:
    """Tools put even a single choice in a list."""
    if {"array", None} & {option.get("type") for option in shapes.options(shape)}:
        return cells
    return [cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in cells]


def _has_nullable_parent(shapes: Shapes, path: FieldPath) -> bool:
    parents = (field_shape(shapes, path[:depth]) for depth in range(1, len(path)))
    return any(map(shapes.is_nullable, parents))


def _label_at(labels: Any, path: FieldPath) -> Any:
    for name in path:
        labels = labels.get(name, MISSING) if isinstance(labels, dict) else MISSING
    return labels


def _report_empty(table: Table, path: FieldPath, labels: list[Any]) -> None:
    if rows := [row for row, label in zip(table.rows, labels, strict=True) if label is None]:
        table.notices.append(
            f"{table.name}: {'.'.join(path)} is labelled as empty in {listed_rows(rows)}, but the "
            "field cannot be null, so any value there counts as invented"
        )


def _nest(
    shapes: Shapes, values: dict[FieldPath, list[Any]], parent: FieldPath, height: int
) -> list[dict[str, Any]]:
    """Gather the columns under `parent` into objects, with keys in the class's order."""
    fields: dict[str, list[Any]] = {}
    for name, shape in shapes.properties(field_shape(shapes, parent)).items():
        path = (*parent, name)
        if path in values:
            fields[name] = values[path]
        elif any(other[: len(path)] == path for other in values):
            nullable = shapes.is_nullable(shape)
            objects = _nest(shapes, values, path, height)
            fields[name] = [None if nullable and is_empty(entry) else entry for entry in objects]
    return join_fields(fields, height)
