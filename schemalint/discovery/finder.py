"""Find the schemas of a project: follow each seed to its origins, and read what stands there.

Following one seed and reading one origin are steps, whose results the project keeps while they
hold. So they take and give only plain data, in which an anchor stands for a site.
"""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from schemalint.config import Config
from schemalint.discovery import presumed, prompt_schemas
from schemalint.discovery.annotations import TypeReader
from schemalint.discovery.callgraph import Callee, CallGraph, CallSite
from schemalint.discovery.catalog import KnownCall, known_calls, words
from schemalint.discovery.classes import ClassReader, with_tests
from schemalint.discovery.files import MAX_FILE_BYTES, is_template
from schemalint.discovery.functions import FunctionReader, is_inline_signature
from schemalint.discovery.handlers import with_handler
from schemalint.discovery.json_schemas import (
    JsonSchemaReader,
    PythonLiteral,
    entries,
    literal_name,
    outermost,
    read_json,
    schemas_in_document,
)
from schemalint.discovery.module import Anchor, Module, Site, Spot
from schemalint.discovery.names import Names
from schemalint.discovery.project import Project
from schemalint.discovery.prompt_schemas import Text, whole_string
from schemalint.discovery.prompts import (
    MAX_PROMPT,
    PromptReader,
    Use,
    template_shapes,
    with_prompts,
)
from schemalint.discovery.requests import (
    calling_function,
    describe,
    describe_prompt,
    named_by,
    sent_as,
)
from schemalint.discovery.seeds import BUILDING_WORDS, Kind, Seeds
from schemalint.discovery.sinks import Sink, Sinks, defined_schema, is_diagnostic, prompt_call
from schemalint.discovery.syntax import last_name, source_of
from schemalint.discovery.trace import Demand, Tracer
from schemalint.discovery.values import Values, base_names, has_decorator, kind_of
from schemalint.schema.model import Call, JsonNode, Place, Problem, Schema, Unresolved

# What following a seed may show about a site. Each comment names the detail that goes with it.
Role = Literal[
    "call",  # It is a known call: its callee, and the shift of its arguments.
    "sent",  # It is sent: the call.
    "weak",  # It is built into a tool or a format, which counts if no call sends it: the call.
    "passed",  # It is given to a call that takes plain functions.
    "inspected",  # The project's own code makes a JSON Schema of it: the call.
    "decorated",  # It has a known decorator.
    "tool",  # A decorator makes a tool of it: the call, and the dict of its types.
    "method",  # It is the method of a tool class: the call.
    "signature",  # It is a DSPy signature: the call that stands in for any other.
    "declared",  # The user says that it is sent: the call.
    "shape",  # It is a text with a shape.
    "hinted",  # It is a class that may be presumed.
    "unresolved",  # It is an argument that leads to no schema: the `Unresolved`.
]
Lead = tuple[Role, Anchor, Any]
Links = dict[Place, Anchor]  # These are the classes that the types of some fields name.

_SENT_COMMENT = re.compile(rb"#.*schemalint:[ \t]*sent\b")


def with_prompt_merged(calls: Sequence[Call]) -> list[Call]:
    """A schema that is also put into a prompt is described by its other calls."""
    proper = [call for call in calls if call.channel != "prompt"]
    if proper and len(proper) < len(calls):
        return [replace(call, in_prompt=True) for call in proper]
    return list(calls)


