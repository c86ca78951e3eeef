"""The task: all that defines a measurement. The command line and the API each build one."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from schemalint.callers.built_prompt import BuiltPrompt
from schemalint.callers.caller import Caller
from schemalint.callers.logged_request import Log, LoggedRequest, read_log
from schemalint.callers.own_function.caller import first_request, function_caller, open_program
from schemalint.callers.own_function.program import Program
from schemalint.data import templates
from schemalint.data.dataset import Dataset, KeepUnlabelled, Parameters, load_dataset
from schemalint.data.formats import Source, read_table
from schemalint.data.split import draw
from schemalint.data.tables import Table, listed
from schemalint.errors import SchemalintError
from schemalint.llm.client import open_client
from schemalint.llm.endpoint import Client
from schemalint.llm.providers import usual_mode
from schemalint.llm.records import Mode
from schemalint.llm.replay import ReplayClient
from schemalint.runs.flags import refuse_set
from schemalint.runs.options import RunOptions
from schemalint.schema.tool_lists import tokens_of, tools_in
from schemalint.scoring.metrics import Metric, metric_for
from schemalint.scoring.regressions import check_guards
from schemalint.scoring.scorer import Scorer
from schemalint.stored import digest
from schemalint.targets.json_target import JsonTarget
from schemalint.targets.target import Schema, Target, logged_target, target_of, tools_target
from schemalint.targets.tools import TOOL, ToolsTarget

Notify = Callable[[str], None]
Load = Callable[..., Dataset]  # `load_dataset`, less what only the caller knows


def ignore(_notice: str) -> None:
    """The `notify` of someone who does not listen."""


@dataclass(frozen=True)
class Task:
    target: Target
    caller: Caller
    dataset: Dataset
    scorer: Scorer
    options: RunOptions  # the seed, and the caps and places, which a resume may change

    @cached_property
    def metric(self) -> Metric:
        """Found when first asked for, since a teacher fills in labels as a run goes."""
        items = [*self.dataset.items, *(item for item in self.dataset.unlabelled if item.labels)]
        return metric_for(self.options.metric, items, self.scorer)

    def identity(self, command: str) -> dict[str, str]:
        """Under the names that a refusal to resume shows. A setting at its default is empty."""
        return {
            "command": command,
            "schema": self.target.fingerprint,
            "data": self.dataset.fingerprint,
            "seed": str(self.options.seed),
            "model": self.caller.client.model,
            "mode": self.caller.mode.value,
            "prompt": digest(self.options.prompt),
            "max-tokens": str(self.options.max_tokens),
            "scorer": self.scorer.fingerprint,
            "metric": "" if self.options.metric == "accuracy" else self.options.metric or "",
            "group": self.options.group or "",
            "guard": ",".join(sorted(set(self.options.guard))),
            **self.caller.identity,
        }

    @property
    def source(self) -> dict[str, str]:
        """Digests of what decides where its requests go, as far as is known before any is made."""
        return {
            "address": digest(self.options.api_base),
            "code": self.caller.identity.get("code", ""),
            "servers": digest(sorted(set(self.caller.client.addresses.values()))),
        }

    def stored_in(self, out: Path) -> "Task":
        return replace(self, options=replace(self.options, out=out))


def find_target(schema: Schema | None, data: Source, options: RunOptions) -> Target:
    """The target that the user named. With --replay, it is sent in the form that the log has."""
    named = None if schema is None else _named_target(schema, data, options)
    if options.replay:
        logged = _log(data, options, named).schema
        if not isinstance(logged.schema, list):
            return logged_target(logged.schema, logged.name, named)
        path = named and named.path
        target = tools_target(logged.schema, path or Path.cwd(), [str(path)] if path else [])
        target.spec = named.spec if named else None
        return target
    if named is None and options.tools:
        return _tools_of_function(data, options)
    if named is None:
        raise SchemalintError("name a schema, or take it from logged requests with --replay")
    return named


def _named_target(schema: Schema, data: Source, options: RunOptions) -> Target:
    """A list of one tool stands for its schema, unless the rows say whether to call it."""
    target = target_of(schema, 1 if options.tools else 2, python=options.python)
    if options.tools and not isinstance(target, ToolsTarget):
        raise SchemalintError(f"--tools measures a list of tools, and {target.name} is none")
    source = target.source if isinstance(target, JsonTarget) else None
    if source and tools_in(source.wrapped.document) and TOOL not in target.schema.root.names:
        has_column = read_table(data, [TOOL]).find(TOOL)
        return target_of(schema, 1, python=options.python) if has_column else target
    return target


def _tools_of_function(data: Source, options: RunOptions) -> Target:
    """Those in the first request that holds any. It is not sent."""
    unknown = ToolsTarget([{"name": "unknown"}])  # This is enough to tell labels from inputs.
    load = partial(_loader(data, unknown, options), unlabelled=True, reads_labels=False)
    with _program(options, ignore, first_step=True) as program:
        found = tools_in(first_request(program, _with_arguments(load, program))["body"])
        if found is None:
            raise SchemalintError(f"the request of {program.name} holds no tool of its own")
        return tools_target(found[1], _file_of(options.call), program.files_used())


@contextmanager
def open_task(
    target: Target,
    data: Source,
    options: RunOptions,
    notify: Notify = ignore,
    *,
    client: Client | None = None,
    other_prompts: str = "",
    unlabelled: KeepUnlabelled = False,
) -> Iterator[Task]:
    """Read and check everything, and send nothing.

    `client` stands in for the model named, and `other_prompts` may name columns too.
    """
    labels_at = target.variant().shapes.labels_at
    scorer = Scorer(options.compare, options.scorer, options.python, labels_at)
    log = _log(data, options, target) if options.replay else None
    load = partial(
        _loader(log.table if log else data, target, options),
        compares_prose=scorer.compares_prose,
        unlabelled=unlabelled,
    )
    with ExitStack() as stack:
        if options.call is not None:
            caller, dataset = _own_function(stack, target, load, options, notify)
        elif log:
            caller, dataset = _logged_request(stack, target, load, log, options, notify)
        else:
            dataset = _with_prompt_columns(load, target, f"{options.prompt} {other_prompts}")
            client = client or stack.enter_context(client_for(options, notify))
            caller, dataset = _built_prompt(client, target, dataset, options)
        if isinstance(target, ToolsTarget):
            dataset.notices.extend(_about_tools(target))
        if dataset.items and unlabelled != "blank":
            scorer.check(dataset.items)
            dataset.notices.append(scorer.describe(dataset.items))
            check_guards(options.guard, dataset.items)
            metric_for(options.metric, dataset.items, scorer)
        yield Task(target, caller, dataset, scorer, options)


def _loader(data: Source | Table, target: Target, options: RunOptions) -> Load:
    return partial(
        load_dataset,
        data,
        target.variant().shapes,
        inputs=options.inputs,
        template=options.template,
        labels=options.labels,
        label_names=options.label_names,
        slice_column=options.slice_column,
        group=options.group,
    )


def _about_tools(target: ToolsTarget) -> Iterator[str]:
    tokens = tokens_of(target.tools)
    yield f"The tools add about {tokens:,} tokens to every request. No tool is run."
    if target.source and target.source.unfound:
        names = listed(target.source.unfound)
        yield f"The source of {names} was not found, so no edit is made there."


def client_for(options: RunOptions, notify: Notify = ignore) -> AbstractContextManager[Client]:
    """Opening a client sends nothing and starts no model."""
    return open_client(
        options.model,
        api_base=options.api_base,
        price=options.price,
        max_tokens=options.max_tokens,
        timeout=options.timeout,
        notify=notify,
        temperature=options.temperature,
    )


def _with_prompt_columns(load: Load, target: Target, prompts: str) -> Dataset:
    names = sorted(templates.names(prompts) - set(target.schema.root.names))
    dataset = load(optional_columns=names)
    dataset.notices.extend(
        f"{{{name}}} in the system prompt is sent as it stands: it is no field, and no column "
        "that may be shown"
        for name in names
        if name not in dataset.extra_columns and name.isidentifier()
    )
    return dataset


def _built_prompt(
    client: Client, target: Target, dataset: Dataset, options: RunOptions
) -> tuple[Caller, Dataset]:
    effort, mode = options.reasoning_effort, options.mode or usual_mode(client.model)
    if isinstance(target, ToolsTarget):
        refuse_set(options, ["shots"], "a list of tools")
        mode = mode if options.mode not in (None, RunOptions.mode) else Mode.TOOL
    settings = {
        "temperature": options.temperature,
        "shots": options.shots,
        "reasoning-effort": effort,
    }
    identity = {name: str(value) for name, value in settings.items() if value}
    caller = BuiltPrompt(
        client, mode, options.prompt, dataset.extra_columns, identity=identity, effort=effort
    )
    if not options.shots:
        return caller, dataset
    items, shots = draw(dataset.items, examples=options.shots, limit=None, seed=options.seed)
    numbers = ", ".join(str(item.row) for item in shots)
    dataset.notices.append(f"items shown as shots, and never scored: {numbers}")
    return replace(caller, shots=shots), replace(dataset, items=items)


def _log(data: Source, options: RunOptions, target: Target | None) -> Log:
    return read_log(
        data, next(iter(options.inputs), None), options.replay_schema, target, options.tools
    )


def _logged_request(
    stack: ExitStack, target: Target, load: Load, log: Log, options: RunOptions, notify: Notify
) -> tuple[Caller, Dataset]:
    client = ReplayClient(
        ((entry.body, entry.url) for entry in log.entries),
        model=options.model or None,
        api_base=options.api_base,
        price=options.price,
        timeout=options.timeout,
        notify=notify,
    )
    stack.callback(client.close)
    return LoggedRequest(client, log, target), load(inputs=(), request_column=log.column)


def _file_of(call: Any) -> Path:
    return Path(call.rpartition(":")[0] if isinstance(call, str) else inspect.getfile(call))


def _program(
    options: RunOptions, notify: Notify, first_step: bool
) -> AbstractContextManager[Program]:
    assert options.call is not None
    call, python, agree = options.call, options.python, options.agree
    return open_program(call, options.timeout, notify, agree, python=python, first_step=first_step)


def _with_arguments(load: Load, program: Program) -> Dataset:
    return load(parameters=Parameters(program.parameters.required, program.parameters.optional))


def _own_function(
    stack: ExitStack, target: Target, load: Load, options: RunOptions, notify: Notify
) -> tuple[Caller, Dataset]:
    program = stack.enter_context(_program(options, notify, isinstance(target, ToolsTarget)))
    dataset = _with_arguments(load, program)
    caller = function_caller(
        program,
        target,
        dataset,
        concurrency=options.concurrency,
        price=options.price,
        timeout=options.timeout,
        needs_price=options.max_cost is not None,
        max_calls=options.max_calls,
        notify=notify,
    )
    if options.model not in (RunOptions.model, caller.client.model):
        notify(f"--model is not used: {program.name} asks {caller.client.model}.")
    return caller, dataset
