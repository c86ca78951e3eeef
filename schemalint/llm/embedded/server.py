"""The embedded model: llama.cpp's server, in a child process, on loopback."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import httpx

from schemalint.errors import SchemalintError
from schemalint.llm.embedded import server_process
from schemalint.llm.embedded.grammars import after_thinking, ending_with, grammar_of
from schemalint.llm.embedded.model_files import gguf_file, source_of
from schemalint.llm.embedded.prefix_cache import PrefixCache, client_settings, prompt_of
from schemalint.llm.endpoint import FatalProviderError, RequestRejected
from schemalint.llm.records import Request
from schemalint.schema.json_tree import without

SLOTS = 8
CONTEXT_TOKENS = 16_384  # for all the slots together
# At each effort, a model that thinks is made to answer after so many tokens of thought.
THINKING_TOKENS = {"none": 0, "minimal": 128, "low": 256, "medium": 1024, "high": 4096}
USUAL_EFFORT = "medium"

_TIMEOUT = 3600.0  # a slow reply is waiting for the CPU, and asking again would not help
_RUNTIME = ("xllamacpp", "llguidance", "gguf", "huggingface_hub", "ml_dtypes", "safetensors")


class LocalModel:
    """If `divided`, each slot has its own part of the context, until a request needs more.

    That is faster on a CPU, where slots that share a context each look through all of it.
    """

    def __init__(self, model: str, notify: Callable[[str], None], *, divided: bool = False) -> None:
        if missing := [package for package in _RUNTIME if find_spec(package) is None]:
            raise SchemalintError(
                f"the embedded model needs the `local` extra ({missing[0]} is missing): "
                "install schemalint again as '.[local]' from its clone, or choose another --model"
            )
        self._source = source_of(model)
        self._notify, self._is_divided = notify, divided
        self._process: subprocess.Popen[str] | None = None
        self._address = ""
        self._end_token = 0
        self._thinking_tags: list[int] = []  # the opening and closing tokens, if it can think
        self._key = secrets.token_hex()  # other users of the machine can reach the port
        self._prefixes = PrefixCache(SLOTS, CONTEXT_TOKENS, self._key)

    def start(self) -> None:
        """Fetch and load the model, unless it is running. A server that has died starts again."""
        if self._process is None or self._process.poll() is not None:
            try:
                self._address = self._serve(str(gguf_file(self._source, self._notify)))
            except SchemalintError as error:
                raise FatalProviderError(str(error)) from None
            self._prefixes.serve(self._address)
            self._ask_for_tokens()

    @property
    def access(self) -> tuple[str, str]:
        """The running server's OpenAI-style address, and its key."""
        return f"{self._address}/v1", self._key

    def stop(self) -> None:
        self._kill()
        self._prefixes.close()

    def _kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
        self._process, self._address = None, ""

    @asynccontextmanager
    async def routed(self, request: Request) -> AsyncIterator[Request]:
        """The request, addressed to a slot that is kept for it. Thought is on top of its limit."""
        if (grammar := grammar_of(request)) and (flaw := _flaw_in(grammar)):
            raise RequestRejected(f"the embedded model can't enforce this schema: {flaw}")
        extra_body, thinking = dict(request.get("extra_body", {})), self._thinking_tokens(request)
        if self._thinking_tags:
            extra_body["chat_template_kwargs"] = {"enable_thinking": bool(thinking)}
        if thinking:
            opening, closing = self._thinking_tags
            grammar = after_thinking(grammar, opening, closing, thinking)
        if grammar:
            extra_body["grammar"] = ending_with(grammar, self._end_token)
        request = without(request, "reasoning_effort") | {"extra_body": extra_body}
        request["max_tokens"] += thinking
        tokens = self._input_tokens(request) + request["max_tokens"]
        if self._is_divided and tokens >= CONTEXT_TOKENS // SLOTS:
            await self._join_contexts()
        async with self._prefixes.slot_for(request, tokens) as slot:
            api_base, api_key = self.access
            yield {
                **request,
                "model": "openai/embedded",
                "api_base": api_base,
                "api_key": api_key,
                "timeout": _TIMEOUT,
                "extra_body": {**extra_body, "id_slot": slot},
            }

    async def _join_contexts(self) -> None:
        async with self._prefixes.all_idle():
            if self._is_divided:
                self._is_divided = False
                self._kill()
                self.start()

    def _input_tokens(self, request: Request) -> int:
        """0 if the server can't say. The request itself then meets the cause, and names it."""
        with suppress(httpx.TransportError):
            counted = self._post("/v1/chat/completions/input_tokens", prompt_of(request))
            return int(counted.get("input_tokens", 0))
        return 0

    def _thinking_tokens(self, request: Request) -> int:
        effort = request.get("reasoning_effort", USUAL_EFFORT if self._thinking_tags else "none")
        if effort != "none" and not self._thinking_tags:
            raise FatalProviderError(
                f"{self._source} has no switch for thinking, so --reasoning-effort {effort} "
                "would change nothing"
            )
        return THINKING_TOKENS.get(effort, THINKING_TOKENS["high"])

    def _ask_for_tokens(self) -> None:
        facts = httpx.get(f"{self._address}/props", timeout=_TIMEOUT, **client_settings(self._key))
        self._end_token = self._tokens(facts.json()["eos_token"])[-1]
        tags = self._tokens("<think></think>")
        has_switch = "enable_thinking" in facts.json()["chat_template"]
        self._thinking_tags = tags if has_switch and len(tags) == 2 else []

    def _tokens(self, text: str) -> list[int]:
        return list(self._post("/tokenize", {"content": text})["tokens"])

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        settings = client_settings(self._key)
        return httpx.post(self._address + path, json=body, timeout=_TIMEOUT, **settings).json()

    def _serve(self, path: str) -> str:
        settings = {
            "path": path,
            "hostnames": ["127.0.0.1"],
            "api_keys": [self._key],
            "ui": False,
            "verbosity": -1,
            "warmup": False,
            "n_parallel": SLOTS,
            "n_ctx": CONTEXT_TOKENS,
            "kv_unified": not self._is_divided,
            "flash_attention": not self._is_divided,  # On a CPU it pays only for long prompts.
            "cache_ram_mib": 0,
            "slot_save_path": f"{self._prefixes.folder}{os.sep}",
        }
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", server_process.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is for the run, which still wants its replies
        )
        assert process.stdin and process.stdout
        print(json.dumps(settings), file=process.stdin, flush=True)
        if address := process.stdout.readline().strip():
            return address
        self._process = None
        _, errors = process.communicate()
        cause = errors.strip().rpartition("\n")[2] or f"exit status {process.returncode}"
        raise SchemalintError(f"{path}: llama.cpp can't load this as a model ({cause})")


@lru_cache(maxsize=256)
def _flaw_in(grammar: str) -> str:
    """Given a grammar that it can't compile, llama.cpp would silently generate without one."""
    from llguidance import LLMatcher

    failed, messages = LLMatcher.validate_grammar_with_warnings(grammar)
    return " ".join(messages[0].split())[:200] if failed else ""
