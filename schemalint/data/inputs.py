"""Make each row's input from its columns: a text, or turns that may hold images and PDFs.

The right answer is kept out of it, and a notice says when an input seems to hold it anyway.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from schemalint.data import templates
from schemalint.data.attachments import Attachment, Files, holds_files, references
from schemalint.data.cells import as_object, as_structure, as_text
from schemalint.data.conversations import (
    ROLES,
    Part,
    Turn,
    as_turns,
    is_conversation,
    is_parts,
    is_reply,
    json_text,
    read_content,
    reference_of,
    reply_of,
    system_turns,
    text_part,
    without_reply,
)
from schemalint.data.labels import find_field
from schemalint.data.mapping import JOINED_INPUT, ColumnChoices, ColumnMap
from schemalint.data.paths import Unlabelled
from schemalint.data.tables import Table, is_blank, mostly, sample, spread
from schemalint.data.templates import Placeholder, Template
from schemalint.data.values import normalize
from schemalint.targets.shapes import Shapes, choices

Piece = str | Attachment | Part
Labels = Sequence[Mapping[str, Any]]

_MIN_ROWS = 4
_MAX_CATEGORY_WORDS = 3
# These say who asked and how the reply travels, so they do not make one request another.
_BOOKKEEPING = {
    *("user", "metadata", "store", "stream", "stream_options"),
    *("safety_identifier", "prompt_cache_key", "messages", "contents", "input"),
    *("system", "instructions", "systemInstruction", "system_instruction"),
}


@dataclass(frozen=True)
class Column:
    """A column whose cells hold no label."""

    title: str
    cells: list[Any]

    def sample(self) -> list[Any]:
        return sample(self.cells)


@dataclass(frozen=True)
class Inputs:
    """`messages` has None for a row whose text is all that is sent."""

    texts: list[str]
    messages: list[list[Turn] | None]

    @classmethod
    def plain(cls, texts: list[str]) -> "Inputs":
        return cls(texts, [None] * len(texts))

    @classmethod
    def of(cls, rows: list[str | list[Turn]]) -> "Inputs":
        texts = [row if isinstance(row, str) else transcript(row) for row in rows]
        return cls(texts, [None if isinstance(row, str) else row for row in rows])

    def depending_on(self, columns: Mapping[str, Column]) -> "Inputs":
        """Tell apart inputs that differ only in other columns. What is sent stays the same."""
        if not columns:
            return self
        heads = _fill_text(templates.named_lines(list(columns)), columns)
        return Inputs(
            [f"{head}\n{text}" for head, text in zip(heads, self.texts, strict=True)],
            [
                turns or [{"role": "user", "content": text}]
                for turns, text in zip(self.messages, self.texts, strict=True)
            ],
        )


def build_inputs(shapes: Shapes, said: ColumnChoices, mapped: ColumnMap, labels: Labels) -> Inputs:
    source, table, template = mapped.visible, mapped.visible.table, said.pieces
    verbatim = {mapped.inputs[p.name] for p in templates.placeholders(template or []) if p.verbatim}
    used: dict[str, Column] = {}
    for title in dict.fromkeys([*mapped.input_titles, *mapped.extras.values()]):
        column = Column(title, source.without_labels(title))
        if title not in verbatim and mostly(is_conversation, column.sample()):
            if _ends_in_answer(column, shapes, labels):
                column = _drop_replies(table, column)
            elif mapped.as_turns and title in mapped.input_titles:
                hint = f"; to have whole conversations judged, pass --template '{{{title}:text}}'"
                column = _drop_replies(table, column, hint)
        source.cells[title] = column.cells
        used[title] = column
    for column in used.values():
        if column.title in verbatim or not holds_files(column.title, column.sample()):
            _warn_of_leaks(
                table, shapes, column, labels, alone=mapped.input_titles == [column.title]
            )

    columns = {name: used[title] for name, title in mapped.inputs.items()}
    if said.request_column:
        built = _from_requests(used[mapped.input_titles[0]])
    elif mapped.arguments:
        if JOINED_INPUT in mapped.arguments.values():
            pieces = template or _default_template(list(columns), set())
            used[JOINED_INPUT] = Column(JOINED_INPUT, _fill_text(pieces, columns))
            source.cells[JOINED_INPUT] = used[JOINED_INPUT].cells
        built = _from_arguments({name: used[t] for name, t in mapped.arguments.items()})
    elif mapped.as_turns:
        title = mapped.input_titles[0]
        built = from_conversations(table, used[title], _system_column(source, title))
    else:
        built = _from_columns(table, columns, template)
    return built.depending_on(
        {n: used[t] for n, t in mapped.extras.items() if t not in mapped.input_titles}
    )


def _system_column(source: Unlabelled, title: str) -> Column | None:
    """Anthropic's and Gemini's formats keep the system prompt beside the turns."""
    table = source.table
    parent, dot, _ = title.rpartition(".")
    found = (table.find(f"{parent}{dot}{name}") for name in ("system", "system_instruction"))
    system = next(filter(None, found), None)
    return (
        None if system is None or source.is_label(system) else Column(system, table.columns[system])
    )


def _from_columns(table: Table, columns: Mapping[str, Column], template: Template | None) -> Inputs:
    """One message from the columns, in the template's words if there is one."""
    with_files = {name for name, c in columns.items() if holds_files(c.title, c.sample())}
    template = template or _default_template(list(columns), with_files)
    slots = templates.placeholders(template)
    if not any(slot.name in with_files and not slot.verbatim for slot in slots):
        return Inputs.plain(_fill_text(template, columns))
    files = Files(table.folder)

    def pieces(slot: Placeholder) -> list[list[Piece]]:
        column = columns[slot.name]
        if slot.verbatim or slot.name not in with_files:
            return [[as_text(cell)] for cell in column.cells]
        return table.each(
            column.title, lambda c: _file_pieces(c, files), column.cells, _as_text_hint(slot.name)
        )

    filled = {slot: pieces(slot) for slot in slots}
    rows: list[str | list[Turn]] = []
    for index in range(len(table.rows)):
        row = [p for t in template for p in ([t] if isinstance(t, str) else filled[t][index])]
        content = _content(row)
        rows.append(content if isinstance(content, str) else [{"role": "user", "content": content}])
    return Inputs.of(rows)


