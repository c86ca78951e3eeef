"""Decide which column labels each field."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from schemalint.data import paths, promptfoo
from schemalint.data.cells import as_object
from schemalint.data.conversations import is_reply, reply_of
from schemalint.data.exports import Layout
from schemalint.data.tables import Table, listed, mostly
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold
from schemalint.targets.shapes import Shape, Shapes

FieldPath = tuple[str, ...]

EVERY_FIELD = "*"

# The only key of an answer, when it says no more than that this is the answer.
_PLAIN_KEYS = {"output", "answer", "result", "label", "choice", "expected", "response", "text"}


@dataclass
class LabelColumns:
    """`answers` are columns of whole answers: a row in which one is empty is not labelled."""

    titles: dict[FieldPath, str] = field(default_factory=dict)
    answers: list[str] = field(default_factory=list)
    text: str | None = None  # the column into which the offsets of spans point


def choose_labels(
    table: Table, shapes: Shapes, layout: Layout, chosen: Mapping[str, str], taken: set[str]
) -> LabelColumns:
    """The chosen columns and those named like a field, or else what the file's format defines."""
    labels = LabelColumns()
    for name, column in sorted(chosen.items(), key=lambda pair: pair[0] == EVERY_FIELD):
        title = paths.require(table, column)
        if name != EVERY_FIELD:
            path = require_field(shapes, name)
            labels.titles[path] = _chosen_column(table, shapes, path, title, labels)
            if layout.answer and table.origins.get(title, ())[:1] == (layout.answer,):
                labels.answers += [layout.answer] if paths.keys_of(table, layout.answer) else []
        elif found := _inside_answer(table, shapes, title, labels):
            _add(labels, found)
        else:
            raise SchemalintError(
                f"{table.name}: the column {title!r} holds no object with a key named like a "
                f"field ({listed(answer_fields(shapes))}): pass --label FIELD=COLUMN"
            )
    taken = taken | set(labels.titles.values()) | (layout.replies if layout.is_log else set())
    free = [title for title in table.columns if title not in taken]
    _add(labels, _named_like_fields(table, shapes, {title: title for title in free}))
    if labels.titles:
        return labels
    # A conversation is both the input and the answer. No other column is.
    is_input = layout.answer in taken and not _holds_replies(table, layout.answer or "")
    if not is_input and (found := _defined_by_format(table, shapes, layout, labels)):
        sources = [layout.answer] if layout.answer else found.values()
        is_turn = layout.answer is not None and _holds_replies(table, layout.answer)
        where = "the assistant's last turn in " if is_turn else ""
        table.notices.append(f"{table.name}: the labels are from {where}{listed(sources)}")
    else:
        others = [t for t in free if t not in layout.replies and t not in layout.inputs]
        found = _named_inside_objects(table, shapes, [t for t in others if t not in table.origins])
    _add(labels, found)
    return labels


def field_shape(shapes: Shapes, path: FieldPath) -> Shape:
    shape = shapes.root
    for name in path:
        shape = shapes.properties(shape)[name]
    return shape


def find_field(shapes: Shapes, name: str) -> FieldPath | None:
    if (whole := shapes.find_field(shapes.root, name)) is not None:
        return (whole,)
    path: FieldPath = ()
    for part in name.split("."):
        found = shapes.find_field(field_shape(shapes, path), part)
        if found is None:
            return None
        path = (*path, found)
    return path


def require_field(shapes: Shapes, name: str) -> FieldPath:
    path = find_field(shapes, name)
    if path is None:
        fields = shapes.properties(shapes.root)
        near = difflib.get_close_matches(name, fields) or fields
        raise SchemalintError(f"cannot label {name!r}: no such field (try {listed(near)})")
    return path


def _overlap(path: FieldPath, other: FieldPath) -> bool:
    return path[: len(other)] == other[: len(path)]


def _add(labels: LabelColumns, found: Mapping[FieldPath, str]) -> None:
    for path, title in sorted(found.items(), key=lambda pair: len(pair[0])):
        if not any(_overlap(path, other) for other in labels.titles):
            labels.titles[path] = title


def answer_fields(shapes: Shapes) -> list[str]:
    fields = shapes.properties(shapes.root)
    answers = [name for name, shape in fields.items() if not shapes.is_reasoning(name, shape)]
    return answers or list(fields)


def no_labels(table: Table, shapes: Shapes, layout: Layout) -> str:
    """What to say when no column labels a field."""
    fields = answer_fields(shapes)
    message = (
        f"{table.name} has no label column: its columns are {listed(table.columns, 16)}, and none "
        f"is named like a field ({listed(fields)}); "
        f"pass --label {fields[0] if len(fields) == 1 else 'FIELD'}=COLUMN"
    )
    replies = [t for t in table.columns if t in layout.replies or _holds_replies(table, t)]
    if replies and layout.answer is None:
        message += (
            f". The column {replies[0]!r} holds a model's replies, which may be wrong: to score "
            f"against them all the same, pass --label '{EVERY_FIELD}={replies[0]}'"
        )
    return message


