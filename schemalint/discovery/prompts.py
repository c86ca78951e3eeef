"""The words that go to a model along with a schema, from Python strings and from template files.

The search goes forward from each use of the schema to the calls that take it, and then back from
their other arguments. So a helper that serves many schemas does not mix up their prompts.
"""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from os.path import commonpath, relpath
from pathlib import Path, PurePath
from typing import NamedTuple

from schemalint.discovery.callgraph import RARE_NAME, CallGraph
from schemalint.discovery.classes import is_field_call
from schemalint.discovery.files import is_template
from schemalint.discovery.json_schemas import entries
from schemalint.discovery.module import Site
from schemalint.discovery.names import External, Variable, defined_variable, parameters
from schemalint.discovery.project import Project
from schemalint.discovery.prompt_schemas import (
    TemplateText,
    asks_for_json,
    is_prompt_file,
    placeholder,
    read_shape,
    reply_shapes,
)
from schemalint.discovery.syntax import last_name
from schemalint.discovery.values import Values, assigned_value
from schemalint.schema.model import Call, Place, Schema

MAX_PROMPT = 40_000  # characters
_MAX_USES = 12  # So many uses of a schema are followed, each through so many variables.
_MAX_STEPS = 250  # So many expressions are read for one use.
_MAX_DEPTH = 16
_TAKES_WORDS = re.compile(
    r"(?i)prompt|instruct|message|msg|system|user|content|input|templ|task$|query|question|text"
    r"|description|expected_output|config$|goal|preamble|rubric|criteria|parts"
)
_IS_A_PROMPT = re.compile(r"(?i)prompt|instruct|messages|system")
_RUNS_A_MODEL = re.compile(
    r"a?(?:invoke|run|call|create|parse|generate|complet(?:e|ion)|chat|predict|kickoff|stream|batch"
    r"|send_message|post)(?:_(?:a?sync|content|streamed|with_completion|partial|iterable))?"
)
_MAKES_A_PART = re.compile(r"(?i)get|make|build|create|init|setup|with_|bind|pars|schema|format")
_HOLDS_OTHERS = re.compile(r"handoffs|agents|guardrails|tools|tasks|members|context")
_ONLY_READS = re.compile(r"isinstance|issubclass|cast|print|\w*(?:validate|construct|parse_)\w*")
_LOADS = re.compile(r"(?i)open|read|load|render|template|prompt|from_file")
_MAY_BE_A_PROMPT = re.compile(r"(?i)prompt|(?<!\.md)(?<!\.txt)$")  # This spares most paths a look.
_TABLE = re.compile(r"(?i)(?:prompt|task)[^/]*(?:/[^/]*)?\.ya?ml$")
_INCLUDE = re.compile(r"""\{%-?\s*(?:include|extends)\s+["']([^"']+)["'][^%]*%\}""")
_JINJA_COMMENT = re.compile(r"\{#.{0,2000}?#\}", re.DOTALL)

Use = tuple[list[str], list[Place]]  # These texts join a schema, on its way through these calls.


class _Frame(NamedTuple):
    """A function that is being read, with the arguments that it was given."""

    given: Mapping[ast.AST, Site]
    caller: "_Frame | None"