def from_conversations(table: Table, column: Column, system: Column | None) -> Inputs:
    """Each cell's turns, after the system prompt that some formats keep in a column of its own."""
    files = Files(table.folder)

    def read(cell: Any) -> str | list[Turn]:
        return as_text(cell) if isinstance(as_structure(cell), str) else read_turns(cell, files)

    rows = table.each(column.title, read, column.cells, _as_text_hint(column.title))
    for row, cell in zip(rows, system.cells if system else (), strict=False):
        if isinstance(row, list) and not is_blank(cell):
            row[:0] = system_turns(as_structure(cell) if as_object(cell) else cell)
    return Inputs.of(rows)


def read_turns(cell: Any, files: Files | None = None) -> list[Turn]:
    """A conversation or a request body as `Item.messages` holds it. Raises ValueError."""
    turns, files = as_turns(cell), files or Files(None)
    if turns is None or any(turn["role"] not in ROLES for turn in turns):
        raise ValueError("expected turns, each with a role (system, user, assistant or tool)")
    return [_with_attachments(t, files) for t in turns if t["content"] or t["role"] != "system"]


def _from_arguments(columns: Mapping[str, Column]) -> Inputs:
    """A text for what the user's function is given. It builds the request itself."""
    texts = {name: list(map(_argument_text, column.cells)) for name, column in columns.items()}
    shown = {name: Column(name, cells) for name, cells in texts.items()}
    return Inputs.plain(_fill_text(_default_template(list(shown), set()), shown))


