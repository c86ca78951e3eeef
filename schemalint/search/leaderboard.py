"""What the search items say: the leaderboard, each edit's part, and a cheaper schema."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal

from schemalint.compare.result import EditEvidence, LeaderboardRow, Progress
from schemalint.search.history import LEAST_ITEMS, Candidate, History
from schemalint.search.planner import Planner, Round, Stage
from schemalint.search.posterior import Posterior

CHEAPER = 0.85
_Z = 1.96  # for an interval of 95%


def rows(history: History, planner: Planner, winner: Candidate) -> list[LeaderboardRow]:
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


def progress(history: History, rounds: Sequence[Round]) -> list[Progress]:
    """Each round's leader, with its accuracy on the items that had been asked by then."""
    points, asked = {}, set[int]()
    for plan in rounds:
        calls, outcomes = plan.calls_before, history.candidates[plan.leader].outcomes
        if known := [outcomes[index].score for index in asked if index in outcomes]:
            points[calls] = Progress(calls=calls, leader=plan.leader, accuracy=fmean(known))
        asked.update(plan.items)
    return list(points.values())


def evidence(history: History, posterior: Posterior, winner: Candidate) -> Iterator[EditEvidence]:
    """Edits that one parameter makes together share its figure."""
    config = winner.config
    facts = config.edits, config.parameter_of, history.space.option_of(config)
    for edit, name, option in zip(*facts, strict=True):
        summary = f"describe {edit.path} with {option.title}" if option.title else edit.summary()
        found = EditEvidence(
            edit=edit, summary=summary, reason=option.reason, quotes_input=option.quotes
        )
        [place] = posterior.places({name: config.choices[name]})
        if (replies := int(posterior.replies[place])) >= LEAST_ITEMS:
            lead = posterior.lead(config.choices, config.without(name))
            found.n, found.effect = replies, lead.mean
            found.low, found.high = lead.mean - _Z * lead.error, lead.mean + _Z * lead.error
        yield found


def cheaper(history: History, chosen: Candidate) -> Candidate | None:
    """The leanest schema that did at least as well as the chosen one, on the items they share."""

    def is_leaner(rival: Candidate) -> bool:
        shared = rival.shared_with(chosen)
        lead = sum(rival.outcomes[index].score - chosen.outcomes[index].score for index in shared)
        keeps_up = len(shared) >= LEAST_ITEMS and lead >= 0
        return keeps_up and rival.tokens(shared) < CHEAPER * chosen.tokens(shared)

    return min(filter(is_leaner, history.measured), key=Candidate.tokens, default=None)
