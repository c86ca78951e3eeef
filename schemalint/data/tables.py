"""A data file's content as named columns, before anything is known about their types."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final

from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold

# The cell of a record that lacks the key.
MISSING: Final = object()
# A workbook's cell that holds an error, such as #REF!. It is blank, but it is never a label.
ERROR: Final = object()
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

    def notice(self, text: str) -> None:
        self.notices.append(f"{self.name}: {text}")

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

    def where(self, test: Callable[[Any], bool], *titles: str) -> list[int]:
        """The indexes of the rows in which all of these columns pass a test."""
        found = list(range(len(self.rows)))
        for cells in map(self.columns.__getitem__, titles):
            found = [index for index in found if test(cells[index])]
        return found

    def add(self, title: str, cells: list[Any], parent: str, key: str | None = None) -> str:
        """Add a column that was made from `parent`, unless the file has one of that title."""
        if title not in self.columns:
            self.columns[title] = cells
            self.origins[title] = (parent, key)
        return title

    def select(self, indexes: Sequence[int]) -> "Table":
        """A new table of the rows at these indexes, which keep their numbers."""
        return replace(
            self,
            rows=[self.rows[index] for index in indexes],
            columns={title: [cells[i] for i in indexes] for title, cells in self.columns.items()},
            notices=list(self.notices),
            origins=dict(self.origins),
        )

    def skip(self, reasons: Mapping[int, str]) -> None:
        """Drop the row at each of these indexes, with a notice for each reason."""
        rows = defaultdict(list)
        for index, reason in sorted(reasons.items()):
            rows[reason].append(self.rows[index])
        if len(reasons) == len(self.rows):
            raise SchemalintError(f"{self.name}: every row has {' or '.join(rows)}")
        for reason, numbers in rows.items():
            self.notice(f"skipped {listed_rows(numbers)}, with {reason}")
        if reasons:
            rest = self.select([index for index in range(len(self.rows)) if index not in reasons])
            self.rows, self.columns = rest.rows, rest.columns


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
    is_nan = isinstance(cell, float) and cell != cell
    return is_nan or cell is None or cell is MISSING or cell is ERROR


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
