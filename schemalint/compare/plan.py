"""Everything about an `eval` that is settled before a call is made."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Literal

from schemalint.callers.built_prompt import BuiltPrompt, reasoning_field
from schemalint.callers.caller import Caller
from schemalint.compare.asking import relabelled
from schemalint.compare.options import Grid
from schemalint.compare.rates import grid_metric
from schemalint.compare.result import Cell
from schemalint.data.dataset import KeepUnlabelled
from schemalint.data.formats import Source
from schemalint.data.item import Item
from schemalint.data.split import draw
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import Endpoint, Shot
from schemalint.llm.providers import usual_mode
from schemalint.runs import migrate
from schemalint.runs.flags import refuse_set
from schemalint.runs.measure import Setup
from schemalint.runs.options import RunOptions
from schemalint.runs.run_file import Reuse, RunFile, runs_beside
from schemalint.runs.saved_task import save_task
from schemalint.runs.store import Store
from schemalint.runs.task import Notify, Task, client_for, ignore, open_task
from schemalint.schema.vocabulary import fold
from schemalint.scoring.metrics import ACCURACY, Metric
from schemalint.stored import digest
from schemalint.targets.target import Target
from schemalint.targets.variant import Variant

DefaultOut = Callable[[object], Path]  # the directory for these settings
_DrawnBy = Literal["content", "position"]

_OF_A_BUILT_PROMPT = (
    *("modes", "reasoning_efforts", "prompts", "shots", "repair", "coerce", "reasks"),
)
# Default run directories are named after these keys of each cell, so they must never change.
_IN_FINGERPRINT = {
    *("n", "valid_json", "schema_valid", "field_accuracy", "accuracy", "score", "fields"),
    *("intervals", "schema_name", "model", "mode", "prompt", "prompt_number", "shots"),
    *("shot_reasoning", "status", "reason", "slices", "failures", "recovery", "recovered"),
    *("input_tokens", "output_tokens", "seconds", "cost", "comparison", "diagnosis"),
    *("json_schema", "outcomes"),
}


@dataclass(frozen=True)
class ComparedSchema:
    """`names` maps each labelled field of the first schema to this one's field for it."""

    title: str
    target: Target
    variant: Variant
    names: dict[str, str]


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

    @property
    def fingerprint(self) -> str:
        """Of the whole grid, where `identity` lets a run gain cells."""
        return self.fingerprint_with(self.identity, len(self.items))

    def fingerprint_with(self, identity: Mapping[str, str], size: int) -> str:
        cells = [
            [cell.blank.model_dump(mode="json", include=_IN_FINGERPRINT), cell.shots]
            for cell in self.cells
        ]
        more: list[object] = list(self.task.caller.identity.items())
        if any(efforts := [cell.blank.reasoning_effort for cell in self.cells]):
            more.append(efforts)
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
    own = replace(options, model=first, labels=_first_labels(targets, options.labels))
    if options.call is not None:
        refuse_set(grid, _OF_A_BUILT_PROMPT, "--call: your function builds the request")
    if options.replay:
        refuse_set(grid, _OF_A_BUILT_PROMPT, "--replay: each request is sent as it was logged")
    if targets[0].variant().shapes.tools:
        refuse_set(grid, ("shots", "repair", "coerce", "reasks"), "a list of tools")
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
            mode = options.mode or usual_mode(model)
            callers.append(replace(task.caller, client=client, mode=mode))
        notices = list(task.dataset.notices)
        schemas = _match_schemas(targets, task.dataset.fields, options.labels, notices)
        given = replace(task, options=replace(own, labels=options.labels))
        plan_by = partial(_plan, given, callers, schemas, grid, _identity(task), notices)
        plan, runs = _placed(plan_by("content"), default_out, "content")
        # A sample drawn by content outlasts added rows. But a run that drew by position goes on
        # doing so, since other shots would void all its replies. So does one in a shared database,
        # whose workers may have no directory in common to tell them.
        by_position = options.storage is not None or any(run.draw == "position" for run in runs)
        if by_position and grid.baseline is None:
            plan, _ = _placed(plan_by("position"), default_out, "position")
        yield plan


