"""The original tools, the search's result and GEPA's, on the same untouched requests.

python -m benchmarks.travel_tools DATA_DIR
python -m benchmarks.travel_tools DATA_DIR --gepa

DATA_DIR holds travel_tools/. Its first 150 rows are untouched, and the other 450 are searched, with
seed 0 and 450 calls. `--gepa` needs `gepa==0.1.4`. The same command resumes.
"""

import argparse
import asyncio
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.tasks import GRANITE, GRANITE_UNTOUCHED, SEED
from schemalint.data.item import Item
from schemalint.edits import Describe, DescribeClass, Edit
from schemalint.report.output import show
from schemalint.report.run_dir import write_run
from schemalint.runs import session
from schemalint.runs.dispatcher import Dispatcher
from schemalint.runs.measure import Setup, run_item
from schemalint.runs.options import RunOptions
from schemalint.runs.task import Task, open_task
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.statistics import interval, paired
from schemalint.search.job import Job
from schemalint.search.optimizer import run_search
from schemalint.search.options import SearchOptions
from schemalint.targets.tools import ARGUMENTS, TOOL, ToolsTarget, names_in

CALLS = 450
MAX_TOKENS = 200
VALIDATION = 30  # These are GEPA's validation items, as in `gepa_baseline`.


class Benchmark:
    def __init__(self, data: Path, out: Path, model: str, api_base: str | None) -> None:
        lines = (data / "items.jsonl").read_text(encoding="utf-8").splitlines()
        rows = list(map(json.loads, lines))
        self._untouched, self._rows = rows[:GRANITE_UNTOUCHED], rows[GRANITE_UNTOUCHED:]
        self._target = ToolsTarget(json.loads((data / "tools.json").read_text(encoding="utf-8")))
        self._prompt = (data / "prompt.txt").read_text(encoding="utf-8").strip()
        self._out, self._model, self._api_base = out, model, api_base

    def _options(self, name: str, calls: int | None = None) -> RunOptions:
        return RunOptions(
            model=self._model,
            api_base=self._api_base,
            prompt=self._prompt,
            max_tokens=MAX_TOKENS,
            seed=SEED,
            max_calls=calls,
            out=self._out / name,
        )

    async def search(self) -> Sequence[Edit]:
        with open_task(self._target, self._rows, self._options("search", CALLS)) as task:
            result = await run_search(Job(task, SearchOptions()))
        write_run(self._out / "search", result)
        show(result, self._out / "search")
        return result.edits

    async def gepa(self) -> Sequence[Edit]:
        """Its components are the texts that the search edits: each tool's and each parameter's."""
        import gepa

        schema, options = self._target.schema, self._options("gepa")
        texts = {t["name"]: t["description"] for t in self._target.tools}
        texts |= {f"{ARGUMENTS}.{f.name}": f.description or "" for f in schema[ARGUMENTS].fields}
        with open_task(self._target, self._rows, options) as task:
            client, items, identity = task.caller.client, task.dataset.items, task.identity("gepa")
            async with session.open_dispatcher(client, options, identity) as dispatcher:
                adapter = _adapter(task, dispatcher, texts)
                result: Any = await asyncio.to_thread(
                    gepa.optimize,
                    texts,
                    trainset=items[VALIDATION:],
                    valset=items[:VALIDATION],
                    adapter=adapter,
                    reflection_lm=adapter.reflect,
                    module_selector=_most_at_fault,
                    stop_callbacks=lambda _state: len(adapter.requests) >= CALLS,
                    max_metric_calls=10 * CALLS,  # It may only repeat itself.
                    seed=SEED,
                )
        print(f"GEPA made {len(adapter.requests)} calls, and kept {len(result.candidates)} lists.")
        (self._out / "gepa.json").write_text(json.dumps(result.best_candidate, indent=1))
        return _edits(result.best_candidate, texts)

    async def outcomes(self, edits: Sequence[Edit]) -> list[Outcome]:
        options = self._options("untouched")
        with open_task(self._target, self._untouched, options) as task:
            setup, identity = Setup(self._target.variant(edits), task.caller), task.identity("test")
            async with session.open_dispatcher(task.caller.client, options, identity) as dispatcher:
                asks = (run_item(dispatcher, setup, i, task.scorer) for i in task.dataset.items)
                return await asyncio.gather(*asks)


