"""Everything about an `eval` that is settled before a call is made."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from schemalint.callers.built_prompt import BuiltPrompt, reasoning_field
from schemalint.callers.caller import Caller
from schemalint.compare.asking import relabelled
from schemalint.compare.location import DefaultOut, locate
from schemalint.compare.options import Grid
from schemalint.compare.rates import grid_metric
from schemalint.compare.result import Cell
from schemalint.compare.schemas import ComparedSchema, first_labels, match_schemas
from schemalint.data.dataset import KeepUnlabelled
from schemalint.data.formats import Source
from schemalint.data.item import Item
from schemalint.data.sampling import draw
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import Endpoint, Shot
from schemalint.runs.flags import refuse_set
from schemalint.runs.identity import digest
from schemalint.runs.measure import Setup
from schemalint.runs.options import RunOptions
from schemalint.runs.reuse import Reuse
from schemalint.runs.saved_task import save_task
from schemalint.runs.store import Store
from schemalint.runs.task import Notify, Task, client_for, ignore, open_task
from schemalint.scoring.metrics import ACCURACY, Metric
from schemalint.targets.target import Target

_OF_A_BUILT_PROMPT = ("modes", "prompts", "shots", "repair", "coerce", "reasks")
# Default run directories are named after these keys of each cell, so they must never change.
_IN_FINGERPRINT = {
    *("n", "valid_json", "schema_valid", "field_accuracy", "accuracy", "score", "fields"),
    *("intervals", "schema_name", "model", "mode", "prompt", "prompt_number", "shots"),
    *("shot_reasoning", "status", "reason", "slices", "failures", "recovery", "recovered"),
    *("input_tokens", "output_tokens", "seconds", "cost", "comparison", "diagnosis"),
    *("json_schema", "outcomes"),
}


@dataclass(frozen=True)
class PlannedCell:
    blank: Cell  # its settings, with nothing measured
    schema: ComparedSchema
    shots: list[Shot]
    setup: Setup


@dataclass(frozen=True)
class GridPlan:
    grid: Grid
    task: Task  # of the first schema and the first model
    clients: dict[str, Endpoint]  # by model
    schemas: list[ComparedSchema]
    cells: list[PlannedCell]
    items: list[Item]
    identity: dict[str, str]
    notices: list[str]
    reuse: Reuse | None = None

    @property
    def metric(self) -> Metric:
        if not self.task.dataset.items:
            return grid_metric(None, ACCURACY)
        return grid_metric(self.task.options.metric, self.task.metric)

    def open_store(self, *, preview: bool = False) -> Store:
        options = self.task.options
        return Store.open(options.out, options.storage, self.identity, self.reuse, preview=preview)

    def save(self) -> None:
        """For `label` and `confirm`, which go on from the stored replies and gate nothing."""
        grid = replace(self.grid, fresh=False, fail_under=None, baseline=None, write_baseline=False)
        save_task(self.task, [schema.target for schema in self.schemas[1:]], grid)

    def cells_of(self, model: str) -> list[PlannedCell]:
        return [cell for cell in self.cells if cell.blank.model == model]

    @property
    def fingerprint(self) -> str:
        """Of the whole grid, where `identity` lets a run gain cells."""
        return self.fingerprint_with(self.identity, len(self.items))

    def fingerprint_with(self, identity: Mapping[str, str], size: int) -> str:
        cells = [
            [cell.blank.model_dump(mode="json", include=_IN_FINGERPRINT), cell.shots]
            for cell in self.cells
        ]
        more = list(self.task.caller.identity.items())
        return digest([identity, cells, size, self.task.options.max_tokens, *more])


@contextmanager
def open_grid(
    targets: Sequence[Target],
    data: Source,
    options: RunOptions,
    grid: Grid,
    notify: Notify = ignore,
    default_out: DefaultOut | None = None,
) -> Iterator[GridPlan]:
    """The first of `targets` names the labels. Nothing is sent."""
    first, *others = dict.fromkeys(grid.models or [options.model])
    own = replace(options, model=first, labels=first_labels(targets, options.labels))
    if options.call is not None:
        refuse_set(grid, _OF_A_BUILT_PROMPT, "--call: your function builds the request")
    if options.replay:
        refuse_set(grid, _OF_A_BUILT_PROMPT, "--replay: each request is sent as it was logged")
    prompts = " ".join(filter(None, grid.prompts))
    keep: KeepUnlabelled = grid.unlabelled or "if-all"
    with (
        open_task(targets[0], data, own, notify, other_prompts=prompts, unlabelled=keep) as task,
        ExitStack() as stack,
    ):
        callers = [task.caller]
        for model in others:
            if not isinstance(task.caller, BuiltPrompt):
                raise SchemalintError("several models need a prompt that schemalint builds")
            client = stack.enter_context(client_for(replace(options, model=model), notify))
            callers.append(replace(task.caller, client=client))
        notices = list(task.dataset.notices)
        schemas = match_schemas(targets, task.dataset.fields, options.labels, notices)
        given = replace(task, options=replace(own, labels=options.labels))
        plan = partial(_plan, given, callers, schemas, grid, _identity(task), notices)
        yield locate(plan, default_out)


def _identity(task: Task) -> dict[str, str]:
    """What a budget belongs to. Each result is worked out afresh from the stored replies.

    So a run may gain or lose cells, or be scored in another way.
    """
    whole, dataset = task.identity("eval"), task.dataset
    identity = {name: whole[name] for name in ("command", "schema", "seed")}
    rows = [(item.input, item.labels) for item in (*dataset.items, *dataset.unlabelled)]
    return identity | {"data": digest(rows)}


def _plan(
    task: Task,
    callers: list[Caller],
    schemas: list[ComparedSchema],
    grid: Grid,
    identity: dict[str, str],
    notices: list[str],
    stable: bool,
) -> GridPlan:
    options, dataset = task.options, task.dataset
    items, examples = draw(
        [*dataset.items, *dataset.unlabelled],
        examples=max(grid.shots, default=0),
        limit=grid.limit,
        seed=options.seed,
        by_columns=dataset.inputs if stable else None,
    )
    if examples:
        numbers = ", ".join(str(item.row) for item in examples)
        notices = [*notices, f"items shown as shots, and scored in no cell: {numbers}"]
    cells = list(_cells(callers, schemas, examples, options, grid))
    clients = {caller.client.model: caller.client for caller in callers}
    plan = GridPlan(grid, task, clients, schemas, cells, items, identity, notices)
    if options.storage is None:
        return plan
    # In a shared database no directory keeps one grid's budget apart from another's.
    return replace(plan, identity=identity | {"grid": plan.fingerprint})


def _cells(
    callers: list[Caller],
    schemas: list[ComparedSchema],
    examples: list[Item],
    options: RunOptions,
    grid: Grid,
) -> Iterator[PlannedCell]:
    modes = dict.fromkeys(grid.modes or [callers[0].mode])
    prompts = list(enumerate(dict.fromkeys(grid.prompts or [options.prompt]), 1))
    choices = _reasoning_choices(grid, examples)
    for first, schema, mode, (number, prompt) in product(callers, schemas, modes, prompts):
        takes_reasoning = reasoning_field(schema.variant, schema.names.values()) is not None
        ways = dict.fromkeys(
            (count, wanted and count > 0 and takes_reasoning)
            for count, wanted in product(grid.shots or [0], choices)
        )
        for count, reasoning in ways:
            blank = Cell(
                schema=schema.title,
                model=first.client.model,
                mode=mode,
                prompt=prompt,
                prompt_number=number,
                shots=count,
                shot_reasoning=reasoning,
                json_schema=schema.variant.json_schema,
                names=schema.names,
            )
            caller, shown = first.for_target(schema.target), []
            if isinstance(caller, BuiltPrompt):
                shots = [relabelled(item, schema.names) for item in examples[:count]]
                caller = replace(
                    caller, mode=mode, prompt=prompt, shots=shots, shot_reasoning=reasoning
                )
                shown = caller.shown(schema.variant)
            yield PlannedCell(blank, schema, shown, Setup(schema.variant, caller))


def _reasoning_choices(grid: Grid, examples: list[Item]) -> Sequence[bool]:
    available = all(item.reasoning for item in examples)
    if any(grid.shot_reasoning) and not available:
        raise SchemalintError(
            f"shots with reasoning need a `reasoning` column, filled in {len(examples)} rows"
        )
    return grid.shot_reasoning or [available]
