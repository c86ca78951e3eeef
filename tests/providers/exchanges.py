"""One request and its simulated response, whole and streamed, in each wire format."""

import base64
import json
import struct
from dataclasses import dataclass
from zlib import crc32

SCHEMA = {"type": "object", "properties": {"why": {"type": "string"}, "n": {"type": "integer"}}}
VALUES = {"why": "é\u2028", "n": 4}
TEXT = json.dumps(VALUES, ensure_ascii=False)
PIECES = [TEXT[:9], TEXT[9:]]
ASKED = [{"role": "user", "content": "2 + 2?"}]
FUNCTION = {"name": "save", "parameters": SCHEMA}


@dataclass
class Sample:
    """Each body has a response format and the tool `save`. Each response used 100 + 20 tokens."""

    url: str
    model: str
    body: dict
    text: dict
    call: dict
    streamed_text: list
    streamed_call: list
    frame: object


def sse(events):
    lines = (f"event: e\r\ndata: {json.dumps(e, ensure_ascii=False)}\r\n\r\n" for e in events)
    return f": keep-alive\r\n\r\n{''.join(lines)}data: [DONE]\r\n\r\n".encode()


def ndjson(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()


def aws_frame(payload, **headers):
    packed = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}".encode()
        packed += bytes([len(name)]) + name + struct.pack("!BH", 7, len(value)) + value.encode()
    data = json.dumps(payload).encode()
    prelude = struct.pack("!II", len(packed) + len(data) + 16, len(packed))
    frame = prelude + struct.pack("!I", crc32(prelude)) + packed + data
    return frame + struct.pack("!I", crc32(frame))


def aws_events(events):
    pairs = (pair for event in events for pair in event.items())
    return b"".join(aws_frame(data, message_type="event", event_type=kind) for kind, data in pairs)


def aws_chunks(events):
    encoded = (base64.b64encode(json.dumps(event).encode()).decode() for event in events)
    return aws_events({"chunk": {"bytes": chunk}} for chunk in encoded)


def _openai_chat():
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "prompt_tokens_details": {"cached_tokens": 30},
    }

    def whole(message):
        return {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}

    def streamed(*deltas):
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        end = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
        return [*events, end, {"choices": [], "usage": usage}]

    def call(**function):
        return {"tool_calls": [{"index": 0, "function": function}]}

    return Sample(
        "https://api.openai.com/v1/chat/completions",
        "gpt-4o-mini",
        {
            "model": "gpt-4o-mini",
            "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
            "messages": ASKED,
            "max_completion_tokens": 50,
            "tools": [{"type": "function", "function": FUNCTION}],
        },
        whole({"content": TEXT}),
        whole(call(name="save", arguments=TEXT)),
        streamed(*({"content": piece} for piece in PIECES)),
        streamed(call(name="save"), *(call(arguments=piece) for piece in PIECES)),
        sse,
    )


def _openai_responses():
    usage = {
        "input_tokens": 100,
        "output_tokens": 20,
        "input_tokens_details": {"cached_tokens": 30},
    }

    def whole(item):
        thought = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "hm"}]}
        return {"status": "completed", "error": None, "output": [thought, item], "usage": usage}

    def streamed(response):
        begun = {"type": "response.created", "response": {"status": "in_progress", "output": []}}
        return [begun, {"delta": "x"}, {"type": "response.completed", "response": response}]

    text = whole({"type": "message", "content": [{"type": "output_text", "text": TEXT}]})
    call = whole({"type": "function_call", "name": "save", "arguments": TEXT})
    body = {
        "model": "gpt-4o-mini",
        "input": "2 + 2?",
        "text": {"format": {"type": "json_schema", "schema": SCHEMA}},
        "tools": [{"type": "web_search"}, {"type": "function", **FUNCTION}],
        "max_output_tokens": 50,
    }
    url = "https://api.openai.com/v1/responses"
    return Sample(url, "gpt-4o-mini", body, text, call, streamed(text), streamed(call), sse)


def _anthropic():
    usage = {"input_tokens": 70, "cache_read_input_tokens": 30, "output_tokens": 1}

    def whole(block):
        content = [{"type": "thinking", "thinking": "hm"}, block]
        return {
            "content": content,
            "stop_reason": "end_turn",
            "usage": usage | {"output_tokens": 20},
        }

    def streamed(block, key):
        return [
            {"type": "message_start", "message": {"content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            *({"type": "content_block_delta", "index": 0, "delta": {key: p}} for p in PIECES),
            {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}},
        ]

    return Sample(
        "https://api.anthropic.com/v1/messages?beta=true",
        "claude-sonnet-4-5",
        {
            "max_tokens": 50,
            "messages": ASKED,
            "model": "claude-sonnet-4-5",
            "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
            "tools": [{"name": "save", "input_schema": SCHEMA}],
        },
        whole({"type": "text", "text": TEXT}),
        whole({"type": "tool_use", "name": "save", "input": VALUES}),
        streamed({"type": "text", "text": ""}, "text"),
        streamed({"type": "tool_use", "name": "save", "input": {}}, "partial_json"),
        sse,
    )


def _gemini():
    usage = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 30,
        "candidatesTokenCount": 5,
        "thoughtsTokenCount": 15,
    }

    def event(part, **end):
        parts = [{"text": "hm", "thought": True}, part]
        return {"candidates": [{"content": {"parts": parts}, **end}], "usageMetadata": usage}

    call = {"functionCall": {"name": "save", "args": VALUES}}
    return Sample(
        "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent",
        "gemini-2.5-flash",
        {
            "contents": [{"parts": [{"text": "2 + 2?"}]}],
            "generationConfig": {"response_json_schema": SCHEMA, "maxOutputTokens": 50},
            "tools": [{"functionDeclarations": [FUNCTION]}],
        },
        event({"text": TEXT}, finishReason="STOP"),
        event(call, finishReason="STOP"),
        [event({"text": PIECES[0]}), event({"text": PIECES[1]}, finishReason="STOP")],
        [event(call), event({"text": ""}, finishReason="STOP")],
        sse,
    )


_CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
_BEDROCK = f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{_CLAUDE.replace(':', '%3A')}"


def _converse():
    usage = {"inputTokens": 70, "cacheReadInputTokens": 30, "outputTokens": 20}

    def whole(block):
        return {
            "output": {"message": {"content": [block]}},
            "stopReason": "end_turn",
            "usage": usage,
        }

    def streamed(deltas, *start):
        events = [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": d}} for d in deltas]
        end = [{"messageStop": {"stopReason": "end_turn"}}, {"metadata": {"usage": usage}}]
        return [*start, *events, *end]

    start = {"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": {"name": "save"}}}}
    structure = {"jsonSchema": {"schema": json.dumps(SCHEMA)}}
    return Sample(
        f"{_BEDROCK}/converse",
        _CLAUDE,
        {
            "messages": [{"role": "user", "content": [{"text": "2 + 2?"}]}],
            "inferenceConfig": {"maxTokens": 50},
            "outputConfig": {"textFormat": {"type": "json_schema", "structure": structure}},
            "toolConfig": {
                "tools": [{"toolSpec": {"name": "save", "inputSchema": {"json": SCHEMA}}}]
            },
        },
        whole({"text": TEXT}),
        whole({"toolUse": {"name": "save", "input": VALUES}}),
        streamed([{"text": piece} for piece in PIECES]),
        streamed([{"toolUse": {"input": piece}} for piece in PIECES], start),
        aws_events,
    )


def _invoke():
    sample = _anthropic()
    del sample.body["model"]
    sample.body["anthropic_version"] = "bedrock-2023-05-31"
    sample.url, sample.model, sample.frame = f"{_BEDROCK}/invoke", _CLAUDE, aws_chunks
    return sample


def _ollama():
    def end(**message):
        return {"message": message, "done": True, "prompt_eval_count": 100, "eval_count": 20}

    calls = [{"function": {"name": "save", "arguments": VALUES}}]
    return Sample(
        "http://localhost:11434/api/chat",
        "llama3.2",
        {
            "model": "llama3.2",
            "messages": ASKED,
            "format": SCHEMA,
            "options": {"num_predict": 50},
            "tools": [{"type": "function", "function": FUNCTION}],
        },
        end(content=TEXT),
        end(content="", tool_calls=calls),
        [{"message": {"content": PIECES[0]}, "done": False}, end(content=PIECES[1])],
        [{"message": {"content": "", "tool_calls": calls}, "done": False}, end(content="")],
        ndjson,
    )


def _interactions():
    usage = {"total_input_tokens": 100, "total_output_tokens": 15, "total_thought_tokens": 5}
    usage["total_cached_tokens"] = 30
    thought = {"type": "thought", "summary": [{"type": "text", "text": "Hm."}]}
    call = {"type": "function_call", "id": "1", "name": "save", "arguments": VALUES}

    def whole(step):
        return {"id": "1", "status": "completed", "steps": [thought, step], "usage": usage}

    def streamed(step, deltas):
        return [
            {"event_type": "interaction.created", "interaction": {"status": "in_progress"}},
            {"event_type": "step.start", "index": 0, "step": thought},
            {"event_type": "step.start", "index": 1, "step": step},
            *({"event_type": "step.delta", "index": 1, "delta": delta} for delta in deltas),
            {"interaction": {"status": "completed", "usage": usage}},
        ]

    return Sample(
        "https://generativelanguage.googleapis.com/v1beta/interactions",
        "gemini-3.5-flash",
        {
            "model": "gemini-3.5-flash",
            "input": "2 + 2?",
            "generation_config": {"max_output_tokens": 50},
            "response_format": {"type": "text", "mime_type": "application/json", "schema": SCHEMA},
            "tools": [{"type": "function", **FUNCTION}],
        },
        whole({"type": "model_output", "content": [{"type": "text", "text": TEXT}]}),
        whole(call),
        streamed({"type": "model_output"}, ({"type": "text", "text": each} for each in PIECES)),
        streamed(
            call | {"arguments": {}},
            ({"type": "arguments_delta", "arguments": each} for each in PIECES),
        ),
        sse,
    )


SAMPLES = {
    "openai-chat": _openai_chat(),
    "openai-responses": _openai_responses(),
    "anthropic-messages": _anthropic(),
    "gemini": _gemini(),
    "gemini-interactions": _interactions(),
    "bedrock-converse": _converse(),
    "bedrock-invoke": _invoke(),
    "ollama-chat": _ollama(),
}
