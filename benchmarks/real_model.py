"""The original schema, the linter's fix and the search's result, on the same untouched items.

python -m benchmarks.real_model TASK DATA_DIR

DATA_DIR holds restaurants/, adverse_events/, banking77/test.csv, snips/validate.jsonl and
gsm8k/test.jsonl.
The same command resumes.
"""

import argparse
import asyncio
import json
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from benchmarks.tasks import OUT, SEED, TASKS, Task
from schemalint.compare.result import OptimizeResult
from schemalint.report.output import show
from schemalint.report.run_dir import write_run
from schemalint.runs import session
from schemalint.runs.dispatcher import Dispatcher
from schemalint.runs.measure import Setup, run_item
from schemalint.runs.options import RunOptions
from schemalint.runs.task import Task as OpenTask
from schemalint.runs.task import open_task
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.statistics import interval, paired
from schemalint.search.job import Job
from schemalint.search.optimizer import run_search
from schemalint.search.options import SearchOptions
from schemalint.targets.target import Target, load_target
from schemalint.targets.variant import Variant

SCORES = "scores.json"


def options_for(task: Task, out: Path | None = None, calls: int | None = None) -> RunOptions:
    return RunOptions(
        model=task.model,
        api_base=task.api_base,
        prompt=task.prompt,
        max_tokens=task.max_tokens,
        seed=task.seed,
        max_calls=calls,
        out=out,
    )


@asynccontextmanager
async def shared_store(opened: OpenTask, folder: Path) -> AsyncIterator[Dispatcher]:
    """All runs take their replies from one store. Each still counts them against its own budget."""
    client, options = opened.caller.client, RunOptions(out=folder)
    async with session.open_dispatcher(copy(client), options, {"command": "benchmark"}) as shared:
        with patch.object(client, "send", shared.call):
            yield shared


async def search(task: Task, target: Target, out: Path) -> OptimizeResult:
    with open_task(target, task.rows, options_for(task, out, task.calls)) as opened:
        async with shared_store(opened, task.store):
            result = await run_search(Job(opened, SearchOptions()))
    write_run(out, result)
    return result


async def outcomes(task: Task, target: Target, variant: Variant) -> list[Outcome]:
    """On the untouched rows."""
    with open_task(target, task.untouched, options_for(task)) as opened:
        setup, items = Setup(variant, opened.caller), opened.dataset.items
        async with shared_store(opened, task.store) as shared:
            return await asyncio.gather(*(run_item(shared, setup, i, opened.scorer) for i in items))


def scores(found: Sequence[Outcome]) -> list[float]:
    return [outcome.score for outcome in found]


def print_fields(columns: Mapping[str, Sequence[Outcome]]) -> None:
    fields = list(columns["original"][0].fields)
    print(f"| Schema | Wholly right | {' | '.join(fields)} | Tokens in | Tokens out |")
    print("|---" * (len(fields) + 4) + "|")
    for name, found in columns.items():
        rates = [fmean(o.correct for o in found)]
        rates += [fmean(o.fields[f] for o in found if f in o.fields) for f in fields]
        tokens = (
            fmean(o.reply.input_tokens for o in found),
            fmean(o.reply.output_tokens for o in found),
        )
        cells = [name, *(f"{rate:.1%}" for rate in rates), *(f"{count:.0f}" for count in tokens)]
        print(f"| {' | '.join(cells)} |")


def print_table(columns: dict[str, list[float]]) -> None:
    found = columns["search"]
    print("| Schema | Accuracy (95% interval) | The search's lead (paired) |\n|---|---|---|")
    for name, column in columns.items():
        low, high = interval(column)
        lead = paired(column, found)
        print(
            f"| {name} | {sum(column) / len(column):.1%} ({low:.1%} to {high:.1%}) "
            f"| {lead.gain * 100:+.1f} ({lead.low * 100:+.1f} to {lead.high * 100:+.1f}) |"
        )


def arguments(description: str | None) -> tuple[Task, Path]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=OUT)
    parser.add_argument("--model", help="in the place of the task's own")
    parser.add_argument("--api-base")
    parser.add_argument("--calls", type=int, help="in the place of the task's budget")
    parser.add_argument("--seed", type=int, default=SEED, help="of the search")
    args = parser.parse_args()
    # A finished search is sealed, so another budget needs its own folder.
    folder = args.out / (f"{args.task}-{args.calls}" if args.calls else args.task)
    folder = folder.with_name(f"{folder.name}-seed-{args.seed}") if args.seed != SEED else folder
    folder.mkdir(parents=True, exist_ok=True)
    task = TASKS[args.task](args.data)
    model, calls = args.model or task.model, args.calls or task.calls
    task = replace(task, model=model, api_base=args.api_base, calls=calls, seed=args.seed)
    return replace(task, store=args.out / task.store.name), folder


def target_in(folder: Path, task: Task) -> Target:
    path = folder / "schema.py"
    path.write_text(task.source)
    return load_target(f"{path}:{task.class_name}")


async def main() -> None:
    task, folder = arguments(__doc__)
    target = target_in(folder, task)
    started = time.monotonic()
    result = await search(task, target, folder / "search")
    show(result, folder / "search")
    print(f"The search took {time.monotonic() - started:.0f} s, of this attempt.", flush=True)
    if not task.untouched:
        return
    found = {"original": await outcomes(task, target, target.variant())}
    fix = [edit for finding in target.findings() for edit in finding.edits]
    # The linter's fix comes last, since a reasoning field takes long to score.
    for name, edits in [("search", result.edits), *[("linter's fix", fix)] * bool(fix)]:
        print(f"{name}:", "; ".join(edit.summary() for edit in edits) or "no edit")
        found[name] = await outcomes(task, target, target.variant(edits))
        columns = {key: scores(each) for key, each in found.items()}
        (folder / SCORES).write_text(json.dumps(columns))
        print_table(columns)
        print_fields(found)


if __name__ == "__main__":
    asyncio.run(main())
