"""Read the label columns as one object for each row, typed by the schema's fields.

Whole columns are read at once, so that what one cell leaves open the others can settle.
"""

import difflib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic import BaseModel

from schemalint.data import cells, paths
from schemalint.data.tables import ERROR, MISSING, Table, is_blank, listed, listed_rows
from schemalint.data.values import Entries, as_number, is_empty
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import words
from schemalint.targets.models import MEMBER_NAMES
from schemalint.targets.shapes import Shape, Shapes, choices

FieldPath = tuple[str, ...]

DOES_NOT_FIT = "that does not fit its field"
_NULL_WORDS = {"null", "none", "nan", "n/a", "na", "#n/a", "-"}
_LIST_SEPARATORS = "\n;|,"
_MAX_DEPTH = 40
_MOST_SHOWN = 30
_MOST_BAD_ROWS = 20_000  # Past this many, the reading stops.
_OFFSET_KEYS = [
    *[("start", "end"), ("begin", "end"), ("start_offset", "end_offset")],
    *[("start_char", "end_char"), ("startOffset", "endOffset")],
]
_SPAN_WORDS = {"text", "value", "span", "mention", "entity", "quote", "name", "word", "phrase"}


class BadLabel(SchemalintError):
    """A cell that is not of its field's type."""


@dataclass
class LabelColumns:
    """`answers` are columns of whole answers: a row in which one is empty is not labelled."""

    titles: dict[FieldPath, str] = field(default_factory=dict)
    answers: list[str] = field(default_factory=list)
    class_names: dict[FieldPath, Sequence[str]] = field(default_factory=dict)
    text: str | None = None  # the column into which the offsets of spans point
    lists_choices: bool = False  # Each cell lists the values that are right.


def read_labels(
    table: Table,
    shapes: Shapes,
    columns: LabelColumns,
    *,
    blank_is_unlabelled: bool = False,
    tolerated: float = 0.0,
) -> tuple[list[dict[str, Any]], dict[int, str]]:
    """An object of labels for each row, and why it is empty for the rows at some indexes.

    Raises `BadLabel`, unless the share of rows with a bad cell is at most `tolerated`.
    """
    titles, indexes = columns.titles, range(len(table.rows))
    missing = unlabelled_rows(table, columns, blank_is_unlabelled)
    kept = [index for index in indexes if index not in missing]
    reader = LabelReader(shapes, table, columns.text)
    values = {path: reader.read_column(columns, path, kept) for path in titles}
    missing |= reader.misfits(tolerated * len(kept))
    for path in titles:
        parents = (field_shape(shapes, path[:depth]) for depth in range(1, len(path)))
        if ".".join(path) in reader.cannot_be_empty and not any(map(shapes.is_nullable, parents)):
            missing = unlabelled_rows(table, columns, True) | missing
            empty = [i for i, value in zip(kept, values[path], strict=True) if value is None]
            if rows := [table.rows[index] for index in empty if index not in missing]:
                table.notice(
                    f"{'.'.join(path)} is labelled as empty in {listed_rows(rows)}, "
                    "but the field cannot be null, so any value there counts as invented"
                )
    labels = dict(zip(kept, _nest(shapes, values, (), len(kept)), strict=True))
    return [{} if index in missing else labels[index] for index in indexes], missing


def choice_tables(table: Table, columns: LabelColumns) -> list[Table]:
    """Where cells list the right values, a table of each first one, of each second one and so on.

    An empty text in a list means that the value may be left out.
    """
    lists = {
        title: [sorted(c, key=is_blank) if isinstance(c, list) and c else [c] for c in cells]
        for title, cells in table.columns.items()
        if columns.lists_choices and title in columns.titles.values()
    }
    tables = []
    for place in range(max((len(v) for column in lists.values() for v in column), default=1)):
        chosen = {title: [v[place % len(v)] for v in column] for title, column in lists.items()}
        notices = [] if place else table.notices
        tables.append(replace(table, columns=table.columns | chosen, notices=notices))
    return tables


def read_label(shapes: Shapes, name: str, cell: Any) -> Any:
    """One cell, as the type of a top-level field. Raises `BadLabel`."""
    reader = LabelReader(shapes, Table("", [1], {}), None)
    [label] = reader.read(Cells(name, name, [0], [cell]), field_shape(shapes, (name,)))
    if reader.bad:
        raise reader.error()
    return label