def _from_requests(column: Column) -> Inputs:
    """A text for each logged request: its turns, and a digest of its settings if those vary."""
    texts = list(map(_argument_text, column.cells))
    settings = [
        _digest({k: v for k, v in (as_object(cell) or {}).items() if k not in _BOOKKEEPING})
        for cell in column.cells
    ]
    if len(set(settings)) > 1:
        texts = [f"{text}\n[settings {own}]" for text, own in zip(texts, settings, strict=True)]
    return Inputs.plain(texts)


def _default_template(names: list[str], with_files: set[str]) -> Template:
    """Files come first, as providers advise. Several texts are `name: value` lines."""
    texts = [name for name in names if name not in with_files]
    worded: Template = (
        templates.named_lines(texts) if len(texts) > 1 else [*map(Placeholder, texts)]
    )
    return [*(Placeholder(name) for name in names if name in with_files), *worded]


def _fill_text(template: Template, columns: Mapping[str, Column]) -> list[str]:
    texts = {name: list(map(as_text, column.cells)) for name, column in columns.items()}
    height = len(next(iter(texts.values())))
    pieces = [[t] * height if isinstance(t, str) else texts[t.name] for t in template]
    return pieces[0] if len(pieces) == 1 else list(map("".join, zip(*pieces, strict=True)))


def transcript(turns: Sequence[Turn]) -> str:
    """A line for each turn. A lone turn of the user's is just its content."""
    if [turn["role"] for turn in turns] == ["user"]:
        return _turn_text(turns[0])
    return "\n".join(f"{turn['role']}: {_turn_text(turn)}" for turn in turns)


def _turn_text(turn: Turn) -> str:
    content = turn["content"] or []
    lines = [content] if isinstance(content, str) else list(map(_part_text, content))
    calls = [call["function"] for call in turn.get("tool_calls", ())]
    return "\n".join([*lines, *(f"{call['name']}({call['arguments']})" for call in calls)])


def _part_text(part: Attachment | Part) -> str:
    if isinstance(part, Attachment):
        return str(part)
    return str(part.get("text")) if part["type"] == "text" else f"[{part['type']} {_digest(part)}]"


def _argument_text(cell: Any) -> str:
    if turns := as_turns(cell):
        return transcript(turns)
    inline = cell.get("bytes") if isinstance(cell, Mapping) else cell
    if isinstance(inline, bytes):
        return f"[bytes {hashlib.sha256(inline).hexdigest()[:16]}]"
    return as_text(cell)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


def _as_text_hint(name: str) -> str:
    return f"; to send the cell as text, pass --template '{{{name}:text}}'"


def _file_pieces(cell: Any, files: Files) -> list[Piece]:
    if is_blank(cell):
        return []
    value = as_structure(cell)
    if is_parts(value) or (
        isinstance(value, list) and any("text" in (as_object(p) or ()) for p in value)
    ):
        return [_attached(part, files) for part in read_content(value)[0]]
    return [files.attach(reference) for reference in references(value)]


def _with_attachments(turn: Turn, files: Files) -> Turn:
    if not isinstance(turn["content"], list):
        return turn
    return turn | {"content": [_attached(part, files) for part in turn["content"]]}


def _attached(part: Part, files: Files) -> Attachment | Part:
    reference = reference_of(part)
    if reference is None and part["type"] == "image":
        raise ValueError(f"the part {json_text(part):.40} has no path, URL or data")
    if reference is None:
        return part
    detail = part.get("image_url", {}).get("detail")
    return files.attach(reference, pdf=part["type"] == "file", detail=detail)


def _content(pieces: list[Piece]) -> str | list[Attachment | Part]:
    """Join neighbouring texts. A row with no file is plain text."""
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(map(str, pieces))
    content: list[Attachment | Part] = []
    for is_text, group in groupby(pieces, lambda piece: isinstance(piece, str)):
        if not is_text:
            content += [piece for piece in group if not isinstance(piece, str)]
        elif text := "".join(map(str, group)).strip():
            content.append(text_part(text))
    return content


