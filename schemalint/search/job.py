"""A search that is checked and ready to start. Making one sends nothing and writes nothing."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, computed_field

from schemalint.callers.caller import Caller
from schemalint.compare.result import OptimizeResult, confirmed_result
from schemalint.data.dataset import KeepUnlabelled
from schemalint.data.formats import Source
from schemalint.data.groups import input_digest
from schemalint.data.item import Item
from schemalint.data.split import MIN_CALLS, shuffled, split
from schemalint.errors import SchemalintError
from schemalint.llm.client import THINKING_MAX_TOKENS
from schemalint.llm.endpoint import Endpoint
from schemalint.llm.records import Request, dollars
from schemalint.llm.secrets import ShownRequest
from schemalint.runs import migrate, session
from schemalint.runs.bill import Forecast
from schemalint.runs.dispatcher import require_price
from schemalint.runs.flags import refuse_set
from schemalint.runs.options import RunOptions
from schemalint.runs.run_file import differences, runs_beside
from schemalint.runs.store import Store
from schemalint.runs.task import Notify, Task, find_target, ignore, open_task
from schemalint.scoring.statistics import items_to_rule_out, smallest_confirmable_gain
from schemalint.search.budget import (
    LEAST_SEARCH_CALLS,
    Budget,
    CheckSize,
    Spent,
    likely_confirmable_gain,
    most_held_out,
)
from schemalint.search.initial import start
from schemalint.search.options import (
    DEFAULT_MAX_CALLS,
    NO_PROPOSER,
    SearchOptions,
    read_candidates,
    with_efforts,
)
from schemalint.search.other_models import OtherModels
from schemalint.stored import digest
from schemalint.targets.target import Schema, Target, target_of

LEAST_SEARCH_ITEMS = 10
SIZED_ITEMS = 20  # whose requests give the estimate
AMPLE_CHECK = 250  # held-out items
USUAL_DIFFERENCE = 0.05  # the share of items on which two equally good schemas differ
PROPOSER_SHARE = 0.08  # of the run's calls
QUESTION_CHARACTERS = 8000  # in a question to the proposer, for the estimate


def stored_check(store: Store) -> CheckSize | None:
    return (sizes := store.decision("check-size")) and CheckSize(*sizes)


class CutShort(BaseModel):
    """The cap that ended a search early, and both caps as they were then."""

    cap: str
    max_calls: int
    max_cost: float | None


class Attempt(BaseModel):
    """One search of a run. After a cap has cut one short, a higher cap starts the next.

    The next has what is left of the caps, and any stored reply is free to it.
    """

    before: Spent = Spent()
    held_out: int = 0  # the items that an earlier search held out, and that stay so
    checked: int = 0  # the fewest of those that the check must use
    look: int = 1  # the number of its check among those of the run


def _cost_at(forecast: Forecast, client: Endpoint | None, asked: object) -> float | None:
    """Of asking another model as much as this. 0 if its price is unknown."""
    if client is None:
        return None
    request = {"model": client.model, "max_tokens": THINKING_MAX_TOKENS, "messages": asked}
    return forecast.cost(client, request) or 0.0


class Preview(BaseModel):
    """What a run would do. `calls` and `cost` are what remains to be spent."""

    model: str
    search_items: int
    holdout_items: int  # the most that the check will use
    smallest_confirmable_gain: float | None
    calls: int
    cost: float | None
    calls_so_far: int
    first_request: ShownRequest
    notices: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def estimated_cost(self) -> float | None:
        return self.cost


@dataclass(frozen=True)
class Job:
    task: Task
    search: SearchOptions

    def __post_init__(self) -> None:
        if self.max_calls < MIN_CALLS:
            raise SchemalintError(
                f"--max-calls {self.max_calls} is too few: a search and its check need {MIN_CALLS}"
            )
        if self.task.caller.kind != "prompt":
            refuse_set(
                self.search, ["try_modes"], f"--{self.task.caller.kind}, whose mode is yours"
            )

    @property
    def target(self) -> Target:
        return self.task.target

    @property
    def run(self) -> RunOptions:
        return self.task.options

    @property
    def max_calls(self) -> int:
        return DEFAULT_MAX_CALLS if self.run.max_calls is None else self.run.max_calls

    @cached_property
    def items(self) -> list[Item]:
        """The data's own labels come first, and so are held out before any that a teacher gives."""
        dataset = self.task.dataset
        labelled = {item.row for item in dataset.items}
        items = shuffled([*dataset.items, *dataset.unlabelled], self.run.seed)
        return sorted(items, key=lambda item: item.row not in labelled)

    @property
    def identity(self) -> dict[str, str]:
        search = self.search
        settings = {
            "frozen fields": digest(sorted(search.freeze)),
            "candidates": digest(repr([list(edits) for edits in search.candidates])),
            "modes to try": ",".join(search.try_modes),
            "proposer": str(search.proposer),
            "against": search.against
            and digest([target_of(x, python=self.run.python).fingerprint for x in search.against]),
            "examples": search.examples,
            "holdout": search.holdout,
            "margin of --objective cost": search.accepted_loss,
            "replaces": search.replaces,
            "replaces-effort": search.replaces_effort,
            "teacher": search.teacher,
        }
        return self.task.identity("optimize") | {k: str(v or "") for k, v in settings.items()}

    def stored_in(self, default_out: Callable[[object], Path]) -> "Job":
        """With its `--out`, or else with the default directory that holds or will hold it."""
        if self.run.out is not None:
            return self
        out = default_out([{k: v for k, v in self.identity.items() if v}, self.run.api_base])
        for path, run in () if out.exists() else runs_beside(out):
            is_here = run.address == self.task.source["address"]
            if not differences(run.identity, self.identity) and (
                is_here or migrate.is_named_for(path, self.run.api_base)
            ):
                return replace(self, task=self.task.stored_in(path))
        return replace(self, task=self.task.stored_in(out))

    def attempt(self, store: Store) -> Attempt:
        """The search that this command goes on with. The store's decisions become that one's."""
        number = 1
        while store.ledger.decision(f"search-{number + 1}/attempt") is not None:
            number += 1
        store.scope = f"search-{number}/"
        attempt = Attempt.model_validate(store.decision("attempt") or {})
        cut, result, check = (
            store.decision("cut-short"),
            store.decision("result"),
            stored_check(store),
        )
        if not cut or not self._is_raised(CutShort(**cut)):
            return attempt
        if result is not None:
            ended = self.standing(OptimizeResult.model_validate(result))
            if ended.verdict != "keep":
                return attempt
            attempt.look = ended.looks + (ended.challenger is not None)
        store.scope = f"search-{number + 1}/"
        held_out = check.held_out if check else 0
        before = Spent(store.calls, store.cost or 0.0)
        return Attempt(before=before, held_out=held_out, look=attempt.look)

    def standing(self, own: OptimizeResult) -> OptimizeResult:
        """The search's own result, or that of a `confirm` that came after it."""
        confirmed = confirmed_result(self.run.out)
        is_later = confirmed is not None and confirmed.leaderboard == own.leaderboard
        return confirmed if confirmed and is_later else own

    def _is_raised(self, cut: CutShort) -> bool:
        now, then = (math.inf if c is None else c for c in (self.run.max_cost, cut.max_cost))
        return self.max_calls > cut.max_calls or now > then

    def budget(self, store: Store, models: OtherModels, attempt: Attempt) -> Budget:
        client, request = self.task.caller.client, self._request(self.items[0])
        forecast, check = Forecast(store), stored_check(store)
        typical = self._typical_cost(forecast, self.task.caller)
        # Near the cap, a call goes out with the least limit on its output that is worth sending.
        expected = forecast.of(client, request)
        shortest = (expected and client.limited(request, expected.limits()[-1])) or request
        calls = max_calls = self.max_calls - attempt.before.calls
        per_item, max_cost = self.task.caller.calls_per_item, self.run.max_cost
        if max_cost is not None:
            max_cost -= attempt.before.cost
            # An estimate errs on the dear side, and a plan by it would leave the cap unused.
            typical = min(typical, 2 * store.cost / store.calls) if store.cost else typical
            calls = min(calls, int(max_cost / typical)) if typical else calls
        per_pair = 2 * per_item + bool(models.teacher and self.task.dataset.unlabelled)
        teacher = models.teacher if self.task.dataset.unlabelled else None
        check = check or self._check_size(calls if max_cost else max(calls, MIN_CALLS), per_pair)
        if attempt.checked:  # An earlier release has settled which items are held out.
            check = CheckSize(*(min(max(n, attempt.checked), attempt.held_out) for n in check))
        return Budget(
            max_calls=max_calls,
            max_cost=max_cost,
            check=check._replace(held_out=max(check.held_out, attempt.held_out)),
            typical_cost=typical,
            worst_cost=client.worst_cost(shortest) or 0.0,
            calls_per_item=per_item,
            replaced_cost=self._typical_cost(forecast, old) if (old := models.replaced) else None,
            teacher_cost=_cost_at(forecast, teacher, request),
        )

    def _typical_cost(self, forecast: Forecast, caller: Caller) -> float:
        """0 if the price is unknown. The user's function is not run on more rows for it."""
        original = self.target.variant()
        if caller.kind == "call":
            first = caller.request(original, self.items[0])
            return forecast.cost_of_a_step(caller.client, first) or 0.0
        requests = (caller.request(original, item) for item in self.items[:SIZED_ITEMS])
        return fmean(forecast.cost(caller.client, request) or 0.0 for request in requests)

    def _check_size(self, calls: int, per_pair: float) -> CheckSize:
        items, wanted = len(self.items), self.search.holdout
        if wanted is None:
            size = CheckSize.for_no_loss if self.search.objective == "cost" else CheckSize.for_gain
            return size(items, calls, per_pair)
        if wanted > items - LEAST_SEARCH_ITEMS:
            raise SchemalintError(
                f"--holdout {wanted} leaves too few of the {items} distinct items to search on: "
                f"give {items - LEAST_SEARCH_ITEMS} at most"
            )
        if (needed := int(1.04 * wanted * per_pair) + LEAST_SEARCH_CALLS) > calls:
            raise SchemalintError(
                f"--holdout {wanted} and a search need {needed} calls, and the caps allow {calls}: "
                "raise --max-calls or --max-cost, or hold out fewer items"
            )
        return CheckSize.exactly(wanted)

    def warnings(self, budget: Budget) -> list[str]:
        """When the budget keeps the check from using the data, or it can't decide anyway."""
        items, checked, margin = len(self.items), budget.check.most, self.search.accepted_loss
        per_pair = 2 * budget.calls_per_item + (budget.teacher_cost is not None)
        if margin is not None:
            if (needed := items_to_rule_out(margin, USUAL_DIFFERENCE)) <= budget.check.held_out:
                return []
            return [
                f"To rule out a loss of {margin * 100:g} points takes about {needed} held-out "
                f"items if 1 in 20 changes, and this run has {budget.check.held_out}. Use "
                f"{2 * needed:,} rows and --max-calls {int(needed * per_pair / 0.6):,}, "
                "or a wider --margin."
            ]
        possible = min(most_held_out(items), AMPLE_CHECK)
        now, then = map(likely_confirmable_gain, (checked, possible))
        if self.search.holdout or then is None or (now or 1) < then + 0.03:
            return []
        gain = f"a gain of {now * 100:.0f} points" if now else "only a very large gain"
        return [
            f"The budget is small for {items:,} items: it can check about {checked}, which is "
            f"likely to confirm {gain}. With --max-calls {int(3 * possible * per_pair)}, "
            f"{then * 100:.0f} points would do."
        ]

    def usage(self, searched: Sequence[Item], checked: Sequence[Item]) -> tuple[list[str], int]:
        """The digests of the inputs that the search read, and the labelled rows left unused."""
        read = list(map(input_digest, searched))
        unused = set(map(input_digest, self.task.dataset.items))
        return read, len(unused.difference(read, map(input_digest, checked)))

    def preview(self) -> Preview:
        client = self.task.caller.client
        require_price(client, self.run.max_cost)
        with ExitStack() as stack:
            # The function's own model is priced already, and a client for it would import litellm.
            is_own = self.search.proposer is None and self.task.caller.kind == "call"
            search = replace(self.search, proposer=NO_PROPOSER) if is_own else self.search
            models = OtherModels.open(stack, self.task, search)
            store = stack.enter_context(session.store_so_far(self.run, self.identity))
            attempt = self.attempt(store)
            budget = self.budget(store, models, attempt)
            proposer = None if search.saves_tokens else client if is_own else models.proposer
            proposal = _cost_at(Forecast(store), proposer, "?" * QUESTION_CHARACTERS) or 0.0
            spent, dollars_spent = store.calls, store.cost or 0.0
            finished = store.decision("result") is not None
        parts = split(self.items, budget.check.held_out)
        notices = [] if finished else start(self.task, parts, self.search).notices
        calls = 0 if finished else max(self.max_calls - spent, 0)
        each = budget.typical_cost + PROPOSER_SHARE * max(proposal - budget.typical_cost, 0)
        left = math.inf if self.run.max_cost is None else max(self.run.max_cost - dollars_spent, 0)
        if is_capped := calls * each > left:
            calls = int(left / each)
            if spent + calls < MIN_CALLS:
                notices.append(
                    f"--max-cost {self.run.max_cost:g} pays for about {spent + calls} calls, and a "
                    f"search and its check need {MIN_CALLS}, or about {dollars(MIN_CALLS * each)}. "
                    "A run with a higher cap will go on from this one's replies."
                )
        checks = budget.check.held_out if calls else 0
        others = checks * ((budget.replaced_cost or 0) + 2 * (budget.teacher_cost or 0))
        paid = client, models.teacher, models.replaced and models.replaced.client, proposer
        is_priced = all(model.price is not None for model in paid if model)
        return Preview(
            model=client.model,
            search_items=len(self.items) - budget.check.held_out,
            holdout_items=budget.check.held_out,
            smallest_confirmable_gain=smallest_confirmable_gain(budget.check.held_out),
            calls=calls,
            cost=min(calls * each + others, left) if is_priced else None,
            calls_so_far=spent,
            first_request=self._request(parts.search[0]),
            notices=[
                *self.task.dataset.notices,
                *notices,
                *(self.warnings(budget) if calls and not is_capped else ()),
            ],
        )

    def _request(self, item: Item) -> Request:
        return self.task.caller.request(self.target.variant(), item)


@contextmanager
def open_job(
    schema: Schema | None,
    data: Source,
    options: RunOptions,
    search: SearchOptions,
    notify: Notify = ignore,
) -> Iterator[Job]:
    target = find_target(schema, data, options)
    options, search = with_efforts(options, search, notify)
    if search.candidates_file is not None:
        from_file = read_candidates(search.candidates_file, target.name)
        search = replace(search, candidates=[*search.candidates, *from_file])
    keep: KeepUnlabelled = "blank" if search.teacher else False
    with open_task(target, data, options, notify, unlabelled=keep) as task:
        yield Job(task, search)
