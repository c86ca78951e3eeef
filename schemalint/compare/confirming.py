"""`confirm`: gathers evidence that a run did not have, and reaches a verdict from it."""

from collections.abc import Mapping, Sequence

from schemalint.compare import sheet
from schemalint.compare.comparison import (
    Comparison,
    compare_disagreements,
    level,
    marks,
    more_labels,
)
from schemalint.compare.contest import Contest, Settings
from schemalint.compare.labelling import Labelling
from schemalint.compare.record import count_look
from schemalint.compare.result import EditEvidence, ItemPair, OptimizeResult, sides_of
from schemalint.compare.verdict import compare_pairs, saves, verdict_fields
from schemalint.data.item import Item
from schemalint.data.tables import Table, mostly
from schemalint.errors import SchemalintError
from schemalint.runs.dispatcher import BudgetSpent
from schemalint.scoring.metrics import ACCURACY, metric_for
from schemalint.scoring.outcome import MetricInfo, Outcome
from schemalint.stored import digest

USUAL_ROWS = 1000


def confirm(contest: Contest, filled_sheet: Table | None, settings: Settings) -> OptimizeResult:
    """From labelled disagreements if there are any, and else from a second test."""
    labelling = Labelling(contest)
    if filled_sheet is not None:
        result = _from_labels(labelling, sheet.take_sheet(labelling, filled_sheet))
    elif contest.new_items and _are_disagreements(contest):
        for row, item in contest.by_digest(contest.new_items).items():
            labelling.labels.save(row, item.labels)
        contest.sample.drawn = contest.sample.drawn or None  # if `label` drew none, the user did
        contest.save_sample()
        result = _from_labels(labelling, [])
    elif not contest.new_items and labelling.labelled():
        result = _from_labels(labelling, [])
    else:
        result = _second_test(contest, settings)
    result.calls, result.cost = contest.spent()
    return result


def _are_disagreements(contest: Contest) -> bool:
    """A sheet that lost its ids. Taken for a sample of all rows, it would overstate the gain."""
    rows, sample = list(contest.by_digest(contest.new_items)), contest.sample
    agreeing = set(sample.asked) - sample.differing.keys()
    return agreeing.isdisjoint(rows) and mostly(sample.differing.__contains__, rows)


def _from_labels(labelling: Labelling, notices: list[str]) -> OptimizeResult:
    contest, sample, labelled = labelling.contest, labelling.sample, labelling.labelled()
    options, given = contest.task.options, labelling.labels.given
    if sample.differing and not labelled:
        raise SchemalintError(
            "no row that `label` drew has a label in every field on which the schemas differ: "
            "fill in the sheet, or run `schemalint label`. The labels given so far are kept"
        )
    open_rows = set(labelling.drawn) - labelled.keys()
    if skipped := len(open_rows & labelling.labels.skipped):
        notices.append(f"Rows that were skipped, and are taken to be like the others: {skipped}")
    if partial := len(open_rows & given.keys()):
        notices.append(f"Rows that lack a label where the schemas differ, left out: {partial}")
    if options.metric not in (None, "accuracy", "score"):
        notices.append(
            f"This is the gain in field score. To test {options.metric}, label a random sample "
            "of all rows, and give it as DATA."
        )
    pairs = {row: contest.scored(sample.differing[row], item) for row, item in labelled.items()}
    look = _look(contest, pairs)
    before, after = (marks(side, ACCURACY) for side in sides_of(pairs.values()))
    sizes = len(sample.differing), len(sample.asked)
    comparison = compare_disagreements(before, after, *sizes, level(look), options.guard)
    result = _result(contest, list(pairs.values()), comparison, look, MetricInfo())
    result.notices[:0] = notices
    return result