class PromptReader:
    def __init__(self, values: Values, graph: CallGraph) -> None:
        self.values = values
        self.graph = graph

    def at(self, call: Site) -> str:
        """Return the prompt that a call shows, whichever schema it is given."""
        return _joined(self._use(call, is_shared=True)[0])

    def uses(self, origin: Site) -> list[Use]:
        """Follow each use of a class, or a dict from where it is written."""
        starts = [origin]
        if origin.is_class:
            reads = self.values.names.mentions(defined_variable(origin), most=RARE_NAME)
            starts = [read for read in reads if self.binding(read, read) in (origin, None)]
        passed = (start for start in starts if not start.is_callee)
        return [self._use(start, is_shared=False) for start in islice(passed, _MAX_USES)]

    def _use(self, start: Site, is_shared: bool) -> Use:
        """Follow a value to the call that runs the model, and read what joins it on the way."""
        reading, calls = _Reading(self, start, is_shared), []
        texts: list[str] = []
        holders = [start]
        for holder in islice(holders, _MAX_USES):
            inner = holder
            for site in (holder, *holder.ancestors()):
                node, is_run = site.node, False
                if isinstance(node, ast.stmt):
                    ahead = self._ahead(site, inner, start, is_shared)
                    holders += (each for each in ahead if each not in holders)
                    if site.is_function and _TAKES_WORDS.search(last_name(inner.node)):
                        texts.append(reading.text(site))  # as under `@agent.instructions`
                    break
                if _leads_away(site, inner, has_words=any(texts)):
                    break
                reading.seen.add(site)
                found = [text for part in self._beside(site) if " " in (text := reading.text(part))]
                texts.extend(found)
                if isinstance(node, ast.Call):
                    calls.append(site.place)
                    is_run = self._gives_a_reply(site, inner, has_words=bool(found))
                if is_run:
                    break
                inner = site
        return texts, calls

    def _beside(self, site: Site) -> Iterator[Site]:
        """Yield the parts of an expression that may hold words for the model."""
        match site.node:
            case ast.Call(callee):
                owners = self.values.of(site.child(callee)) if hasattr(callee, "attr") else []
                made = (call for each in owners for call in getattr(each, "calls", ()))
                for call in (site, *(each for each in made if last_name(each.node) == "Agent")):
                    yield from call.arguments
                    yield from (v for k, v in call.keywords() if not k or _TAKES_WORDS.search(k))
                if getattr(callee, "attr", "") in ("format", "partial", "render"):
                    yield site.child(callee).child(getattr(callee, "value", callee))
            case ast.Dict():
                yield from (value for key, value in entries(site) if _TAKES_WORDS.search(key or ""))
            case ast.BinOp(left, _, right):
                yield from map(site.child, (left, right))
            case ast.JoinedStr():
                yield site

    def _gives_a_reply(self, call: Site, inner: Site, has_words: bool) -> bool:
        name = last_name(call.node)
        if _RUNS_A_MODEL.fullmatch(name) or isinstance(call.parent.node, ast.Await):
            return True
        if inner.is_callee:
            return isinstance(inner.node, ast.Name)
        is_own = bool(self.graph.callee(call.child(call.node.func)).functions)
        return is_own and not name[:1].isupper() and (has_words or not _MAKES_A_PART.search(name))

    def _ahead(self, statement: Site, value: Site, start: Site, is_shared: bool) -> list[Site]:
        """List the expressions that next hold the value of a statement."""
        match statement.node:
            case ast.Assign([target, *_], held) | ast.AnnAssign(target, _, held) if (
                held is value.node
            ):
                stored = statement.child(target)
                reads = self.graph.reads(stored)
                if isinstance(target, ast.Name):
                    return [read for read in reads if self.binding(read, start) in (stored, None)]
                return reads
            case ast.Return() if statement.scope.is_function and not is_shared:
                return [each.call for each in self.graph.callers(statement.scope, ())]
        return []

    def binding(self, read: Site, start: Site) -> Site | None:
        """Return the definition that a name has where it is read, if source makes that plain.

        Of several, it is the one in the same branch as `start`, or else the last one that must run.
        """
        names = self.values.names
        variables = (each for each in names.referents(read) if isinstance(each, Variable))
        every = (binding for variable in variables for binding in names.bindings(variable))
        bindings = [each for each in every if not isinstance(each.parent.node, ast.AugAssign)]
        if len(bindings) < 2:
            return next(iter(bindings), None)
        line = _statement(read).node.lineno
        above = [b for b in bindings if b.module is not read.module or b.node.lineno < line]
        blocks = {_block(up) for up in (*start.ancestors(), *read.ancestors())}
        sure = [each for each in above or bindings if _block(_statement(each)) in blocks]
        return max(sure, key=lambda each: each.node.lineno, default=None)


