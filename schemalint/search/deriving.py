"""Between rounds, adds to the space the edits that the data and the mistakes suggest."""

from collections.abc import Iterator
from functools import partial

from schemalint.runs.task import Notify
from schemalint.search.asked import asked_inputs
from schemalint.search.counting import counted
from schemalint.search.field_data import fields_with_mistakes
from schemalint.search.history import OWN_EVIDENCE, History
from schemalint.search.job import Job
from schemalint.search.other_models import Connections
from schemalint.search.privacy import Privacy
from schemalint.search.proposer import Proposer
from schemalint.search.rounds import NewTrial, Round
from schemalint.search.suggestions import Derived, Quotations

PROPOSER_SHARE = 0.08  # of the run's calls
ROUND_SHARE = 0.6  # of those, after one round
_WITH_EXAMPLES = (
    "No edit quotes your inputs, though examples often help with mistakes like these. If the "
    "inputs may appear in your source code, search again with --examples and a new --out."
)


class Deriver:
    def __init__(
        self, job: Job, history: History, connections: Connections, notify: Notify
    ) -> None:
        self._history, self._connections, self._notify = history, connections, notify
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
        return self._failures + [_WITH_EXAMPLES] * (is_missed and history.leader().accuracy < 1)

    async def after(self, plan: Round) -> list[NewTrial]:
        """The candidates to queue."""
        history, number = self._history, len(self._history.rounds)
        if not plan.derives:
            return []
        name = f"derived-{number}"
        fresh = self._store.decision(name) or (await self._derive(plan)).model_dump(mode="json")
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
        return list(self._adopt(derived))

    async def _derive(self, plan: Round) -> Derived:
        history, client = self._history, self._connections.models.proposer
        privacy = await self._read_items()
        fields = fields_with_mistakes(history, self._asked, privacy)
        quotations = Quotations(history, privacy)
        found = Derived()
        if fields and self._has_proposer:
            found.proposer_failure = self._connections.models.no_proposer_because
            if client and (dispatcher := self._connections.proposer):
                before = self._store.calls
                calls = min(self._allowed - self.calls, int(ROUND_SHARE * self._allowed))
                send = partial(
                    dispatcher.call, keep_calls=plan.keep_calls, keep_cost=plan.keep_cost
                )
                proposer = Proposer(client, send, history, self._asked, quotations, calls)
                await proposer.propose(fields)
                found.suggestions, found.proposer_failure = proposer.suggestions, proposer.failure
                found.proposer_calls = self._store.calls - before
        found.suggestions += counted(history, fields, quotations)
        found.suggestions.sort(key=lambda suggestion: suggestion.family == "proposed")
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

    def _adopt(self, derived: Derived) -> Iterator[NewTrial]:
        """Each is tried on the leader, but not on one that may owe its place to luck."""
        history = self._history
        leader = history.trimmed(history.leader().config)
        is_proven = history.posterior().lead(leader, history.original.config).z >= OWN_EVIDENCE
        for each in derived.suggestions:
            known = {*history.space.changes()}
            choices = history.space.adopt(
                each.edits, each.reason, each.family, each.title, each.quotes
            )
            if not known.issuperset(choices.items()):
                base = leader.choices if is_proven else {}
                yield NewTrial(choices=base | choices, origin=each.origin)
