"""What a tool's export or a log says about its columns: the input, the answer and the replies."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from schemalint.data import paths
from schemalint.data.attachments import names_files
from schemalint.data.cells import as_object, as_structure, as_text
from schemalint.data.conversations import is_conversation, is_reply
from schemalint.data.tables import MISSING, Table, is_blank, listed, listed_rows, mostly
from schemalint.data.values import Assertion
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold

# The column of right answers in LangSmith, Langfuse, and OpenAI's evals and preference data.
_ANSWERS = ("referenceoutputs", "expectedoutput", "ideal", "preferredoutput", "referenceanswer")
# LangSmith's and TRL's answers, with the column beside each. In a log they are a model's replies.
_EXAMPLES = {"outputs": "inputs", "completion": "prompt", "chosen": "prompt"}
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
# `params` is the body in a batch for Anthropic.
BODY_COLUMNS = ("request", "body", "request_body", "params")

_PARTIAL = ("contains", "icontains", "starts-with")
# These are about the form or the price of a reply, so a test that has them may also have a label.
_INCIDENTAL = {"is-json", "contains-json", "cost", "latency"}
_ASSERTION = re.compile(
    r"(?P<kind>(not-)?(equals|i?contains(-[a-z]+)?|starts-with|regex|similar|levenshtein"
    r"|is-(json|sql|xml|html|refusal|valid-[a-z-]+)|javascript|python|ruby|fn|eval|file|webhook"
    r"|grade|llm-rubric|g-eval|factuality|model-graded-[a-z]+|answer-relevance|select-best"
    r"|(context|conversation)-(faithfulness|recall|relevance)|classifier|moderation|guardrails"
    r"|rouge-[nls]|bleu|gleu|meteor|perplexity(-score)?|cost|latency|finish-reason|word-count))"
    r"(\([\d.]+\))?(:(?P<value>.*))?",
    re.DOTALL,
)


@dataclass
class Roles:
    """The parts that a format gives to columns, by title. An unknown format gives none."""

    inputs: list[str] = field(default_factory=list)  # All of these are the input.
    candidates: dict[str, str] = field(default_factory=dict)  # One of these is, by its own name.
    answer: str | None = None  # the right answer, whole
    answers: dict[str, str] = field(default_factory=dict)  # or its parts, by their own names
    replies: set[str] = field(default_factory=set)  # what a model said, which may be wrong
    is_log: bool = False
    lists_choices: bool = False


def recognize(table: Table, fields: Set[str]) -> Roles:
    """`fields` holds the folded names of the schema's fields. The table may gain columns."""
    every = {fold(title): title for title in table.columns}
    titles = {name: title for name, title in every.items() if name not in fields}
    body = body_column(table)
    body = body if body and mostly(is_conversation, table.sample(body)) else None
    is_log = body is not None or not _LOG_COLUMNS.isdisjoint(titles)
    has_replies = is_log or not _OTHER_LABELS.isdisjoint(titles)
    if roles := _own_layout(table, every.keys(), titles):
        has_replies |= roles.answer is not None
    else:
        has_replies |= not titles.keys().isdisjoint(_ANSWERS)
        examples = [name for name, beside in _EXAMPLES.items() if beside in every]
        names = _ANSWERS if has_replies else examples
        roles = Roles(answer=next((titles[name] for name in names if name in titles), None))
        if fold(roles.answer or "") == "expectedoutput" and "status" in titles:  # Langfuse
            _skip(table, titles["status"], "ARCHIVED")
        roles.answer = roles.answer or (None if has_replies else _last_turns(table, titles))
        inputs = titles.get("inputs") or titles.get("input")
        if assertions := [title for title in table.own if holds_assertions(table, title)]:
            roles.candidates = {title: title for title in table.own if not title.startswith("__")}
            roles.answer = assertions[0] if len(assertions) == 1 else None
        elif body is not None:
            roles.inputs = [body]
        elif inputs and (roles.answer or is_log):
            _read_inputs(table, inputs, roles)
        elif not inputs and not has_replies:
            roles.answers = _prefixed_outputs(table)
    replies = _PREDICTED | _LOGGED if has_replies else _PREDICTED
    roles.replies |= {title for name, title in every.items() if name in replies}
    roles.is_log = is_log
    return roles