class _Reading:
    """It turns expressions into text, in which `{name}` stands for what is computed."""

    def __init__(self, reader: PromptReader, start: Site, is_shared: bool) -> None:
        self._is_shared = is_shared  # The callers may each bring their own schema.
        self._values, self._graph, self._binding = reader.values, reader.graph, reader.binding
        self._project = self._values.names.project
        self._start = start
        self._steps_left = _MAX_STEPS
        self._depth = 0
        self.seen: set[Site] = set()  # These hold the schema itself, or are being read.

    def text(self, site: Site, frame: _Frame | None = None) -> str:
        self._steps_left -= not isinstance(site.node, ast.Constant)
        is_own = site in self.seen and not (self._depth == 0 and type(site.node) is ast.JoinedStr)
        if is_own or self._steps_left < 0 or self._depth > _MAX_DEPTH:
            return ""
        self._depth += 1
        found = self._expression(site, frame)[:MAX_PROMPT]
        self._depth -= 1
        return found

    def _all(self, sites: Iterable[Site], frame: _Frame | None) -> str:
        return _joined(self.text(site, frame) for site in sites)

    def _expression(self, site: Site, frame: _Frame | None) -> str:
        def inline(node: ast.AST, outer: Site = site) -> str:
            return self.text(outer.child(node), frame) or placeholder(node)

        match site.node:
            case ast.Constant(str() as text):
                return text
            case ast.JoinedStr(parts):
                filled = ((getattr(p, "value", p), site.child(p)) for p in parts)
                return "".join(n if isinstance(n, str) else inline(n, part) for n, part in filled)
            case ast.BinOp(left, ast.Add(), right):
                is_list = ast.List in (type(left), type(right))
                return ("\n\n" * is_list).join(map(inline, (left, right)))
            case ast.BinOp(left, ast.Div(), right):
                return f"{self.text(site.child(left), frame)}/{inline(right)}"
            case ast.BinOp(left, ast.Mod(), _):
                return self.text(site.child(left), frame)
            case ast.BinOp(left, ast.BitOr(), right):
                return self._all(map(site.child, (left, right)), frame)
            case ast.List(items) | ast.Tuple(items) | ast.BoolOp(_, items):
                return self._all(map(site.child, items), frame)
            case ast.IfExp(_, item) | ast.Starred(item) | ast.Lambda(_, item):
                return self.text(site.child(item), frame)
            case ast.Dict():
                return self._all((v for k, v in entries(site) if not _is_setting(k)), frame)
            case ast.Name() | ast.Attribute():
                return self._named(site, frame)
            case ast.Subscript(table, key):
                return self._entry(site.child(table), site.child(key), frame)
            case ast.Call():
                return self._call(site, frame)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                returns = (each for each in site.module.declarations(site, "return"))
                results = [each.child(each.node.value) for each in returns if each.node.value]
                return self._all(results[-1:], frame)
        return ""

    def _named(self, site: Site, frame: _Frame | None) -> str:
        binding = self._binding(site, self._start)
        if binding is None:
            found = self._values.of(site) if isinstance(site.node, ast.Attribute) else []
            made = (e.calls[-1] if isinstance(e, External) and e.calls else e for e in found)
            return self._all([s for s in made if isinstance(s, Site) and s is not site][:1], None)
        if isinstance(binding.node, ast.arg):
            return self._parameter(binding, frame)
        value = binding if binding.is_function else assigned_value(binding)
        is_given = value and value.is_function and self._depth > 1  # It is a callback.
        first = self.text(value, frame) if value and not is_given else ""
        added = list(_additions(binding, site)) if binding.scope is site.scope else []
        return "\n".join(filter(None, [first, *(self.text(each, frame) for each in added)]))

    def _parameter(self, parameter: Site, frame: _Frame | None) -> str:
        function, node = parameter.parent.parent, parameter.node
        if frame and node in frame.given:
            return self.text(frame.given[node], frame.caller)
        if frame or self._is_shared or not (function.is_function and _IS_A_PROMPT.search(node.arg)):
            return ""
        calls = [each.call for each in self._graph.callers(function, ()) if each.call.is_call]
        given = (self._frame(function, call, None).given.get(node) for call in calls[:_MAX_USES])
        self._is_shared = True  # One function is crossed at most.
        return self._all(filter(None, given), None)

    def _entry(self, table: Site, key: Site, frame: _Frame | None) -> str:
        """Read `PROMPTS["judge"]`, whether the table is a dict or comes from a YAML file."""
        name, literal = self.text(key, frame), self._values.literal(table)
        if isinstance(literal.node, ast.Dict):
            return self._all((v for k, v in entries(literal) if k == name), frame)
        outer = self.text(table, frame) if isinstance(table.node, ast.Subscript) else ""
        is_of_prompts = re.search(r"(?i)prompt|tasks", last_name(table.node))
        if outer or not (is_of_prompts and name.isidentifier()):
            return _under_key(outer, name) or outer
        tables = filter(_TABLE.search, self._project.templates)
        blocks = {file: _under_key(self._project.template(file), name) for file in tables}
        return blocks.get(_nearest([file for file in blocks if blocks[file]], key.module.file), "")

    def _call(self, call: Site, frame: _Frame | None) -> str:
        name, callee = last_name(call.node), call.child(call.node.func)
        owner = [callee.child(callee.node.value)] if isinstance(callee.node, ast.Attribute) else []
        if is_field_call(call.node):
            return self._all([*call.arguments, *filter(None, [call.keyword("default")])], frame)
        if name == "get" and owner and call.arguments:
            return self._entry(owner[0], call.arguments[0], frame)
        if name == "join" and owner and len(call.arguments) == 1:
            listed, between = self._values.literal(call.arguments[0]), self.text(owner[0], frame)
            if isinstance(listed.node, ast.List | ast.Tuple) and listed.node.elts:
                return between.join(self.text(listed.child(n), frame) for n in listed.node.elts)
        given = [*call.arguments, *(v for k, v in call.keywords() if not _is_setting(k))]
        functions = self._graph.callee(callee).functions
        if _RUNS_A_MODEL.fullmatch(name) and not functions:
            made = (each for site in owner for each in self._values.of(site))
            is_prompt = any("Template" in getattr(each, "dotted", "") for each in made)
            return self._all(owner, frame) if is_prompt else ""
        own = [each for each in functions[:1] if getattr(each.node, "name", "") != "__init__"]
        if own and not _LOADS.search(name):
            return self.text(own[0], self._frame(own[0], call, frame))
        texts = [self.text(site, frame) for site in (*([] if own else owner), *given)]
        names = [text for text in texts if text and len(text.split()) == 1]
        if _LOADS.search(name) and (loaded := template_named(self._project, names, call)):
            return _joined([loaded, *texts])
        if own:
            return self.text(own[0], self._frame(own[0], call, frame))
        return _joined(texts) or "/".join(names)

    def _frame(self, function: Site, call: Site, caller: _Frame | None) -> _Frame:
        taking = parameters(function)[self._graph.is_bound(function, call.child(call.node.func)) :]
        named = dict(call.keywords())
        given: dict[ast.AST, Site] = dict(zip(taking, call.arguments, strict=False))
        return _Frame(given | {p: named[p.arg] for p in taking if p.arg in named}, caller)