def _placed(
    plan: GridPlan, default_out: DefaultOut | None, by: _DrawnBy
) -> tuple[GridPlan, list[RunFile]]:
    """The plan in its directory, and the run there, or else those that it may go on from."""
    options, source, beside = plan.task.options, plan.task.source, []
    if (out := options.out) is None and default_out is not None:
        out = default_out([plan.fingerprint, options.api_base])
        beside = [pair for pair in runs_beside(out) if pair[1].address in (None, source["address"])]
    others = {
        path: run
        for path, run in beside
        if run.address or migrate.is_named_for(path, options.api_base, plan.fingerprint_with)
    }
    own = None
    with suppress(OSError):  # The store says what is wrong with the directory.
        own = None if out is None else RunFile.read(out)
    reuse = Reuse(plan.fingerprint, source, by, plan.grid.fresh, others)
    placed = replace(plan, task=plan.task if out is None else plan.task.stored_in(out), reuse=reuse)
    return placed, [own] if own else [run for _, run in beside]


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
    by: _DrawnBy,
) -> GridPlan:
    options, dataset = task.options, task.dataset
    items, examples = draw(
        [*dataset.items, *dataset.unlabelled],
        examples=max(grid.shots, default=0),
        limit=grid.limit,
        seed=options.seed,
        by_columns=dataset.inputs if by == "content" else None,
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
    efforts = dict.fromkeys(grid.reasoning_efforts or [options.reasoning_effort])
    asked = [
        (caller, schema, mode)
        for caller, schema in product(callers, schemas)
        for mode in dict.fromkeys(grid.modes or [caller.mode])
    ]
    prompts = list(enumerate(dict.fromkeys(grid.prompts or [options.prompt]), 1))
    choices = _reasoning_choices(grid, examples)
    for (first, schema, mode), effort, (number, prompt) in product(asked, efforts, prompts):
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
                reasoning_effort=effort,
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
                caller = replace(caller, mode=mode, effort=effort, prompt=prompt)
                caller = replace(caller, shots=shots, shot_reasoning=reasoning)
                shown = caller.shown(schema.variant)
            yield PlannedCell(blank, schema, shown, Setup(schema.variant, caller))


def _reasoning_choices(grid: Grid, examples: list[Item]) -> Sequence[bool]:
    available = all(item.reasoning for item in examples)
    if any(grid.shot_reasoning) and not available:
        raise SchemalintError(
            f"shots with reasoning need a `reasoning` column, filled in {len(examples)} rows"
        )
    return grid.shot_reasoning or [available]


def _first_labels(targets: Sequence[Target], labels: Mapping[str, str]) -> dict[str, str]:
    """The `--label` options that are not meant for one of the other schemas alone."""
    first, *others = (set(target.schema.root.names) for target in targets)
    elsewhere = set().union(*others) - first
    return {field: column for field, column in labels.items() if field not in elsewhere}


def _match_schemas(
    targets: Sequence[Target],
    labelled: list[str],
    labels: Mapping[str, str],
    notices: list[str],
) -> list[ComparedSchema]:
    schemas = []
    for title, target in zip(_titles(targets), targets, strict=True):
        variant = target.variant()
        names = _match(variant, labelled, labels)
        if not names:
            raise SchemalintError(
                f"{title} has no field for the label {labelled[0]!r}: "
                f"name one with --label FIELD={labels.get(labelled[0], labelled[0])}"
            )
        for name in labelled:
            if name not in names:
                notices.append(
                    f"{title} has no field for {name}, and is scored without it. "
                    "Cells are compared on the fields that all have"
                )
            elif names[name] != name:
                notices.append(f"{title}.{names[name]} is scored against the labels of {name}")
        schemas.append(ComparedSchema(title, target, variant, names))
    return schemas


def _match(variant: Variant, labelled: list[str], labels: Mapping[str, str]) -> dict[str, str]:
    fields = variant.schema.root.names
    names = {name: name for name in labelled if name in fields}
    by_column = {fold(labels.get(name, name)): name for name in labelled}
    for field in (field for field in fields if field not in names.values()):
        column = fold(labels.get(field, variant.wire_name(variant.name, field)))
        if column in by_column:
            names.setdefault(by_column[column], field)
        elif field in labels:
            raise SchemalintError(
                f"--label {field}={labels[field]}: every schema is scored on the same labels, "
                "and the first does not use that column"
            )
    missing = [name for name in labelled if name not in names]
    answers = (field.name for field in variant.schema.root.fields if not field.is_reasoning)
    spare = [field for field in answers if field not in names.values()]
    if len(missing) == len(spare) == 1:
        names[missing[0]] = spare[0]
    return names


def _titles(targets: Sequence[Target]) -> Iterable[str]:
    """Class names, told apart by file where they clash, and failing that by position."""
    names = [target.name for target in targets]
    by_file = [f"{s.path.name}:{s.name}" if s.path else s.name for s in targets]
    for position, (name, with_file) in enumerate(zip(names, by_file, strict=True), 1):
        if names.count(name) == 1:
            yield name
        else:
            yield with_file if by_file.count(with_file) == 1 else f"{name} ({position})"
