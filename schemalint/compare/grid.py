"""Runs every cell of an `eval` on the same items, or previews what that would send and cost."""

import json
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

from schemalint.compare.asking import (
    RenamingScorer,
    Side,
    as_first,
    ask,
    differ,
    relabelled,
    together,
)
from schemalint.compare.comparison import Marks, compare, marks
from schemalint.compare.gate import Gate
from schemalint.compare.plan import GridPlan, PlannedCell
from schemalint.compare.rates import labelled, rates, slice_rates, spreads, total_cost
from schemalint.compare.record import forget_verdicts, outdates_verdicts
from schemalint.compare.rescue import rescue
from schemalint.compare.result import Cell, CellLead, Difference, EvalResult, Ranking, call_figures
from schemalint.data.item import Item
from schemalint.data.prose import compared_fields
from schemalint.errors import SchemalintError
from schemalint.llm.embedded.model_files import is_local
from schemalint.llm.endpoint import Endpoint, RequestRejected, UnsupportedMode
from schemalint.llm.records import Request
from schemalint.llm.secrets import hide_secrets
from schemalint.runs.bill import Bill, Forecast
from schemalint.runs.dispatcher import BudgetSpent, Dispatcher, request_key, require_price
from schemalint.runs.ledger import Limits
from schemalint.runs.measure import rescored
from schemalint.runs.session import OnProgress
from schemalint.runs.store import Store
from schemalint.scoring.diagnosis import diagnose
from schemalint.scoring.metrics import Metric
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.statistics import interval

# One rejection may be down to its item. So many in a row are down to the cell.
PROBES = 3
PROGRESS_SECONDS = 0.1
_REQUESTS_A_ROW = "requests-a-row"  # what a run has found out, for the estimate of the next


@dataclass
class _Measured:
    """A cell, with its outcomes before and after recovery under the first schema's names."""

    cell: Cell
    outcomes: list[Outcome] = field(default_factory=list)
    final: list[Outcome] = field(default_factory=list)


async def run_grid(
    plan: GridPlan, on_progress: OnProgress | None = None, bill: Bill | None = None
) -> EvalResult:
    options, clients, bill = plan.task.options, list(plan.clients.values()), bill or Bill()
    limits = Limits(options.max_calls, options.max_cost)
    for client in clients:
        require_price(client, options.max_cost)
    gate = Gate(plan)
    with plan.open_store() as store:
        plan.save()
        prices = [client.price for client in clients if client.price is not None]
        if len(prices) == len(clients):
            store.ledger.price_unpriced(max(p.input for p in prices), max(p.output for p in prices))
        for client in clients:
            if store.is_empty and not is_local(client.model):
                client.prepare()  # a key that is missing for any model stops the run unpaid
        run, calls_before = _Run(plan, store, on_progress), store.calls
        measured: list[_Measured] = []
        for client in clients:
            with closing(client):  # an embedded model gives up its memory before the next starts
                dispatcher = Dispatcher(client, store, limits, options.concurrency, bill=bill)
                async with dispatcher:
                    measured += await run.measure_model(dispatcher)
        cells = [each.cell for each in measured]
        ran = {position: each for position, each in enumerate(measured) if each.outcomes}
        if not ran:
            raise SchemalintError(cells[0].reason)
        outcomes = {position: each.outcomes for position, each in ran.items()}
        _compare_with_first(plan, cells, outcomes)
        notices = [*dict.fromkeys([*plan.notices, *plan.task.dataset.notices]), *bill.notices]
        if run.rejections:
            notices.append(
                "requests that the provider rejected count as refusals: "
                f"{len(run.rejections)} ({min(run.rejections)})"
            )
        result = EvalResult(
            seed=options.seed,
            measured=plan.task.caller.kind,
            calls=store.calls,
            cost=store.cost,
            reused=store.reused,
            slice_column=options.slice_column,
            metric=plan.metric.info,
            results=cells,
            spreads=spreads(cells),
            ranking=_rank(plan, cells, _fair_marks(plan, cells, outcomes)),
            gate=gate.judge(cells, {position: each.final for position, each in ran.items()}),
            notices=[*notices, *gate.notices],
        )
        if result.gate and result.gate.checks and result.calls == calls_before:
            result.notices.append(
                "every reply was stored: add --fresh to see if a model has drifted"
            )
        if options.out is not None and (plan.grid.fresh or outdates_verdicts(options.out, result)):
            forget_verdicts(options.out, replies_too=plan.grid.fresh)
        return result


