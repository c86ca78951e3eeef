"""Finds where a request's tools are written. A name gives the candidates, and the texts decide."""

import ast
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from schemalint.config import Config
from schemalint.discovery.classes import ClassReader, declarations
from schemalint.discovery.files import Tree
from schemalint.discovery.functions import FunctionReader
from schemalint.discovery.json_schemas import entries
from schemalint.discovery.module import Site
from schemalint.discovery.names import External, Names, Variable
from schemalint.discovery.project import Project
from schemalint.discovery.syntax import last_name, source_of
from schemalint.discovery.values import Values, assigned_value
from schemalint.rewrite.docstrings import Docstring, same_words
from schemalint.schema.json_tree import Node
from schemalint.schema.model import DYNAMIC, Field, Place

Key = str | int

_FRAMEWORKS = ("langchain", "pydantic_ai", "agents", "fastmcp", "mcp", "anthropic")
_TAKE_SETTINGS = {"tool", "tool_plain", "function_tool", "Tool", "from_function", "beta_tool"}
_TAKE_SETTINGS |= {"beta_async_tool", "pydantic_function_tool"}
_MOST_STEPS = 8  # from a name to its value


@dataclass(frozen=True)
class ToolDefinition:
    """The parts of the source that make one tool."""

    holder: Site | None  # This dict, call, decorator or class has the tool's settings.
    function: Site | None
    schema: Site | None  # This gives a class, a JSON Schema or the properties of one.
    library: str  # This is its framework, or "" if that is not known.
    name: Key | None  # This and `description` are keys of the holder.
    sent: str  # This is the description in the request.
    description: Key | None = None
    documented: Site | None = None  # The description comes from the docstring of this.

    @property
    def site(self) -> Site:
        site = self.function or (
            self.schema if self.schema and self.schema.is_class else self.holder
        )
        assert site is not None
        return site

    def keyword(self, setting: str) -> Key | None:
        """How the holder can be given a name or a description that it lacks."""
        if self.holder and isinstance(self.holder.node, ast.Dict):
            return setting
        if self.holder and self.library and last_name(self.holder.node) in _TAKE_SETTINGS:
            if (self.library, last_name(self.holder.node), setting) == (
                "langchain",
                "tool",
                "name",
            ):
                return 0
            return setting + "_override" * (self.library == "agents")
        return None


def settings_of(holder: Site | None) -> dict[Key, Site]:
    """The entries of a dict, the arguments of a call or the attributes of a class."""
    if holder is None:
        return {}
    if holder.is_class:
        return {each.name: _default(each.value) for each in declarations(holder) if each.value}
    if isinstance(holder.node, ast.Assign | ast.AnnAssign):
        return {0: holder.child(holder.node.value)} if holder.node.value else {}
    keyed: dict[Key, Site] = {key: value for key, value in entries(holder) if key is not None}
    return {**dict(enumerate(holder.arguments)), **keyed}


def _default(value: Site) -> Site:
    given = settings_of(value) if last_name(value.node) == "Field" else {}
    return given.get("default") or given.get(0) or value


def holder_of(value: Site) -> Site:
    return value.parent.parent if isinstance(value.parent.node, ast.keyword) else value.parent


