"""GEPA optimizes the prompt, with the same model, rows and calls that the search gets.

python -m benchmarks.gepa_baseline banking DATA_DIR

Needs `gepa==0.1.4`. Every reply is stored, so the same command resumes.
"""

import asyncio
import json
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any

import gepa

from benchmarks.real_model import (
    arguments,
    options_for,
    outcomes,
    print_table,
    scores,
    search,
    shared_store,
    target_in,
)
from benchmarks.tasks import SEED, Task
from schemalint.data.item import Item
from schemalint.runs.dispatcher import Dispatcher
from schemalint.runs.measure import Setup, run_item
from schemalint.runs.task import Task as OpenTask
from schemalint.runs.task import open_task
from schemalint.scoring.outcome import Outcome
from schemalint.targets.target import Target

VALIDATION = 30  # items, so that the calls allow a dozen candidates
REFLECTION_TOKENS = 800


class Adapter:
    """GEPA runs in a thread. A request that it repeats is free, as it is for the search."""

    propose_new_texts = None

    def __init__(self, task: OpenTask, dispatcher: Dispatcher) -> None:
        self._task, self._dispatcher, self._loop = task, dispatcher, asyncio.get_running_loop()
        self.requests: set[str] = set()
        self.validated_at: dict[str, int] = {}  # the calls that each prompt had taken

    def _wait_for(self, *jobs: Coroutine[Any, Any, Any]) -> list[Any]:
        futures = [asyncio.run_coroutine_threadsafe(job, self._loop) for job in jobs]
        return [future.result() for future in futures]

    def evaluate(
        self, batch: list[Item], candidate: dict[str, str], capture_traces: bool = False
    ) -> Any:
        caller: Any = self._task.caller
        setup = Setup(self._task.target.variant(), replace(caller, prompt=candidate["prompt"]))
        asks = (run_item(self._dispatcher, setup, item, self._task.scorer) for item in batch)
        found: list[Outcome] = self._wait_for(*asks)
        self.requests.update(json.dumps(outcome.request) for outcome in found)
        if len(batch) == VALIDATION:
            self.validated_at.setdefault(candidate["prompt"], len(self.requests))
        texts, marks = [o.reply.text for o in found], scores(found)
        return gepa.EvaluationBatch(texts, marks, found if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        records = [
            {
                "Inputs": outcome.input,
                "Generated Outputs": outcome.reply.text,
                "Feedback": f"{'Right' if outcome.correct else 'Wrong'}. "
                f"The right answer is {json.dumps(outcome.expected)}.",
            }
            for outcome in eval_batch.trajectories
        ]
        return {"prompt": records}

    def reflect(self, prompt: Any) -> str:
        """Free text from the same model."""
        usual = self._task.caller.request(self._task.target.variant(), self._task.dataset.items[0])
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        request = {key: usual[key] for key in ("model", "temperature") if key in usual}
        request |= {"messages": messages, "max_tokens": REFLECTION_TOKENS}
        self.requests.add(json.dumps(request))
        return str(self._wait_for(self._dispatcher.call(request))[0].text)


async def prompts_found(task: Task, target: Target) -> list[tuple[int, float, str]]:
    """The calls made, the validation score and the text of each prompt that GEPA accepted."""
    with open_task(target, task.rows, options_for(task)) as opened:
        items = opened.dataset.items
        async with shared_store(opened, task.store) as dispatcher:
            adapter: Any = Adapter(opened, dispatcher)
            result = await asyncio.to_thread(
                gepa.optimize,
                {"prompt": task.prompt},
                trainset=items[VALIDATION:],
                valset=items[:VALIDATION],
                adapter=adapter,
                reflection_lm=adapter.reflect,
                stop_callbacks=lambda _state: len(adapter.requests) >= task.calls,
                max_metric_calls=10 * task.calls,  # in case it only repeats itself
                seed=SEED,
            )
    print(f"GEPA made {len(adapter.requests)} calls, and kept {len(result.candidates)} prompts.")
    prompts = [candidate["prompt"] for candidate in result.candidates]
    found = zip(prompts, result.val_aggregate_scores, strict=True)
    return [(adapter.validated_at[prompt], score, prompt) for prompt, score in found]


async def main() -> None:
    task, folder = arguments(__doc__)
    target = target_in(folder, task)
    found = await prompts_found(task, target)
    (folder / "gepa-prompts.json").write_text(json.dumps(found, indent=1))
    columns = {}
    for quarter in (0, 1, 2, 3, 4):
        calls = task.calls * quarter // 4
        # Its last iteration may run past the budget, and counts all the same.
        known = [each for each in found if each[0] <= calls or quarter == 4] or found[:1]
        _, _, prompt = max(known, key=lambda each: each[1])
        marks = await outcomes(replace(task, prompt=prompt), target, target.variant())
        columns[f"GEPA, {calls} calls"] = scores(marks)
    for name, calls in (("half-search", task.calls // 2), ("search", task.calls)):
        result = await search(replace(task, calls=calls), target, folder / name)
        column = scores(await outcomes(task, target, target.variant(result.edits)))
        print(f"With {calls} calls allowed, the search made {result.calls}: {result.verdict}.")
        print_table(columns | {"search": column})


if __name__ == "__main__":
    asyncio.run(main())
