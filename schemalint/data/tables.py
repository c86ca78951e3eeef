"""A data file's content as named columns, before anything is known about their types."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final

from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold

# The cell of a record that lacks the key.
MISSING: Final = object()
# How many rows are searched for the header.
HEADER_ROWS = 50
MAX_ROWS = 1_000_000
INPUT_NAMES = {"input", "text", "question", "prompt", "query", "message", "utterance", "problem"}
_SAMPLE = 200
_FULL_SCAN = 10_000  # a column up to this long is looked through for each sample


@dataclass
class Table:
    """`rows` holds the number by which the user can find each row in the file."""

    name: str
    rows: list[int]
    columns: dict[str, list[Any]]
    repeated: Set[str] = frozenset()
    notices: list[str] = field(default_factory=list)
    path: Path | None = None  # None for rows in memory
    class_names: dict[str, list[str]] = field(default_factory=dict)  # for columns of class numbers
    # For a column made from another: that column, and the key or index in it, if there is one.
    origins: dict[str, tuple[str, str | None]] = field(default_factory=dict)

    @property
    def folder(self) -> Path | None:
        """Where the paths in its cells start from."""
        return self.path and self.path.parent

    @property
    def own(self) -> list[str]:
        """The titles of the file's own columns."""
        return [title for title in self.columns if title not in self.origins]

    def find(self, name: str) -> str | None:
        """The column called `name`, whatever its case and spacing."""
        found = [name] if name in self.columns else []
        found = found or [column for column in self.columns if fold(column) == fold(name)]
        if len(found) > 1 or (found and found[0] in self.repeated):
            raise SchemalintError(f"{self.name}: more than one column is called {name!r}")
        return found[0] if found else None

    def missing(self, name: str) -> SchemalintError:
        near = difflib.get_close_matches(name, self.columns, n=1)
        hint = f"did you mean {near[0]!r}?" if near else f"it has {listed(self.columns)}"
        return SchemalintError(f"{self.name} has no column {name!r}: {hint}")

    def place(self, index: int, title: str) -> str:
        return f"{self.name}, row {self.rows[index]}, column {title!r}"

    def each(
        self, title: str, read: Callable[[Any], Any], cells: list[Any] | None = None, hint: str = ""
    ) -> list[Any]:
        """Read each cell of a column, or `cells` in their place. A ValueError gains the place."""
        values: list[Any] = []
        try:
            for cell in self.columns[title] if cells is None else cells:
                values.append(read(cell))
        except ValueError as error:
            raise SchemalintError(f"{self.place(len(values), title)}: {error}{hint}") from error
        return values

    def sample(self, title: str) -> list[Any]:
        return sample(self.columns[title])

    def empty_rows(self, titles: Iterable[str], is_empty: Callable[[Any], bool]) -> list[bool]:
        """For each row, whether all of these columns are empty in it."""
        return list(map(all, zip(*(map(is_empty, self.columns[t]) for t in titles), strict=True)))

    def add(self, title: str, cells: list[Any], parent: str, key: str | None = None) -> str:
        """Add a column that was made from `parent`, unless the file has one of that title."""
        if title not in self.columns:
            self.columns[title] = cells
            self.origins[title] = (parent, key)
        return title

    def copy(self) -> "Table":
        """A table that can gain columns and lose rows. The cells are shared."""
        return replace(
            self, columns=dict(self.columns), notices=list(self.notices), origins=dict(self.origins)
        )

    def select(self, indexes: Sequence[int]) -> "Table":
        """A new table of the rows at these indexes, which keep their numbers."""
        table = self.copy()
        table._keep(indexes)
        return table

    def skip(self, skipped: Sequence[bool], reason: str) -> None:
        self.skip_for([reason if skip else "" for skip in skipped])

    def skip_for(self, reasons: Sequence[str]) -> list[int]:
        """Drop each row that has a reason, with a notice, and return the indexes of the rest."""
        kept = [index for index, reason in enumerate(reasons) if not reason]
        distinct = dict.fromkeys(filter(None, reasons))
        if distinct and not kept:
            raise SchemalintError(f"{self.name}: every row has {' or '.join(distinct)}")
        for reason in distinct:
            rows = [row for row, own in zip(self.rows, reasons, strict=True) if own == reason]
            self.notices.append(f"{self.name}: skipped {listed_rows(rows)}, with {reason}")
        if distinct:
            self._keep(kept)
        return kept

    def _keep(self, indexes: Sequence[int]) -> None:
        self.rows = [self.rows[index] for index in indexes]
        self.columns = {name: [cells[i] for i in indexes] for name, cells in self.columns.items()}


def check_height(name: str, height: int) -> None:
    if height > MAX_ROWS:
        raise SchemalintError(f"{name} has over {MAX_ROWS:,} rows: pass a sample of it")