class Follower:
    """It follows one seed, or one call, back to the sites that it sends."""

    def __init__(self, values: Values, graph: CallGraph, sinks: Sinks) -> None:
        self._project = values.names.project
        self._values = values
        self._graph = graph
        self._sinks = sinks
        self._tracer = Tracer(values, graph, sinks)
        self._prompt_at = self._project.memo(PromptReader(values, graph).at)
        self._leads: list[Lead] = []

    def seed(self, file: str, kind: Kind, word: str, spot: Spot) -> list[Lead]:
        module = self._project.module(file)
        if kind == "shape":
            sites = list(dict.fromkeys(map(whole_string, module.shaped_strings([spot]))))
        else:
            sites = module.sites_at(spot, word)
        for site in sites:
            self._start_at(site, kind, word)
        return self._taken()

    def call(self, call: Anchor, callee: Anchor, shift: int) -> list[Lead]:
        sites = (self._project.site_at(anchor) for anchor in (call, callee))
        for sink in self._sinks.at(CallSite(next(sites), next(sites), shift)):
            self._follow(sink)
        return self._taken()

    def _lead(self, role: Role, site: Site, detail: object = None) -> None:
        self._leads.append((role, site.anchor, detail))

    def _meet(self, invocations: Iterable[CallSite]) -> None:
        for each in filter(self._sinks.is_known_call, dict.fromkeys(invocations)):
            self._lead("call", each.call, (each.callee.anchor, each.shift))

    def _taken(self) -> list[Lead]:
        self._meet(self._tracer.met)
        leads, self._leads, self._tracer.met = self._leads, [], []
        return list(dict.fromkeys(leads))

    def _start_at(self, site: Site, kind: Kind, word: str) -> None:
        outer, is_read = site.parent, isinstance(getattr(site.node, "ctx", None), ast.Load)
        match kind:
            case "shape" if not is_diagnostic(site) and prompt_schemas.reply_shapes(Text(site)):
                self._lead("shape", site)
                self._follow_prompts(outer if isinstance(site.node, ast.List) else site, True)
            case "maker" if site.is_callee:
                self._follow_prompts(outer, word in ("schema_json", "getsource"))
            case "literal" if isinstance(outer.node, ast.Dict):
                self._follow_prompts(outermost(outer), False)
            case "definition" if value := defined_schema(site, word):
                self._follow_definition(outer, word, value)
            case "inspection" if site.is_callee and site.scope.is_function:
                self._follow_inspection(outer)
            case "function" if is_read:
                self._meet(self._sinks.calls_of(site))
            case "call" if site.is_call:
                self._meet([self._graph.invocation(site)])
            case "keyword":
                self._follow_keyword(site, word)
            case "decorator" if decoration := self._sinks.decoration(site):
                self._follow_decorator(*decoration)
            case "method" if site.is_function and site.scope.is_class:
                if found := self._sinks.tool_method(site.scope):
                    method, known, callee = found
                    via = f"subclass of {last_name(method.scope.node.bases[0])}"
                    self._lead(
                        "method", method, self._registration(known, via, method.scope, callee)
                    )
            case "signature" if site.is_class:
                if not set(base_names(self._values, site)).isdisjoint(words("signature-bases")):
                    own = replace(prompt_call(site), via="signature", library="dspy")
                    self._lead("signature", site, own)
            case "configured" | "marked" if site.is_class:
                if (is_marked := _has_sent_comment(site)) or kind == "configured":
                    self._lead(
                        "declared", site, Call(site.place, "comment" if is_marked else "config")
                    )
            case "hint" if owner := presumed.hinted_class(site):
                self._lead("hinted", owner)

    def _follow_keyword(self, site: Site, word: str) -> None:
        if isinstance(site.node, ast.keyword) and site.parent.is_call:
            if word in words("common-keywords") and not self._sinks.is_named(site.parent, word):
                return
            self._meet([self._graph.invocation(site.parent)])
        elif isinstance(getattr(site.node, "ctx", None), ast.Store):
            for setting in self._sinks.settings(site, word):
                self._follow(setting)
        if not (entry := self._sinks.options_entry(site, word)):
            return
        # A dict of options is sought at calls only if its entry holds a schema. A large project
        # has too many entries with a plain key to ask their callers, unless the call is at hand.
        is_local = self._graph.is_large and "_" not in word
        found, is_open = self._tracer.probe(entry[1], is_local)
        if (
            is_local
            and is_open
            and not _has_schema(found)
            and self._sinks.is_at_hand(entry[0], word)
        ):
            found = self._tracer.probe(entry[1], False).found
        for invocation, sink in self._sinks.given_options(*entry) if _has_schema(found) else ():
            self._meet([invocation])
            if sink:
                self._follow(sink)

    def _follow(self, sink: Sink) -> None:
        # Each tool of a list is followed alone, so that one which is found hides no other.
        is_list = isinstance(sink.value.node, ast.List) and not sink.sought
        start = Demand(keys=(sink.sought,) if sink.sought else (), depth=int(is_list))
        start = start._replace(is_vague=sink.key == "text")  # It is mostly plain text.
        for value in map(sink.value.child, sink.value.node.elts) if is_list else [sink.value]:
            found, is_open = self._tracer.origins([value], start, near=sink.near)
            for origin, demand in found:
                keys = [*([] if sink.key is None else [sink.key]), *demand.path]
                known = self._sinks.entry_for(sink, keys) if keys and _is_schema(origin) else None
                if known and (known.library == "dspy" or not isinstance(origin.node, ast.Constant)):
                    call = self._call(sink, known, known.argument_for(keys), demand)
                    self._lead("weak" if sink.is_weak else "sent", origin, call)
                    if known.callables and origin.is_function:
                        self._lead("passed", origin)
            if is_open and not (_has_schema(found) or sink.sought or sink.is_weak):
                self._note_unresolved(sink, value)

    def _call(self, sink: Sink, known: KnownCall, argument: str | None, demand: Demand) -> Call:
        via = _via(sink, argument)
        call = describe(self._tracer, known, argument or "", via, sink.site, sink.callee, demand)
        function = calling_function(sink.site, sink.key or 0)
        prompt = self._prompt_at(sink.site)
        return replace(call, client=call.client or sink.name, function=function, prompt=prompt)

    def _note_unresolved(self, sink: Sink, value: Site) -> None:
        known = self._sinks.entry_for(sink, [sink.key or 0])
        argument = known.argument_for([sink.key or 0]) if known else None
        if known and argument not in words("mixed-keywords"):
            call = Call(sink.site.place, _via(sink, argument), known.library)
            self._lead("unresolved", value, Unresolved(source_of(value.node), value.place, call))

    def _follow_prompts(self, start: Site, as_text: bool) -> None:
        for value, is_text, prompt in self._sinks.prompts_near(start, as_text):
            demand = Demand(needs="text" if is_text else "json", form="text")
            if origins := dict(self._tracer.origins([value], demand).found):
                call = describe_prompt(self._values, self._graph, prompt)
            for origin in origins:
                is_string = isinstance(origin.node, ast.Constant)
                self._lead("sent", whole_string(origin) if is_string else origin, call)

    def _follow_definition(self, site: Site, key: str, value: Site) -> None:
        start = Demand(needs="json")
        start = start if site.is_call else self._tracer.labelled(site, key, start)
        for origin, demand in self._tracer.origins([value], start).found:
            if demand.depth <= 0 and not isinstance(origin.node, ast.Constant):
                demand = named_by(self._values, site, demand)
                call = replace(sent_as(site, "definition", demand), strict=demand.strict)
                self._lead(
                    "weak", origin, replace(call, channel="response" if key == "schema" else "tool")
                )

    def _follow_inspection(self, call: Site) -> None:
        """A function that calls `inspect.signature` may build a JSON Schema of what it inspects."""
        if any(call.module.sites(word, call.scope) for word in BUILDING_WORDS):
            for origin, _ in self._tracer.origins(call.arguments, Demand(needs="class")).found:
                if origin.is_function:
                    self._lead(
                        "inspected", origin, Call(call.place, "inspect.signature()", channel="tool")
                    )

    def _follow_decorator(
        self, decorator: Site, known: KnownCall, callee: Callee, name: str
    ) -> None:
        definition = decorator.parent
        self._lead("decorated", definition)
        call = self._titled(self._registration(known, f"@{name}", decorator, callee), decorator)
        if definition.is_class:
            self._lead("sent", definition, call)
        elif known.decorates == "return":
            self._follow_returned(definition, call)
        elif "schema" not in dict(call.options):
            # A decorator may be given the types after the tool's name and description.
            given = decorator.arguments[known.position :][:1] if known.position else []
            types = next(map(self._values.literal, given), None)
            if types is None or _lists_types(types):
                self._lead("tool", definition, (call, types and types.anchor))

    def _registration(self, known: KnownCall, via: str, site: Site, callee: Callee) -> Call:
        """A decorator or a base class sends the function that it is put on."""
        is_tool = known.decorates != "return"
        known = replace(known, arguments=(), prompt_arguments=(), tool_arguments=("",) * is_tool)
        call = describe(self._tracer, known, "", via, site, callee, Demand(form="class"))
        return replace(call, client=call.client or via.removeprefix("@"))

    def _titled(self, call: Call, decorator: Site) -> Call:
        """Read `@tool("name")` and `@tool("name", "description")`."""
        texts = [(site, self._values.constant(site)) for site in decorator.arguments[:2]]
        if texts and isinstance(texts[0][1], str):
            call = replace(call, name=texts[0][1], name_place=texts[0][0].place)
        if texts[1:] and isinstance(texts[1][1], str):
            call = replace(call, options=(*call.options, ("description", texts[1][1])))
        return call

    def _follow_returned(self, function: Site, call: Call) -> None:
        named: list[Site] = []
        if annotation := function.node.returns:
            found = TypeReader(self._values, named.append).read(function.child(annotation))
            call = replace(call, list_root=found.kind == "list", union_root=found.kind == "union")
        for site in named:
            self._lead("sent", site, call)


