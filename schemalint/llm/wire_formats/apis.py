"""Each API's wire format: where its schemas, limits and replies are, and how it is addressed."""

import re
from collections.abc import Callable
from typing import Any

from schemalint.llm.records import Usage
from schemalint.llm.wire_formats.base import Body, Event, ReplyParts, SchemaSlot, WireFormat
from schemalint.schema.gemini import Spelling, json_schema_of
from schemalint.schema.json_tree import Node, without
from schemalint.schema.paths import count, every, first


def _with_thinking(answer: ReplyParts, has_thought: object = False) -> ReplyParts:
    """Where a model thought and no count says how long, it is the output that does not show."""
    usage, (_, tag, shown) = answer.usage, answer.text.rpartition("</think>")
    if (has_thought or tag or shown.lstrip().startswith("<think>")) and not usage.reasoning_tokens:
        shown = shown.partition("<think>")[0] + "".join(text for _, text in answer.calls.values())
        hidden = usage.output_tokens - len(shown.strip()) // 3
        # A model whose thinking is switched off may still write the empty tags.
        is_empty = re.match(r"\s*(<think>)?\s*</think>", answer.text)
        usage.reasoning_tokens = 0 if is_empty else min(max(hidden, 1), usage.output_tokens)
    return answer


class OpenAIFormat(WireFormat):
    prefix = "openai"
    key_variables = ("OPENAI_API_KEY",)
    address_variables = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
    address = "https://api.openai.com/v1"


class OpenAIChat(OpenAIFormat):
    """OpenAI's Chat Completions, which most other servers and gateways speak too."""

    name = "openai-chat"
    path = "(/deployments/(?P<model>[^/]+))?(/chat)?/completions|:(streamR|r)awPredict"
    route = "/chat/completions"
    conversation = ("messages", "prompt")
    marks = ("messages",)
    limits = ("max_completion_tokens", "max_tokens")
    responses = (
        "response_format.json_schema.schema",
        "response_format.schema",
        "structured_outputs.json",
        "guided_json",
    )
    tools = ("tools.*.function.parameters", "functions.*.parameters")

    def error_in(self, event: Event) -> Any:
        return first(event, "error", "choices.*.error", "x_groq.error")

    def answer(self, body: Body, events: list[Event]) -> ReplyParts:
        answer = ReplyParts()
        for event in events:
            if usage := first(event, "usage", "x_groq.usage"):
                answer.usage = _openai_usage(usage, event.get("service_tier"))
            if "choices" in event and len(events) == 1 and not first(event, "choices.*.delta"):
                answer.ending = "stop"
            for choice in every(event, "choices.*"):
                if not choice.get("index"):
                    _add_choice(answer, choice)
        said = every(events, "*.choices.*.message", "*.choices.*.delta")
        thought = (
            "*.reasoning_content",
            "*.reasoning",
            "*.thinking_blocks",
            "*.content.*.thinking",
        )
        return _with_thinking(answer, any(every(said, *thought)))


def _add_choice(answer: ReplyParts, choice: Event) -> None:
    message = first(choice, "message", "delta") or {"content": choice.get("text")}
    content = message.get("content") or ""
    answer.text += content if isinstance(content, str) else "".join(every(content, "*.text"))
    answer.refusal += message.get("refusal") or ""
    for place, call in enumerate(every(message, "tool_calls.*", "function_call")):
        function = call.get("function", call)
        key = call.get("index", place) if "delta" in choice else place
        answer.add_call(key, function.get("name"), function.get("arguments"))
    answer.ending = choice.get("finish_reason") or answer.ending


