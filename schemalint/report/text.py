"""Users' and models' text, made safe to show.

Rich reads markup in a `str` but not in a `Text`, and a terminal obeys escape sequences in
either. Outside text therefore reaches a console only through `plain`, `one_line` or `diff`.
"""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.text import Text

# Controls (but for tab and newline), line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_DIFF_STYLES = {"file": "bold", "hunk": "cyan", "added": "green", "removed": "red", "same": ""}


def printable(text: str) -> str:
    r"""Spell out what a terminal would act on, so that an escape shows as `\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shorten(text: str, limit: int | None = None) -> str:
    """Printable text on one line, cut to `limit` characters."""
    line = printable(" ".join(text.split()))
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def inert(cell: object) -> object:
    """Put an apostrophe ahead of text that a spreadsheet would take for a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text


def plain(text: str, style: str = "") -> "Text":
    from rich.text import Text  # The linter prints without Rich, and starts sooner for that.

    return Text(printable(text), style=style)


def one_line(text: str, style: str = "") -> "Text":
    return plain(shorten(text), style)


def diff_lines(patch: str) -> list[tuple[str, str]]:
    """Each printable line of a unified diff, after its kind."""
    marks = {"+": "added", "-": "removed", "@": "hunk"}
    lines = []
    for line in printable(patch).removesuffix("\n").split("\n"):
        is_header = line.startswith(("--- a/", "+++ b/"))
        lines.append(("file" if is_header else marks.get(line[:1], "same"), line))
    return lines


def diff(patch: str) -> "Text":
    """A unified diff in colour."""
    return plain("\n").join(plain(line, _DIFF_STYLES[kind]) for kind, line in diff_lines(patch))
