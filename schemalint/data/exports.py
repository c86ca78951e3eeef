"""What a tool's export says about its columns: the input, the right answer and logged replies."""

import re
from collections.abc import Set
from dataclasses import dataclass, field

from schemalint.data import label_studio, paths, promptfoo
from schemalint.data.attachments import names_files
from schemalint.data.cells import as_text
from schemalint.data.conversations import is_conversation, is_reply
from schemalint.data.logged import body_column
from schemalint.data.tables import MISSING, Table, mostly
from schemalint.schema.vocabulary import fold

# Names are folded. Each of these is the right answer in the format that has it.
_ANSWERS = ("referenceoutputs", "expectedoutput", "ideal", "preferredoutput", "referenceanswer")
_OTHER_LABELS = {"expected", "reference", "groundtruth", "gold"}
_CONVERSATIONS = ("messages", "conversations", "contents")
# Only a log of calls has these columns.
_LOG_COLUMNS = {
    *("traceid", "runtype", "dottedorder", "htmlpath", "bookmarked", "customid"),
    *("latency", "latencyms", "totalcost", "totaltokens"),
}
_LOGGED = {"output", "outputs", "response", "completion", "reply"}
_PREDICTED = {
    *("prediction", "predictions", "modeloutput", "modelresponse", "actualoutput"),
    *("provideroutput", "nonpreferredoutput"),
}
_PREFIXED = re.compile(r"(input|output)s?[._](.+)", re.IGNORECASE)


@dataclass
class Layout:
    """Columns are given by title. A file of no known tool has an empty layout."""

    inputs: list[str] = field(default_factory=list)  # all of these are the input
    candidates: dict[str, str] = field(default_factory=dict)  # one of these is, by its own name
    answer: str | None = None  # the right answer, whole
    answers: dict[str, str] = field(default_factory=dict)  # or its parts, by their own names
    replies: set[str] = field(default_factory=set)  # what a model said, which may be wrong
    is_log: bool = False


def recognize(table: Table, fields: Set[str]) -> Layout:
    """`fields` holds the folded names of the schema's fields. The table may gain columns."""
    titles = {fold(title): title for title in table.columns if fold(title) not in fields}
    if label_studio.is_export(table):
        data = paths.members(table, "data")
        annotated = label_studio.annotated_keys(table)
        return Layout(
            inputs=[title for key, title in data.items() if key in annotated],
            candidates=data,
            answer=label_studio.add_annotation(table),
            replies={"predictions", "drafts"} & table.columns.keys(),
        )
    is_eval = table.columns.keys() <= {"item", "sample", "id"} and "item" in titles  # OpenAI's
    if is_eval and (item := paths.members(table, "item")):
        answer = next((title for key, title in item.items() if fold(key) in _ANSWERS), None)
        return Layout(candidates=item, answer=answer, replies={"sample"} & titles.keys())
    if assertions := [title for title in table.columns if promptfoo.holds_assertions(table, title)]:
        named = {title: title for title in table.columns if not title.startswith("__")}
        return Layout(
            candidates=(paths.members(table, "vars") if "vars" in named else {}) or named,
            answer=assertions[0] if len(assertions) == 1 else None,
            replies={title for name, title in titles.items() if name in _PREDICTED},
        )
    _skip_archived(table, titles)
    layout = _inputs_and_outputs(table, titles)
    if "answer" in titles and "text" in titles:  # Prodigy records whether a task was accepted
        verdicts = list(map(as_text, table.columns[titles["answer"]]))
        if set(verdicts) <= {"accept", "reject", "ignore"} and "spans" in table.columns:
            table.skip(
                [verdict != "accept" for verdict in verdicts], "spans that were not accepted"
            )
            layout.inputs = [titles["text"]]
    return layout


def _inputs_and_outputs(table: Table, titles: dict[str, str]) -> Layout:
    """The datasets and traces of LangSmith and Langfuse, and the files of OpenAI and TRL."""
    trial = table.copy()
    body = body_column(trial)
    body = body if body and mostly(is_conversation, trial.sample(body)) else None
    layout = Layout(is_log=body is not None or not _LOG_COLUMNS.isdisjoint(titles))
    layout.answer = next((titles[name] for name in _ANSWERS if name in titles), None)
    outputs_are_replies = layout.is_log or layout.answer or not _OTHER_LABELS.isdisjoint(titles)
    replies = _PREDICTED | _LOGGED if outputs_are_replies else _PREDICTED
    layout.replies = {title for title in table.columns if fold(title) in replies}
    if not outputs_are_replies:
        layout.answer = _example_answer(table, titles)
    if body is not None:
        layout.inputs = [paths.require(table, body)]
    elif (name := titles.get("inputs") or titles.get("input")) is not None:
        if layout.answer or layout.is_log:
            _read_inputs(table, name, layout)
    elif not outputs_are_replies:
        _read_prefixes(table, layout)
    return layout


def _example_answer(table: Table, titles: dict[str, str]) -> str | None:
    """Training examples and dataset examples end in the answer that is wanted."""
    for given, wanted in [("inputs", "outputs"), ("prompt", "completion"), ("prompt", "chosen")]:
        if given in titles and wanted in titles:
            return titles[wanted]
    if titles.keys().isdisjoint({"model", "timestamp", "created", *_LOGGED}):
        for title in filter(None, map(titles.get, _CONVERSATIONS)):
            if any(map(is_reply, table.sample(title))):
                return title
    return None


def _read_inputs(table: Table, title: str, layout: Layout) -> None:
    """An object with one key is that key's value. One with several is sent whole, as JSON."""
    trial = table.copy()
    inner = paths.members(trial, title).values() if paths.keys_of(table, title) else []
    usual = [m for m in inner if mostly(lambda cell: cell is not MISSING, trial.columns[m])]
    if not inner:
        return
    if mostly(is_conversation, table.sample(title)):
        layout.inputs = [title]
    elif len(inner) == 1 or any(mostly(names_files, trial.sample(member)) for member in inner):
        layout.inputs = list(paths.members(table, title).values())
    elif len(usual) == 1:  # the other keys may be stray notes
        layout.candidates = paths.members(table, title)
    else:
        layout.inputs = [title]


def _read_prefixes(table: Table, layout: Layout) -> None:
    """A LangSmith dataset in CSV has a column for each key: `input_text`, `output_sentiment`."""
    sides: dict[str, dict[str, str]] = {"input": {}, "output": {}}
    for title in table.columns:
        if found := _PREFIXED.fullmatch(title):
            sides[found[1].lower()][found[2]] = title
    if sides["input"] and sides["output"]:
        layout.answers = sides["output"]


def _skip_archived(table: Table, titles: dict[str, str]) -> None:
    """Langfuse exports the items that were taken out of a dataset too."""
    if "expectedoutput" in titles and "status" in titles:
        statuses = table.columns[titles["status"]]
        table.skip([as_text(cell) == "ARCHIVED" for cell in statuses], "the status ARCHIVED")
