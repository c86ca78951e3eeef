"""The candidates, and what each has scored on the search items."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from schemalint.data.item import Item
from schemalint.edits import EditRefused
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import UnsupportedMode
from schemalint.runs.measure import Setup
from schemalint.runs.task import Task
from schemalint.scoring.outcome import Outcome
from schemalint.search.posterior import Posterior
from schemalint.search.rounds import Round
from schemalint.search.space import KEY_ORDER, MOST_EXAMPLES, Choices, Configuration, Space

LEAST_ITEMS = 8  # to say anything about a candidate
EXAMPLES_A_LABEL = 8
OWN_EVIDENCE = 1.5  # the lead, in standard errors, that an edit needs to stay in the winner
SETTLED = 2.5  # An edit with a larger lead is no longer tested.
JOINT_EVIDENCE = 2.0  # the lead that several need together, if none has it alone
SUSPECT_LOSS = 1.3  # on a guarded field: such a candidate can't lead


@dataclass(eq=False)
class Candidate:
    number: int  # also that of its trial
    origin: str
    config: Configuration
    setup: Setup
    summary: str
    outcomes: dict[int, Outcome] = field(default_factory=dict)  # by the item's index
    curve: dict[int, float] = field(default_factory=dict)  # accuracy by items, after each batch
    rejection: str | None = None
    pruned: bool = False

    @property
    def is_running(self) -> bool:
        return not self.pruned and self.rejection is None

    @property
    def scores(self) -> dict[int, float]:
        return {index: outcome.score for index, outcome in self.outcomes.items()}

    def field_scores(self, name: str) -> dict[int, float]:
        return {index: o.fields[name] for index, o in self.outcomes.items() if name in o.fields}

    @property
    def accuracy(self) -> float:
        return sum(self.scores.values()) / max(len(self.outcomes), 1)

    def tokens(self, items: Sequence[int] = ()) -> float:
        """For a call, on these items or on all that it has answered."""
        replies = [self.outcomes[index].reply for index in items or self.outcomes]
        return sum(r.input_tokens + r.output_tokens for r in replies) / max(len(replies), 1)

    def shared_with(self, other: "Candidate") -> list[int]:
        return [index for index in self.outcomes if index in other.outcomes]

    def keeps_up_with(self, other: "Candidate") -> bool:
        """Whether it scored at least as much on the items that both answered, and enough did."""
        shared = self.shared_with(other)
        lead = sum(self.outcomes[index].score - other.outcomes[index].score for index in shared)
        return len(shared) >= 2 * LEAST_ITEMS and lead >= 0


class History:
    def __init__(self, task: Task, space: Space, items: Sequence[Item]) -> None:
        self.task, self.space, self.items = task, space, items
        self.guards = task.options.guard
        self.rounds: list[Round] = []
        self.quoted: set[int] = set()  # the items that edits quote
        self.withheld: set[int] = set()  # those that the provider refuses, or that have no label
        self.keys_sorted = False
        self.refusals: Counter[str] = Counter()  # why candidates could not be measured
        self._by_request: dict[str, Candidate] = {}
        self._requests: dict[Configuration, str | None] = {}
        self._posteriors: dict[str | None, tuple[object, Posterior]] = {}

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
    def finalists(self) -> set[int]:
        return {number for past in self.rounds if past.is_final for number in past.active}

    @property
    def examples(self) -> list[int]:
        """The items that edits are derived from: the last ones, which are the last to be asked."""
        lists = (
            each for o in self.space.objects.values() for f in o.scored for each in f.label_lists
        )
        count = max(MOST_EXAMPLES, EXAMPLES_A_LABEL * max(map(len, lists), default=0))
        return [i for i in range(len(self.items))[::-1][:count] if self.items[i].labels]

    @property
    def read(self) -> list[int]:
        """The items that were scored, or that edits are derived from."""
        scored = (index for candidate in self.candidates for index in candidate.outcomes)
        return sorted({*scored, *self.examples})

    @property
    def items_read(self) -> list[Item]:
        return [self.items[index] for index in self.read]

    def begin(self, plan: Round) -> None:
        self.rounds.append(plan)
        self.keys_sorted |= plan.keys_sorted
        for trial in plan.new:
            if self.add(self.space.configure(trial.choices), trial.origin) is None:
                raise SchemalintError("a candidate of this run no longer applies: use a new --out")
        for number in plan.pruned:
            self.candidates[number].pruned = True
        for number in plan.active if plan.is_final else ():
            self.candidates[number].pruned = False  # it has become a part of the leader

    def configure(self, choices: Choices) -> Configuration:
        choices = self.space.consistent(choices)
        return self.space.configure({**choices, KEY_ORDER: 0} if self.keys_sorted else choices)

    def add(self, config: Configuration, origin: str) -> Candidate | None:
        """Its candidate, which may be an old one: identical requests are one candidate."""
        if (request := self.request(config)) is None:
            return None
        new = Candidate(
            len(self._by_request), origin, config, self._setup(config), self.space.summary(config)
        )
        return self._by_request.setdefault(request, new)

    def find(self, config: Configuration) -> Candidate | None:
        return self._by_request.get(self.request(config) or "")

    def forget_from(self, number: int) -> None:
        self._by_request = {key: c for key, c in self._by_request.items() if c.number < number}

    def request(self, config: Configuration) -> str | None:
        """What tells candidates apart. None if the source or the provider can't express it."""
        if config not in self._requests:
            self._requests[config] = None
            try:
                self._requests[config] = json.dumps(self._setup(config).request(self.items[0]))
            except (EditRefused, UnsupportedMode) as refusal:
                self.refusals[str(refusal)] += 1
        return self._requests[config]

    def _setup(self, config: Configuration) -> Setup:
        caller = self.task.caller.in_mode(config.mode) if config.mode else self.task.caller
        return Setup(self.task.target.variant(config.edits), caller)

    def posterior(self, field: str | None = None) -> Posterior:
        """Of the scores that the search optimizes, or of one field's."""
        measured = self.measured
        state = self.keys_sorted, [len(candidate.outcomes) for candidate in measured]
        if field not in self._posteriors or self._posteriors[field][0] != state:
            scores = [c.field_scores(field) if field else self._merits(c) for c in measured]
            records = zip((candidate.config for candidate in measured), scores, strict=True)
            self._posteriors[field] = state, Posterior(self.space, self.keys_sorted, records)
        return self._posteriors[field][1]

    def _merits(self, candidate: Candidate) -> dict[int, float]:
        return {i: self.task.metric.item_score(o) for i, o in candidate.outcomes.items()}

    def guarded_loss(self, config: Configuration) -> float:
        """How far it is behind the original on its worst guarded field, in standard errors."""
        seen = {
            name
            for c in self.measured
            if self.guards
            for o in c.outcomes.values()
            for name in o.fields
        }
        posteriors = (self.posterior(field) for field in self.guards if field in seen)
        return max((each.lead(self.original.config, config).z for each in posteriors), default=0)

    def passes_guards(self, config: Configuration) -> bool:
        return self.guarded_loss(config) < SUSPECT_LOSS

    def ranked(self) -> list[Candidate]:
        """Best first. Among near ties, fewer changes and then fewer tokens."""

        posterior = self.posterior()

        def rank(candidate: Candidate) -> tuple[float, float]:
            if candidate.number == 0 and candidate.accuracy == 1:
                return -math.inf, 0  # nothing can have beaten the original yet
            return -round(posterior.utility(candidate.config), 2), candidate.tokens()

        return sorted(self.measured, key=rank)

    def leader(self) -> Candidate:
        running = (c for c in self.ranked() if c.is_running and self.passes_guards(c.config))
        return next(running, self.original)

    def parts(self, config: Configuration) -> list[tuple[float, Configuration]]:
        """For each change, its lead and the schema without it. The weakest change comes first."""
        found = dict.fromkeys(map(self.configure, self.space.simpler(config)))
        usable = (part for part in found if part.size < config.size and self._may_win(part))
        leads = ((self.posterior().lead(config, part).z, part) for part in usable)
        return sorted(leads, key=lambda pair: pair[0])

    def _may_win(self, config: Configuration) -> bool:
        known = self.find(config)
        is_possible = self.request(config) is not None and not (known and known.rejection)
        return is_possible and self.passes_guards(config)

    def trimmed(self, leader: Configuration) -> Configuration:
        """Without the changes that have no evidence of their own. The check tests the last one."""
        config = leader
        while parts := [(z, part) for z, part in self.parts(config) if part.size]:
            evidence, part = parts[0]
            if evidence >= OWN_EVIDENCE or self.posterior().lead(leader, part).z >= JOINT_EVIDENCE:
                break
            config = part
        return config

    def shows_sorted_keys(self) -> bool:
        """Whether replies came in alphabetical order, where the schema asked for another."""
        arrivals = []
        for candidate in self.measured:
            keys = candidate.setup.variant.json_schema.get("properties", {})
            for reply in (o.parsed for o in candidate.outcomes.values()):
                asked = [key for key in keys if isinstance(reply, dict) and key in reply]
                if asked != sorted(asked):
                    arrivals.append([key for key in reply if key in asked] == sorted(asked))
        return len(arrivals) >= 3 and sum(arrivals) >= 0.9 * len(arrivals)
