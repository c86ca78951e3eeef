"""Turns a finished search and its held-out check into a result, with its leaderboard."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal

from schemalint.callers.caller import Caller
from schemalint.compare.asking import Side
from schemalint.compare.comparison import Comparison
from schemalint.compare.result import (
    EditEvidence,
    ItemPair,
    LeaderboardRow,
    OptimizeResult,
    Progress,
)
from schemalint.compare.verdict import saves, verdict_fields
from schemalint.data import templates
from schemalint.runs.measure import Setup
from schemalint.search.history import LEAST_ITEMS, Candidate, History
from schemalint.search.job import Job
from schemalint.search.planner import Planner, Round, Stage
from schemalint.search.posterior import Posterior
from schemalint.search.suggestions import what_is_quoted

MOST_LEFT_OUT = 3
CHEAPER = 0.85
_SPREADS = "Once another field has this name for null, the model writes it here too."
_Z = 1.96  # for an interval of 95%


def conclude(
    job: Job,
    history: History,
    planner: Planner,
    winner: Candidate,
    pairs: Sequence[ItemPair],
    comparison: Comparison,
    used_before: int | None,
    look: int = 1,
    replaced: Caller | None = None,
) -> OptimizeResult:
    """`used_before` counts the held-out items that another search was checked on, if known."""
    task, search = job.task, job.search
    model, has_challenger = task.caller.client.model, winner is not history.original
    new_model = model if replaced and replaced.client.model != model else None
    if all((p.baseline.request, p.baseline.reply) == (p.best.request, p.best.reply) for p in pairs):
        comparison.low = comparison.high = 0  # The two sides are one.
        for each in comparison.by_field.values():
            each.low = each.high = 0
    result = OptimizeResult(
        schema_name=job.target.name,
        model=search.replaces or model,
        mode=task.caller.mode,
        measured=task.caller.kind,
        seed=job.run.seed,
        calls=0,
        cost=None,
        metric=task.metric.info,
        looks=look,
        holdout_used_before=bool(used_before),
        challenger=winner.number if has_challenger or replaced else None,
        leaderboard=_leaderboard(history, planner, winner),
        progress=_progress(history, planner.rounds),
        **verdict_fields(
            job.target,
            Setup(history.original.setup.variant, replaced or task.caller),
            Side(winner.setup),
            winner.config.edits,
            pairs,
            comparison,
            margin=search.accepted_loss,
            new_model=new_model,
        ),
    )
    chosen = winner if result.verdict == "improved" else history.original
    lean = _cheaper(history, chosen)
    result.cheaper = next((s for s in result.leaderboard if lean and s.number == lean.number), None)
    result.evidence = list(_evidence(history, planner.posterior, chosen))
    result.notices = [
        f"The rewrite is ruled out: the guarded field {fall.field} fell on the held-out items."
        for fall in comparison.regressions
        if fall.guarded
    ]
    if search.objective == "cost" and not saves(pairs, bool(new_model)):
        result.notices.append(_no_saving(job, result))
    result.notices += filter(None, [what_is_quoted(result.evidence)])
    result.notices += _notices(job, history, chosen, used_before)
    return result


def _no_saving(job: Job, result: OptimizeResult) -> str:
    if result.new_model:
        return f"With this schema, {result.new_model} is no cheaper than {result.model}."
    if not job.search.saves_tokens:
        return f"With this schema, effort {job.run.reasoning_effort} is no cheaper."
    other = "To try a cheaper model, give it as --model, and the present one as --replaces."
    if result.baseline_call and result.baseline_call.reasoning_tokens:
        other += " To try a lower effort, give the present one as --replaces-effort."
    return f"No schema was found that saves tokens and answers as well. {other}"


def _notices(
    job: Job, history: History, chosen: Candidate, used_before: int | None
) -> Iterator[str]:
    if not any(candidate.accuracy for candidate in history.candidates):
        yield (
            "Every candidate scored 0, so the search could not tell them apart. "
            "Read the replies in the report, and check the prompt and labels or try another model."
        )
    for refusal in list(job.target.written.left_out.values())[:MOST_LEFT_OUT]:
        yield f"Not tried, since your program would break: {refusal}."
    if history.space.keys_sorted:
        yield "Replies came with their keys sorted, so on this provider names decide the order."
    before, after = job.target.schema.root, chosen.setup.variant.schema.root
    for field in after.fields:
        in_prompt = (
            field.name in templates.names(job.run.prompt or "") and field.name in before.names
        )
        if in_prompt and (name := field.wire_name) != before[field.name].wire_name:
            yield f"In your own prompt, write `{name}` where this one has {{{field.name}}}."
    if rejected := [candidate for candidate in history.candidates if candidate.rejection]:
        yield f"The provider rejected {len(rejected)} of the candidates: {rejected[0].rejection}"
    if used_before is None:
        yield "Could not check whether other searches have used these held-out items."


def _leaderboard(history: History, planner: Planner, winner: Candidate) -> list[LeaderboardRow]:
    joined = (t.choices for plan in planner.rounds if plan.stage is Stage.JOIN for t in plan.new)
    finalists = set(map(history.find, joined))
    ranked = sorted(
        dict.fromkeys([winner, *history.measured]),
        key=lambda c: (
            c is not winner,
            c not in finalists,
            -planner.posterior.utility(c.config.choices),
        ),
    )

    def status(candidate: Candidate) -> Literal["winner", "finalist", "dropped", "rejected"]:
        if candidate is winner:
            return "winner"
        if candidate.rejection:
            return "rejected"
        return "finalist" if candidate in finalists else "dropped"

    return [
        LeaderboardRow(
            number=c.number,
            summary=c.summary,
            edits=list(c.config.edits),
            mode=c.setup.caller.mode,
            origin=c.origin,
            status=status(c),
            n=len(c.outcomes),
            accuracy=c.accuracy,
            tokens=c.tokens(),
            output_tokens=fmean([o.reply.output_tokens for o in c.outcomes.values()] or [0]),
            seconds=fmean([o.reply.seconds for o in c.outcomes.values()] or [0]),
            note=c.rejection,
            quotes_input=any(option.quotes for option in history.space.option_of(c.config)),
        )
        for c in (*ranked, *(c for c in history.candidates if c.rejection))
    ]


def _progress(history: History, rounds: Sequence[Round]) -> list[Progress]:
    """Each round's leader, with its accuracy on the items that had been asked by then."""
    points, asked = {}, set[int]()
    for plan in rounds:
        calls, outcomes = plan.calls_before, history.candidates[plan.leader].outcomes
        if known := [outcomes[index].score for index in asked if index in outcomes]:
            points[calls] = Progress(calls=calls, leader=plan.leader, accuracy=fmean(known))
        asked.update(plan.items)
    return list(points.values())


