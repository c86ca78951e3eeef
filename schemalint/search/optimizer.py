"""Runs a search from the first round to the verdict.

Every worker, and every resume, goes through the same steps. Each plan is decided once and stored,
and stored replies are free, so catching up is the same code as running.
"""

import json
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from schemalint.callers.caller import Caller
from schemalint.compare.record import forget_verdicts
from schemalint.compare.result import OptimizeResult
from schemalint.data.item import Item
from schemalint.data.split import split
from schemalint.edits import EditRefused, NameNull
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import RequestRejected
from schemalint.llm.records import Reply
from schemalint.runs import migrate, session
from schemalint.runs.bill import Bill
from schemalint.runs.dispatcher import BudgetSpent, Dispatcher
from schemalint.runs.ledger import Limits
from schemalint.runs.measure import Setup
from schemalint.runs.saved_task import save_task
from schemalint.runs.staleness import CHANGED, find_change
from schemalint.runs.store import Store
from schemalint.runs.task import Notify, Task, ignore
from schemalint.scoring.outcome import Outcome
from schemalint.search.budget import LEAST_SEARCH_CALLS, Allowance, Budget, CheckSize, Spent
from schemalint.search.conclusion import conclude
from schemalint.search.deriving import Deriver
from schemalint.search.history import Candidate, History
from schemalint.search.initial import start
from schemalint.search.job import Attempt, CutShort, Job, stored_check
from schemalint.search.other_models import Connections, OtherModels
from schemalint.search.planner import Planner, Round, Stage
from schemalint.search.running import record_check, run_check, run_round
from schemalint.search.savings import SavingsPlanner
from schemalint.search.study import Study
from schemalint.search.study_storage import StudyStorage
from schemalint.search.teacher import MOST_CHECKED

ROUND_OF_ANSWERS = 24  # With fewer than this left, it was a cap that ended the search.


async def run_search(
    job: Job,
    watch: session.OnProgress | None = None,
    notify: Notify = ignore,
    bill: Bill | None = None,
) -> OptimizeResult:
    search: Search | None = None

    def on_reply(_reply: Reply) -> None:
        if watch is not None and search is not None:
            watch(dispatcher.store.calls, dispatcher.store.cost, search.status)

    options = replace(job.run, max_calls=job.max_calls)
    async with AsyncExitStack() as stack:
        models = OtherModels.open(stack.enter_context(ExitStack()), job.task, job.search, notify)
        client, source = job.task.caller.client, job.task.source
        dispatcher = await stack.enter_async_context(
            session.open_dispatcher(client, options, job.identity, on_reply, source, bill)
        )
        store = dispatcher.store
        check_id = store.decide("check-id", lambda: uuid4().hex)
        attempt = Attempt(**store.decide("attempt", job.attempt(store).model_dump))
        result = (stored := store.decision("result")) and OptimizeResult.model_validate(stored)
        await _refuse_if_changed(job, models, store, result)
        save_task(job.task, (), job.search)
        if result:
            if not result.stopped_by:
                notify("This run is finished and sealed. To search again, choose a new --out.")
            await _restore_study(job, models, store, attempt, notify)
            return job.standing(result)
        connections = await models.connect(stack, job.task, dispatcher, on_reply)
        try:
            if job.run.max_cost is not None and stored_check(store) is None:
                await _learn_costs(job, connections)
            search = Search(job, connections, attempt, notify)
            winner = await search.find_winner()
        except BudgetSpent as error:
            cap = store.decide("cut-short", partial(_cut_by, job, error.is_cost))["cap"]
            raise BudgetSpent(
                f"{cap} ended the search before it could compare anything ({error}). "
                f"Run the same command with a higher {cap.split()[0]}, and it goes on",
                is_cost=error.is_cost,
            ) from None
        result = await search.check(winner, check_id)
        save_task(job.task, (), job.search)  # The user's function has read more files by now.
        if attempt.look > 1 and job.run.out is not None:
            forget_verdicts(job.run.out)
        return result


async def _learn_costs(job: Job, connections: Connections) -> None:
    """Ask about one item, since what a reply really costs decides how a cap is shared out."""
    original, main, items = job.target.variant(), connections.main, job.items[::-1]
    await job.task.caller.begin(items, main.call)
    sides = (job.task.caller, main), (connections.models.replaced, connections.replaced)
    for caller, dispatcher in sides:
        if caller and dispatcher and caller.client.price and caller.client.price.output:
            with suppress(RequestRejected):
                await caller.answer(original, items[0], dispatcher.call)


def _cut_by(job: Job, is_cost: bool) -> dict[str, Any]:
    cap = f"--max-cost {job.run.max_cost:g}" if is_cost else f"--max-calls {job.max_calls}"
    return CutShort(cap=cap, max_calls=job.max_calls, max_cost=job.run.max_cost).model_dump()