def _ends_in_answer(column: Column, shapes: Shapes, labels: Labels) -> bool:
    """Whether conversations end in a reply to this very task, unlike a transcript to be judged."""
    rows = _sampled_rows(labels)
    replies = [(reply_of(column.cells[i]), labels[i]) for i in rows if is_reply(column.cells[i])]
    if any(find_field(shapes, str(key)) for reply, _ in replies for key in as_object(reply) or ()):
        return True
    return mostly(
        lambda pair: any(_mentions(as_text(pair[0]), as_text(v)) for v in pair[1].values()), replies
    )


def _drop_replies(table: Table, column: Column, hint: str = "") -> Column:
    """Take the assistant's last turn out of each conversation that ends in one."""
    rests = [without_reply(cell) if is_reply(cell) else None for cell in column.cells]
    if all(rest is None for rest in rests):
        return column
    table.notices.append(
        f"{table.name}: the assistant's last turn in {column.title!r} is not sent{hint}"
    )
    cells = [cell if rest is None else rest for cell, rest in zip(column.cells, rests, strict=True)]
    return Column(column.title, cells)


def _warn_of_leaks(
    table: Table, shapes: Shapes, column: Column, labels: Labels, *, alone: bool
) -> None:
    """`alone` says that the column is the whole input."""
    subject = f"{table.name}: the input {column.title!r}"
    rows = _sampled_rows(labels)
    texts = [_asked(column.cells[index]) for index in rows]
    is_category = (
        len(texts) >= _MIN_ROWS
        and 2 * len(set(texts)) <= len(texts)
        and all(len(text.split()) <= _MAX_CATEGORY_WORDS for text in texts)
    )
    for name, shape in shapes.properties(shapes.root).items():
        pairs = [
            (text, as_text(labels[index][name]))
            for text, index in zip(texts, rows, strict=True)
            if labels[index].get(name) is not None
        ]
        allowed = [c for option in shapes.options(shape) for c in choices(option) or ()]
        if how := _gives_away(pairs, [c for c in allowed if isinstance(c, str)], is_category):
            table.notices.append(f"{subject} may give away the label for {name}: {how}")
            return
    if is_category and alone:
        table.notices.append(
            f"{subject} has only a few short values, like a category: if the model should see "
            "another column, pass --input COLUMN"
        )


def _sampled_rows(labels: Labels) -> list[int]:
    return spread([index for index, row in enumerate(labels) if row] or range(len(labels)))


def _gives_away(pairs: list[tuple[str, str]], allowed: list[str], is_category: bool) -> str | None:
    if len({label for _, label in pairs}) < 2:
        return None
    if mostly(lambda pair: normalize(pair[0]) == normalize(pair[1]), pairs):
        return "the two are the same in most rows"
    if is_category and len(set(pairs)) == len({text for text, _ in pairs}):
        return "each of its few values goes with one label"
    if allowed and len(pairs) >= _MIN_ROWS:
        misses = 0
        for text, label in pairs:
            others = (c for c in allowed if not _mentions(label, c))
            misses += not _mentions(text, label) or any(_mentions(text, c) for c in others)
            if misses > len(pairs) // 10:
                return None
        return "nearly every row names its own label and no other"
    return None


def _asked(cell: Any) -> str:
    """Of a conversation only the last turn counts, since a system prompt lists every label."""
    turns = as_turns(cell)
    return transcript(turns[-1:]) if turns else as_text(cell)


def _mentions(text: str, label: str) -> bool:
    """Whether a text has the label as whole words. Underscores part words, as in a file's name."""
    text, label = (" ".join(re.findall(r"[^\W_]+", part.casefold())) for part in (text, label))
    return bool(label) and f" {label} " in f" {text} "
