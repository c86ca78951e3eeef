"""The user's project, running: its workers, and calls of the function in them.

A worker has one call at a time, so calls share no state that a plain loop would not. Several
calls are in flight because there are several workers.
"""

import asyncio
import json
import os
import sys
import time
from base64 import b64decode
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dotenv.main import DotEnv

from schemalint.callers.caller import HttpReply, NeedsConnection, Send, wait_for
from schemalint.callers.logged_effects import actions
from schemalint.callers.own_function import messages as m
from schemalint.callers.own_function.processes import Launcher, OwnRequest, Worker, WorkerEnded
from schemalint.callers.own_function.seal import Seal
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import RequestLost
from schemalint.llm.records import Reply, Request
from schemalint.rewrite.files import read_source
from schemalint.stored import digest
from schemalint.targets.interpreter import executable, is_ours, missing_module_advice

MAX_WORKERS = 32 if sys.platform == "linux" else 12  # forks share their libraries' memory
MAX_REQUESTS = 200  # in one call of the function
GRACE_SECONDS = 3.0  # for a trial call to end, once it has been stopped or blocked
SURVEYED_CALLS = 3
_WORTH_A_WORKER = 0.3  # seconds of waiting calls, for each worker that a schema has

Overlay = tuple[tuple[str, str], ...]  # files, and the text that stands in for each
# A trial call may be stopped at a request, and leave the program in a state that no plain loop
# would. So trials have workers of their own. A sealed one can't send anything.
Use = Literal["real", "trial", "sealed"]


class Kind(NamedTuple):
    """Workers of one kind can stand in for each other."""

    overlay: Overlay
    use: Use


class ImportFailed(SchemalintError):
    def __init__(self, message: str, blocked: list[str]) -> None:
        super().__init__(message)
        self.blocked = blocked


@dataclass
class Transcript:
    """One call of the function: what it asked and was told, and how it ended."""

    exchanges: list[tuple[Request, Reply]] = field(default_factory=list)
    end: m.Returned | m.Raised = field(default_factory=lambda: m.Returned(None))
    blocked: list[str] = field(default_factory=list)  # what the seal stopped
    stopped_at: OwnRequest | None = None  # the request at which it was ended
    survey: m.Survey | None = None  # of a function whose requests are not seen

    @property
    def asked_nothing(self) -> bool:
        """Whether it returned an answer with no attempt to reach anything."""
        tried = self.exchanges or self.stopped_at or self.blocked
        return isinstance(self.end, m.Returned) and not tried


class _Stop(Exception):
    """Ends a call at a request, whose reply the function does not get."""


