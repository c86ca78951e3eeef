"""Read JSON Lines, JSON, YAML, CSV, TSV, Excel and Parquet files, or rows in memory, as tables."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice
from pathlib import Path
from typing import Any

from schemalint.data.hugging_face import class_names
from schemalint.data.json_records import read_json, read_yaml
from schemalint.data.tables import (
    HEADER_ROWS,
    INPUT_NAMES,
    MAX_ROWS,
    Table,
    check_height,
    filled,
    find_header,
    from_grid,
    from_records,
    listed,
    named_columns,
)
from schemalint.data.text import MAX_BYTES, decode, read_bytes
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold

Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_JSON = {".json", ".jsonl", ".ndjson"}
_DELIMITED = {".csv", ".tsv", ".tab"}
_UNICODE = {"utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be"}
_FENCED = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.DOTALL)
_YAML = {".yaml", ".yml"}
_OPENS_JSON = re.compile(r"\s*(\[\s*)?\{")
_KINDS = "Save it as .csv, .tsv, .jsonl, .json, .yaml, .xlsx or .parquet"


def read_table(source: Source, wanted: Iterable[str] = ()) -> Table:
    """Read a data file or rows. `wanted` holds column names, by which a header is found."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        table = _read_file(path, {fold(name) for name in wanted})
        table.path = path
    else:
        table = from_records("the data", enumerate(source, 1))
    if not table.rows:
        raise SchemalintError(f"{table.name} has no rows of data")
    return table


def _read_file(path: Path, wanted: Set[str]) -> Table:
    name, suffix, content = str(path), path.suffix.lower(), read_bytes(path)
    if not content:
        return Table(name, [], {})
    if suffix in _WORKBOOKS:
        return _read_workbook(name, content, wanted)
    if suffix in {".parquet", ".pq"}:
        return _read_parquet(name, content)
    decoded = decode(content)
    del content
    text = fenced[1] if (fenced := _FENCED.fullmatch(decoded.text)) else decoded.text
    if "\0" in text[:4096]:
        raise SchemalintError(f"{name} is not a text file. {_KINDS}")
    if suffix in _YAML:
        table = read_yaml(name, text, wanted)
    elif suffix in _JSON or (suffix not in _DELIMITED and _OPENS_JSON.match(text)):
        table = read_json(name, text, wanted)
    elif suffix in _DELIMITED or (
        suffix in {"", ".txt"} and _names_columns(text, wanted | INPUT_NAMES)
    ):
        table = _read_delimited(name, text, wanted)
    else:
        raise SchemalintError(f"{name} is not of a kind that schemalint reads. {_KINDS}")
    if decoded.encoding not in _UNICODE and not text.isascii():
        table.notices.append(
            f"{name} is not UTF-8, and was read as {decoded.encoding}: if its accents look "
            "wrong in the report, save it as UTF-8 ('CSV UTF-8' in Excel)"
        )
    return table


def _names_columns(text: str, wanted: Set[str]) -> bool:
    """Whether plain text starts with a header that has one of the wanted names."""
    titles = re.split(r'[,\t;|"]', text.lstrip().partition("\n")[0])
    return len(titles) > 1 and named_columns(titles, wanted) > 0


def _read_delimited(name: str, text: str, wanted: Set[str]) -> Table:
    csv.field_size_limit(MAX_BYTES)
    head = text[:200_000]

    def fit(delimiter: str) -> tuple[int, int]:
        rows = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
        return _header_fit(list(islice(rows, HEADER_ROWS)), wanted)

    delimiter = max(",\t;|", key=fit)
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    grid: list[list[str]] = []
    try:
        for row in islice(rows, MAX_ROWS + HEADER_ROWS):
            grid.append(row)
    except csv.Error as error:
        if delimiter != "\t":
            raise SchemalintError(
                f"{name}, row {len(grid) + 1}: a quote is left open, or is not doubled in a cell"
            ) from error
        # Many tab-separated files have no quoting at all, so their quotes are text.
        grid = [line.split("\t") for line in text.split("\n")]
    check_height(name, len(grid) - 1)
    return from_grid(name, grid, wanted)


def _header_fit(grid: Sequence[Sequence[Any]], wanted: Set[str]) -> tuple[int, int]:
    """How much a grid looks like the table: the names in its header, then the rows that fit."""
    start = find_header(grid, wanted)
    if start is None or filled(grid[start]) < 2:
        return 0, 0
    header = grid[start]
    fitting = sum(len(row) == len(header) for row in grid[start:HEADER_ROWS])
    return named_columns(header, wanted), fitting


def _read_workbook(name: str, content: bytes, wanted: Set[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            title: workbook.get_sheet_by_name(title).to_python(skip_empty_area=False)
            for title in workbook.sheet_names
        }
    except CalamineError as error:
        raise SchemalintError(f"{name} is not a readable workbook: {error}") from error
    title = max(sheets, key=lambda title: _header_fit(sheets[title], wanted))
    check_height(name, len(sheets[title]) - 1)
    table = from_grid(
        name if len(sheets) == 1 else f"{name}, sheet {title!r}", sheets[title], wanted
    )
    best = _header_fit(sheets[title], wanted)[0]
    others = [
        t for t, grid in sheets.items() if t != title and _header_fit(grid, wanted)[0] == best
    ]
    if best and others:
        table.notices.append(f"{name}: read the sheet {title!r}, and not {listed(others)}")
    return table


def _read_parquet(name: str, content: bytes) -> Table:
    import pyarrow
    from pyarrow import parquet

    from schemalint.data.arrow_records import features_of, records_of

    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(content))
        check_height(name, file.metadata.num_rows)
        records = records_of(file.read())
        features = features_of(file.schema_arrow)
    except (pyarrow.ArrowException, OSError, OverflowError) as error:
        reason = " ".join(str(error).split())
        raise SchemalintError(f"{name} is not a readable Parquet file: {reason}") from error
    table = from_records(name, enumerate(records, 1))
    table.class_names = class_names(features)
    return table
