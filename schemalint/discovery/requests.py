"""What source says about the request that a call makes: who gets the schema, and how."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from schemalint.discovery.callgraph import Callee, Key
from schemalint.discovery.catalog import KnownCall, matches, rulebook, words
from schemalint.discovery.module import Site
from schemalint.discovery.names import External, parameters
from schemalint.discovery.syntax import last_name
from schemalint.discovery.trace import Demand, Tracer
from schemalint.discovery.values import Values, as_option
from schemalint.schema.model import Call, Label, Repair

MAX_PROMPT = 8000  # characters


def describe(
    tracer: Tracer,
    known: KnownCall,
    argument: str,
    via: str,
    call: Site,
    callee: Callee,
    demand: Demand,
) -> Call:
    values = tracer.values
    calls = [call, *reversed(callee.setup)]
    takers = list(taking_calls(call))
    for taker in filter(lambda each: isinstance(each.node, ast.Call), takers):
        clients = values.of(taker.child(taker.node.func))
        calls += [taker, *(made for each in clients for made in getattr(each, "calls", ()))]
    settings = CallSettings(values, calls)
    provider, options = settings.provider(known, callee.names), settings.options
    repair, strict = known.repair, known.strict
    channel = known.channels.get(argument, "response")
    if channel == "tool" and demand.depth <= 0:
        demand = named_by(values, call, demand)
    method = options.get("method", "json_schema")
    channel = "tool" if method == "function_calling" else channel
    is_native = provider and provider == known.native_with and method == "json_schema"
    if is_native and demand.form == "class" and channel == "response":
        repair, strict = "openai", True
    if known.native_with and isinstance(stated := options.get("strict"), bool):
        strict = stated
    if demand.form != "class":
        repair, strict = _as_json(known, repair, strict, demand)
    if any(options.get(key) is False for key in words("strict-switches")):
        repair, strict = "none", False
    if known.option:
        options[known.option] = via.partition("(")[0]
    return replace(
        sent_as(call, via, demand),
        library=known.library,
        provider=provider,
        model=settings.model,
        repair=repair,
        strict=strict,
        channel=channel,
        in_prompt=channel == "prompt" or "JSON" in str(options.get("mode")),
        client=" ".join((*callee.names, *settings.objects)),
        options=tuple((options | dict(demand.options)).items()),
        prompt=_prompt_text(tracer, takers[-1] if takers else call),
    )


def named_by(values: Values, call: Site, demand: Demand) -> Demand:
    """A call that makes one tool may give it a name, a description and a schema of its own."""
    for keyword in getattr(call.node, "keywords", ()):
        site = call.child(keyword).child(keyword.value)
        if keyword.arg in words("name-keywords"):
            if isinstance(name := values.constant(site), str):
                demand = demand._replace(name=name, name_place=site.parent.place)
        elif keyword.arg in words("description-keywords"):
            demand = demand.noting("description", as_option(values.constant(site)))
        elif keyword.arg in words("own-schema-keywords"):
            demand = demand.noting("schema", keyword.arg)
    return demand


def sent_as(site: Site, via: str, demand: Demand) -> Call:
    """Return a call that knows only what the schema met on its way."""
    return Call(
        site.place,
        via,
        name=demand.name,
        name_place=demand.name_place,
        misplaced_strict=demand.misplaced_strict,
        list_root=demand.root == "list",
        union_root=demand.root == "union",
        generic_root=demand.root == "generic",
        nested=demand.root == "nested",
        as_json=demand.form != "class",
        options=demand.options,
    )


def _as_json(
    known: KnownCall, repair: Repair, strict: bool | None, demand: Demand
) -> tuple[Repair, bool | None]:
    """Some SDKs repair only classes, and a dict states its own `strict`."""
    is_for_classes = rulebook("providers")["repair"].get(repair, {}).get("classes-only")
    if is_for_classes or repair == "none" or known.library in words("strict-by-flag"):
        stated = demand.strict is not None
        by_flag = known.library in words("strict-by-flag")
        return demand.repair or "none", demand.strict if stated else strict and not by_flag
    return repair, strict if demand.strict is None else demand.strict


def _prompt_text(tracer: Tracer, call: Site) -> str:
    """Return the strings behind its prompt arguments, and behind `prompt` in `prompt | call`."""
    if not call.is_call:
        return ""
    starts = list(filter(None, map(call.keyword, words("prompt-keywords"))))
    if isinstance(call.parent.node, ast.BinOp) and call.parent.node.right is call.node:
        starts.append(call.parent.child(call.parent.node.left))
    texts = tracer.strings(tuple(starts))
    return "\n".join(text for text in texts if " " in text)[:MAX_PROMPT]


class CallSettings:
    """The arguments of a call, of the calls that made its client, and of objects in those."""

    def __init__(self, values: Values, calls: list[Site]) -> None:
        self._values = values
        self._found = list(self._read([site for site in calls if isinstance(site.node, ast.Call)]))
        makers = [last_name(site.node) for site in dict.fromkeys(calls)]
        self._has_several_clients = any(makers.count(m) > 1 for m in makers if m[:1].isupper())
        names = (value for key, value in self._found if key in words("model-keywords"))
        self.model = next((name for name in names if isinstance(name, str)), None)
        self.objects = [value.dotted for _, value in self._found if isinstance(value, External)]

    @property
    def options(self) -> dict[str, Label]:
        """The call's own options come before its client's."""
        wanted = (*words("option-keywords"), *words("address-keywords"))
        return {key: as_option(value) for key, value in reversed(self._found) if key in wanted}

    def provider(self, known: KnownCall, callee: tuple[str, ...]) -> str | None:
        if known.provider not in (None, "openai"):
            return known.provider
        for key, address in self._found:
            is_given = key in words("address-keywords") and address is not None
            if is_given and not matches("openai-address", str(address)):
                return None if self._has_several_clients else _host(str(address), "address")
        names = (*callee, *self.objects)
        if any(matches("openai-deployment", name) for name in names):
            return "openai"
        if known.provider:
            # The OpenAI SDK with another maker's model is talking to a compatible server.
            others = [self.model] if self.model else [n for n in self.objects if "Model" in n]
            return known.provider if all(_host(name) == "openai" for name in others) else None
        named = " ".join(name for name in names if _host(name) != "openai")
        return _host(f"{named} {self.model or ''}".strip()) or (
            None if self.model else _host(" ".join(names))
        )

    def _read(self, calls: list[Site], depth: int = 2) -> Iterator[tuple[str, Any]]:
        wanted = (*words("model-keywords"), *words("address-keywords"), *words("option-keywords"))
        for call in calls:
            given = [(key, call.keyword(key)) for key in wanted]
            if call.node.args and matches("model-first", last_name(call.node)):
                given.append(("model", call.child(call.node.args[0])))
            for key, site in given:
                if site is None:
                    continue
                made = self._values.of(site)
                if len(made) == 1 and isinstance(made[0], External):
                    yield key, made[0]
                    yield from self._read(list(made[0].calls), depth - 1) if depth else ()
                else:
                    yield key, self._values.constant(site)


def taking_calls(made: Site, depth: int = 3) -> Iterator[Site]:
    """Yield the calls that are given a config or a tool object, directly or in a variable."""
    outer = made.parent
    if isinstance(outer.node, ast.List):
        yield from taking_calls(outer, depth)
    elif isinstance(outer.node, ast.keyword) and outer.node.arg in words("config-keywords"):
        yield outer.parent
        yield from taking_calls(outer.parent, depth)
    elif isinstance(outer.node, ast.Assign) and outer.node.value is made.node and depth:
        for site in made.module.sites(last_name(outer.node.targets[0]), made.scope):
            if isinstance(getattr(site.node, "ctx", None), ast.Load):
                yield from taking_calls(site, depth - 1)


def calling_function(call: Site, key: Key) -> str | None:
    """Return the function that `--call` could run. One that is given the schema serves many."""
    function = call.scope
    if not (function.is_function and isinstance(call.node, ast.Call)):
        return None
    names = {parameter.arg for parameter in parameters(function)}
    given = [k.value for k in call.node.keywords if k.arg == key] or call.node.args
    used = {last_name(node) for argument in given for node in ast.walk(argument)}
    returns = any(site.node.value for site in call.module.declarations(function, "return"))
    is_plain = function.parent == call.module.top and not function.node.decorator_list
    fits = is_plain and names and returns and given and names.isdisjoint(used)
    return function.node.name if fits else None


def _host(text: str, by: str = "sign") -> str | None:
    hosts = (host for host in rulebook("providers")["host"] if by in host)
    return next((host.get("provider") for host in hosts if re.search(host[by], text.lower())), None)
