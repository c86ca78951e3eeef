"""What the run sends to under `--call`: each of the function's requests, or else whole calls."""

import asyncio
import hashlib
import json
import os
import re
import secrets
import time
from base64 import b64encode
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from copy import copy
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from schemalint.callers.caller import HttpReply, Send
from schemalint.callers.own_function import messages as m
from schemalint.callers.own_function.processes import OwnRequest, WorkerEnded
from schemalint.callers.own_function.program import Overlay, Program, Transcript
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import Client, RequestLost, RequestRejected
from schemalint.llm.places import is_credential, place_of
from schemalint.llm.pricing import tariff_for
from schemalint.llm.provider_errors import lost, unreachable
from schemalint.llm.records import Price, Reply, Request
from schemalint.llm.replay import RawResponse, in_foreground, send_raw, with_limit
from schemalint.llm.same_model import client_like
from schemalint.llm.secrets import without_secrets
from schemalint.stored import digest

# By name, since they come from several HTTP libraries.
_CONNECT_ERRORS = {"ConnectionRefusedError", "ConnectError", "NewConnectionError", "gaierror"}
# These describe a terminal or a CI job, and differ between commands that are otherwise alike.
_OF_THE_SESSION = re.compile(
    r"_|SHLVL|OLDPWD|COLUMNS|LINES|DISPLAY|WINDOWID|STY|COLORTERM"
    r"|(I?TERM|SSH|TMUX|XDG|DBUS|VSCODE|PYTEST|GITHUB|RUNNER|CI|LITELLM_LOCAL|LITELLM_MODE)(_.*)?"
)
_LARGEST_HASHED = (
    20_000_000  # bytes; a larger file, such as a model's weights, is known by its time
)


class Relay:
    """The endpoint for a function's own requests, which its worker sends when the run allows.

    It is named and priced after the function's first request. Each other pays its own price.
    """

    def __init__(
        self, first: OwnRequest, price: Price | None, timeout: float, needs_price: bool
    ) -> None:
        self.model: str = first["model"]
        self.addresses: dict[str, str] = {}
        self._given, self._timeout, self._needs_price = price, timeout, needs_price
        self._first = first
        self._varying: set[str] = set()
        tariff = tariff_for(self.model, first.address, price)
        self.price = tariff.price if tariff else None
        if first.wire.schemas(first["body"]):
            self.note_schema_request(first)

    def note_schema_request(self, request: Request) -> None:
        """In a function of several steps, this is the one whose model is measured."""
        assert isinstance(request, OwnRequest)
        self.addresses = {request["model"]: request.address}

    def ignore_varying_headers(self, again: OwnRequest) -> None:
        """A header that differs when the same row is run twice is an id, whatever it is called."""
        self._varying = {name for name, _ in self._first.route.items() ^ again.route.items()}

    def place(self, request: Request) -> str:
        assert isinstance(request, OwnRequest)
        route = {name: each for name, each in request.route.items() if name not in self._varying}
        return place_of(request.url, route)

    def open_model(self) -> AbstractContextManager[Client]:
        first = self._first
        return client_like(
            first.wire, first.url, self.model, first.key, self.price, self._timeout, first.headers
        )

    def limited(self, request: Request, tokens: int) -> Request | None:
        assert isinstance(request, OwnRequest)
        body = with_limit(request.wire, request["body"], request["model"], tokens)
        if body is None or request.is_signed:
            return None
        shorter = copy(request)
        shorter["body"] = body
        return shorter

    def worst_cost(self, request: Request) -> float | None:
        if not isinstance(request, OwnRequest):  # It is a question of ours, for the same model.
            tariff = tariff_for(self.model, self._first.address, self._given)
            return tariff.worst_cost(request, request.get("max_tokens")) if tariff else None
        if tariff := tariff_for(request["model"], request.address, self._given):
            return tariff.worst_cost(request["body"], request.wire.max_tokens(request["body"]))
        if self._needs_price:
            raise SchemalintError(
                f"--max-cost needs a price, and that of {request['model']} is unknown: "
                "give --price IN,OUT, or cap the run with --max-calls"
            )
        return None

    async def send(self, request: Request) -> Reply:
        assert isinstance(request, OwnRequest)
        body = request["body"] if request.is_signed else in_foreground(request["body"])
        changed = None if body is request.own_body else json.dumps(body).encode()
        where = f"{request['model']} at {request.address}"
        responses: list[RawResponse] = []

        async def post() -> RawResponse:
            got = await asyncio.wrap_future(request.link.send(request.number, changed))
            if isinstance(got, m.Raised):
                is_down = _CONNECT_ERRORS.intersection(got.kinds)
                raise unreachable(where) if is_down else lost(where, got.summary)
            if not isinstance(got, m.Response):
                raise RequestLost(sent=isinstance(got, WorkerEnded))
            headers = {name.lower(): value for name, value in got.headers.items()}
            responses.append((got.status, headers, got.content))
            return responses[0]

        tariff, rejection = tariff_for(request["model"], request.address, self._given), None
        try:
            reply = await send_raw(post, request.wire, body, tariff, where, self._timeout)
        except RequestRejected as error:  # the function gets it too, since it may have a fallback
            reply, rejection = Reply(text="", finish="empty", cost=0.0), str(error)
        [(status, headers, content)] = responses
        if status >= 400 or rejection:
            content = without_secrets(content.decode(errors="replace"), body).encode()
        return HttpReply(
            **dict(reply),
            status=status,
            content_type=headers.get("content-type", "application/json"),
            content=b64encode(content).decode(),
            rejection=rejection,
        )

    def prepare(self) -> None:
        """The function brings its own keys."""

    def close(self) -> None:
        """The workers belong to the caller."""