def as_label(shapes: Shapes, name: str, value: Any) -> Any:
    """A reply's value as a label. JSON does not tell a free mapping from an object."""
    if isinstance(value, dict | list) and value:
        with suppress(BadLabel):
            return read_label(shapes, name, value)
    return value


@dataclass(frozen=True)
class Cells:
    """Cells with the indexes of their rows. `path` is the field that they label."""

    title: str
    path: str
    rows: list[int]
    cells: list[Any]
    class_names: Sequence[str] = ()

    def select(self, indexes: list[int]) -> "Cells":
        rows = [self.rows[index] for index in indexes]
        return replace(self, rows=rows, cells=[self.cells[index] for index in indexes])


class LabelReader:
    """Turns cells into JSON data under attribute names. MISSING marks a field left unlabelled."""

    def __init__(self, shapes: Shapes, table: Table, text: str | None) -> None:
        """`text` is the column into which the offsets of spans point."""
        self._shapes, self._table, self._text = shapes, table, text
        self.notices: dict[str, None] = {}  # a set, in order
        self.cannot_be_empty: set[str] = set()
        self.bad: dict[int, list[tuple[str, str]]] = {}  # each row's bad columns and their faults

    def misfits(self, most: float) -> dict[int, str]:
        """End the reading, and say why each bad row has no label. Raises if there are too many."""
        if len(self.bad) > most:
            raise self.error()
        self._table.notices.extend(self.notices)
        return {i: f"a label in {x[0][0]!r} {DOES_NOT_FIT}" for i, x in sorted(self.bad.items())}

    def error(self) -> BadLabel:
        """Every bad cell. Those with the same fault share a line."""
        name, rows = self._table.name, defaultdict(list)
        for index, faults in sorted(self.bad.items()):
            for fault in dict.fromkeys(faults):
                rows[fault].append(self._table.rows[index])
        lines = [
            f"{name}, {listed_rows(numbers)}, column {title!r}: {fault}" if name else fault
            for (title, fault), numbers in rows.items()
        ]
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = [f"and at least {len(lines) - _MOST_SHOWN:,} more"]
        return BadLabel("\n".join(lines))

    def read_column(self, columns: LabelColumns, path: FieldPath, rows: list[int]) -> list[Any]:
        table, title, shape = self._table, columns.titles[path], field_shape(self._shapes, path)
        given = list(map(table.columns[title].__getitem__, rows))
        if title in columns.answers:
            given = [
                inner if isinstance(inner := cells.as_structure(c), list) else c for c in given
            ]
        options = self._shapes.options(shape)
        is_single = {"array", None}.isdisjoint(option.get("type") for option in options)
        if is_single and not {title, *paths.ancestors(table, title)}.isdisjoint(columns.answers):
            # Tools put even a single choice in a list.
            given = [c[0] if isinstance(c, list) and len(c) == 1 else c for c in given]
        column = Cells(title, ".".join(path), rows, given, columns.class_names.get(path, ()))
        if not column.class_names and title in table.class_names:
            # The file's names for its classes are used, unless the field takes only numbers.
            named = replace(column, class_names=table.class_names[title])
            if self._fit(named, shape) or not self._fit(column, shape):
                column = named
        return self.read(column, shape)

    def _fit(self, column: Cells, shape: Shape) -> tuple[bool, bool, int] | None:
        """None if a cell does not fit the shape. Otherwise the greater, the better they do."""
        trial = LabelReader(self._shapes, self._table, self._text)
        with suppress(BadLabel):
            values = trial.read(column, shape)
            keys = sum(len(value) for value in values if isinstance(value, dict))
            return None if trial.bad else (not trial.notices, not _is_free_text(shape), keys)
        return None

    def read(self, column: Cells, shape: Shape) -> list[Any]:
        options = self._shapes.options(shape)
        nullable = self._shapes.is_nullable(shape)
        null_words = _null_words(options) if nullable else set()
        given = [
            index
            for index, cell in enumerate(column.cells)
            if not is_blank(cell)
            and not (null_words and isinstance(cell, str) and cell.strip().lower() in null_words)
        ]
        if len(given) == len(column.cells):
            return self._read_given(column, options)
        values = dict(zip(given, self._read_given(column.select(given), options), strict=True))
        return [
            values[index] if index in values else self._empty(column, index, shape, nullable)
            for index in range(len(column.cells))
        ]

    def _empty(self, column: Cells, index: int, shape: Shape, nullable: bool) -> Any:
        """What an empty cell or an absent key stands for."""
        if column.cells[index] is ERROR:
            self.refuse(column, index, "is no value: mend the formula, or clear the cell")
        if nullable or column.cells[index] is ERROR:
            return None
        options = self._shapes.options(shape)
        if any(option.get("type") == "array" for option in options):
            return []
        if any(map(_is_mapping, options)):
            return Entries()
        if "default" in shape:
            return shape["default"]
        self.cannot_be_empty.add(column.path)
        return MISSING if column.cells[index] is MISSING else None

    def _read_given(self, column: Cells, options: list[Shape]) -> list[Any]:
        if not column.cells:
            return []
        if column.path.count(".") > _MAX_DEPTH:
            self.refuse(column, 0, f"is nested over {_MAX_DEPTH} deep")
            raise self.error()
        if len(options) > 1:
            return self._read_union(column, options)
        shape = options[0] if options else {}
        if "properties" in shape:
            return self._read_objects(column, shape)
        if _is_mapping(shape):
            return self._read_mappings(column, shape)
        if shape.get("type") == "array":
            return self._read_lists(column, shape)
        if shape.get("type") == "string" and _is_free_text(shape):
            texts = [self._span_text(column, i, c) or c for i, c in enumerate(column.cells)]
            column = replace(column, cells=texts)
        if not column.class_names:
            return self.each(column, _cell_reader(column.cells, shape))
        read = _cell_reader(list(column.class_names), shape)
        return self.each(column, cells.class_reader(read, column.class_names))

    def _read_union(self, column: Cells, options: list[Shape]) -> list[Any]:
        """Give each cell to the option that fits it best, then read each option's cells."""
        groups = defaultdict(list)
        for index in range(len(column.cells)):
            fits = (self._fit(column.select([index]), option) for option in options)
            if fitting := {place: fit for place, fit in enumerate(fits) if fit}:
                groups[max(fitting, key=fitting.__getitem__)].append(index)
            else:
                self.refuse(column, index, "fits none of the field's types")
        values: dict[int, Any] = {}
        for place, indexes in groups.items():
            read = self._read_given(column.select(indexes), [options[place]])
            values.update(zip(indexes, read, strict=True))
        return [values.get(index) for index in range(len(column.cells))]

    def _read_objects(self, column: Cells, shape: Shape) -> list[Any]:
        objects = self._with_span_texts(
            column, self.each(column, lambda cell: _read_mapping(_as_span(cell)), {}), shape
        )
        keys = dict.fromkeys(key for entry in objects for key in entry)
        names = {key: self._shapes.find_field(shape, str(key)) for key in keys}
        unknown = [key for key, name in names.items() if name is None]
        if unknown and len(unknown) == len(names):
            index = next(index for index, entry in enumerate(objects) if entry)
            self.refuse(column, index, f"has none of the keys {listed(shape['properties'])}")
            raise self.error()
        if unknown:
            self.notice(column, f"{listed(unknown)} not scored: no such field")
        objects = [{names[key]: cell for key, cell in entry.items()} for entry in objects]
        fields = {}
        for name, inner_shape in shape["properties"].items():
            if name in names.values() and not self._shapes.is_reasoning(name, inner_shape):
                inner = [entry.get(name, MISSING) for entry in objects]
                path = f"{column.path}.{name}"
                fields[name] = self.read(replace(column, path=path, cells=inner), inner_shape)
        # An object that labels no field says that there is nothing, not that anything will do.
        return [entry or Entries() for entry in _join_fields(fields, len(objects))]

    def _with_span_texts(self, column: Cells, objects: list[Any], shape: Shape) -> list[Any]:
        """Give the text of each span to the field of free text that no key labels."""
        keys = {key for entry in objects for key in entry}
        labelled = {self._shapes.find_field(shape, str(key)) for key in keys}
        named = [
            name
            for name, inner_shape in shape["properties"].items()
            if name not in labelled
            and not _SPAN_WORDS.isdisjoint(words(name)[-1:])
            and any(map(_is_free_text, self._shapes.options(inner_shape)))
            and not self._shapes.is_reasoning(name, inner_shape)
        ]
        if len(named) != 1:
            return objects
        texts = [self._span_text(column, index, entry) for index, entry in enumerate(objects)]
        return [
            {**e, named[0]: text} if text else e for e, text in zip(objects, texts, strict=True)
        ]

    def _span_text(self, column: Cells, index: int, cell: Any) -> str | None:
        """The text of a cell that is a span: its own, or that of the input between its offsets."""
        span = _as_span(cell)
        if not isinstance(span, Mapping):
            return None
        for first, last in _OFFSET_KEYS:
            start, end = span.get(first), span.get(last)
            if isinstance(start, int) and isinstance(end, int):
                text = self._table.columns[self._text][column.rows[index]] if self._text else None
                if isinstance(span.get("text"), str) or not isinstance(text, str):
                    return span.get("text")
                if not 0 <= start < end <= len(text):
                    self.refuse(column, index, "has offsets that lie outside the input")
                return text[start:end]
        return None

    def _read_mappings(self, column: Cells, shape: Shape) -> list[Any]:
        mappings = self.each(column, _read_mapping, {})
        inner = held if isinstance(held := shape.get("additionalProperties"), dict) else {}
        values = self._read_entries(column, [list(each.values()) for each in mappings], inner)
        return [
            Entries(zip(map(str, mapping), entries, strict=True))
            for mapping, entries in zip(mappings, values, strict=True)
        ]

    def _read_lists(self, column: Cells, shape: Shape) -> list[Any]:
        bare = "".join(c for c in column.cells if isinstance(c, str) and not _is_bracketed(c))
        separator = next((mark for mark in _LIST_SEPARATORS if mark in bare), None)
        if separator:
            self.notice(column, f"cells were split into lists at {separator!r}")
        lists = self.each(column, lambda cell: _read_list(cell, separator), [])
        return self._read_entries(column, lists, self._shapes.entries(shape))

    def _read_entries(self, column: Cells, lists: list[list[Any]], shape: Shape) -> list[Any]:
        rows = [row for row, entries in zip(column.rows, lists, strict=True) for _ in entries]
        flat = [entry for entries in lists for entry in entries]
        values = iter(self.read(replace(column, rows=rows, cells=flat), shape))
        return [list(islice(values, len(entries))) for entries in lists]

    def each(self, column: Cells, read: Callable[[Any], Any], instead: Any = None) -> list[Any]:
        """A bad cell is noted, and gives `instead`."""
        remembering = lru_cache(maxsize=4096, typed=True)(read)
        values: list[Any] = []
        for index, cell in enumerate(column.cells):
            try:
                simple = type(cell) in (str, int, float, bool)
                values.append(remembering(cell) if simple else read(_plain(cell)))
            except (ValueError, RecursionError) as error:
                is_deep = isinstance(error, RecursionError)
                self.refuse(column, index, "is nested too deeply" if is_deep else str(error))
                values.append(instead)
        return values

    def refuse(self, column: Cells, index: int, reason: str) -> None:
        try:
            shown = (
                "an error such as #REF!" if (cell := column.cells[index]) is ERROR else repr(cell)
            )
        except RecursionError:
            shown = "[[[...]]]"
        shown = shown if len(shown) <= 60 else f"{shown[:40]}...{shown[-17:]}"
        fault = column.title, f"the label for {column.path}, {shown}, {reason}"
        self.bad.setdefault(column.rows[index], []).append(fault)
        if len(self.bad) > _MOST_BAD_ROWS:
            raise self.error()

    def notice(self, column: Cells, text: str) -> None:
        self.notices[f"{self._table.name}, labels for {column.path}: {text}"] = None