class _Run:
    """Measures cells, and reports how far it has come."""

    def __init__(self, plan: GridPlan, store: Store, on_progress: OnProgress | None) -> None:
        self._plan, self._store, self._on_progress = plan, store, on_progress
        self._done, self._reasked, self._total = 0, 0, len(plan.cells) * len(plan.items)
        self._reported_at = 0.0
        self.rejections: list[str] = []

    async def measure_model(self, dispatcher: Dispatcher) -> list[_Measured]:
        cells = [cell for cell in self._plan.cells if cell.blank.model == dispatcher.client.model]
        try:
            await (caller := self._plan.task.caller).begin(self._plan.items, dispatcher.call)
            self._store.ledger.record(_REQUESTS_A_ROW, json.dumps(caller.calls_per_item))
            return await together(self._measure(dispatcher, cell) for cell in cells)
        except BudgetSpent as error:
            raise BudgetSpent(
                f"{error}, and the grid is not finished: raise the cap to resume, "
                "or score fewer items with --limit",
                is_cost=error.is_cost,
            ) from None

    async def _measure(self, dispatcher: Dispatcher, cell: PlannedCell) -> _Measured:
        plan, schema = self._plan, cell.schema
        items = [relabelled(item, schema.names) for item in plan.items]
        side, scorer = Side(cell.setup, schema.names), plan.task.scorer
        try:
            if schema.target is not plan.task.target:
                cell.setup.request(items[0])  # raises if the schema does not reach the request
            outcomes = await ask(
                side, dispatcher, plan.items, scorer, probes=PROBES, on_answer=self._count
            )
        except (UnsupportedMode, RequestRejected) as error:
            self._total -= len(items)
            status = "unsupported" if isinstance(error, UnsupportedMode) else "rejected"
            return _Measured(cell.blank.model_copy(update={"status": status, "reason": str(error)}))
        metric = plan.metric.renamed(schema.names)
        sliced = plan.task.options.slice_column is not None
        measured = _summarize(cell, outcomes, metric, sliced=sliced)
        scorer = RenamingScorer(scorer, schema.names)
        answered = zip(items, outcomes, strict=True)
        steps, final = await rescue(
            dispatcher, cell.setup, scorer, plan.grid, answered, self._count_reask
        )
        if steps:
            measured.recovery, measured.recovered = steps, rates(final, metric)
            self._report(now=True)
        renamed = partial(as_first, names=schema.names)
        return _Measured(measured, [*map(renamed, outcomes)], [*map(renamed, final)])

    def _count(self, item: Item, rejection: RequestRejected | None) -> None:
        if rejection is not None:
            self.rejections.append(f"item {item.row}: {rejection}")
        self._done += 1
        self._report(now=self._done == self._total)

    def _count_reask(self) -> None:
        self._reasked += 1
        self._report()

    def _report(self, *, now: bool = False) -> None:
        if self._on_progress and (now or time.monotonic() - self._reported_at > PROGRESS_SECONDS):
            self._reported_at = time.monotonic()
            status = f"{self._done:,} of {self._total:,} replies scored"
            if self._reasked:
                status += f", {self._reasked:,} asked again"
            self._on_progress(self._store.calls, self._store.cost, status)


def _summarize(cell: PlannedCell, outcomes: list[Outcome], metric: Metric, *, sliced: bool) -> Cell:
    for outcome in labelled(outcomes):
        outcome.merit = metric.item_score(outcome)
    paid_for = {outcome.input: outcome.reply for outcome in outcomes}  # duplicates share a call
    failures = Counter(outcome.failure.value for outcome in outcomes if outcome.failure)
    return cell.blank.model_copy(
        update={
            **dict(rates(outcomes, metric)),
            "slices": slice_rates(outcomes, metric) if sliced else {},
            "failures": dict(failures.most_common()),
            **dict(call_figures(outcomes)),
            "cost": total_cost(reply.cost for reply in paid_for.values()),
            "diagnosis": diagnose(outcomes, cell.setup.variant),
            "outcomes": outcomes,
        }
    )


def _compare_with_first(
    plan: GridPlan, cells: Sequence[Cell], ran: Mapping[int, Sequence[Outcome]]
) -> None:
    """Note in each cell how often it answers otherwise than the first cell that ran."""
    first, *others = ran
    fields = plan.task.dataset.fields
    if not plan.task.dataset.items:
        fields = compared_fields(fields, (outcome.values for outcome in ran[first]))
    for position in others:
        cell = cells[position]
        shared = [name for name in fields if name in cell.names and name in cells[first].names]
        differing = [
            float(differ(one.values, other.values, shared, item, plan.task.scorer))
            for item, one, other in zip(plan.items, ran[first], ran[position], strict=True)
        ]
        rows = [item.row for item in compress(plan.items, differing)]
        low, high = interval(differing, [item.group for item in plan.items])
        cell.difference = Difference(
            against=first,
            fields=shared,
            count=len(rows),
            rows=rows,
            rate=len(rows) / cell.n,
            low=low,
            high=high,
        )