def spread(values: Sequence[Any]) -> list[Any]:
    """A sample at even steps."""
    return list(values[:: len(values) // _SAMPLE + 1])


def sample(cells: Sequence[Any]) -> list[Any]:
    """Cells that are not empty, from all over a column, since rows may be grouped."""
    if len(cells) > _FULL_SCAN and not any(map(is_blank, taken := spread(cells))):
        return taken
    return spread([cell for cell in cells if not is_blank(cell)])


def mostly(test: Callable[[Any], Any], values: Sequence[Any]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell or cell.isspace()
    return cell is None or cell is MISSING or (isinstance(cell, float) and cell != cell)


def listed(names: Iterable[Any], limit: int = 8) -> str:
    shown = [f"{name!r:.40}" for name in names]
    more = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


def listed_rows(numbers: Sequence[int]) -> str:
    return f"{'row' if len(numbers) == 1 else 'rows'} {listed(numbers)}"


def from_records(name: str, records: Iterable[tuple[int, Any]]) -> Table:
    """Build a table from numbered mappings, whose keys may differ from one to the next."""
    rows: list[int] = []
    columns: dict[str, list[Any]] = {}
    for row, record in records:
        if not isinstance(record, dict | Mapping):
            raise SchemalintError(
                f"{name}, row {row}: expected an object of named columns, got {record!r:.40}"
            )
        if all(map(is_blank, record.values())):
            continue
        height = len(rows)
        for key, cell in record.items():
            column = columns.get(key) or columns.setdefault(str(key).strip(), [])
            if len(column) == height:
                column.append(cell)
            else:
                column[height:] = [*[MISSING] * (height - len(column)), cell]
        rows.append(row)
        if len(columns) > 1000 and len(columns) * height > 20_000_000:
            raise SchemalintError(
                f"{name} has over {len(columns) - 1:,} different keys: rows must share columns"
            )
    for column in columns.values():
        column.extend([MISSING] * (len(rows) - len(column)))
    return Table(name, rows, merge_spellings(columns))


def merge_spellings(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Join keys such as `Answer` and `answer`, unless some record has both."""
    merged: dict[str, list[Any]] = {}
    first: dict[str, str] = {}
    for key, column in columns.items():
        known = first.setdefault(fold(key), key)
        pairs = list(zip(merged[known], column, strict=True)) if known in merged else []
        if pairs and all(one is MISSING or other is MISSING for one, other in pairs):
            merged[known] = [other if one is MISSING else one for one, other in pairs]
        else:
            merged[key] = column
    return merged


def from_grid(name: str, grid: Sequence[Sequence[Any]], wanted: Set[str]) -> Table:
    """Build a table from a sheet, whose header may have titles above it."""
    start = find_header(grid, wanted)
    if start is None:
        return Table(name, [], {})
    header = ["" if is_blank(cell) else str(cell).strip() for cell in grid[start]]
    width = len(header)
    named = max(index for index, title in enumerate(header) if title) + 1
    rows, body = [], []
    for number, row in enumerate(grid[start + 1 :], start + 2):
        if all(map(is_blank, row)) or row == grid[start]:
            continue
        if len(row) > width and not all(map(is_blank, row[named:])):
            raise SchemalintError(
                f"{name}, row {number}: {len(row)} cells under {named} column names; "
                "put quotes around a cell that holds the separator"
            )
        rows.append(number)
        body.append(row if len(row) >= width else [*row, *[""] * (width - len(row))])
    columns = {title: [row[index] for row in body] for index, title in enumerate(header) if title}
    if _is_data(columns, wanted):
        raise SchemalintError(
            f"{name} has no header: row {start + 1} looks like data. Add a first row that names "
            "the columns"
        )
    return Table(name, rows, columns, {title for title in columns if header.count(title) > 1})


def _is_data(columns: Mapping[str, list[Any]], wanted: Set[str]) -> bool:
    """Whether none of a header's titles is a name that we look for, and one is like its cells."""

    def kind(cell: Any) -> str:
        text = str(cell).strip()
        if re.fullmatch(r"[-+$]?\d[-\d.,:/ ]*", text):
            return "number"
        return "sentence" if len(text.split()) > 3 else text.casefold()

    if list(columns) == [str(n) for n in range(len(columns))]:  # as pandas numbers its columns
        return False
    names = {
        title
        for title in columns
        if fold(title) in wanted | INPUT_NAMES and kind(title) != "number"
    }
    alike = {t for t, cells in columns.items() if kind(t) in map(kind, sample(cells))}
    return bool(alike) and not names


def find_header(grid: Sequence[Sequence[Any]], wanted: Set[str]) -> int | None:
    """The first row that names most of the wanted columns and is about as wide as the table."""
    top = list(enumerate(grid[:HEADER_ROWS]))
    widths = {index: width for index, row in top if (width := filled(row))}
    if not widths:
        return None
    counts = Counter(widths.values())
    usual = max(counts, key=lambda width: (counts[width], width))
    return max(
        widths,
        key=lambda index: (
            widths[index] > 1,
            named_columns(grid[index], wanted),
            widths[index] >= usual - 1,
        ),
    )


def filled(row: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in row)


def named_columns(row: Sequence[Any], wanted: Set[str]) -> int:
    """How many of the wanted names, which are folded, a row holds."""
    names = {fold(cell) for cell in row if isinstance(cell, str) and len(cell) < 200}
    return sum(name in wanted or name.partition(".")[0] in wanted for name in names)
