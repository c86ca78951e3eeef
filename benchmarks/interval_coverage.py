"""Simulate how often the paired test claims a gain, and how often its interval covers the true one.

Each item has a mark for each field, under two schemas. A hard item is hard in all its fields and
under both. With near copies, a message is repeated and every copy gets the same marks.
"""

import argparse
from itertools import product
from statistics import NormalDist

import numpy as np

from schemalint.scoring.statistics import paired

FIELDS = [1, 5, 20]
MESSAGES = [30, 100]
COPIES = {"no copies": [1], "10 copies each": [10], "1 to 20 copies": [1, 1, 1, 2, 2, 3, 5, 20]}
USUAL = 0.9  # the chance that a field is right, unless the case says otherwise
# The chances of the first field under the two schemas, those of the second field under the second
# schema, and the share of replies under either schema that fail whole.
CASES = {
    "no gain": (0.7, 0.7, USUAL, 0.0),
    "no gain, 3% of replies fail": (0.7, 0.7, USUAL, 0.03),
    "no gain, one field for another": (0.7, 0.95, 0.65, 0.0),
    "one field from 70% to 75%": (0.7, 0.75, USUAL, 0.0),
    "one field from 70% to 95%": (0.7, 0.95, USUAL, 0.0),
    "the same, 3% of replies fail": (0.7, 0.95, USUAL, 0.03),
}


def simulate(rng, case, fields, messages, draws):
    """Each draw's scores, by schema and message, and the true gain."""
    before, after, second, failing = case
    chances = np.full((2, fields), USUAL)
    chances[:, 0], chances[1, 1:2] = (before, after), second
    thresholds = np.vectorize(NormalDist().inv_cdf)(chances)[:, None, :]
    # Of the variance of a mark, 30% is the item's, 60% its field's and 10% the reply's own.
    luck = 0.3**0.5 * rng.normal(size=(draws, 1, messages, 1))
    luck = luck + 0.6**0.5 * rng.normal(size=(draws, 1, messages, fields))
    luck = luck + 0.1**0.5 * rng.normal(size=(draws, 2, messages, fields))
    scores = (luck < thresholds).mean(-1) * (rng.random((draws, 2, messages)) >= failing)
    return scores, round((1 - failing) * (chances[1] - chances[0]).mean(), 9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    draws = parser.parse_args().draws
    rng = np.random.default_rng(0)
    print("| Fields | Messages | Copies | Case | Gains claimed | Covered |\n" + "|---" * 6 + "|")
    false_gains, coverages = [], []
    for fields, messages, copies, case in product(FIELDS, MESSAGES, COPIES, CASES):
        if fields == 1 and CASES[case][2] != USUAL:
            continue
        scores, truth = simulate(rng, CASES[case], fields, messages, draws)
        results = []
        for draw, sizes in zip(scores, rng.choice(COPIES[copies], (draws, messages)), strict=True):
            groups = np.repeat(np.arange(messages), sizes)
            results.append(paired(*draw[:, groups], groups=groups.tolist()))
        claimed = np.mean([result.is_better for result in results])
        coverages.append(np.mean([result.low <= truth <= result.high for result in results]))
        false_gains += [] if truth else [claimed]
        row = [fields, messages, copies, case, f"{claimed:.1%}", f"{coverages[-1]:.1%}"]
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print(
        f"\nFalse gains: at most {max(false_gains):.1%}. Coverage: at least {min(coverages):.1%}."
    )


if __name__ == "__main__":
    main()
