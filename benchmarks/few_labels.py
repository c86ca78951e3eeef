"""How often labelled disagreements confirm a true gain, claim a false one, and cover the truth.

python -m benchmarks.few_labels                  draws the rows' scores, and calls the statistics
python -m benchmarks.few_labels --commands       runs the commands on a simulated model
"""

import argparse
import tempfile
from collections.abc import Iterable
from contextlib import chdir
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from schemalint.compare.comparison import (
    Comparison,
    Marks,
    compare_disagreements,
    level,
    more_labels,
)
from schemalint.scoring.statistics import paired
from tests.confirmation import service as commands

ROWS, LABELS, RUNS, DRAWS = 3000, 50, 200, 2000
FIXED, BROKEN, BOTH_WRONG, SAME = range(4)


def draw(rng, runs: int, fixed: float, broken: float, both_wrong: float = 0.0) -> np.ndarray:
    """What the rewrite does to each row of each run."""
    chances = [fixed, broken, both_wrong, 1 - fixed - broken - both_wrong]
    return rng.choice(4, size=(runs, ROWS), p=chances)


def scores(counts: tuple[int, ...]) -> tuple[list[float], list[float]]:
    fixed, broken, tied = counts[FIXED], counts[BROKEN], sum(counts[BOTH_WRONG:])
    return [0.0] * fixed + [1.0] * broken + [0.0] * tied, [1.0] * fixed + [0.0] * (broken + tied)


def counted(rows: np.ndarray) -> tuple[int, ...]:
    return tuple(np.bincount(rows, minlength=4).tolist())


@cache
def passes(counts: tuple[int, ...], look: int) -> bool:
    """The share that differ has no part in the verdict."""
    return paired(*scores(counts), alpha=level(look)).low > 0


def estimate(run: np.ndarray, labels: int, *, ask_all: bool) -> Comparison:
    """`label` stops asking once enough rows differ. After `eval`, all have been asked."""
    places = np.flatnonzero(run != SAME)
    taken = places[:labels]
    asked, differing = (ROWS, len(places)) if ask_all else (int(taken[-1]) + 1, len(taken))
    sides = (
        [Marks(metric=(None, s), fields={}) for s in side] for side in scores(counted(run[taken]))
    )
    return compare_disagreements(*sides, differing, asked, level(1))


def confirmed(runs: np.ndarray, look: int) -> float:
    return float(np.mean([passes(counted(run[run != SAME][:LABELS]), look) for run in runs]))


def power() -> None:
    print(f"A rewrite fixes 7.5% of {ROWS:,} rows and breaks 2.5%. {LABELS} labels confirm it in:")
    for both_wrong in (0, 0.025, 0.05):
        few, many = (
            draw(np.random.default_rng(n), n, 0.075, 0.025, both_wrong) for n in (RUNS, DRAWS)
        )
        print(
            f"  {confirmed(few, 1):.1%} of {RUNS} runs, {confirmed(many, 1):.1%} of {DRAWS:,}, "
            f"and {confirmed(many, 2):.1%} as a second look, if {both_wrong:.1%} more differ "
            "and are wrong under both"
        )
    runs = draw(np.random.default_rng(DRAWS), DRAWS, 0.075, 0.025)
    for size in range(LABELS, ROWS, 25):
        rate = np.mean([passes(counted(run[:size])[:2], 1) for run in runs])
        if rate >= confirmed(runs, 1):
            print(f"  {size} labels on random rows do as well ({rate:.1%} of {DRAWS:,})")
            return


def claims(differing: np.ndarray, sizes: Iterable[int], first_look: int = 1) -> bool:
    return any(passes(counted(differing[:n]), look) for look, n in enumerate(sizes, first_look))


def follows_advice(differing: np.ndarray) -> bool:
    """Labels as many more as `confirm` asks for, or 50 if it sees no hope, until none are left."""
    size, look = LABELS, 1
    while not passes(counted(differing[:size]), look):
        if size >= len(differing):
            return False
        before, after = scores(counted(differing[:size]))
        size += more_labels(np.subtract(after, before).tolist(), level(look + 1)) or LABELS
        look += 1
    return True


