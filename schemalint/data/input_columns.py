"""Decide which columns are the input, which fill a function's parameters, and which reason."""

import re
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from statistics import median
from typing import Any

from schemalint.data import paths
from schemalint.data.attachments import is_url, names_files
from schemalint.data.cells import as_object, as_structure, as_text
from schemalint.data.content import is_parts
from schemalint.data.conversations import is_conversation, without_reply
from schemalint.data.exports import Layout
from schemalint.data.label_columns import find_field
from schemalint.data.rows import Unlabelled
from schemalint.data.tables import INPUT_NAMES, Table, listed, mostly
from schemalint.errors import SchemalintError
from schemalint.schema.reasoning import is_reasoning_column
from schemalint.schema.vocabulary import fold, words
from schemalint.targets.shapes import Shapes

_ID_WORDS = {"id", "uid", "uuid", "guid", "idx", "index", "unnamed"}
_QUESTION_NAMES = {"question", "prompt", "query", "instruction"}
_IMAGE_WORDS = {"image", "images", "img", "photo", "picture", "screenshot"}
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


def reasoning_column(table: Table, taken: Set[str]) -> str | None:
    return next((t for t in table.columns if t not in taken and is_reasoning_column(t)), None)


def holds_files(title: str, cells: Sequence[Any]) -> bool:
    """Whether a sample of a column is images or PDFs: paths, URLs, bytes or content parts."""
    any_url = not _IMAGE_WORDS.isdisjoint(words(title))
    return mostly(
        lambda cell: (
            names_files(cell) or is_parts(as_structure(cell)) or (any_url and is_url(cell))
        ),
        cells,
    )


def match_parameters(
    source: Unlabelled, parameters: Parameters, *, input_given: bool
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
            f"(the columns are {listed(table.columns)}); pass --input COLUMN to fill one parameter"
        )
    if input_given:
        raise SchemalintError(
            f"the parameters {listed(required)} are filled from the columns of those names, "
            "so --input and --template have nothing to fill"
        )
    return columns, None


def default_inputs(
    table: Table, shapes: Shapes, layout: Layout, taken: Set[str], used: Set[str]
) -> list[str]:
    """The columns that the format defines as the input, or else the likeliest one.

    A column in `used` reaches the request in another way, and is the input only if no other is.
    """
    if defined := [title for title in layout.inputs if title not in taken]:
        _report(table, defined, [])
        return defined
    candidates = _candidates(table, shapes, layout, taken)
    candidates = {name: t for name, t in candidates.items() if t not in used} or candidates
    if not candidates:
        raise SchemalintError(
            f"{table.name} has no input column among {listed(table.columns)}: pass --input COLUMN"
        )
    samples = {name: table.sample(title) for name, title in candidates.items()}
    likely = _likeliest(samples, {name for name in samples if candidates[name] in layout.replies})
    if len(likely) > 1:
        raise SchemalintError(
            f"{table.name}: the input could be any of {listed(map(candidates.get, likely))}: "
            "pass --input COLUMN, once for each that the model should see"
        )
    if fold(likely[0]) in _QUESTION_NAMES:  # a question beside a picture is about the picture
        images = [name for name in samples if not _IMAGE_WORDS.isdisjoint(words(name))]
        likely[:0] = [name for name in images if holds_files(name, samples[name])]
    titles = [paths.require(table, candidates[name]) for name in likely]
    unused = [title for title in candidates.values() if title not in titles]
    if layout.answer and layout.answer not in {*titles, *unused, *_roots(taken)}:
        unused.append(layout.answer)
    _report(table, titles, unused)
    return titles


def _candidates(table: Table, shapes: Shapes, layout: Layout, taken: Set[str]) -> dict[str, str]:
    """Titles by name. Ids, reasoning, the right answer and what sits with a label are left out."""

    def possible(names: Mapping[str, str]) -> dict[str, str]:
        return {
            name: title
            for name, title in names.items()
            if title not in taken
            and (title != layout.answer or _is_dialogue(table.sample(title)))
            and find_field(shapes, name) is None
            and not is_reasoning_column(name)
            and not _is_id(name)
            and table.sample(title)
        }

    if layout.candidates:
        return possible(layout.candidates)
    roots = _roots(taken)
    free = [
        title
        for title in table.columns
        if title.split(".")[0] not in roots
        or (title in roots and _is_dialogue(table.sample(title)))
    ]
    if found := possible({title: title for title in free}):
        return found
    # One object may hold the whole row.
    wrappers = [title for title in table.columns if title in roots and title != layout.answer]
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
    rivals = [
        n for n in samples if n not in {*chosen, *replies} and _may_be_sent(n, samples, chosen[0])
    ]
    return chosen + rivals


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


def _report(table: Table, titles: list[str], unused: list[str]) -> None:
    noun = "column" if len(titles) == 1 else "columns"
    rest = f"; not sent: {listed(unused)}" if unused else ""
    table.notices.append(f"{table.name}: the input is the {noun} {listed(titles)}{rest}")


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