def with_prompts(calls: list[Call], uses: list[Use]) -> list[Call]:
    """Give each call the words of the uses that reach it, or of those that go through a helper."""
    places = {call.place for call in calls}
    indirect = [text for texts, way in uses if places.isdisjoint(way) for text in texts]

    def prompt_of(call: Call) -> str:
        direct = [text for texts, way in uses if call.place in way for text in texts]
        return _joined(direct or [*indirect, call.prompt])

    return [replace(call, prompt=prompt_of(call)) for call in calls]


def template_shapes(project: Project) -> list[tuple[list[Schema], Call]]:
    """Return the schemas of each shape that a template file asks for, with a call for them."""
    found = []
    for path in map(Path, filter(_MAY_BE_A_PROMPT.search, project.templates)):
        if not is_prompt_file(inside := Path(relpath(path, project.root))):
            continue
        text = TemplateText(path, project.template(str(path)))
        # A template may as well make a web page or a settings file.
        if asks_for_json(text) or "prompt" in str(inside).lower():
            call = Call(text.start, "prompt", repair="none", strict=False, channel="prompt")
            call = replace(call, in_prompt=True, prompt=text.value[:MAX_PROMPT])
            found += [(list(read_shape(text, s, text.name)), call) for s in reply_shapes(text)]
    return found