def false_gains() -> None:
    users = {
        "one look at 50 labels": lambda run: claims(run[run != SAME], [50]),
        "a look after every 50, up to 300": lambda run: claims(
            run[run != SAME], range(50, 301, 50)
        ),
        "a look after every 10, up to 300": lambda run: claims(
            run[run != SAME], range(10, 301, 10)
        ),
        "as many more as it advises": lambda run: follows_advice(run[run != SAME]),
        "a check on 500 labelled rows, then five second tests of 500 more each": lambda run: (
            passes(counted(run[:500])[:2], 1)
            or any(passes(counted(run[500 : 500 * k])[:2], k) for k in range(2, 7))
        ),
    }
    print("A rewrite fixes 5% and breaks 5%. Some look claims a gain in:")
    few, many = (draw(np.random.default_rng(n + 1), n, 0.05, 0.05) for n in (RUNS, DRAWS))
    for name, user in users.items():
        rates = [np.mean([user(run) for run in runs]) for runs in (few, many)]
        print(f"  {rates[0]:.1%} of {RUNS} runs and {rates[1]:.1%} of {DRAWS:,}, with {name}")


def coverage() -> None:
    print(f"The 95% interval covers the true gain, over {DRAWS:,} draws:")
    settings = [
        (0.075, 0.025, 0.0, 50, True),
        (0.075, 0.025, 0.0, 50, False),
        (0.05, 0.05, 0.0, 50, False),
        (0.075, 0.025, 0.05, 20, False),
        (0.1, 0.0, 0.0, 50, False),
        (0.02, 0.002, 0.0, 50, True),
        (0.4, 0.1, 0.2, 200, False),
    ]
    for seed, (fixed, broken, both_wrong, labels, ask_all) in enumerate(settings):
        runs = draw(np.random.default_rng(seed), DRAWS, fixed, broken, both_wrong)
        found = [estimate(run, labels, ask_all=ask_all) for run in runs]
        rate = np.mean([each.low <= fixed - broken <= each.high for each in found])
        print(
            f"  {rate:.1%} with {fixed:.1%} fixed, {broken:.1%} broken, {both_wrong:.1%} both "
            f"wrong, {labels} labels, and {'all rows' if ask_all else 'just enough rows'} asked"
        )


def in_project(service: commands.Service, steps) -> object:
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch("schemalint.runs.task.open_client", service.open_client),
        patch("schemalint.report.html.render_html", lambda *_, **__: ""),
        patch.dict("os.environ", XDG_STATE_HOME=folder),
    ):
        Path("app.py").write_text(commands.SOURCE)
        Path("own.toml").write_text(commands.CANDIDATES)
        return steps(commands.write_rows("logs.jsonl", range(ROWS)))


def by_hand(logs: str) -> tuple[bool, bool]:
    commands.evaluate(logs, "--limit", "20")
    result = commands.as_json("confirm", "run", commands.label_by_sheet())
    holdout = result["holdout"]
    return result["verdict"] == "improved", holdout["low"] <= 0.05 <= holdout["high"]


def misled(logs: str) -> tuple[bool, bool, bool]:
    taught = commands.optimize(logs, "--teacher", "teacher")
    if taught["challenger"] is None:
        return False, False, False
    sheets = (commands.label_by_sheet(name=f"{look}.csv") for look in range(3))
    verdicts = (commands.as_json("confirm", "run", sheet)["verdict"] for sheet in sheets)
    return True, taught["verdict"] == "improved", "improved" in verdicts


def through_commands(runs: int) -> None:
    services = (commands.Service(0.075, 0.025, seed) for seed in range(runs))
    gained, covered = np.sum([in_project(each, by_hand) for each in services], axis=0)
    print(
        f"eval, label, confirm: {gained} of {runs} confirm the gain, {covered} cover it", flush=True
    )
    services = (commands.Service(0.2, 0.2, seed, teacher_errs=True) for seed in range(runs))
    tested, agreed, claimed = np.sum([in_project(each, misled) for each in services], axis=0)
    print(
        f"No true gain, and a teacher that shares the rewrite's mistakes: of {runs} searches, "
        f"{tested} have a challenger and {agreed} report more agreement with the teacher. "
        f"In three looks of 50 labels, {claimed} claim a gain."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", action="store_true")
    parser.add_argument("--runs", type=int, default=RUNS, help="with --commands")
    arguments = parser.parse_args()
    if arguments.commands:
        through_commands(arguments.runs)
        return
    power()
    false_gains()
    coverage()


if __name__ == "__main__":
    main()
