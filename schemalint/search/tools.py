"""The options for the choice among tools. Their parameters get options as any field does.

Tools that the model takes for each other form a group, and one option describes a whole group.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from rapidfuzz import fuzz

from schemalint.edits import Describe, DescribeClass, Edit, RenameLabels, extended
from schemalint.schema.wire import WireSchema
from schemalint.search import questions
from schemalint.search.counting import EXAMPLES, quoted_examples, typical_words
from schemalint.search.field_data import MOST_LABELS, FieldData, excerpt
from schemalint.search.forms import sentences_of
from schemalint.search.history import History
from schemalint.search.labelled import NO_TOOL
from schemalint.search.parameters import Option, Parameter
from schemalint.search.posterior import Choices
from schemalint.search.proposer import Proposer
from schemalint.search.questions import EXCERPT, Question, listed
from schemalint.search.space import Space
from schemalint.search.suggestions import Quotations, Suggestion
from schemalint.targets.tools import NAME, TOOL

CHOICE = NAME, TOOL
_ALIKE = 60  # Two tools' names and descriptions are alike from this ratio on, out of 100.
_BOILERPLATE = 3  # A sentence that so many tools have tells none of them apart.


def groups_of(data: FieldData, schema: WireSchema) -> list[list[str]]:
    """The tools that go wrong, the worst first, each with all that it is confused with.

    One mistake alone is put down to chance, unless the two tools are alike or it is all there is.
    """
    groups: list[list[str]] = []
    wrong = [str(label) for label in data.wrong_labels[:MOST_LABELS]]
    for tool in wrong:
        near = {label for pair in data.confusions if tool in pair for label in pair}
        linked = [group for group in groups if near.intersection(group)]
        groups = [group for group in groups if group not in linked]
        groups.append(sorted([tool, *(name for group in linked for name in group)]))

    def is_real(group: list[str]) -> bool:
        count = sum(any(x in group for x in (*m.missed, *m.extra)) for m in data.mistakes)
        one, *others = (f"{x.replace('_', ' ')} {schema.description_of(x) or ''}" for x in group)
        return count > 1 or any(fuzz.token_set_ratio(one, other) >= _ALIKE for other in others)

    groups.sort(key=lambda group: min(map(wrong.index, group)))
    return list(filter(is_real, groups)) or groups


def _suggestion(
    data: FieldData, group: Sequence[str], edits: Sequence[Edit], **about: str | bool
) -> Suggestion:
    """It bears on the group's requests, and on those that want no tool if the group took any."""
    takes_more = any(not m.missed and set(m.extra) & set(group) for m in data.mistakes)
    tools = [*group, *[NO_TOOL] * takes_more]
    return Suggestion.model_validate({"edits": edits, "tools": tools, **about})


def _describing(schema: WireSchema, additions: Mapping[str, str]) -> list[Edit]:
    return [
        DescribeClass(tool, extended(schema.description_of(tool), text))
        for tool, text in additions.items()
        if text and schema[tool].editable
    ]


def counted_for_tools(
    history: History, data: FieldData, quotations: Quotations
) -> Iterator[Suggestion]:
    """The words that only a tool's requests share, or with --examples the requests themselves."""
    words, quoted = typical_words(data), quoted_examples(data, quotations, EXAMPLES)
    reason = "The search items show which requests each of these tools serves."
    schema = history.task.target.schema
    for group in groups_of(data, schema):
        texts = {
            tool: [json.dumps(text, ensure_ascii=False) for x, text in quoted if x == tool]
            for tool in group
        }
        ways: list[tuple[str, str, Mapping[Any, list[str]]]] = [
            ("words that are typical of its requests", "with words such as", words),
            ("examples of its requests", "such as", texts),
        ]
        for title, opening, shown in ways:
            lines = {
                tool: f"Use it for requests {opening} {', '.join(shown[tool])}."
                for tool in group
                if shown[tool]
            }
            if edits := _describing(schema, lines):
                about = partial(_suggestion, family="examples", origin="data", reason=reason)
                yield about(data, group, edits, title=title, quotes=shown is texts)


