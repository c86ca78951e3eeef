"""The known LLM calls: the shipped calls.toml, after the user's own entries."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from schemalint.config import suggestion
from schemalint.errors import SchemalintError
from schemalint.schema.model import Repair

RULEBOOK = Path(*import_module("schemalint.rulebook").__path__)
Channel = Literal["response", "tool", "prompt"]
_LISTS = ["modules", "functions", "arguments", "tool-arguments", "prompt-arguments", "beside"]
_LISTS += ["methods"]
_SCALARS = {"library": str, "position": int, "strict": bool, "anywhere": bool, "option": str}
_SCALARS |= {"callables": bool}
_DECORATES = ["parameters", "return"]


@dataclass(frozen=True, eq=False)
class KnownCall:
    functions: tuple[str, ...]
    library: str | None = None
    modules: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    tool_arguments: tuple[str, ...] = ()
    prompt_arguments: tuple[str, ...] = ()
    position: int | None = None
    beside: tuple[str, ...] = ()
    provider: str | None = None
    repair: Repair = "framework"
    strict: bool | None = None
    native_with: str | None = None
    anywhere: bool = False
    callables: bool = False
    decorates: Literal["parameters", "return"] | None = None
    methods: tuple[str, ...] = ()
    option: str | None = None
    is_users: bool = False

    @cached_property
    def channels(self) -> dict[str, Channel]:
        found: dict[str, Channel] = dict.fromkeys(self.arguments, "response")
        found |= dict.fromkeys(self.tool_arguments, "tool")
        found |= dict.fromkeys(self.prompt_arguments, "prompt")
        return found

    @cached_property
    def name_pattern(self) -> str:
        """It matches the last names of its functions, except for a lone `*`."""
        names = (name.removesuffix(".*").rpartition(".")[2] for name in self.functions)
        return _alternatives([name for name in names if name != "*"]).replace("[^.]", r"\w")

    @cached_property
    def last_names(self) -> list[str]:
        """These are the last names of its functions, except for those with a `*`."""
        return [name.rpartition(".")[2] for name in self.functions if "*" not in name]

    def argument_for(self, keys: Sequence[str | int]) -> str | None:
        """Return the argument that `keys` go through: a keyword or position, then inner keys."""
        if keys[0] == self.position:
            return next(iter((*self.arguments, *self.prompt_arguments, *self.tool_arguments)), "")
        return next((key for key in keys if isinstance(key, str) and key in self.channels), None)

    def has_function(self, dotted: str) -> bool:
        return self._function_pattern.search(dotted) is not None

    def has_module(self, dotted: str) -> bool:
        return bool(self.modules and self._module_pattern.match(dotted))

    @cached_property
    def _function_pattern(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![^.])(?:{_alternatives(self.functions)})$")

    @cached_property
    def _module_pattern(self) -> re.Pattern[str]:
        return re.compile(rf"(?:{_alternatives(self.modules)})(?![^.])")


def known_calls(configured: Sequence[Mapping[str, Any]]) -> list[KnownCall]:
    for number, table in enumerate(configured, 1):
        if fault := _fault(table):
            raise SchemalintError(f"entry {number} of `tool.schemalint.calls`: {fault}")
    own = [_read({"anywhere": "modules" not in t, **t, "is-users": True}) for t in configured]
    return [*own, *_shipped()]


@cache
def rulebook(name: Literal["calls", "providers", "units"]) -> dict[str, Any]:
    return tomllib.loads((RULEBOOK / f"{name}.toml").read_text("utf-8"))


@cache
def words(name: str) -> tuple[str, ...]:
    """Return one of the lists of libraries' names under `[words]`."""
    return tuple(rulebook("calls")["words"][name])


def matches(name: str, text: str) -> bool:
    """Say whether a text has one of the `[patterns]`."""
    return re.search(rulebook("calls")["patterns"][name], text) is not None


@cache
def _shipped() -> list[KnownCall]:
    return [_read(table) for table in rulebook("calls")["calls"]]


def _alternatives(globs: Sequence[str]) -> str:
    return "|".join(re.escape(glob).replace(r"\*", "[^.]*") for glob in globs)


def _read(table: Mapping[str, Any]) -> KnownCall:
    settings: dict[str, Any] = {
        key.replace("-", "_"): tuple(value) if key in _LISTS else value
        for key, value in table.items()
    }
    return KnownCall(**settings)


def _fault(table: Mapping[str, Any]) -> str | None:
    known = rulebook("providers")
    providers = [*dict.fromkeys(target["provider"] for target in known["target"].values())]
    repairs = [*known["repair"], "framework", "none"]
    choices = {"provider": providers, "native-with": providers, "repair": repairs}
    choices["decorates"] = _DECORATES
    for key, value in table.items():
        if key in _LISTS:
            if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
                return f"`{key}` must be a list of strings"
        elif key in choices:
            if value not in choices[key]:
                return f"`{key}` must be one of {', '.join(choices[key])}"
        elif key not in _SCALARS:
            return f"unknown key `{key}`{suggestion(key, [*_LISTS, *choices, *_SCALARS])}"
        elif type(value) is not _SCALARS[key]:
            return f"`{key}` must be of type {_SCALARS[key].__name__}"
    if not table.get("functions"):
        return "`functions` is missing"
    ways = ("arguments", "tool-arguments", "prompt-arguments", "decorates", "methods")
    if "position" not in table and not any(map(table.get, ways)):
        return "give `arguments`, `position`, `decorates` or `methods`"
    return None
