"""What source says about the request that a call makes: who gets the schema, and how."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from schemalint.discovery.callgraph import Callee, CallGraph, Key
from schemalint.discovery.catalog import KnownCall, matches, rulebook, words
from schemalint.discovery.json_schemas import entries
from schemalint.discovery.module import Site, followed_by
from schemalint.discovery.names import External, Variable, parameters
from schemalint.discovery.sinks import prompt_call
from schemalint.discovery.syntax import last_name
from schemalint.discovery.trace import Demand, Tracer
from schemalint.discovery.values import COMPUTED, Values, as_option, assigned_value
from schemalint.schema.model import DYNAMIC, Call, Label, Place, Repair
from schemalint.schema.paths import plain

_WRITTEN_TOOLS = (ast.Dict, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_MAX_SETTINGS_DEPTH = 5
_MAX_PROMPT_USES = 12  # A prompt is followed through so many expressions to its model.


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
        calls += [taker, *_makers(values, taker.child(taker.node.func))]
    if known.library == "dspy":  # Its model is set for the whole program.
        named = values.names.project.sites("LM", followed_by(r"\("))
        calls += (site.parent for site in named if site.is_callee)
    settings = CallSettings(values, calls)
    provider, options = settings.provider(known, callee.names), settings.options
    repair, strict = known.repair, known.strict
    channel = known.channels.get(argument, "response")
    toolset = None
    if channel == "tool" and demand.depth <= 0:
        demand = named_by(values, call, demand)
        toolset = takers[0].place if takers else _server(known, call, callee)
    elif channel == "tool":
        given = filter(None, [call.keyword(argument), *call.arguments])
        toolset = call.place if any(_is_fixed_list(values, site) for site in given) else None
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
        toolset=toolset,
        client=" ".join((*callee.names, *settings.objects)),
        options=tuple((options | dict(demand.options)).items()),
    )


def describe_prompt(values: Values, graph: CallGraph, prompt: Site) -> Call:
    """Return the call for a schema in a prompt, with the model that the prompt is handed to."""
    uses, calls = [prompt], []
    for use in islice(uses, _MAX_PROMPT_USES):
        for outer in (use, *use.ancestors()):
            match outer.node:
                case ast.Call(callee):
                    calls += [outer, *_makers(values, outer.child(callee))]
                case ast.BinOp(_, ast.BitOr(), step):  # as in `prompt | model`
                    calls += _makers(values, outer.child(step))
                case ast.Assign([target, *_]) | ast.AnnAssign(target):
                    uses += (read for read in graph.reads(outer.child(target)) if read not in uses)
            if isinstance(outer.node, ast.stmt):
                break
    settings = CallSettings(values, calls)
    return replace(
        prompt_call(prompt), model=settings.model, options=tuple(settings.options.items())
    )


def _makers(values: Values, site: Site) -> list[Site]:
    """Return the calls that made a library's object."""
    return [made for each in values.of(site) for made in getattr(each, "calls", ())]


def named_by(values: Values, call: Site, demand: Demand) -> Demand:
    """A call or a class that makes one tool may give it a name, a description and a schema."""
    for key, place, site in _tool_settings(values, call):
        value = values.constant(site)
        if key in words("name-keywords") and isinstance(value, str):
            demand = demand._replace(name=value, name_place=place)
        elif key in words("name-keywords"):
            demand = demand.noting("name", COMPUTED)
        elif key is None or key in words("description-keywords"):
            demand = demand.noting("description", as_option(value))
        elif key in words("own-schema-keywords"):
            demand = demand.noting("schema", key)
    return demand


def _tool_settings(values: Values, maker: Site) -> Iterator[tuple[str | None, Place, Site]]:
    """Yield each with its place. An argument that may be the description has the key None."""
    if maker.is_call:
        inner = maker.child(maker.node.func)  # as in `tool(name=...)(function)`
        yield from _tool_settings(values, inner) if inner.is_call else ()
        keywords = sorted(maker.keywords(), key=lambda pair: pair[0] is None)
        yield from ((key, site.parent.place, site) for key, site in keywords)
        yield from ((None, site.place, site) for site in maker.arguments[1:2])
    elif (
        owner := maker if maker.is_class else maker.scope
    ).is_class and not maker.parent.is_function:
        for key in ("name", "description"):
            for target in values.members(values.classes(owner), key)[:1]:
                yield key, target.place, assigned_value(target) or target


def _server(known: KnownCall, call: Site, callee: Callee) -> Place | None:
    """Return the server or the agent that a call adds one tool to, where that is certain."""
    is_added = known.decorates or known.library == "mcp"
    is_conditional = any(isinstance(up.node, ast.If | ast.Try) for up in call.ancestors())
    if not is_added or is_conditional or call.keyword("version"):
        return None
    if callee.setup:
        return callee.setup[0].place
    is_method = isinstance(getattr(call.node, "func", call.node), ast.Attribute)
    return call.scope.place if is_method and call.scope.is_function else None


def _is_fixed_list(values: Values, site: Site, depth: int = 3) -> bool:
    """Say whether an expression is a list that holds the same items on every way to it."""
    variables = (each for each in values.names.referents(site) if isinstance(each, Variable))
    reads = (read for each in variables for read in values.names.mentions(each, most=0))
    if any(isinstance(read.parent.node, ast.Attribute) for read in reads):
        return False  # It may be appended to.
    site = values.literal(site)
    match site.node:
        case ast.BinOp(left, ast.Add(), right) if depth:
            return all(_is_fixed_list(values, site.child(n), depth - 1) for n in (left, right))
        case ast.Starred(value) if depth:
            return _is_fixed_list(values, site.child(value), depth - 1)
        case ast.List(items):
            return all(_is_fixed_item(values, site.child(item), depth) for item in items)
    return False