def _openai_usage(usage: Event | None, tier: str | None) -> Usage:
    """Of either of OpenAI's APIs, with what litellm and other gateways add."""
    read = count(usage, "prompt_tokens", "input_tokens")
    written = count(usage, "completion_tokens", "output_tokens")
    given = first(usage, "prompt_tokens_details", "input_tokens_details")
    made = first(usage, "completion_tokens_details", "output_tokens_details")
    return Usage(
        input_tokens=read,
        # Some servers count reasoning only in the total.
        output_tokens=max(written, count(usage, "total_tokens") - read if read else 0),
        cache_read_tokens=count(given, "cached_tokens") or count(usage, "prompt_cache_hit_tokens"),
        cache_write_tokens=count(given, "cache_write_tokens")
        or count(given, "cache_creation_tokens")
        or count(usage, "cache_creation_input_tokens"),
        long_cache_write_tokens=count(
            given,
            "cache_write_tokens_details.ttl_12h_tokens",
            "cache_creation_token_details.ephemeral_1h_input_tokens",
        ),
        audio_tokens=count(given, "audio_tokens"),
        reasoning_tokens=count(made, "reasoning_tokens") or count(usage, "reasoning_tokens"),
        tiers=[*filter(None, [tier]), *every(usage, "service_tier", "speed", "inference_geo")],
    )


class OpenAIResponses(OpenAIFormat):
    """OpenAI's Responses API."""

    name = "openai-responses"
    path = "/responses"
    route = "/responses"
    conversation = ("input", "prompt", "previous_response_id", "conversation")
    marks = ("model", "text.format", "tools", "instructions")
    limits = ("max_output_tokens",)
    responses = ("text.format.schema",)
    tools = ("tools.*.parameters", "tools.*.tools.*.parameters")

    def error_in(self, event: Event) -> Any:
        return first(event, "error", "response.error") or (event.get("type") == "error" and event)

    def answer(self, body: Body, events: list[Event]) -> ReplyParts:
        """A stream ends with the whole response."""
        response = (every(events, "*.response") or events)[-1]
        answer = ReplyParts(
            usage=_openai_usage(response.get("usage"), response.get("service_tier"))
        )
        done = [e["item"] for e in events if e.get("type") == "response.output_item.done"]
        for place, item in enumerate(response.get("output") or done):
            if item.get("type") == "function_call":
                answer.add_call(place, item.get("name"), item.get("arguments"))
            elif item.get("type") == "message" and item.get("phase") != "commentary":
                answer.text += "".join(every(item, "content.*.text"))
                answer.refusal += "".join(every(item, "content.*.refusal"))
        if "output" in response and response.get("status") in ("completed", "incomplete", None):
            answer.ending = first(response, "incomplete_details.reason") or "stop"
        parts = every(response, "output.*.content.*.type")
        return _with_thinking(answer, "reasoning_text" in parts)


class AnthropicMessages(WireFormat):
    """Anthropic's Messages API, which Vertex AI serves too."""

    name = "anthropic-messages"
    path = "/messages|/anthropic/models/(?P<model>[^/]+):(streamR|r)awPredict"
    marks = (
        *("system", "anthropic_version", "stop_sequences", "output_config", "output_format"),
        *("tools.*.input_schema", "messages.*.content.*.source"),
    )
    limits = ("max_tokens",)
    responses = ("output_config.format.schema", "output_format.schema")
    tools = ("tools.*.input_schema",)
    prefix = "anthropic"
    key_variables = ("ANTHROPIC_API_KEY",)
    address_variables = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")
    address = "https://api.anthropic.com"

    def serves(self, path: str, body: Body) -> bool:
        return super().serves(path, body) and "max_tokens" in body

    def url(self, address: str, model: str) -> str:
        return f"{address.removesuffix('/v1')}/v1/messages"

    def headers(self, key: str | None, body: Body) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if "output_format" in body:
            headers["anthropic-beta"] = "structured-outputs-2025-11-13"
        return {**headers, "x-api-key": key} if key else headers

    def answer(self, body: Body, events: list[Event]) -> ReplyParts:
        answer = ReplyParts()
        usage: Event = {}
        for event in events:
            for place, block in enumerate(every(event, "content.*")):
                if block.get("type") == "tool_use":
                    answer.add_call(place, block["name"], block["input"])
            if first(event, "content_block.type") == "tool_use":
                answer.add_call(event["index"], event["content_block"]["name"], "")
            if event.get("index") in answer.calls:
                answer.add_call(event["index"], None, first(event, "delta.partial_json"))
            answer.text += "".join(
                every(event, "content.*.text", "content_block.text", "delta.text")
            )
            answer.ending = first(event, "stop_reason", "delta.stop_reason") or answer.ending
            counts = first(event, "usage", "message.usage") or {}
            usage |= {key: value for key, value in counts.items() if value}
        read = count(usage, "cache_read_input_tokens")
        written = count(usage, "cache_creation_input_tokens")
        answer.usage = Usage(
            input_tokens=count(usage, "input_tokens") + read + written,
            output_tokens=count(usage, "output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            long_cache_write_tokens=count(usage, "cache_creation.ephemeral_1h_input_tokens"),
            reasoning_tokens=count(usage, "output_tokens_details.thinking_tokens"),
            tiers=every(usage, "service_tier", "speed", "inference_geo"),
        )
        blocks = every(events, "*.content.*.type", "*.content_block.type")
        return _with_thinking(answer, {"thinking", "redacted_thinking"}.intersection(blocks))


class _Google(WireFormat):
    prefix = "gemini"
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    address_variables = ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE")
    address = "https://generativelanguage.googleapis.com"

    def url(self, address: str, model: str) -> str:
        version = "" if re.search(r"/v1\w*(/|$)", address) else "/v1beta"
        return address + version + self.route.format(model=model)

    def headers(self, key: str | None, body: Body) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}