class ToolProposer(Proposer):
    """It rewrites each tool's description from the requests that it missed or wrongly took."""

    def _asks_many(self, data: FieldData) -> bool:
        return False

    async def _about(self, data: FieldData) -> None:
        """There are many parameters, so each gets one question, even if it has labels."""
        if data.place != CHOICE:
            return await self._field(data)
        for group in groups_of(data, self._history.task.target.schema):
            await self._group(data, group)

    async def _docstring(self) -> None:
        """A list of tools has none."""

    async def _group(self, data: FieldData, group: list[str]) -> None:
        schema = self._history.task.target.schema
        best = self._history.space.edited(self._history.space.configure(self._best).edits)
        tools = [tool for tool in group if data.examples_of(tool) and schema[tool].editable]
        answers = {tool: await self._ask(_description(data, best, tool)) for tool in tools}
        texts = {tool: answer.get("description", "") for tool, answer in answers.items()}

        def suggest(edits: list[Edit], reason: str, family: str = "written") -> None:
            quotes = any(self._quotes(getattr(edit, "description", "")) for edit in edits)
            about = partial(_suggestion, origin="proposer", reason=reason, family=family)
            title = "the proposer's words" * quotes
            if edits:
                self.suggestions.append(about(data, group, edits, quotes=quotes, title=title))

        reason = "The proposer wrote it from the requests that the tool missed or wrongly took."
        suggest(_describing(schema, texts), reason)
        pairs = (pair for pair, _ in data.confusions.most_common() if set(pair) <= set(tools))
        pair = [str(tool) for tool in next(pairs, ())]
        if pair and (rule := (await self._ask(_contrast(data, best, pair))).get("rule")):
            both = texts | {tool: extended(texts[tool], rule) for tool in pair}
            suggest(_describing(schema, both), "One line tells apart two tools that get confused.")
        names = {tool: answers[tool].get("name", tool) for tool in pair or tools[:1]}
        if any(new != old and old not in (self._task or "") for old, new in names.items()):
            labels = tuple(map(str, data.labels))
            edit = RenameLabels(*CHOICE, labels, tuple(names.get(x, x) for x in labels))
            suggest([edit], "The proposer named the tool after its requests.", "proposed")


def _introduced(schema: WireSchema, tool: str) -> str:
    text = excerpt(schema.description_of(tool) or "It has no description.", EXCERPT)
    return f"{tool}({', '.join(schema[tool].names)}): {text}"


def _description(data: FieldData, schema: WireSchema, tool: str) -> Question:
    missed = [m for m in data.mistakes if tool in m.missed][:3]
    taken = [m for m in data.mistakes if tool in m.extra][:3]
    served = (e.input for e in data.examples_of(tool)[: questions.EXAMPLES])

    def shown(text: str, tools: Sequence[str], how: str) -> str:
        return f"{excerpt(text, EXCERPT)} ({how} {' and '.join(tools) or 'no tool'})"

    parts = [
        f"Tool: {_introduced(schema, tool)}",
        *listed(
            "Requests that it wrongly took", (shown(m.input, m.missed, "needs") for m in taken)
        ),
        *listed("Requests that it missed", (shown(m.input, m.extra, "went to") for m in missed)),
        *listed("Other requests that it serves", served),
    ]
    instruction = (
        "A model chooses among tools by their descriptions. In one sentence that starts with "
        '"Use it", say which requests this tool serves, so that it misses none and takes no more. '
        "Go by the requests, since a tool's name can mislead. Be general and brief, and quote no "
        "example. Then give the best snake_case name for the tool."
    )
    return Question("Description", instruction, "\n".join(parts), ("description", "name"))


def _contrast(data: FieldData, schema: WireSchema, pair: Sequence[str]) -> Question:
    parts = []
    for tool in pair:
        missed = [m.input for m in data.mistakes if tool in m.missed][:2]
        served = [*missed, *(e.input for e in data.examples_of(tool))][: questions.EXAMPLES]
        parts += [f"Tool: {_introduced(schema, tool)}", *listed("Requests that it serves", served)]
    instruction = (
        "A model confuses two tools. In one sentence that names both, say how to tell from a "
        "request which one to call. Be general and brief, and quote no example."
    )
    return Question("Contrast", instruction, "\n".join(parts), ("rule",))


def shorter_lists(space: Space) -> Iterator[Choices]:
    """Only wording goes. The candidates run from the barest list to the mildest cut."""
    schema = space.edited(())
    tools = [str(name) for name in schema.root[TOOL].labels]
    sentences = {tool: sentences_of(schema.description_of(tool)) for tool in tools}
    counts = Counter(sentence for own in sentences.values() for sentence in set(own))

    def cut(tool: str, depth: int) -> list[str]:
        """First the boilerplate goes, then all that names no sibling, and then that too."""
        own = [each for each in sentences[tool] if counts[each] < _BOILERPLATE]
        siblings = [x for x in own[1:] if any(name in x for name in tools if name != tool)]
        return [own, own[:1] + siblings, own[:1]][depth] or sentences[tool][:1]

    # Each has how far the tools' descriptions are cut, and the sentences that a parameter keeps.
    for depth, kept in ((2, 0), (2, 1), (1, 1), (0, None)):
        choices: Choices = {}
        for tool in (tool for tool in tools if schema[tool].editable):
            edits: list[Edit] = []
            if (shorter := cut(tool, depth)) != sentences[tool]:
                edits.append(DescribeClass(tool, " ".join(shorter)))
            owners = (o for name, o in schema.objects.items() if name.partition(":")[0] == tool)
            for owner, field in ((o, f) for o in owners for f in o.fields):
                if (own := sentences_of(field.description))[:kept] != own:
                    edits.append(Describe(owner.name, field.name, " ".join(own[:kept])))
            if allowed := tuple(filter(space.restrictions.allow, edits)):
                option = Option(
                    "suggested", "It saves tokens on every call.", allowed, tools=(tool,)
                )
                choices |= space.add(Parameter(tool, "", "length"), option)
        yield choices
