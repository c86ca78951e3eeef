"""The messages of a request. All that items share comes first, where a server can cache it."""

import json
from collections.abc import Sequence

from schemalint.llm import text_format
from schemalint.llm.endpoint import Input, Shot
from schemalint.llm.records import Message, Mode
from schemalint.schema.json_tree import Node, resolve

TEXT_MODES = (Mode.TEXT, Mode.REGEX)
_SYSTEM_ROLES = ("system", "developer")

COMPLAINT = "That reply could not be used: "  # opens a re-ask
NO_CALL = "None"  # The embedded model replies so if it calls no tool.


def show_schema(schema: Node) -> str:
    return f"Reply with JSON that follows this JSON Schema:\n{text_format.compact(schema)}"


def show_function(name: str, schema: Node) -> str:
    function = text_format.compact({"name": name, "parameters": schema})
    return f"Reply by calling this function, as JSON with its name and arguments:\n{function}"


def show_tools(tools: Sequence[Node]) -> str:
    """It shows the one line that the grammar allows, and has no {} that a model could copy.

    Granite would otherwise set out to indent its JSON, and then often leave the arguments empty.
    """
    functions = "\n".join(map(text_format.compact, tools))
    return (
        f"You can call these functions:\n{functions}\n"
        "Reply with a call to the function that the request needs, on one line, as "
        '{"name": "function", "arguments": {"parameter": "value"}}. '
        f"Put any further call on a new line. If it needs no function, reply with {NO_CALL}."
    )


def instruction(mode: Mode, schema: Node) -> str | None:
    """What a mode must say in words. The others carry the schema beside the messages."""
    if mode in TEXT_MODES:
        return text_format.describe(schema)
    if mode in (Mode.PROMPT, Mode.JSON_MODE):
        return show_schema(schema)
    if mode is Mode.PLAIN:
        keys = ", ".join(resolve(schema, schema).get("properties", ()))
        return f"Reply with a JSON object with these keys: {keys}." if keys else "Reply with JSON."
    return None


def messages(
    mode: Mode, system: Sequence[str | None], shots: Sequence[Shot], input: Input
) -> list[Message]:
    """Many chat templates allow one system message, so an input's own is joined to the rest."""
    own = [] if isinstance(input, str) else [_text(m) for m in input if m["role"] in _SYSTEM_ROLES]
    preface = "\n\n".join(filter(None, [*system, *own]))
    turns: list[Message] = [{"role": "system", "content": preface}] if preface else []
    for question, answer in shots:
        if mode in TEXT_MODES:
            shown = text_format.render(answer)
        else:
            shown = json.dumps(answer, ensure_ascii=False)
        turns += [*_turns(question), {"role": "assistant", "content": shown}]
    return [*turns, *_turns(input)]


def part_types(messages: list[Message]) -> set[str]:
    contents = (message.get("content") for message in messages)
    return {part["type"] for parts in contents if isinstance(parts, list) for part in parts}


def before_reasks(messages: list[Message]) -> list[Message]:
    """The conversation as it was first sent, ending with the item's input."""
    while len(messages) > 2 and _text(messages[-1]).startswith(COMPLAINT):
        messages = messages[:-2]
    return messages


def _turns(input: Input) -> list[Message]:
    if isinstance(input, str):
        return [{"role": "user", "content": input}]
    return [message for message in input if message["role"] not in _SYSTEM_ROLES]


def _text(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(p.get("text", "") for p in content)
