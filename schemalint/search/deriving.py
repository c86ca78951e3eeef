"""Adds to the space the options for the fields that go wrong."""

from dataclasses import replace
from functools import partial

from schemalint.data.item import Item
from schemalint.runs.task import Notify
from schemalint.search.asked import asked_inputs
from schemalint.search.counting import counted
from schemalint.search.field_data import fields_with_mistakes
from schemalint.search.history import Candidate, History
from schemalint.search.job import PROPOSER_SHARE, Job
from schemalint.search.other_models import Connections
from schemalint.search.parameters import Option, field_options, whole_options
from schemalint.search.planner import NewTrial, Round
from schemalint.search.posterior import Choices
from schemalint.search.privacy import Privacy
from schemalint.search.proposer import Proposer
from schemalint.search.suggestions import Derived, Quotations
from schemalint.search.tools import CHOICE, ToolProposer, counted_for_tools

ROUND_SHARE = 0.7  # of the proposer's calls, at one time
FEW_FIELDS = 2  # With no more scored fields than this, every stock option is worth trying.
_WITH_EXAMPLES = (
    "No edit quotes your inputs, though examples often help with mistakes like these. If the "
    "inputs may appear in your source code, search again with --examples and a new --out."
)


class Deriver:
    def __init__(
        self,
        job: Job,
        history: History,
        example: Item | None,
        connections: Connections,
        notify: Notify,
    ) -> None:
        self._history, self._connections, self._notify = history, connections, notify
        self._example, self._times = example, 0
        self._store = connections.main.store
        self._has_proposer, self._wanted_to_quote = True, False
        self._allowed = int(PROPOSER_SHARE * job.max_calls)
        self.calls = 0
        self._failures: list[str] = []
        self._asked: dict[int, str] = {}

    @property
    def notices(self) -> list[str]:
        history = self._history
        is_missed = self._wanted_to_quote and not history.space.restrictions.may_quote
        return self._failures + [_WITH_EXAMPLES] * (
            is_missed and max(c.accuracy for c in history.candidates) < 1
        )

    async def widen(self, plan: Round) -> list[NewTrial]:
        """Returns the first trials: every change of structure, without and with the counted notes.

        A note may help only once the structure lets the model follow it.
        """
        history, self._times = self._history, self._times + 1
        name, leader = f"derived-{self._times}", history.candidates[plan.leader]
        fresh = self._store.decision(name) or (await self._derive(plan, leader)).model_dump(
            mode="json"
        )
        derived = Derived.model_validate(self._store.decide(name, lambda: fresh))
        history.quoted.update(derived.quoted)
        self._wanted_to_quote |= derived.wanted_to_quote
        self.calls += derived.proposer_calls
        if derived.proposer_failure:
            self._has_proposer = False
            self._failures.append(
                f"The search went on without the proposer: {derived.proposer_failure.rstrip('.')}. "
                "Name another with --proposer MODEL, or pass --proposer none."
            )
            self._notify(self._failures[-1])
        structure, notes = self._adopt(derived)
        both = [notes | structure] if notes.keys() - structure.keys() else []
        return [NewTrial(choices=each, origin="obvious") for each in (structure, *both) if each]

    async def _derive(self, plan: Round, leader: Candidate) -> Derived:
        history, client = self._history, self._connections.models.proposer
        privacy = await self._read_items()
        fields = fields_with_mistakes(history, leader, self._asked, privacy)
        quotations = Quotations(history, privacy)
        found = Derived(wrong=[data.place for data in fields])
        if fields and self._has_proposer:
            found.proposer_failure = self._connections.models.no_proposer_because
            if client and (dispatcher := self._connections.proposer):
                before = self._store.calls
                calls = min(self._allowed - self.calls, int(ROUND_SHARE * self._allowed))
                if (cap := dispatcher.limits.max_cost) and (cost := self._store.cost):
                    calls = min(calls, int(PROPOSER_SHARE * cap / cost * before))
                send = partial(
                    dispatcher.call, keep_calls=plan.keep_calls, keep_cost=plan.keep_cost
                )
                kind = ToolProposer if history.tools else Proposer
                proposer = kind(client, send, history, self._asked, quotations, calls)
                await proposer.propose(fields, leader.config.choices)
                found.suggestions, found.proposer_failure = proposer.suggestions, proposer.failure
                found.proposer_calls = self._store.calls - before
        for data in fields:
            count = counted_for_tools if history.tools and data.place == CHOICE else counted
            found.suggestions += count(history, data, quotations)
        found.quoted, found.wanted_to_quote = sorted(quotations.taken), quotations.were_wanted
        return found

    async def _read_items(self) -> Privacy:
        """Find out what the model is told about each item. No request is paid for."""
        history, main = self._history, self._connections.main
        stored_only = partial(main.call, keep_calls=main.limits.max_calls or 0)
        new = [index for index in history.read if index not in self._asked]
        self._asked |= await asked_inputs(history.task, history.items, new, stored_only)
        items = {index: history.items[index] for index in history.read}
        return Privacy(items, self._asked, history.task.target.schema.json_schema)

    def _adopt(self, derived: Derived) -> tuple[Choices, Choices]:
        """Returns each field's first change of structure and its fullest note, if they are new."""
        history, space = self._history, self._history.space
        # New names and the less likely options come in only where there are calls for them.
        every = self._times > 1 or len(history.weights) <= FEW_FIELDS
        known = {(name, label) for name, own in space.options.items() for label in own}
        cures: dict[str, Choices] = {}
        notes: Choices = {}
        for each in (each for each in derived.suggestions if every or each.family != "proposed"):
            is_structural = each.family in ("structure", "no-value")
            if is_structural and history.changes_nothing(each.edits):
                continue
            like = Option(
                each.family, each.reason, title=each.title, origin=each.origin, quotes=each.quotes
            )
            choice = space.adopt(each.edits, replace(like, tools=tuple(each.tools)))
            if is_structural and choice.items() - known:
                cures.setdefault(each.edits[0].path, choice)
            elif each.family == "counted" and choice.items() - known:
                notes |= choice
        items = [history.items[index] for index in history.examples]
        for owner in space.objects.values() if derived.wrong else ():
            for parameter, option in whole_options(owner, self._example, space.offers, every=every):
                space.add(parameter, option)
        for model, name in derived.wrong:
            owner = space.objects[model]
            field = next(field for field in owner.fields if field.name == name)
            for parameter, option in field_options(owner, field, self._example, items, every=every):
                space.add(parameter, option)
        return {name: label for cure in cures.values() for name, label in cure.items()}, notes