async def _refuse_if_changed(
    job: Job, models: OtherModels, store: Store, result: OptimizeResult | None
) -> None:
    """A finished run answers for its check, and an unfinished one for its first round."""
    task = job.task
    original = Setup(task.target.variant(), task.caller)
    if result is None:
        first = store.decision("first-outcomes") or []
        sides = [(original, [Outcome.model_validate(outcome) for outcome in first])]
    else:
        sides = checked_sides(task, result, models.replaced)
        items = [*task.dataset.items, *task.dataset.unlabelled]
        if flaw := migrate.flaw_in(sides[0][1], result.used_inputs or (), items):
            raise SchemalintError(
                f"the verdict in {job.run.out} does not hold, since {flaw}: choose a new --out"
            )
    for setup, outcomes in sides:
        if change := await find_change(task, setup, outcomes, [store]):
            raise SchemalintError(
                f"{CHANGED} in {job.run.out}: {change}. "
                "To measure it as it is now, choose a new --out. To keep that run, undo the change"
            )


def checked_sides(
    task: Task, result: OptimizeResult, replaced: Caller | None
) -> list[tuple[Setup, list[Outcome]]]:
    """The original and the challenger of a search's check, each with its outcomes."""
    original = Setup(task.target.variant(), replaced or task.caller)
    sides = [(original, [pair.baseline for pair in result.items])]
    if (row := result.challenger_row) is not None:
        caller = task.caller if row.mode == task.caller.mode else task.caller.in_mode(row.mode)
        edits = result.edits if result.verdict == "improved" else row.edits
        with suppress(EditRefused):
            variant = task.target.variant(edits)
            measured = result.challenger_json_schema or result.json_schema
            if caller.kind == "call" and json.dumps(variant.json_schema) == json.dumps(measured):
                sides.append((Setup(variant, caller), [pair.best for pair in result.items]))
    return sides


async def _restore_study(
    job: Job, models: OtherModels, store: Store, attempt: Attempt, notify: Notify
) -> None:
    """If a sealed run's study is missing or damaged, go through its rounds with no call allowed."""
    if store.decision("winner") is None or StudyStorage(store, notify).is_whole():
        return
    try:
        async with AsyncExitStack() as stack:
            closed = Dispatcher(job.task.caller.client, store, Limits(max_calls=0), 1)
            connections = await models.connect(
                stack, job.task, await stack.enter_async_context(closed)
            )
            await Search(job, connections, attempt, notify).find_winner()
    except (SchemalintError, LookupError) as error:
        notify(f"Could not rebuild the Optuna study: {error}")


