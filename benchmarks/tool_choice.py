"""How often a search confirms a gain, on the simulated agent of `tests.tool_worlds`.

python -m benchmarks.tool_choice

Each run has 600 rows and the default budget. Its two confusable pairs are either curable, for a
gain of 16 points at most, or not, and then no list is better than another.
"""

import argparse
import os
import tempfile
from statistics import fmean

from schemalint.targets.tools import ToolsTarget
from tests.direct import DirectClient, search
from tests.tool_worlds import Agent, tools


def run(agent: Agent) -> tuple[float, ...]:
    result = search(ToolsTarget(tools()), agent.rows(), DirectClient(agent.answer), seed=agent.seed)
    gain = agent.accuracy(result.challenger_json_schema) - agent.accuracy(tools())
    claims = result.verdict == "improved"
    return claims, claims and gain > 0, 100 * gain, result.holdout.n


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=["curable", "incurable"])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    print("| Pairs | Runs | Claim a gain | Rightly | The challenger's true gain | Items checked |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        for case in args.cases or ["curable", "incurable"]:
            runs = [run(Agent(seed, curable=case == "curable")) for seed in seeds]
            claims, rightly, gain, items = map(fmean, zip(*runs, strict=True))
            figures = f"{claims:.1%} | {rightly:.1%} | {gain:+.1f} points | {items:.0f}"
            print(f"| {case} | {len(runs)} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
