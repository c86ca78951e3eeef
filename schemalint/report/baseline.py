"""A file of known findings, so that only new ones are reported.

An entry names a file, a rule, a schema and a field. It has no line, so edits elsewhere in the
file leave it valid. Paths are relative to the baseline file.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from schemalint.atomic import read_if_there, replace_files
from schemalint.errors import SchemalintError
from schemalint.finding import Finding

FORMAT_VERSION = 1
_KEYS = ("path", "rule", "schema", "field")

Entry = tuple[str, ...]


def new_findings(findings: Iterable[Finding], file: Path) -> list[Finding]:
    """The findings that the baseline does not hold. Each entry excuses one."""
    known = Counter(_parse(read_if_there(file), file))
    new = []
    for finding in findings:
        entry = _entry(finding, file)
        known[entry] -= 1
        if known[entry] < 0:
            new.append(finding)
    return new


def write_baseline(findings: Sequence[Finding], checked: Iterable[Path], file: Path) -> None:
    """Record the findings, and keep the entries of files that exist but were not checked."""
    renewed = {_relative(path, file) for path in checked}
    old = read_if_there(file)
    entries = [
        entry
        for entry in (() if old is None else _parse(old, file))
        if entry[0] not in renewed and (file.parent / entry[0]).exists()
    ]
    entries += (_entry(finding, file) for finding in findings)
    rows = [dict(zip(_KEYS, entry, strict=True)) for entry in sorted(entries)]
    text = json.dumps({"format_version": FORMAT_VERSION, "findings": rows}, indent=2) + "\n"
    replace_files({file: (old, text.encode())})


def _entry(finding: Finding, file: Path) -> Entry:
    return _relative(finding.path, file), finding.rule, finding.schema or "", finding.field or ""


def _relative(path: Path, file: Path) -> str:
    return Path(os.path.relpath(path, file.absolute().parent)).as_posix()


def _parse(data: bytes | None, file: Path) -> list[Entry]:
    if data is None:
        raise SchemalintError(f"{file}: no such baseline; make it with --write-baseline")
    try:
        document = json.loads(data)
        if (version := document["format_version"]) != FORMAT_VERSION:
            raise SchemalintError(f"{file}: baseline format {version!r} is not supported")
        return [tuple(str(row[key]) for key in _KEYS) for row in document["findings"]]
    except (ValueError, RecursionError) as error:
        raise SchemalintError(f"{file}: not valid JSON: {error}") from error
    except (KeyError, TypeError) as error:
        raise SchemalintError(f"{file}: not a schemalint baseline") from error