def _evidence(history: History, posterior: Posterior, winner: Candidate) -> Iterator[EditEvidence]:
    """Edits that one parameter makes together share its figure."""
    config = winner.config
    facts = config.edits, config.parameter_of, history.space.option_of(config)
    for edit, name, option in zip(*facts, strict=True):
        summary = f"describe {edit.path} with {option.title}" if option.title else edit.summary()
        reason = _SPREADS if edit in history.space.spread else option.reason
        found = EditEvidence(edit=edit, summary=summary, reason=reason, quotes_input=option.quotes)
        [place] = posterior.places({name: config.choices[name]})
        if (replies := int(posterior.replies[place])) >= LEAST_ITEMS:
            lead = posterior.lead(config.choices, config.without(name))
            found.n, found.effect = replies, lead.mean
            found.low, found.high = lead.mean - _Z * lead.error, lead.mean + _Z * lead.error
        yield found


def _cheaper(history: History, chosen: Candidate) -> Candidate | None:
    """The leanest schema that did at least as well as the chosen one, on the items they share.

    The original is none, since the check has shown on more items that the chosen one is better.
    """

    def is_leaner(rival: Candidate) -> bool:
        shared = rival.shared_with(chosen)
        lead = sum(rival.outcomes[index].score - chosen.outcomes[index].score for index in shared)
        keeps_up = len(shared) >= LEAST_ITEMS and lead >= 0
        return keeps_up and rival.tokens(shared) < CHEAPER * chosen.tokens(shared)

    rivals = (each for each in history.measured if each is not history.original)
    return min(filter(is_leaner, rivals), key=Candidate.tokens, default=None)
