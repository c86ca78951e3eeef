"""Turns newly scored pairs of answers into a result, at the level of the look that they make."""

from collections.abc import Mapping, Sequence

from schemalint.compare import gain
from schemalint.confirmation.comparison import Comparison
from schemalint.confirmation.record import count_look
from schemalint.data.item import Item
from schemalint.runs.identity import digest
from schemalint.scoring.diagnosis import causes, diagnose
from schemalint.scoring.metric_specs import metric_for
from schemalint.scoring.outcome import MetricInfo, Outcome
from schemalint.scoring.regressions import broken_guards
from schemalint.search.result import (
    Disagreements,
    EditEvidence,
    Holdout,
    ItemPair,
    OptimizeResult,
    Regression,
    call_figures,
)
from schemalint.search.verdict import fallen_fields, is_confirmed, judge, saves
from schemalint.targets.applying import final_plan


def from_sample(comparison: Comparison, pairs: Mapping[str, ItemPair]) -> OptimizeResult:
    """From a labelled sample of the rows on which the two schemas differ."""
    options, look = comparison.task.options, _look(comparison, pairs)
    differing, asked = len(comparison.sample.differing), len(comparison.sample.asked)
    before, after = _sides(pairs)
    scores = [[outcome.score for outcome in side] for side in (before, after)]
    test = gain.from_disagreements(scores[0], scores[1], differing, asked, gain.level(look))
    holdout = Holdout(
        n=asked,
        baseline=None,
        best=None,
        confidence=1 - gain.level(look),
        disagreements=Disagreements(differing=differing, labelled=len(pairs)),
        **vars(test),
    )
    # On disagreements alone a fall looks larger than it is, so only its p-value trips a guard.
    guarded = {fall.field for fall in broken_guards(options.guard, before, after, final=False)}
    fallen = [
        Regression(
            field=fall.field,
            baseline=None,
            best=None,
            change=(fall.change or 0.0) * differing / asked,
            p_value=fall.p_value,
            guarded=fall.field in guarded,
        )
        for fall in fallen_fields(list(pairs.values()))
    ]
    result = _result(comparison, pairs, holdout, fallen, look, MetricInfo())
    if options.metric not in (None, "accuracy"):
        result.notices.append(
            f"This is the gain in field score. To test {options.metric}, label a random sample "
            "of all rows, and give it as DATA."
        )
    return result


def from_rows(comparison: Comparison, pairs: Mapping[str, ItemPair]) -> OptimizeResult:
    """From labelled rows, whether or not the two schemas differ on them."""
    task, look, listed = comparison.task, _look(comparison, pairs), list(pairs.values())
    before, after = _sides(pairs)
    items = [Item(outcome.input, outcome.expected) for outcome in before]
    metric = metric_for(task.options.metric, items, task.scorer)
    holdout = judge(listed, metric, gain.level(look))
    fallen = fallen_fields(listed, task.options.guard)
    result = _result(comparison, pairs, holdout, fallen, look, metric.info)
    result.baseline_call, result.best_call = call_figures(before), call_figures(after)
    if all(name == own for name, own in comparison.challenger.names.items()):
        old, new = comparison.original.setup.variant, comparison.challenger.setup.variant
        found = [*causes(before, old), *causes(after, new)]
        for outcome, cause in zip(before + after, found, strict=True):
            outcome.cause = cause
        result.baseline_diagnosis = diagnose(before, old)
        result.best_diagnosis = diagnose(after, new)
    return result


def _sides(pairs: Mapping[str, ItemPair]) -> tuple[list[Outcome], list[Outcome]]:
    return [pair.baseline for pair in pairs.values()], [pair.best for pair in pairs.values()]


def _look(comparison: Comparison, pairs: Mapping[str, ItemPair]) -> int:
    labels = [(row, pairs[row].baseline.expected) for row in sorted(pairs)]
    evidence = digest([comparison.key, labels])
    return count_look(comparison.folder, evidence, comparison.looks_by_the_run)


def _result(
    comparison: Comparison,
    pairs: Mapping[str, ItemPair],
    holdout: Holdout,
    fallen: list[Regression],
    look: int,
    metric: MetricInfo,
) -> OptimizeResult:
    standing = comparison.standing
    old, new = comparison.original.setup, comparison.challenger.setup
    other_model = new.caller.client.model != old.caller.client.model
    # A margin is in the units of the run's metric.
    margin = standing.margin if metric.name == standing.metric.name else None
    is_of_use = not any(fall.guarded for fall in fallen)
    if margin is not None and pairs:
        before, after = map(call_figures, _sides(pairs))
        is_of_use = is_of_use and saves(before, after, other_model)
    improved = is_of_use and is_confirmed(holdout, fallen, margin)
    is_open = is_of_use and not improved and holdout.high > -(margin or 0.0)
    edits = comparison.edits if improved else []
    chosen = new if improved else old
    is_part = standing.verdict == "improved" and comparison.edits != standing.edits
    return standing.model_copy(
        update={
            "command": "confirm",
            "verdict": "improved" if improved else "keep",
            "edits": edits,
            "metric": metric,
            "objective": "accuracy" if margin is None else standing.objective,
            "margin": margin,
            "holdout": holdout,
            "regressions": fallen,
            "labelled_by": "data",
            "looks": look,
            "labels_to_settle": _to_settle(pairs, holdout, look, margin) if is_open else None,
            "unused_rows": 0,
            "best_call": None if is_part else standing.best_call,
            "holdout_used_before": False,
            "new_mode": chosen.caller.mode if chosen.caller.mode != old.caller.mode else None,
            "new_model": new.caller.client.model if other_model else None,
            "json_schema": chosen.variant.json_schema,
            "original_json_schema": old.variant.json_schema,
            "challenger_json_schema": new.variant.json_schema,
            "rewrite": final_plan(comparison.task.target, edits) if edits else None,
            "evidence": _evidence(comparison) if improved else [],
            "cheaper": None,
            "baseline_diagnosis": [],
            "best_diagnosis": [],
            "notices": list(comparison.notices) if improved else [],
            "items": list(pairs.values()),
        }
    )


def _to_settle(
    pairs: Mapping[str, ItemPair], holdout: Holdout, look: int, margin: float | None
) -> int | None:
    if not pairs:
        return None
    share = holdout.disagreements.differing / holdout.n if holdout.disagreements else 1.0
    changes = [_merit(pair.best) - _merit(pair.baseline) for pair in pairs.values()]
    return gain.more_labels(changes, gain.level(look + 1), (margin or 0.0) / share)


def _merit(outcome: Outcome) -> float:
    return outcome.score if outcome.merit is None else outcome.merit


def _evidence(comparison: Comparison) -> Sequence[EditEvidence]:
    """A run that kept its schema has none on its challenger's edits."""
    known = {each.edit: each for each in comparison.standing.evidence}
    row = comparison.standing.challenger_row
    quotes = row is not None and row.quotes_input
    return [
        known.get(edit)
        or EditEvidence(edit=edit, summary=edit.summary(), reason="", quotes_input=quotes)
        for edit in comparison.edits
    ]
