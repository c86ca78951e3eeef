"""A Jupyter notebook as one Python text: its code cells in order, each under a marker line.

Places are lines of that text. IPython's own syntax is masked, line for line.
"""

import ast
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NamedTuple

from schemalint.discovery.syntax import parse
from schemalint.finding import relative

SUFFIX = ".ipynb"
MARKER = "# %% schemalint cell "
# Cell magics whose body is Python, and line magics that IPython takes without their `%`.
_PYTHON_MAGICS = ("time", "timeit", "capture", "prun", "debug", "python", "python3", "ipytest")
_AUTOMAGICS = ("pip", "conda", "mamba", "uv", "cd", "ls", "cat", "mkdir", "env", "run", "load_ext")
_SCHEMA_SIGNS = ("class ", "tool", "schema", "response_", "structured_output", "json")
_UNSAVED: dict[Path, bytes] = {}


class NotebookCell(NamedTuple):
    number: int  # from 1, and Markdown cells count
    lines: list[str]  # as they are written
    code: list[str]  # as they are read


def source_of_file(path: str, raw: bytes) -> str:
    """Return the code of a module or a notebook. A file that can't be decoded raises an error."""
    return joined(code_cells(raw)) if path.endswith(SUFFIX) else decode_source(raw)


def joined(cells: list[NotebookCell]) -> str:
    return "".join("\n".join([f"{MARKER}{cell.number}", *cell.code, ""]) for cell in cells)


@lru_cache(maxsize=2)
def code_cells(raw: bytes) -> list[NotebookCell]:
    try:
        notebook = json.loads(raw if raw.strip() else b'{"cells": []}')
        return list(_cells(notebook["cells"])) if _is_python(notebook.get("metadata", {})) else []
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("it is not a notebook of format 4") from error


@contextmanager
def unsaved(path: Path, raw: bytes) -> Iterator[None]:
    """For the time being, `locate` takes a notebook to hold these bytes."""
    _UNSAVED[path] = raw
    try:
        yield
    finally:
        del _UNSAVED[path]


def locate(path: Path, line: int) -> tuple[int | None, int]:
    """Return the cell that holds a line, if the file is a notebook, and the line within it."""
    try:
        cells = code_cells(_UNSAVED.get(path) or path.read_bytes()) if path.suffix == SUFFIX else []
    except (OSError, ValueError):
        cells = []
    for cell in cells:
        if line <= len(cell.code) + 1:
            return cell.number, max(line - 1, 1)
        line -= len(cell.code) + 1
    return None, line


def where(path: Path, line: int) -> str:
    """`app.py:7`, or `study.ipynb:cell 3:7`."""
    cell, line = locate(path, line)
    return f"{relative(path)}:cell {cell}:{line}" if cell else f"{relative(path)}:{line}"


def _is_python(metadata: dict[str, Any]) -> bool:
    kernel, info = metadata.get("kernelspec") or {}, metadata.get("language_info") or {}
    return "python" in (kernel.get("language") or info.get("name") or "python").lower()


def _cells(cells: list[dict[str, Any]]) -> Iterator[NotebookCell]:
    for number, cell in enumerate(cells, 1):
        if cell["cell_type"] == "code":
            text = "".join(cell["source"]).encode(errors="replace").decode()
            lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
            yield NotebookCell(number, lines, _masked(lines))


def _masked(lines: list[str]) -> list[str]:
    """Only a line at which Python's parser stops is taken for a magic."""
    first = next((line.split() for line in lines if line.strip()), [""])
    is_other = first[0].startswith("%%") and first[0][2:] not in _PYTHON_MAGICS
    if is_other and not (first[0] in ("%%writefile", "%%file") and first[-1].endswith(".py")):
        return [f"# {line}" for line in lines]
    code = list(lines)
    while not isinstance(fault := parse("\n".join(code).encode()), ast.Module):
        at = min(fault.place.line, len(code)) - 1
        if not _is_magic(code[at]):
            # A broken cell that may matter stays, so that its syntax error is reported.
            matters = any(sign in line for line in code for sign in _SCHEMA_SIGNS)
            return code if matters else [f"# {line}" for line in lines]
        code[at] = _mask(code[at])
        while lines[at].endswith("\\") and (at := at + 1) < len(code):
            code[at] = f"# {lines[at]}"
    return code


def _is_magic(line: str) -> bool:
    text = line.strip()
    if text.startswith(("#", "pass  #")):
        return False
    is_shell = text.partition("=")[2].lstrip().startswith(("!", "%"))
    is_automagic = text.partition(" ")[0] in _AUTOMAGICS
    return text.startswith(("%", "!", "?")) or text.endswith("?") or is_shell or is_automagic


def _mask(line: str) -> str:
    text = line.lstrip()
    indent = line[: len(line) - len(text)]
    if text.startswith("%time "):  # the statement stays, in its column
        return f"{indent}if 1: {text.removeprefix('%time ')}"
    return f"{indent}pass  # {text}" if indent else f"# {text}"
