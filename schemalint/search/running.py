"""Makes the calls of a round, or of the held-out check."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from platformdirs import user_state_path

from schemalint.compare.asking import Side, ask, together
from schemalint.compare.checking import check_in_looks
from schemalint.compare.comparison import Comparison, level
from schemalint.compare.result import ItemPair, paired_up
from schemalint.data.groups import input_digest
from schemalint.data.item import Item
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import RequestRejected
from schemalint.runs.dispatcher import BudgetSpent, Dispatcher
from schemalint.runs.measure import Setup, rejected, run_item
from schemalint.runs.task import Task
from schemalint.search.history import Candidate, History
from schemalint.search.planner import Round


async def run_round(
    history: History, active: Sequence[Candidate], plan: Round, dispatcher: Dispatcher
) -> None:
    rejections: dict[tuple[int, int], str] = {}
    refusals: list[BudgetSpent] = []
    measure = partial(run_item, dispatcher, keep_calls=plan.keep_calls, keep_cost=plan.keep_cost)

    async def answer(candidate: Candidate, index: int) -> None:
        try:
            item, scorer = history.items[index], history.task.scorer
            candidate.outcomes[index] = await measure(candidate.setup, item, scorer)
        except BudgetSpent as error:
            refusals.append(error)
        except RequestRejected as rejection:
            rejections[candidate.number, index] = str(rejection)

    async def run(candidate: Candidate) -> None:
        items = [i for i in plan.items if i not in candidate.outcomes and i not in history.withheld]
        # A schema that the provider won't take costs two calls, not a whole batch.
        for index in items[: 4 if candidate is history.original else 2]:
            if not candidate.outcomes:
                await answer(candidate, index)
        if candidate.outcomes:
            unasked = (i for i in items if (candidate.number, i) not in rejections)
            await together(answer(candidate, i) for i in unasked if i not in candidate.outcomes)
        candidate.outcomes = dict(sorted(candidate.outcomes.items()))

    await together(map(run, active))
    for (number, index), reason in sorted(rejections.items()):
        candidate, item = history.candidates[number], history.items[index]
        if candidate.outcomes:
            candidate.outcomes[index] = rejected(candidate.setup, item, reason, history.task.scorer)
        else:
            candidate.rejection = reason
    for index in plan.items:
        if all((candidate.number, index) in rejections for candidate in active):
            history.withheld.add(index)  # the fault is the item's, so it is not asked again
    if why := history.original.rejection:
        raise SchemalintError(f"the provider rejects {history.task.target.name}: {why}")
    if not history.original.outcomes:
        is_cost = any(error.is_cost for error in refusals)
        raise BudgetSpent("what the check needs leaves no room for a reply", is_cost=is_cost)


async def run_check(
    baseline: tuple[Setup, Dispatcher],
    best: tuple[Setup, Dispatcher],
    items: Sequence[Item],
    task: Task,
    *,
    margin: float | None,
    look: int,
) -> tuple[list[ItemPair], Comparison]:
    """Both sides on the items, until the answer is plain. `look` counts the run's checks."""

    async def ask_both(batch: Sequence[Item]) -> list[ItemPair]:
        sides = [best] if best[0] is baseline[0] else [baseline, best]
        asked = await together(ask(Side(setup), to, batch, task.scorer) for setup, to in sides)
        return paired_up(asked[0], [outcome.model_copy() for outcome in asked[-1]])

    try:
        guards = task.options.guard
        return await check_in_looks(ask_both, items, task.metric, level(look), guards, margin)
    except BudgetSpent as error:
        raise BudgetSpent(
            f"{error}, and the held-out check is not finished: "
            "raise the cap, and the same command finishes it",
            is_cost=error.is_cost,
        ) from None


def record_check(run: str, items: Sequence[Item]) -> int | None:
    """How many of the items this user's other runs were checked on. Only hashes are kept.

    None if there is nowhere to keep count.
    """
    digests = [(input_digest(item), run) for item in items]
    earlier = "SELECT EXISTS (SELECT 1 FROM checks WHERE item = ? AND run != ?)"
    try:
        path = user_state_path("schemalint", ensure_exists=True) / "held-out-v1.sqlite"
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS checks (item, run, PRIMARY KEY (item, run))"
            )
            used = sum(database.execute(earlier, row).fetchone()[0] for row in digests)
            database.executemany("INSERT OR IGNORE INTO checks VALUES (?, ?)", digests)
    except (OSError, sqlite3.Error):
        return None
    return int(used)
