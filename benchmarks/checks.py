"""What the held-out check gains and loses by stopping early, on simulated scores.

    python -m benchmarks.checks [--runs N] [--items N]

A rewrite breaks 7.5% of the items, and fixes that many and the true gain more.
"""

import argparse
import asyncio

import numpy as np

from schemalint.compare.checking import check_in_looks
from schemalint.compare.comparison import Comparison
from schemalint.compare.result import ItemPair
from schemalint.compare.verdict import compare_pairs
from schemalint.data.item import Item
from schemalint.llm.records import Reply
from schemalint.scoring.metrics import ACCURACY
from schemalint.scoring.outcome import Outcome

BROKEN = 0.075


def pair(before: float, after: float) -> ItemPair:
    blank = {"row": 0, "input": "", "expected": {}, "request": {}, "reply": Reply(text="")}
    baseline, best = (
        Outcome(**blank, valid_json=True, schema_valid=True, score=score, fields={"team": score})
        for score in (before, after)
    )
    return ItemPair(baseline=baseline, best=best)


def draw(rng: np.random.Generator, items: int, gain: float) -> list[ItemPair]:
    kinds = [pair(0, 1), pair(1, 0), pair(1, 1)]
    chances = [BROKEN + gain, BROKEN, 1 - 2 * BROKEN - gain]
    return [kinds[kind] for kind in rng.choice(3, items, p=chances)]


def in_looks(pairs: list[ItemPair], **settings) -> Comparison:
    async def answered(batch):
        return [pairs[item.row] for item in batch]

    items = [Item("", {}, row) for row in range(len(pairs))]
    return asyncio.run(check_in_looks(answered, items, ACCURACY, **settings))[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--items", type=int, default=150)
    arguments = parser.parse_args()
    print(f"{arguments.runs:,} runs of at most {arguments.items} items")
    print("true gain  confirmed in one look  in planned looks  mean items  interval covers")
    for seed, gain in enumerate([0.0, 0.1, 0.15, 0.25, 0.45]):
        rng = np.random.default_rng(seed)
        runs = [draw(rng, arguments.items, gain) for _ in range(arguments.runs)]
        once = np.mean([compare_pairs(run, ACCURACY, 0.05, ()).low > 0 for run in runs])
        found = [in_looks(run) for run in runs]
        planned, items, covered = np.mean(
            [(each.low > 0, each.n, each.low <= gain <= each.high) for each in found], axis=0
        )
        print(
            f"{gain * 100:9.0f} {once:22.1%} {planned:17.1%} {items:11.0f} {covered:16.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
