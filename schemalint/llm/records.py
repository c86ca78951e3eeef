"""What is asked of a model, and what comes back."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel

# The keyword arguments of one litellm call, as JSON data, with no key or address in them.
Request = dict[str, Any]
# A turn of a conversation, in OpenAI's shape: a role, and a text or a list of content parts.
Message = dict[str, Any]
# "invalid" is a reply that the provider or the request ruled out, however well its text reads.
Finish = Literal["stop", "length", "refusal", "empty", "invalid"]
# How long a model may think before it answers, from the least to the most.
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Mode(StrEnum):
    JSON_SCHEMA = "json-schema"
    TOOL = "tool"
    STRICT_TOOL = "strict-tool"
    JSON_MODE = "json-mode"
    PROMPT = "prompt"
    PLAIN = "plain"
    REGEX = "regex"
    TEXT = "text"


class Failure(StrEnum):
    """Why a reply could not be scored."""

    REFUSAL = "refusal"
    EMPTY = "empty"
    CUT_OFF = "cut-off"
    INVALID_JSON = "invalid-json"
    OFF_SCHEMA = "off-schema"
    VALIDATOR = "validator"
    EXCEPTION = "exception"  # the user's function raised, though the reply was usable


@dataclass(frozen=True)
class Price:
    """US dollars a token."""

    input: float
    output: float


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if 0 < cost < 0.0001:
        return "<$0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


class Usage(BaseModel):
    """The tokens of one call. The counts after the first two are parts of those."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    long_cache_write_tokens: int = 0  # of those written, the ones kept for an hour or more
    audio_tokens: int = 0  # of the input
    reasoning_tokens: int = 0
    tiers: list[str] = []  # kinds of service that may have their own price, such as "priority"


class Reply(Usage):
    """What a provider answered. `text` is the content, or a tool call's arguments."""

    text: str
    calls: list[tuple[str, str]] = []  # It has each tool that was called, with its arguments.
    finish: Finish = "stop"
    cost: float | None = None
    seconds: float = 0.0

    def ran_into(self, limit: int) -> bool:
        """Whether this limit ended it, and not the context window."""
        return self.finish == "length" and not 0 < self.output_tokens < 0.9 * limit
