"""Turns a finished search and its held-out check into a result."""

from collections.abc import Iterator, Sequence

from schemalint.callers.placeholders import placeholders
from schemalint.compare.gain import level
from schemalint.scoring.diagnosis import causes, diagnose
from schemalint.search import leaderboard
from schemalint.search.history import Candidate, History
from schemalint.search.job import Job
from schemalint.search.result import ItemPair, OptimizeResult, call_figures
from schemalint.search.verdict import fallen_fields, is_confirmed, judge, saves
from schemalint.targets.applying import final_plan


def conclude(
    job: Job,
    history: History,
    winner: Candidate,
    pairs: Sequence[ItemPair],
    used_before: int | None,
    look: int = 1,
) -> OptimizeResult:
    """`used_before` counts the held-out items that another search was checked on, if known."""
    task, search = job.task, job.search
    holdout, fallen = judge(pairs, task.metric, level(look)), fallen_fields(pairs, job.run.guard)
    baseline_call, best_call = (
        call_figures([p.baseline for p in pairs]),
        call_figures([p.best for p in pairs]),
    )
    improved = is_confirmed(holdout, fallen, search.accepted_loss)
    notices = [
        f"The rewrite is ruled out: the guarded field {fall.field} fell on the held-out items."
        for fall in fallen
        if fall.guarded
    ]
    if search.objective == "cost" and not saves(baseline_call, best_call, bool(search.replaces)):
        improved = False
        notices.append(
            f"With this schema, {task.caller.client.model} is no cheaper than {search.replaces}."
            if search.replaces
            else "No schema was found that saves tokens and answers as well. To try a cheaper "
            "model, give it as --model, and the present one as --replaces."
        )
    chosen = winner if improved else history.original
    edits = list(chosen.config.edits)
    before, after = history.original.setup.variant, winner.setup.variant
    sides = ([pair.baseline for pair in pairs], before), ([pair.best for pair in pairs], after)
    for outcomes, variant in sides:
        for outcome, cause in zip(outcomes, causes(outcomes, variant), strict=True):
            outcome.cause = cause
    board = leaderboard.rows(history, winner)
    lean = leaderboard.cheaper(history, chosen)
    return OptimizeResult(
        verdict="improved" if improved else "keep",
        schema_name=job.target.name,
        model=search.replaces or task.caller.client.model,
        mode=job.task.caller.mode,
        measured=job.task.caller.kind,
        seed=job.run.seed,
        calls=0,
        cost=None,
        edits=edits,
        metric=task.metric.info,
        objective="cost" if search.objective == "cost" else "accuracy",
        margin=search.accepted_loss,
        holdout=holdout,
        regressions=fallen,
        baseline_call=baseline_call,
        best_call=best_call,
        new_model=task.caller.client.model if search.replaces else None,
        looks=look,
        original_json_schema=before.json_schema,
        challenger_json_schema=after.json_schema,
        holdout_used_before=bool(used_before),
        challenger=None if winner is history.original and not search.replaces else winner.number,
        new_mode=chosen.config.mode,
        json_schema=chosen.setup.variant.json_schema,
        rewrite=final_plan(job.target, edits) if edits else None,
        evidence=list(leaderboard.evidence(history, chosen)),
        leaderboard=board,
        progress=leaderboard.progress(history),
        cheaper=next((s for s in board if lean and s.number == lean.number), None),
        baseline_diagnosis=diagnose(*sides[0]),
        best_diagnosis=diagnose(*sides[1]),
        notices=[*notices, *_notices(job, history, chosen, used_before)],
        items=list(pairs),
    )


def _notices(
    job: Job, history: History, chosen: Candidate, used_before: int | None
) -> Iterator[str]:
    if not any(candidate.accuracy for candidate in history.candidates):
        yield (
            "Every candidate scored 0, so the search could not tell them apart. "
            "Read the replies in the report, and check the prompt and labels or try another model."
        )
    if history.keys_sorted:
        yield "Replies came with their keys sorted, so on this provider names decide the order."
    before, after = job.target.schema.root, chosen.setup.variant.schema.root
    for field in after.fields:
        in_prompt = field.name in placeholders(job.run.prompt or "") and field.name in before.names
        if in_prompt and (name := field.wire_name) != before[field.name].wire_name:
            yield f"In your own prompt, write `{name}` where this one has {{{field.name}}}."
    if rejected := [candidate for candidate in history.candidates if candidate.rejection]:
        yield f"The provider rejected {len(rejected)} of the candidates: {rejected[0].rejection}"
    if used_before is None:
        yield "Could not check whether other searches have used these held-out items."
