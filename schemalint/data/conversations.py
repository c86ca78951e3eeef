"""Conversations and replies as providers and tools log them, in the shape of OpenAI's chat API."""

import json
import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from schemalint.data.cells import as_structure, as_text
from schemalint.data.tables import MISSING, is_blank
from schemalint.schema.paths import first
from schemalint.schema.vocabulary import fold

Turn = dict[str, Any]
Part = dict[str, Any]  # of a turn's content

_ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human", "user_input"], "user"),
    **dict.fromkeys(["assistant", "ai", "gpt", "model", "model_output"], "assistant"),
    **dict.fromkeys(["tool", "function"], "tool"),
}
ROLES = frozenset(_ROLES.values())
_CONTENT_KEYS = ("content", "parts", "value")
_TURN_KEYS = ("messages", "contents", "input")
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_REPLY_PATHS = (
    *("choices.*.message", "candidates.*.content", "generations.*.*.message"),
    *("body", "output", "steps", "message", *_TURN_KEYS),
)
_TEXT_TYPES = {"text", "input_text", "output_text"}
_IMAGE_TYPES = {"image", "image_url", "input_image"}
_FILE_TYPES = {"file", "document", "input_file"}
_THINKING_TYPES = {"thinking", "redacted_thinking", "reasoning"}
_FENCED = re.compile(r"```\w*\n(.*?)\n?```", re.DOTALL)


def is_conversation(cell: Any) -> bool:
    return as_turns(cell) is not None


def as_turns(cell: Any) -> list[Turn] | None:
    """The turns of a list of messages or of a request body. None if the cell is neither."""
    value = as_structure(cell)
    if not isinstance(value, Mapping):
        return _read_turns(value)
    is_content = isinstance(value.get("input"), str) or first(value, "input.*.text") is not None
    if is_content and "model" in value:  # OpenAI's Responses and Gemini's Interactions allow this.
        value = {**value, "input": [{"role": "user", "content": value["input"]}]}
    key = _turns_key(value)
    if key is None:
        return None
    system = next((value[name] for name in _SYSTEM_KEYS if value.get(name)), None)
    return [*system_turns(system), *(_read_turns(value[key]) or [])]


def has_no_question(cell: Any) -> bool:
    """Whether a cell is empty, or a conversation in which nothing is asked."""
    turns = as_turns(cell)
    if turns is None:
        return is_blank(cell) or as_structure(cell) == []
    # Some evals put the whole question in a system turn.
    return not any(turn["content"] for turn in turns if turn["role"] != "assistant")


def system_turns(system: Any) -> list[Turn]:
    """The turn for a system prompt that is kept apart from the messages."""
    value = system.get("parts", system) if isinstance(system, Mapping) else system
    parts = read_content(value)[0]
    return [{"role": "system", "content": _joined(parts)}] if parts else []


def without_reply(cell: Any) -> Any:
    """A conversation in its own shape, less the assistant's turns at its end. Else None."""
    value = as_structure(cell)
    if isinstance(value, Mapping):
        key = _turns_key(value)
        return None if key is None else {**value, key: without_reply(value[key])}
    if _read_turns(value) is None:
        return None
    messages = list(_messages(value))
    while messages and all(
        turn["role"] == "assistant" for turn in _read_turn(messages[-1], any_role=True) or []
    ):
        messages.pop()
    return messages


def is_reply(cell: Any) -> bool:
    return _reply_turn(as_structure(cell)) is not None


def reply_of(cell: Any) -> Any:
    """What a model said: in a response, a message, or the last turn of a conversation.

    A reply in JSON, or a tool call's arguments, is parsed. MISSING if there is no reply.
    """
    value = as_structure(cell)
    turn = _reply_turn(value)
    # In fine-tuning data, a weight of 0 marks a reply that is not to be learnt.
    if turn is None or (isinstance(value, list) and _messages(value)[-1].get("weight") == 0):
        return MISSING
    if calls := turn.get("tool_calls"):
        return as_structure(calls[0]["function"]["arguments"])
    content = turn["content"] or ""
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    return as_structure(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text)


