"""Make each row's input from its columns: a text, or turns that may hold images and PDFs.

The right answer is kept out of it, and a notice says when an input seems to hold it anyway.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from schemalint.data import templates
from schemalint.data.attachments import Attachment, Files, holds_files
from schemalint.data.cells import as_object, as_structure, as_text
from schemalint.data.conversations import (
    ROLES,
    Part,
    Turn,
    as_turns,
    is_conversation,
    is_reply,
    reply_of,
    system_turns,
    text_part,
    without_reply,
)
from schemalint.data.labels import find_field
from schemalint.data.mapping import JOINED_INPUT, ColumnChoices, ColumnMap
from schemalint.data.tables import Table, is_blank, mostly, sample, spread
from schemalint.data.templates import Placeholder, Template
from schemalint.data.values import normalize
from schemalint.targets.shapes import Shapes, choices

Piece = str | Attachment | Part
Message = str | list[Turn]
Labels = Sequence[Mapping[str, Any]]

_FEW_FIELDS = 2
_MIN_ROWS = 4
_MAX_CATEGORY_WORDS = 3
# These say who asked and how the reply travels, so they do not make one request another.
_BOOKKEEPING = {
    *("user", "metadata", "store", "stream", "stream_options"),
    *("safety_identifier", "prompt_cache_key", "messages", "contents", "input"),
    *("system", "instructions", "systemInstruction", "system_instruction"),
}


def build_inputs(
    shapes: Shapes, said: ColumnChoices, mapped: ColumnMap, labels: Labels
) -> tuple[list[str], list[list[Turn] | None]]:
    """Each row's `Item.input` and `Item.messages`."""
    table, cells, template = mapped.visible.table, mapped.visible.cells, said.pieces
    verbatim = {mapped.inputs[p.name] for p in templates.placeholders(template or []) if p.verbatim}
    titles = mapped.input_titles
    for title in dict.fromkeys([*titles, *mapped.extras.values()]):
        column = mapped.visible.without_labels(title)
        if title not in verbatim and mostly(is_conversation, sample(column)):
            if _ends_in_answer(column, shapes, labels):
                cells[title] = _drop_replies(table, title, column)
            elif mapped.as_turns and title in titles:
                hint = f"; to have whole conversations judged, pass --template '{{{title}:text}}'"
                cells[title] = _drop_replies(table, title, column, hint)
        is_text = title in verbatim or not holds_files(title, sample(column))
        if is_text and (doubt := _doubt(shapes, cells[title], labels, alone=titles == [title])):
            table.notice(f"the input {title!r} {doubt}")

    columns = {name: cells[title] for name, title in mapped.inputs.items()}
    rows: Sequence[Message]
    if said.request_column:
        rows = _from_requests(cells[titles[0]])
    elif mapped.arguments:  # The user's function builds the request, so this text only names it.
        if JOINED_INPUT in mapped.arguments.values():
            cells[JOINED_INPUT] = _fill(template, columns)
        rows = _fill(
            None, {n: [*map(_argument_text, cells[t])] for n, t in mapped.arguments.items()}
        )
    elif mapped.as_turns:
        rows = _from_conversations(mapped, titles[0])
    else:
        rows = _from_columns(mapped, columns, template)
    texts = [row if isinstance(row, str) else transcript(row) for row in rows]
    extras = {name: cells[title] for name, title in mapped.extras.items() if title not in titles}
    if not extras:
        return texts, [None if isinstance(row, str) else row for row in rows]
    # These columns tell inputs apart, but they are not in the message.
    heads = _fill(templates.named_lines(list(extras)), extras)
    return (
        [f"{head}\n{text}" for head, text in zip(heads, texts, strict=True)],
        [[{"role": "user", "content": row}] if isinstance(row, str) else row for row in rows],
    )


def _fill(template: Template | None, columns: Mapping[str, list[Any]]) -> list[str]:
    texts = {name: list(map(as_text, cells)) for name, cells in columns.items()}
    height = len(next(iter(texts.values())))
    template = template or templates.default(list(columns))
    pieces = [[t] * height if isinstance(t, str) else texts[t.name] for t in template]
    return list(map("".join, zip(*pieces, strict=True)))


def _from_columns(
    mapped: ColumnMap, columns: Mapping[str, list[Any]], template: Template | None
) -> Sequence[Message]:
    """One message from the columns, in the template's words if there is one."""
    table, titles = mapped.visible.table, mapped.inputs
    with_files = {n for n, cells in columns.items() if holds_files(titles[n], sample(cells))}
    template = template or templates.default(list(columns), with_files)
    slots = {Placeholder(name) for name in with_files}
    if slots.isdisjoint(template):
        return _fill(template, columns)
    files = Files(table.path)

    def pieces(part: str | Placeholder) -> list[list[Piece]]:
        if isinstance(part, str) or part not in slots:
            return [[text] for text in _fill([part], columns)]
        hint = _as_text_hint(part.name)
        return table.each(titles[part.name], files.in_cell, columns[part.name], hint)

    rows = zip(*map(pieces, template), strict=True)
    return [_message([piece for part in row for piece in part]) for row in rows]


