"""Decide what each column is for: which label the fields, and which make the request."""

import re
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from schemalint.data import exports, paths, templates
from schemalint.data.attachments import IMAGE_WORDS, holds_files
from schemalint.data.cells import as_object, as_structure, as_text
from schemalint.data.conversations import (
    calls_in,
    is_conversation,
    is_reply,
    reply_of,
    up_to_first_call,
    without_reply,
)
from schemalint.data.exports import Roles
from schemalint.data.labels import FieldPath, LabelColumns, field_shape, find_field, require_field
from schemalint.data.paths import Unlabelled
from schemalint.data.tables import INPUT_NAMES, MISSING, Table, listed, mostly
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold, is_reasoning_column, words
from schemalint.targets.shapes import Shapes
from schemalint.targets.tools import ARGUMENTS, TOOL

# For `Item.cell`: the text of several input columns, where it is one argument of a function.
JOINED_INPUT = "<input>"

_WHOLE_ANSWER = "*"
# The only key of an answer, when it says no more than that this is the answer.
_PLAIN_KEYS = {"output", "answer", "result", "label", "choice", "expected", "response", "text"}
_CALLS = re.compile("(expected|reference|gold)?(tool|function)?calls?|expected(tools?)?")
_ID_WORDS = {"id", "uid", "uuid", "guid", "idx", "index", "unnamed"}
_QUESTION_NAMES = {"question", "prompt", "query", "instruction"}
_CONTENT_WORDS = {
    *("answer", "response", "reply", "output", "completion", "candidate", "submission", "attempt"),
    *("context", "passage", "document", "premise", "hypothesis", "claim", "option", "options"),
    *("choice", "choices", "title", "subject", "body", "translation", "aspect", "amount"),
}
_ASIDE_WORDS = {
    *("note", "notes", "remark", "remarks", "split", "metadata"),
    *("author", "annotator", "reviewer", "by", "date", "timestamp", "tag", "tags", "category"),
}


@dataclass(frozen=True)
class Parameters:
    """The parameters of the user's function, which are filled from columns."""

    required: Sequence[str]
    optional: Sequence[str] = ()


@dataclass(frozen=True)
class ColumnChoices:
    """What the user and the caller said about the columns, by name or dotted path."""

    inputs: Sequence[str] = ()
    template: str | None = None
    labels: Mapping[str, str] | None = None
    label_names: Mapping[str, Sequence[str]] | None = None
    slice_column: str | None = None
    group: str | None = None
    extra_columns: Sequence[str] = ()  # A request depends on these, besides its input.
    optional_columns: Sequence[str] = ()  # And on these, if they exist and are no labels.
    parameters: Parameters | None = None  # With these, the inputs are a function's arguments.
    request_column: str | None = None  # With this, they are logged requests.

    @property
    def pieces(self) -> templates.Template | None:
        return None if self.template is None else templates.parse(self.template)

    @property
    def input_names(self) -> Sequence[str]:
        if self.request_column or self.pieces is None:
            return [self.request_column] if self.request_column else self.inputs
        names = [placeholder.name for placeholder in templates.placeholders(self.pieces)]
        if unused := [name for name in self.inputs if fold(name) not in map(fold, names)]:
            raise SchemalintError(f"the template does not use the input column {listed(unused)}")
        return names


@dataclass
class ColumnMap:
    """The title of the column for each purpose. `visible` is the table without its labels."""

    visible: Unlabelled
    labels: LabelColumns
    inputs: dict[str, str]  # by the name that a template uses
    extras: dict[str, str]
    slice: str | None
    group: str | None
    reasoning: str | None
    arguments: dict[str, str] = field(default_factory=dict)  # by parameter
    as_turns: bool = False

    @property
    def input_titles(self) -> list[str]:
        titles = dict.fromkeys([*self.inputs.values(), *self.arguments.values()])
        return [title for title in titles if title != JOINED_INPUT]


