"""The rows to label as a spreadsheet, and reading it back once it is filled in."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from schemalint.compare.labelling import Labelling
from schemalint.data.cells import as_text
from schemalint.data.conversations import as_turns
from schemalint.data.dataset import read_right_answers
from schemalint.data.inputs import transcript
from schemalint.data.item import Item
from schemalint.data.labels import LabelColumns
from schemalint.data.tables import Table, is_blank, listed
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold

ID = "id"
_ROW_ID = re.compile(r"row-[0-9a-f]{12}")  # which no spreadsheet takes for a number or a date


def blank_rows(labelling: Labelling, rows: Sequence[str]) -> list[dict[str, Any]]:
    """An id, the inputs, and an empty cell for each field. Neither schema's answer is shown."""
    dataset, fields = labelling.contest.task.dataset, labelling.sample.fields
    taken = {fold(name) for name in (ID, *fields)}
    columns = {
        f"{name} (input)" if fold(name) in taken else name: name
        for name in (*dataset.inputs, *dataset.extra_columns)
    }
    return [
        {ID: _id(row)}
        | {title: _text(labelling.contest.items[row], name) for title, name in columns.items()}
        | dict.fromkeys(fields, "")
        for row in rows
    ]


def is_sheet(table: Table) -> bool:
    title = table.find(ID)
    return title is not None and any(_ROW_ID.fullmatch(as_text(c)) for c in table.columns[title])


def take_sheet(labelling: Labelling, table: Table) -> list[str]:
    """Save the sheet's labels, and return notices. Nothing is saved if a cell is at fault."""
    shapes, fields = labelling.shapes, labelling.sample.fields
    rows = {_id(row): row for row in labelling.contest.items}
    ids = [as_text(cell) for cell in table.columns[table.find(ID) or ID]]
    if not (known := [index for index, each in enumerate(ids) if each in rows]):
        raise SchemalintError(
            f"{table.name} is the sheet of another run: "
            "make a new one with `schemalint label --export`"
        )
    titles = {name: title for name in fields if (title := table.find(name))}
    if not titles:
        raise SchemalintError(
            f"{table.name} has no column for {listed(fields)}: restore its header"
        )
    unknown = sum(bool(each) for each in ids) - len(known)
    table = table.select(known)
    columns = LabelColumns({(name,): title for name, title in titles.items()})
    (read, *_), _ = read_right_answers(table, shapes, columns, blank_is_unlabelled=True)
    properties = shapes.properties(shapes.root)
    found: dict[str, dict[str, Any]] = {}
    for index, labels in enumerate(read):
        given = {
            name: label
            for name, label in labels.items()
            if not is_blank(table.columns[titles[name]][index])
            or label in ([], {})
            or shapes.tools
            or shapes.is_nullable(properties[name])
        }
        if given and found.setdefault(ids[known[index]], given) != given:
            raise SchemalintError(
                f"{table.name}, row {table.rows[index]}: {ids[known[index]]} is there twice, "
                "with different labels: keep one"
            )
    for each, labels in found.items():
        labelling.labels.save(rows[each], labels)
    notices = []
    if empty := len(known) - sum(map(bool, read)):
        notices.append(f"{table.name}: rows left empty, which do not count: {empty}")
        notices += [hint] if (hint := empty_hint(labelling)) else []
    if unknown:
        notices.append(f"{table.name}: rows whose id is not of this run, left out: {unknown}")
    return notices


def empty_hint(labelling: Labelling) -> str | None:
    """How to say that there is nothing to find, where that is an answer."""
    shapes = labelling.shapes
    fields = [shapes.properties(shapes.root)[name] for name in labelling.sample.fields]
    if shapes.tools:
        return "Where no tool should be called, write none."
    if all(map(shapes.is_nullable, fields)):
        return "Where the right answer is no value, write null."
    is_list = [any(o.get("type") == "array" for o in shapes.options(each)) for each in fields]
    if all(listy or shapes.is_nullable(f) for listy, f in zip(is_list, fields, strict=True)):
        return "Where the right answer is an empty list, write []."
    return None


def _id(row: str) -> str:
    return f"row-{row[:12]}"


def _text(item: Item, name: str) -> str:
    cell = item.cell(name)
    if turns := as_turns(cell):
        return transcript(turns)
    inline = cell.get("bytes") if isinstance(cell, Mapping) else cell
    return " ".join(item.input.split())[:200] if isinstance(inline, bytes) else as_text(cell)