def _is_fixed_item(values: Values, item: Site, depth: int) -> bool:
    if isinstance(item.node, ast.Starred):
        return _is_fixed_list(values, item, depth)
    first, *others = values.of(item)
    is_written = not isinstance(first, Site) or isinstance(first.node, _WRITTEN_TOOLS)
    return is_written and not others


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


class CallSettings:
    """The arguments of a call, of the calls that made its client, and of objects in those."""

    def __init__(self, values: Values, calls: list[Site]) -> None:
        self._values = values
        made = [site for site in calls if site.is_call]
        self._found = list(self._read(made))
        self._nested = [self._settings(site, _MAX_SETTINGS_DEPTH) for site in made]
        makers = [last_name(site.node) for site in dict.fromkeys(calls)]
        self._has_several_clients = any(makers.count(m) > 1 for m in makers if m[:1].isupper())
        given = [value for key, value in self._found if key in words("model-keywords")]
        inner = (pair for each in self._nested for pair in _flattened(each))
        given += (value for path, value in inner if re.search(r"\bmodel(name|id)?$", path))
        names = [name for name in given if isinstance(name, str) and len(name.split()) == 1]
        self.model = next(iter(names), None)
        # A client may be one of several. A name without a version is more likely an agent's.
        self._models = {name: None for name in names if re.search(r"\d", name)}
        self.objects = [value.dotted for _, value in self._found if isinstance(value, External)]

    @property
    def options(self) -> dict[str, Label]:
        """The call's own options come before its client's."""
        wanted = (*words("option-keywords"), *words("address-keywords"))
        options = {key: as_option(value) for key, value in reversed(self._found) if key in wanted}
        for settings in reversed(self._nested):
            options |= thinking_options(settings)
        if any("model_settings" in settings for settings in self._nested):
            options["model_settings"] = COMPUTED
        project = self._values.names.project
        if len(self._models) > 1:
            options["models"] = " ".join(self._models)
        elif self.model is None and any(map(project.files_with, words("claude-signs"))):
            options["claude"] = True
        return options

    def provider(self, known: KnownCall, callee: tuple[str, ...]) -> str | None:
        if known.provider not in (None, "openai"):
            return known.provider
        for key, address in self._found:
            is_given = key in words("address-keywords") and address is not None
            if is_given and not matches("openai-address", str(address)):
                return (
                    None if self._has_several_clients else provider_named(str(address), "address")
                )
        names = (*callee, *self.objects)
        if any(matches("openai-deployment", name) for name in names):
            return "openai"
        if known.provider:
            # The OpenAI SDK with another maker's model is talking to a compatible server.
            others = [self.model] if self.model else [n for n in self.objects if "Model" in n]
            return (
                known.provider if all(provider_named(name) == "openai" for name in others) else None
            )
        named = " ".join(name for name in names if provider_named(name) != "openai")
        return provider_named(f"{named} {self.model or ''}".strip()) or (
            None if self.model else provider_named(" ".join(names))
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

    def _settings(self, site: Site, depth: int) -> dict[str, Any]:
        """Return the entries of a dict, a call or a list of objects that bear on the model."""
        if isinstance(site.node, ast.List):  # as in `[Thinking("high")]`
            made = (item for item in map(site.child, site.node.elts) if item.is_call)
            given = ((item, item.arguments or [v for _, v in item.keywords()]) for item in made)
            return {last_name(i.node): not v or self._values.constant(v[0]) for i, v in given}
        found: dict[str, Any] = {}
        for key, value in entries(site) if depth > 0 else ():
            if key is None and isinstance(more := self._setting(value, depth), dict):
                found |= more
            elif key and matches("model-setting", plain(key)):
                found[key] = self._setting(value, depth)
        return found

    def _setting(self, site: Site, depth: int) -> Any:
        match self._values.of(site):
            case [External("json.dumps", [call])] if call.arguments:
                return self._setting(call.arguments[0], depth - 1) if depth > 0 else DYNAMIC
            case [External(_, []) as constant]:
                return constant
            case [External(_, calls)]:
                return {k: v for call in calls for k, v in self._settings(call, depth - 1).items()}
            case [Site() as literal]:
                return self._settings(literal, depth - 1) or self._values.constant(literal, 1)
        return DYNAMIC


def thinking_options(settings: Mapping[str, Any]) -> dict[str, Label]:
    """Say whether a request's settings switch thinking on or off, and whether they force a tool."""
    options: dict[str, Label] = {}
    for path, given in _flattened(settings):
        value = as_option(given)
        word = str(value).lower() if isinstance(value, str) else ""
        if matches("forced-tool", f"{path}.{word}".rstrip(".")):
            options["forced"] = True
        elif matches("thinking-switch", path):
            if isinstance(value, int):
                options.setdefault("thinking", bool(value))
            elif word in (*words("thinking-on"), *words("thinking-off")):
                options.setdefault("thinking", word in words("thinking-on"))
    return options


def _flattened(settings: Mapping[Any, Any], at: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if matches("model-setting", name := plain(str(key))):
            yield at + name, value
            if isinstance(value, dict) and at.count(".") < _MAX_SETTINGS_DEPTH:
                yield from _flattened(value, f"{at}{name}.")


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


def provider_named(text: str, by: str = "sign") -> str | None:
    """Return the provider that a text names, or that an address belongs to."""
    hosts = (host for host in rulebook("providers")["host"] if by in host)
    return next((host.get("provider") for host in hosts if re.search(host[by], text.lower())), None)