def map_columns(
    table: Table, shapes: Shapes, said: ColumnChoices, *, needs_labels: bool
) -> ColumnMap:
    """The table gains notices, and a column for each part of a cell that is used."""
    roles = exports.recognize(table, shapes.field_names())
    named = {name: paths.require(table, name) for name in said.input_names}
    labels = _choose_labels(table, shapes, roles, said.labels or {}, set(named.values()))
    labels.lists_choices = roles.lists_choices
    label_titles = set(labels.titles.values())
    if not label_titles:
        problem = _no_labels(table, shapes, roles)
        if needs_labels:
            raise SchemalintError(f"{problem}. To search without labels, pass --teacher MODEL")
        table.notices.append(problem)
    for name, classes in (said.label_names or {}).items():
        if (path := require_field(shapes, name)) not in labels.titles:
            raise SchemalintError(
                f"--label-names names the classes of {name}, which has no column of its own: "
                f"pass --label {name}=COLUMN"
            )
        labels.class_names[path] = classes
    unused = [t for t in table.columns if t not in {*named.values(), *label_titles, *roles.replies}]
    visible = Unlabelled(table, label_titles)
    found = ColumnMap(
        visible,
        labels,
        inputs=named,
        extras=_extras(visible, said),
        slice=said.slice_column and paths.require(table, said.slice_column),
        group=said.group and paths.require(table, said.group),
        reasoning=next(filter(is_reasoning_column, unused), None),
    )
    takes_input = None
    if said.parameters is not None:
        found.arguments, takes_input = _match_parameters(visible, said.parameters, bool(named))
    if not named and (takes_input or said.parameters is None):
        taken = {*label_titles, found.slice or "", found.group or ""}
        used = {*found.extras.values(), *found.arguments.values()}
        titles = _default_inputs(table, shapes, roles, taken, used)
        found.inputs = {table.origins.get(t, ("", t))[1] or t: t for t in titles}
    only = found.input_titles[0] if len(found.inputs) == 1 and said.template is None else None
    if takes_input:
        found.arguments = {takes_input: only or JOINED_INPUT} | found.arguments
    if found.arguments:
        filled = [f"{name} from {title!r}" for name, title in found.arguments.items()]
        table.notice(f"the function gets {', '.join(filled)}")
    elif only and not said.request_column:
        found.as_turns = mostly(is_conversation, table.sample(only))
    texts = [title for title in found.input_titles if fold(title.rpartition(".")[2]) == "text"]
    labels.text = next(iter(found.input_titles if len(found.input_titles) == 1 else texts), None)
    return found


def _choose_labels(
    table: Table, shapes: Shapes, roles: Roles, chosen: Mapping[str, str], taken: set[str]
) -> LabelColumns:
    """The chosen columns and those named like a field, or else what the file's format defines."""
    labels = LabelColumns()
    if shapes.tools and not chosen and (title := _column_of_calls(table, roles)):
        chosen = {_WHOLE_ANSWER: title}
    for name, column in sorted(chosen.items(), key=lambda pair: pair[0] == _WHOLE_ANSWER):
        title = paths.require(table, column)
        if name != _WHOLE_ANSWER:
            path = require_field(shapes, name)
            labels.titles[path] = _chosen_column(table, shapes, path, title, labels)
            if roles.answer and table.origins.get(title, ())[:1] == (roles.answer,):
                labels.answers += [roles.answer] if paths.keys_of(table, roles.answer) else []
        elif found := _inside_answer(table, shapes, title, labels):
            _add(labels, found)
        else:
            raise SchemalintError(
                f"{table.name}: the column {title!r} holds no object with a key named like a "
                f"field ({listed(answer_fields(shapes))}): pass --label FIELD=COLUMN"
            )
    taken = taken | set(labels.titles.values()) | (roles.replies if roles.is_log else set())
    free = [title for title in table.columns if title not in taken]
    _add(labels, _named_like_fields(table, shapes, {title: title for title in free}))
    if labels.titles:
        return labels
    # A conversation is both the input and the answer. No other column is.
    is_input = roles.answer in taken and not _holds_replies(table, roles.answer or "")
    if not is_input and (found := _defined_by_format(table, shapes, roles, labels)):
        sources = [roles.answer] if roles.answer else found.values()
        is_turn = roles.answer is not None and _holds_replies(table, roles.answer)
        where = "the assistant's last turn in " if is_turn else ""
        table.notice(f"the labels are from {where}{listed(sources)}")
    else:
        others = [t for t in free if t not in roles.replies and t not in roles.inputs]
        found = _named_inside_objects(table, shapes, [t for t in others if t not in table.origins])
    _add(labels, found)
    return labels


def _column_of_calls(table: Table, roles: Roles) -> str | None:
    """A column named like `tool_calls` whose cells are whole calls, unless `tool` has names."""
    named = [
        title for title in table.own if _CALLS.fullmatch(fold(title)) and title not in roles.replies
    ]
    title = table.find(TOOL) or next(iter(named), None)
    return title if title and _holds_calls(table, title) else None


def _holds_calls(table: Table, title: str) -> bool:
    return any(map(calls_in, table.sample(title)))


