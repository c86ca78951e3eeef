"""Let the embedded server's slots share the work of reading a prompt's common beginning.

Each slot remembers only its own last prompt. Without this, every slot would read each new
schema for itself, which on a CPU takes longer than answering.
"""

import asyncio
import hashlib
import json
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from schemalint.llm.prompts import before_reasks
from schemalint.llm.records import Request

_MAX_SAVED = 32  # about 40 kB a token each, for the default model, and twice that for Granite


def client_settings(key: str) -> dict[str, Any]:
    # Plain HTTP on loopback: no proxy applies, and loading certificates would be wasted.
    return {"headers": {"Authorization": f"Bearer {key}"}, "trust_env": False, "verify": False}


class PrefixCache:
    def __init__(self, slots: int, context: int, key: str) -> None:
        self._slots, self._context, self._key = slots, context, key
        self._address = ""
        self._reserved: dict[int, int] = {}  # the tokens that each busy slot may need
        self._held: dict[int, str] = {}  # the prefix that each slot has read
        self._saved: list[str] = []  # least recently used first
        self._folder = tempfile.TemporaryDirectory(prefix="schemalint-")
        self.folder = Path(self._folder.name)
        self._loop: asyncio.AbstractEventLoop | None = None

    def serve(self, address: str) -> None:
        """A new server has read nothing, and may lay out its context in another way."""
        self._address, self._held = address, {}
        self._keep(0)

    def close(self) -> None:
        self._folder.cleanup()

    @asynccontextmanager
    async def slot_for(self, request: Request, tokens: int) -> AsyncIterator[int]:
        """Wait for a slot and for room in the context, and load all that precedes the input."""
        primer = _primer(request)
        name = hashlib.sha256(json.dumps(primer).encode()).hexdigest()
        async with self._turn(tokens):
            idle = (slot for slot in range(self._slots) if slot not in self._reserved)
            slot = max(idle, key=lambda each: self._held.get(each) == name)
            self._reserved[slot] = tokens
        try:
            if self._held.get(slot) != name:
                async with self._loading:
                    await self._load(slot, name, primer)
                self._held[slot] = name
            yield slot
        finally:
            del self._reserved[slot]
            self._freed.set()

    def all_idle(self) -> AbstractAsyncContextManager[None]:
        """Wait for the requests that have a slot, and hold back the others."""
        return self._turn(self._context)

    @asynccontextmanager
    async def _turn(self, tokens: int) -> AsyncIterator[None]:
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._loop = loop
            self._queue = asyncio.Lock()
            self._freed = asyncio.Event()
            self._loading = asyncio.Lock()
        async with self._queue:
            while not self._has_room(tokens):
                self._freed.clear()
                await self._freed.wait()
            yield

    def _has_room(self, tokens: int) -> bool:
        """When a context that the slots share overflows, llama.cpp fails them all."""
        fits = sum(self._reserved.values()) + tokens <= self._context
        return len(self._reserved) < self._slots and (fits or not self._reserved)

    async def _load(self, slot: int, name: str, primer: Request) -> None:
        """A step that fails costs only time: the slot then reads the whole prompt itself."""
        if name in self._saved:
            self._saved.remove(name)
            await self._post(f"/slots/{slot}?action=restore", {"filename": name})
        else:
            await self._post("/v1/chat/completions", {**primer, "id_slot": slot})
            await self._post(f"/slots/{slot}?action=save", {"filename": name})
        self._saved.append(name)
        self._keep(_MAX_SAVED)

    def _keep(self, most: int) -> None:
        while len(self._saved) > most:
            (self.folder / self._saved.pop(0)).unlink(missing_ok=True)

    async def _post(self, path: str, body: dict[str, Any]) -> None:
        async with httpx.AsyncClient(timeout=None, **client_settings(self._key)) as http:
            with suppress(httpx.TransportError):
                await http.post(self._address + path, json=body)


def prompt_of(request: Request) -> Request:
    """What the chat template makes the prompt from."""
    switches = request.get("extra_body", {}).get("chat_template_kwargs", {})
    return {"messages": request["messages"], "chat_template_kwargs": switches}


def _primer(request: Request) -> Request:
    """The turns that precede the item's input, with nothing to generate."""
    messages = [*before_reasks(request["messages"])[:-1], {"role": "user", "content": ""}]
    return prompt_of(request) | {"messages": messages, "max_tokens": 1}