def calls_in(cell: Any) -> list[tuple[Any, Any]] | None:
    """The name and arguments of each call in a reply, or in a list of calls. None for all else."""
    value = as_structure(cell)
    entries = value if isinstance(value, list) else [value]
    if turns := _reply_turns(value):
        calls = [call for turn in turns for call in turn.get("tool_calls", ())]
    elif all(isinstance(e, Mapping) and first(e, "name", "function.name") for e in entries):
        calls = list(map(_tool_call, entries))
    else:
        return None
    return [(call["function"]["name"], call["function"]["arguments"]) for call in calls]


def up_to_first_call(cell: Any) -> Any:
    """A conversation that goes on after the calls that its last request led to, cut after them."""
    value = as_structure(cell)
    if isinstance(value, Mapping) and (key := _turns_key(value)):
        return {**value, key: up_to_first_call(value[key])}
    if _read_turns(value) is None or calls_in(value):
        return cell
    messages, end = _messages(value), None
    for place in reversed(range(len(messages))):
        roles = [turn["role"] for turn in _read_turn(messages[place], any_role=True) or []]
        if "user" in roles:
            break
        end = place if "tool" in roles else end
    return messages[:end]


def _reply_turn(value: Any) -> Turn | None:
    return next(reversed(_reply_turns(value)), None)


def _reply_turns(value: Any) -> list[Turn]:
    """The assistant's turns at the end. The Responses API has one for each call."""
    if isinstance(value, list):
        turns = _read_turns(value)
    elif not isinstance(value, Mapping):
        return []
    elif (turns := _read_turn(value)) is None:
        return next(filter(None, (_reply_turns(first(value, path)) for path in _REPLY_PATHS)), [])
    return list(takewhile(lambda turn: turn["role"] == "assistant", reversed(turns or [])))[::-1]


def _turns_key(body: Mapping[str, Any]) -> str | None:
    return next((key for key in _TURN_KEYS if _read_turns(body.get(key)) is not None), None)


def _messages(value: list[Any]) -> list[Any]:
    """LangChain logs a batch of one conversation."""
    return value[0] if len(value) == 1 and isinstance(value[0], list) and value[0] else value


def _read_turns(value: Any) -> list[Turn] | None:
    if not isinstance(value, list) or not value:
        return None
    messages = _messages(value)
    # What ends in the assistant's reply is a conversation, whoever else speaks in it.
    any_role = isinstance(messages[-1], Mapping) and messages[-1].get("role") == "assistant"
    turns: list[Turn] = []
    for message in messages:
        read = _read_turn(message, any_role=any_role) if isinstance(message, Mapping) else None
        if read is None:
            return None
        turns += read
    return turns or None


def _read_turn(message: Mapping[str, Any], *, any_role: bool = False) -> list[Turn] | None:
    """One message is several turns if it holds tool results, and none if it is only thinking."""
    match message:
        case {"type": "reasoning", "summary": _} | {"type": "thought"}:
            return []
        case {"type": "function_call", "arguments": _}:
            return [{"role": "assistant", "content": None, "tool_calls": [_tool_call(message)]}]
        case {"type": "function_call_output" | "function_result"}:
            return [_tool_result(message)]
        case {"lc": _, "id": [*_, str() as kind], "kwargs": dict() as fields}:  # LangChain
            return _read_turn(fields | {"role": kind.partition("Message")[0]})
        case {"type": str() as kind, "data": dict() as fields} if "content" in fields:
            return _read_turn(fields | {"role": kind})
    name = message.get("role") or message.get("from") or message.get("type")
    name = str(name or ("user" if "parts" in message else ""))
    role = _ROLES.get(name) or _ROLES.get(fold(name)) or (name if any_role else None)
    made = message.get("tool_calls") or [message.get("function_call")]
    calls = [_tool_call(c) for c in made if isinstance(c, Mapping)] if type(made) is list else []
    key = next((key for key in _CONTENT_KEYS if key in message), None)
    if role is None or (key is None and not calls and message.keys() != {"role"}):
        return None
    parts, inner_calls, results = read_content(message[key] if key else None)
    calls += inner_calls
    turn: Turn = {"role": role, "content": _joined(parts) if parts or not calls else None}
    turn |= {key: message[key] for key in ("name", "tool_call_id") if message.get(key)}
    if calls:
        turn["tool_calls"] = calls
    return results if results and not parts else [*results, turn]


