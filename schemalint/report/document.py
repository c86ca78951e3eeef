"""A result as headings, sentences, tables and diffs, which three writers put on a screen or a page.

A document holds only plain text. Each writer escapes all of it, so a builder never has to.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Literal

from schemalint.scoring.outcome import Diagnosis, Outcome


class Medium(Flag):
    """Where a part of a document appears."""

    TERMINAL = auto()
    PAGE = auto()
    MARKDOWN = auto()
    QUOTING_MARKDOWN = auto()  # under --quote-inputs


EVERYWHERE = ~Medium(0)
PRIVATE = ~Medium.MARKDOWN  # for whatever holds an input, a label or a reply
LOCAL = Medium.TERMINAL | Medium.PAGE
PULL_REQUEST = ~LOCAL

Tone = Literal["good", "warn", "accent"]
Style = Literal["", "strong", "code", "muted", "note", "good", "bad", "warn"]


@dataclass(frozen=True, kw_only=True)
class Placed:
    """A span or a block, with the media that it appears in."""

    media: Medium = EVERYWHERE


@dataclass(frozen=True)
class Span(Placed):
    """A run of text. A "note" is small print on a line of its own."""

    text: str
    style: Style = ""
    is_tag: bool = False
    rate: float | None = None  # the page draws it as a bar
    items: Mapping[str, str] | None = None  # the page links to the items that pass these filters


Line = str | Span | Sequence[str | Span]  # written with a space between the parts


@dataclass(frozen=True)
class Paragraph(Placed):
    line: Line
    is_warning: bool = False


@dataclass(frozen=True)
class Bullets(Placed):
    entries: Sequence[Line]
    marks: Sequence[Line] = ()  # a number or a count for each entry, in place of its bullet


@dataclass(frozen=True)
class Tabular(Placed):
    headings: Sequence[str]
    rows: Sequence[Sequence[Line]]
    text_columns: int = 1  # the first columns hold text that may wrap, and the others figures
    more_rows: Sequence[Sequence[Line]] = ()  # the page folds these away; the others count them


@dataclass(frozen=True)
class Listing(Placed):
    text: str
    language: Literal["diff", "json"] = "diff"


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str = ""
    colour: str = "muted"


@dataclass(frozen=True)
class Plot(Placed):
    """Rates against a count. Where labels would overlap, the earlier point keeps its own."""

    title: str
    caption: str
    x_label: str
    points: Sequence[Point]
    steps: Sequence[Point] = ()
    media: Medium = field(default=Medium.PAGE, kw_only=True)


@dataclass(frozen=True)
class IntervalPlot(Placed):
    label: str
    low: float
    middle: float
    high: float
    lines: Mapping[str, float]  # the values to compare it with, by name
    media: Medium = field(default=Medium.PAGE, kw_only=True)


@dataclass(frozen=True)
class Widget(Placed):
    """A place that the page's script fills from the document's sides."""

    name: Literal["sides", "matrices", "items"]
    media: Medium = field(default=Medium.PAGE, kw_only=True)


@dataclass(frozen=True)
class Section(Placed):
    id: str
    title: str
    blocks: Sequence["Block"]
    aside: str = ""
    is_folded: bool = False
    side: int | None = None  # the page shows it only while this side is chosen


Block = Paragraph | Bullets | Tabular | Listing | Plot | IntervalPlot | Widget | Section


@dataclass(frozen=True)
class NextStep:
    text: str
    command: str = ""


@dataclass(frozen=True)
class ShownSide:
    """One schema of a search, or one cell of a grid."""

    name: str
    outcomes: Sequence[Outcome]
    diagnosis: Sequence[Diagnosis]
    differing: frozenset[int] = frozenset()  # the items on which it departs from the first side


@dataclass(frozen=True)
class Terms:
    """What an answer and a change are called. Against a teacher, nothing is right or wrong."""

    right: str = "right"
    wrong: str = "wrong"
    fixed: str = "fixed"
    broken: str = "broken"
    worse: str = "worse"
    label: str = "label"


@dataclass(frozen=True)
class Document:
    """The verdict, and then the sections that bear it out."""

    command: str
    title: str
    subject: str
    tone: Tone = "accent"
    figure: str = ""  # the number that matters most, if there is one
    unit: str = ""
    interval: str = ""
    lead: Sequence[Block] = ()
    measures: Tabular = Tabular((), [])
    basis: Sequence[str] = ()  # what was measured, and against whose labels
    steps: Sequence[NextStep] = ()
    sections: Sequence[Section] = ()
    footer: str = ""
    sides: Sequence[ShownSide] = ()
    start: Mapping[str, str] = field(default_factory=dict)  # the filters that the page opens with
    words: Terms = Terms()
    with_matrices: bool = True

    @property
    def headlines(self) -> list[str]:
        return list(filter(None, [self.figure and f"{self.figure} {self.unit}", self.interval]))


def spans(line: Line, medium: Medium) -> list[Span]:
    parts = [line] if isinstance(line, str | Span) else line
    found = [Span(part) if isinstance(part, str) else part for part in parts]
    return [span for span in found if span.text and medium in span.media]


def visible(blocks: Sequence[Block], medium: Medium) -> list[Block]:
    """The blocks that have something to show in a medium."""
    shown: list[Block] = []
    for block in (block for block in blocks if medium in block.media):
        match block:
            case Section():
                if inner := visible(block.blocks, medium):
                    shown.append(replace(block, blocks=inner))
            case Paragraph(line) if not spans(line, medium):
                pass
            case Bullets([]) | Tabular(_, []) | Listing("") | Plot(points=[]):
                pass
            case _:
                shown.append(block)
    return shown
