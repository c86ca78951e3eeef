"""Asks a model for the edits that counting can't give, and refines those that worked."""

import json
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from schemalint.callers.replies import json_part, load_json
from schemalint.data.cells import as_text
from schemalint.edits import Describe, DescribeClass, Edit, Label, Rename, RenameLabels, extended
from schemalint.errors import SchemalintError
from schemalint.llm.embedded.model_files import is_local
from schemalint.llm.endpoint import Client, UnsupportedMode
from schemalint.llm.records import Mode, Reply, Request
from schemalint.runs.dispatcher import BudgetSpent
from schemalint.search import questions
from schemalint.search.asked import is_masked
from schemalint.search.field_data import MOST_LABELS, FieldData
from schemalint.search.history import History
from schemalint.search.parameters import Option, Parameter
from schemalint.search.posterior import Choices
from schemalint.search.questions import Question
from schemalint.search.suggestions import Quotations, Suggestion, with_lines

MOST_REFINED = 2  # labels of a field, and pairs of them
MAX_TEXT = 300
LEAST_TOKENS = 200  # for a reply, whatever --max-tokens says
MOST_UNUSABLE = 3
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{1,39}")
_MODES = (Mode.JSON_SCHEMA, Mode.TOOL, Mode.JSON_MODE, Mode.PROMPT)


class Proposer:
    """Serves one round. It sees search items only, and makes `calls` calls at most."""

    def __init__(
        self,
        client: Client,
        send: Callable[[Request], Awaitable[Reply]],
        history: History,
        asked: Mapping[int, str],
        quotations: Quotations,
        calls: int,
    ) -> None:
        self._client, self._send, self._history = client, send, history
        self._asked, self._quotations, self._calls = asked, quotations, calls
        self._task = history.task.options.prompt
        self._usable = self._unusable = 0
        self._best: Choices = {}
        self._quoting: set[str] = set()
        self.suggestions: list[Suggestion] = []
        self.failure: str | None = None

    async def propose(self, fields: Sequence[FieldData], best: Choices) -> None:
        """`best` is what has won so far. What it found before a failure is kept."""
        self._best = best
        # A field of labels takes a question for each, so the others come first.
        plain = (data for data in fields if not data.field.objects)
        try:
            for data in sorted(plain, key=self._asks_many):
                await self._about(data)
            if len(self._history.candidates) > 1:
                await self._docstring()
        except BudgetSpent:
            return
        except SchemalintError as error:
            self.failure = str(error).replace("; the same command resumes", "")

    def _asks_many(self, data: FieldData) -> bool:
        return data.mistakes_labels

    async def _about(self, data: FieldData) -> None:
        await (self._labels(data) if data.mistakes_labels else self._field(data))

    async def _labels(self, data: FieldData) -> None:
        """A line for each label that lacks one, then better lines where mistakes remain."""
        parent, text = self._best_so_far(data, "meanings")
        known = {x: _line_for(text, x) if parent else None for x in data.labels}
        new = [label for label in data.labels_to_describe if not known[label]][:MOST_LABELS]
        again = [
            label
            for label in data.labels_to_describe
            if known[label] and label in data.wrong_labels
        ]
        answers = {}
        for label in (*new, *again[:MOST_REFINED]):
            answers[label] = await self._ask(
                questions.meaning(self._task, data, label, known[label])
            )
        lines = {
            as_text(x): answers[x]["meaning"]
            for x in data.labels
            if "meaning" in answers.get(x, ())
        }
        describe = partial(self._describe, data, parent, "meanings")
        if lines:
            describe(with_lines(text, lines), "new meanings" if parent else "its labels' meanings")
        if not parent:
            if illustrated := _with_examples(lines, answers):
                describe(with_lines(text, illustrated), "meanings and made-up examples")
            self._rename_labels(data, {x: answers[x].get("name", "") for x in answers})
            return
        rules: dict[str, str] = {}
        for pair, count in data.confusions.most_common(MOST_REFINED):
            key = " or ".join(sorted(map(as_text, pair)))
            if count + data.confusions[pair[1], pair[0]] > 1 and key not in rules:
                answer = await self._ask(questions.contrast(self._task, data, pair))
                rules |= {key: answer["rule"]} if answer else {}
        if rules:
            describe(with_lines(text, rules), "meanings, and rules for labels that get confused")

    def _rename_labels(self, data: FieldData, names: dict[Label, str]) -> None:
        """Only the two labels that are missed most, since each new name is a cost to the reader."""
        missed = [x for x in data.wrong_labels if any(x in m.missed for m in data.mistakes)]
        labels = [label for label in data.labels if isinstance(label, str)]
        new = {x: names[x] for x in missed[:2] if names.get(x) and names[x] not in labels}
        if new and labels == data.labels and data.field.label_lists:
            edit = RenameLabels(*data.place, tuple(labels), tuple(new.get(x, x) for x in labels))
            reason = "The proposer named the label after the inputs that have it."
            self._suggest(edit, reason, "label-names")

    async def _field(self, data: FieldData) -> None:
        parent, text = self._best_so_far(data, "written")
        answer = await self._ask(questions.description(self._task, data, text if parent else None))
        if "description" in answer:
            self._describe(
                data, None, "written", extended(data.field.description, answer["description"]), ""
            )
        if answer.get("name", data.field.wire_name) != data.field.wire_name:
            self._suggest(Rename(*data.place, answer["name"]), "The proposer suggested the name.")

    async def _docstring(self) -> None:
        history = self._history
        schema = history.task.target.schema
        if history.space.has(Parameter(schema.root.name, "", "description"), "proposed"):
            return
        answered = [
            (text, item.labels)
            for index in history.examples
            if (text := self._asked.get(index))
            and not is_masked((item := history.items[index]).labels, item, text)
        ][: questions.EXAMPLES]
        if answered and (answer := await self._ask(questions.docstring(self._task, answered))):
            own = schema.json_schema.get("description")
            text = "\n\n".join(filter(None, [own, answer["instruction"]]))
            reason = "The proposer wrote it from right answers."
            self._suggest(DescribeClass(schema.root.name, text), reason, quotes=self._quotes(text))

    def _best_so_far(self, data: FieldData, family: str) -> tuple[Option | None, str | None]:
        """The option of this family that has done best, and its text. Or else the user's text."""
        options = self._history.space.options.get(name := str(data.parameter), {})
        for label in (self._best.get(name), *reversed(options)):
            if label and options[label].family == family:
                schema = self._history.space.edited(options[label].edits)
                return options[label], schema[data.owner.name][data.field.name].description
        return None, data.field.description

    def _describe(
        self, data: FieldData, parent: Option | None, family: str, text: str, title: str
    ) -> None:
        reason = "The proposer wrote it from the search items and the mistakes made on them."
        quotes = self._quotes(text) or bool(parent and parent.quotes)
        self._suggest(Describe(*data.place, text), reason, family, title, quotes)

    def _suggest(
        self,
        edit: Edit,
        reason: str,
        family: str = "proposed",
        title: str = "",
        quotes: bool = False,
    ) -> None:
        title = title or ("the proposer's words" if quotes else "")
        self.suggestions.append(
            Suggestion(
                edits=[edit],
                family=family,
                origin="proposer",
                reason=reason,
                title=title,
                quotes=quotes,
            )
        )

    def _quotes(self, text: str) -> bool:
        return any(part in text for part in self._quoting)

    async def _ask(self, question: Question) -> dict[str, str]:
        """The usable parts of its answer. What an edit may not quote is left out."""
        if self._calls <= 0:
            return {}
        self._calls -= 1
        reply = await self._send(self._request(question))
        answer = _read(reply.text, question)
        self._usable += bool(answer)
        self._unusable += not answer
        if self._unusable >= MOST_UNUSABLE and not self._usable:
            raise SchemalintError(f"none of its first {MOST_UNUSABLE} replies could be used")
        for key, text in list(answer.items()):
            answer[key], quotes = self._quotations.usable_part(text)
            if not answer[key] or (quotes and key in ("name", "example")):
                del answer[key]
            elif quotes:
                self._quoting.add(answer[key])
        return answer

    def _request(self, question: Question) -> Request:
        """The task's own mode comes first, since its provider is known to take that."""
        caller = self._history.task.caller
        is_known = caller.client.model == self._client.model and caller.mode in _MODES
        is_known &= not is_local(self._client.model)  # Its grammar for a tool leaves the keys free.
        for mode in (caller.mode, *_MODES) if is_known else _MODES:
            with suppress(UnsupportedMode):
                request = self._client.build(
                    question.schema, question.name, mode, question.instruction, question.text
                )
                is_short = request.get("max_tokens", LEAST_TOKENS) < LEAST_TOKENS
                return request | {"max_tokens": LEAST_TOKENS} if is_short else request
        raise SchemalintError("it can't be asked for JSON")


