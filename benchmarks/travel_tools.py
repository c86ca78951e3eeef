"""The original tools and the search's result, or GEPA's, on the same untouched requests.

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
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.real_model import options_for, outcomes, search, shared_store
from benchmarks.tasks import GRANITE, OUT, SEED, Task, on_granite
from schemalint.data.item import Item
from schemalint.edits import Describe, DescribeClass, Edit
from schemalint.report.output import show
from schemalint.runs.dispatcher import Dispatcher
from schemalint.runs.measure import Setup, run_item
from schemalint.runs.task import Task as OpenTask
from schemalint.runs.task import open_task
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.statistics import interval, paired
from schemalint.targets.tools import ARGUMENTS, TOOL, ToolsTarget, arguments_in, names_in

CALLS = 450
MAX_TOKENS = 200
# GEPA's own template asks for a whole task's instructions, and gets a page for each parameter.
REFLECTION = """A model chooses among tools and fills in their arguments, by their descriptions. \
Here are some requests, each with the model's call and feedback on it:
```
<side_info>
```

The description of {subject} is now:
```
<curr_param>
```

Write a better description of {subject}, so that the model makes no such mistakes on other \
requests. Use one or two short sentences, and reply with the description alone."""


def read(data: Path) -> tuple[Task, ToolsTarget]:
    lines = (data / "items.jsonl").read_text(encoding="utf-8").splitlines()
    prompt = (data / "prompt.txt").read_text(encoding="utf-8").strip()
    task = on_granite(Task("", "", prompt, [], [], 0), [*map(json.loads, lines)], CALLS, MAX_TOKENS)
    return task, ToolsTarget(json.loads((data / "tools.json").read_text(encoding="utf-8")))


async def gepa_edits(task: Task, target: ToolsTarget, folder: Path) -> Sequence[Edit]:
    """Its components are the texts that the search edits: each tool's and each parameter's."""
    import gepa

    from benchmarks.gepa_baseline import VALIDATION

    texts = {t["name"]: t["description"] for t in target.tools}
    texts |= {f"{ARGUMENTS}.{f.name}": f.description or "" for f in target.schema[ARGUMENTS].fields}
    with open_task(target, task.rows, options_for(task)) as opened:
        async with shared_store(opened, task.store) as dispatcher:
            adapter, items = _adapter(opened, dispatcher, texts), opened.dataset.items
            result: Any = await asyncio.to_thread(
                gepa.optimize,
                texts,
                trainset=items[VALIDATION:],
                valset=items[:VALIDATION],
                adapter=adapter,
                reflection_lm=adapter.reflect,
                reflection_prompt_template={name: _reflection_on(name) for name in texts},
                module_selector=_most_at_fault,
                stop_callbacks=lambda _state: len(adapter.requests) >= CALLS,
                max_metric_calls=10 * CALLS,  # It may only repeat itself.
                seed=SEED,
            )
    print(f"GEPA made {len(adapter.requests)} calls, and kept {len(result.candidates)} lists.")
    (folder / "gepa.json").write_text(json.dumps(result.best_candidate, indent=1))
    return _edits(result.best_candidate, texts)


def _reflection_on(name: str) -> str:
    tool, _, parameter = name.partition(".")
    subject = f"the parameter `{parameter}`" if parameter else f"the tool `{tool}`"
    return REFLECTION.format(subject=subject)


def _record(outcome: Outcome) -> dict[str, str]:
    """What GEPA is shown of one request. The feedback spells out each mistake."""
    values, [wanted] = outcome.values or {}, arguments_in(outcome.expected)
    given = [{k: x for k, x in each.items() if x is not None} for each in arguments_in(values)]
    calls = (f"{name} {json.dumps(x)}" for name, x in zip(names_in(values), given, strict=False))
    mistakes = [f"The right tool is {outcome.expected[TOOL]}."] * (outcome.fields[TOOL] < 1)
    for name, label in wanted.items():
        if outcome.fields.get(f"{ARGUMENTS}.{name}", 1) < 1:
            right = "left out, as the request lacks it" if label is None else json.dumps(label)
            mistakes.append(f"`{name}` should be {right}.")
    return {
        "Request": outcome.input,
        "Call": "\n".join(calls) or "None",
        "Feedback": " ".join(["Right." if outcome.correct else "Wrong.", *mistakes]),
    }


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


def _most_at_fault(_state: Any, found: list[Outcome], *_: Any) -> list[str]:
    """GEPA's own round robin would spend most turns on texts that its minibatch never touches."""
    counts = Counter(name for outcome in found for name in _at_fault(outcome))
    return [name for name, _count in counts.most_common(2)]


def _adapter(task: OpenTask, dispatcher: Dispatcher, original: Mapping[str, str]) -> Any:
    import gepa

    from benchmarks.gepa_baseline import Adapter

    class ToolsAdapter(Adapter):
        def evaluate(
            self, batch: list[Item], candidate: dict[str, str], capture_traces: bool = False
        ) -> Any:
            setup = Setup(task.target.variant(_edits(candidate, original)), task.caller)
            found = self._wait_for(*(run_item(dispatcher, setup, i, task.scorer) for i in batch))
            self.requests.update(json.dumps(outcome.request) for outcome in found)
            values, marks = [o.values for o in found], [o.score for o in found]
            return gepa.EvaluationBatch(values, marks, found if capture_traces else None)

        def make_reflective_dataset(
            self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
        ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
            return {name: [*map(_record, eval_batch.trajectories)] for name in components_to_update}

    return ToolsAdapter(task, dispatcher)


def print_table(columns: Mapping[str, Sequence[Outcome]]) -> None:
    print("| Tools | Wholly right (95% interval) | Gain (paired) | Tool | Arguments | Tokens in |")
    print("|---|---|---|---|---|---|")
    before = [float(outcome.correct) for outcome in columns["original"]]
    for name, found in columns.items():
        right = [float(outcome.correct) for outcome in found]
        (low, high), lead = interval(right), paired(before, right)
        tokens = fmean(outcome.reply.input_tokens for outcome in found)
        tool, arguments = (
            fmean([o.fields[field] for o in found if field in o.fields] or [0])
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
    parser.add_argument("--gepa", action="store_true", help="run GEPA in the place of the search")
    parser.add_argument("--out", type=Path, default=OUT)
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--api-base")
    args = parser.parse_args()
    task, target = read(args.data / "travel_tools")
    task = replace(task, model=args.model, api_base=args.api_base, store=args.out / task.store.name)
    folder = args.out / "travel_tools"
    folder.mkdir(parents=True, exist_ok=True)
    if args.gepa:
        name, edits = "GEPA", await gepa_edits(task, target, folder)
    else:
        result = await search(task, target, folder / "search")
        show(result, folder / "search")
        name, edits = "search", result.edits
    lists = {"original": target.variant(), name: target.variant(edits)}
    print_table({key: await outcomes(task, target, each) for key, each in lists.items()})


if __name__ == "__main__":
    asyncio.run(main())
