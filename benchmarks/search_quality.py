"""How much of a known gain the search recovers, and how honest it is, on simulated models.

python -m benchmarks.search_quality recovery
python -m benchmarks.search_quality honesty
python -m benchmarks.search_quality power
"""

import argparse
import os
import random
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from schemalint.compare.result import OptimizeResult
from schemalint.data.item import Item
from schemalint.data.split import split
from schemalint.edits import Edit, EditRefused
from schemalint.llm.records import Mode
from schemalint.runs.options import RunOptions
from schemalint.runs.task import open_task
from schemalint.scoring.statistics import paired
from schemalint.search.initial import start
from schemalint.search.job import Job
from schemalint.search.options import SearchOptions
from schemalint.targets.target import Target
from schemalint.targets.variant import Variant
from tests.direct import DirectClient, quick_subject_of, search
from tests.worlds import WORLDS, World, answer_name, is_proposal, jargon, thought

WITH_GAIN = [name for name in WORLDS if name != "all-equal"]
FIELD_SIZES = (24, 12, 6, 3)  # the random candidates that are left at each stage


def _by_reasoning(seed: int) -> World:
    world = WORLDS["no-reasoning"](seed)
    return replace(world, chance=lambda found: 0.85 if thought(found) else 0.6, items=600)


def _by_name(seed: int) -> World:
    good = random.Random(seed).sample(["result", "final_answer", "solution", "value", "total"], 2)
    world = _by_reasoning(seed)
    return replace(world, chance=lambda found: 0.85 if answer_name(found) in good else 0.6)


FROM_60_TO_85: dict[str, Callable[[int], World]] = {
    "reasoning": _by_reasoning,
    "meanings": partial(jargon, levels=(0.6, 0.6, 0.85), items=600),
    "name": _by_name,
}


