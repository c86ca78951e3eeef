"""What the linter reports."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from schemalint.edits import Edit

Severity = Literal["warning", "error"]


@dataclass(frozen=True)
class SentAt:
    """The LLM call that makes a finding apply."""

    path: Path
    line: int
    via: str


@dataclass(frozen=True)
class Finding:
    """One fault at one place. Lines and columns start at 1."""

    code: str
    rule: str
    severity: Severity
    path: Path
    line: int
    column: int
    message: str
    remedy: str
    schema: str | None = None
    schema_line: int | None = None
    field: str | None = None  # the attribute name; None for a finding about the whole schema
    edits: tuple["Edit", ...] = ()
    call: SentAt | None = None
    measurable: bool = False  # about accuracy, so `optimize` can put the remedy to the test
    command: str | None = None  # the command that does so
    count: int | None = None  # in a log, how many requests have it
    cell: int | None = None  # in a notebook; once it is set, lines count from the top of a cell


def relative(path: Path) -> str:
    """A path as every output shows it: from the working directory, with forward slashes."""
    return Path(os.path.relpath(path)).as_posix()
