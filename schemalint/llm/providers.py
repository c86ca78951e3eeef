"""How each provider is asked in each mode. To add a provider, add an entry to `PROVIDERS`.

A repair gives the schema that the provider's SDK would send for a Pydantic class. Measuring
anything else would measure a request that the user's own `parse()` call never makes.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from schemalint.errors import SchemalintError
from schemalint.llm import prompts
from schemalint.llm.embedded import grammars
from schemalint.llm.endpoint import Input, Shot, UnsupportedMode
from schemalint.llm.records import Mode, Request
from schemalint.llm.text_format import pattern_for
from schemalint.schema.json_tree import Node, choices, resolve, transform, without
from schemalint.schema.tool_lists import Tool, ToolList

TOOL_MODES = (Mode.TOOL, Mode.STRICT_TOOL)
_STRICT_MODES = (Mode.JSON_SCHEMA, Mode.STRICT_TOOL)
_PART_NAMES = {"image_url": "an image", "file": "a PDF or other file", "input_audio": "audio"}
_ANTHROPIC_FORMATS = (
    *("date-time", "time", "date", "duration", "email"),
    *("hostname", "uri", "ipv4", "ipv6", "uuid"),
)


# The arguments that hold a reply to a schema, from the mode, the schema and its name.
Ask = Callable[[Mode, Node, str], Request]


@dataclass(frozen=True)
class Provider:
    """How a provider departs from litellm's usual request."""

    lacks: Mapping[Mode, str] = field(default_factory=dict)  # each mode with the reason
    lacks_while_thinking: Mapping[Mode, str] = field(default_factory=dict)
    repair: Callable[[Node], Node] = lambda schema: schema  # in the strict modes
    asks: Mapping[Mode, Ask] = field(default_factory=dict)
    # For a mode, the flag in litellm's table that is false for the models that lack it.
    flags: Mapping[Mode, str] = field(default_factory=dict)
    cannot_read: tuple[str, ...] = ()  # the types of content part that would not reach the model
    # False also where credentials can be in more places than litellm's check looks.
    needs_key: bool = True
    prefix: str | None = None  # litellm's prefix for it, if not the one that the user gave
    looked_up: bool = False  # litellm asks the server about a model that it does not know
    grammar_only: bool = False  # the model sees neither schema nor tools, so the prompt shows them

    def arguments(
        self,
        schema: Node | list[Any],
        name: str,
        mode: Mode,
        prompt: str | None,
        input: Input,
        shots: Sequence[Shot] = (),
    ) -> Request:
        """The messages, and the arguments that hold the reply to a schema or offer it tools."""
        if isinstance(schema, list):
            instruction, constraint = self._offering(ToolList(schema), mode)
            return self._asking(constraint, mode, [prompt, instruction], shots, input)
        if reason := self.lacks.get(mode):
            raise UnsupportedMode(f"mode {mode} is unsupported: {reason}")
        if mode in _STRICT_MODES:
            schema = self.repair(schema)
        if mode in TOOL_MODES:
            schema = _as_arguments(schema)
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64]
        constraint = self.asks.get(mode, _usual)(mode, schema, name)
        instruction = prompts.instruction(mode, schema)
        if self.grammar_only and mode is Mode.JSON_SCHEMA:
            instruction = prompts.show_schema(schema)
        elif self.grammar_only and mode in TOOL_MODES:
            instruction = prompts.show_function(name, schema)
            shots = [(asked, {"name": name, "arguments": answer}) for asked, answer in shots]
        return self._asking(constraint, mode, [prompt, instruction], shots, input)

    def _offering(self, listed: ToolList, mode: Mode) -> tuple[str | None, Request]:
        """The model may call any of the tools, or none, so no provider has to force a call."""
        if mode not in TOOL_MODES:
            raise UnsupportedMode(f"mode {mode} is unsupported for tools: use tool or strict-tool")
        if mode is Mode.STRICT_TOOL and (reason := self.lacks.get(mode)):
            raise UnsupportedMode(f"mode {mode} is unsupported: {reason}")
        if self.grammar_only:
            return prompts.show_tools(listed.tools), grammars.any_calls(listed.tools)
        pairs = zip(listed.tools, listed.declarations, strict=True)
        is_strict, can_be = mode is Mode.STRICT_TOOL, Mode.STRICT_TOOL not in self.lacks
        return None, {
            "tools": [
                self._offer(t, is_strict or (can_be and x.get("strict"))) for t, (_, x) in pairs
            ]
        }

    def _offer(self, tool: Tool, is_strict: Any) -> Tool:
        """In the shape of a forced call's tool, which is known to reach the provider whole."""
        mode, schema = Mode.STRICT_TOOL if is_strict else Mode.TOOL, tool["parameters"]
        schema = self.repair(schema) if is_strict else schema
        offered: Tool = self.asks.get(mode, _usual)(mode, schema, tool["name"])["tools"][0]
        rest = without(offered.get("function", offered), "description")
        declared = without(tool, "parameters") | rest
        return offered | {"function": declared} if "function" in offered else declared

    def _asking(
        self,
        constraint: Request,
        mode: Mode,
        system: Sequence[str | None],
        shots: Sequence[Shot],
        input: Input,
    ) -> Request:
        messages = prompts.messages(mode, system, shots, input)
        if unread := prompts.part_types(messages).intersection(self.cannot_read):
            what = " or ".join(sorted(_PART_NAMES[kind] for kind in unread))
            raise SchemalintError(
                f"the input holds {what}, which this model can't read: choose another --model"
            )
        return {"messages": messages, **constraint}