def _own_layout(table: Table, every: Set[str], titles: Mapping[str, str]) -> Roles | None:
    """The formats that fix where the input is. `titles` has the columns that label no field."""

    def keys(name: str) -> dict[str, str]:
        return paths.members(table, titles[name]) if name in titles else {}

    replies = {"drafts", "sample"} & table.columns.keys()
    if titles.keys() >= {"data", "annotations"}:  # Label Studio
        made = [entry for cell in table.sample(titles["annotations"]) for entry in _objects(cell)]
        if all("result" in entry for entry in made):
            inner, chosen = keys("data"), _add_annotation(table, titles["annotations"])
            named = {str(r.get("to_name")) for entry in made for r in _objects(entry["result"])}
            inputs = [title for key, title in inner.items() if key in named]
            return Roles(inputs, inner, chosen, replies=replies)
    if titles.keys() <= {"item", "sample", "id"} and (inner := keys("item")):  # OpenAI's evals
        answer = next((title for key, title in inner.items() if fold(key) in _ANSWERS), None)
        return Roles(candidates=inner, answer=answer, replies=replies)
    if "assert" in titles and (inner := keys("vars")):  # promptfoo
        return Roles(candidates=inner, answer=titles["assert"], replies=replies)
    if "spans" in every and titles.keys() >= {"text", "answer"}:  # Prodigy
        _skip(table, titles["answer"], "reject", "ignore")
        return Roles([titles["text"]])
    if "question" in titles and every >= {"function", "groundtruth"}:  # BFCL
        return Roles([titles["question"]], lists_choices=True)
    return None


def _skip(table: Table, title: str, *states: str) -> None:
    cells = enumerate(map(as_text, table.columns[title]))
    table.skip({index: f"the {title} {state}" for index, state in cells if state in states})


def _last_turns(table: Table, titles: Mapping[str, str]) -> str | None:
    """A training example is a conversation that ends in the answer that is wanted."""
    if not titles.keys().isdisjoint({"model", "timestamp", "created", *_LOGGED}):
        return None
    found = filter(None, map(titles.get, _CONVERSATIONS))
    return next((title for title in found if any(map(is_reply, table.sample(title)))), None)


def _read_inputs(table: Table, title: str, roles: Roles) -> None:
    """An object with one key is that key's value. One with several is sent whole, as JSON."""
    if not (inner := paths.members(table, title)):
        return
    usual = [m for m in inner.values() if mostly(lambda c: c is not MISSING, table.columns[m])]
    if mostly(is_conversation, table.sample(title)):
        roles.inputs = [title]
    elif len(inner) == 1 or any(mostly(names_files, table.sample(m)) for m in inner.values()):
        roles.inputs = list(inner.values())
    elif len(usual) == 1:  # The other keys may be stray notes.
        roles.candidates = inner
    else:
        roles.inputs = [title]


def _prefixed_outputs(table: Table) -> dict[str, str]:
    """A LangSmith dataset in CSV has a column for each key: `input_text`, `output_sentiment`."""
    found = list(filter(None, map(_PREFIXED.fullmatch, table.own)))
    outputs = {each[2]: each[0] for each in found if each[1].lower() == "output"}
    return outputs if len(outputs) < len(found) else {}


def logged_requests(
    table: Table, column: str | None = None
) -> tuple[str, list[dict[str, Any] | None]]:
    """The title of the column of requests, and each row's body: None where the cell is empty."""
    title = paths.require(table, column) if column else body_column(table)
    if title is None:
        raise SchemalintError(
            f"{table.name} has no column of requests called 'request' or 'body' (it has "
            f"{listed(table.own)}): pass --input COLUMN"
        )
    return title, table.each(title, lambda cell: None if is_blank(cell) else request_body(cell))


def request_body(cell: Any) -> dict[str, Any]:
    """The body that a cell holds, as an object or as JSON text, with its keys in their order."""
    if (body := as_object(cell)) is None:
        raise ValueError(f"{cell!r:.40} is not a JSON object")
    return dict(body)