class GeminiInteractions(_Google):
    """Gemini's Interactions API."""

    name = "gemini-interactions"
    path = "/interactions"
    route = "/interactions"
    conversation = ("input", "previous_interaction_id")
    marks = ("response_format", "generation_config", "system_instruction")
    limits = ("generation_config.max_output_tokens",)
    responses = ("response_format.*.schema",)
    tools = ("tools.*.parameters",)

    def serves(self, path: str, body: Body) -> bool:
        return super().serves(path, body) and bool(body.keys() & {"model", "agent"})

    def resembles(self, body: Body) -> bool:
        """With tools alone it looks like a request to OpenAI's Responses, but for its model."""
        is_gemini = re.match("(models/)?gemini-", str(body.get("model")))
        return super().resembles(body) or bool("input" in body and is_gemini)

    def schemas(self, body: Body) -> list[SchemaSlot]:
        """Before version 2 of Google's SDK, the response format was the schema itself."""
        if not first(schema := body.get("response_format"), "properties", "items"):
            return super().schemas(body)
        assert isinstance(schema, dict)
        name, path = schema.get("title", "response"), ("response_format",)
        return [SchemaSlot(name, "response", path, False, schema, dict), *super().schemas(body)]

    def error_in(self, event: Event) -> Any:
        whole = event.get("interaction", event)
        return event.get("error") or (whole.get("status") == "failed" and first(whole, "errors.*"))

    def answer(self, body: Body, events: list[Event]) -> ReplyParts:
        """A stream ends with the interaction, but perhaps without its steps."""
        whole, answer = (every(events, "*.interaction") or events)[-1], ReplyParts()
        steps = list(enumerate(every(whole, "steps.*", "outputs.*")))
        pieces = [(e["index"], p) for e in events for p in every(e, "step", "content", "delta")]
        for place, step in steps or pieces:
            if step.get("type") == "model_output":
                answer.text += "".join(every(step, "content.*.text"))
            elif step.get("type") == "text":
                answer.text += step.get("text", "")
            elif step.get("type") in ("function_call", "arguments_delta"):
                arguments = step.get("arguments", {})
                answer.add_call(place, step.get("name"), arguments if steps else arguments or "")
        answer.ending = _INTERACTION_ENDINGS.get(whole.get("status", ""))
        usage = whole.get("usage")
        thoughts = count(usage, "total_thought_tokens")
        answer.usage = Usage(
            input_tokens=count(usage, "total_input_tokens") + count(usage, "total_tool_use_tokens"),
            output_tokens=count(usage, "total_output_tokens") + thoughts,
            cache_read_tokens=count(usage, "total_cached_tokens"),
            reasoning_tokens=thoughts,
            tiers=every(whole, "service_tier"),
        )
        return answer


_INTERACTION_ENDINGS = {
    **dict.fromkeys(("completed", "requires_action"), "stop"),
    **dict.fromkeys(("incomplete", "budget_exceeded", "requires_continuation"), "length"),
}


