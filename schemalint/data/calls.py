"""The labels of a set of tools: the calls that each row wants, with their arguments."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from schemalint.data.cells import as_structure, as_text
from schemalint.data.labels import (
    BadLabel,
    Cells,
    LabelColumns,
    LabelReader,
    as_label,
    unlabelled_rows,
)
from schemalint.data.tables import ERROR, MISSING, Table, is_blank, listed
from schemalint.data.values import is_object
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold
from schemalint.targets.shapes import Shape, Shapes
from schemalint.targets.tools import ARGUMENTS, TOOL, joined

_Call = tuple[str, dict[str, list[Any]]]  # A tool comes with the right values of each parameter.
_NO_TOOL = {"", "none", "null", "notool", "nan", "na"}


def read_calls(
    table: Table,
    shapes: Shapes,
    columns: LabelColumns,
    *,
    blank_is_unlabelled: bool = False,
    tolerated: float = 0.0,
) -> tuple[list[list[dict[str, Any]]], dict[int, str]]:
    """As `read_labels`, but with a column of labels for each further right value of an argument.

    A label has every parameter of its tool. An absent one is null, and so is one at its default.
    """
    titles, indexes = columns.titles, range(len(table.rows))
    if titles and (TOOL,) not in titles:
        raise SchemalintError(f"{table.name} does not say which tool: pass --label tool=COLUMN")
    missing = unlabelled_rows(table, columns, blank_is_unlabelled)
    for index in table.where(lambda cell: cell is MISSING, *titles.values()):
        missing.setdefault(index, f"no label in {listed(titles.values())}")
    kept, reader = [i for i in indexes if i not in missing], LabelReader(shapes, table, None)
    rows = _read_rows(table, shapes, columns, kept, reader) if kept else {}
    missing |= reader.misfits(tolerated * len(kept))
    counts = (len(v) for calls, _ in rows.values() for _, each in calls for v in each.values())

    def labels(index: int, choice: int) -> dict[str, Any]:
        calls, has_arguments = rows[index]
        both = joined([(n, {k: v[choice % len(v)] for k, v in each.items()}) for n, each in calls])
        return both if has_arguments else {TOOL: both[TOOL]}

    return [
        [{} if index in missing else labels(index, choice) for index in indexes]
        for choice in range(max(counts, default=1))
    ], missing


def as_labels(shapes: Shapes, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a reply, or those that a person gave, as labels."""
    if not shapes.tools:
        return {name: as_label(shapes, name, value) for name, value in values.items()}
    table = Table("", [1], {name: [value] for name, value in values.items()})
    with suppress(BadLabel):
        return read_calls(table, shapes, LabelColumns({(name,): name for name in values}))[0][0][0]
    return dict(values)


def _read_rows(
    table: Table, shapes: Shapes, columns: LabelColumns, kept: list[int], reader: LabelReader
) -> dict[int, tuple[list[_Call], bool]]:
    """Each row's calls, and whether their arguments are labelled."""
    title = columns.titles[TOOL,]
    tools = Cells(title, TOOL, kept, [table.columns[title][index] for index in kept])
    names = reader.each(tools, lambda cell: _names(cell, shapes), [])
    parts = {path[1]: table.columns[each] for path, each in columns.titles.items() if path[1:]}
    whole = columns.titles.get((ARGUMENTS,))
    if not whole and not parts:
        return {i: ([(n, {}) for n in each], False) for i, each in zip(kept, names, strict=True)}
    cells = [table.columns[whole][i] if whole else {k: parts[k][i] for k in parts} for i in kept]
    arguments, rows = Cells(whole or ARGUMENTS, ARGUMENTS, kept, cells), {}
    needed = {name: _needed(shapes, shape) for name, shape in shapes.tools.items()}
    fields = {name: shapes.properties(shape) for name, shape in shapes.tools.items()}

    def call(tool: str, given: Mapping[str, Any]) -> _Call:
        cells = dict.fromkeys(fields[tool].keys() - needed[tool])
        for key, cell in ((str(key), cell) for key, cell in given.items() if not is_blank(cell)):
            name = key if key in fields[tool] else shapes.find_field(shapes.tools[tool], key)
            if name is None:
                reader.notice(arguments, f"{key!r} is not scored, since {tool} does not take it")
            else:
                cells[name] = cell
        return tool, {
            k: _choices(cells[k], x, shapes) for k, x in fields[tool].items() if k in cells
        }

    objects = reader.each(arguments, _objects, [])
    for place, (own, given) in enumerate(zip(names, objects, strict=True)):
        own = own * len(given) if len(own) == 1 and given else own
        if any(given) and len(given) != len(own):
            reader.refuse(arguments, place, f"must have an object for each of {len(own)} calls")
        given = given if len(given) == len(own) else [{}] * len(own)
        is_left_out = is_blank(cells[place]) and any(needed[name] for name in own)
        rows[kept[place]] = list(map(call, own, given)), not is_left_out
    _type_values({index: calls for index, (calls, _) in rows.items()}, shapes, arguments, reader)
    return rows


