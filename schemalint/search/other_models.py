"""The models that a search asks beside the one that it measures."""

from collections.abc import Callable
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack
from dataclasses import dataclass, replace

from schemalint.callers.built_prompt import BuiltPrompt
from schemalint.callers.caller import Caller
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import Client, Endpoint
from schemalint.llm.records import Price, Reply
from schemalint.runs.dispatcher import Dispatcher
from schemalint.runs.options import RunOptions
from schemalint.runs.task import Notify, Task, client_for, ignore, open_task
from schemalint.search.options import NO_PROPOSER, SearchOptions
from schemalint.search.teacher import Teacher, teacher_client


@dataclass
class OtherModels:
    """Opening them sends nothing. `connect` puts them on a run's store and caps."""

    proposer: Client | None = None
    no_proposer_because: str | None = None
    teacher: Client | None = None
    replaced: Caller | None = None

    @classmethod
    def open(
        cls, stack: ExitStack, task: Task, search: SearchOptions, notify: Notify = ignore
    ) -> "OtherModels":
        models = cls()
        if search.teacher:
            where = search.teacher, search.teacher_api_base, search.teacher_price
            models.teacher = stack.enter_context(teacher_client(task, *where, notify))
        if search.replaces or search.replaces_effort:
            models.replaced = _replaced(stack, task, search, notify)
            _require_price(task, models.replaced.client, "--replaces-price")
        if search.proposer is None:
            try:
                models.proposer = stack.enter_context(task.caller.open_model())
                _require_price(task, models.proposer, "--proposer and --proposer-price")
            except SchemalintError as error:
                models.proposer, models.no_proposer_because = None, str(error)
        elif search.proposer != NO_PROPOSER:
            models.proposer = stack.enter_context(_named_proposer(task, search, notify))
            _require_price(task, models.proposer, "--proposer-price")
        return models

    async def connect(
        self,
        stack: AsyncExitStack,
        task: Task,
        main: Dispatcher,
        on_reply: Callable[[Reply], None] | None = None,
    ) -> "Connections":
        async def beside(client: Endpoint | None) -> Dispatcher | None:
            """One of its own, since a dispatcher stops at the first fatal error."""
            if client is None:
                return None
            at_once = task.options.concurrency
            own = Dispatcher(client, main.store, main.limits, at_once, on_reply, main.bill)
            return await stack.enter_async_context(own)

        teacher = await beside(self.teacher)
        replaced = await beside(self.replaced.client if self.replaced else None)
        proposer = await beside(self.proposer)
        return Connections(
            self, main, proposer, Teacher(task, teacher, main) if teacher else None, replaced
        )


@dataclass(frozen=True)
class Connections:
    models: OtherModels
    main: Dispatcher
    proposer: Dispatcher | None
    teacher: Teacher | None
    replaced: Dispatcher | None


def _require_price(task: Task, client: Endpoint, flag: str) -> None:
    if task.options.max_cost is not None and client.price is None:
        raise SchemalintError(f"--max-cost needs the price of {client.model}: give {flag} IN,OUT")


def _address(task: Task, model: str, given: str | None) -> str | None:
    """A model of the same provider has the measured model's address."""
    is_same = model.partition("/")[0] == task.caller.client.model.partition("/")[0]
    return given or (task.options.api_base if is_same else None)


def _named_proposer(
    task: Task, search: SearchOptions, notify: Notify
) -> AbstractContextManager[Client]:
    model, run = str(search.proposer), task.options
    address = _address(task, model, search.proposer_api_base)
    if (model, address) == (task.caller.client.model, run.api_base):
        return task.caller.open_model()
    price: Price | None = search.proposer_price
    own = RunOptions(model=model, api_base=address, price=price, timeout=run.timeout)
    return client_for(own, notify)


def _replaced(stack: ExitStack, task: Task, search: SearchOptions, notify: Notify) -> Caller:
    own, effort = task.caller, search.replaces_effort
    model = search.replaces or own.client.model
    if isinstance(own, BuiltPrompt) and model == own.client.model and effort != own.effort:
        return replace(own, effort=effort)
    if task.caller.kind == "call":
        raise SchemalintError(
            "--replaces can't go with --call, since your function chooses the model: "
            "log its requests and use --replay"
        )
    if model == task.caller.client.model:
        raise SchemalintError(f"--replaces {model} is also the --model: give the cheaper one there")
    address = _address(task, model, search.replaces_api_base)
    options = replace(task.options, model=model, api_base=address, price=search.replaces_price)
    if isinstance(own, BuiltPrompt):
        return replace(own, client=stack.enter_context(client_for(options, notify)), effort=effort)
    if task.dataset.path is None:
        raise SchemalintError("--replaces needs the logged requests in a file: pass its path")
    return stack.enter_context(open_task(task.target, task.dataset.path, options)).caller