def _join_fields(fields: Mapping[str, list[Any]], height: int) -> list[dict[str, Any]]:
    """Turn a column for each field into an object for each row."""
    objects: list[dict[str, Any]] = [{} for _ in range(height)]
    for name, values in fields.items():
        for entry, value in zip(objects, values, strict=True):
            if value is not MISSING:
                entry[name] = value
    return objects


def _cell_reader(column: list[Any], shape: Shape) -> cells.CellReader:
    if (allowed := choices(shape)) is not None:
        return cells.choice_reader(allowed, shape.get(MEMBER_NAMES, {}))
    if shape.get("format") in cells.TEMPORAL_FORMATS:
        return cells.temporal_reader(column, shape["format"])
    match shape.get("type"):
        case "integer" | "number" as kind:
            return cells.number_reader(column, whole=kind == "integer")
        case "boolean":
            return cells.read_boolean
        case "string":
            return cells.read_string
    return _read_anything


def _read_anything(cell: Any) -> Any:
    if isinstance(cell, Mapping):
        return Entries({str(key): _read_anything(value) for key, value in cell.items()})
    if isinstance(cell, list | tuple):
        return [_read_anything(entry) for entry in cell]
    return cell if cell is None or isinstance(cell, int | float) else cells.as_text(cell)


def _read_mapping(cell: Any) -> Mapping[Any, Any]:
    value = cells.read_structure(cell)
    if not isinstance(value, Mapping):
        raise ValueError("is not a JSON object")
    return value