def template_named(project: Project, names: list[str], user: Site) -> str:
    """Return the text of the template file that one of some names or paths stands for."""
    for name in filter(re.compile(r"[\w./{}\\-]*[\w-]").fullmatch, names):
        if file := _file_named(project, name, user.module.file):
            text = _JINJA_COMMENT.sub("", project.template(file))

            def included(match: re.Match[str], near: str = file) -> str:
                inner = _file_named(project, match[1], near)
                return project.template(inner) if inner else ""

            return _INCLUDE.sub(included, text)
    return ""


def _file_named(project: Project, name: str, near: str) -> str:
    """A name without a suffix counts only among the files that are plainly prompts."""
    *folders, last = re.split(r"[/\\]", name)
    if last.endswith((".yaml", ".yml", ".toml")) or ("." in last and not is_template(last)):
        return ""  # A table holds many prompts.
    named = (PurePath(file) for file in project.templates if last in file)
    found = [path for path in named if last in (path.name, path.name.partition(".")[0])]
    if "." not in last:
        found = [path for path in found if is_prompt_file(Path(relpath(path, project.root)))]
    inside = [path for path in found if [path.parent.name] == folders[-1:]]
    return _nearest(list(map(str, inside or found)), near)


def _nearest(files: list[str], near: str) -> str:
    """Return the one file that shares the longest path with another, or nothing if several do."""
    shared = {f: len(commonpath([f, near])) for f in files}
    best = [file for file in files if shared[file] == max(shared.values())]
    return best[0] if len(best) == 1 else ""


def _under_key(table: str, key: str) -> str:
    """Return the value of a key of a YAML text, if only one line has that key."""
    entry = rf"(?m)^([ \t]*){re.escape(key)}:[ \t]*(?:[|>][+-]?)?(.*(?:\n(?:\1[ \t]+.*|[ \t]*$))*)"
    found = re.findall(entry, table) if key else []
    return textwrap.dedent(found[0][1]) if len(found) == 1 else ""


def _additions(binding: Site, read: Site) -> Iterator[Site]:
    """Yield what `+=`, `append` and `extend` add to a variable between two places."""
    for site in read.module.sites(last_name(read.node), read.scope):
        if binding.node.lineno < site.node.lineno < read.node.lineno and site.scope is read.scope:
            if isinstance(site.parent.node, ast.AugAssign) and site.parent.node.target is site.node:
                yield site.parent.child(site.parent.node.value)
            elif getattr(site.parent.node, "attr", "") in ("append", "extend", "insert"):
                yield from site.parent.parent.arguments[-1:] if site.parent.is_callee else ()


def _leads_away(site: Site, inner: Site, has_words: bool) -> bool:
    """Say whether the value goes into something other than its own request."""
    match site.node:
        case ast.arg() | ast.Compare() | ast.comprehension():
            return True
        case ast.Call():
            return bool(_ONLY_READS.fullmatch(last_name(site.node)))
        case ast.keyword(str() as name):  # An agent may be among the handoffs of another.
            return has_words and bool(_HOLDS_OTHERS.search(name))
        case ast.Attribute(attr=name) if site is not inner:
            return not (site.is_callee or "schema" in name or _TAKES_WORDS.search(name))
    return False


def _is_setting(key: str | None) -> bool:
    return key in ("role", "model", "llm", "client", "encoding") or bool(
        _HOLDS_OTHERS.fullmatch(key or "")
    )


def _statement(site: Site) -> Site:
    return next((up for up in (site, *site.ancestors()) if isinstance(up.node, ast.stmt)), site)


def _block(statement: Site) -> tuple[Site, bool]:
    """Tell the list of statements that one stands in. That of a `with` or a `try` always runs."""
    outer = statement.parent
    if isinstance(outer.node, ast.With | ast.AsyncWith | ast.Try):
        return _block(outer)
    return outer, isinstance(outer.node, ast.If) and statement.node in outer.node.orelse


def _joined(texts: Iterable[str]) -> str:
    """Join the texts that are made of words, less those that an earlier one holds."""
    whole = ""
    for text in texts:
        if " " in text and text not in whole:
            whole = f"{whole}\n\n{text}" if whole else text
    return whole[:MAX_PROMPT]