class Program:
    def __init__(
        self,
        path: Path,
        name: str,
        timeout: float,
        notify: Callable[[str], None],
        agree: Callable[[str], bool],
        *,
        python: Path | None = None,
        first_step: bool = False,
    ) -> None:
        self.name = name
        self.first_step = first_step  # whether each call ends at its first request
        self.at_once = 1
        self.may_connect = False  # until the user agrees to spend, or a real call shows it
        self.was_blocked = False
        self.missed: set[str] = set()  # attributes that a call has looked for in vain
        self.reuses_trial_workers = True
        self.parameters = m.Imported([], [])
        self.survey = m.Survey()  # of the probes before `settle`
        self.environment = environment_of(path.resolve())
        self._timeout, self._notify, self._agree = timeout, notify, agree
        self._python = executable(python)
        self._launcher = Launcher(self._python, self.environment)
        search_path = [each for each in sys.path if each and is_ours(python)]
        startup = self._launcher.startup.name
        self._load = m.Load(str(path.resolve()), name, {}, search_path, startup, first_step)
        self._is_settled = False
        self._used: set[str] = set()
        self._passed: set[str] = set()
        self._idle: defaultdict[Kind, list[Worker]] = defaultdict(list)
        self._busy: Counter[Kind] = Counter()
        self._waiting: defaultdict[Kind, deque[asyncio.Future[Worker]]] = defaultdict(deque)
        self._imported: set[Overlay] = set()
        self._is_alone = False  # whether only one worker may live at a time
        self._growing: asyncio.Task[None] | None = None
        self._recent: deque[float] = deque(maxlen=3)  # the seconds that the last calls took
        self._finished = 0

    @property
    def trial_use(self) -> Use:
        return "trial" if self.may_connect else "sealed"

    def start(self) -> None:
        """Import the project, and learn the function's parameters."""
        kind = Kind((), self.trial_use)
        try:
            self._keep(kind, self._new_worker(kind))
        except ImportFailed as failed:
            if not failed.blocked:
                raise
            if not self.ask_to_connect(failed.blocked[0]):
                raise NeedsConnection(
                    f"{self.name} can't be imported with nothing sent, since the import has to "
                    f"{failed.blocked[0]}"
                ) from None
            self.start()

    def ask_to_connect(self, action: str) -> bool:
        if self.first_step and ("grpc" in self.survey.libraries or "grpc" in action):
            raise SchemalintError(
                f"{self.name} has to {action} and uses gRPC, where --tools could not stop it "
                "before a tool runs. Switch its client to REST, or use --replay"
            )
        if self._agree(
            f"{self.name} has to {action} before it makes any request that can be seen. To learn "
            "what it asks, a few trial rows must run for real, and that may be charged for."
        ):
            self.allow_connections()
        return self.may_connect

    def allow_connections(self) -> None:
        """Sealed workers end, since they may hold a lock or a port that the next one needs."""
        if not self.may_connect:
            self.may_connect = True
            self.end_idle("sealed")

    def end_idle(self, *uses: Use) -> None:
        for kind, workers in list(self._idle.items()):
            while workers and kind.use in uses:
                workers.pop().end()

    def settle(self, *, relays: bool) -> str:
        """Fix the project's code as it was imported, and give its fingerprint.

        Call this after the function has run, since it may import more. Later saves then do not
        reach the run.
        """
        survey, self._is_settled = self.survey, True
        texts = {path: read_source(Path(path)).text for path in sorted(survey.project_files)}
        self._load = replace(self._load, overlay=texts, relays=relays)
        self._launcher.preload = m.Preload(survey.libraries, survey.environment)
        return digest(sorted(texts.values()))

    def files_used(self) -> list[str]:
        surveys = [self.survey]
        for worker in [each for workers in list(self._idle.values()) for each in workers]:
            with suppress(WorkerEnded):
                surveys.append(worker.ask(m.TakeSurvey()))
        self._used.update(path for s in surveys for path in (*s.project_files, *s.files_read))
        return sorted(self._used)

    def probe(
        self,
        overlay: Overlay,
        arguments: Mapping[str, Any],
        replies: Mapping[str, Reply],
        use: Use | None = None,
    ) -> Transcript:
        """Run up to the first request that is not among `replies`, or else to the end."""
        kind, transcript = Kind(overlay, use or self.trial_use), Transcript()

        async def send(request: Request) -> Reply:
            if (reply := replies.get(json.dumps(request))) is not None:
                return reply
            assert isinstance(request, OwnRequest)
            transcript.stopped_at = transcript.stopped_at or request
            raise _Stop

        while (worker := self._idle_worker(kind)) is None:
            self._make_room()
            try:
                self._idle[kind].append(self._new_worker(kind))
            except ImportFailed as error:
                if not self._was_crowded(kind, error):
                    raise
        try:
            with suppress(_Stop):
                wait_for(self._converse(kind, worker, arguments, send, transcript))
        finally:
            self._keep(kind, worker)
        return transcript

    async def call(
        self, overlay: Overlay, arguments: Mapping[str, Any], send: Send, *, trial: bool = False
    ) -> Transcript:
        """Run the function once. Errors from `send` end the call, and are passed on."""
        if not trial:
            self.allow_connections()
        kind = Kind(overlay, self.trial_use if trial or self.first_step else "real")
        transcript = Transcript()

        async def send_and_stop(request: Request) -> Reply:
            assert isinstance(request, OwnRequest)
            if transcript.stopped_at:  # It came beside the first, whose reply will end the call.
                await asyncio.Future()
            transcript.stopped_at = request
            transcript.exchanges.append((request, await send(request)))
            raise _Stop

        self._waiting[kind].append(turn := asyncio.get_running_loop().create_future())
        self._schedule()
        try:
            worker, started = await turn, time.monotonic()
            with suppress(_Stop):
                sender = send_and_stop if self.first_step else send
                await self._converse(kind, worker, arguments, sender, transcript)
            self._recent.append(time.monotonic() - started)
            self._finished += 1
        finally:
            if turn.done() and not turn.cancelled() and turn.exception() is None:
                self._busy[kind] -= 1
                self._keep(kind, turn.result())
                self._schedule()
        return transcript

    def close(self) -> None:
        self._launcher.close()

    async def _converse(
        self,
        kind: Kind,
        worker: Worker,
        arguments: Mapping[str, Any],
        send: Send,
        transcript: Transcript,
    ) -> None:
        """Fill in the transcript. A worker that can't be used again is ended."""
        repeats: Counter[str] = Counter()
        relays: dict[asyncio.Task[None], OwnRequest] = {}
        held: dict[int, OwnRequest] = {}  # by identity, the requests that have had no reply

        async def relay(request: OwnRequest) -> None:
            try:
                if self.first_step:
                    await self._check_step(request)
                reply = await send(request)
            except RequestLost:
                heard.put_nowait(worker.end("crashed"))
            except Exception as error:
                heard.put_nowait(error)
            else:
                transcript.exchanges.append((request, reply))
                worker.active_at = time.monotonic()
                held.pop(id(request)).link.tell(m.Resume(request.number, _response_in(reply)))

        said: Any = None
        with worker.calling(m.RunRow(dict(arguments))) as heard:
            try:
                while isinstance(
                    said := await self._next(worker, heard, held, transcript), OwnRequest
                ):
                    held[id(said)] = self._numbered(said, repeats)
                    relays[asyncio.create_task(relay(said))] = said
                if isinstance(said, WorkerEnded):
                    summary = f"{self.name} {said}"
                    output = f"{summary}\n{self._launcher.last_output()}".strip()
                    said = m.Raised(["WorkerEnded"], summary, output)
                if isinstance(said, Exception):
                    self._take_survey(worker, transcript)
                    if kind.use != "real" and await _abandon(worker, heard, [*held.values()]):
                        held.clear()
                    raise said
                self._take_survey(worker, transcript)
                transcript.end = said
                self.missed.update(worker.missed)
            finally:
                for task in relays:
                    task.cancel()
                self._note_other_posts(worker)
                if held or not isinstance(said, m.Returned | m.Raised | Exception):
                    worker.retire()
        asked = [id(request) for request in relays.values()]
        transcript.exchanges.sort(key=lambda exchange: asked.index(id(exchange[0])))

    def _note_other_posts(self, worker: Worker) -> None:
        for address in [each for each in list(worker.passed) if each not in self._passed]:
            self._passed.add(address)
            self._notify(
                f"{self.name} also posts to {address}, which is no request for an answer. If that "
                "is paid for, as embeddings are, it is not in the cost or the caps, and a resumed "
                "run pays for it again."
            )

    async def _check_step(self, request: OwnRequest) -> None:
        for name, effect in actions(request["body"]):
            raise SchemalintError(
                f"--tools won't send {self.name}'s request, since it has {name}, which {effect}. "
                "Give --call a function whose request does without it"
            )
        if not request.has_tools:  # A guardrail may be asked beside the step, which then wins.
            await asyncio.sleep(GRACE_SECONDS)

    def _numbered(self, request: OwnRequest, repeats: Counter[str]) -> OwnRequest:
        """A function that asks the same again, to retry or to vote, gets a new reply."""
        text = json.dumps(request)
        if repeats[text]:
            request["repeat"] = repeats[text]
        repeats[text] += 1
        if repeats.total() > MAX_REQUESTS:
            raise SchemalintError(f"{self.name} made over {MAX_REQUESTS} requests for one row")
        return request

    async def _next(
        self,
        worker: Worker,
        heard: "asyncio.Queue[Any]",
        held: Mapping[int, OwnRequest],
        transcript: Transcript,
    ) -> Any:
        """A worker hangs when it is silent for the timeout, with no request to wait for."""
        while True:
            limit = min(self._timeout, GRACE_SECONDS) if transcript.blocked else self._timeout
            quiet = 0.0 if held else time.monotonic() - worker.active_at
            if quiet >= limit and heard.empty():
                if transcript.blocked:  # it would try again and again
                    self._take_survey(worker, transcript)
                return worker.end(f"hung for over {limit:g} seconds (--timeout)")
            with suppress(TimeoutError):
                async with asyncio.timeout(max(limit - quiet, 0.01)):
                    if not isinstance(said := await heard.get(), m.Blocked):
                        return said
                if not transcript.blocked:
                    worker.active_at = time.monotonic()
                transcript.blocked.append(said.action)
                self.was_blocked = True

    def _take_survey(self, worker: Worker, transcript: Transcript) -> None:
        """A survey takes a while, so once the code is settled few calls have one."""
        if not self._is_settled or not self._load.relays or self._finished < SURVEYED_CALLS:
            with suppress(WorkerEnded):
                transcript.survey = survey = worker.ask(m.TakeSurvey())
                self.survey = self.survey if self._is_settled else survey
                if survey.holds_lock:
                    self._go_alone("keeps a SQLite transaction open")
                if survey.shares_a_file:
                    self._go_alone("overwrites a file that it also reads")

    def _schedule(self) -> None:
        """Give idle workers to the calls that wait, and start one more if some still do."""
        room = 1 if self._is_alone else min(self.at_once, MAX_WORKERS)
        for kind, turns in list(self._waiting.items()):
            while turns and self._busy.total() < room:
                if turns[0].done():  # its call was cancelled
                    turns.popleft()
                elif worker := self._idle_worker(kind):
                    self._busy[kind] += 1
                    turns.popleft().set_result(worker)
                else:
                    break
            if not turns:
                del self._waiting[kind]
        is_growing = self._growing and not self._growing.done()
        if self._waiting and self._busy.total() < room and not is_growing:
            neediest = min(self._waiting, key=self._busy.__getitem__)
            self._growing = asyncio.create_task(self._grow(neediest))

    async def _grow(self, kind: Kind) -> None:
        """Start a worker, unless those that are there will soon have served the calls that wait."""
        is_needed = not self._busy[kind]
        if not is_needed:
            waiting = len(self._waiting.get(kind, ()))
            is_needed = waiting * min(self._recent, default=0) > _WORTH_A_WORKER * self._busy[kind]
        if not is_needed:
            finished = self._finished
            await asyncio.sleep(_WORTH_A_WORKER)
            is_needed = finished == self._finished
        try:
            if is_needed and kind in self._waiting:
                self._make_room()
                self._idle[kind].append(await asyncio.to_thread(self._new_worker, kind))
        except Exception as error:
            if not self._was_crowded(kind, error):
                for turn in self._waiting.pop(kind, ()):
                    if not turn.done():
                        turn.set_exception(error)
        self._growing = None
        self._schedule()

    def _was_crowded(self, kind: Kind, error: Exception) -> bool:
        """Whether an import failed because another worker holds a lock or a port."""
        if self._is_alone or not isinstance(error, ImportFailed) or error.blocked:
            return False
        if kind.overlay not in self._imported:  # the original shows whether the edit is at fault
            with suppress(ImportFailed):
                self._new_worker(Kind((), self.trial_use)).end()
                return False
        self._go_alone("can't be imported by two processes at once")
        return True

    def _go_alone(self, why: str) -> None:
        if not self._is_alone:
            self._is_alone = True
            self._notify(f"{self.name} {why}, so its rows run one at a time.")

    def _make_room(self) -> None:
        if self._is_alone:
            self.end_idle("real", "trial", "sealed")

    def _idle_worker(self, kind: Kind) -> Worker | None:
        while self._idle[kind]:
            if not (worker := self._idle[kind].pop()).ended:
                return worker
        return None

    def _keep(self, kind: Kind, worker: Worker) -> None:
        """Past the limit, the worker that has been idle for longest is ended."""
        if worker.is_retired:
            return
        if kind.use != "real" and not self.reuses_trial_workers:
            return worker.retire()
        self._make_room()
        self._idle[kind].append(worker)
        idle = [(each, workers) for workers in list(self._idle.values()) for each in workers]
        if len(idle) + self._busy.total() > MAX_WORKERS:
            oldest, workers = min(idle, key=lambda pair: pair[0].active_at)
            workers.remove(oldest)
            oldest.end()

    def _new_worker(self, kind: Kind) -> Worker:
        seal = Seal.of(self.environment) if kind.use == "sealed" else None
        order = replace(self._load, overlay=self._load.overlay | dict(kind.overlay), seal=seal)
        worker = self._launcher.launch(sealed=seal is not None)
        try:
            loaded = worker.ask(order)
        except WorkerEnded as ended:
            loaded = m.Raised([], "", f"the process {ended}\n{self._launcher.last_output()}")
        if isinstance(loaded, m.Raised):
            worker.end()
            problem = f"can't import {self.name} from {self._load.path}:\n{loaded.traceback}"
            if "ModuleNotFoundError" in loaded.kinds:
                problem += f"\n{missing_module_advice(self._python)}"
            raise ImportFailed(problem, worker.blocked)
        self.parameters = loaded
        self.was_blocked |= bool(worker.blocked)
        self._imported.add(kind.overlay)
        return worker