def body_column(table: Table) -> str | None:
    """The column of objects that is named like a request. An HTTP log has the body inside it."""
    for name in BODY_COLUMNS:
        if keys := paths.keys_of(table, name):
            return paths.require(table, f"{name}.body" if "body" in keys else name)
    return table.find("request.body")


def _add_annotation(table: Table, title: str) -> str:
    """Add a column of what Label Studio's annotators chose, by the `from_name` of each control."""
    answers, disputed = [], []
    for row, cell in zip(table.rows, table.columns[title], strict=True):
        made = [entry for entry in _objects(cell) if not entry.get("was_cancelled")]
        given = [_values(entry) for entry in [e for e in made if e.get("ground_truth")] or made]
        votes = [json.dumps(sorted(values.items()), default=str) for values in given]
        if len(set(votes)) > 1:
            disputed.append(row)
        # Of answers that are equally common, the first counted wins: the latest.
        usual = Counter(reversed(votes)).most_common(1)
        answers.append(given[votes.index(usual[0][0])] if usual else MISSING)
    if disputed:
        table.notice(
            f"the annotations of {listed_rows(disputed)} disagree; "
            "the most common one is the label, or the latest on a tie"
        )
    return table.add("annotation", answers, title)


def _values(annotation: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    for result in _objects(annotation.get("result")):
        if "from_name" in result and isinstance(result.get("value"), Mapping):
            entries = _entries(str(result.get("type")), result["value"])
            values.setdefault(str(result["from_name"]), []).extend(entries)
    return values


def _entries(kind: str, value: Mapping[str, Any]) -> list[Any]:
    given = value.get("text" if kind == "textarea" else kind, value)
    entries = given if isinstance(given, list) else [given]
    if kind == "taxonomy":
        return [path[-1] if isinstance(path, list) and path else path for path in entries]
    if kind.endswith("labels"):  # a span or a region, with where it is
        place = {key: part for key, part in value.items() if key != kind}
        return [place | {"label": label} for label in entries]
    return entries


def _objects(cell: Any) -> list[Mapping[str, Any]]:
    entries = value if isinstance(value := as_structure(cell), list) else []
    return [entry for entry in entries if isinstance(entry, Mapping)]


def holds_assertions(table: Table, title: str) -> bool:
    if title.lower().startswith("__expected") or (title == "assert" and "vars" in table.columns):
        return True
    prefixes = tuple(f"{kind}:" for kind in ("equals", *_PARTIAL))
    cells = table.sample(title) if fold(title) == "expected" else []
    return any(str(cell).startswith(prefixes) for cell in cells)


def read_assertions(table: Table, title: str) -> list[Any]:
    """promptfoo's assertions as labels. One that gives no right answer is refused by name."""
    return table.each(title, _read_list if title == "assert" else _read_text)


def _read_text(cell: Any) -> Any:
    found = _ASSERTION.fullmatch(cell.strip()) if isinstance(cell, str) else None
    # A plain word such as "cost" is far more likely a label than an assertion with no value.
    if found is None or (found["value"] is None and found[0].isalpha()):
        return cell
    return _label(found["kind"], found["value"])


def _read_list(cell: Any) -> Any:
    assertions = as_structure(cell)
    if is_blank(assertions) or assertions == []:
        return MISSING
    if not isinstance(assertions, list) or not all(isinstance(a, Mapping) for a in assertions):
        raise ValueError("expected a list of assertions")
    useful = [a for a in assertions if str(a.get("type")) not in _INCIDENTAL] or assertions[:1]
    if len(useful) > 1:
        raise ValueError("there are several assertions: pass --label FIELD=assert.0.value")
    return _label(str(useful[0].get("type")), useful[0].get("value"))


def _label(kind: str, value: Any) -> Any:
    if kind != "equals" and kind not in _PARTIAL:
        raise ValueError(
            f"the assertion {kind!r} cannot be a label: use equals, {', '.join(_PARTIAL)} "
            "or a plain value"
        )
    if kind != "equals" and is_blank(value):
        raise ValueError(f"the assertion {kind!r} has no value")
    return value if kind == "equals" else Assertion(as_text(value), kind)
