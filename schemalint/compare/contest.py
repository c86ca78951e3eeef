"""The two sides that a finished run compared, and asking them about more rows.

`label` and `confirm` ask on a budget apart from the run's own.
"""

import asyncio
import math
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from schemalint.callers.built_prompt import effort_of
from schemalint.compare import record
from schemalint.compare.asking import Side, as_first, ask
from schemalint.compare.result import ItemPair, OptimizeResult, paired_up
from schemalint.data.formats import Source
from schemalint.data.groups import grouped, input_digest
from schemalint.data.item import Item
from schemalint.edits import Edit
from schemalint.runs import session
from schemalint.runs.bill import Bill, Forecast
from schemalint.runs.dispatcher import Dispatcher
from schemalint.runs.flags import at_least
from schemalint.runs.ledger import Limits
from schemalint.runs.measure import Setup, rescored
from schemalint.runs.store import LATER, Store
from schemalint.runs.task import Notify, Task, ignore
from schemalint.scoring.outcome import Outcome
from schemalint.stored import digest
from schemalint.targets.target import Schema

# Takes items and a line of status, and gives both sides' answers, not yet scored.
AskBoth = Callable[[Sequence[Item], str], Awaitable[list[ItemPair]]]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What `label` and `confirm` are told, beyond the run directory."""

    limit: int | None = None
    cell: int | None = None  # of an `eval`, from 1
    options: Mapping[str, Any] = field(default_factory=dict)  # fields of `RunOptions`
    # For a run that was given its schemas or its rows in memory.
    schemas: Sequence[Schema] = ()
    rows: Source | None = None

    # Told the calls that are about to be made, and their cost if it is known. It may refuse.
    approve: Callable[[int, float | None], None] = lambda calls, cost: None
    bill: Bill = field(default_factory=Bill)
    wait_for: Callable[[Coroutine[Any, Any, Any]], Any] = asyncio.run
    notify: Notify = ignore
    watch: session.OnProgress | None = None

    def __post_init__(self) -> None:
        at_least(1, "--limit", self.limit)


@dataclass(frozen=True)
class Contest:
    """Rows go by their `input_digest`."""

    run_dir: Path
    task: Task
    original: Side
    challenger: Side
    edits: list[Edit]  # that make the challenger, if any do
    standing: OptimizeResult  # the run's verdict so far
    is_eval: bool
    used: frozenset[str]  # the rows that shaped the challenger or have tested it
    unlabelled_pairs: list[ItemPair]  # what the run asked both about, with no label of the data's
    looks_by_the_run: int
    notices: Sequence[str] = ()  # for someone who adopts the challenger
    new_items: Sequence[Item] = ()  # labelled rows from another file

    @property
    def folder(self) -> Path:
        return self.run_dir / LATER

    @property
    def is_part(self) -> bool:
        """Whether a review left out some edits of a rewrite that the run confirmed."""
        return self.standing.verdict == "improved" and self.edits != self.standing.edits

    @cached_property
    def key(self) -> str:
        """Tells this pair of sides from the others that the run directory has seen."""
        sides = [
            [s.variant.json_schema, s.caller.client.model, s.caller.mode, _prompt(s)]
            for s in (self.original.setup, self.challenger.setup)
        ]
        return digest([sides, self.task.options.temperature])[:12]

    @cached_property
    def sample(self) -> record.Sample:
        return record.read(self.run_dir, f"sample-{self.key}", record.Sample(drawn=0))

    def save_sample(self) -> None:
        record.keep(self.run_dir, f"sample-{self.key}", self.sample)

    @cached_property
    def items(self) -> dict[str, Item]:
        dataset = self.task.dataset
        return self.by_digest([*dataset.items, *dataset.unlabelled])

    def by_digest(self, items: Iterable[Item]) -> dict[str, Item]:
        """One item for each distinct input, in an order that only the seed decides."""
        found: dict[str, Item] = {}
        for item in items:
            found.setdefault(input_digest(item), item)
        return {row: found[row] for row in sorted(found, key=self.place)}

    @cached_property
    def known(self) -> dict[str, Item]:
        """Every row that the run or a test has read, grouped afresh across their files."""
        seen = [pair.baseline for pair in (*self.standing.items, *self.sample.tested.values())]
        rest = (Item(each.input, each.expected, group=each.group) for each in seen)
        items = self.by_digest([*self.items.values(), *self.new_items, *rest])
        if len(items) == len(self.items):
            return self.items
        # Only its old group tells the `--group` of a row whose file is not at hand.
        return {
            row: replace(new, group=old.group) if self.task.options.group and not old.owner else new
            for (row, old), new in zip(items.items(), grouped(list(items.values())), strict=True)
        }

    def unrelated(self, items: Mapping[str, Item], rows: Iterable[str]) -> dict[str, Item]:
        """The items that are no near copy of any of the rows, and in no group with one."""
        ties = {row: {row, each.family, each.group} - {""} for row, each in self.known.items()}
        taken = {tie for row in rows for tie in ties.get(row, ())}
        return {row: item for row, item in items.items() if taken.isdisjoint(ties[row])}

    def place(self, row: str) -> str:
        return digest([self.task.options.seed, row])

    def scored(self, pair: ItemPair, item: Item) -> ItemPair:
        """The replies against the item's labels, less any field that one schema lacks."""
        shared = self.challenger.names or item.labels
        item = replace(item, labels={n: label for n, label in item.labels.items() if n in shared})
        before, after = (rescored(o, item, self.task.scorer) for o in (pair.baseline, pair.best))
        return ItemPair(baseline=before, best=after)

    def spent(self) -> tuple[int, float | None]:
        """The calls that `label` and `confirm` have made for this run, and their cost."""
        with Store.of_finished(self.run_dir, later=True) as store:
            return store.calls, store.cost

    def affordable(self, items: Sequence[Item], settings: Settings) -> int:
        """How many of the items fit in the caps. The user is asked about the cost of so many."""
        options, (calls, dollars) = self.task.options, self.spent()
        setups = self.original.setup, self.challenger.setup
        seen = self.standing.baseline_call, self.standing.best_call
        requests = [max(c.requests if c else 1, self.task.caller.calls_per_item) for c in seen]
        with Store.of_finished(self.run_dir, later=True) as store:
            guesses = [Forecast(store).cost(s.caller.client, s.request(items[0])) for s in setups]
        costs = [guess and count * guess for count, guess in zip(requests, guesses, strict=True)]
        # A row will cost what the run's own rows did, unless later ones have turned out dearer.
        for at, call in enumerate(seen):
            if call and call.cost and (guess := costs[at]):
                costs[at] = max(call.cost, guess) if calls else call.cost
        cost = sum(each or 0.0 for each in costs)
        rows = len(items)
        if options.max_calls is not None:
            rows = min(rows, int(max(options.max_calls - calls, 0) / sum(requests)))
        if options.max_cost is not None and cost:
            rows = min(rows, int(max(options.max_cost - (dollars or 0.0), 0) / cost))
        settings.approve(math.ceil(sum(requests) * rows), None if None in costs else cost * rows)
        return rows

    @asynccontextmanager
    async def asking(self, first: Sequence[Item], settings: Settings) -> AsyncIterator[AskBoth]:
        """`first` are the first items that will be asked about."""
        options, sides = self.task.options, (self.original, self.challenger)
        limits = Limits(options.max_calls, options.max_cost)
        clients = {side.setup.caller.client.model: side.setup.caller.client for side in sides}

        async def answers(side: Side, items: Sequence[Item], status: str) -> list[Outcome]:
            def report(*_: object) -> None:
                if settings.watch is not None:
                    settings.watch(store.calls, store.cost, status)

            dispatcher = dispatchers[side.setup.caller.client.model]
            blank = [replace(item, labels={}) for item in items]
            outcomes = await ask(side, dispatcher, blank, self.task.scorer, on_answer=report)
            return [as_first(outcome, side.names) for outcome in outcomes]

        async def ask_both(items: Sequence[Item], status: str) -> list[ItemPair]:
            # One schema at a time, which a server's cache of prefixes serves best.
            return paired_up(*[await answers(side, items, status) for side in sides])

        async with AsyncExitStack() as stack:
            store = stack.enter_context(Store.of_finished(self.run_dir, later=True))
            dispatchers = {
                model: await stack.enter_async_context(
                    Dispatcher(client, store, limits, options.concurrency, bill=settings.bill)
                )
                for model, client in clients.items()
            }
            caller = self.original.setup.caller
            await caller.begin(first, dispatchers[caller.client.model].call)
            yield ask_both


def digest_of(pair: ItemPair) -> str:
    return input_digest(Item(pair.baseline.input, {}))


def _prompt(setup: Setup) -> object:
    asked = getattr(setup.caller, "prompt", None), len(getattr(setup.caller, "shots", ()))
    return (*asked, effort) if (effort := effort_of(setup.caller)) else asked
