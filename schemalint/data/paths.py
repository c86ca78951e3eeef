"""Reach into columns of objects and lists by dotted paths, such as `votes.0.mood`.

A label may lie inside another column, so `Unlabelled` uses the same paths to cut it out.
"""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from schemalint.data.cells import as_object, as_structure, as_text
from schemalint.data.conversations import without_reply
from schemalint.data.tables import ERROR, MISSING, Table, is_blank, listed, merge_spellings
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold

# Tools keep a row's own columns in an object of one of these names. Its keys need no path.
_WRAPPERS = ("inputs", "input", "data", "vars", "item", "annotation")
_INDEX = re.compile(r"-?\d{1,9}")


def require(table: Table, name: str) -> str:
    """The title of the column that the user named, which is added if it lies inside another."""
    title = find(table, name)
    if title is None:
        near = difflib.get_close_matches(name, table.columns, n=1)
        hint = f"did you mean {near[0]!r}?" if near else f"it has {listed(table.columns)}"
        raise SchemalintError(f"{table.name} has no column {name!r}: {hint}")
    return title


def find(table: Table, name: str) -> str | None:
    found = _follow(table, name)
    for wrapper in _WRAPPERS:
        if found is None and any(fold(key) == fold(name) for key in keys_of(table, wrapper)):
            found = _follow(table, f"{wrapper}.{name}")
    flattened = (table.find(prefix + name) for prefix in ("inputs.", "input.", "data.", "input_"))
    return found or next(filter(None, flattened), None)


def _follow(table: Table, name: str) -> str | None:
    if name in table.origins:
        return name
    # Matching loosely ignores the sign of an index, so it is only for the file's own columns.
    found = table.find(name)
    if found is not None and found not in table.origins:
        return found
    outer, _, key = name.rpartition(".")
    parent = _follow(table, outer) if outer else None
    if parent is None:
        return found
    if _INDEX.fullmatch(key):
        entries = [_entry(as_structure(cell), int(key)) for cell in table.columns[parent]]
        if any(entry is not MISSING for entry in entries):
            return table.add(f"{parent}.{key}", entries, parent, key)
    inner = members(table, parent)
    loose = (title for other, title in inner.items() if fold(other) == fold(key))
    return inner.get(key) or next(loose, found)


def keys_of(table: Table, name: str) -> list[str]:
    """The keys of a column's objects, going by a sample. An unknown column has none."""
    title = name if name in table.columns else {fold(t): t for t in table.columns}.get(fold(name))
    cells = table.sample(title) if title else []
    return list(dict.fromkeys(str(key) for cell in cells for key in as_object(cell) or ()))


def members(table: Table, title: str) -> dict[str, str]:
    """Add a column for each key of a column's objects, and return their titles by key."""
    if not any(map(as_object, table.sample(title))):
        return {}
    objects = [as_object(cell) for cell in table.columns[title]]
    for index, (cell, entry) in enumerate(zip(table.columns[title], objects, strict=True)):
        if entry is None and not is_blank(cell):
            if (notice := f"{table.place(index, title)}: not a JSON object") not in table.notices:
                table.notices.append(notice)
            break
    keys = dict.fromkeys(key for entry in objects for key in entry or ())
    columns = {str(key): [(entry or {}).get(key, MISSING) for entry in objects] for key in keys}
    return {
        key: table.add(f"{title}.{key}", cells, title, key)
        for key, cells in merge_spellings(columns).items()
    }


def ancestors(table: Table, title: str) -> dict[str, list[str | None]]:
    """The columns that a column was made from, each with the keys that lead from it."""
    found: dict[str, list[str | None]] = {}
    keys: list[str | None] = []
    while title in table.origins:
        title, key = table.origins[title]
        found[title] = keys = [key, *keys]
    return found


def _without(cell: Any, keys: Sequence[str | None]) -> Any:
    """A copy of a cell that lacks what the keys lead to. None stands for the reply in it."""
    if not keys:
        return MISSING
    key, value = keys[0], as_structure(cell)
    if key is None:
        return MISSING if (rest := without_reply(value)) is None else rest
    if isinstance(value, Mapping):
        kept = {
            k: _without(v, keys[1:]) if fold(str(k)) == fold(key) else v for k, v in value.items()
        }
        return {k: v for k, v in kept.items() if v is not MISSING}
    if _INDEX.fullmatch(key) and (entry := _entry(value, int(key))) is not MISSING:
        entries = list(value)
        entries[int(key)] = _without(entry, keys[1:])
        return [entry for entry in entries if entry is not MISSING]
    return cell


def _entry(value: Any, index: int) -> Any:
    fits = isinstance(value, list | tuple) and -len(value) <= index < len(value)
    return value[index] if fits else MISSING


class Unlabelled:
    """A table with its labels out of reach."""

    def __init__(self, table: Table, labels: Set[str]) -> None:
        self.table = table
        self._labels = labels
        self.cells: dict[str, list[Any]] = {}  # what `column` gives for each name
        self.titles = {"_".join(t.lower().split()): t for t in table.columns if t not in labels}

    def is_label(self, title: str) -> bool:
        return not self._labels.isdisjoint([title, *ancestors(self.table, title)])

    def without_labels(self, title: str) -> list[Any]:
        """A column's cells, less any label that lies inside them."""
        if title not in self.cells:
            cells = self.table.columns[title]
            for label in sorted(self._labels, reverse=True):
                if (keys := ancestors(self.table, label).get(title)) is not None:
                    cells = [_without(cell, keys) for cell in cells]
            self.cells[title] = cells
        return self.cells[title]

    def column(self, name: str) -> list[Any]:
        if name not in self.cells:
            title = require(self.table, name)
            if self.is_label(title):
                raise SchemalintError(
                    f"{self.table.name}: the column {title!r} is a label, and is never sent"
                )
            self.cells[name] = self.without_labels(title)
        return self.cells[name]


class Row(Mapping[str, str]):
    """The text of each column that is not a label, under a lower-case name."""

    __slots__ = ("_index", "_source")

    def __init__(self, source: Unlabelled, index: int) -> None:
        self._source = source
        self._index = index

    def cell(self, name: str) -> Any:
        cell = self._source.column(name)[self._index]
        return None if cell is MISSING or cell is ERROR else cell

    def __getitem__(self, name: str) -> str:
        return as_text(self._source.table.columns[self._source.titles[name]][self._index])

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.titles)

    def __len__(self) -> int:
        return len(self._source.titles)

    def __repr__(self) -> str:
        return repr(dict(self))