class Finder:
    """It gathers the leads of all seeds, and reads the schemas that they point to."""

    def __init__(self, project: Project, config: Config) -> None:
        self._project = project
        self._config = config
        self._values = values = Values(Names(project))
        self._graph = CallGraph(values)
        self._noted: list[Site] = []
        self._classes = ClassReader(values, self._noted.append)
        self._functions = FunctionReader(values, self._noted.append)
        self._links: Links = {}
        self._schemas: dict[Place, Schema] = {}
        self._sent: dict[Place, list[Call]] = defaultdict(list)
        self.unresolved: list[Unresolved] = []

    def find(self) -> dict[Place, Schema]:
        """Return the schemas that are sent or presumed."""
        leads = self._leads()
        self.unresolved = [each for found in leads["unresolved"].values() for each in found]
        calls = leads["sent"]
        for origin, weak in leads["weak"].items():
            calls[origin] = _with_definition(calls[origin], weak) or weak
        self._add_tools(leads)
        for owner, own in leads["signature"].items():
            self._add(self._read(self._signature, owner), [*(calls.pop(owner, None) or own)])
        for origin, declared in leads["declared"].items():
            calls[origin] = calls[origin] or declared
        for origin, found in calls.items():
            self._add_origin(origin, list(found))
        for text in leads["shape"]:
            self._add_shapes(text, [call for call in calls[text] if call.via == "prompt"])
        for shape, call in self._project.step(self._template_shapes):
            self._add(shape, [call])
        sent = link_nested(self._sent, self._schema_at)
        known = {self._links[place] for place in sent if place in self._links}
        hinted = (self._read(self._presumed, each) for each in leads["hinted"] if each not in known)
        schemas = {each.place: each for found in hinted for each in found} | sent
        for file in sorted({str(place.path) for place in schemas}):
            if not is_template(file):
                self._project.step(self._is_sound, file)
        return schemas

    def declared(self, module: Module, name: str) -> dict[Place, Schema]:
        """Return a class and those nested in it, taken as sent."""
        name = name.rpartition(".")[2]
        sites = [site for site in module.sites(name) if site.is_class]
        for site in ([site for site in sites if site.scope is module.top] or sites)[-1:]:
            self._add_origin(site.anchor, [Call(site.place, "config")])
        return link_nested(self._sent, self._schema_at)

    def _leads(self) -> dict[Role, dict[Anchor, dict[Any, None]]]:
        """Follow every seed, and every known call that comes to light on the way."""
        step = self._project.step
        sinks = Sinks(self._values, self._graph, known_calls(self._config.calls))
        sinks.find_libraries()
        follower = Follower(self._values, self._graph, sinks)
        seeds = Seeds(self._values.names, sinks, self._config).by_file()
        every = [lead for file, seed in seeds for lead in step(follower.seed, file, *seed)]
        found: dict[Role, dict[Anchor, dict[Any, None]]] = defaultdict(lambda: defaultdict(dict))
        for role, anchor, detail in every:
            if role == "call" and detail not in found[role][anchor]:
                every += step(follower.call, anchor, *detail)
            found[role][anchor][detail] = None
        return found

    def _add_tools(self, leads: dict[Role, dict[Anchor, dict[Any, None]]]) -> None:
        def onward(function: Anchor) -> list[Call]:
            calls = leads["sent"].get(function, ())
            direct = (call for call in calls if not (call.as_json or call.channel == "prompt"))
            return [call for call in direct if "schema" not in dict(call.options)]

        for function, found in leads["tool"].items():
            for call, types in found:
                calls = _with_onward_calls(call, onward(function))
                self._add(self._read(self._tool, function, types), calls)
        for method, found in leads["method"].items():
            self._add(self._read(self._tool, method, None), list(found))
        passed = ((function, onward(function)) for function in leads["passed"])
        for function, given in (*leads["inspected"].items(), *passed):
            if given and function not in leads["decorated"]:
                self._add(self._read(self._plain_tool, function), list(given))

    def _add_origin(self, origin: Anchor, calls: list[Call]) -> None:
        node = origin[2][0]
        is_signature = any(call.library == "dspy" for call in calls)
        if node == "Constant":
            self._add(self._read(self._inline_signature, origin) if is_signature else [], calls)
        elif calls and node in ("ClassDef", "Call", "Dict"):
            names = (call.name for call in sorted(calls, key=lambda call: call.place) if call.name)
            schemas = self._read(
                self._origin, origin, None if node == "ClassDef" else next(names, None)
            )
            is_a_tool = any(c.name and c.channel == "tool" and c.repair == "none" for c in calls)
            if schemas and _has_empty_properties(schemas[0]) and not is_a_tool:
                return  # It is a frame for fields that are filled in at run time.
            # A literal inside another literal is read as a part of that one.
            is_literal = any(schema.kind == "json" for schema in schemas)
            calls = [call for call in calls if not (is_literal and call.nested)]
            uses = self._project.step(self._uses, origin) if schemas and calls else []
            self._add(schemas, with_prompts(calls, uses))

    def _add_shapes(self, text: Anchor, calls: list[Call]) -> None:
        shapes, prompt, calls = self._project.step(self._shapes, text, tuple(calls))
        for schemas in shapes:
            self._add(schemas, [replace(call, prompt=prompt) for call in calls])

    def _add(self, schemas: list[Schema], calls: list[Call]) -> None:
        if schemas and calls:
            self._schemas |= {schema.place: schema for schema in schemas}
            self._sent[schemas[0].place] += with_prompt_merged(calls)

    def _schema_at(self, place: Place) -> Schema | None:
        if place in self._schemas or place not in self._links:
            return self._schemas.get(place)
        return next(iter(self._read(self._origin, self._links[place], None)), None)

    def _read(
        self, reader: Callable[..., list[Schema]], anchor: Anchor, *more: Any
    ) -> list[Schema]:
        """Run one of the readers below as a step, and note the classes that its fields name."""
        schemas, links = self._project.step(self._reading, reader.__name__, anchor, *more)
        self._links |= links
        return schemas

    def _reading(self, reader: str, anchor: Anchor, *more: Any) -> tuple[list[Schema], Links]:
        site = self._project.site_at(anchor)
        self._noted.clear()
        schemas = getattr(self, reader)(site, *more)
        return schemas, {each.place: each.anchor for each in (site, *self._noted) if schemas}

    def _origin(self, site: Site, name: str | None) -> list[Schema]:
        """Return the schema at an origin, and after it those that are written inside it."""
        if site.is_class or (
            site.is_call and last_name(site.node) in ("create_model", "TypedDict")
        ):
            return list(filter(None, [self._classes.read(site)]))
        if not entries(site):
            return []
        node = PythonLiteral(self._values).read(site, site.place)
        schemas = JsonSchemaReader(node).read(name or literal_name(site))
        schemas = [with_tests(self._values, schema, site) for schema in schemas]
        schemas[0] = with_handler(self._project, schemas[0], site, name)
        return sorted(schemas, key=lambda schema: schema.place != site.place)

    def _uses(self, origin: Anchor) -> list[Use]:
        return PromptReader(self._values, self._graph).uses(self._project.site_at(origin))

    def _template_shapes(self) -> list[tuple[list[Schema], Call]]:
        return template_shapes(self._project)

    def _tool(self, function: Site, types: Anchor | None) -> list[Schema]:
        return [self._functions.tool(function, types and self._project.site_at(types))]

    def _plain_tool(self, function: Site) -> list[Schema]:
        return [] if _is_wrapper(function) else [self._functions.tool(function)]

    def _signature(self, owner: Site) -> list[Schema]:
        return [schema for schema in [self._functions.signature(owner)] if schema.fields]

    def _inline_signature(self, string: Site) -> list[Schema]:
        return list(filter(None, [self._functions.inline_signature(string)]))

    def _presumed(self, owner: Site) -> list[Schema]:
        schema = self._classes.read(owner) if kind_of(self._values, owner) == "pydantic" else None
        fits = schema and presumed.reads_like_output(schema)
        if schema and fits and not presumed.has_other_use(self._values.names, owner):
            return [replace(schema, unused=presumed.is_unused(self._project, owner))]
        return []

    def _shapes(
        self, anchor: Anchor, calls: tuple[Call, ...]
    ) -> tuple[list[list[Schema]], str, list[Call]]:
        """Return the schemas of each shape in a text, the text, and the calls that it reaches."""
        text = Text(self._project.site_at(anchor))
        if not calls and prompt_schemas.asks_for_json(text):
            calls = (describe_prompt(self._values, self._graph, text.site),)
        name, shapes = literal_name(text.site, "prompt"), prompt_schemas.reply_shapes(text)
        schemas = [list(prompt_schemas.read_shape(text, shape, name)) for shape in shapes]
        return schemas, text.value[:MAX_PROMPT], list(calls)

    def _is_sound(self, file: str) -> bool:
        """A syntax error anywhere in a file with a schema comes to light."""
        return self._project.module(file).is_sound()