class Search:
    def __init__(
        self, job: Job, connections: Connections, attempt: Attempt, notify: Notify
    ) -> None:
        self._attempt = attempt
        self._job, self._connections, self._notify = job, connections, notify
        self._dispatcher, self._teacher = connections.main, connections.teacher
        self._store = store = connections.main.store
        self.status = "starting"
        budget = job.budget(store, connections.models, attempt)
        self._budget = replace(
            budget, check=CheckSize(*store.decide("check-size", lambda: budget.check))
        )
        self._split = split(job.items, self._budget.check.held_out)
        self._storage = StudyStorage(store, notify)

    async def _begin(self) -> None:
        job, parts = self._job, self._split
        # From the end, since the first items are held out.
        await job.task.caller.begin(job.items[::-1], self._dispatcher.call)
        if self._teacher:
            self.status = "asking the teacher"
            if job.task.dataset.unlabelled:
                await self._teacher.check(
                    job.task.dataset.items[: min(MOST_CHECKED, job.max_calls // 10)]
                )
            await self._teacher.label(
                [parts.example, *parts.search[-max(job.max_calls // 8, 12) :]]
            )
        first = start(job.task, parts, job.search)
        self._notices = [*job.task.dataset.notices, *first.notices]
        self._history = history = History(job.task, first.space, parts.search)
        self._study = Study(history, job.search.sampler, job.search.pruner)
        planner = SavingsPlanner if job.search.saves_tokens else Planner
        self._planner = planner(history, self._study, first.queue)
        self._deriver = Deriver(job, history, first.example, self._connections, self._notify)

    async def find_winner(self) -> Candidate:
        await self._begin()
        history, store, planner = self._history, self._store, self._planner
        while not planner.rounds or planner.rounds[-1].stage is not Stage.CLOSE:
            plan = self._next_round()
            if plan.derives:
                planner.queue += await self._deriver.widen(plan)
            if plan.sorts_keys:
                planner.sort_keys()
            self._study.widen()
            if plan.items:
                await self._run(plan)
        store.decide("cut-short", self._cut_short)
        self._study.finish()
        # Storing the winner seals the run: nothing that follows can change it.
        winner = history.add(store.decide("winner", planner.winner), "joined")
        if not self._storage.is_whole():
            self._storage.save(self._study.trials, winner.number)
        return winner

    def _next_round(self) -> Round:
        planned: list[Round] = []

        def compute() -> dict[str, Any]:
            allowance = self._allowance(self._budget)
            planned.append(plan := self._planner.next_round(allowance.calls))
            plan.keep_calls, plan.keep_cost = allowance.keep_calls, allowance.keep_cost
            plan.check_items, plan.calls_before = allowance.check_items, self._spent.calls
            self._storage.save(self._study.trials)
            return plan.model_dump()

        plan = Round.model_validate(
            self._store.decide(f"plan-{len(self._planner.rounds)}", compute)
        )
        self._planner.begin(plan, is_own=bool(planned))
        return plan

    def _allowance(self, budget: Budget) -> Allowance:
        leader = self._planner.leader() if self._history.measured else None
        before = self._planner.rounds[-1].check_items if self._planner.rounds else 0
        posterior = self._study.posterior
        return budget.allowance(
            self._spent, self._history, leader, posterior, self._side_calls, before
        )

    async def _run(self, plan: Round) -> None:
        history, store = self._history, self._store
        leader = history.candidates[plan.leader]
        self.status = f"{len(history.candidates)} candidates"
        if leader.outcomes:
            self.status += f", leader at {leader.accuracy:.0%} of {len(leader.outcomes)} items"
        if self._teacher:
            with suppress(BudgetSpent):
                items = [history.items[index] for index in plan.items]
                await self._teacher.label(
                    items, keep_calls=plan.keep_calls, keep_cost=plan.keep_cost
                )
            history.withheld.update(i for i in plan.items if not history.items[i].labels)
        active = list(dict.fromkeys(each.candidate for each in self._study.running))
        await run_round(history, active, plan, self._dispatcher)
        spread = store.decide(
            f"spread-{len(self._planner.rounds)}",
            lambda: [(e.model, e.field, e.name) for e in history.spread_of_null_names()],
        )
        history.space.spread = [NameNull(*each) for each in spread]
        self._study.report(plan.items)
        first = history.original.outcomes.values()
        store.decide("first-outcomes", lambda: [each.model_dump(mode="json") for each in first])

    @property
    def _spent(self) -> Spent:
        """What this search has spent, without those that came before it."""
        before = self._attempt.before
        return Spent(self._store.calls - before.calls, (self._store.cost or 0.0) - before.cost)

    def _cut_short(self) -> dict[str, Any] | None:
        """The cap that left the search too few answers to go by, if one did."""
        left, by_calls_alone = (
            self._allowance(budget).calls
            for budget in (self._budget, replace(self._budget, max_cost=None))
        )
        is_cost = by_calls_alone > left + ROUND_OF_ANSWERS
        # A cap in dollars is seldom set with a number of answers in mind, so it is always named.
        if left > ROUND_OF_ANSWERS or (self._history.answers >= LEAST_SEARCH_CALLS and not is_cost):
            return None
        return _cut_by(self._job, is_cost)

    @property
    def _side_calls(self) -> int:
        """Those that were no candidate's answer."""
        taught = self._teacher.summary if self._teacher else None
        return self._deriver.calls + (taught.labelled + taught.checked if taught else 0)

    async def check(self, winner: Candidate, check_id: str) -> OptimizeResult:
        store, original, teacher = self._store, self._history.original, self._teacher
        size = partial(
            self._budget.items_to_check, self._spent, self._history, winner, self._side_calls
        )
        items: Sequence[Item] = self._split.holdout[: store.decide("check-items", size)]
        self.status = f"checking the winner on {len(items)} held-out items"
        if teacher:
            await teacher.label(items)
            items = [item for item in items if item.labels]
        own = [item for item in items if not (teacher and teacher.has_labelled(item.row))]
        used = store.decide("used-before", lambda: {"items": record_check(check_id, own)})
        replaced = self._connections.models.replaced
        baseline = Setup(original.setup.variant, replaced) if replaced else original.setup
        sides = (
            (baseline, self._connections.replaced or self._dispatcher),
            (winner.setup, self._dispatcher),
        )
        margin, look = self._job.search.accepted_loss, self._attempt.look
        pairs, comparison = await run_check(*sides, items, self._job.task, margin=margin, look=look)
        items = items[: len(pairs)]
        own = [item for item in items if not (teacher and teacher.has_labelled(item.row))]

        def result() -> dict[str, Any]:
            found = conclude(
                self._job,
                self._history,
                self._planner,
                winner,
                pairs,
                comparison,
                used["items"],
                look,
                replaced,
            )
            found.calls, found.cost = store.calls, store.cost
            found.notices[:0] = [*self._notices, *self._deriver.notices]
            found.notices += self._dispatcher.bill.notices
            if found.verdict == "keep" and (cut := store.decision("cut-short")):
                found.stopped_by = cut["cap"]
            elif cut := store.decision("cut-short"):
                found.notices.append(
                    f"{cut['cap']} ended the search early. It may find more with a higher cap "
                    "and a new --out."
                )
            if teacher:
                found.teacher = teacher.summary
                found.labelled_by = "data" if len(own) == len(items) else "teacher"
                found.notices += teacher.notices
            read = [self._split.example, *(self._history.items[i] for i in self._history.read)]
            found.used_inputs, found.unused_rows = self._job.usage(read, items)
            return found.model_dump(mode="json")

        return OptimizeResult.model_validate(store.decide("result", result))