def _read(reply: str, question: Question) -> dict[str, str]:
    try:
        found = load_json(json_part(reply, question.schema))
    except ValueError:
        return {}
    answer = {}
    for key in question.keys if isinstance(found, dict) else ():
        text = " ".join(found[key].split()) if isinstance(found.get(key), str) else ""
        if len(text) > MAX_TEXT:
            text = text[: text.rfind(". ", 0, MAX_TEXT) + 1]
        # A small model may only repeat a line of the question.
        is_usable = _NAME.fullmatch(text) if key == "name" else text not in question.text
        if text.isprintable() and is_usable:
            answer[key] = text
    return answer


def _with_examples(
    meanings: Mapping[str, str], answers: Mapping[Label, Mapping[str, str]]
) -> dict[str, str]:
    """The meanings, each followed by its made-up example. Empty if no label has one of its own."""
    examples = {
        as_text(x): answer["example"] for x, answer in answers.items() if "example" in answer
    }
    counts = Counter(examples.values())
    shown = {
        label: f"{meanings.get(label, '')} Example: {json.dumps(text, ensure_ascii=False)}".strip()
        for label, text in examples.items()
        if counts[text] == 1
    }
    return {**meanings, **shown} if shown else {}


def _line_for(description: str | None, label: Label) -> str | None:
    start = f"{as_text(label)}: "
    lines = (description or "").splitlines()
    return next((line.removeprefix(start) for line in lines if line.startswith(start)), None)