def read_document(path: Path, problems: list[Problem], text: str | None) -> dict[Place, Schema]:
    """Read a .json file, or the text that stands in for it. To name one says that it is sent."""
    try:
        if (path.stat().st_size if text is None else len(text)) > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES // 1_000_000} MB")
        raw = path.read_bytes() if text is None else text.encode(errors="replace")
        document = read_json(path, raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n"))
    except json.JSONDecodeError as error:
        problems.append(Problem(Place(path, error.lineno, error.colno), f"not JSON: {error.msg}"))
        return {}
    except (OSError, ValueError, RecursionError) as error:
        problems.append(Problem(Place(path, 1), f"can't be read: {error}"))
        return {}
    return schemas_in_json(document)


def schemas_in_json(document: JsonNode) -> dict[Place, Schema]:
    path = document.place.path
    schemas: dict[Place, Schema] = {}
    calls: dict[Place, list[Call]] = {}
    for node, call in schemas_in_document(document, Call(document.place, "file", repair="none")):
        schemas |= {s.place: s for s in JsonSchemaReader(node).read(call.name or path.stem)}
        calls[node.place] = [call]
    return link_nested(calls, schemas.get)


def _via(sink: Sink, argument: str | None) -> str:
    return f"{sink.name.rpartition('.')[2] or 'call'}({f'{argument}=' if argument else ''})"


def _is_schema(origin: Site) -> bool:
    return not isinstance(origin.node, ast.Constant) or is_inline_signature(origin)


def _has_schema(found: list[tuple[Site, Demand]]) -> bool:
    return any(_is_schema(origin) for origin, _ in found)


def _has_empty_properties(schema: Schema) -> bool:
    return bool(schema.json and "properties" in schema.json.members and not schema.fields)


def _with_definition(calls: dict[Call, None], weak: dict[Call, None]) -> dict[Call, None]:
    """A tool keeps the name of its definition, if the way to its call does not show one."""
    named = next((call for call in weak if call.name), None)
    return {
        replace(c, name=named.name, name_place=named.name_place, options=c.options + named.options)
        if named and not (c.name or c.nested) and c.channel == named.channel
        else c: None
        for c in calls
    }


def _with_onward_calls(registration: Call, calls: list[Call]) -> list[Call]:
    """The call that is given a tool knows the model, and the decorator how strict it is."""
    onward = [
        replace(
            call,
            name=registration.name,
            name_place=registration.name_place,
            options=tuple(dict([*registration.options, *call.options]).items()),
        )
        for call in calls
    ]
    if registration.strict is False:
        onward = [replace(call, strict=False, repair=registration.repair) for call in onward]
    return [replace(registration, provider=None) if onward else registration, *onward]


def _is_wrapper(function: Site) -> bool:
    """Such a function stands in for another, and its own parameters are not sent."""
    every = function.node.args
    only_forwards = every.vararg and {each.arg for each in every.args} <= {"self"}
    return bool(only_forwards or has_decorator(function, "wraps"))


def _lists_types(site: Site) -> bool:
    """It is true of `{"city": str}`. A JSON Schema or a class is followed as any other is."""
    return isinstance(site.node, ast.Dict) and "properties" not in dict(entries(site))


def _has_sent_comment(owner: Site) -> bool:
    """The comment stands on the `class` line, or on the line that ends its bases."""
    node = owner.node
    lines = range(node.lineno, max(node.body[0].lineno, node.lineno + 1))
    code = (line for line in map(owner.module.line, lines) if not line.lstrip().startswith(b"#"))
    return any(map(_SENT_COMMENT.search, code))


def link_nested(
    sent: Mapping[Place, Sequence[Call]], schema_at: Callable[[Place], Schema | None]
) -> dict[Place, Schema]:
    schemas = {root: schema for root in sent if (schema := schema_at(root))}
    inner: dict[Place, list[Place]] = {}
    parents: dict[Place, set[Place]] = defaultdict(set)
    reached = list(schemas)
    for place in reached:
        inner[place] = []
        for nested in dict.fromkeys(_nested_in(schemas[place])):
            if nested not in schemas and (schema := schema_at(nested)):
                schemas[nested] = schema
                reached.append(nested)
            if nested in schemas:
                inner[place].append(nested)
                parents[nested].add(place)
    own = {
        root: [_with_inner_strict(call, schemas[root]) for call in calls]
        for root, calls in sent.items()
        if root in schemas
    }
    every = _ordered({each for calls in own.values() for c in calls for each in (c, _as_nested(c))})
    rank = {call: number for number, call in enumerate(every)}
    ranks: dict[Place, set[int]] = defaultdict(set)
    for root, below in _descendants(own, inner):
        ranks[root].update(rank[call] for call in own[root])
        handed_down = [rank[_as_nested(call)] for call in own[root]]
        for place in below:
            ranks[place].update(handed_down)
    return {
        place: replace(
            schema,
            calls=tuple(every[number] for number in sorted(ranks[place])),
            parents=tuple(sorted(parents[place])),
        )
        for place, schema in schemas.items()
    }


def _descendants(
    roots: Iterable[Place], inner: Mapping[Place, list[Place]]
) -> Iterator[tuple[Place, list[Place]]]:
    """Yield each root with the schemas below it. Sets of numbers keep a dense graph quick."""
    places = list(inner)
    numbers = {place: number for number, place in enumerate(places)}
    edges = [{numbers[each] for each in inner[place]} for place in places]
    for root in roots:
        reached, seen = [numbers[root]], {numbers[root]}
        for number in reached:
            new = edges[number] - seen
            seen |= new
            reached += new
        yield root, [places[number] for number in reached[1:]]


def _nested_in(schema: Schema) -> Iterator[Place]:
    for top in filter(None, [schema.root, *(field.type for field in schema.fields)]):
        yield from (each.schema for each in top.walk() if each.schema)


def _with_inner_strict(call: Call, schema: Schema) -> Call:
    """`strict` is no JSON Schema keyword, so inside the schema it does nothing."""
    inner = schema.json.members.get("strict") if schema.json else None
    if inner and inner.value is True and not call.strict:
        return replace(call, misplaced_strict=inner.place)
    return call


def _as_nested(call: Call) -> Call:
    plain = replace(call, list_root=False, union_root=False, generic_root=False)
    return replace(plain, nested=True, name=None, name_place=None, misplaced_strict=None)


def _ordered(calls: set[Call]) -> tuple[Call, ...]:
    return tuple(sorted(calls, key=lambda call: (call.place, call.nested, repr(call))))
