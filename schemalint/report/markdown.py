"""Writes a document as Markdown, for a pull request or a job's summary."""

import re
from collections.abc import Iterator, Sequence

from schemalint.report.document import (
    Block,
    Bullets,
    Document,
    Line,
    Listing,
    Medium,
    Paragraph,
    Section,
    Span,
    Tabular,
    spans,
    visible,
)
from schemalint.report.text import printable, shorten

_PUNCTUATED = re.compile(r"""^([("']*)(.*?)([)"'.,;:?]{0,6})$""")
_ORDINARY_WORD = re.compile(r"[^\W_]+(?:['-][^\W_]+)*|(?:[+-]|<?\$)?\d[\d.,-]*%?|[<=]|")


def render_markdown(document: Document, quote_inputs: bool = False) -> str:
    """Without `quote_inputs`, no input, label or reply appears, and no edit that holds one."""
    blocks = [
        *(Paragraph(Span(text, "strong")) for text in document.headlines),
        *(*document.lead, document.measures, Bullets(document.basis), *document.sections),
        Section("", "Next", [Bullets([[s.text, Span(s.command, "code")] for s in document.steps])]),
        Paragraph(document.footer),
    ]
    medium = Medium.QUOTING_MARKDOWN if quote_inputs else Medium.MARKDOWN
    title = f"## {prose(document.title)}: {_code(document.subject)}"
    return "\n\n".join([title, *_blocks(blocks, medium, 3)]) + "\n"


def _blocks(blocks: Sequence[Block], medium: Medium, level: int) -> Iterator[str]:
    for block in visible(blocks, medium):
        match block:
            case Section():
                aside = block.aside and f" ({block.aside})"
                yield f"{'#' * level} {prose(block.title + aside)}"
                yield from _blocks(block.blocks, medium, level + 1)
            case Paragraph():
                line = _line(block.line, medium)
                yield f"**{line}**" if block.is_warning else line
            case Bullets():
                marks = [f"{_line(mark, medium)}: " for mark in block.marks]
                lines = [_line(entry, medium) for entry in block.entries]
                yield "\n".join(f"- {marks[n] if marks else ''}{x}" for n, x in enumerate(lines))
            case Tabular():
                head, *rows = (
                    [_line(cell, medium, "({})").replace("|", r"\|") for cell in row]
                    for row in (block.headings, *block.rows)
                )
                rule = ["---" if n < block.text_columns else "--:" for n in range(len(head))]
                yield "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))
                if block.more_rows:
                    yield f"And {len(block.more_rows):,} more."
            case Listing():
                body = printable(block.text).removesuffix("\n")
                ticks = _backticks(body, 3)
                yield f"{ticks}{block.language}\n{body}\n{ticks}"


def _line(line: Line, medium: Medium, note: str = "{}") -> str:
    forms = {"strong": "**{}**", "bad": "**{}**", "warn": "**{}**", "note": note}
    return " ".join(
        _code(span.text) if span.style == "code" else forms.get(span.style, "{}").format(text)
        for span in spans(line, medium)
        if (text := prose(span.text))
    )


def prose(text: str) -> str:
    """A line of text, with each word that Markdown or GitHub might act on set as code."""
    line = " ".join(_PUNCTUATED.sub(_word, word) for word in shorten(text).split())
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)  # or it would start a list


def _word(found: re.Match[str]) -> str:
    opening, word, closing = found.groups()
    return opening + (word if _ORDINARY_WORD.fullmatch(word) else _code(word)) + closing


def _code(text: str) -> str:
    """An inline code span, in which nothing is a link, a mention or HTML."""
    line = shorten(text)
    ticks = _backticks(line, 1)
    padding = " " if "`" in line else ""
    return f"{ticks}{padding}{line}{padding}{ticks}" if line else ""


def _backticks(text: str, least: int) -> str:
    """A run of backticks longer than any in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
