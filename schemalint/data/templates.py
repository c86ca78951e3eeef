"""Templates for prompts and messages, in which `{name}` stands for a cell or a field's name."""

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from schemalint.errors import SchemalintError

_PLACEHOLDER = re.compile(r"\{(\w[\w .-]*)(:text)?\}")
_PLACEHOLDER_OR_BRACE = re.compile(r"\{\{|\}\}|" + _PLACEHOLDER.pattern)


@dataclass(frozen=True)
class Placeholder:
    """`verbatim` is for `{column:text}`: the cell is text, even if it is a path or holds turns."""

    name: str
    verbatim: bool = False


Template = list[str | Placeholder]


def names(prompt: str) -> set[str]:
    return {found[1] for found in _PLACEHOLDER.finditer(prompt)}


def fill(prompt: str, lookup: Callable[[str], str | None]) -> str:
    """Unknown names and all other braces stay as they are, so a prompt may hold JSON."""
    return _PLACEHOLDER.sub(lambda m: m[0] if (text := lookup(m[1])) is None else text, prompt)


def parse(template: str) -> Template:
    """Read `--template`, in which every name must be a column and a doubled brace is a brace."""
    pieces: Template = []
    end = 0
    for found in _PLACEHOLDER_OR_BRACE.finditer(template):
        pieces.append(template[end : found.start()])
        pieces.append(Placeholder(found[1], bool(found[2])) if found[1] else found[0][0])
        end = found.end()
    if not placeholders(pieces):
        raise SchemalintError("the template names no column: write one as {COLUMN}")
    return [piece for piece in [*pieces, template[end:]] if piece]


def placeholders(template: Template) -> list[Placeholder]:
    return list(dict.fromkeys(piece for piece in template if isinstance(piece, Placeholder)))


def default(names: Sequence[str], files: Container[str] = ()) -> Template:
    """Files come first, as providers advise. Several texts are `name: value` lines."""
    texts = [name for name in names if name not in files]
    worded = named_lines(texts) if len(texts) > 1 else map(Placeholder, texts)
    return [*(Placeholder(name) for name in names if name in files), *worded]


def named_lines(names: Sequence[str]) -> Template:
    pieces: Template = []
    for name in names:
        pieces += [f"\n{name}: " if pieces else f"{name}: ", Placeholder(name)]
    return pieces
