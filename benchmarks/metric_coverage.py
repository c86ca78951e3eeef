"""Simulate each metric's false gains, and how often its 95% intervals cover the true figures.

Each population has 20,000 items, whose figures are the true ones. Two schemas answer each item,
and tend to find the same items hard. Each fails outright on 2% of them.
"""

import argparse
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from schemalint.data.item import Item
from schemalint.llm.records import Reply
from schemalint.scoring.metrics import metric_for
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.scorer import Scorer

POPULATION = 20_000
SHARES = {"a": 30, "b": 20, "c": 15, "d": 10, "e": 10, "f": 6, "g": 5, "h": 4}
ERROR_RATES = {"no gain": (0.3, 0.3), "gain": (0.4, 0.15)}


def intent(rng: random.Random) -> str:
    return rng.choices(list(SHARES), list(SHARES.values()))[0]


def one_of_many(rng: random.Random) -> int:
    return rng.randrange(77)


def stars(rng: random.Random) -> int:
    return rng.choices([1, 2, 3, 4, 5], [10, 10, 15, 30, 35])[0]


def tags(rng: random.Random) -> list[int]:
    return rng.sample(range(40), rng.choice([0, 1, 1, 2, 3, 8]))


# For each kind of field: how a label is drawn, and how an answer goes wrong.
Field = tuple[Callable[[random.Random], Any], Callable[[random.Random, Any], Any]]
INTENT: Field = intent, lambda rng, label: intent(rng)
MANY: Field = one_of_many, lambda rng, label: one_of_many(rng)
STARS: Field = stars, lambda rng, label: min(max(label + rng.choice([-2, -1, 1, 1, 2]), 1), 5)
TAGS: Field = tags, lambda rng, label: label[rng.randrange(3) :] + tags(rng)[:2]
METRICS = {
    "accuracy:x": INTENT,
    "macro-f1": INTENT,
    "macro-f1:x": MANY,
    "kappa": INTENT,
    "precision:b": INTENT,
    "recall:b": INTENT,
    "f1:b": INTENT,
    "spearman": STARS,
    "weighted-kappa": STARS,
    "mae": STARS,
    "list-f1": TAGS,
}


def outcome(label: Any, answer: Any, failed: bool) -> Outcome:
    values = None if failed else {"x": answer}
    score = Scorer().score(Item("", {"x": label}), values)
    return Outcome(
        row=0,
        input="",
        expected={"x": label},
        request={},
        reply=Reply(text=""),
        values=values,
        valid_json=not failed,
        schema_valid=not failed,
        score=score.value,
        fields=score.fields,
    )


def population(field: Field, rates: tuple[float, float]) -> list[list[Outcome]]:
    """With equal rates, each item is also there with its answers swapped, so no gain is exact."""
    rng, (draw, spoil) = random.Random(0), field
    items = []
    for _ in range(POPULATION // 2 if rates[0] == rates[1] else POPULATION):
        label, ease = draw(rng), rng.random()
        wrong = [(ease if rng.random() < 0.7 else rng.random()) < rate for rate in rates]
        answers = [spoil(rng, label) if is_wrong else label for is_wrong in wrong]
        items.append([outcome(label, answer, rng.random() < 0.02) for answer in answers])
    return items + [pair[::-1] for pair in items] if rates[0] == rates[1] else items


def simulate(spec: str, items: list[list[Outcome]], sizes: list[int], runs: int) -> None:
    metric = metric_for(spec, [Item("", pair[0].expected) for pair in items])
    before, after = ([metric.observe(pair[side]) for pair in items] for side in (0, 1))
    level = metric.value(after)
    gain = (
        round((level - metric.value(before)) * (-1 if metric.info.lower_is_better else 1), 9) + 0.0
    )
    for n in sizes:
        draws = np.random.default_rng(n).integers(len(items), size=(runs, n)).tolist()
        samples = [[[side[at] for at in drawn] for side in (before, after)] for drawn in draws]
        tests = [metric.compare(*sample) for sample in samples]
        line = f"{spec}, true gain {gain:.3f}, {n} items: "
        line += f"gain claimed {np.mean([test.is_better for test in tests]):.1%}, "
        line += f"gain covered {np.mean([test.low <= gain <= test.high for test in tests]):.1%}"
        if gain:
            bounds = [metric.interval(sample[1]) for sample in samples]
            line += f", level covered {np.mean([low <= level <= high for low, high in bounds]):.1%}"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100])
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=list(METRICS))
    options = parser.parse_args()
    for field in (INTENT, MANY, STARS, TAGS):
        specs = [spec for spec in options.metrics if METRICS[spec] is field]
        for rates in ERROR_RATES.values() if specs else ():
            items = population(field, rates)
            for spec in specs:
                simulate(spec, items, options.sizes, options.runs)


if __name__ == "__main__":
    main()