def _add(labels: LabelColumns, found: Mapping[FieldPath, str]) -> None:
    """Add each field, unless it holds one that has a column already, or lies inside one."""
    for path, title in sorted(found.items(), key=lambda pair: len(pair[0])):
        if not any(path[: len(other)] == other[: len(path)] for other in labels.titles):
            labels.titles[path] = title


def answer_fields(shapes: Shapes) -> list[str]:
    fields = shapes.properties(shapes.root)
    answers = [name for name, shape in fields.items() if not shapes.is_reasoning(name, shape)]
    return answers or list(fields)


def _no_labels(table: Table, shapes: Shapes, roles: Roles) -> str:
    """What to say when no column labels a field."""
    fields = answer_fields(shapes)
    message = (
        f"{table.name} has no label column: its columns are {listed(table.own, 16)}, and none "
        f"is named like a field ({listed(fields)}); "
        f"pass --label {fields[0] if len(fields) == 1 or shapes.tools else 'FIELD'}=COLUMN"
    )
    replies = [t for t in table.own if t in roles.replies or _holds_replies(table, t)]
    if replies and roles.answer is None:
        message += (
            f". The column {replies[0]!r} holds a model's replies, which may be wrong: to score "
            f"against them all the same, pass --label '{_WHOLE_ANSWER}={replies[0]}'"
        )
    return message


def _defined_by_format(
    table: Table, shapes: Shapes, roles: Roles, labels: LabelColumns
) -> dict[FieldPath, str]:
    if roles.answer is not None:
        return _inside_answer(table, shapes, roles.answer, labels)
    if found := _named_like_fields(table, shapes, roles.answers):
        return found
    if len(roles.answers) == 1 and fold(key := next(iter(roles.answers))) in _PLAIN_KEYS:
        return _inside_answer(table, shapes, roles.answers[key], labels)
    classes = [title for title in table.class_names if title in table.columns]
    fields = answer_fields(shapes)
    return {(fields[0],): classes[0]} if len(classes) == len(fields) == 1 else {}


def _inside_answer(
    table: Table, shapes: Shapes, title: str, labels: LabelColumns
) -> dict[FieldPath, str]:
    """The labels in a column of whole answers: objects, replies, or values of the only field."""
    title = _unwrapped(table, shapes, title)
    inner = paths.members(table, title)
    found = _named_like_fields(table, shapes, inner)
    fields = answer_fields(shapes)
    only, sample = (fields[0],), table.sample(title)
    is_bare = bool(sample) and (not inner or _is_its_value(shapes, only, sample))
    if not found and len(fields) == 1 and is_bare:
        found = {only: title}
    if not found and len(inner) == 1:
        [(key, member)] = inner.items()
        if fold(key) in _PLAIN_KEYS or (len(fields) > 1 and paths.keys_of(table, member)):
            return _inside_answer(table, shapes, member, labels)
    if found:
        labels.answers.append(title)
    return found


def _chosen_column(
    table: Table, shapes: Shapes, path: FieldPath, title: str, labels: LabelColumns
) -> str:
    """The column that the user named, or the field's part of it if it holds whole answers."""
    if _is_its_value(shapes, path, table.sample(title)):
        return title
    inner = _unwrapped(table, shapes, title)
    if inner != title and not exports.holds_assertions(table, title):
        labels.answers.append(inner)
    if any(find_field(shapes, key) == path for key in paths.keys_of(table, inner)):
        return _named_like_fields(table, shapes, paths.members(table, inner)).get(path, inner)
    return inner


def _unwrapped(table: Table, shapes: Shapes, title: str) -> str:
    """The column of what a column's replies say, or of what its assertions expect."""
    if shapes.tools and (_holds_replies(table, title) or _holds_calls(table, title)):
        table.columns[title] = list(map(up_to_first_call, table.columns[title]))
        answers = [
            MISSING
            if calls is None
            else {TOOL: [n for n, _ in calls], ARGUMENTS: [a for _, a in calls]}
            for calls in map(calls_in, table.columns[title])
        ]
        return table.add(f"{title}.calls", answers, title)
    if exports.holds_assertions(table, title):
        return table.add(f"{title}.value", exports.read_assertions(table, title), title)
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


def _is_answer_field(shapes: Shapes, path: FieldPath | None) -> bool:
    return path is not None and not shapes.is_reasoning(path[-1], field_shape(shapes, path))


