"""Read a data file, a folder of documents or rows in memory as a table."""

import csv
import io
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from schemalint.data.attachments import names_files
from schemalint.data.conversations import is_conversation
from schemalint.data.tables import (
    ERROR,
    INPUT_NAMES,
    MAX_ROWS,
    Table,
    check_height,
    from_records,
    is_blank,
    listed,
    sample,
)
from schemalint.errors import SchemalintError
from schemalint.schema.paths import every, first
from schemalint.schema.vocabulary import fold

if TYPE_CHECKING:
    from pyarrow import DataType

MAX_BYTES = 200 * 1024 * 1024
_HEADER_ROWS = 50  # So many rows are searched for the header.

Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_JSON = {".json", ".jsonl", ".ndjson"}
_DELIMITED = {".csv", ".tsv", ".tab"}
_FENCED = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.DOTALL)
_YAML = {".yaml", ".yml"}
_OPENS_JSON = re.compile(r"\s*(\[\s*)?\{")
_KINDS = "Save it as .csv, .tsv, .jsonl, .json, .yaml, .xlsx or .parquet"
# Read as Windows-1252, another code page gives runs of accents, and symbols inside words.
_GARBLED = re.compile(r"[\xc0-\xff]{4}|\ufffd|[a-z][\xa3\xb3\xb9\xbf\u0192][a-z]|[^\0-\x7f]{6}")
_BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff]|//.*)*")
_YAML_VALUES = {
    "null": "null|Null|NULL|~|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?",
    "merge": "<<",
}


