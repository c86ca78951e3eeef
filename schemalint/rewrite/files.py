"""Reads and writes source files and notebooks so that only the edited lines change."""

import difflib
import io
import json
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from schemalint.atomic import replace_files
from schemalint.discovery.json_schemas import read_json
from schemalint.discovery.notebooks import MARKER, SUFFIX, NotebookCell, code_cells, joined
from schemalint.errors import SchemalintError


@dataclass(frozen=True)
class SourceFile:
    """`text` has the file's own line endings, and no byte-order mark."""

    path: Path
    text: str
    encoding: str

    @property
    def data(self) -> bytes:
        return self.text.encode(self.encoding)

    def with_text(self, text: str) -> "SourceFile":
        # A character that the encoding lacks can only be in a new string literal.
        encoded = text.encode(self.encoding, "backslashreplace")
        return replace(self, text=encoded.decode(self.encoding))


def read_source(path: Path, data: bytes | None = None) -> SourceFile:
    """`data` stands in for the bytes of the file."""
    if path.suffix == SUFFIX:
        return _read_notebook(path, data)
    try:
        data = path.read_bytes() if data is None else data
        if path.suffix.lower() == ".json":
            encoding: str = json.detect_encoding(data)
        else:
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return SourceFile(path, data.decode(encoding), encoding)
    except (OSError, SyntaxError, UnicodeError) as error:
        raise SchemalintError(f"can't read {path}: {error}") from error


def write_sources(changes: Iterable[tuple[SourceFile, SourceFile]]) -> None:
    replace_files({old.path: (old.data, new.data) for old, new in changes})


def unified_diff(old: SourceFile, new: SourceFile, name: str) -> str:
    """A diff that `git apply` and `patch -p1` accept."""
    end = "\t" if " " in name else ""
    lines = difflib.unified_diff(_lines(old), _lines(new), f"a/{name}{end}", f"b/{name}{end}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def split_lines(text: str) -> list[str]:
    """Split where Python does: `str.splitlines` also splits at form feeds and the like."""
    return io.StringIO(text, newline="").readlines()


def _lines(file: SourceFile) -> list[str]:
    mark = "\ufeff" if file.encoding == "utf-8-sig" else ""
    return io.StringIO(mark + file.data.decode(file.encoding), newline="\n").readlines()


@dataclass(frozen=True)
class NotebookFile(SourceFile):
    """`text` is the code as discovery reads it, and `data` the whole notebook with that code."""

    document: str

    @property
    def data(self) -> bytes:
        document, edited = self.document, _cells_of(self.text)
        cells = code_cells(document.encode())
        changed = [cell for cell in cells if edited[cell.number] != cell.code]
        nodes = read_json(self.path, document).members["cells"].items if changed else ()
        for cell in reversed(changed):
            key = nodes[cell.number - 1].members["source"].place
            line_start = len(document) - len(document.split("\n", key.line - 1)[-1])
            after = document.index(":", line_start + key.column) + 1
            start = len(document) - len(document[after:].lstrip())
            _, end = json.JSONDecoder().raw_decode(document, start)
            source = _spelt_as(document[start:end], _unmasked(cell, edited[cell.number]))
            document = document[:start] + source + document[end:]
        return document.encode(self.encoding)

    def with_text(self, text: str) -> "NotebookFile":
        return replace(self, text=text)


def _read_notebook(path: Path, data: bytes | None) -> NotebookFile:
    try:
        raw = path.read_bytes() if data is None else data
        encoding = json.detect_encoding(raw)
        return NotebookFile(path, joined(code_cells(raw)), encoding, raw.decode(encoding))
    except (OSError, ValueError) as error:
        raise SchemalintError(f"can't read {path}: {error}") from error


def _cells_of(text: str) -> dict[int, list[str]]:
    """A line that was put above the first marker joins the first cell."""
    cells: dict[int, list[str]] = {}
    lines: list[str] = []
    for line in text.removesuffix("\n").split("\n"):
        if line.startswith(MARKER):
            lines = cells[int(line.removeprefix(MARKER))] = [] if cells else lines
        else:
            lines.append(line)
    return cells


def _unmasked(cell: NotebookCell, code: list[str]) -> list[str]:
    written = dict(zip(cell.code, cell.lines, strict=True))
    lines = [written.get(line, line) for line in code]
    return sorted(lines, key=lambda line: not (line == cell.lines[0] and line.startswith("%%")))


def _spelt_as(old: str, lines: list[str]) -> str:
    """The JSON for some lines, laid out as the old source was: as one string, or as a list."""
    newline = "\r\n" if "\r\n" in "".join(json.loads(old)) else "\n"
    escaped = old.isascii() and "\\u" in old
    if old.startswith('"'):
        return json.dumps(newline.join(lines), ensure_ascii=escaped)
    items = filter(None, [*(line + newline for line in lines[:-1]), *lines[-1:]])
    opening, closing = old[: old.index('"')], old[old.rindex('"') + 1 :]
    comma = "," + (opening[1:] or " ")
    return opening + comma.join(json.dumps(item, ensure_ascii=escaped) for item in items) + closing