def _named_like_fields(
    table: Table, shapes: Shapes, names: Mapping[str, str]
) -> dict[FieldPath, str]:
    labels: dict[FieldPath, str] = {}
    for name, title in names.items():
        path = find_field(shapes, name)
        if path is None or not _is_answer_field(shapes, path):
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
        keys = paths.keys_of(table, title)
        if len(keys) == 1 and not find_field(shapes, keys[0]):  # Donut wraps them in `gt_parse`.
            title = paths.require(table, f"{title}.{keys[0]}")
            keys = paths.keys_of(table, title)
        if any(_is_answer_field(shapes, find_field(shapes, key)) for key in keys):
            found += [] if mostly(is_reply, table.sample(title)) else [title]
    if len(found) > 1:
        raise SchemalintError(
            f"{table.name}: the labels could be in any of {listed(found)}: "
            "pass --label FIELD=COLUMN.KEY"
        )
    return _named_like_fields(table, shapes, paths.members(table, found[0])) if found else {}


def _extras(source: Unlabelled, said: ColumnChoices) -> dict[str, str]:
    table = source.table
    extras = {name: paths.require(table, name) for name in said.extra_columns}
    if labels := [title for title in extras.values() if source.is_label(title)]:
        raise SchemalintError(f"{table.name}: a label is never sent, and {listed(labels)} is one")
    for name in said.optional_columns:
        title = paths.find(table, name)
        if title is not None and source.is_label(title):
            table.notice(f"{{{name}}} is not filled in, since it is a label")
        elif title is not None:
            extras[name] = title
    return extras


def _match_parameters(
    source: Unlabelled, parameters: Parameters, input_given: bool
) -> tuple[dict[str, str], str | None]:
    """The column for each parameter that has one, and the parameter that takes the input."""
    table, required = source.table, list(parameters.required)
    found = {name: paths.find(table, name) for name in [*required, *parameters.optional]}
    columns = {name: t for name, t in found.items() if t is not None and not source.is_label(t)}
    if not found:
        raise SchemalintError("the function takes no parameter, so no row could reach it")
    first = next(iter(found))
    open_names = [name for name in required if name not in columns]
    if len(required) <= 1 and (input_given or open_names or not columns):
        return {name: title for name, title in columns.items() if name != first}, first
    if len(open_names) == 1 and input_given:
        return columns, open_names[0]
    for name in open_names:
        problem = "is a label, and is never sent" if found[name] else "does not exist"
        raise SchemalintError(
            f"{table.name}: the column for the function's parameter {name!r} {problem} "
            f"(the columns are {listed(table.own)}); pass --input COLUMN to fill one parameter"
        )
    if input_given:
        raise SchemalintError(
            f"the parameters {listed(required)} are filled from the columns of those names, "
            "so --input and --template have nothing to fill"
        )
    return columns, None


def _default_inputs(
    table: Table, shapes: Shapes, roles: Roles, taken: Set[str], used: Set[str]
) -> list[str]:
    """The columns that the format defines as the input, or else the likeliest one.

    A column in `used` reaches the request in another way, and is the input only if no other is.
    """
    if defined := [title for title in roles.inputs if title not in taken]:
        return _reported(table, defined, [])
    candidates = _candidates(table, shapes, roles, taken)
    candidates = {name: t for name, t in candidates.items() if t not in used} or candidates
    if not candidates:
        raise SchemalintError(
            f"{table.name} has no input column among {listed(table.own)}: pass --input COLUMN"
        )
    samples = {name: table.sample(title) for name, title in candidates.items()}
    likely = _likeliest(samples, {name for name in samples if candidates[name] in roles.replies})
    if len(likely) > 1:
        raise SchemalintError(
            f"{table.name}: the input could be any of {listed(map(candidates.get, likely))}: "
            "pass --input COLUMN, once for each that the model should see"
        )
    if fold(likely[0]) in _QUESTION_NAMES:  # a question beside a picture is about the picture
        images = [name for name in samples if not IMAGE_WORDS.isdisjoint(words(name))]
        likely[:0] = [name for name in images if holds_files(name, samples[name])]
    titles = [paths.require(table, candidates[name]) for name in likely]
    unused = [title for title in candidates.values() if title not in titles]
    if roles.answer and roles.answer not in {*titles, *unused, *_roots(taken)}:
        unused.append(roles.answer)
    return _reported(table, titles, unused)


