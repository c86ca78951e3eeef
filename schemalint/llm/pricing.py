"""What a call cost, what one is likely to use, and the most that it can cost."""

import base64
import io
import json
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from schemalint.llm.records import EFFORTS, Price, Reply, Request, Usage
from schemalint.rules.profiles import thinks_by_default
from schemalint.schema.paths import every, first

Facts = Mapping[str, Any]  # a model's entry in litellm's table

# Room for what a provider adds to a request, such as its own instructions on using tools.
_HIDDEN_TOKENS = 1000
# For a model whose limits are not listed.
_MOST_INPUT_TOKENS = 1_050_000
_MOST_OUTPUT_TOKENS = 128_000

_INPUT, _OUTPUT = "input_cost_per_token", "output_cost_per_token"
_WRITE = "cache_creation_input_token_cost"
_LENGTH_TIER = re.compile(rf"{_INPUT}(_above_(\d+)k_tokens)")
_ASKED_TIER = re.compile(r'"(?:service_?tier|speed|inference_geo)": (?:\{"type": )?"(\w+)"', re.I)

# The dearest image that we know of takes 48,169 tokens, on gpt-4o-mini. A page adds its text.
_IMAGE_TOKENS = 50_000
_PAGE_TOKENS = 60_000

# These are guesses, which a run's first replies put right. An attachment uses a share of its bound.
_USUAL_SHARE, _USUAL_FILE_TOKENS = 1 / 30, 10_000
_ANSWER_TOKENS, _FIELD_TOKENS, _MOST_ANSWER_TOKENS = 150, 12, 1000
_THOUGHT_TOKENS = dict(zip(EFFORTS, (0, 100, 600, 2000, 4000, 8000, 12_000), strict=True))
_SETTINGS_APART = ("generationConfig", "additionalModelRequestFields", "chat_template_kwargs")

_PART_LISTS = ("content", "parts", "input", "output")
_IMAGES = {"image", "image_url", "input_image"}
_FILES = {
    *("file", "input_file", "document", "document_url", "audio", "input_audio", "video"),
    *("video_url", "inlineData", "inline_data", "fileData", "file_data", "item_reference"),
}
# These bring in text that the provider holds.
_STORED = (
    *("previous_response_id", "previous_interaction_id", "conversation"),
    *("cachedContent", "cached_content"),
)
_PDF = re.compile(r"JVBERi0[\w+/=-]*")  # "%PDF-" in base64


