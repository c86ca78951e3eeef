"""`label` and `confirm` on a run directory: they gather evidence that the run did not have."""

import csv
import io
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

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
from schemalint.data.formats import Source, read_table
from schemalint.data.item import Item
from schemalint.data.tables import Table, mostly
from schemalint.errors import SchemalintError
from schemalint.reopening import reopen
from schemalint.report.run_dir import write_run
from schemalint.report.text import inert
from schemalint.rewrite.plan import REVIEW
from schemalint.runs.dispatcher import BudgetSpent
from schemalint.scoring.metrics import ACCURACY, metric_for
from schemalint.scoring.outcome import MetricInfo
from schemalint.stored import digest

_CELL_LENGTH = 32_000  # Excel spills what is over 32,767 into the next row

USUAL_ROWS = 1000


def export_rows(run_dir: Path, path: Path | None, settings: Settings) -> list[dict[str, Any]]:
    """`label` for a program. The rows are also written to `path`."""
    path = path and destination(path)
    with reopen(run_dir, settings) as contest:
        labelling = Labelling(contest)
        rows = sheet.blank_rows(labelling, labelling.to_label(settings))
    if path and rows:
        write_sheet(path, rows)
    return rows


def destination(path: Path) -> Path:
    """Checked before any call is paid for."""
    if path.suffix.lower() != ".csv":
        raise SchemalintError(f"--export writes CSV: name the file {path.stem}.csv")
    if not path.parent.is_dir():
        raise SchemalintError(f"--export: there is no folder {path.parent}: make it first")
    return path.absolute()


def write_sheet(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Never over another file, which may hold someone's work."""
    buffer = io.StringIO()
    # Quoting keeps a cell whole in a spreadsheet that also splits at semicolons.
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    for cells in (list(rows[0]), *(list(row.values()) for row in rows)):
        writer.writerow([str(inert(cell))[:_CELL_LENGTH] for cell in cells])
    content = buffer.getvalue().encode("utf-8-sig")
    try:
        if path.is_file() and path.read_bytes() not in (b"", content):
            raise SchemalintError(f"{path} exists, and may hold labels: give --export a new name")
        path.write_bytes(content)
    except OSError as error:
        raise SchemalintError(f"cannot write {path}: {error.strerror}") from None


def confirm_run(
    run_dir: Path, data: Source | None, settings: Settings
) -> tuple[OptimizeResult, Path]:
    """The result, and the directory that it was written to."""
    if isinstance(data, str | PathLike):
        data = Path(data).absolute()
    elif data is not None:
        data = list(data)
    table = None if data is None else read_table(data, [sheet.ID])
    filled = table if table is not None and sheet.is_sheet(table) else None
    with reopen(run_dir, settings, data if filled is None else None) as contest:
        result = _verdict(contest, filled, settings)
        result.calls, result.cost = contest.spent()
        is_the_runs = _record(contest, result)
    return result, run_dir if is_the_runs else run_dir / contest.folder.name


def _record(contest: Contest, result: OptimizeResult) -> bool:
    """Write the result, and say whether it is now the run's own verdict."""
    standing, is_part = contest.standing, contest.is_part
    was_confirmed = (standing.command, standing.labelled_by) == ("optimize", "data")
    # A weaker test of other edits, or on other rows, takes nothing from what was confirmed.
    stands = (result.verdict, standing.verdict) == ("keep", "improved") and (
        is_part or (was_confirmed and result.holdout.high >= 0)
    )
    if stands:
        whole = " on the whole rewrite" if is_part else ""
        result.notices.append(f"The run's earlier verdict{whole} stands, and so does its patch.")
    if stands or contest.is_eval:
        write_run(contest.folder, result)
        return False
    # The run's own held-out rows are no longer among the items, and must stay used.
    write_run(contest.run_dir, result.model_copy(update={"used_inputs": sorted(contest.used)}))
    if is_part:
        (contest.run_dir / REVIEW).unlink(missing_ok=True)
    return True


def _verdict(contest: Contest, filled_sheet: Table | None, settings: Settings) -> OptimizeResult:
    """From labelled disagreements if there are any, and else from a second test."""
    labelling = Labelling(contest)
    if filled_sheet is not None:
        return _from_labels(labelling, sheet.take_sheet(labelling, filled_sheet))
    if contest.new_items and _are_disagreements(contest):
        for row, item in contest.by_digest(contest.new_items).items():
            labelling.labels.save(row, item.labels)
        contest.sample.drawn = contest.sample.drawn or None  # if `label` drew none, the user did
        contest.save_sample()
    elif contest.new_items or not labelling.labelled():
        return _second_test(contest, settings)
    return _from_labels(labelling, [])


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
            "best_call": None if contest.is_part else standing.best_call,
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
    return more_labels([pair.gain for pair in pairs], level(look + 1), (margin or 0.0) / share)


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