class Gemini(_Google):
    """Gemini's generateContent, on the Developer API and on Vertex AI."""

    name = "gemini"
    path = "/(?P<model>[^/]+):(streamG|g)enerateContent"
    route = "/models/{model}:generateContent"
    conversation = ("contents",)
    marks = ("contents",)
    limits = ("generationConfig.maxOutputTokens",)
    responses = (
        "generationConfig.responseJsonSchema",
        "generationConfig.responseSchema",
        "generationConfig.responseFormat.*.text.schema",
    )
    tools = (
        "tools.*.functionDeclarations.*.parametersJsonSchema",
        "tools.*.functionDeclarations.*.parameters",
    )

    def for_model(self, body: Body, model: str) -> Body:
        return {**body, "model": f"models/{model}"} if "model" in body else body

    def dialect(self, spelled: Any) -> tuple[Any, Callable[[Node], Any]]:
        if not isinstance(spelled, dict):
            return super().dialect(spelled)
        return json_schema_of(spelled), Spelling(spelled).of

    def answer(self, body: Body, events: list[Event]) -> ReplyParts:
        answer = ReplyParts()
        for event in events:
            for candidate in every(event, "candidates.*"):
                if not candidate.get("index"):
                    _add_candidate(answer, candidate)
            if first(event, "promptFeedback.blockReason"):
                answer.ending = "refusal"
            if usage := event.get("usageMetadata"):
                answer.usage = _gemini_usage(usage)
                if len(events) == 1 and not event.get("candidates"):
                    answer.ending = answer.ending or "stop"
        return answer


def _add_candidate(answer: ReplyParts, candidate: Event) -> None:
    for part in every(candidate, "content.parts.*"):
        if call := part.get("functionCall"):
            answer.add_call(len(answer.calls), call.get("name"), call.get("args", {}))
        elif not part.get("thought"):
            answer.text += part.get("text", "")
    answer.ending = candidate.get("finishReason") or answer.ending


def _gemini_usage(usage: Event) -> Usage:
    thoughts = count(usage, "thoughtsTokenCount")
    audio = [d for d in every(usage, "promptTokensDetails.*") if d.get("modality") == "AUDIO"]
    return Usage(
        input_tokens=count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
        output_tokens=count(usage, "candidatesTokenCount") + thoughts,
        cache_read_tokens=count(usage, "cachedContentTokenCount"),
        audio_tokens=count(audio, "*.tokenCount"),
        reasoning_tokens=thoughts,
        tiers=[t.lower().rpartition("_")[2] for t in every(usage, "serviceTier", "trafficType")],
    )


class OllamaChat(WireFormat):
    """Ollama's own API."""

    name = "ollama-chat"
    path = "/api/(chat|generate)"
    route = "/api/chat"
    conversation = ("messages", "prompt")
    marks = ("format", "options", "keep_alive", "think", "messages.*.images")
    limits = ("options.num_predict",)
    responses = ("format",)
    tools = ("tools.*.function.parameters",)
    prefix = "ollama"
    key_variables = ()
    address_variables = ("OLLAMA_API_BASE",)
    address = "http://localhost:11434"

    def serves(self, path: str, body: Body) -> bool:
        return super().serves(path, body) and "model" in body

    def answer(self, body: Body, events: list[Event]) -> ReplyParts:
        answer = ReplyParts(text="".join(every(events, "*.message.content", "*.response")))
        for place, call in enumerate(every(events, "*.message.tool_calls.*.function")):
            answer.add_call(place, call.get("name"), call.get("arguments"))
        if (last := events[-1]).get("done"):
            answer.ending = first(last, "done_reason") or "stop"
        answer.usage = Usage(
            input_tokens=count(last, "prompt_eval_count"), output_tokens=count(last, "eval_count")
        )
        return _with_thinking(answer, any(every(events, "*.message.thinking", "*.thinking")))


class _Bedrock(WireFormat):
    """Amazon Bedrock's Converse, and InvokeModel, whose bodies are in the model's own format."""

    model_key = "modelId"
    prefix = "bedrock"
    key_variables = ("AWS_BEARER_TOKEN_BEDROCK",)
    address_variables = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEDROCK_RUNTIME_ENDPOINT")
    address = None  # it depends on the region

    def for_model(self, body: Body, model: str) -> Body:
        """boto3 takes the model beside the rest, and puts it into the URL."""
        return without(body, self.model_key)


