"""What a run needs of a caller."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from schemalint.callers.replies import Reading
from schemalint.data.item import Item
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import Client, Endpoint
from schemalint.llm.records import Mode, Reply, Request
from schemalint.targets.target import Target
from schemalint.targets.variant import Variant

T = TypeVar("T")
# Gets a reply through the run, which debits, caps, retries and stores each request.
Send = Callable[[Request], Awaitable[Reply]]
# A prompt that we build, the user's own function, or a logged request.
CallerKind = Literal["prompt", "call", "replay"]


class NeedsConnection(SchemalintError):
    """The user's function can't go on without sending something, and nothing may be sent."""


@dataclass(frozen=True)
class Answer:
    request: Request
    reply: Reply  # with the tokens, cost and time of all the item's requests
    reading: Reading
    requests: int = 1  # how many the item took


class HttpReply(Reply):
    """A reply with the response that it came in, so that an SDK can be given it again."""

    status: int
    content_type: str
    content: str  # in Base64
    rejection: str | None = None  # why the provider would not take the request


class Caller(Protocol):
    """How one item gets an answer under one edited target."""

    @property
    def kind(self) -> CallerKind: ...

    @property
    def client(self) -> Endpoint:
        """Where the run sends this caller's requests."""

    @property
    def mode(self) -> Mode: ...

    @property
    def identity(self) -> Mapping[str, str]:
        """What defines its requests, beyond the options that every run has."""

    @property
    def calls_per_item(self) -> float:
        """How many requests an item takes, as far as is known."""

    def in_mode(self, mode: Mode) -> "Caller":
        """The same caller, asking for the schema in another way."""

    def for_target(self, other: Target) -> "Caller":
        """The same caller, asking for another schema in the place of the task's."""

    def open_model(self) -> AbstractContextManager[Client]:
        """The model that it asks, for other questions. Raises `SchemalintError` if unknown."""

    async def begin(self, items: Sequence[Item], send: Send) -> None:
        """Called before all else is asked, with items that the original will answer anyway."""

    def request(self, variant: Variant, item: Item) -> Request:
        """The request for an item. Nothing is sent. Raises `UnsupportedMode`."""

    async def answer(self, variant: Variant, item: Item, send: Send) -> Answer:
        """Any reply gives an answer, usable or not. Errors from `send` are passed on."""


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run on a loop in another thread, since this one may have its own, as in a notebook."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(run)
        try:
            return outcome.result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)  # or it would go on spending
            raise