def _as_arguments(schema: Node) -> Node:
    schema = resolve(schema, schema)
    if schema.get("type") != "object":
        raise UnsupportedMode("a tool's arguments must be an object, and this schema is not one")
    return schema


def _usual(mode: Mode, schema: Node, name: str) -> Request:
    match mode:
        case Mode.JSON_SCHEMA:
            described = {"schema": schema, "name": name, "strict": True}
            return {"response_format": {"type": "json_schema", "json_schema": described}}
        case Mode.TOOL | Mode.STRICT_TOOL:
            return _forced_tool(mode, schema, name)
        case Mode.JSON_MODE:
            return {"response_format": {"type": "json_object"}}
        case Mode.REGEX:
            reason = "this provider takes no pattern, as the embedded model does"
            raise UnsupportedMode(f"mode {mode} is unsupported: {reason}")
    return {}


def _forced_tool(mode: Mode, schema: Node, name: str) -> Request:
    function: dict[str, Any] = {"name": name}
    if "description" in schema:
        function["description"] = schema["description"]
    if mode is Mode.STRICT_TOOL:
        function["strict"] = True
    return {
        "tools": [{"type": "function", "function": {**function, "parameters": schema}}],
        "tool_choice": {"type": "function", "function": {"name": name}},
    }


def _openai_repair(schema: Node) -> Node:
    """Objects closed, every field required, and no `$ref` with other keywords beside it."""

    def repair(node: Node) -> Node:
        if "$ref" in node and len(node) > 1:
            merged = {**without(node, "$ref"), **resolve(node, schema)}
            return transform(merged, repair)
        if node.get("type") == "object":
            node.setdefault("additionalProperties", False)
        if "properties" in node:
            node["required"] = list(node["properties"])
        if "default" in node and node["default"] is None:
            del node["default"]
        if "oneOf" in node and _has_text_tags(node, schema):
            node["anyOf"] = node.pop("oneOf")
        return node

    try:
        return transform(schema, repair)
    except RecursionError:
        raise UnsupportedMode(
            "a strict schema can't describe a field that holds its own class"
        ) from None


def _has_text_tags(union: Node, root: Node) -> bool:
    tag = union.get("discriminator", {}).get("propertyName")
    return all(
        isinstance(resolve(branch, root).get("properties", {}).get(tag, {}).get("const"), str)
        for branch in union["oneOf"]
    )


def _anthropic_repair(node: Node) -> Node:
    """Objects closed, and every keyword that the API refuses moved into the description."""
    if "$ref" in node:
        return {key: node[key] for key in ("$defs", "$ref", "description") if key in node}
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    if choices(node):
        node.pop("type", None)
    elif not node.keys() & {"type", "anyOf", "allOf"}:
        raise UnsupportedMode("Anthropic's strict modes need a type for every field, not Any")
    if node.get("type") == "object":
        node.setdefault("properties", {})
        node["additionalProperties"] = False
    kept = {keyword: node[keyword] for keyword in _anthropic_keywords(node) if keyword in node}
    if moved := ", ".join(f"{key}: {value}" for key, value in node.items() if key not in kept):
        kept["description"] = "\n\n".join(filter(None, [node.get("description"), f"{{{moved}}}"]))
    return kept


def _anthropic_keywords(node: Node) -> list[str]:
    keywords = ["$defs", "enum", "const", "anyOf", "allOf", "type", "description", "title"]
    keywords += ["properties", "additionalProperties", "required", "items"]
    if node.get("format") in _ANTHROPIC_FORMATS:
        keywords.append("format")
    if node.get("minItems") in (0, 1):
        keywords.append("minItems")
    return keywords


def _anthropic_format(mode: Mode, schema: Node, name: str) -> Request:
    """Given a `response_format`, litellm would turn some schemas into a tool call."""
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def _anthropic_tool(mode: Mode, schema: Node, name: str) -> Request:
    """Only in Anthropic's own shape does a tool keep `strict` on its way through litellm."""
    asked = _forced_tool(mode, schema, name)
    tool = without(asked["tools"][0]["function"], "parameters")
    return {**asked, "tools": [{**tool, "input_schema": schema}]}