def _candidates(table: Table, shapes: Shapes, roles: Roles, taken: Set[str]) -> dict[str, str]:
    """Titles by name. Ids, reasoning, the right answer and what sits with a label are left out."""

    def possible(names: Mapping[str, str]) -> dict[str, str]:
        return {
            name: title
            for name, title in names.items()
            if title not in taken
            and (title != roles.answer or _is_dialogue(table.sample(title)))
            and find_field(shapes, name) is None
            and not is_reasoning_column(name)
            and not _is_id(name)
            and table.sample(title)
        }

    if roles.candidates:
        return possible(roles.candidates)
    roots = _roots(taken)
    free = [
        title
        for title in table.own
        if title.split(".")[0] not in roots
        or (title in roots and _is_dialogue(table.sample(title)))
    ]
    if found := possible({title: title for title in free}):
        return found
    # One object may hold the whole row.
    wrappers = [title for title in table.columns if title in roots - {*taken, roles.answer}]
    return possible({k: t for title in wrappers for k, t in paths.members(table, title).items()})


def _roots(titles: Set[str]) -> set[str]:
    return {title.split(".")[0] for title in titles}


def _likeliest(samples: Mapping[str, list[Any]], replies: Set[str]) -> list[str]:
    def is_named(name: str) -> bool:
        return fold(name) in INPUT_NAMES

    dialogues = [
        name
        for name, cells in samples.items()
        if _is_dialogue(cells) and "history" not in words(name) and name not in replies
    ]
    if dialogues and not any(is_named(name) for name in samples.keys() - set(dialogues)):
        return list(filter(is_named, dialogues)) or dialogues
    transcripts = [name for name, cells in samples.items() if mostly(_has_roles, cells)]
    if transcripts and not any(
        is_named(name) or (_is_text(cells) and _is_prose(cells)) for name, cells in samples.items()
    ):
        return transcripts
    tests: list[Callable[[str], bool]] = [
        lambda name: is_named(name) or _is_text(samples[name]) or holds_files(name, samples[name]),
        lambda name: is_named(name) or _is_prose(samples[name]),
        lambda name: _ASIDE_WORDS.isdisjoint(words(name)),
        lambda name: name not in replies,
    ]
    likely = list(samples)
    for test in tests:
        likely = list(filter(test, likely)) or likely
    # Among short codes and no prose, files are what there is to look at.
    files = [name for name in likely if holds_files(name, samples[name])]
    rest = [name for name in likely if name not in files]
    worded = [name for name in rest if is_named(name) or _is_prose(samples[name])]
    chosen = worded or files or likely
    others = (name for name in samples if name not in {*chosen, *replies})
    return chosen + [name for name in others if _may_be_sent(name, samples, chosen[0])]


def _may_be_sent(name: str, samples: Mapping[str, list[Any]], chosen: str) -> bool:
    """Whether the model might need a column beside the `chosen` one, unlike a note or a code."""
    parts, texts = words(name), list(map(as_text, samples[name]))
    if holds_files(name, samples[name]):
        return False
    if not _ASIDE_WORDS.isdisjoint(parts):
        other = median(len(as_text(cell)) for cell in samples[chosen])
        return _is_text(samples[name]) and _is_prose(texts) and median(map(len, texts)) > 2 * other
    if not _CONTENT_WORDS.isdisjoint(parts):
        return True
    if mostly(as_object, texts):
        return False
    varies = 2 * len(set(texts)) > max(len(texts), 4)
    return mostly(lambda text: len(text.split()) > 2 or (varies and text.isalpha()), texts)


def _reported(table: Table, titles: list[str], unused: list[str]) -> list[str]:
    noun = "column" if len(titles) == 1 else "columns"
    rest = f"; not sent: {listed(unused)}" if unused else ""
    table.notice(f"the input is the {noun} {listed(titles)}{rest}")
    return titles


def _is_dialogue(cells: Sequence[Any]) -> bool:
    """Whether a column holds conversations, and not just the replies that end them."""
    return mostly(lambda cell: is_conversation(cell) and without_reply(cell) != [], cells)


def _has_roles(cell: Any) -> bool:
    """Whether a cell lists turns, whatever their speakers are called."""
    value = as_structure(cell)
    return isinstance(value, list) and any("role" in (as_object(turn) or ()) for turn in value[:1])


def _is_id(title: str) -> bool:
    parts = words(title)
    return not parts or parts[-1] in _ID_WORDS or parts[0] in _ID_WORDS


def _is_text(cells: list[Any]) -> bool:
    texts = [text for text in map(as_text, cells) if not as_object(text) and text[:1] != "["]
    return 2 * sum(bool(re.search(r"[^\W\d]", text)) for text in texts) > len(cells)


def _is_prose(cells: list[Any]) -> bool:
    """Texts of several words that mostly differ, unlike codes, names of groups and dates."""
    texts = {text for text in map(as_text, cells) if " " in text or not text.isascii()}
    return 2 * len(texts) > len(cells)