def read_table(source: Source, wanted: Iterable[str] = ()) -> Table:
    """Read a data file or rows. `wanted` holds column names, by which a header is found."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        table = _read_folder(path) if path.is_dir() else _read_file(path, set(map(fold, wanted)))
        table.path = path
    else:
        table = from_records("the data", enumerate(source, 1))
    if not table.rows:
        raise SchemalintError(f"{table.name} has no rows of data")
    return table


def read_text(path: Path) -> str:
    """A file as an editor or Excel saves it, in Unicode or Windows-1252, with plain line ends."""
    content = _read_bytes(path)
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
        if _GARBLED.search(text) or re.search("\xc3[\xa0-\xbf]|\xe2\u20ac", text):  # or part UTF-8
            raise SchemalintError(
                f"{path} is not text in UTF-8, UTF-16 or Windows-1252: save it as UTF-8 "
                "('CSV UTF-8' in Excel)"
            ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SchemalintError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise SchemalintError(f"{path} is over {MAX_BYTES >> 20} MB: pass a sample of it")
    return content


def _read_folder(folder: Path) -> Table:
    """A row for each document, with the labels in the JSON file that has the same stem."""
    files = sorted(
        path
        for path in folder.rglob("*.*")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    texts = [file for file in files if file.suffix == ".txt"]
    documents = [file for file in files if names_files(file.name)] or texts
    by_stem: defaultdict[str, list[Path]] = defaultdict(list)
    for file in files:
        by_stem[file.stem] += [file] if file.suffix.lower() == ".json" else []
    if not any(by_stem[document.stem] for document in documents):
        raise SchemalintError(
            f"cannot read {folder}: a folder must hold images, PDFs or .txt files, and a JSON file "
            "of labels with the same stem for each"
        )
    records, stems = [], Counter(document.stem for document in documents)
    for document in documents:
        # Where a stem is used in several places, only a file beside the document is surely its own.
        paired = by_stem[document.stem]
        if len(paired) > 1 or (paired and stems[document.stem] > 1):
            paired = [file for file in paired if file.parent == document.parent]
            if not paired:
                raise SchemalintError(f"{folder}: several files have the stem {document.stem!r}")
        labels = (value for file in paired for _, value in _json_values(str(file), read_text(file)))
        content = read_text(document) if documents is texts else str(document)
        records.append({"input": content, "expected_output": next(labels, None)})
    return from_records(str(folder), enumerate(records, 1))


def _read_file(path: Path, wanted: Set[str]) -> Table:
    name, suffix = str(path), path.suffix.lower()
    if suffix in _WORKBOOKS:
        return _read_workbook(name, _read_bytes(path), wanted)
    if suffix in {".parquet", ".pq"}:
        return _read_parquet(name, _read_bytes(path))
    text = read_text(path)
    text = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
    if "\0" in text[:4096]:
        raise SchemalintError(f"{name} is not a text file. {_KINDS}")
    if suffix in _YAML:
        return _read_yaml(name, text, wanted)
    if suffix in _JSON or (suffix not in _DELIMITED and _OPENS_JSON.match(text)):
        return _read_json(name, text, wanted)
    titles = re.split(r'[,\t;|"]', text.lstrip().partition("\n")[0])
    has_header = len(titles) > 1 and _named_columns(titles, wanted | INPUT_NAMES)
    if suffix in _DELIMITED or (suffix in {"", ".txt"} and has_header):
        return _read_delimited(name, text, wanted)
    raise SchemalintError(f"{name} is not of a kind that schemalint reads. {_KINDS}")


def _read_delimited(name: str, text: str, wanted: Set[str]) -> Table:
    csv.field_size_limit(MAX_BYTES)
    head = text[:200_000]

    def fit(delimiter: str) -> tuple[int, int]:
        rows = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
        return _header_fit(list(islice(rows, _HEADER_ROWS)), wanted)

    delimiter = max(",\t;|", key=fit)
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    grid: list[list[str]] = []
    try:
        for row in islice(rows, MAX_ROWS + _HEADER_ROWS):
            grid.append(row)
    except csv.Error as error:
        if delimiter != "\t":
            raise SchemalintError(
                f"{name}, row {len(grid) + 1}: a quote is left open, or is not doubled in a cell"
            ) from error
        # Many tab-separated files have no quoting at all, so their quotes are text.
        grid = [line.split("\t") for line in text.split("\n")]
    return _from_grid(name, grid, wanted)


def _from_grid(name: str, grid: Sequence[Sequence[Any]], wanted: Set[str]) -> Table:
    """Build a table from a sheet, whose header may have titles above it."""
    check_height(name, len(grid) - 1)
    start = _find_header(grid, wanted)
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
    if any(fold(title) in wanted | INPUT_NAMES and kind(title) != "number" for title in columns):
        return False
    return any(kind(title) in map(kind, sample(cells)) for title, cells in columns.items())


def _find_header(grid: Sequence[Sequence[Any]], wanted: Set[str]) -> int | None:
    """The first row that names most of the wanted columns and is about as wide as the table."""
    top = list(enumerate(grid[:_HEADER_ROWS]))
    widths = {index: width for index, row in top if (width := _filled(row))}
    if not widths:
        return None
    counts = Counter(widths.values())
    usual = max(counts, key=lambda width: (counts[width], width))
    return max(
        widths,
        key=lambda i: (widths[i] > 1, _named_columns(grid[i], wanted), widths[i] >= usual - 1),
    )


def _filled(row: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in row)


def _named_columns(row: Sequence[Any], wanted: Set[str]) -> int:
    """How many of the wanted names, which are folded, a row holds."""
    names = {fold(cell) for cell in row if isinstance(cell, str) and len(cell) < 200}
    return sum(name in wanted or name.partition(".")[0] in wanted for name in names)


def _header_fit(grid: Sequence[Sequence[Any]], wanted: Set[str]) -> tuple[int, int]:
    """How much a grid looks like the table: the names in its header, then the rows that fit."""
    start = _find_header(grid, wanted)
    if start is None or _filled(grid[start]) < 2:
        return 0, 0
    header = grid[start]
    fitting = sum(len(row) == len(header) for row in grid[start:_HEADER_ROWS])
    return _named_columns(header, wanted), fitting


def _read_workbook(name: str, content: bytes, wanted: Set[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            for title in book.sheet_names
        }
    except CalamineError as error:
        raise SchemalintError(f"{name} is not a readable workbook: {error}") from error
    fits = {title: _header_fit(grid, wanted) for title, grid in sheets.items()}
    title = max(fits, key=fits.__getitem__)
    grid = [[ERROR if type(cell) is CellError else cell for cell in row] for row in sheets[title]]
    table = _from_grid(name if len(sheets) == 1 else f"{name}, sheet {title!r}", grid, wanted)
    if others := [
        other for other in fits if other != title and fits[other][0] == fits[title][0] > 0
    ]:
        table.notices.append(f"{name}: read the sheet {title!r}, and not {listed(others)}")
    return table


def _read_parquet(name: str, content: bytes) -> Table:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(content))
        check_height(name, file.metadata.num_rows)
        # Widened directly, a 32-bit 0.1 is 0.10000000149, which no reply equals. Its text is "0.1".
        as_text, widened = (
            pyarrow.schema(_readable(pyarrow.struct(file.schema_arrow), narrow_float))
            for narrow_float in (pyarrow.large_string(), pyarrow.float64())
        )
        records = (
            file.read().cast(as_text, safe=False).cast(widened).to_pylist(maps_as_pydicts="lossy")
        )
        about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    except (pyarrow.ArrowException, OSError, OverflowError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise SchemalintError(f"{name} is not a readable Parquet file: {reason}") from error
    table = from_records(name, enumerate(records, 1))
    table.class_names = _class_names(first(about, "info.features"))
    return table


def _read_json(name: str, text: str, wanted: Set[str]) -> Table:
    values = islice(_json_values(name, text), MAX_ROWS + 1)
    head = list(islice(values, 2))
    if len(head) != 1:
        table = from_records(name, chain(head, values))
    elif first(document := head[0][1], "features.*.type") and first(document, "rows.*.row"):
        # This is a page of rows from Hugging Face's dataset viewer.
        table = from_records(name, enumerate(every(document, "rows.*.row"), 1))
        features = {str(each.get("name")): each.get("type") for each in document["features"]}
        table.class_names = _class_names(features)
        cut = (every(row, "truncated_cells.*") for row in document["rows"])
        table.skip({i: f"{listed(x)} cut short by the viewer" for i, x in enumerate(cut) if x})
    else:
        table = from_records(name, enumerate(_unwrap(name, document, wanted), 1))
    check_height(name, len(table.rows))
    return table


def _read_yaml(name: str, text: str, wanted: Set[str]) -> Table:
    """Plain values are typed as in JSON, so that `NO`, `010` and `12:30` stay text."""
    import yaml

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    for tag, pattern in _YAML_VALUES.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})$"), None)
    try:
        documents = [each for each in yaml.load_all(text, Loader) if each is not None]
        # This gives every key as text, and refuses an alias that holds itself.
        text = "\n".join(json.dumps(each, default=str) for each in documents)
        return _read_json(name, text, wanted)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise SchemalintError(f"{name}: invalid YAML: {' '.join(str(error).split())}") from error


def _json_values(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line, whether or not it is on a line of its own."""
    decoder = json.JSONDecoder(strict=False)
    line, previous, end = 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", previous, gap.end())
        previous = gap.end()
        try:
            value, end = decoder.raw_decode(text, previous)
        except json.JSONDecodeError as error:
            place = line if text.startswith('{"', previous) else error.lineno
            raise SchemalintError(f"{name}, line {place}: invalid JSON: {error.msg}") from error
        except (ValueError, RecursionError) as error:
            raise SchemalintError(f"{name}, line {line}: a value is too long or deep") from error
        yield line, value


