"""Let the embedded server's slots share the work of reading a prompt's common beginning.

Each slot remembers only its own last prompt. Without this, every slot would read each new
schema for itself, which on a CPU takes longer than answering.
"""

import asyncio
import hashlib
import json
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from schemalint.llm.prompts import before_reasks
from schemalint.llm.records import Request

_MAX_SAVED = 32  # about 40 kB a token each, for the default model, and twice that for Granite
_BYTES_A_TOKEN = 2.5  # fewer than in most text, so that lengths are overestimated


def client_settings(key: str) -> dict[str, Any]:
    # Plain HTTP on loopback: no proxy applies, and loading certificates would be wasted.
    return {"headers": {"Authorization": f"Bearer {key}"}, "trust_env": False, "verify": False}


class PrefixCache:
    def __init__(self, slots: int, context: int, key: str) -> None:
        self._context = context
        self._reserved: dict[int, float] = {}  # the tokens that each busy slot may need
        self._key = key
        self._folder = tempfile.TemporaryDirectory(prefix="schemalint-")
        self.folder = Path(self._folder.name)
        self._idle: dict[int, str | None] = dict.fromkeys(range(slots))  # the prefix each holds
        self._saved: list[str] = []  # least recently used first
        self._loop: asyncio.AbstractEventLoop | None = None

    def close(self) -> None:
        self._folder.cleanup()

    @asynccontextmanager
    async def slot_for(self, request: Request, address: str) -> AsyncIterator[int]:
        """Wait for a slot and for room in the context, and load all that precedes the input."""
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._loop = loop
            self._queue = asyncio.Lock()
            self._freed = asyncio.Event()
            self._loading = asyncio.Lock()
        primer = _primer(request)
        name = hashlib.sha256(json.dumps(primer).encode()).hexdigest()
        size = len(json.dumps(request["messages"], ensure_ascii=False).encode())
        tokens = size / _BYTES_A_TOKEN + request.get("max_tokens", 0)
        async with self._queue:
            while not self._has_room(tokens):
                self._freed.clear()
                await self._freed.wait()
        slot = max(self._idle, key=lambda idle: self._idle[idle] == name)
        held, self._reserved[slot] = self._idle.pop(slot), tokens
        try:
            if held != name:
                async with self._loading:
                    await self._load(address, slot, name, primer)
                held = name
            yield slot
        finally:
            self._idle[slot] = held
            del self._reserved[slot]
            self._freed.set()

    def _has_room(self, tokens: float) -> bool:
        """The slots share one context, and llama.cpp fails them all when it overflows."""
        fits = sum(self._reserved.values()) + tokens <= self._context
        return bool(self._idle) and (fits or not self._reserved)

    async def _load(self, address: str, slot: int, name: str, primer: Request) -> None:
        """A step that fails costs only time: the slot then reads the whole prompt itself."""
        if name in self._saved:
            self._saved.remove(name)
            await self._post(f"{address}/slots/{slot}?action=restore", {"filename": name})
        else:
            await self._post(f"{address}/v1/chat/completions", {**primer, "id_slot": slot})
            await self._post(f"{address}/slots/{slot}?action=save", {"filename": name})
        self._saved.append(name)
        if len(self._saved) > _MAX_SAVED:
            (self.folder / self._saved.pop(0)).unlink(missing_ok=True)

    async def _post(self, url: str, body: dict[str, Any]) -> None:
        async with httpx.AsyncClient(timeout=None, **client_settings(self._key)) as http:
            with suppress(httpx.TransportError):
                await http.post(url, json=body)


def _primer(request: Request) -> Request:
    """The turns that precede the item's input, with nothing to generate."""
    messages = [*before_reasks(request["messages"])[:-1], {"role": "user", "content": ""}]
    switches = request.get("extra_body", {}).get("chat_template_kwargs", {})
    return {"messages": messages, "chat_template_kwargs": switches, "max_tokens": 1}