class ToolFinder:
    """`texts` stand in for some of the project's files."""

    def __init__(self, root: Path, files: Collection[str], texts: Mapping[str, str] = {}) -> None:
        python = [file for file in files if not file.lower().endswith(".json")]
        self.project = Project(root, [*Tree(Config(root=root)).python_files(root), *python], texts)
        self.names = Names(self.project)
        self.values = Values(self.names)
        self.classes: dict[Place, Site] = {}  # The types of fields name these.

    def files_naming(self, name: str) -> list[str]:
        return self.project.files_with(max(re.findall(r"\w+", name), key=len, default=""))

    def ranked(self, tool: Node, files: Collection[str]) -> dict[ToolDefinition, tuple[bool, ...]]:
        """The definitions that may have given a tool, each with the strength of its signs."""
        found: dict[ToolDefinition, tuple[bool, ...]] = {}
        for holder, definition in self._candidates(tool["name"], files):
            each = self._definition(tool, holder, definition)
            fits = self.fields_of(each, tool) is not None or self._is_literal(each.schema)
            is_described = each.description is not None or each.documented is not None
            if is_described if tool.get("description") else fits:
                found[each] = fits, each.schema is not None, bool(each.keyword("description"))
        return found

    def outline(self, name: str, files: Collection[str]) -> dict[Site, str]:
        """The code that may define a tool, and all that it refers to, without functions' bodies."""
        pending = [site for pair in self._candidates(name, files) for site in pair if site]
        found: dict[Site, str] = {}
        for site in pending:
            if site not in found:
                found[site] = ""
                for part in _defining_parts(site):
                    found[site] += source_of(part.node)
                    pending += filter(None, map(self._referred, _descendants(part)))
        return found

    def follow(self, site: Site) -> Site:
        """The class, function or value that a name or a `model_json_schema()` stands for."""
        for _ in range(_MOST_STEPS):
            if site.is_call and last_name(site.node) in ("model_json_schema", "schema"):
                callee = site.child(site.node.func)
                site = callee.child(getattr(callee.node, "value", callee.node))
            if (referred := self._referred(site)) is None:
                break
            site = referred
        return site

    def mentions(self, value: Site) -> list[Site]:
        """The uses of the variable that a value is assigned to."""
        statement = value.parent.node
        if not isinstance(statement, ast.Assign | ast.AnnAssign):
            return []
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        return self.names.mentions(Variable(value.scope, last_name(target)))

    def fields(self, owner: Site) -> dict[str, Field]:
        """Those of a class or a function, by the names that are sent."""

        def link(site: Site) -> None:
            self.classes[site.place] = site

        if owner.is_function:
            return {f.wire_name: f for f in FunctionReader(self.values, link).tool(owner).fields}
        schema = ClassReader(self.values, link).read(owner) if owner.is_class else None
        return {field.wire_name: field for field in schema.fields} if schema else {}

    def held_by(self, field: Field) -> list[Site]:
        return [self.classes[each.schema] for each in field.type.walk() if each.schema]

    def fields_of(self, definition: ToolDefinition, tool: Node) -> Site | None:
        """The class or the function that declares a tool's parameters."""
        names = tool["parameters"].get("properties", {}).keys()
        owners = [self.follow(each) for each in [definition.schema or definition.function] if each]
        for owner in owners:
            fields = self.fields(owner)
            if names <= fields.keys() and (owner.is_class or owner.is_function):
                return owner
            if owner.is_function and len(fields) == 1:  # pydantic-ai spreads a lone model.
                owners += self.held_by(*fields.values())
        return None

    def _referred(self, site: Site) -> Site | None:
        is_name = isinstance(site.node, ast.Name | ast.Attribute)
        match self.names.referents(site) if is_name else ():
            case [Variable() as variable] if len(bound := self.names.bindings(variable)) == 1:
                is_defined = bound[0].is_class or bound[0].is_function
                return bound[0] if is_defined else assigned_value(bound[0])
        return None

    def _is_literal(self, schema: Site | None) -> bool:
        return schema is not None and not self.follow(schema).is_class

    def _candidates(
        self, name: str, files: Collection[str]
    ) -> Iterator[tuple[Site | None, Site | None]]:
        """Each holder of settings that has the name, with its function or class."""
        modules = (
            self.project.module(file) for file in files if not file.lower().endswith(".json")
        )
        for site in (site for module in modules for site in module.sites(name)):
            if site.is_function or site.is_class:
                decorators = map(site.child, site.node.decorator_list)
                yield next((d for d in decorators if "tool" in last_name(d.node)), None), site
            elif isinstance(site.node, ast.Constant) and site.node.value == name:
                for use in [site, *(self.mentions(site) if site.scope is site.module.top else ())]:
                    yield from self._named_by(use)
            elif isinstance(site.node, ast.Name | ast.Attribute) and not site.is_callee:
                call, given = holder_of(site), self.values.literal(site)
                if call.is_call and (given.is_function or given.is_class):
                    is_curried = isinstance(call.node.func, ast.Call)
                    yield call.child(call.node.func) if is_curried else call, given

    def _named_by(self, text: Site) -> Iterator[tuple[Site, Site | None]]:
        holder = holder_of(text)
        if isinstance(holder.node, ast.Assign | ast.AnnAssign) and holder.scope.is_class:
            methods = self.values.members(self.values.classes(holder.scope), "_run")
            yield holder.scope, next((each for each in methods if each.is_function), None)
        elif isinstance(holder.node, ast.Dict) and text.node in holder.node.keys:
            value = self.follow(holder.child(holder.node.values[holder.node.keys.index(text.node)]))
            if entries(value):
                yield value, None
        elif holder.is_call or isinstance(holder.node, ast.Dict):
            around = [holder.parent, *(holder.parent.arguments if holder.is_callee else ())]
            given = map(self.values.literal, [*around, *settings_of(holder).values()])
            functions = (each for each in given if each.is_function and each is not holder.scope)
            yield holder, next(functions, None)

    def _definition(self, tool: Node, holder: Site | None, given: Site | None) -> ToolDefinition:
        sent, settings = tool.get("description") or "", settings_of(holder)
        texts = {key: self.values.constant(site) for key, site in settings.items()}
        name = next((key for key, text in texts.items() if text == tool["name"]), None)
        same = [key for key in texts if key != name and sent and same_words(texts[key], sent)]
        named = (key for key in texts if "desc" in str(key))
        same += (key for key in named if (texts[key] is DYNAMIC if sent else not texts[key]))
        schemas = (self._schema(site, tool["parameters"]) for site in settings.values())
        schema = given if given and given.is_class else next(filter(None, schemas), None)
        function = given if given and given.is_function else None
        found = ToolDefinition(holder, function, schema, self._library(holder, given), name, sent)
        takes_docstring = not (holder and isinstance(holder.node, ast.Dict))
        if same:
            takes_docstring = "__doc__" in source_of(settings[same[0]].node)
        if takes_docstring and (documented := self._documented(found)):
            return replace(found, documented=documented)
        return replace(found, description=next(iter(same), None))

    def _documented(self, tool: ToolDefinition) -> Site | None:
        owners = [self.follow(each) for each in (tool.function, tool.schema) if each]
        if tool.function and tool.sent and len(fields := self.fields(tool.function)) == 1:
            owners += self.held_by(*fields.values())
        for each in (each for each in owners if each.is_function or each.is_class):
            if Docstring(each.node, tool.library, tool.sent).gives_description:
                return each
        return None

    def _schema(self, site: Site, sent: Node) -> Site | None:
        value = self.follow(site)
        keys = dict(entries(value))
        if list(keys) == ["json"]:  # Bedrock wraps a schema in this.
            return keys["json"]
        names = sent.get("properties", {}).keys()
        if value.is_class:
            return site if names <= self.fields(value).keys() else None
        is_dict = isinstance(value.node, ast.Dict)
        return (
            site if "properties" in keys or (is_dict and names and keys.keys() == names) else None
        )

    def _library(self, holder: Site | None, given: Site | None) -> str:
        callee = holder and (holder.child(holder.node.func) if holder.is_call else holder)
        found = self.values.of(callee) if callee and last_name(callee.node) else []
        if callee and last_name(callee.node) == "pydantic_function_tool":
            return "openai"
        if any(isinstance(each, Site) and (each.is_function or each.is_class) for each in found):
            return ""  # The project makes its own tools.
        packages = [each.dotted for each in found if isinstance(each, External)]
        if site := holder or given:
            packages += re.findall(r"(?m)^\s*(?:from|import) (\w+)", site.module.text.decode())
        known = [name for name in _FRAMEWORKS for each in packages[:1] if each.startswith(name)]
        known += [name for name in _FRAMEWORKS for each in packages if each.startswith(name)]
        return next(iter(known or self._imported), "")

    @cached_property
    def _imported(self) -> list[str]:
        """The frameworks that take a plain function for a tool."""
        return [name for name in _FRAMEWORKS[:2] if self.project.importers(f"{name}*")]


def _defining_parts(site: Site) -> list[Site]:
    if site.is_function:
        docstring = site.node.body[:1] * (ast.get_docstring(site.node) is not None)
        return list(map(site.child, [*site.node.decorator_list, site.node.args, *docstring]))
    if site.is_class:
        return [*map(site.child, site.node.bases), *(s for s in site.body if not s.is_function)]
    return [site]


def _descendants(site: Site) -> list[Site]:
    found = [site]
    for each in found:
        found += (each.child(node) for node in ast.iter_child_nodes(each.node) if node._fields)
    return found


def places_in_json(data: Any, tool: Node, at: tuple[Key, ...] = ()) -> Iterator[tuple[Key, ...]]:
    """The objects of a JSON document that have a tool's name and description."""
    if isinstance(data, dict) and data.get("name", at and at[-1]) == tool["name"]:
        if same_words(data.get("description") or "", tool.get("description") or ""):
            yield at
    elif isinstance(data, dict | list) and tool["name"] in json.dumps(data, ensure_ascii=False):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from places_in_json(value, tool, (*at, key))
