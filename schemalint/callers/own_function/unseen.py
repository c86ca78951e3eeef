"""For a function whose traffic we can't see, such as gRPC: each row counts as one call."""

import hashlib
import json
import time
from dataclasses import asdict, replace
from typing import Any

from schemalint.callers.caller import Answer, Send
from schemalint.callers.own_function import messages as m
from schemalint.callers.own_function.caller import OwnFunction
from schemalint.callers.own_function.program import Overlay, Program, Transcript
from schemalint.data.item import Item
from schemalint.llm.records import Price, Reply, Request
from schemalint.targets.variant import Variant


class WholeCall(dict[str, Any]):
    """Stands for the requests of one row, and knows how to run it."""

    overlay: Overlay
    arguments: dict[str, Any]


class WholeCalls:
    """The endpoint that is the function itself."""

    price: Price | None = None

    def __init__(self, program: Program, code: str) -> None:
        self.model = f"{program.name}()"
        self.code = code  # its fingerprint, since no request shows when it changes
        self._program = program

    @property
    def addresses(self) -> dict[str, str]:
        return {}

    def place(self, request: Request) -> str:
        return self.code

    async def send(self, request: Request) -> Reply:
        assert isinstance(request, WholeCall)
        started = time.perf_counter()
        end = (await self._program.call(request.overlay, request.arguments, self.send)).end
        seconds = time.perf_counter() - started
        if isinstance(end, m.Raised):
            return Reply(text=json.dumps(asdict(end)), finish="invalid", seconds=seconds)
        return Reply(text=json.dumps(end.value), seconds=seconds)

    def worst_cost(self, request: Request) -> None:
        return None

    def prepare(self) -> None:
        """The function brings its own keys."""

    def close(self) -> None:
        """The workers belong to the caller."""


class UnseenFunction(OwnFunction):
    client: WholeCalls

    def request(self, variant: Variant, item: Item) -> Request:
        return self._whole_call(self._overlay(variant), item)

    async def answer(self, variant: Variant, item: Item, send: Send) -> Answer:
        request = self.request(variant, item)
        reply = await send(request)
        answer = await super().answer(variant, item, send)  # from the reply just stored
        return replace(answer, request=dict(request), reply=reply, requests=1)

    async def _transcript(self, overlay: Overlay, item: Item, send: Send) -> Transcript:
        reply = await send(self._whole_call(overlay, item))
        said = json.loads(reply.text)
        return Transcript(end=m.Raised(**said) if reply.finish == "invalid" else m.Returned(said))

    def _whole_call(self, overlay: Overlay, item: Item) -> WholeCall:
        patch = hashlib.sha256(json.dumps([text for _, text in overlay]).encode()).hexdigest()
        call = WholeCall(code=self.client.code, patch=patch, input=item.input)
        call.overlay, call.arguments = overlay, self.function.arguments(item)
        return call