class WholeCall(dict[str, Any]):
    """Stands for the requests of one row, and knows how to run it."""

    overlay: Overlay
    arguments: dict[str, Any]


class WholeCalls:
    """The endpoint that is the function itself, for when its requests can't be seen.

    No request shows when something changes. So the code, the environment and the files that the
    trial calls read are the place, and each answer is stored with all that had been read for it.
    """

    price: Price | None = None

    def __init__(self, program: Program, code: str, files: str) -> None:
        self.model = f"{program.name}()"
        self.addresses: dict[str, str] = {}
        self._program, self._code = program, code
        self._place = digest([files, sorted(settings_in(program.environment).items())])
        self._opening = secrets.token_hex(8)  # marks the answers that were got just now
        self._kept: dict[str, tuple[WholeCall, Transcript]] = {}

    def keep(self, input: str, arguments: dict[str, Any], trial: Transcript) -> None:
        """A trial call that ran to its end is that row's call, so that it is not paid for twice."""
        self._kept[repr(((), arguments))] = self.request((), input, arguments), trial

    async def count_trials(self, send: Send) -> None:
        """Put the trial calls on the run's account, whether or not it needs their answers."""
        for key, (call, _) in list(self._kept.items()):
            await self.current_reply(call, send)
            if key in self._kept:  # The store had this row's answer, but it was asked again.
                call["trial"] = self._opening
                await send(call)

    def place(self, request: Request) -> str:
        return self._place

    def request(self, overlay: Overlay, input: str, arguments: dict[str, Any]) -> WholeCall:
        patch = digest([text for _, text in overlay])
        call = WholeCall(code=self._code, patch=patch, input=input)
        call.overlay, call.arguments = overlay, arguments
        return call

    async def current_reply(
        self, request: Request, send: Send
    ) -> tuple[Reply, m.Returned | m.Raised]:
        """A stored answer that may be out of date leads on to a request for the next one."""
        while True:
            reply = await send(request)
            said = json.loads(reply.text)
            if said["opening"] == self._opening or said["state"] == state_of(said["read"]):
                break
            request["after"] = said["opening"]
        end = m.Raised(**said["end"]) if reply.finish == "invalid" else m.Returned(**said["end"])
        text = end.summary if isinstance(end, m.Raised) else json.dumps(end.value)
        return reply.model_copy(update={"text": text}), end

    async def send(self, request: Request) -> Reply:
        assert isinstance(request, WholeCall)
        started = time.perf_counter()
        overlay, arguments = request.overlay, request.arguments
        kept = self._kept.pop(repr((overlay, arguments)), None)
        transcript = kept[1] if kept else await self._program.call(overlay, arguments, self.send)
        seconds, end, survey = time.perf_counter() - started, transcript.end, transcript.survey
        read = sorted({*survey.files_read, *survey.project_files}) if survey else []
        # An exception may be an outage, which the next command should not inherit.
        lasts = survey and not survey.reads_elsewhere and isinstance(end, m.Returned)
        state = state_of(read) if lasts else None
        said = {"end": asdict(end), "opening": self._opening, "read": read, "state": state}
        reply = Reply(text=json.dumps(said), seconds=seconds)
        reply.finish = "invalid" if isinstance(end, m.Raised) else "stop"
        return reply

    def limited(self, request: Request, tokens: int) -> None:
        return None

    def worst_cost(self, request: Request) -> None:
        return None

    def prepare(self) -> None:
        """The function brings its own keys."""

    def close(self) -> None:
        """The workers belong to the caller."""


def settings_in(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that may shape a request."""
    return {
        name: value
        for name, value in environment.items()
        if not (is_credential(name) or _OF_THE_SESSION.fullmatch(name))
    }


def state_of(paths: Iterable[str]) -> str:
    """A digest of what these files and folders now hold. One that is missing counts as such."""
    states: list[object] = []
    for path in map(Path, paths):
        state: object = None
        with suppress(OSError):
            stat = path.stat()
            if path.is_dir():
                state = sorted(os.listdir(path))  # noqa: PTH208
            elif path.is_file():
                state = _content(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        states.append(state)
    return digest(states)


@lru_cache(maxsize=4096)
def _content(path: Path, size: int, *times: int) -> object:
    if size > _LARGEST_HASHED:
        return size, times[0]
    return hashlib.sha256(path.read_bytes()).hexdigest()
