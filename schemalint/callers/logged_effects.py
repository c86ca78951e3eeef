"""Keeps a replayed request from acting on the user's accounts."""

import re
from collections.abc import Iterator

from schemalint.errors import SchemalintError
from schemalint.llm.wire_formats import Body
from schemalint.schema.paths import every, first, plain

# These only say where a reply is kept or announced, so the answer is the same without them.
_RECORDS = {"background", "callbackurl", "sessionid", "webhook", "webhookconfig", "webhookurl"}
_ADDS_TO_A_CONVERSATION = "adds each request to a stored conversation"
_RUNS_TOOLS = "lets the model call a server's tools with no approval"
_CHANGES_FILES = "runs code in a container of yours, whose files it may change"
# The answer depends on these, so they can't be taken out.
_REFUSED = {
    "conversation": _ADDS_TO_A_CONVERSATION,
    "conversation_id": _ADDS_TO_A_CONVERSATION,
    "chat_id": _ADDS_TO_A_CONVERSATION,
    "thread_id": _ADDS_TO_A_CONVERSATION,
    "mcp_servers": _RUNS_TOOLS,
    "tools.*.mcp_servers": _RUNS_TOOLS,
    "agent": "runs a stored agent, with its own tools",
    "agent_id": "runs a stored agent, with its own tools",
    "agent_reference": "runs a stored agent, with its own tools",
    "container.id": _CHANGES_FILES,
    "tools.*.environment.container_id": _CHANGES_FILES,
    "input.*.approve": "approves a call to a server's tool",
}
# The caller runs the first kinds, so a replay never does. The rest only read, or use a new sandbox.
_HARMLESS_TOOL = re.compile(
    "function|custom|namespace|computer|local_shell|apply_patch|bash_|text_editor_|memory_"
    "|(web|file|tool|x|browser|google)_search|web_fetch|url_context|google_maps"
    "|code_(interpreter|execution)|image_generation"
)


def disarmed(body: Body) -> Body:
    """The body without what would leave a record. Raises if it would act in any other way."""
    if found := next(actions(body), None):
        name, effect = found
        raise SchemalintError(
            f"--replay won't send a request with {name}, which {effect}. Nothing was sent. "
            "Take it out of the log, and put what the model needs of it into the messages"
        )
    kept = {key: value for key, value in body.items() if not (value and plain(key) in _RECORDS)}
    if kept.get("store"):
        kept["store"] = False
        kept.pop("metadata", None)  # OpenAI takes it only for a reply that it stores.
    return kept


def taken_out(body: Body) -> list[str]:
    """The keys that `disarmed` removes or switches off."""
    kept = disarmed(body)
    return [key for key in body if key not in kept or kept[key] is not body[key]]


def actions(body: Body) -> Iterator[tuple[str, str]]:
    """The name and the effect of each part that can't be sent again."""
    for pattern, effect in _REFUSED.items():
        if any(every(body, pattern)):
            yield f"`{pattern.replace('.*', '[]')}`", effect
    if any(isinstance(each, str) for each in every(body, "container", "tools.*.container")):
        yield "`container`", _CHANGES_FILES
    for tool in every(body, "tools.*"):
        kind = str(first(tool, "type") or "function")
        if kind == "mcp":
            if first(tool, "require_approval") != "always":
                name = f"the `mcp` tool {first(tool, 'server_label')!r}"
                yield f'{name} and no `"require_approval": "always"`', _RUNS_TOOLS
        elif not _HARMLESS_TOOL.match(kind) and first(tool, "environment.type") != "local":
            yield f"the tool `{kind}`", "the provider runs, and which may act on your accounts"