@dataclass(frozen=True)
class Tariff:
    facts: Facts

    @property
    def price(self) -> Price:
        return Price(self.facts[_INPUT], self.facts[_OUTPUT])

    def cost(self, usage: Usage) -> float:
        def rate(key: str, unlisted: float = 1.0) -> float:
            return self._rate(key, unlisted, usage)

        long_key = f"{_WRITE}_above_{'12hr' if f'{_WRITE}_above_12hr' in self.facts else '1hr'}"
        short_writes = max(usage.cache_write_tokens - usage.long_cache_write_tokens, 0)
        apart = [
            (usage.cache_read_tokens, rate("cache_read_input_token_cost")),
            (short_writes, rate(_WRITE, 1.25)),
            (usage.long_cache_write_tokens, rate(long_key, 2.0)),
        ]
        fresh = max(usage.input_tokens - sum(tokens for tokens, _ in apart), 0)
        audio = min(usage.audio_tokens, fresh)
        reasoning = min(usage.reasoning_tokens, usage.output_tokens)
        parts = [
            *apart,
            (fresh - audio, rate(_INPUT)),
            (audio, rate("input_cost_per_audio_token")),
            (usage.output_tokens - reasoning, rate(_OUTPUT)),
            (reasoning, rate("output_cost_per_reasoning_token")),
        ]
        total = sum(tokens * price for tokens, price in parts)
        for tier in usage.tiers:
            total *= self.facts.get("provider_specific_entry", {}).get(tier, 1)
        return float(total + self.facts.get("input_cost_per_request", 0))

    def worst_cost(self, body: Request, max_tokens: int | None) -> float:
        """Every token that the request could use, at the dearest rate that it could pay."""
        window = self.facts.get("max_input_tokens") or _MOST_INPUT_TOKENS
        read = _input_bound(body, window) + _HIDDEN_TOKENS
        text = json.dumps(body)
        replies = max(map(int, re.findall(r'"(?:n|candidate_?[cC]ount)": (\d+)', text)), default=1)
        limit = max_tokens or self.facts.get("max_output_tokens") or _MOST_OUTPUT_TOKENS
        written = limit * max(replies, 1)
        inputs: list[dict[str, int]] = [{}]
        if _WRITE in self.facts or re.search('"(cache_control|cachePoint)":', text):
            inputs.append({"cache_write_tokens": read})
        if re.search('"(ttl|prompt_cache_retention)": "', text):
            inputs.append({"long_cache_write_tokens": read})
        if re.search('"(input_audio"|audio/|video/)', text):
            inputs.append({"audio_tokens": read})
        whole = Usage(input_tokens=read, output_tokens=written)
        return max(
            self.cost(
                whole.model_copy(update={**kind, "reasoning_tokens": thought, "tiers": tiers})
            )
            for kind in inputs
            for thought in (0, written)
            for tiers in ([], [tier.lower() for tier in _ASKED_TIER.findall(text)])
        )

    def bill(self, reply: Reply, body: Request, max_tokens: int | None) -> float:
        """What a reply cost. Without token counts, it is the most that it could have."""
        is_refused = reply.finish == "refusal"  # Its text may be the provider's, which is free.
        if reply.input_tokens and (reply.output_tokens or is_refused or not reply.text):
            return self.cost(reply)
        return self.worst_cost(body, 1 if is_refused and not reply.text else max_tokens)

    def _rate(self, key: str, unlisted: float, usage: Usage) -> float:
        """A price that is not listed is `unlisted` times the plain one, and rises as that does."""
        plain = _OUTPUT if key.startswith("output") else _INPUT
        # Some models charge more for the whole call once its input passes a number of tokens.
        lengths = [(int(t[2]) * 1000, t[1]) for t in map(_LENGTH_TIER.fullmatch, self.facts) if t]
        passed = sorted(tier for tier in lengths if usage.input_tokens > tier[0])[-1:]
        suffixes = [suffix for _, suffix in passed]
        suffixes += [f"_{tier}" for tier in usage.tiers if self.facts.get(f"{plain}_{tier}")]
        if listed := self.facts.get(key + "".join(suffixes)):
            return float(listed)
        rate = self.facts.get(key) or self.facts[plain] * unlisted
        for suffix in suffixes:
            rate *= (self.facts.get(plain + suffix) or self.facts[plain]) / self.facts[plain]
        return float(rate)


def tariff_from(facts: Facts, price: Price | None = None) -> Tariff | None:
    """The user's price, or the listed ones. There a zero stands for a price that nobody knows."""
    if price is not None:
        limits = {key: facts.get(key) for key in ("max_input_tokens", "max_output_tokens")}
        return Tariff({**limits, _INPUT: price.input, _OUTPUT: price.output})
    prices = {key: value for key, value in facts.items() if value is not None}
    for tier in prices.get("tiered_pricing", ()):
        start = int(tier.get("range", [0])[0]) // 1000
        suffix = f"_above_{start}k_tokens" if start else ""
        prices |= {key + suffix: rate for key, rate in tier.items() if "cost" in key}
    return Tariff(prices) if prices.get(_INPUT) and prices.get(_OUTPUT) else None


@cache
def tariff_for(model: str, url: str = "", price: Price | None = None) -> Tariff | None:
    return tariff_from(_facts_for(model, url), price)


@cache
def _facts_for(model: str, url: str = "") -> Facts:
    """For a model under the name that a request gives it. The URL says who charges for it."""
    host = (urlsplit(url).hostname or "").replace(".", "")
    name = re.sub("^(ft:[^:]+):.*", r"\1", model)  # a fine-tuned model pays its base's price
    table = _table()

    def seller(key: str) -> str:
        return re.split("[_-]", table[key].get("litellm_provider") or "?")[0]

    named = [key for key in table if f"/{key}".endswith(f"/{name}")]
    keys = [key for key in named if key == name or seller(key) in f"{host} {name}"]
    # The owner of an address comes last in it, as in openai.azure.com.
    best = min(keys, key=lambda key: (-host.rfind(seller(key)), len(key)), default="")
    return table.get(best, {})