def _names(cell: Any, shapes: Shapes) -> list[str]:
    value = as_structure(cell)
    if cell is ERROR:
        raise ValueError("is no value: mend the formula, or clear the cell")
    parts = value if isinstance(value, list | tuple) else re.split(r"[+,;|\n]", as_text(cell))
    known, names = {fold(name): name for name in shapes.tools}, []
    for text in map(as_text, parts):
        if name := text if text in shapes.tools else known.get(fold(text)):
            names.append(name)
        elif text != "-" and fold(text) not in _NO_TOOL:
            near = difflib.get_close_matches(text, shapes.tools) or shapes.tools
            raise ValueError(f"is none of the tools (try {listed(near)})")
    return names


def _objects(cell: Any) -> list[Mapping[str, Any]]:
    if cell is not ERROR and as_text(cell).lower() in ("", "null"):
        return []
    value = as_structure(cell)
    objects = [as_structure(each) or {} for each in (value if isinstance(value, list) else [value])]
    if not all(isinstance(each, Mapping) for each in objects):
        raise ValueError("is not a JSON object")
    return objects


def _needed(shapes: Shapes, shape: Shape) -> set[str]:
    """The parameters that can't be null. Where a label lacks one, it is not scored."""
    required = {name for option in shapes.options(shape) for name in option.get("required", ())}
    fields = shapes.properties(shape)
    return {name for name in required & fields.keys() if not shapes.is_nullable(fields[name])}


def _choices(cell: Any, shape: Shape, shapes: Shapes) -> list[Any]:
    """A list gives several right values, unless it could be one value of the parameter."""
    if not (cell and (depth := _depth(cell)) and depth > max(_depths(shape, shapes, depth))):
        return [cell]
    return [None if is_blank(value) else value for value in sorted(cell, key=is_blank)]


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _depths(shape: Shape, shapes: Shapes, most: int) -> Iterator[int]:
    """How deep the lists of a shape may nest. With no type, that is the `most` that is asked."""
    for option in shapes.options(shape) or [{}]:
        if option.get("type") == "array" and most:
            yield 1 + max(_depths(shapes.entries(option), shapes, most - 1))
        else:
            yield 0 if option.keys() & {"type", "enum", "const", "properties"} else most


def _type_values(
    rows: Mapping[int, Sequence[_Call]], shapes: Shapes, whole: Cells, reader: LabelReader
) -> None:
    """Read in place all the values of each tool's parameter together, as a column of its type."""
    places: dict[tuple[str, str], list[tuple[int, list[Any], int]]] = defaultdict(list)
    for index, calls in rows.items():
        for tool, choices in calls:
            for name, values in choices.items():
                given = (at for at, value in enumerate(values) if value is not None)
                places[tool, name] += [(index, values, at) for at in given]
    for (tool, name), found in places.items():
        shape = shapes.properties(shapes.tools[tool])[name]
        indexes, cells = [index for index, *_ in found], [each[at] for _, each, at in found]
        labels = reader.read(Cells(whole.title, f"{ARGUMENTS}.{name}", indexes, cells), shape)
        for (_, values, at), label in zip(found, labels, strict=True):
            values[at] = None if label == shape.get("default") else _filled(label, shape, shapes)


def _filled(label: Any, shape: Shape, shapes: Shapes) -> Any:
    """Inside an argument too, what is absent is null."""
    if isinstance(label, list):
        return [_filled(entry, shapes.entries(shape), shapes) for entry in label]
    if not is_object(label):
        return label
    needed, fields = _needed(shapes, shape), shapes.properties(shape)
    names = (name for name in fields if name in label or name not in needed)
    return {name: _filled(label.get(name), fields[name], shapes) for name in names}