def _unwrap(name: str, document: Any, wanted: Set[str]) -> Sequence[Any]:
    """The records of a JSON document: a list, a list under a key, or one of pandas' layouts."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    parts = list(document.values())
    lists = [key for key, part in document.items() if _is_list_of(dict, part)]
    if any(fold(key) in wanted for key in lists) and not _is_list_of(list, parts):
        return [document]  # The list is a label of the only row.
    if key := next((key for key in ("cases", "tests") if key in lists), None):
        return list(document[key])  # pydantic-evals and promptfoo keep other lists beside these
    if _is_one_record(document, lists):
        return [document]
    if _is_list_of(str, document.get("columns")) and _is_list_of(list, document.get("data")):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if _is_list_of(list, parts) and len(lists) < len(parts) and len(set(map(len, parts))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if len(lists) > 1:
        raise SchemalintError(f"{name} holds several lists ({listed(lists)}): save one of them")
    if lists:
        return list(document[lists[0]])
    if not _is_list_of(dict, parts):
        return [document]
    if all(key.isdigit() for key in parts[0]):
        return [{key: part.get(index) for key, part in document.items()} for index in parts[0]]
    return parts


def _is_one_record(document: dict[str, Any], lists: list[str]) -> bool:
    """A file of one row, whose lists are its turns or its annotations and not the rows."""
    for key in ("inputs", "item", "vars"):
        if isinstance(document.get(key), dict):
            return not any(map(str.isdigit, document[key]))  # pandas keys a column by row
    if isinstance(document.get("data"), dict) and "annotations" in document:
        return True
    # Rows may have a `role` and a `content` too, but then they also have a label.
    return any(is_conversation(document[key]) and len(document[key][0]) == 2 for key in lists)


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _class_names(features: Any, title: str = "") -> dict[str, list[str]]:
    """The names in each of Hugging Face's `ClassLabel` columns, nested ones too, by dotted path."""
    if isinstance(features, list) and features:
        return _class_names(features[0], title)
    if not isinstance(features, dict):
        return {}
    if features.get("_type") == "ClassLabel" and isinstance(features.get("names"), list):
        return {title: [str(name) for name in features["names"]]}
    if "_type" in features:
        return _class_names(features.get("feature"), title)
    return {
        path: names
        for key, feature in features.items()
        for path, names in _class_names(feature, f"{title}.{key}" if title else key).items()
    }


def _readable(kind: "DataType", narrow_float: "DataType") -> "DataType":
    """An Arrow type whose values Python can hold, with `narrow_float` for each 32-bit float."""
    import pyarrow
    from pyarrow import types

    if types.is_struct(kind):
        return pyarrow.struct([each.with_type(_readable(each.type, narrow_float)) for each in kind])
    if types.is_map(kind):
        return pyarrow.map_(kind.key_type, _readable(kind.item_type, narrow_float))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pyarrow.large_list(_readable(kind.value_type, narrow_float))
    # Python's times stop at microseconds, and pandas writes nanoseconds.
    if types.is_timestamp(kind) and kind.unit == "ns":
        return pyarrow.timestamp("us", kind.tz)
    if types.is_duration(kind) and kind.unit == "ns":
        return pyarrow.duration("us")
    if types.is_time64(kind):
        return pyarrow.time64("us")
    return narrow_float if types.is_float32(kind) else kind
