"""The sentences and labels that the terminal, Markdown and HTML reports share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from schemalint.compare.result import Cell, Spread
from schemalint.report import figures
from schemalint.search.result import EditEvidence, Holdout, LeaderboardRow, OptimizeResult

AXES = {
    "valid_json": "Valid JSON",
    "schema_valid": "Fits schema",
    "field_accuracy": "Field score",
    "accuracy": "Wholly right",
}
CALLERS = {
    "prompt": "with a prompt that schemalint built",
    "call": "through your own function",
    "replay": "by replaying your logged requests",
}
SEARCH_CAVEAT = "on search items, which flatter the winner"
USED_BEFORE = "An earlier search used these held-out items, so this check is weaker evidence."


def headline(result: OptimizeResult) -> str:
    if result.verdict == "keep":
        return "Keep your schema"
    if result.objective == "cost":
        return "Cheaper"
    return "Closer to the teacher" if result.labelled_by == "teacher" else "Improved"


def scale(result: OptimizeResult) -> figures.Scale:
    """The result's metric. Against a teacher's labels, it is a measure of agreement."""
    own = figures.Scale(result.metric.title, result.metric.is_rate, result.metric.lower_is_better)
    if result.labelled_by == "data":
        return replace(own, title="field score") if result.metric.name == "accuracy" else own
    kind = "" if result.metric.name == "accuracy" else f" ({own.title})"
    return replace(own, title=f"agreement with the teacher{kind}")


def measured_gain(result: OptimizeResult) -> str:
    """Such as "Accuracy +5.0 points (95% interval +1.0 to +9.0, p = 0.012)"."""
    return f"{metric_change(result)} ({metric_interval(result)})"


def metric_change(result: OptimizeResult) -> str:
    units = scale(result)
    return f"{units.heading} {units.change(result.holdout.gain)}{units.unit}"


def metric_interval(result: OptimizeResult) -> str:
    holdout, units = result.holdout, scale(result)
    level = f"{holdout.confidence * 100:.4g}%"
    text = f"{level} interval {units.change_range(holdout.low, holdout.high)}"
    if result.objective != "cost":
        text += f", {figures.p_value(holdout.p_value)}"
    return text + ("; lower is better" if units.lower_is_better else "")


def was_challenged(result: OptimizeResult) -> bool:
    """Whether a candidate was compared with the original on the held-out items."""
    return (
        result.verdict == "improved" or result.command == "confirm" or result.challenger is not None
    )


def is_open(result: OptimizeResult) -> bool:
    """Whether the challenger looks good enough, though the items were too few to be sure."""
    holdout, least = result.holdout, -(result.margin or 0)
    return was_challenged(result) and holdout.low <= least < holdout.gain


def challenger_name(result: OptimizeResult) -> str:
    return "Rewrite" if result.verdict == "improved" else "Challenger"


def conclusion(result: OptimizeResult) -> str:
    partial = result.metric.name == "accuracy" and any(
        0 < each.score < 1 for pair in result.items for each in (pair.baseline, pair.best)
    )
    return _finding(result) + (" A partly right item earns partial credit." if partial else "")


def _finding(result: OptimizeResult) -> str:
    holdout = result.holdout
    items = figures.count(holdout.n, "held-out item")
    if not was_challenged(result):
        aim = "was cheaper than" if result.objective == "cost" else "beat"
        source = f" Its figures are from {items}." if holdout.n else ""
        return f"No candidate {aim} the original during the search.{source}"
    changes = f"{holdout.fixed:,} fixed, {holdout.broken:,} broken"
    if (sample := holdout.disagreements) is None:
        return f"{_outcome(result)} on {items}: {changes}."
    return (
        f"{_outcome(result)} on {items}. The two schemas differ on {sample.differing:,}, "
        f"of which {sample.labelled:,} were labelled: {changes}."
    )


def _outcome(result: OptimizeResult) -> str:
    improved = result.verdict == "improved"
    if any(each.guarded for each in result.regressions) and not improved:
        return "A guarded field rules out the best candidate"
    if result.objective == "cost":
        units, margin = scale(result), result.margin or 0
        loss = f"A loss of more than {units.change(margin).lstrip('+-')}{units.unit}"
        if improved:
            return f"{loss} was ruled out"
        safe = result.holdout.low > -margin
        return "The best candidate saved too little" if safe else f"{loss} was not ruled out"
    if improved:
        return "Measured" if result.labelled_by == "teacher" else "Confirmed"
    return "The best candidate did worse" if result.holdout.high < 0 else "No gain was confirmed"


def field_rates(holdout: Holdout) -> list[tuple[str, float, float]]:
    """Each labelled field, with its rate under the original and under the candidate."""
    after = holdout.best_fields
    return [(name, rate, after.get(name, 0)) for name, rate in holdout.baseline_fields.items()]


def effect(evidence: EditEvidence) -> str | None:
    """What an edit was worth, if the winner was also measured without it."""
    if evidence.effect is None:
        return None
    worth = f"{figures.points(evidence.effect)} points"
    if evidence.low is not None and evidence.high is not None:
        worth += f" ({figures.points_range(evidence.low, evidence.high)})"
    return f"{worth} on {figures.count(evidence.n, 'search item')}"


def cheaper(row: LeaderboardRow) -> str:
    items = figures.count(row.n, "search item")
    return (
        f"#{row.number} scored {figures.percent(row.accuracy)} on {items} with "
        f"{row.tokens:,.0f} tokens a call, unconfirmed: {row.summary}"
    )


def mode_change(result: OptimizeResult) -> str | None:
    """The change of mode or model that the user must make at the call, if any."""
    changes = []
    if result.new_mode:
        changes.append(f"the mode at your call from {result.mode} to {result.new_mode}")
    if result.new_model:
        changes.append(f"the model at your call to {result.new_model}")
    if not changes or result.verdict != "improved":
        return None
    return (
        f"Change {', and '.join(changes)}. "
        "The result was measured with that change, and no edit to the schema makes it."
    )


def original(result: OptimizeResult) -> LeaderboardRow | None:
    unedited = (s for s in result.leaderboard if not s.edits and s.mode == result.mode)
    return min(unedited, key=lambda row: row.number, default=None)


def leaders(
    result: OptimizeResult, count: int
) -> tuple[list[LeaderboardRow], list[LeaderboardRow]]:
    """The first few candidates with the original, wherever it came, and then the rest."""
    base = original(result)
    first = [row for place, row in enumerate(result.leaderboard) if place < count or row is base]
    return first, [row for row in result.leaderboard[count:] if row is not base]


def status(row: LeaderboardRow, result: OptimizeResult) -> str:
    """What became of a candidate. The search's winner is only a challenger until confirmed."""
    kept = result.verdict == "keep"
    if row is original(result):
        return "kept" if kept else "replaced"
    return "challenger" if kept and row.status == "winner" else row.status