def _as_span(cell: Any) -> Any:
    """spaCy and doccano write a span as a list of its start, its end and its label."""
    match cell:
        case [int() as start, int() as end, str() as label]:
            return {"start": start, "end": end, "label": label}
    return cell


def _read_list(cell: Any, separator: str | None) -> list[Any]:
    if isinstance(cell, str) and not _is_bracketed(cell):
        return [part for part in (cell.split(separator) if separator else [cell]) if part.strip()]
    value = cells.read_structure(cell)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, list | tuple) else [value]


def _plain(cell: Any) -> Any:
    """Rows given in Python may hold models, enum members and NumPy values."""
    if isinstance(cell, BaseModel):
        return dict(cell)
    if isinstance(cell, Enum):
        return cell.value
    return cell.tolist() if hasattr(cell, "tolist") else cell


def _null_words(options: list[Shape]) -> set[str]:
    """The words that mean null, less those that could be a value of the field."""
    if any(map(_is_free_text, options)):
        return {"null"}
    return _NULL_WORDS - {str(c).lower() for o in options for c in choices(o) or () if c}


def _is_bracketed(text: str) -> bool:
    return text.lstrip().startswith(("[", "{"))


def _is_mapping(shape: Shape) -> bool:
    return shape.get("type") == "object" and "properties" not in shape