def _message(pieces: list[Piece]) -> Message:
    """Join neighbouring texts. A row with no file is plain text."""
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(map(str, pieces))
    content: list[Piece] = []
    for is_text, group in groupby(pieces, lambda piece: isinstance(piece, str)):
        if not is_text:
            content += group
        elif text := "".join(map(str, group)).strip():
            content.append(text_part(text))
    return [{"role": "user", "content": content}]


def _from_conversations(mapped: ColumnMap, title: str) -> list[Message]:
    table, files = mapped.visible.table, Files(mapped.visible.table.path)

    def read(cell: Any) -> Message:
        return as_text(cell) if isinstance(as_structure(cell), str) else read_turns(cell, files)

    rows = table.each(title, read, mapped.visible.cells[title], _as_text_hint(title))
    # Anthropic's and Gemini's formats keep the system prompt beside the turns.
    parent, dot, _ = title.rpartition(".")
    system = table.find(f"{parent}{dot}system") or table.find(f"{parent}{dot}system_instruction")
    if system and not mapped.visible.is_label(system):
        for row, cell in zip(rows, table.columns[system], strict=True):
            if isinstance(row, list) and not is_blank(cell):
                row[:0] = system_turns(as_object(cell) or cell)
    return rows


def read_turns(cell: Any, files: Files | None = None) -> list[Turn]:
    """A conversation or a request body as `Item.messages` holds it. Raises ValueError."""
    turns, files = as_turns(cell), files or Files()
    if turns is None or any(turn["role"] not in ROLES for turn in turns):
        raise ValueError("expected turns, each with a role (system, user, assistant or tool)")
    for turn in turns:
        if isinstance(turn["content"], list):
            turn["content"] = list(map(files.in_part, turn["content"]))
    return [turn for turn in turns if turn["content"] or turn["role"] != "system"]


def _from_requests(cells: list[Any]) -> list[str]:
    """A text for each logged request: its turns, and a digest of its settings if those vary."""
    texts = list(map(_argument_text, cells))
    settings = [
        _digest({k: v for k, v in (as_object(cell) or {}).items() if k not in _BOOKKEEPING})
        for cell in cells
    ]
    if len(set(settings)) == 1:
        return texts
    return [f"{text}\n[settings {own}]" for text, own in zip(texts, settings, strict=True)]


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


def _ends_in_answer(cells: list[Any], shapes: Shapes, labels: Labels) -> bool:
    """Whether conversations end in a reply to this very task, unlike a transcript to be judged."""
    replies = [(reply_of(cells[i]), labels[i]) for i in _sampled_rows(labels) if is_reply(cells[i])]
    if any(find_field(shapes, str(key)) for reply, _ in replies for key in as_object(reply) or ()):
        return True
    return mostly(
        lambda pair: any(_mentions(as_text(pair[0]), as_text(v)) for v in pair[1].values()), replies
    )


def _drop_replies(table: Table, title: str, cells: list[Any], hint: str = "") -> list[Any]:
    """Take the assistant's last turn out of each conversation that ends in one."""
    rests = [without_reply(cell) if is_reply(cell) else None for cell in cells]
    if any(rest is not None for rest in rests):
        table.notice(f"the assistant's last turn in {title!r} is not sent{hint}")
    return [cell if rest is None else rest for cell, rest in zip(cells, rests, strict=True)]


def _doubt(shapes: Shapes, cells: list[Any], labels: Labels, *, alone: bool) -> str | None:
    """Why a column may be wrong as an input. `alone` says that it is the whole input."""
    texts = {index: _asked(cells[index]) for index in _sampled_rows(labels)}
    is_category = len(texts) >= max(_MIN_ROWS, 2 * len(set(texts.values()))) and all(
        len(text.split()) <= _MAX_CATEGORY_WORDS for text in texts.values()
    )
    # A text from which several fields are extracted is meant to name their labels.
    is_source = alone and any(len(labels[index]) > _FEW_FIELDS for index in texts)
    for name, shape in shapes.properties(shapes.root).items():
        given = ((text, labels[index].get(name)) for index, text in texts.items())
        pairs = [(text, as_text(label)) for text, label in given if label is not None]
        allowed = [c for option in shapes.options(shape) for c in choices(option) or ()]
        named = [] if is_source else [c for c in allowed if isinstance(c, str)]
        if how := _gives_away(pairs, named, is_category):
            return f"may give away the label for {name}: {how}"
    if is_category and alone:
        return (
            "has only a few short values, like a category: if the model should see another "
            "column, pass --input COLUMN"
        )
    return None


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