def _fair_marks(
    plan: GridPlan, cells: Sequence[Cell], ran: Mapping[int, Sequence[Outcome]]
) -> dict[int, list[Marks]]:
    """The marks of the labelled items, with the metric taken over the fields that all cells have.

    Otherwise a schema would gain by leaving out a hard field.
    """
    names = [cells[position].names.keys() for position in ran]
    shared = {name: name for name in names[0] if all(name in each for each in names)}
    rows = [at for at, item in enumerate(plan.items) if relabelled(item, shared).labels]
    found = {}
    for position, outcomes in ran.items():
        found[position] = marks([outcomes[at] for at in rows], plan.metric)
        if len(cells[position].names) > len(shared):
            for each, at in zip(found[position], rows, strict=True):
                item = relabelled(plan.items[at], shared)
                each.metric = plan.metric.observe(rescored(outcomes[at], item, plan.task.scorer))
    return found


def _rank(
    plan: GridPlan, cells: Sequence[Cell], sides: Mapping[int, Sequence[Marks]]
) -> Ranking | None:
    """Compare each cell with the first, and the best with each.

    The winner's test against the runner-up needs no correction for the number of cells.
    """
    metric, guards, (first, *others) = plan.metric, plan.task.options.guard, sides
    if not sides[first]:
        return None
    for position in others:
        cell, found = cells[position], compare(sides[first], sides[position], metric, guards=guards)
        cell.comparison = CellLead(against=first, **found.model_dump())
        cell.regressions = found.regressions
        cell.broken_guards = [fall.field for fall in found.regressions if fall.guarded]
    sign = 1 if metric.info.lower_is_better else -1
    able = [position for position in sides if not cells[position].broken_guards]
    best, *rest = sorted(able, key=lambda p: sign * metric.value([m.metric for m in sides[p]]))
    if not rest:
        return None
    leads = {position: compare(sides[position], sides[best], metric) for position in rest}
    tied = [position for position, lead in leads.items() if lead.verdict() != "better"]
    return Ranking(
        best=best, lead=CellLead(against=rest[0], **leads[rest[0]].model_dump()), tied=tied
    )


@dataclass
class GridPreview:
    """What an `eval` would send. Retries and re-asks come on top."""

    calls: int = 0
    stored: int = 0  # the requests that are answered already
    cost: float | None = 0.0
    worst_cost: float | None = 0.0
    first_request: Request | None = None
    unsupported: list[str] = field(default_factory=list)
    reask_cost: float = 0.0  # the most that re-asks are likely to add

    def add(self, client: Endpoint, request: Request, times: int, cost: float | None) -> None:
        self.calls += times
        self.first_request = self.first_request or hide_secrets(request)
        self.cost = total_cost([self.cost, *[cost] * times])
        self.worst_cost = total_cost([self.worst_cost, *[client.worst_cost(request)] * times])


def preview_grid(plan: GridPlan, *, exact: bool = True) -> GridPreview:
    """Unless it must be `exact`, the user's function is judged by one row, and all count as new."""
    Gate(plan)  # refuses a baseline that does not fit
    preview, seen, is_call = GridPreview(), set[str](), plan.task.caller.kind == "call"
    with plan.open_store(preview=True) as store:
        # The function has side effects, so it is not run on every row to find an empty store.
        by_one_row = is_call and (store.is_empty or not exact)
        alike = len(plan.items) if by_one_row else 1
        times = round(alike * (store.recall(_REQUESTS_A_ROW) or 1))
        forecast = Forecast(store)
        likely = forecast.cost_of_a_step if is_call else forecast.cost
        for cell in plan.cells:
            client = cell.setup.caller.client
            require_price(client, plan.task.options.max_cost)
            try:
                for request in map(cell.setup.request, plan.items[::alike]):
                    if (key := request_key(client, request)) in seen:
                        continue
                    seen.add(key)
                    preview.stored += (is_stored := store.has_answer(key))
                    if by_one_row or not is_stored:
                        preview.add(client, request, times, likely(client, request))
                    if plan.grid.reasks:
                        preview.reask_cost += plan.grid.reasks * (likely(client, request) or 0.0)
            except UnsupportedMode as error:
                preview.unsupported.append(str(error))
    if len(preview.unsupported) == len(plan.cells):
        raise SchemalintError(preview.unsupported[0])
    return preview