def _shots(cell: Cell | Spread) -> str:
    return figures.count(cell.shots, "shot") + (" with reasoning" if cell.shot_reasoning else "")


_SETTINGS: dict[str, Callable[[Cell], str]] = {
    "schema": lambda cell: cell.schema_name,
    "model": lambda cell: cell.model,
    "mode": lambda cell: cell.mode,
    "prompt": lambda cell: f"prompt {cell.prompt_number}",
    "shots": _shots,
}


def _varying(cells: Sequence[Cell]) -> list[str]:
    """The settings that tell the cells apart; the schema, when none does."""
    varying = [name for name, read in _SETTINGS.items() if len(set(map(read, cells))) > 1]
    return varying or ["schema"]


def labelled_cells(cells: Sequence[Cell]) -> list[tuple[int, str, Cell]]:
    """Each cell after its number, from 1, and its label."""
    varying = _varying(cells)
    return [
        (number, ", ".join(_SETTINGS[name](cell) for name in varying), cell)
        for number, cell in enumerate(cells, 1)
    ]


def has_own_score(cell: Cell) -> bool:
    """Whether partial credit, or the user's scorer, says something that the axes do not."""
    rates = [rate for rate in (cell.accuracy, cell.field_accuracy) if rate is not None]
    return cell.score is not None and not any(math.isclose(cell.score, rate) for rate in rates)


def shared_settings(cells: Sequence[Cell]) -> str:
    """What all the cells have in common, and their labels therefore leave out."""
    if not cells:
        return ""
    shown = ["schema", "model", "mode", *(["shots"] if cells[0].shots else [])]
    varying = _varying(cells)
    return ", ".join(_SETTINGS[name](cells[0]) for name in shown if name not in varying)


def spread_label(spread: Spread, cells: Sequence[Cell]) -> str:
    settings = {"schema": spread.schema_name, "model": spread.model, "shots": _shots(spread)}
    varying = _varying(cells)
    return ", ".join([spread.mode, *(text for name, text in settings.items() if name in varying)])