def _gemini_tool(mode: Mode, schema: Node, name: str) -> Request:
    """Gemini keeps the order of a function's arguments only when `propertyOrdering` gives it."""

    def order(node: Node) -> Node:
        if len(node.get("properties", ())) > 1:
            node["propertyOrdering"] = list(node["properties"])
        return node

    return _forced_tool(mode, transform(schema, order), name)


def _vllm_regex(mode: Mode, schema: Node, name: str) -> Request:
    return {"extra_body": {"structured_outputs": {"regex": pattern_for(schema)}}}


OPENAI = Provider(repair=_openai_repair)
_KEYLESS = replace(OPENAI, needs_key=False)
_ANTHROPIC = Provider(
    lacks={Mode.JSON_MODE: "Anthropic has no JSON mode"},
    repair=lambda schema: transform(schema, _anthropic_repair),
    asks={Mode.JSON_SCHEMA: _anthropic_format, **dict.fromkeys(TOOL_MODES, _anthropic_tool)},
)
_CLAUDE_ELSEWHERE = replace(
    _ANTHROPIC,
    asks={Mode.JSON_SCHEMA: _anthropic_format, Mode.STRICT_TOOL: _anthropic_tool},
    needs_key=False,
)
_GEMINI = Provider(
    lacks={Mode.STRICT_TOOL: "Gemini's functions have no strict flag"},
    asks={Mode.TOOL: _gemini_tool},
)
_DEEPSEEK = replace(
    OPENAI,
    lacks={Mode.JSON_SCHEMA: "DeepSeek takes no schema for a reply: use --mode json-mode"},
    lacks_while_thinking=dict.fromkeys(
        TOOL_MODES,
        "DeepSeek can't be made to call a tool while it thinks: add --reasoning-effort none, "
        "or use --mode json-mode",
    ),
)
# By a pattern for litellm's PREFIX/NAME. The first that matches wins.
PROVIDERS = {
    "anthropic/*": _ANTHROPIC,
    "vertex_ai/*claude*": _CLAUDE_ELSEWHERE,
    "azure_ai/*claude*": _CLAUDE_ELSEWHERE,
    "bedrock/invoke/*claude*": _CLAUDE_ELSEWHERE,
    "bedrock/*claude*": replace(
        _CLAUDE_ELSEWHERE,
        asks={},
        flags={Mode.STRICT_TOOL: "bedrock_converse_supports_strict_tools"},
    ),
    "bedrock/*": replace(
        _KEYLESS, lacks={Mode.STRICT_TOOL: "on Bedrock only Claude has strict tools"}
    ),
    "gemini/*": _GEMINI,
    "vertex_ai/gemini*": replace(_GEMINI, needs_key=False),
    "ollama*/*": Provider(
        prefix="ollama_chat",  # litellm's `ollama/` flattens the messages into one prompt
        lacks=dict.fromkeys(TOOL_MODES, "Ollama can't be made to call a tool"),
        needs_key=False,
        cannot_read=("file", "input_audio"),
        looked_up=True,
    ),
    "deepseek/*": _DEEPSEEK,
    # These are its own API's names, which an OpenAI-style client uses too.
    **dict.fromkeys(("deepseek-flash", "openai/deepseek-flash"), _DEEPSEEK),
    **dict.fromkeys(("deepseek-v4-pro", "openai/deepseek-v4-pro"), _DEEPSEEK),
    "hosted_vllm/*": replace(_KEYLESS, asks={Mode.REGEX: _vllm_regex}),
    **dict.fromkeys(("lm_studio/*", "azure/*", "vertex_ai/*"), _KEYLESS),
    "*": OPENAI,
}
EMBEDDED = replace(
    OPENAI,
    asks=dict.fromkeys(Mode, grammars.constraint),
    grammar_only=True,
    cannot_read=("image_url", "file", "input_audio"),
)
# What a name without a provider is taken for, at an address of the user's.
COMPATIBLE_PREFIX = "openai"


def may_loop_at_zero(model: str) -> bool:
    """Google's guide to Gemini 3, and Qwen's and DeepSeek's cards, warn against temperature 0."""
    families = r"gemini-([3-9]|(flash|pro).*latest)|qwen-?3|qwq|deepseek-r1"
    return bool(re.search(families, model, re.I))


def usual_mode(model: str) -> Mode:
    """The mode of a run that names none. `model` is litellm's PREFIX/NAME."""
    lacks = provider_for(model).lacks
    return Mode.JSON_MODE if Mode.JSON_SCHEMA in lacks else Mode.JSON_SCHEMA


def provider_for(model: str) -> Provider:
    return next(entry for pattern, entry in PROVIDERS.items() if fnmatchcase(model, pattern))
