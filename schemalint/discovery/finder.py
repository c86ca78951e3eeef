"""Find the schemas of a project: follow each sink back, and read what it leads to."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from schemalint.config import Config
from schemalint.discovery import presumed, prompt_schemas
from schemalint.discovery.annotations import TypeReader
from schemalint.discovery.callgraph import Callee, CallGraph
from schemalint.discovery.catalog import KnownCall, known_calls, words
from schemalint.discovery.classes import ClassReader
from schemalint.discovery.files import MAX_FILE_BYTES, is_template
from schemalint.discovery.functions import FunctionReader, is_inline_signature
from schemalint.discovery.json_schemas import (
    JsonSchemaReader,
    PythonLiteral,
    entries,
    literal_name,
    read_json,
    schemas_in_document,
)
from schemalint.discovery.module import Module, Site
from schemalint.discovery.names import Names
from schemalint.discovery.project import Project
from schemalint.discovery.prompt_schemas import whole_string
from schemalint.discovery.requests import (
    MAX_PROMPT,
    calling_function,
    describe,
    describe_prompt,
    named_by,
    sent_as,
)
from schemalint.discovery.sinks import Sink, Sinks, is_diagnostic, prompt_call
from schemalint.discovery.syntax import last_name, source_of
from schemalint.discovery.trace import Demand, Tracer
from schemalint.discovery.values import Values, base_names, has_decorator, kind_of
from schemalint.schema.model import Call, JsonNode, Place, Problem, Schema, Unresolved

_SENT_COMMENT = re.compile(rb"#.*schemalint:[ \t]*sent\b")


def with_prompt_merged(calls: Sequence[Call]) -> list[Call]:
    """A schema that is also put into a prompt is described by its other calls."""
    proper = [call for call in calls if call.channel != "prompt"]
    if proper and len(proper) < len(calls):
        return [replace(call, in_prompt=True) for call in proper]
    return list(calls)


class Finder:
    def __init__(self, project: Project, config: Config) -> None:
        self._project = project
        self._config = config
        self._values = values = Values(Names(project))
        self._graph = graph = CallGraph(values)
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
            if not is_diagnostic(text.site) and (found := prompt_schemas.reply_shapes(text))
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
        for path in {place.path for place in schemas if not is_template(str(place.path))}:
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
        start = Demand(keys=(sink.sought,) if sink.sought else (), depth=int(is_list))
        start = start._replace(is_vague=sink.key == "text")  # It is mostly plain text.
        for value in map(sink.value.child, sink.value.node.elts) if is_list else [sink.value]:
            found, is_open = self._tracer.origins([value], start)
            for origin, demand in found:
                keys = [*([] if sink.key is None else [sink.key]), *demand.path]
                known = self._sinks.entry_for(sink, keys) if keys and _is_schema(origin) else None
                if known and (known.library == "dspy" or not isinstance(origin.node, ast.Constant)):
                    calls = self._weak_calls if sink.is_weak else self._calls
                    calls[origin][self._call(sink, known, known.argument_for(keys), demand)] = None
                    self._passed |= {origin} if known.callables else set()
            is_found = any(_is_schema(origin) for origin, _ in found)
            if is_open and not (is_found or sink.sought or sink.is_weak):
                self._note_unresolved(sink, value)

    def _holds_a_schema(self, value: Site) -> bool:
        return any(_is_schema(origin) for origin, _ in self._tracer.probe(value).found)

    def _call(self, sink: Sink, known: KnownCall, argument: str | None, demand: Demand) -> Call:
        via = _via(sink, argument)
        call = describe(self._tracer, known, argument or "", via, sink.site, sink.callee, demand)
        function = calling_function(sink.site, sink.key or 0)
        return replace(call, client=call.client or sink.name, function=function)

    def _note_unresolved(self, sink: Sink, value: Site) -> None:
        known = self._sinks.entry_for(sink, [sink.key or 0])
        argument = known.argument_for([sink.key or 0]) if known else None
        if known and argument not in words("mixed-keywords"):
            call = Call(sink.site.place, _via(sink, argument), known.library)
            self.unresolved.append(Unresolved(source_of(value.node), value.place, call))

    def _follow_prompts(self, texts: list[Site]) -> None:
        starts = [text.parent if isinstance(text.node, ast.List) else text for text in texts]
        for value, is_text, prompt in self._sinks.prompts_near(starts):
            start = Demand(needs="text" if is_text else "json", form="text")
            for origin, _ in self._tracer.origins([value], start).found:
                is_string = isinstance(origin.node, ast.Constant)
                whole = whole_string(origin) if is_string else origin
                self._calls[whole][describe_prompt(self._values, self._graph, prompt)] = None

    def _follow_definitions(self) -> None:
        for site, key, value in self._sinks.definitions():
            start = Demand(needs="json")
            start = start if site.is_call else self._tracer.labelled(site, key, start)
            for origin, demand in self._tracer.origins([value], start).found:
                if demand.depth <= 0 and not isinstance(origin.node, ast.Constant):
                    demand = named_by(self._values, site, demand)
                    call = replace(sent_as(site, "definition", demand), strict=demand.strict)
                    call = replace(call, channel="response" if key == "schema" else "tool")
                    self._weak_calls[origin][call] = None

    def _inspected(self) -> Iterator[tuple[Site, Call]]:
        """Yield the functions of which the project's own code makes a JSON Schema."""
        for call in self._sinks.inspections():
            for origin, _ in self._tracer.origins(call.arguments, Demand(needs="class")).found:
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
                    own = replace(prompt_call(owner), via="signature", library="dspy")
                    self._add([schema] * bool(schema.fields), [*self._calls.pop(owner, [own])])

    def _read_shapes(self, text: prompt_schemas.Text, shapes: list[prompt_schemas.Shape]) -> None:
        calls = [call for call in self._calls.get(text.site, ()) if call.via == "prompt"]
        if not calls and prompt_schemas.asks_for_json(text):
            calls = [describe_prompt(self._values, self._graph, text.site)]
        for shape in shapes:
            schemas = prompt_schemas.read_shape(text, shape, literal_name(text.site, "prompt"))
            self._add(list(schemas), [replace(c, prompt=text.value[:MAX_PROMPT]) for c in calls])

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


def read_document(path: Path, problems: list[Problem]) -> dict[Place, Schema]:
    """Read a .json file. The user names one to say that it is sent."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES // 1_000_000} MB")
        raw = path.read_bytes()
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