def _second_test(contest: Contest, settings: Settings) -> OptimizeResult:
    """Rows of earlier second tests stay in, so that none can be picked out or left out."""
    task, tested, standing = contest.task, contest.sample.tested, contest.standing
    given = contest.by_digest(contest.new_items or task.dataset.items)
    unused = contest.unrelated(given, contest.used)
    fresh = [row for row in unused if row not in tested]
    if not unused and not tested:
        raise SchemalintError(_nothing_to_test(contest))
    is_settled = tested and standing.verdict == "improved" and standing.edits == contest.edits
    usual = 0 if is_settled and not contest.new_items else USUAL_ROWS
    if items := [unused[row] for row in fresh[: settings.limit or usual]]:
        if not (count := contest.affordable(items, settings)):
            raise BudgetSpent("the cap leaves no room for another row: raise it")
        answered = settings.wait_for(_ask(contest, items[:count], settings))
        tested |= dict(zip(fresh, answered, strict=False))
    for row in tested.keys() & unused.keys():  # with the labels as they are now
        tested[row] = contest.scored(tested[row], unused[row])
    for row, pair in tested.items():
        pair.baseline.group = pair.best.group = contest.known[row].group
    contest.save_sample()
    pairs, look = list(tested.values()), _look(contest, tested)
    labels = [Item(pair.baseline.input, pair.baseline.expected) for pair in pairs]
    metric = metric_for(task.options.metric, labels, task.scorer)
    comparison = compare_pairs(pairs, metric, level(look), task.options.guard)
    result = _result(contest, pairs, comparison, look, metric.info)
    if not contest.new_items:
        result.unused_rows = len(unused.keys() - tested.keys())
    elif seen := len(given) - len(unused):
        result.notices.append(
            f"Rows left out because the run has used them, or rows like them: {seen:,}"
        )
    return result


async def _ask(contest: Contest, items: Sequence[Item], settings: Settings) -> list[ItemPair]:
    async with contest.asking(items, settings) as ask_both:
        try:
            return await ask_both(items, f"testing on {len(items):,} rows")
        except BudgetSpent as error:
            raise BudgetSpent(
                f"{error}, and the test is not finished: raise the cap, or lower --limit"
            ) from None


def _nothing_to_test(contest: Contest) -> str:
    if contest.new_items:
        return (
            "the run has used every one of these rows, or rows like them: "
            "give labelled rows that it has not seen"
        )
    if contest.task.dataset.unlabelled:
        return "there are no new labels yet: run `schemalint label`, or give labelled rows as DATA"
    return "the run has used all of its rows: label more, and give them as DATA"


def _look(contest: Contest, pairs: Mapping[str, ItemPair]) -> int:
    labels = [(row, pairs[row].baseline.expected) for row in sorted(pairs)]
    return count_look(contest.run_dir, digest([contest.key, labels]), contest.looks_by_the_run)


def _result(
    contest: Contest, pairs: list[ItemPair], comparison: Comparison, look: int, metric: MetricInfo
) -> OptimizeResult:
    standing, old = contest.standing, contest.original.setup
    model = contest.challenger.setup.caller.client.model
    new_model = model if model != old.caller.client.model else None
    # A margin is in the units of the run's metric.
    margin = standing.margin if metric.name == standing.metric.name else None
    decided = verdict_fields(
        contest.task.target,
        old,
        contest.challenger,
        contest.edits,
        pairs,
        comparison,
        margin=margin,
        new_model=new_model,
    )
    improved = decided["verdict"] == "improved"
    is_part = standing.verdict == "improved" and contest.edits != standing.edits
    is_open = pairs and comparison.verdict(margin) == "open"
    can_settle = is_open and (margin is None or saves(pairs, bool(new_model)))
    return standing.model_copy(
        update={
            "command": "confirm",
            "metric": metric,
            "labelled_by": "data",
            "looks": look,
            "labels_to_settle": _to_settle(pairs, comparison, look, margin) if can_settle else None,
            "unused_rows": 0,
            "best_call": None if is_part else standing.best_call,
            "holdout_used_before": False,
            "evidence": _evidence(contest) if improved else [],
            "cheaper": None,
            "notices": list(contest.notices) if improved else [],
            **decided,
        }
    )


def _to_settle(
    pairs: Sequence[ItemPair], comparison: Comparison, look: int, margin: float | None
) -> int | None:
    share = comparison.disagreements.differing / comparison.n if comparison.disagreements else 1.0
    changes = [_merit(pair.best) - _merit(pair.baseline) for pair in pairs]
    return more_labels(changes, level(look + 1), (margin or 0.0) / share)


def _merit(outcome: Outcome) -> float:
    return outcome.score if outcome.merit is None else outcome.merit


def _evidence(contest: Contest) -> Sequence[EditEvidence]:
    """A run that kept its schema has none on its challenger's edits."""
    known = {each.edit: each for each in contest.standing.evidence}
    row = contest.standing.challenger_row
    quotes = row is not None and row.quotes_input
    return [
        known.get(edit)
        or EditEvidence(edit=edit, summary=edit.summary(), reason="", quotes_input=quotes)
        for edit in contest.edits
    ]
