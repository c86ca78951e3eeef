"""The command that measures a finding's remedy on the user's own call."""

import ast
import re
import shlex
from collections.abc import Callable
from functools import cache
from pathlib import Path

from schemalint.config import Config
from schemalint.discovery.catalog import words
from schemalint.finding import relative
from schemalint.rules.graph import Graph
from schemalint.schema.model import Call, Schema

_CLASSES = ("pydantic", "dataclass", "typeddict")


class MeasuringCommands:
    def __init__(self, config: Config, graph: Graph, read: Callable[[Path], str]) -> None:
        self._graph = graph
        self._tree = cache(lambda path: _parsed(read(path)))
        self._tasks = {
            _resolved(str(task.get("schema", "")), config.root): name
            for name, task in reversed(list(config.tasks.items()))
        }

    def for_schema(self, schema: Schema) -> str | None:
        """None if neither the schema nor one that holds it can be a target."""
        outer = self._outermost(schema)
        if (name := self._target_name(outer)) is None:
            return None
        # A dict or a file may hold several tools.
        tools = (c.name for c in outer.calls if c.name and c.channel == "tool" and outer.json)
        suffix = f":{name}" if name else ""
        suffixes = [*(f"{suffix}:{tool}" for tool in tools), suffix]
        for each in suffixes:
            if task := self._tasks.get((outer.path.resolve(), each)):
                return shlex.join(["schemalint", "optimize", task])
        target = relative(outer.path) + suffixes[0]
        calls = (c for c in outer.calls if c.function and c.place.path.suffix == ".py")
        if call := next(calls, None):
            ending = ["--call", f"{relative(call.place.path)}:{call.function}"]
        elif all(call.via == "file" for call in outer.calls):
            ending = []
        else:  # Without the flag, the small embedded model would answer in place of the user's.
            ending = ["--model", next(filter(None, map(_model_name, outer.calls)), "MODEL")]
        return shlex.join(["schemalint", "optimize", target, "DATA", *ending])

    def _outermost(self, schema: Schema) -> Schema:
        """The schema that is sent, of which this one may be a part."""
        found, seen = [schema], {schema.place}
        for each in found:
            if not each.parents or any(not call.nested for call in each.calls):
                return each
            unseen = [p for p in each.parents if p not in seen and p in self._graph.by_place]
            seen.update(unseen)
            found += (self._graph.by_place[place] for place in unseen)
        return schema

    def _target_name(self, schema: Schema) -> str | None:
        """What follows the file's name in a target: nothing for a JSON file."""
        if schema.path.suffix != ".py":
            return "" if schema.path.suffix == ".json" else None
        if schema.kind not in (*_CLASSES, "json"):
            return None
        if schema.kind in _CLASSES and schema.place.column == 1:
            return schema.name
        body, owners = self._tree(schema.path), []
        while node := next(
            (n for n in body if n.lineno <= schema.line <= (n.end_lineno or 0)), None
        ):
            if isinstance(node, ast.ClassDef):
                owners.append(node.name)
                if node.lineno == schema.line:
                    return ".".join(owners)
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                is_literal = isinstance(node.value, ast.Dict | ast.List) and not owners
                return target.id if is_literal and isinstance(target, ast.Name) else None
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                return None
            body = getattr(node, "body", [])
        return None


def _model_name(call: Call) -> str | None:
    """The call's model as `--model` takes it, where that is certain."""
    elsewhere = {*words("address-keywords"), "vertexai", "enterprise", "project", "models"}
    if call.model is None or not elsewhere.isdisjoint(dict(call.options)):
        return None
    if call.library in ("litellm", "dspy"):
        return call.model
    if call.provider in ("ollama", "bedrock", "groq") and call.library == call.provider:
        return f"{call.provider}/{call.model}"
    # A framework may put its own name for the provider in front.
    name = re.sub(
        r"^(openai[\w-]*|anthropic|gemini|google(.gla|.genai)?|models)[:/]", "", call.model
    )
    is_direct = not re.search("azure|vertex|bedrock|foundry|aws", call.client.lower())
    is_makers = call.provider in ("openai", "anthropic", "gemini") and not re.search("[:/]", name)
    return f"{call.provider}/{name}" if is_direct and is_makers else None


def _parsed(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):  # syntax that is newer than this Python
        return []


def _resolved(target: str, root: Path) -> tuple[Path, str]:
    """A target's file, and all that follows the file's name."""
    file = re.match(r".*?(?:\.py|\.json|$)(?=:|$)", target, re.DOTALL)
    end = file.end() if file else 0
    return (root / target[:end]).resolve(), target[end:]