def _defined_by_format(
    table: Table, shapes: Shapes, layout: Layout, labels: LabelColumns
) -> dict[FieldPath, str]:
    if layout.answer is not None:
        return _inside_answer(table, shapes, layout.answer, labels)
    if found := _named_like_fields(table, shapes, layout.answers):
        return found
    if len(layout.answers) == 1 and fold(key := next(iter(layout.answers))) in _PLAIN_KEYS:
        return _inside_answer(table, shapes, layout.answers[key], labels)
    classes = [title for title in table.class_names if title in table.columns]
    fields = answer_fields(shapes)
    return {(fields[0],): classes[0]} if len(classes) == len(fields) == 1 else {}


def _inside_answer(
    table: Table, shapes: Shapes, title: str, labels: LabelColumns
) -> dict[FieldPath, str]:
    """The labels in a column of whole answers: objects, replies, or values of the only field."""
    title = _unwrapped(table, title)
    inner = paths.members(table, title)
    found = _named_like_fields(table, shapes, inner)
    fields = answer_fields(shapes)
    only, sample = (fields[0],), table.sample(title)
    is_bare = bool(sample) and (not inner or _is_its_value(shapes, only, sample))
    if not found and len(fields) == 1 and is_bare:
        found = {only: title}
    if not found and len(inner) == 1 and fold(key := next(iter(inner))) in _PLAIN_KEYS:
        return _inside_answer(table, shapes, inner[key], labels)
    if found:
        labels.answers.append(title)
    return found


def _chosen_column(
    table: Table, shapes: Shapes, path: FieldPath, title: str, labels: LabelColumns
) -> str:
    """The column that the user named, or the field's part of it if it holds whole answers."""
    if _is_its_value(shapes, path, table.sample(title)):
        return title
    inner = _unwrapped(table, title)
    if inner != title and not promptfoo.holds_assertions(table, title):
        labels.answers.append(inner)
    if any(find_field(shapes, key) == path for key in paths.keys_of(table, inner)):
        return _named_like_fields(table, shapes, paths.members(table, inner)).get(path, inner)
    return inner


def _unwrapped(table: Table, title: str) -> str:
    """The column of what a column's replies say, or of what its assertions expect."""
    if promptfoo.holds_assertions(table, title):
        return table.add(f"{title}.value", promptfoo.read_assertions(table, title), title)
    if _holds_replies(table, title):
        return table.add(f"{title}.reply", list(map(reply_of, table.columns[title])), title)
    return title


def _holds_replies(table: Table, title: str) -> bool:
    return any(map(is_reply, table.sample(title)))


def _is_its_value(shapes: Shapes, path: FieldPath, cells: list[Any]) -> bool:
    """Whether cells are objects, or lists of them, that could be values of the field."""
    shape = field_shape(shapes, path)
    firsts = [cell[0] if isinstance(cell, list) and cell else cell for cell in cells]
    keys = {str(key) for cell in firsts for key in as_object(cell) or ()}
    options = [*shapes.options(shape), *shapes.options(shapes.entries(shape))]
    return bool(keys) and any(
        any(shapes.find_field(option, key) for key in keys)
        if "properties" in option
        else option.get("type", "object") == "object"
        and option.keys().isdisjoint({"anyOf", "enum"})
        for option in options
    )


def _named_like_fields(
    table: Table, shapes: Shapes, names: Mapping[str, str]
) -> dict[FieldPath, str]:
    labels: dict[FieldPath, str] = {}
    for name, title in names.items():
        path = find_field(shapes, name)
        if path is None or shapes.is_reasoning(path[-1], field_shape(shapes, path)):
            continue
        if path in labels:
            raise SchemalintError(
                f"{table.name}: both {labels[path]!r} and {title!r} could label "
                f"{'.'.join(path)}: pass --label {'.'.join(path)}=COLUMN"
            )
        labels[path] = paths.require(table, title)
    return labels


def _named_inside_objects(
    table: Table, shapes: Shapes, titles: Sequence[str]
) -> dict[FieldPath, str]:
    """Labels kept together in one column, as in `{"input": ..., "expected": {"answer": 4}}`."""
    found = []
    for title in titles:
        trial = table.copy()
        if _named_like_fields(trial, shapes, paths.members(trial, title)):
            found += [] if mostly(is_reply, table.sample(title)) else [title]
    if len(found) > 1:
        raise SchemalintError(
            f"{table.name}: the labels could be in any of {listed(found)}: "
            "pass --label FIELD=COLUMN.KEY"
        )
    return _named_like_fields(table, shapes, paths.members(table, found[0])) if found else {}
