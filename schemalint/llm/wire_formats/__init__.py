"""Requests and responses as they travel over HTTP, in each API's own format."""

from typing import Any
from urllib.parse import urlsplit

from schemalint.llm.wire_formats.apis import (
    AnthropicMessages,
    BedrockConverse,
    BedrockInvoke,
    Gemini,
    GeminiInteractions,
    OllamaChat,
    OpenAIChat,
    OpenAIResponses,
)
from schemalint.llm.wire_formats.base import Body, SchemaSlot, WireFormat

__all__ = ["FORMATS", "Body", "SchemaSlot", "WireFormat", "format_of"]

# The first that fits wins. Several have `messages`, so the plainest of those comes last.
FORMATS = {
    wire.name: wire
    for wire in (
        Gemini(),
        GeminiInteractions(),
        OpenAIResponses(),
        BedrockInvoke(),
        BedrockConverse(),
        AnthropicMessages(),
        OllamaChat(),
        OpenAIChat(),
    )
}


def format_of(body: Any, url: str = "") -> WireFormat | None:
    """The format of a request to a model, or None for any other request."""
    if not isinstance(body, dict):
        return None
    path = urlsplit(url).path.rstrip("/")
    fits = (w for w in FORMATS.values() if (w.serves(path, body) if url else w.resembles(body)))
    return next(fits, None)
