"""The candidates, and what each has scored on the search items."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from schemalint.data.item import Item
from schemalint.edits import Edit, EditRefused, NameNull, spelling_of
from schemalint.llm.endpoint import UnsupportedMode
from schemalint.runs.measure import Setup
from schemalint.runs.task import Task
from schemalint.scoring.metrics import ACCURACY
from schemalint.scoring.outcome import Outcome
from schemalint.search.labelled import field_marks, field_weights, free_texts, marks_of_calls
from schemalint.search.posterior import Choices, Marks, SpaceFacts
from schemalint.search.space import Configuration, Space

LEAST_ITEMS = 8  # to say anything about a candidate
MOST_EXAMPLES = 150  # search items that edits are derived from
EXAMPLES_A_LABEL = 8
EXAMPLES_A_TOOL = 25  # A word counts as typical only once three unrelated requests have it.
LEAST_THOUGHT = 16  # Fewer reasoning tokens than this are an empty thought.
_EVEN_STEP = 0.618034  # Its multiples spread evenly between whole numbers.
WHOLE_REPLY = ""  # the one mark, where the score is no mean of the fields' own


@dataclass(eq=False)
class Candidate:
    number: int
    origin: str
    config: Configuration
    setup: Setup
    summary: str
    outcomes: dict[int, Outcome] = field(default_factory=dict)  # by the item's index
    rejection: str | None = None

    @property
    def accuracy(self) -> float:
        return sum(o.score for o in self.outcomes.values()) / max(len(self.outcomes), 1)

    def tokens(self, items: Sequence[int] = ()) -> float:
        """For a call, on these items or on all that it has answered."""
        replies = [self.outcomes[index].reply for index in items or self.outcomes]
        return sum(r.input_tokens + r.output_tokens for r in replies) / max(len(replies), 1)

    def texts(self) -> dict[tuple[str, str], set[str]]:
        """What it wrote in each field of free text, by class and attribute, in lower case."""
        found = defaultdict(set)
        schema = self.setup.variant.schema
        for place, text in free_texts(schema, [o.parsed for o in self.outcomes.values()]):
            found[place].add(spelling_of(text))
        return found

    def shared_with(self, other: "Candidate") -> list[int]:
        return [index for index in self.outcomes if index in other.outcomes]


class History:
    def __init__(self, task: Task, space: Space, items: Sequence[Item]) -> None:
        self.task, self.space, self.items = task, space, items
        self.quoted: set[int] = set()  # the items that edits quote
        self.withheld: set[int] = set()  # those that the provider refuses, or that have no label
        self.refusals: Counter[str] = Counter()  # why candidates could not be measured
        self._by_request: dict[str, Candidate] = {}
        self._requests: dict[Configuration, str | None] = {}
        self.tools = list(task.target.variant().shapes.tools)  # It is empty for one schema.
        self._is_by_field = task.metric.info == ACCURACY.info and task.options.scorer is None

    @property
    def candidates(self) -> list[Candidate]:
        return list(self._by_request.values())

    @property
    def original(self) -> Candidate:
        return self.candidates[0]

    @property
    def measured(self) -> list[Candidate]:
        return [c for c in self.candidates if c.outcomes and c.rejection is None]

    @property
    def answers(self) -> int:
        return sum(len(candidate.outcomes) for candidate in self.candidates)

    @property
    def examples(self) -> list[int]:
        """The items that edits are derived from: the last ones, which are the last to be asked."""
        lists = (
            each for o in self.space.objects.values() for f in o.scored for each in f.label_lists
        )
        count = max(MOST_EXAMPLES, EXAMPLES_A_LABEL * max(map(len, lists), default=0))
        count = max(count, EXAMPLES_A_TOOL * len(self.tools))
        return [i for i in range(len(self.items))[::-1][:count] if self.items[i].labels]

    @property
    def read(self) -> list[int]:
        """The items that were scored, or that edits are derived from."""
        scored = (index for candidate in self.candidates for index in candidate.outcomes)
        return sorted({*scored, *self.examples})

    def merit(self, outcome: Outcome) -> float:
        return self.task.metric.item_score(outcome)

    def marks(self, outcome: Outcome) -> Marks:
        guarded = {f: outcome.fields[f] for f in self.task.options.guard if f in outcome.fields}
        if self._is_by_field and outcome.values is None and len(outcome.fields) > 1:
            return {}  # Whatever spoilt the whole reply, the options for single fields did not.
        if self._is_by_field:
            marks = field_marks(self.space.objects.values(), outcome)
            for edit in self.space.spread:  # Later schemas read that name, so it is no mistake.
                if owner := self.space.objects.get(edit.model):
                    given = (row.get(edit.field) for row in owner.rows(outcome.values or {}))
                    if not all(map(edit.keeps, given)):
                        marks.pop(".".join([*owner.path, edit.field]), None)
            return marks | guarded
        return {WHOLE_REPLY: self.merit(outcome)} | guarded

    @property
    def weights(self) -> dict[str, float]:
        """Each mark's part in the score."""
        objects = self.space.objects.values()
        return field_weights(objects) if self._is_by_field else {WHOLE_REPLY: 1.0}

    def passed_over(self, candidates: Iterable[Candidate]) -> set[int]:
        """With tools, items are asked in proportion to what the edits could mend in them."""
        if not (self.tools and self._is_by_field and self.original.outcomes):
            return set()
        options, seen = self.facts()["options"], [*map(self.marks, self.original.outcomes.values())]
        chosen = (options[n][label] for c in candidates for n, label in c.config.choices.items())
        room = {
            mark: (sum(1 - x for x in own) + 0.25) / (len(own) + 1)
            for mark in {mark for option in chosen for mark in option["fields"]}
            for own in [[marks[mark] for marks in seen if mark in marks]]
        }
        worth = {
            index: sum(part * room.get(mark, 0) for mark, part in marks_of_calls(labels).items())
            for index, item in enumerate(self.items)
            if (labels := item.labels)
        }
        most = max(worth.values())
        return {index for index in worth if worth[index] < most * (index * _EVEN_STEP % 1)}

    @property
    def model_thinks(self) -> bool:
        """Whether most of the first replies came after hidden reasoning."""
        outcomes = self.original.outcomes if self._by_request else {}
        first = [outcomes[index].reply for index in sorted(outcomes)[:LEAST_ITEMS]]
        return sum(reply.reasoning_tokens >= LEAST_THOUGHT for reply in first) > len(first) / 2

    def facts(self) -> SpaceFacts:
        guards = self.task.options.guard
        weights = dict.fromkeys(guards, 0.0) | self.weights
        facts = self.space.facts(weights, guards, model_thinks=self.model_thinks)
        for options in () if self._is_by_field else facts["options"].values():
            for option in options.values():
                option["fields"] = list(facts["weights"])
        facts["is_sparse"] = bool(self.tools) and self._is_by_field
        return facts

    def add(self, choices: Choices, origin: str) -> Candidate:
        """The candidate for as many of the choices as the source and the provider can express.

        It may be an old one, since identical requests are one candidate.
        """
        config = self.space.configure(choices)
        if choices and self._request(config) is None:
            config = self.space.configure({})
            for name, label in choices.items():
                wider = self.space.configure(config.choices | {name: label})
                config = config if self._request(wider) is None else wider
        summary = self.space.summary(config)
        if origin == "search":
            origin = next(filter(None, (o.origin for o in self.space.option_of(config))), origin)
        new = Candidate(len(self._by_request), origin, config, self._setup(config), summary)
        return self._by_request.setdefault(self._request(config) or "", new)

    def find(self, choices: Choices) -> Candidate | None:
        return self._by_request.get(self._request(self.space.configure(choices)) or "")

    def is_possible(self, choices: Choices) -> bool:
        known = self.find(choices)
        is_rejected = known is not None and known.rejection is not None
        return self._request(self.space.configure(choices)) is not None and not is_rejected

    def changes_nothing(self, edits: Sequence[Edit]) -> bool:
        """A provider's SDK may undo an edit, as a strict one makes every field required again."""
        edited = self._request(Configuration({}, tuple(edits), (), None))
        return edited == self._request(self.original.config)

    def spread_of_null_names(self) -> list[NameNull]:
        """An edit for each text in which the model writes another field's name for null.

        A field in which the original writes such words is passed over, since that fault is its own.
        If the edit is refused, a scored field is left to its marks. Nothing would show the harm to
        any other field, so there the refusal rules the name out.
        """
        found = dict.fromkeys(self.space.spread)
        for candidate in self.measured:
            names = [edit.null_name for edit in candidate.config.edits if edit.null_name]
            for place, texts in candidate.texts().items() if names else ():
                for edit in (NameNull(*place, name) for name in names if name.lower() in texts):
                    if edit in found:
                        continue
                    before = self.original.texts().get(place, ())
                    if all(map(edit.keeps, before)) and self._may_follow(edit):
                        found[edit] = None
        return list(found)

    def _may_follow(self, edit: NameNull) -> bool:
        owner = self.space.objects.get(edit.model)
        if owner is None or edit.field not in owner.labelled:
            return True
        labels = (row.get(edit.field) for item in self.items for row in owner.rows(item.labels))
        is_possible = self._request(Configuration({}, (edit,), (), None)) is not None
        return is_possible and all(edit.keeps(label) for label in labels if label)

    def _request(self, config: Configuration) -> str | None:
        """What tells candidates apart. None if the source or the provider can't express it."""
        if config not in self._requests:
            self._requests[config] = None
            if not all(map(self.space.restrictions.allow, config.edits)):
                return None
            try:
                self._requests[config] = json.dumps(self._setup(config).request(self.items[0]))
            except (EditRefused, UnsupportedMode) as refusal:
                self.refusals[str(refusal)] += 1
        return self._requests[config]

    def _setup(self, config: Configuration) -> Setup:
        caller = self.task.caller.in_mode(config.mode) if config.mode else self.task.caller
        return Setup(self.task.target.variant(config.edits), caller)

    def shows_sorted_keys(self) -> bool:
        """Whether replies came in alphabetical order, where the schema asked for another."""
        arrivals = []
        for candidate in () if self.tools else self.measured:
            keys = candidate.setup.variant.json_schema.get("properties", {})
            for reply in (o.parsed for o in candidate.outcomes.values()):
                asked = [key for key in keys if isinstance(reply, dict) and key in reply]
                if asked != sorted(asked):
                    arrivals.append([key for key in reply if key in asked] == sorted(asked))
        return len(arrivals) >= 3 and sum(arrivals) >= 0.9 * len(arrivals)