def _joined(parts: list[Part]) -> str | list[Part]:
    """Content that is one text is a string."""
    parts = [part | {"text": as_text(part["text"])} if "text" in part else part for part in parts]
    if len(parts) == 1 and parts[0]["type"] == "text":
        return str(parts[0].get("text", ""))
    return parts or ""


def is_parts(value: Any) -> bool:
    """Whether a value is a list of content parts, with an image or a file among them."""
    is_objects = isinstance(value, list) and all(isinstance(part, Mapping) for part in value)
    return is_objects and any(map(_media_part, value))


def read_content(content: Any) -> tuple[list[Part], list[Part], list[Part]]:
    """The parts, the tool calls and the turns with tool results that some content holds."""
    parts: list[Part] = []
    calls: list[Part] = []
    results: list[Part] = []
    for block in content if isinstance(content, list) else [content]:
        if not isinstance(block, Mapping):
            parts += [] if block in (None, "") else [text_part(json_text(block))]
            continue
        kind = str(block.get("type", "text"))
        if kind in _THINKING_TYPES or block.get("thought"):
            continue
        if media := _media_part(block):
            parts.append(media)
        elif kind in _TEXT_TYPES and isinstance(block.get("text"), str):
            parts.append(text_part(block["text"]))
        elif call := block if kind == "tool_use" else _either(block, "functionCall", "toolUse"):
            calls.append(_tool_call(call))
        elif result := block if kind == "tool_result" else _either(block, "functionResponse"):
            results.append(_tool_result(result))
        elif "type" in block and isinstance(content, list):
            parts.append(dict(block))
        else:
            parts.append(text_part(json_text(block)))
    return parts, calls, results


def text_part(text: str) -> Part:
    return {"type": "text", "text": text}


def _tool_call(call: Mapping[str, Any]) -> Part:
    function = _either(call, "function") or call
    arguments = first(function, "arguments", "args", "input", "parameters") or {}
    return {
        "id": first(call, "call_id", "id", "toolUseId") or function.get("name"),
        "type": "function",
        "function": {"name": function.get("name"), "arguments": json_text(arguments)},
    }


def _tool_result(result: Mapping[str, Any]) -> Part:
    return {
        "role": "tool",
        "content": json_text(first(result, "content", "output", "response", "result") or ""),
        "tool_call_id": first(result, "tool_use_id", "call_id", "id", "name"),
    }


def json_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def reference_of(part: Part) -> str | None:
    """The path, URL or data URL of an image or a file part."""
    inner = _either(part, "image_url", "file") or {}
    reference = first(inner, "url", "file_data")
    return reference if isinstance(reference, str) else None


def _media_part(block: Mapping[str, Any]) -> Part | None:
    kind = str(block.get("type"))
    gemini = _either(block, "inlineData", "inline_data", "fileData", "file_data")
    if gemini is None and kind not in _IMAGE_TYPES | _FILE_TYPES:
        return None
    source = gemini or _either(block, "source", "image_url", "file") or block
    media_type = str(first(source, "media_type", "mime_type") or "")
    reference = first(
        source, "url", "image_url", "file_data", "file_url", "image", "path", "file_uri"
    )
    if media_type and (data := first(source, "data", "base64")):
        reference = f"data:{media_type};base64,{data}"
    if not isinstance(reference, str) or source.get("type") == "text":
        return None
    if kind in _IMAGE_TYPES or media_type.startswith("image/"):
        detail = {"detail": source["detail"]} if source.get("detail") else {}
        return {"type": "image_url", "image_url": {"url": reference, **detail}}
    return {"type": "file", "file": {"file_data": reference}}


def _either(mapping: Mapping[str, Any], *keys: str) -> Mapping[str, Any] | None:
    """The first of these keys' values that is an object."""
    return next((mapping[key] for key in keys if isinstance(mapping.get(key), Mapping)), None)
