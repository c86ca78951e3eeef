"""Turns the comparison of a challenger with the original into a result."""

from collections.abc import Sequence
from typing import Any

from schemalint.callers.built_prompt import effort_of
from schemalint.compare.asking import Side
from schemalint.compare.comparison import Comparison, FieldChange, compare, compare_field, marks
from schemalint.compare.result import ItemPair, call_figures, sides_of
from schemalint.edits import Edit
from schemalint.runs.measure import Setup
from schemalint.scoring.diagnosis import diagnose
from schemalint.scoring.metrics import ACCURACY, Metric
from schemalint.targets.applying import final_plan
from schemalint.targets.target import Target


def compare_pairs(
    pairs: Sequence[ItemPair], metric: Metric, alpha: float, guards: Sequence[str]
) -> Comparison:
    """The comparison, with each field's own."""
    before, after = sides_of(pairs)
    for outcome in (*before, *after) if metric.info != ACCURACY.info else ():
        outcome.merit = metric.item_score(outcome)
    old, new = marks(before, metric), marks(after, metric)
    found = compare(old, new, metric, alpha, guards)
    for name in found.baseline_fields | found.best_fields:
        found.by_field[name] = FieldChange(**compare_field(name, old, new, alpha).model_dump())
    return found


def saves(pairs: Sequence[ItemPair], is_another_model: bool) -> bool:
    """Whether the challenger costs less. With no prices, another model is taken to be cheaper."""
    before, after = map(call_figures, sides_of(pairs))
    if before.cost and after.cost is not None:
        return after.cost < before.cost
    return is_another_model or after.tokens < before.tokens


def verdict_fields(
    target: Target,
    old: Setup,
    challenger: Side,
    edits: Sequence[Edit],
    pairs: Sequence[ItemPair],
    comparison: Comparison,
    *,
    margin: float | None,
    new_model: str | None,
) -> dict[str, Any]:
    """The fields of an `OptimizeResult` that follow from the comparison.

    With a `margin` the aim is to save, and the challenger must cost less as well.
    """
    new, (before, after) = challenger.setup, sides_of(pairs)
    improved = comparison.verdict(margin) == "better" and (
        margin is None or not pairs or saves(pairs, bool(new_model))
    )
    efforts = effort_of(old.caller), effort_of(new.caller)
    chosen = new if improved else old
    # Rows on which the two differ are no fair sample of either's costs or mistakes.
    is_fair = comparison.disagreements is None
    has_same_names = all(name == own for name, own in challenger.names.items())
    shows_causes = is_fair and has_same_names
    figures = {"baseline_call": before, "best_call": after} if is_fair else {}
    return {
        "verdict": "improved" if improved else "keep",
        "edits": list(edits) if improved else [],
        "objective": "accuracy" if margin is None else "cost",
        "margin": margin,
        "holdout": comparison,
        "regressions": comparison.regressions,
        **{name: call_figures(outcomes) for name, outcomes in figures.items()},
        "new_mode": chosen.caller.mode if chosen.caller.mode != old.caller.mode else None,
        "new_model": new_model,
        "reasoning_effort": efforts[0],
        "new_reasoning_effort": (efforts[1] or "default") if len(set(efforts)) > 1 else None,
        "json_schema": chosen.variant.json_schema,
        "original_json_schema": old.variant.json_schema,
        "challenger_json_schema": new.variant.json_schema,
        "rewrite": final_plan(target, list(edits)) if improved and edits else None,
        "baseline_diagnosis": diagnose(before, old.variant) if shows_causes else [],
        "best_diagnosis": diagnose(after, new.variant) if shows_causes else [],
        "items": list(pairs),
    }