async def _abandon(worker: Worker, heard: "asyncio.Queue[Any]", held: list[OwnRequest]) -> bool:
    """End a call by an exception at its request. Returns whether the worker is free again."""
    if len(held) != 1 or held[0].link is not worker.link or worker.link.sending:
        return False
    worker.link.tell(m.Resume(held[0].number, "abandon"))
    with suppress(TimeoutError):
        async with asyncio.timeout(GRACE_SECONDS):
            while isinstance(said := await heard.get(), m.Blocked):
                pass
            return isinstance(said, m.Returned | m.Raised)
    return False


def _response_in(reply: Reply) -> m.Response:
    assert isinstance(reply, HttpReply)
    content = b64decode(reply.content)
    headers = {"content-type": reply.content_type, "content-length": str(len(content))}
    return m.Response(reply.status, headers, content)


def environment_of(path: Path) -> dict[str, str]:
    """Ours, over the `.env` files of the working directory and of the folders above `path`."""
    found = dict(os.environ)
    for folder in (Path.cwd(), *path.parents):
        if (folder / ".env").is_file():
            values = DotEnv(folder / ".env", encoding="utf-8-sig", override=False).dict()
            found = {name: value for name, value in values.items() if value is not None} | found
        if folder != Path.cwd() and (folder / ".git").exists():
            break
    return found