def random_search(
    world: World, target: Target, calls: int, found: OptimizeResult
) -> Sequence[Edit]:
    """Successive halving of random candidates, from the space that the search ended with."""
    client, dice = DirectClient(world.answer), random.Random(world.seed)
    with open_task(target, world.rows(), RunOptions(seed=world.seed), client=client) as task:
        job = Job(task, SearchOptions())
    parts = split(job.items, calls // 6)
    first = start(job.task, parts, job.search)
    derived = (row for row in found.leaderboard if row.origin in ("data", "proposer"))
    picks = [trial.choices for trial in first.queue]
    picks += [first.space.adopt(row.edits, "") for row in derived]
    options: dict[str, list[int | None]] = {}
    for name, index in first.space.changes():
        options.setdefault(name, [None]).append(index)

    def scores(variant: Variant, items: Sequence[Item]) -> list[float]:
        build = partial(client.build, variant.json_schema, "Reply", Mode.JSON_SCHEMA, None)
        values = (variant.validate(world.answer(build(item.input))) for item in items)
        return [
            float(v[world.label] == i.labels[world.label])
            for v, i in zip(values, items, strict=True)
        ]

    totals: dict[Variant, float] = {}
    while len(totals) < FIELD_SIZES[0]:
        drawn = {name: dice.choice(options[name]) for name in options if dice.random() < 0.5}
        choices = picks.pop(0) if picks else {k: i for k, i in drawn.items() if i is not None}
        with suppress(EditRefused):
            totals[target.variant(first.space.configure(choices).edits)] = 0
    asked, each_stage = 0, (calls - 2 * len(parts.holdout)) // len(FIELD_SIZES)
    for size in FIELD_SIZES:
        items = parts.search[asked : (asked := asked + each_stage // size)]
        kept = sorted(totals, key=totals.__getitem__, reverse=True)[:size]
        totals = {variant: totals[variant] + sum(scores(variant, items)) for variant in kept}
    best = max(totals, key=totals.__getitem__)
    test = paired(scores(target.variant(), parts.holdout), scores(best, parts.holdout))
    return best.edits if test.gain > 0 and test.p_value < 0.05 else ()


def has_idle_edit(world: World, target: Target, edits: Sequence[Edit]) -> bool:
    """Whether the rewrite would truly be as good without one of its edits."""
    accuracy = true_accuracy(world, target, edits)
    for edit in edits:
        with suppress(EditRefused):
            if true_accuracy(world, target, [x for x in edits if x is not edit]) >= accuracy:
                return True
    return False


def true_accuracy(world: World, target: Target, edits: Sequence[Edit] = ()) -> float:
    return float(world.accuracy(target.schema.edited(edits).json_schema))


def run(world: World, target: Target, calls: int | None) -> tuple[OptimizeResult, int]:
    """The result, and how many of its calls were the proposer's."""
    client = DirectClient(world.answer)
    result = search(target, world.rows(), client, max_calls=calls, seed=world.seed)
    return result, sum(map(is_proposal, client.requests))


def _target(world: World, folder: Path) -> Any:
    return quick_subject_of(world, Path(tempfile.mkdtemp(dir=folder)))


def recovery(folder: Path, names: list[str], seeds: range, calls: int) -> None:
    print("| Simulated model | Search | Random | Idle edit: search | Idle edit: random |")
    print("|---|---|---|---|---|")
    totals = []
    for name in names:
        target, shares = _target(WORLDS[name](0), folder), []
        for world in map(WORLDS[name], seeds):
            result, _ = run(world, target, calls)
            base = true_accuracy(world, target)
            both = result.edits, random_search(world, target, calls, result)
            gains = [(true_accuracy(world, target, e) - base) / (world.best - base) for e in both]
            shares.append([*gains, *(has_idle_edit(world, target, edits) for edits in both)])
        totals.append([fmean(column) for column in zip(*shares, strict=True)])
        print(_row(name, totals[-1]), flush=True)
    print(_row("mean", [fmean(column) for column in zip(*totals, strict=True)]))


def _row(name: str, shares: Sequence[float]) -> str:
    return f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |"


def honesty(folder: Path, names: list[str], seeds: range, calls: int) -> None:
    targets = {name: _target(WORLDS[name](0), folder) for name in WORLDS}
    claims = covered = 0
    for seed in seeds:
        result, _ = run(WORLDS["all-equal"](seed), targets["all-equal"], calls)
        claims += result.verdict == "improved"
        name = names[seed % len(names)]
        result, _ = run(world := WORLDS[name](seed), target := targets[name], calls)
        edits = result.leaderboard[0].edits
        gain = true_accuracy(world, target, edits) - true_accuracy(world, target)
        covered += result.holdout.low <= gain <= result.holdout.high
    print(f"No schema is better: {claims} of {len(seeds)} runs claim a gain.")
    print(f"One is: the interval covers the winner's true gain in {covered} of {len(seeds)} runs.")


def power(folder: Path, names: list[str], seeds: range, calls: int | None) -> None:
    print("| The gain comes from | Runs | Confirmed | Items checked | Proposer's calls |")
    print("|---|---|---|---|---|")
    for name in names:
        target, rows = _target(FROM_60_TO_85[name](0), folder), []
        for world in map(FROM_60_TO_85[name], seeds):
            result, proposed = run(world, target, calls)
            is_real = true_accuracy(world, target, result.edits) > true_accuracy(world, target)
            rows.append((result.verdict == "improved" and is_real, result.holdout.n, proposed))
        confirmed, items, proposals = map(fmean, zip(*rows, strict=True))
        print(
            f"| {name} | {len(rows)} | {confirmed:.1%} | {items:.0f} | {proposals:.1f} |",
            flush=True,
        )


def main() -> None:
    kinds: dict[str, tuple[Any, list[str], int, int | None]] = {
        "recovery": (recovery, WITH_GAIN, 20, 600),
        "honesty": (honesty, WITH_GAIN, 200, 300),
        "power": (power, list(FROM_60_TO_85), 200, None),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=kinds)
    parser.add_argument("--worlds", nargs="+", choices=[*WITH_GAIN, *FROM_60_TO_85])
    parser.add_argument("--seeds", type=int, help="20 for recovery, and otherwise 200")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--calls", type=int, help="600 for recovery, and otherwise 300")
    args = parser.parse_args()
    measure, names, count, calls = kinds[args.what]
    seeds = range(args.first_seed, args.first_seed + (args.seeds or count))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        measure(Path(folder), args.worlds or names, seeds, args.calls or calls)


if __name__ == "__main__":
    main()