class BedrockConverse(_Bedrock):
    name = "bedrock-converse"
    path = "/model/(?P<model>.+)/converse(-stream)?"
    route = "/model/{model}/converse"
    conversation = ("messages", "promptVariables")
    marks = ("modelId", "inferenceConfig", "toolConfig", "outputConfig.textFormat")
    limits = ("inferenceConfig.maxTokens", "inferenceConfig.max_new_tokens")
    responses = ("outputConfig.textFormat.structure.jsonSchema.schema",)
    tools = ("toolConfig.tools.*.toolSpec.inputSchema.json",)

    def resembles(self, body: Body) -> bool:
        return super().resembles(body) and "model" not in body

    def answer(self, body: Body, events: list[Event]) -> ReplyParts:
        texts = every(events, "*.output.message.content.*.text", "*.contentBlockDelta.delta.text")
        answer = ReplyParts("".join(texts))
        answer.ending = first(events, "*.stopReason", "*.messageStop.stopReason")
        for place, call in enumerate(every(events, "*.output.message.content.*.toolUse")):
            answer.add_call(place, call["name"], call["input"])
        for block in every(events, "*.contentBlockStart", "*.contentBlockDelta"):
            if call := first(block, "start.toolUse", "delta.toolUse"):
                answer.add_call(block.get("contentBlockIndex"), call.get("name"), call.get("input"))
        usage = first(events, "*.usage", "*.metadata.usage")
        read = count(usage, "cacheReadInputTokens", "cacheReadInputTokenCount")
        written = count(usage, "cacheWriteInputTokens", "cacheWriteInputTokenCount")
        long = [write for write in every(usage, "cacheDetails.*") if write.get("ttl") != "5m"]
        answer.usage = Usage(
            input_tokens=count(usage, "inputTokens") + read + written,
            output_tokens=count(usage, "outputTokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            long_cache_write_tokens=sum(every(long, "*.inputTokens")),
            tiers=every(events, "*.serviceTier.type", "*.metadata.serviceTier.type"),
        )
        blocks = every(events, "*.output.message.content.*", "*.contentBlockDelta.delta")
        return _with_thinking(answer, first(blocks, "*.reasoningContent"))


_CHATS = (AnthropicMessages(), BedrockConverse(), OpenAIChat())


class BedrockInvoke(_Bedrock):
    name = "bedrock-invoke"
    path = "/model/(?P<model>.+)/invoke(-with-response-stream)?"
    route = "/model/{model}/invoke"
    conversation = ("messages", "prompt", "inputText")
    limits = (
        *(pattern for chat in _CHATS for pattern in chat.limits),
        *("max_gen_len", "textGenerationConfig.maxTokenCount"),
    )
    responses = tuple(pattern for chat in _CHATS for pattern in chat.responses)
    tools = tuple(pattern for chat in _CHATS for pattern in chat.tools)

    def serves(self, path: str, body: Body) -> bool:
        return super().serves(path, body) and "embed" not in path and "stability" not in path

    def resembles(self, body: Body) -> bool:
        return str(body.get("anthropic_version")).startswith("bedrock") or "schemaVersion" in body

    def answer(self, body: Body, events: list[Event]) -> ReplyParts:
        answers = (chat.answer(body, events) for chat in _CHATS if "messages" in body)
        answer = next((a for a in answers if a.ending), None) or _completion(events)
        if not answer.usage.input_tokens:
            metrics = first(events, "*.amazon-bedrock-invocationMetrics")
            answer.usage.input_tokens = count(metrics, "inputTokenCount")
            answer.usage.output_tokens = count(metrics, "outputTokenCount")
        return _with_thinking(answer)


def _completion(events: list[Event]) -> ReplyParts:
    """From Llama, Mistral or Titan, which take one prompt."""
    pieces = [*events, *every(events, "*.outputs.*", "*.results.*")]
    return ReplyParts(
        "".join(every(pieces, "*.generation", "*.text", "*.outputText")),
        ending=first(pieces, "*.stop_reason", "*.completionReason"),
        usage=Usage(
            input_tokens=count(pieces, "*.prompt_token_count", "*.inputTextTokenCount"),
            output_tokens=count(pieces[::-1], "*.generation_token_count", "*.tokenCount"),
        ),
    )
