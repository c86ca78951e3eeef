"""A Python list of tools as JSON data. This runs in the project's own interpreter."""

import inspect
import json
from importlib import import_module
from typing import Any

from schemalint.targets.loading import Loaded, LoadError

# Each framework's tool has its parameters under one of these.
_PARAMETERS = ("params_json_schema", "parameters_json_schema", "input_schema", "parameters")


class LoadedTools(Loaded):
    """`document` is None unless the value is a list. An object is given in OpenAI's form."""

    document: list[Any] | None = None

    def _complete(self) -> None:
        value: Any = self.value
        if isinstance(value, (list, tuple)):
            self.document = [self.resolved(lambda each=each: self._json(each)) for each in value]  # type: ignore[misc]

    def _json(self, tool: Any) -> Any:
        if isinstance(tool, dict):
            return json.loads(json.dumps(tool))
        if "langchain" in self._framework(tool):
            converters: Any = import_module("langchain_core.utils.function_calling")
            return converters.convert_to_openai_tool(tool)
        if hasattr(tool, "__fastmcp__"):
            made: Any = import_module("fastmcp.tools.function_tool")
            tool = made.FunctionTool.from_function(tool, metadata=tool.__fastmcp__)
        elif inspect.isfunction(tool) and "pydantic_ai" in self._framework(tool):
            tool = import_module("pydantic_ai").Tool(tool)
        elif hasattr(tool, "model_json_schema") and inspect.isclass(tool):
            return json.loads(json.dumps(import_module("openai").pydantic_function_tool(tool)))
        tool = getattr(tool, "tool_def", tool)
        found = [each for name in _PARAMETERS if isinstance(each := getattr(tool, name, 0), dict)]
        if not found:
            raise LoadError(
                f"{getattr(tool, '__name__', type(tool).__name__)} in {self.name} is no tool of a "
                "known framework: use --tools with --call, which takes the tools from your request"
            )
        function = {"name": tool.name, "description": tool.description, "parameters": found[0]}
        if getattr(tool, "strict_json_schema", False):
            function["strict"] = True
        return {"type": "function", "function": {k: v for k, v in function.items() if v}}

    def _framework(self, tool: Any) -> str:
        """What a plain function or class is sent as depends on what its file imports."""
        if inspect.isfunction(tool) or inspect.isclass(tool):
            lines = self.path.read_text(errors="replace").splitlines()
            return " ".join(line for line in lines if line.startswith(("from ", "import ")))
        return " ".join(kind.__module__ for kind in type(tool).__mro__)
