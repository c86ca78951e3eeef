"""Sends each request once, within the caps, however many tasks and workers ask for it."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self

from schemalint.callers.caller import HttpReply
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import (
    CutOff,
    Endpoint,
    EndpointDown,
    FatalProviderError,
    RequestLost,
    RequestRejected,
    TransientError,
)
from schemalint.llm.provider_errors import is_about_length
from schemalint.llm.records import Reply, Request, dollars
from schemalint.runs.bill import Bill, Expected, Forecast
from schemalint.runs.ledger import Claim, Limits, Spending
from schemalint.runs.retries import LONGEST_RETRY_AFTER, retrying
from schemalint.runs.store import Store
from schemalint.stored import digest

POLL_SECONDS = 0.03
INTERRUPT_GRACE_SECONDS = 3.0
FAILURES_OF_AN_OUTAGE = 3  # in a row
_LIMITED = (
    "So that --max-cost holds, some requests went out with a lower limit on output tokens than "
    "their own. A reply that such a limit cuts off is asked again, and is never scored."
)


class BudgetSpent(SchemalintError):
    """The call would pass a cap, or eat into what is kept for later."""

    def __init__(self, message: str, *, is_cost: bool = False) -> None:
        super().__init__(message)
        self.is_cost = is_cost  # whether that cap is --max-cost


class _Attempt(NamedTuple):
    """A request as it is to be sent, and the most that it can cost."""

    request: Request
    debit: Spending
    limit: int | None = None  # on its output, if the cap has set one


def request_key(client: Endpoint, request: Request) -> str:
    """A reply belongs to its request, and to the place that the request went to."""
    return f"{digest([client.model, request])}@{client.place(request)}"


def stored_reply(store: Store, client: Endpoint, request: Request) -> Reply | None:
    """Raises `RequestRejected` if that is what was stored."""
    return _reply(store.answer(request_key(client, request)), client)


def _reply(answer: dict[str, Any] | None, client: Endpoint) -> Reply | None:
    if answer is None:
        return None
    if "rejected" in answer:
        raise RequestRejected(answer["rejected"])
    reply = (HttpReply if "status" in answer else Reply)(**answer)
    if reply.cost is None and (price := client.price) is not None:
        reply.cost = reply.input_tokens * price.input + reply.output_tokens * price.output
    return reply


def require_price(client: Endpoint, max_cost: float | None) -> None:
    if max_cost is not None and client.price is None:
        raise SchemalintError(
            f"--max-cost needs a price, and that of {client.model} is unknown: give "
            "--price IN,OUT in dollars for a million tokens, or cap the run with --max-calls"
        )


class Dispatcher:
    """Use it with `async with`, so that replies on their way are stored when the run stops.

    `on_reply` hears of each reply that was not already in the store when it was asked for.
    """

    def __init__(
        self,
        client: Endpoint,
        store: Store,
        limits: Limits,
        concurrency: int,
        on_reply: Callable[[Reply], None] | None = None,
        bill: Bill | None = None,
    ) -> None:
        require_price(client, limits.max_cost)
        self.client = client
        self.store = store
        self.limits = limits
        self.bill = bill or Bill()
        self._forecast = Forecast(store)
        self._cut_at: dict[str, int] = {}  # by key, the cap's limit that a reply ran into
        self._ledger = store.ledger
        self._concurrency = concurrency
        self._on_reply = on_reply
        self._slots = asyncio.Semaphore(1)  # the rest open once the endpoint has answered
        self._answered = False
        self._flights: dict[str, asyncio.Task[Reply]] = {}
        self._sending: set[str] = set()
        self._stopped: Exception | None = None
        self._paused_until = 0.0
        self._failures = 0  # since the last answer
        self._probe: str | None = None  # the one request that is sent during an outage
        self._claimed: set[str] = set()
        self._claimed_at = 0.0

    async def call(self, request: Request, *, keep_calls: int = 0, keep_cost: float = 0.0) -> Reply:
        """The reply, from the store if it is there. `keep_*` is budget to leave untouched."""
        self._check_running()
        key = request_key(self.client, request)
        while (flight := self._flights.get(key)) is not None and not flight.done():
            # Whoever started it may have kept more back, or have lost its worker.
            with suppress(BudgetSpent, RequestLost):
                return await asyncio.shield(flight)
        if (reply := self._stored(key)) is not None:
            return reply
        # A task of its own, so that cancelling the asker does not lose a paid reply.
        flight = asyncio.create_task(
            self._fly(key, request, self.limits.less(keep_calls, keep_cost))
        )
        self._flights[key] = flight
        flight.add_done_callback(_mark_seen)
        return await asyncio.shield(flight)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        """Send nothing more, and wait for the calls in flight: briefly, after an interrupt."""
        self._stopped = self._stopped or SchemalintError("the run has stopped")
        flights = dict(self._flights)
        for key, flight in flights.items():
            if key not in self._sending:
                flight.cancel()
        interrupted = error is not None and not isinstance(error, Exception)
        try:
            if flights:
                grace = INTERRUPT_GRACE_SECONDS if interrupted else None
                await asyncio.wait(flights.values(), timeout=grace)
        finally:
            for flight in flights.values():
                flight.cancel()
            await asyncio.gather(*flights.values(), return_exceptions=True)

    def _stored(self, key: str) -> Reply | None:
        return _reply(self.store.answer(key), self.client)

    async def _fly(self, key: str, request: Request, limits: Limits) -> Reply:
        try:
            reply = None
            while reply is None:
                async with self._slots:
                    reply = await self._send_unless_taken(key, request, limits)
                reply = reply or await self._await_other_worker(key)
            if self._on_reply is not None:
                self._on_reply(reply)
            return reply
        except (BudgetSpent, RequestRejected, RequestLost):
            raise
        except Exception as error:
            self._stopped = self._stopped or error
            raise
        finally:
            del self._flights[key]

    async def _await_other_worker(self, key: str) -> Reply | None:
        """The other worker's reply, or None if it gave up or died."""
        if (reply := self._stored(key)) is not None:
            return reply
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self._check_running()
            if key not in self._live_claims():
                return self._stored(key)

    def _live_claims(self) -> set[str]:
        """One query for all who wait."""
        if time.monotonic() - self._claimed_at >= POLL_SECONDS:
            self._claimed = self._ledger.claimed()
            self._claimed_at = time.monotonic()
        return self._claimed

    def _check_running(self) -> None:
        if self._stopped is not None:
            raise self._stopped

    async def _send_unless_taken(self, key: str, request: Request, limits: Limits) -> Reply | None:
        claimed = False
        try:
            async for retry in retrying(answered_before=self._answered):
                with retry:
                    expected = self._forecast.of(self.client, request)
                    if (attempt := await self._claim(key, request, expected, limits)) is None:
                        break
                    claimed = True
                    with self.bill.holding(expected):
                        return await self._send(key, attempt, expected)
        except BaseException:
            if claimed:
                with suppress(SchemalintError):  # if not now, the claim ends with this worker
                    self._ledger.release(key)
            raise
        finally:
            if self._probe == key:
                self._probe = None
        return None

    async def _claim(
        self, key: str, request: Request, expected: Expected | None, limits: Limits
    ) -> _Attempt | None:
        """None if another worker has the request."""
        while True:
            self._check_running()
            if (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
                continue
            if self._failures >= FAILURES_OF_AN_OUTAGE:  # retries by all would use up the budget
                self._probe = self._probe or key
                if self._probe != key:
                    await asyncio.sleep(POLL_SECONDS)
                    continue
            if expected and not self.bill.has_room(expected):
                await asyncio.sleep(POLL_SECONDS)
                continue
            claim, attempt = self._try_to_claim(key, request, expected, limits)
            match claim:
                case Claim.GRANTED:
                    return attempt
                case Claim.TAKEN:
                    return None
                case Claim.OUT_OF_CALLS:
                    raise BudgetSpent(f"--max-calls {self.limits.max_calls} is spent")
                case Claim.OUT_OF_MONEY:
                    raise self._out_of_money(attempt, expected)
                case Claim.WAIT:
                    await asyncio.sleep(POLL_SECONDS)
                    self._live_claims()  # what a dead worker holds will never be given back

    def _try_to_claim(
        self, key: str, request: Request, expected: Expected | None, limits: Limits
    ) -> tuple[Claim, _Attempt]:
        """The request as it is if the cap has room for its worst, or else with a lower limit.

        An ample limit is better than a wait for the calls in flight, but a tight one is not.
        """
        worst = self.client.worst_cost(request)
        debit = Spending(1, unpriced_calls=1) if worst is None else Spending(1, worst)
        claim, attempt = self._ledger.claim(key, debit, limits), _Attempt(request, debit)
        choices = expected.limits(self._cut_at.get(key, 0)) if expected else []
        for place, tokens in enumerate(choices):
            if not (claim is Claim.OUT_OF_MONEY or (claim is Claim.WAIT and place == 0)):
                break
            shorter = self.client.limited(request, tokens)
            if shorter and (less := self.client.worst_cost(shorter) or 0.0) < attempt.debit.cost:
                attempt = _Attempt(shorter, Spending(1, less), tokens)
                claim = self._ledger.claim(key, attempt.debit, limits)
        return claim, attempt

    def _out_of_money(self, attempt: _Attempt, expected: Expected | None) -> BudgetSpent:
        worst = attempt.debit.cost
        message = (
            f"--max-cost {self.limits.max_cost:g} leaves no room for another call, "
            f"which could cost {dollars(worst)}"
        )
        if expected and worst > 10 * expected.cost and attempt.limit is None:
            message += " (a limit on output tokens in your own request lowers that)"
        return BudgetSpent(message, is_cost=True)

    async def _send(self, key: str, attempt: _Attempt, expected: Expected | None) -> Reply:
        debit = attempt.debit
        refund = Spending(cost=-debit.cost, unpriced_calls=-debit.unpriced_calls)
        self._sending.add(key)
        try:
            reply = await self._exchange(key, attempt)
        except RequestRejected as rejection:
            stored = {"rejected": str(rejection), "checked": True}  # by its whole body
            self._ledger.settle(key, refund, json.dumps(stored))
            self._note_answer()
            raise
        except FatalProviderError as error:
            self._ledger.settle(key, refund if error.sent else refund._replace(calls=-1))
            advice = "once that is mended, the same command resumes"
            raise FatalProviderError(f"{str(error).rstrip('.')} ({advice})") from None
        except RequestLost as lost:
            self._ledger.settle(key, Spending() if lost.sent else refund._replace(calls=-1))
            if lost.sent:
                self.bill.charge(expected, None)
            raise
        except CutOff as cut:
            self._ledger.settle(key, refund.plus(_paid(cut.reply, debit)))
            self.bill.charge(expected, cut.reply)
            raise
        except TransientError as error:
            self._ledger.settle(key, _failure_correction(error, refund))
            if error.may_be_billed:
                self.bill.charge(expected, None)
            self._failures += 1
            self._check_running()
            self._pause(error.retry_after)
            raise
        finally:
            self._sending.discard(key)
        self._ledger.settle(key, refund.plus(_paid(reply, debit)), json.dumps(reply.model_dump()))
        self.bill.charge(expected, reply)
        self._forecast.learn(expected, reply)
        self._note_answer()
        return reply

    async def _exchange(self, key: str, attempt: _Attempt) -> Reply:
        """What a cap's limit brings about is never taken for the request's own outcome."""
        if (limit := attempt.limit) is None:
            return await self.client.send(attempt.request)
        self.bill.note(_LIMITED)
        try:
            reply = await self.client.send(attempt.request)
            rejection = reply.rejection if isinstance(reply, HttpReply) else None
        except RequestRejected as error:
            if not is_about_length(rejection := str(error)):
                raise
        if rejection and is_about_length(rejection):
            raise FatalProviderError(
                f"--max-cost needs a limit of {limit:,} output tokens, but "
                f"{rejection.rstrip('.')}. Set a limit in your own request, or use --max-calls"
            )
        if reply.ran_into(limit):
            self._cut_at[key] = limit
            raise CutOff(f"--max-cost left room for only {limit:,} tokens of a reply", reply)
        return reply

    def _pause(self, seconds: float | None) -> None:
        """A rate limit is on the account, so every call waits, not just the refused one."""
        if seconds is not None and seconds <= LONGEST_RETRY_AFTER:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _note_answer(self) -> None:
        self._failures = 0
        if not self._answered:
            self._answered = True
            for _ in range(self._concurrency - 1):
                self._slots.release()


def _paid(reply: Reply, debit: Spending) -> Spending:
    if debit.unpriced_calls:
        return Spending(0, 0.0, 1, reply.input_tokens, reply.output_tokens)
    return Spending(cost=debit.cost if reply.cost is None else reply.cost)


def _failure_correction(error: TransientError, refund: Spending) -> Spending:
    if isinstance(error, EndpointDown):
        return refund._replace(calls=-1)
    return Spending() if error.may_be_billed else refund


def _mark_seen(flight: asyncio.Task[Reply]) -> None:
    """Keep asyncio from logging the error of a call whose asker has gone."""
    if not flight.cancelled():
        flight.exception()
