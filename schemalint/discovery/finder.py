"""Find the schemas of a project: follow each sink back, and read what it leads to."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from schemalint.config import Config
from schemalint.discovery import presumed, prompt_schemas, prompts
from schemalint.discovery.annotations import TypeReader
from schemalint.discovery.callgraph import Callee, CallGraph
from schemalint.discovery.catalog import KnownCall, known_calls, words
from schemalint.discovery.classes import ClassReader
from schemalint.discovery.functions import FunctionReader, is_inline_signature
from schemalint.discovery.json_nodes import PythonLiteral, entries, literal_name
from schemalint.discovery.json_schemas import JsonSchemaReader
from schemalint.discovery.kinds import base_names, kind_of
from schemalint.discovery.linking import link_nested, with_prompt_merged
from schemalint.discovery.module import Module, Site
from schemalint.discovery.names import Names
from schemalint.discovery.project import Project
from schemalint.discovery.requests import MAX_PROMPT, calling_function, describe, named_by, sent_as
from schemalint.discovery.sinks import Sink, Sinks
from schemalint.discovery.syntax import last_name, source_of
from schemalint.discovery.texts import whole_string
from schemalint.discovery.trace import Route, Tracer
from schemalint.discovery.values import Values, has_decorator
from schemalint.schema.model import Call, Place, Schema, Unresolved

_SENT_COMMENT = re.compile(rb"#.*schemalint:[ \t]*sent\b")


class Finder:
    def __init__(self, project: Project, config: Config) -> None:
        self._project = project
        self._config = config
        self._values = values = Values(Names(project))
        graph = CallGraph(values)
        self._sinks = Sinks(values, graph, known_calls(config.calls))
        self._tracer = Tracer(values, graph, self._sinks)
        self._sites: dict[Place, Site] = {}  # The types of fields name these classes.
        self._classes = ClassReader(values, self._note)
        self._functions = FunctionReader(values, self._note)
        self._calls: dict[Site, dict[Call, None]] = defaultdict(dict)  # They are by origin.
        self._weak_calls: dict[Site, dict[Call, None]] = defaultdict(dict)
        self._passed: set[Site] = set()  # A call that takes plain functions is given these.
        self._schemas: dict[Place, Schema] = {}
        self._sent: dict[Place, list[Call]] = defaultdict(list)
        self.unresolved: list[Unresolved] = []

    def find(self) -> dict[Place, Schema]:
        """Return the schemas that are sent or presumed."""
        modules = map(self._project.module, self._project.files_with_shapes())
        texts = (text for module in modules for text in prompt_schemas.texts_with_shapes(module))
        shapes = {
            text: found
            for text in texts
            if not prompts.is_diagnostic(text.site) and (found := prompt_schemas.reply_shapes(text))
        }
        self._follow_prompts([text.site for text in shapes])
        self._follow_definitions()
        inspected = list(self._inspected())
        for sink in self._sinks.find(self._holds_a_schema):
            self._follow(sink)
        for origin, weak in self._weak_calls.items():
            self._calls[origin] = _with_definition(self._calls[origin], weak) or weak
        self._read_tools(inspected)
        self._read_signatures()
        for site in self._declared():
            self._calls[site] = self._calls[site] or {Call(site.place, self._why(site)): None}
        for site, calls in self._calls.items():
            self._add(self._read(site, list(calls)), [c for c in calls if _counts(site, c)])
        for text, found in shapes.items():
            self._read_shapes(text, found)
        sent = link_nested(self._sent, self._schema_at)
        schemas = {schema.place: schema for schema in self._presumed(sent)} | sent
        for path in {place.path for place in schemas}:
            self._project.module(str(path)).check_syntax()
        return schemas

    def declared(self, module: Module, name: str) -> dict[Place, Schema]:
        """Return a class and those nested in it, taken as sent."""
        name = name.rpartition(".")[2]
        sites = [site for site in module.sites(name) if site.is_class]
        for site in ([site for site in sites if site.scope is module.top] or sites)[-1:]:
            self._add(self._read(site, []), [Call(site.place, "config")])
        return link_nested(self._sent, self._schema_at)

    def _follow(self, sink: Sink) -> None:
        # Each tool of a list is followed alone, so that one which is found hides no other.
        is_list = isinstance(sink.value.node, ast.List) and not sink.sought
        start = Route(keys=(sink.sought,) if sink.sought else (), depth=int(is_list))
        start = start._replace(is_vague=sink.key == "text")  # It is mostly plain text.
        for value in map(sink.value.child, sink.value.node.elts) if is_list else [sink.value]:
            found, is_open = self._tracer.origins([value], start)
            for origin, route in found:
                keys = [*([] if sink.key is None else [sink.key]), *route.path]
                known = self._sinks.entry_for(sink, keys) if keys and _is_schema(origin) else None
                if known and (known.library == "dspy" or not isinstance(origin.node, ast.Constant)):
                    calls = self._weak_calls if sink.is_weak else self._calls
                    calls[origin][self._call(sink, known, known.argument_for(keys), route)] = None
                    self._passed |= {origin} if known.callables else set()
            if is_open and not (
                sink.sought or sink.is_weak or any(_is_schema(s) for s, _ in found)
            ):
                self._note_unresolved(sink, value)

    def _holds_a_schema(self, value: Site) -> bool:
        return any(
            _is_schema(origin)
            for origin, _ in self._tracer.origins([value], Route(), is_probe=True).found
        )

    def _call(self, sink: Sink, known: KnownCall, argument: str | None, route: Route) -> Call:
        via = _via(sink, argument)
        call = describe(self._tracer, known, argument or "", via, sink.site, sink.callee, route)
        function = calling_function(sink.site, sink.key or 0)
        return replace(call, client=call.client or sink.name, function=function)

    def _note_unresolved(self, sink: Sink, value: Site) -> None:
        known = self._sinks.entry_for(sink, [sink.key or 0])
        argument = known and known.argument_for([sink.key or 0])
        if known and argument not in words("mixed-keywords"):
            call = Call(sink.site.place, _via(sink, argument), known.library)
            self.unresolved.append(Unresolved(source_of(value.node), value.place, call))

    def _follow_prompts(self, texts: list[Site]) -> None:
        starts = [text.parent if isinstance(text.node, ast.List) else text for text in texts]
        for value, is_text, prompt in self._sinks.prompts_near(starts):
            start = Route(needs="text" if is_text else "json", form="text")
            for origin, _ in self._tracer.origins([value], start).found:
                is_string = isinstance(origin.node, ast.Constant)
                whole = whole_string(origin) if is_string else origin
                self._calls[whole][prompts.prompt_call(prompt)] = None

    def _follow_definitions(self) -> None:
        for site, key, value in self._sinks.definitions():
            start = Route(needs="json")
            start = start if site.is_call else self._tracer.labelled(site, key, start)
            for origin, route in self._tracer.origins([value], start).found:
                if route.depth <= 0 and not isinstance(origin.node, ast.Constant):
                    route = named_by(self._values, site, route)
                    call = replace(sent_as(site, "definition", route), strict=route.strict)
                    call = replace(call, channel="response" if key == "schema" else "tool")
                    self._weak_calls[origin][call] = None

    def _inspected(self) -> Iterator[tuple[Site, Call]]:
        """Yield the functions of which the project's own code makes a JSON Schema."""
        for call in self._sinks.inspections():
            for origin, _ in self._tracer.origins(call.arguments, Route(needs="class")).found:
                if origin.is_function:
                    yield origin, Call(call.place, "inspect.signature()", channel="tool")

    def _read_tools(self, inspected: list[tuple[Site, Call]]) -> None:
        decorated = set()
        for definition, decorator, known, callee, name in self._sinks.decorated():
            decorated.add(definition)
            call = self._titled(self._registration(known, f"@{name}", decorator, callee), decorator)
            if definition.is_class:
                self._calls[definition][call] = None
            elif known.decorates == "return":
                self._read_returned(definition, call)
            elif "schema" not in dict(call.options):
                # A decorator may be given the types after the tool's name and description.
                given = decorator.arguments[known.position :][:1] if known.position else []
                types = next(map(self._values.literal, given), None)
                if types is None or _lists_types(types):
                    calls = _with_onward_calls(call, self._tool_calls(definition))
                    self._add([self._functions.tool(definition, types)], calls)
        for method, known, callee in self._sinks.tool_methods():
            via = f"subclass of {last_name(method.scope.node.bases[0])}"
            call = self._registration(known, via, method.scope, callee)
            self._add([self._functions.tool(method)], [call])
        passed = [(f, call) for f in self._passed if f.is_function for call in self._tool_calls(f)]
        for function, call in (*inspected, *passed):
            if function not in decorated and not _is_wrapper(function):
                self._add([self._functions.tool(function)], [call])

    def _tool_calls(self, function: Site) -> list[Call]:
        calls = self._calls.get(function, ())
        direct = (call for call in calls if not (call.as_json or call.channel == "prompt"))
        return [call for call in direct if "schema" not in dict(call.options)]

    def _registration(self, known: KnownCall, via: str, site: Site, callee: Callee) -> Call:
        """A decorator or a base class sends the function that it is put on."""
        is_tool = known.decorates != "return"
        known = replace(known, arguments=(), prompt_arguments=(), tool_arguments=("",) * is_tool)
        call = describe(self._tracer, known, "", via, site, callee, Route(form="class"))
        return replace(call, client=call.client or via.removeprefix("@"))

    def _titled(self, call: Call, decorator: Site) -> Call:
        """Read `@tool("name")` and `@tool("name", "description")`."""
        texts = [(site, self._values.constant(site)) for site in decorator.arguments[:2]]
        if texts and isinstance(texts[0][1], str):
            call = replace(call, name=texts[0][1], name_place=texts[0][0].place)
        if texts[1:] and isinstance(texts[1][1], str):
            call = replace(call, options=(*call.options, ("description", texts[1][1])))
        return call

    def _read_returned(self, function: Site, call: Call) -> None:
        named: list[Site] = []
        if annotation := function.node.returns:
            found = TypeReader(self._values, named.append).read(function.child(annotation))
            call = replace(call, list_root=found.kind == "list", union_root=found.kind == "union")
        for site in named:
            self._calls[site][call] = None

    def _read_signatures(self) -> None:
        files = {f for word in words("signature-outputs") for f in self._project.files_with(word)}
        for module in map(self._project.module, sorted(files)):
            for owner in module.class_sites():
                if not set(base_names(self._values, owner)).isdisjoint(words("signature-bases")):
                    schema = self._functions.signature(owner)
                    own = replace(prompts.prompt_call(owner), via="signature", library="dspy")
                    self._add([schema] * bool(schema.fields), [*self._calls.pop(owner, [own])])

    def _read_shapes(self, text: prompt_schemas.Text, shapes: list[prompt_schemas.Shape]) -> None:
        places = [call.place for call in self._calls.get(text.site, ()) if call.via == "prompt"]
        if not places and prompt_schemas.asks_for_json(text):
            places = [text.site.place]
        own = replace(prompts.prompt_call(text.site), prompt=text.value[:MAX_PROMPT])
        for shape in shapes:
            schemas = prompt_schemas.read_shape(text, shape, literal_name(text.site, "prompt"))
            self._add(list(schemas), [replace(own, place=place) for place in places])

    def _declared(self) -> Iterator[Site]:
        """Yield the classes that a comment or the settings declare to be sent."""
        files = self._project.files_with("class" if self._config.schemas else "schemalint")
        for module in map(self._project.module, files):
            names = [name for name in module.class_names() if self._is_configured(module, name)]
            sites = [site for name in names for site in module.sites(name) if site.is_class]
            is_marked = module.has("schemalint")
            yield from (
                *sites,
                *filter(_has_sent_comment, module.class_sites() if is_marked else ()),
            )

    def _why(self, declared: Site) -> str:
        return "comment" if _has_sent_comment(declared) else "config"

    def _is_configured(self, module: Module, name: str) -> bool:
        spellings = [name, f"{self._values.names.layout.dotted_name(module.file)}.{name}"]
        if module.path.is_relative_to(self._config.root):
            spellings.append(f"{module.path.relative_to(self._config.root).as_posix()}:{name}")
        patterns = [pattern.removeprefix("./") for pattern in self._config.schemas]
        return any(fnmatchcase(each, pattern) for each in spellings for pattern in patterns)

    def _read(self, site: Site, calls: list[Call]) -> list[Schema]:
        """Return the schema at an origin, and after it those that are written inside it."""
        schema = None
        if site.is_class or (
            site.is_call and last_name(site.node) in ("create_model", "TypedDict")
        ):
            schema = self._classes.read(site)
        elif isinstance(site.node, ast.Constant):
            is_signature = any(call.library == "dspy" for call in calls)
            schema = self._functions.inline_signature(site) if is_signature else None
        elif entries(site):
            node = PythonLiteral(self._values).read(site, site.place)
            if "properties" in node.members and not node.members["properties"].members:
                return []  # It is a frame for fields that are filled in at run time.
            names = (call.name for call in sorted(calls, key=lambda call: call.place) if call.name)
            schemas = JsonSchemaReader(node).read(next(names, literal_name(site)))
            return sorted(schemas, key=lambda schema: schema.place != site.place)
        return [schema] if schema else []

    def _add(self, schemas: list[Schema], calls: list[Call]) -> None:
        if schemas and calls:
            self._schemas |= {schema.place: schema for schema in schemas}
            self._sent[schemas[0].place] += with_prompt_merged(calls)

    def _note(self, site: Site) -> None:
        self._sites[site.place] = site

    def _schema_at(self, place: Place) -> Schema | None:
        site = self._sites.get(place)
        return self._schemas.get(place) or (self._classes.read(site) if site else None)

    def _presumed(self, sent: dict[Place, Schema]) -> Iterator[Schema]:
        for site in dict.fromkeys(presumed.hinted_classes(self._project)):
            if site.place in sent or kind_of(self._values, site) != "pydantic":
                continue
            schema = self._classes.read(site)
            fits = schema and presumed.reads_like_output(schema)
            if schema and fits and not presumed.has_other_use(self._values.names, site):
                yield replace(schema, unused=presumed.is_unused(self._project, site))


def _via(sink: Sink, argument: str | None) -> str:
    return f"{sink.name.rpartition('.')[2] or 'call'}({f'{argument}=' if argument else ''})"


def _is_schema(origin: Site) -> bool:
    return not isinstance(origin.node, ast.Constant) or is_inline_signature(origin)


def _counts(origin: Site, call: Call) -> bool:
    """A literal inside another literal is read as a part of that one."""
    return not call.nested or origin.is_class or last_name(origin.node) == "create_model"


def _with_definition(calls: dict[Call, None], weak: dict[Call, None]) -> dict[Call, None]:
    """A tool keeps the name of its definition, if the way to its call does not show one."""
    named = next((call for call in weak if call.name), None)
    return {
        replace(c, name=named.name, name_place=named.name_place)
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
