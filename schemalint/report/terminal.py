"""Writes a document to the terminal."""

import textwrap
from collections.abc import Iterator, Sequence

import rich.table
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Column
from rich.text import Text

from schemalint.report.document import (
    Block,
    Bullets,
    Document,
    Line,
    Listing,
    Medium,
    Paragraph,
    Section,
    Tabular,
    spans,
    visible,
)
from schemalint.report.text import diff, one_line

_STYLES = {"strong": "bold", "muted": "dim", "note": "dim", "accent": "blue"}
_STYLES |= {"good": "green", "bad": "red", "warn": "yellow"}
_HEADING_WIDTH = 10


def print_document(document: Document, console: Console) -> None:
    """The detail comes first, so that the verdict stays on the screen."""
    print_blocks(document.sections, console)
    colour = _STYLES[document.tone]
    lines: list[RenderableType] = [one_line(x, style=f"bold {colour}") for x in document.headlines]
    lines += map(_block, visible(document.lead, Medium.TERMINAL))
    lines += [Padding(_block(x), (1, 0)) for x in visible([document.measures], Medium.TERMINAL)]
    lines += [one_line(fact, style="dim") for fact in document.basis]
    title = one_line(f"{document.title}: {document.subject}", style=f"bold {colour}")
    console.print()
    console.print(
        Panel(Group(*lines), title=title, title_align="left", border_style=colour, expand=False)
    )
    console.print(one_line(document.footer, style="dim"))


def print_blocks(blocks: Sequence[Block], console: Console, depth: int = 0) -> None:
    for place, block in enumerate(visible(blocks, Medium.TERMINAL)):
        if not depth or (place and not isinstance(block, Paragraph)):
            console.print()
        if isinstance(block, Listing):  # neither indented nor wrapped, so that it can be copied
            console.print(diff(block.text), soft_wrap=True)
            continue
        console.print(Padding(_block(block), (0, 0, 0, 2 * depth), expand=False))
        if isinstance(block, Section):
            print_blocks(block.blocks, console, depth + 1)


def _block(block: Block) -> RenderableType:
    match block:
        case Section():
            aside = one_line(block.aside and f"({block.aside})", style="dim")
            return Text(" ").join([one_line(block.title, style="bold"), aside])
        case Paragraph():
            return _line(block.line, "bold yellow" if block.is_warning else "")
        case Bullets():
            columns = Column(justify="right", no_wrap=True), Column(overflow="fold")
            grid = rich.table.Table.grid(*columns, padding=(0, 1))
            for place, entry in enumerate(block.entries):
                grid.add_row(_line(block.marks[place] if block.marks else "-"), _line(entry))
            return grid
    assert isinstance(block, Tabular)
    table = rich.table.Table(*_columns(block), box=None, pad_edge=False, header_style="dim")
    for row in block.rows:
        table.add_row(*map(_line, row))
    if block.more_rows:
        table.add_row(Text(f"and {len(block.more_rows):,} more", style="dim"))
    return table


def _columns(table: Tabular) -> Iterator[Column]:
    for place, heading in enumerate(map(one_line, table.headings)):
        if place < table.text_columns:
            yield Column(heading, overflow="fold")
        else:
            wrapped = textwrap.fill(
                heading.plain, _HEADING_WIDTH, break_long_words=False, break_on_hyphens=False
            )
            yield Column(Text(wrapped), justify="right", no_wrap=True)


def _line(line: Line, style: str = "") -> Text:
    text = Text(style=style)
    for span in spans(line, Medium.TERMINAL):
        if text:
            text.append("\n" if span.style == "note" else " ")
        text.append(one_line(span.text, style=_STYLES.get(span.style, "")))
    return text