def likely_usage(model: str, body: Request) -> Usage:
    """A guess from a request alone, in any format. The output grows with the schema."""
    parts: list[Any] = []
    text = json.dumps(_text_of(body, parts), ensure_ascii=False).encode(errors="replace")
    attached = sum(int(_USUAL_SHARE * _tokens(part)) or _USUAL_FILE_TOKENS for part in parts)
    fields = len(re.findall(rb'\\?"type\\?":', text))
    answer = min(max(_FIELD_TOKENS * fields, _ANSWER_TOKENS), _MOST_ANSWER_TOKENS)
    thought = likely_thought(model, body)
    read = len(text) // 4 + attached
    return Usage(input_tokens=read, output_tokens=answer + thought, reasoning_tokens=thought)


def likely_thought(model: str, body: Request) -> int:
    """The reasoning tokens to expect, by the request's settings or else the model's default."""
    name = model.rpartition("/")[2].lower()
    facts = _facts_for(model) or _facts_for(name)
    settings = [body, *every(body, *_SETTINGS_APART)]
    switch = first(settings, "*.thinking.type", "*.enable_thinking", "*.think")
    effort = first(settings, "*.reasoning_effort", "*.reasoning.effort", "*.think")
    effort = effort or first(settings, "*.thinkingLevel", "*.thinkingConfig.thinkingLevel")
    if (budget := thinking_budget(body)) is not None and budget >= 0:
        return min(budget, _THOUGHT_TOKENS["high"])
    if switch in (False, "disabled"):
        return 0
    # The rule book knows which models of the three large makers can think, but only do if asked.
    is_other = facts.get("supports_reasoning") and not re.search("claude|gemini|gpt", name)
    if not (effort or switch or budget or is_other or thinks_by_default(model)):
        return 0
    effort = effort or first(body, "output_config.effort") or "medium"
    return _THOUGHT_TOKENS.get(str(effort).lower(), _THOUGHT_TOKENS["medium"])


def thinking_budget(body: Request) -> int | None:
    """The tokens that a request sets aside for thinking. Gemini takes -1 for "as needed"."""
    settings = [body, *every(body, *_SETTINGS_APART)]
    budget = first(settings, "*.thinking.budget_tokens", "*.thinkingConfig.thinkingBudget")
    return budget if isinstance(budget, int) else None


@cache
def _table() -> dict[str, Facts]:
    """Read from litellm's own file, since importing litellm takes seconds."""
    path = "litellm/model_prices_and_context_window_backup.json"
    file = Path(str(distribution("litellm").locate_file(path)))
    table: dict[str, Facts] = json.loads(file.read_bytes())
    return table


def _input_bound(body: dict[str, Any], window: int) -> int:
    """No token of text is shorter than a byte. What can't be sized may fill the model's window."""
    parts: list[Any] = []
    size = len(json.dumps(_text_of(body, parts), ensure_ascii=False).encode(errors="replace"))
    if any(body.get(key) for key in _STORED):
        return size + window
    return size + min(sum(_tokens(part) or window for part in parts), window)


def has_attachments(body: dict[str, Any]) -> bool:
    parts: list[Any] = []
    _text_of(body, parts)
    return bool(parts)


def _text_of(value: Any, attached: list[Any], key: str = "") -> Any:
    """The value without its attachments, which are added to `attached`."""
    if isinstance(value, dict):
        return {name: _text_of(child, attached, name) for name, child in value.items()}
    if not isinstance(value, list):
        return value
    kept = []
    for part in value:
        if key == "images" and isinstance(part, str):
            attached.append({"type": "image"})
        elif key in _PART_LISTS and isinstance(part, dict) and _kinds(part) & (_IMAGES | _FILES):
            attached.append(part)
        else:
            kept.append(_text_of(part, attached))
    return kept


def _kinds(part: dict[str, Any]) -> set[str]:
    return {str(part["type"])} if "type" in part else set(part)


def _tokens(part: dict[str, Any]) -> int:
    """Zero if they can't be bounded."""
    if _kinds(part) & _IMAGES or re.search('"(data:)?image/', text := json.dumps(part)):
        return _IMAGE_TOKENS
    return _pages(pdf[0]) * _PAGE_TOKENS if (pdf := _PDF.search(text)) else 0


@lru_cache(maxsize=16)
def _pages(encoded: str) -> int:
    """Zero if they can't be counted."""
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        return len(PdfReader(io.BytesIO(base64.urlsafe_b64decode(encoded))).pages)
    except Exception:  # a damaged file raises errors of many kinds
        return 0