def _edits(candidate: Mapping[str, str], original: Mapping[str, str]) -> list[Edit]:
    return [
        Describe(model, field, text) if field else DescribeClass(model, text)
        for name, text in candidate.items()
        for model, _, field in [name.partition(".")]
        if text != original[name]
    ]


def _at_fault(outcome: Outcome) -> list[str]:
    if outcome.fields[TOOL] < 1:
        return names_in(outcome.expected)
    wrong = [name for name, mark in outcome.fields.items() if mark < 1 and "." in name]
    return wrong or ([] if outcome.correct else names_in(outcome.expected))


def _most_at_fault(_state: Any, outcomes: list[Outcome], *_: Any) -> list[str]:
    """GEPA's own round robin would spend most turns on texts that its minibatch never touches."""
    counts = Counter(name for outcome in outcomes for name in _at_fault(outcome))
    return [name for name, _count in counts.most_common(2)]


def _adapter(task: Task, dispatcher: Dispatcher, original: Mapping[str, str]) -> Any:
    import gepa

    from benchmarks.gepa_baseline import Adapter

    class ToolsAdapter(Adapter):
        def evaluate(
            self, batch: list[Item], candidate: dict[str, str], capture_traces: bool = False
        ) -> Any:
            setup = Setup(task.target.variant(_edits(candidate, original)), task.caller)
            outcomes = self._wait_for(*(run_item(dispatcher, setup, i, task.scorer) for i in batch))
            self.requests.update(json.dumps(outcome.request) for outcome in outcomes)
            values, marks = [o.values for o in outcomes], [o.score for o in outcomes]
            return gepa.EvaluationBatch(values, marks, outcomes if capture_traces else None)

        def make_reflective_dataset(
            self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
        ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
            def record(outcome: Outcome, name: str) -> dict[str, str]:
                return {
                    "Inputs": outcome.input,
                    "Generated Outputs": json.dumps(outcome.values),
                    "Feedback": f"{'Right' if outcome.correct else 'Wrong'}. The right call is "
                    f"{json.dumps(outcome.expected)}. The instructions are the description of "
                    f"{name} in a list of tools, and should be a sentence or two.",
                }

            outcomes = eval_batch.trajectories
            return {name: [record(o, name) for o in outcomes] for name in components_to_update}

    return ToolsAdapter(task, dispatcher)


def print_table(columns: Mapping[str, Sequence[Outcome]]) -> None:
    print("| Tools | Wholly right (95% interval) | Gain (paired) | Tool | Arguments | Tokens in |")
    print("|---|---|---|---|---|---|")
    before = [float(outcome.correct) for outcome in columns["original"]]
    for name, outcomes in columns.items():
        right = [float(outcome.correct) for outcome in outcomes]
        (low, high), lead = interval(right), paired(before, right)
        tokens = fmean(outcome.reply.input_tokens for outcome in outcomes)
        tool, arguments = (
            fmean([o.fields[field] for o in outcomes if field in o.fields] or [0])
            for field in (TOOL, ARGUMENTS)
        )
        print(
            f"| {name} | {fmean(right):.1%} ({low:.1%} to {high:.1%}) "
            f"| {lead.gain * 100:+.1f} ({lead.low * 100:+.1f} to {lead.high * 100:+.1f}) "
            f"| {tool:.1%} | {arguments:.1%} | {tokens:.0f} |"
        )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--gepa", action="store_true", help="run GEPA as well")
    parser.add_argument("--out", type=Path, default=Path(".schemalint", "benchmarks"))
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--api-base")
    args = parser.parse_args()
    name = "travel_tools"
    benchmark = Benchmark(args.data / name, args.out / name, args.model, args.api_base)
    found = await benchmark.search()
    columns = {"original": await benchmark.outcomes(()), "search": await benchmark.outcomes(found)}
    print_table(columns)
    if args.gepa:
        print_table(columns | {"GEPA": await benchmark.outcomes(await benchmark.gepa())})


if __name__ == "__main__":
    asyncio.run(main())