def _is_free_text(shape: Shape) -> bool:
    return (
        shape.get("type", "string") == "string"
        and choices(shape) is None
        and shape.get("format") not in cells.TEMPORAL_FORMATS
    )


def field_shape(shapes: Shapes, path: FieldPath) -> Shape:
    shape = shapes.root
    for name in path:
        shape = shapes.properties(shape)[name]
    return shape


def find_field(shapes: Shapes, name: str) -> FieldPath | None:
    if (whole := shapes.find_field(shapes.root, name)) is not None:
        return (whole,)
    path: FieldPath = ()
    for part in name.split("."):
        found = shapes.find_field(field_shape(shapes, path), part)
        if found is None:
            return None
        path = (*path, found)
    return path


def require_field(shapes: Shapes, name: str) -> FieldPath:
    path = find_field(shapes, name)
    if path is None:
        fields = shapes.properties(shapes.root)
        near = difflib.get_close_matches(name, fields) or fields
        raise SchemalintError(f"cannot label {name!r}: no such field (try {listed(near)})")
    return path


def unlabelled_rows(table: Table, columns: LabelColumns, blank_too: bool) -> dict[int, str]:
    """Where a format marks a row as not labelled, it does not mean that the answer is null."""
    titles = columns.titles.values()
    blank = table.where(is_blank, *titles) if blank_too else []
    missing = dict.fromkeys(blank, f"no label in {listed(titles)}")
    for path, title in columns.titles.items():
        if path in columns.class_names or title in table.class_names:  # as Hugging Face hides them
            hidden = table.where(lambda cell: as_number(cell) == -1, title)
            missing |= dict.fromkeys(
                hidden, f"the class -1 in {title!r}, which stands for no label"
            )
    for title in columns.answers:
        given = table.columns[title]
        if title not in columns.titles.values() and any(map(cells.as_object, given)):
            given = list(map(cells.as_object, given))
        missing |= {i: f"no label in {title!r}" for i, cell in enumerate(given) if is_blank(cell)}
    return missing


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
    return _join_fields(fields, height)
