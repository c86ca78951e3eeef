"""What each provider does with a schema, from the rule book's `providers.toml`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from schemalint.config import suggestion
from schemalint.discovery.catalog import rulebook
from schemalint.errors import SchemalintError
from schemalint.schema.model import Call, Place, Schema
from schemalint.schema.vocabulary import is_reasoning_name, stems

_FACTS = ("library", "provider", "model", "client", "via", "repair", "strict", "channel")
_THINKING_NAMES = {"reasoning", "thinking", "thought", "scratchpad", "cot"}
_ASKS_FOR_THINKING = re.compile(
    r"\b(?:step.by.step|inner|internal|private|full) (?:reasoning|thinking|thoughts?|monologue)"
    r"|\bchain.of.thought|\bscratch ?pad|\bthink (?:out loud|aloud|step.by.step)",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fact:
    """An entry of `providers.toml`, which explains the attributes."""

    when: Mapping[str, Sequence[Any]]
    unless: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    checked: str = ""
    sources: Sequence[str] = ()

    def applies(self, facts: Mapping[str, str]) -> bool:
        def holds(key: str, patterns: Sequence[Any]) -> bool:
            return any(fnmatchcase(facts.get(key, ""), _text(pattern)) for pattern in patterns)

        is_excepted = any(holds(*condition) for condition in self.unless.items())
        return all(holds(*condition) for condition in self.when.items()) and not is_excepted


@dataclass(frozen=True, eq=False, kw_only=True)
class Inference(Fact):
    """What follows from the way that a call is written: its host, or its framework's changes."""

    sets: Mapping[str, Any] = field(default_factory=dict)
    mends: Sequence[str] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Route(Fact):
    """One way to a provider."""

    name: str
    rejects: Sequence[str] = ()
    breaks: Mapping[str, str] = field(default_factory=dict)
    warns: Mapping[str, str] = field(default_factory=dict)
    ignores: Sequence[str] = ()
    doubts: Mapping[str, str] = field(default_factory=dict)
    allows: Mapping[str, Sequence[str]] = field(default_factory=dict)
    limits: Mapping[str, int] = field(default_factory=dict)
    request_limits: Mapping[str, int] = field(default_factory=dict)
    disputed: bool = False
    schema_name: str | None = None
    property_name: str | None = None
    reserved: Mapping[str, str] = field(default_factory=dict)
    key_order: str = "declared"
    order_remedy: str = ""
    requires_all: bool = False
    strict_unasked: bool = False
    hides_schema: bool = False
    mended: frozenset[str] = frozenset()  # by the framework on the way


@cache
def all_inferences() -> tuple[Inference, ...]:
    return tuple(Inference(**table) for table in rulebook("providers")["infer"])


@cache
def all_routes() -> tuple[Route, ...]:
    return tuple(Route(**table) for table in rulebook("providers")["route"])


def routes(call: Call, schema: Schema) -> tuple[Route, ...]:
    """The profiles that apply to a call. Calls that are alike share the same objects."""
    form = "json" if call.as_json else "pydantic-v1" if schema.pydantic_v1 else schema.kind
    return _profile(call, form).routes


def thinks(call: Call) -> bool:
    """Whether every model that a call may go to is known to think before it replies."""
    return all(facts.get("thinks") == "true" for facts in _facts_by_model(call))


def always_thinks(schema: Schema) -> bool:
    """Whether a schema only goes to such models. A decorator alone sends a tool to none."""
    calls = [call for call in schema.calls if call.model or not call.via.startswith("@")]
    return bool(calls) and all(map(thinks, calls))


def reasoning_refusal(call: Call) -> Literal["documented", "possible"] | None:
    """How sure it is that the call's model may refuse a field for its reasoning."""
    found = {facts.get("refusal") for facts in _facts_by_model(call)}
    return "documented" if "documented" in found else "possible" if "possible" in found else None


def thinks_by_default(model: str) -> bool:
    """Whether a model thinks when a request says nothing about it. The name may have any prefix."""
    return thinks(_call_to(model))


def refuses_reasoning_field(model: str) -> bool:
    """Whether a model is documented to refuse a field such as `reasoning`, on any host."""
    return reasoning_refusal(_call_to(model)) == "documented"


def asks_for_thinking(name: str, description: str | None) -> bool:
    """Whether a field is of the kind that such a model may refuse."""
    is_named = is_reasoning_name(name) and not _THINKING_NAMES.isdisjoint(stems(name))
    return is_named or name == "trace" or bool(_ASKS_FOR_THINKING.search(description or ""))


def _call_to(model: str) -> Call:
    return Call(Place(Path(), 1), "", model=model)


def _facts_by_model(call: Call) -> list[Mapping[str, str]]:
    several = str(dict(call.options).get("models", "")).split()
    calls = [replace(call, model=model) for model in several] or [call]
    return [_profile(each, "").facts for each in calls]


class _Profile(NamedTuple):
    facts: Mapping[str, str]
    routes: tuple[Route, ...]


def _profile(call: Call, form: str) -> _Profile:
    facts = tuple(getattr(call, name) for name in _FACTS)
    return _inferred(facts, call.options, form, call.name is not None)


@lru_cache(maxsize=4096)
def _inferred(
    values: tuple[Any, ...], options: tuple[tuple[str, Any], ...], form: str, named: bool
) -> _Profile:
    facts = dict(zip(_FACTS, map(_text, values), strict=True))
    facts |= {"form": form, "named": _text(named)}
    facts |= {f"{key}=": str(value).lower() for key, value in reversed(options)}
    mended: frozenset[str] = frozenset()
    for inference in all_inferences():
        if inference.applies(facts):
            facts |= {key: _text(value) for key, value in inference.sets.items()}
            mended = mended.union(inference.mends)
    taken = () if facts["channel"] == "prompt" else all_routes()
    return _Profile(facts, tuple(_mended(route, mended) for route in taken if route.applies(facts)))


@cache
def _mended(route: Route, constructs: frozenset[str]) -> Route:
    return replace(route, mended=constructs)


def _text(value: object) -> str:
    return "" if value is None else str(value).lower()


def check_target(target: str) -> None:
    known = rulebook("providers")["target"]
    if target not in known:
        hint = suggestion(target, known) or f"; choose from {', '.join(known)}"
        raise SchemalintError(f"unknown target `{target}`{hint}")


def with_target(schema: Schema, target: str | None) -> tuple[Call, ...]:
    """A schema's calls, and the target's usual structured-output call if they lack one."""
    if target is None or schema.kind in ("prompt", "signature"):
        return schema.calls
    usual = rulebook("providers")["target"][target]
    if any(c.provider == usual["provider"] and c.repair != "framework" for c in schema.calls):
        return schema.calls
    call = Call(
        schema.place,
        "target",
        provider=usual["provider"],
        repair=usual["json" if schema.kind == "json" else "class"],
        strict=True,
        channel="tool" if schema.kind == "function" else "response",
        in_prompt=any(call.in_prompt or call.channel == "prompt" for call in schema.calls),
        nested=all(call.nested for call in schema.calls) if schema.sent else bool(schema.parents),
    )
    return (*schema.calls, call)
