"""What the search items say: the leaderboard, each edit's part, and a cheaper schema."""

from collections.abc import Iterator
from statistics import fmean
from typing import Literal

from schemalint.compare.result import EditEvidence, LeaderboardRow, Progress
from schemalint.scoring.statistics import paired
from schemalint.search.history import LEAST_ITEMS, Candidate, History

CHEAPER = 0.85


def rows(history: History, winner: Candidate) -> list[LeaderboardRow]:
    ranked, finalists = history.ranked(), history.finalists
    ranked.sort(key=lambda c: (c is not winner, c.number not in finalists))

    def status(candidate: Candidate) -> Literal["winner", "finalist", "dropped", "rejected"]:
        if candidate is winner:
            return "winner"
        if candidate.rejection:
            return "rejected"
        return "finalist" if candidate.number in finalists else "dropped"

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
            quotes_input=any(history.space.quoting(c.config)),
        )
        for c in (*ranked, *(c for c in history.candidates if c.rejection))
    ]


def progress(history: History) -> list[Progress]:
    """Each round's leader, with its accuracy on the items that it had answered by then."""
    points = {}
    seen: dict[int, set[int]] = {}
    for past in history.rounds:
        calls, scores = past.calls_before, history.candidates[past.leader].scores
        if known := [scores[index] for index in seen.get(past.leader, ()) if index in scores]:
            points[calls] = Progress(calls=calls, leader=past.leader, accuracy=fmean(known))
        for number in past.active:
            seen.setdefault(number, set()).update(past.items)
    return list(points.values())


def evidence(history: History, winner: Candidate) -> Iterator[EditEvidence]:
    """Edits that one parameter makes together share its figure."""
    config, space = winner.config, history.space
    facts = config.edits, config.parameter_of, space.option_of(config), space.quoting(config)
    for edit, name, option, quotes in zip(*facts, strict=True):
        summary = f"describe {edit.path} with {option.title}" if option.title else edit.summary()
        found = EditEvidence(edit=edit, summary=summary, reason=option.reason, quotes_input=quotes)
        without = history.find(space.configure(config.without(name)))
        if without and len(shared := without.shared_with(winner)) >= LEAST_ITEMS:
            test = paired(*([c.outcomes[i].score for i in shared] for c in (without, winner)))
            found.n, found.effect = len(shared), test.gain
            found.low, found.high = test.low, test.high
        yield found


def cheaper(history: History, chosen: Candidate) -> Candidate | None:
    """The leanest schema that did at least as well as the chosen one, on the items they share."""

    def is_leaner(rival: Candidate) -> bool:
        shared = rival.shared_with(chosen)
        return rival.tokens(shared) < CHEAPER * chosen.tokens(shared)

    equals = (rival for rival in history.measured if rival.keeps_up_with(chosen))
    return min(filter(is_leaner, equals), key=Candidate.tokens, default=None)
