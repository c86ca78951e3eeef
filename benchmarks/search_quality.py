"""How much of a known gain the search recovers, and how honest it is, on simulated models.

python -m benchmarks.search_quality recovery
python -m benchmarks.search_quality invoices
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

from optuna.samplers import RandomSampler, TPESampler

from schemalint.compare.result import OptimizeResult
from schemalint.edits import Edit, EditRefused
from schemalint.search.options import SearchOptions
from schemalint.targets.target import Target
from tests.direct import DirectClient, quick_subject_of, search
from tests.invoices import CURES, MENDED, Invoices
from tests.worlds import WORLDS, World, answer_name, is_proposal, jargon, thought

WITH_GAIN = [name for name in WORLDS if name != "all-equal"]
# Each gets the same options, calls, joining of the winners and check. Only the trials differ.
SAMPLERS: dict[str, Callable[[int], SearchOptions]] = {
    "ours": lambda seed: SearchOptions(),
    "tpe": lambda seed: SearchOptions(sampler=TPESampler(seed=seed, n_startup_trials=4)),
    "random": lambda seed: SearchOptions(sampler=RandomSampler(seed)),
}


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


def run(world: Any, target: Target, calls: int | None, sampler: str) -> tuple[OptimizeResult, int]:
    """The result, and how many of its calls were the proposer's."""
    client, options = DirectClient(world.answer), SAMPLERS[sampler](world.seed)
    result = search(target, list(world.rows()), client, options, max_calls=calls, seed=world.seed)
    return result, sum(map(is_proposal, client.requests))


def _target(world: World, folder: Path) -> Any:
    return quick_subject_of(world, Path(tempfile.mkdtemp(dir=folder)))


def recovery(folder: Path, names: list[str], seeds: range, calls: int, sampler: str) -> None:
    print("| Simulated model | Gain recovered | Has an idle edit |\n|---|---|---|")
    totals = []
    for name in names:
        target, shares = _target(WORLDS[name](0), folder), []
        for world in map(WORLDS[name], seeds):
            edits, base = run(world, target, calls, sampler)[0].edits, true_accuracy(world, target)
            gain = (true_accuracy(world, target, edits) - base) / (world.best - base)
            shares.append([gain, has_idle_edit(world, target, edits)])
        totals.append([fmean(column) for column in zip(*shares, strict=True)])
        print(_row(name, totals[-1]), flush=True)
    print(_row("mean", [fmean(column) for column in zip(*totals, strict=True)]))


def invoices(folder: Path, names: list[str], seeds: range, calls: int | None, sampler: str) -> None:
    print("| Invoices | Claims a gain | Fields mended | Edits on other fields |\n|---|---|---|---|")
    target = _target(Invoices(0), folder)
    for name in names:
        claims, mended, places = [], [], []
        for world in (Invoices(seed, curable=name == "curable") for seed in seeds):
            result, _ = run(world, target, calls, sampler)
            chances = world.chances(target.schema.edited(result.edits).json_schema)
            claims.append(result.verdict == "improved")
            mended += [chances[field] == MENDED for field in CURES]
            places += [edit.field.removesuffix("_quote") not in CURES for edit in result.edits]
        print(_row(name, [fmean(each or [0]) for each in (claims, mended, places)]), flush=True)


def _row(name: str, shares: Sequence[float]) -> str:
    return f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |"


def honesty(folder: Path, names: list[str], seeds: range, calls: int, sampler: str) -> None:
    targets = {name: _target(WORLDS[name](0), folder) for name in WORLDS}
    claims = covered = 0
    for seed in seeds:
        result, _ = run(WORLDS["all-equal"](seed), targets["all-equal"], calls, sampler)
        claims += result.verdict == "improved"
        name = names[seed % len(names)]
        result, _ = run(world := WORLDS[name](seed), target := targets[name], calls, sampler)
        edits = result.leaderboard[0].edits
        gain = true_accuracy(world, target, edits) - true_accuracy(world, target)
        covered += result.holdout.low <= gain <= result.holdout.high
    print(f"No schema is better: {claims} of {len(seeds)} runs claim a gain.")
    print(f"One is: the interval covers the winner's true gain in {covered} of {len(seeds)} runs.")


def power(folder: Path, names: list[str], seeds: range, calls: int | None, sampler: str) -> None:
    print("| The gain comes from | Runs | Confirmed | Items checked | Proposer's calls |")
    print("|---|---|---|---|---|")
    for name in names:
        target, rows = _target(FROM_60_TO_85[name](0), folder), []
        for world in map(FROM_60_TO_85[name], seeds):
            result, proposed = run(world, target, calls, sampler)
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
        "invoices": (invoices, ["curable", "incurable"], 200, None),
        "honesty": (honesty, WITH_GAIN, 200, 300),
        "power": (power, list(FROM_60_TO_85), 200, None),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=kinds)
    parser.add_argument(
        "--worlds", nargs="+", choices=[*WITH_GAIN, *FROM_60_TO_85, "curable", "incurable"]
    )
    parser.add_argument("--sampler", choices=SAMPLERS, default="ours")
    parser.add_argument("--seeds", type=int, help="20 for recovery, and otherwise 200")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--calls", type=int, help="600 for recovery, and otherwise 300")
    args = parser.parse_args()
    measure, names, count, calls = kinds[args.what]
    seeds = range(args.first_seed, args.first_seed + (args.seeds or count))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        measure(Path(folder), args.worlds or names, seeds, args.calls or calls, args.sampler)


if __name__ == "__main__":
    main()
