"""Writes the difference between two lists of tools into the source that each text came from."""

import ast
import inspect
import json
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from schemalint.discovery.functions import parameters_of
from schemalint.discovery.json_schemas import is_object_call
from schemalint.discovery.module import Site
from schemalint.discovery.syntax import source_of
from schemalint.discovery.values import kind_of
from schemalint.edits import (
    Describe,
    Edit,
    EditRefused,
    NarrowToLabels,
    Rename,
    SetLabels,
    SetPattern,
)
from schemalint.rewrite.docstrings import Docstring, same_words
from schemalint.rewrite.editor import FileEditor
from schemalint.rewrite.literals import Anew, rewrite_entries
from schemalint.rewrite.pieces import index_of
from schemalint.rewrite.repository import Repository, Use, text_of
from schemalint.rewrite.tool_definitions import (
    Key,
    ToolDefinition,
    ToolFinder,
    holder_of,
    settings_of,
)
from schemalint.rewrite.uses import DATA_FILES, uses_at_risk
from schemalint.schema.json_tree import Node, choices, parts, resolve, transform, update, without
from schemalint.schema.model import DYNAMIC, Field

Step = Callable[[str, Any], str]  # It rewrites one node of a file's text.

_BY_FUNCTION_NAME = r"\b(?:globals|locals|eval|getattr)\(|\.__name__"
_KEEP_ALIASES = ("pydantic_ai", "agents")  # These hand an aliased argument to its parameter.


class ToolPatch:
    """Each tool is added, changed or not, so that a text which two of them share is noticed."""

    def __init__(self, finder: ToolFinder, repository: Repository) -> None:
        self._finder, self._repository = finder, repository
        self._claims: dict[object, str] = {}
        self._values: dict[Site, tuple[Any, Any]] = {}  # Each is an expression that changes.
        self._dicts: list[Site] = []  # Something in each of these changes.
        self._entries: dict[Site, tuple[dict[Key, Any], dict[Key, Any]]] = {}
        self._docstrings: dict[Site, Docstring] = {}
        self._edits: list[tuple[Site, Edit, str]] = []  # Each has the description so far.

    def add(self, definition: ToolDefinition, old: Node, new: Node) -> Node:
        """Returns the tool as the rewritten source gives it."""
        sent = deepcopy(new)
        if old["name"] != new["name"]:
            self._rename(definition, old["name"], new["name"])
        if text := self._describe(definition, old["name"], new.get("description") or ""):
            sent["description"] = text
        before, after = old["parameters"], sent["parameters"]
        self._parameters(definition, old, after)
        is_class = definition.documented and definition.documented.is_class
        has_docstring = "description" in before or ("title" in before and not definition.sent)
        if text and is_class and has_docstring:  # A class's JSON Schema repeats its docstring.
            update(after, description=inspect.cleandoc(text))
        if after.get("title") == f"{old['name']}_args":  # The Agents SDK names it after the tool.
            after["title"] = f"{new['name']}_args"
        return sent

    def texts(self, read: Callable[[Path], str]) -> dict[Path, str]:
        """The new text of each file that changes. Call this once, after the last tool."""
        for mention in (each for site in self._dicts for each in self._finder.mentions(site)):
            if isinstance(mention.parent.node, ast.Dict) and mention not in self._claims:
                raise EditRefused("that dict is a part of another, which would change too")
        for site, (old, new) in self._values.items():
            self._place(site, old, new)
        steps: list[tuple[Site, Step]] = []
        for site, docstring in self._docstrings.items():
            steps += [(site, docstring.written)] * docstring.is_changed
        for site, edit, described in self._edits:
            steps.append((site, partial(self._edited, site, edit, described)))
        for site, (old, new) in self._entries.items():
            steps.append((site, partial(rewrite_entries, old=old, new=new)))
        texts: dict[Path, str] = {}
        # From the end backwards, each node keeps its number among those of its kind.
        for site, step in sorted(steps, key=lambda each: _position(each[0].node), reverse=True):
            original = read(path := site.module.path)
            endings = {*re.findall(r"\r\n?|\n", original)}
            newline = endings.pop() if len(endings) == 1 else "\n"
            text = texts.get(path, original).replace(newline, "\n")
            number = [*map(_position, _of_kind(original, site.node))].index(_position(site.node))
            text = step(text, _of_kind(text, site.node)[number])
            index_of(text)  # It must still parse.
            texts[path] = text.replace("\n", newline)
        return texts

    def _rename(self, definition: ToolDefinition, old: str, new: str) -> None:
        holder, key, settings = definition.holder, definition.name, settings_of(definition.holder)
        if key is None and definition.keyword("name") not in settings:
            key = definition.keyword("name")
        is_framework = definition.function and definition.library
        if not is_framework or key is None or holder is None or isinstance(holder.node, ast.Dict):
            raise EditRefused(f"your code goes by the name {old}, so the tool can't be renamed")
        for use in self._spellings(old, settings.get(key)):
            raise EditRefused(f"can't rename {old}: {use}")
        if key in settings:
            self._values[settings[key]] = old, new
        else:
            self._set(holder, key, old, new)

    def _spellings(self, name: str, own: Site | None) -> Iterator[Use]:
        place = own and (own.module.path.resolve(), own.node.lineno)
        for file in self._repository.files_with(name):
            if not file.is_python and file.path.suffix not in DATA_FILES:
                yield from file.search(re.escape(name), "names it")
            if file.is_python:
                yield from file.search(_BY_FUNCTION_NAME, "may go by its function's name")
            for node in file.nodes:
                is_named = re.search(rf"\b{re.escape(name)}\b", text_of(node))
                if is_named and (file.path, node.lineno) != place:
                    yield Use.at(node, "names it")

    def _describe(self, definition: ToolDefinition, name: str, new: str) -> str | None:
        """Returns the text that will be sent, if that may differ from `new`."""
        old, settings = definition.sent, settings_of(definition.holder)
        if old and not new:
            raise EditRefused(f"{name} keeps a description")
        if definition.description is not None:
            self._literal(settings[definition.description], old, new)
            return None
        if documented := definition.documented:
            self._claim((documented, "description"), new)
        if old == new:
            return None
        is_read = old or (definition.library and "use_docstring_info" not in settings)
        sent = documented and is_read and self._docstring(documented, definition).set_summary(new)
        if sent:
            return sent
        key = definition.keyword("description")
        if definition.holder is None or key is None or key in settings:
            raise EditRefused(f"that description of {name} can't be written in its source")
        self._set(definition.holder, key, old, Anew(new))
        return None

    def _parameters(self, definition: ToolDefinition, tool: Node, new: Node) -> None:
        old, schema = tool["parameters"], definition.schema
        if owner := self._finder.fields_of(definition, tool):
            if _docstrings_in(old) != _docstrings_in(new):
                raise EditRefused(f"the classes in {tool['name']} keep their docstrings")
            return self._fields(definition, owner, old, new, (old, new))
        check_keys_stay(old, new)
        if schema and "properties" in settings_of(self._finder.follow(schema)):
            self._literal(schema, old, new)
        elif schema and without(old, "properties") == without(new, "properties"):
            self._literal(schema, old.get("properties", {}), new.get("properties", {}))
        elif old != new:
            raise EditRefused(f"the parameters of {tool['name']} are computed")

    def _docstring(self, owner: Site, definition: ToolDefinition) -> Docstring:
        docstring = Docstring(owner.node, definition.library, definition.sent)
        return self._docstrings.setdefault(owner, docstring)

    def _claim(self, what: object, value: Any) -> None:
        if self._claims.setdefault(what, json.dumps(value)) != json.dumps(value):
            raise EditRefused("that text is shared with another tool, which would change too")

    def _literal(self, site: Site, old: Any, new: Any) -> None:
        self._claim(site, new)
        value, is_changed = self._finder.follow(site), json.dumps(old) != json.dumps(new)
        settings = settings_of(value) if isinstance(old, dict) and not value.is_class else {}
        items = [*map(value.child, getattr(value.node, "elts", ()))]
        if settings and value.is_call and not is_object_call(value.node):
            self._made(settings, old, new)
        elif settings and isinstance(new, dict):
            self._claim(value, new)
            for key in settings.keys() & old.keys() & new.keys():
                self._literal(settings[key], old[key], new[key])
            if is_changed:
                self._dicts.append(value)
                before, after = self._entries_of(value)
                keys = merged_keys(list(settings), old, new)
                is_one_line = value.node.lineno == value.node.end_lineno
                self._entries[value] = before, {key: after.get(key, new.get(key)) for key in keys}
                if keys == list(settings) and not is_one_line:  # One line may have to be split.
                    del self._entries[value]
        elif items and isinstance(old, list) and all(isinstance(each, dict) for each in old):
            if not len(items) == len(old) == len(new):
                raise EditRefused("that part of the schema is computed")
            for each in zip(items, old, new, strict=True):
                self._literal(*each)
        elif is_changed:
            self._values[site] = old, new

    def _made(self, arguments: dict[Key, Site], old: Node, new: Node) -> None:
        """A helper of the project's may make a parameter's schema from its description."""
        text, constant = old.get("description"), self._finder.values.constant
        given = [each for each in arguments.values() if text and constant(each) == text]
        if given and "description" in new and new | {"description": text} == old:
            self._literal(given[0], text, new["description"])
        elif old != new:
            raise EditRefused("that part of the schema is computed")

    def _place(self, site: Site, old: Any, new: Any) -> None:
        """A constant changes where it is defined, unless something else needs it as it is."""
        value = self._finder.follow(site)
        mentions = self._finder.mentions(value)
        if mentions and all(self._claims.get(each) == json.dumps(new) for each in mentions):
            site = value
        if isinstance(new, str):
            texts = [node for node in ast.walk(value.node) if isinstance(node, ast.Constant)]
            is_spelt = len(texts) == 1 and self._finder.values.constant(value) is not DYNAMIC
            is_kept = site is not value and old.strip() and old.strip() in new
            new = Anew(new) if is_spelt and not is_kept else new
        holder = holder_of(site)
        keys = [key for key, each in settings_of(holder).items() if each is site]
        if not keys:
            raise EditRefused(f"{source_of(site.node):.40} is computed")
        self._set(holder, keys[0], old, new)

    def _set(self, holder: Site, key: Key, old: Any, new: Any) -> None:
        before, after = self._entries_of(holder)
        before.update({key: old} if key in before else {})
        order = list(after)
        if key not in after:
            is_named = isinstance(holder.node, ast.Dict) and "name" in order
            order.insert(order.index("name") + 1 if is_named else len(order), key)
        self._entries[holder] = before, {each: (after | {key: new})[each] for each in order}

    def _entries_of(self, holder: Site) -> tuple[dict[Key, Any], dict[Key, Any]]:
        """An entry that stays as it is has None on both sides."""
        keys = settings_of(holder)
        return self._entries.get(holder) or (dict.fromkeys(keys), dict.fromkeys(keys))

    def _fields(
        self,
        definition: ToolDefinition,
        owner: Site,
        old: Node,
        new: Node,
        roots: tuple[Node, Node],
        around: tuple[Site, ...] = (),
    ) -> None:
        fields = self._finder.fields(owner)
        before, after = old.get("properties", {}), new.get("properties", {})
        names = dict(zip(before, after, strict=False))
        required = {names.get(each) for each in old.get("required", ())}
        stay = len(before) == len(after) and all(names[k] == k for k in before if k in after)
        if not (stay and required == {*new.get("required", ())} and before.keys() <= fields.keys()):
            if old != new:
                raise EditRefused(f"the parameters of {owner.node.name} stay as they are")
            return
        sent = {name: node.get("description") or "" for name, node in before.items()}
        for name, key in names.items():
            field = fields[name]
            if name != key and definition.library not in _KEEP_ALIASES:
                raise EditRefused(f"your code goes by the name {field.name}")
            edits = _edits(field, (name, before[name], roots[0]), (key, after[key], roots[1]))
            if owner.is_function:
                self._parameter(definition, owner, field, edits, sent, after[key])
            else:
                self._attribute(owner, field, edits, sent[name])
            inner = (_objects(before[name], roots[0]), _objects(after[key], roots[1]))
            if len(held := self._finder.held_by(field)) == len(inner[0]):
                for each in zip(held, *inner, strict=True):
                    if each[0] not in around:
                        self._fields(definition, *each, roots, (*around, each[0]))
            elif inner[0] != inner[1]:
                raise EditRefused(f"the type of {field.name} is not a class of your project")

    def _parameter(
        self,
        definition: ToolDefinition,
        function: Site,
        field: Field,
        edits: list[Edit],
        sent: dict[str, str],
        node: Node,
    ) -> None:
        self._claim((function, field.name), repr(edits))
        docstring, old = self._docstring(function, definition), sent[field.wire_name]
        in_docstring = docstring.has_parameter(field.name, old)
        # Where both have the text, frameworks differ in which they read. So only one keeps it.
        in_type = bool(old) and (not in_docstring or _is_in_signature(old, function, field.name))
        present = old if in_type else ""
        for edit in edits:
            if isinstance(edit, Describe):
                text = edit.description
                if new := text and not in_type and docstring.set_parameter(field.name, sent, text):
                    node["description"] = sent[field.wire_name] = new
                    in_docstring = True
                    continue
                if old and "require_parameter_descriptions" in function.module.text.decode():
                    raise EditRefused(f"the description of {field.name} is required")
                docstring.remove_parameter(field.name, old)
                in_docstring = False
                _check_same(field, present)
                if not (text or in_type):
                    continue
            if not (definition.library or (in_type and isinstance(edit, Describe))):
                raise EditRefused(f"it is not known what reads the types of {function.node.name}")
            self._edits.append((function, edit, present))
            present = edit.description if isinstance(edit, Describe) else present
        if edits and definition.library == "fastmcp":
            # Pydantic gives the keywords in alphabetical order, and a docstring's text follows.
            for key in sorted(node, key=lambda key: (in_docstring and key == "description", key)):
                node[key] = node.pop(key)

    def _attribute(self, owner: Site, field: Field, edits: list[Edit], old: str) -> None:
        home = next(c for c in self._finder.values.classes(owner) if c.node.name == field.owner)
        self._claim((home, field.name), repr(edits))
        for edit in edits:
            if isinstance(edit, Describe):
                _check_same(field, old)
            else:
                place = home.module.path, field.owner, home.node.lineno
                for use in uses_at_risk(self._repository, *place, edit):
                    if use.breaks:
                        raise EditRefused(f"can't {edit.summary()}: {use}")
            self._edits.append((home, edit, old if field.description is not None else ""))

    def _edited(self, owner: Site, edit: Edit, described: str, text: str, node: Any) -> str:
        editor = FileEditor(text)
        if owner.is_function:
            editor.apply_to_parameter(edit, node, described)
        else:
            is_plain = kind_of(self._finder.values, owner) != "pydantic"
            editor.apply(edit, node, [edit.field], plain=is_plain, described=described)
        return editor.text()


def merged_keys(written: list[Any], old: Node, new: Node) -> list[Any]:
    """The keys to write, where an SDK may have added, dropped or moved some on their way out."""
    if any(old[key] != new.get(key) for key in old if key not in written):
        raise EditRefused("that part of the schema is not in its source")
    if written == list(old):
        return list(new)
    kept = [key for key in written if key in new or key not in old]
    return kept + [key for key in new if key not in old and key not in written]


def check_keys_stay(old: Node, new: Node) -> None:
    """Nothing maps the keys of a JSON Schema back for the code that takes the arguments."""

    if _keys_in(old) != _keys_in(new):
        raise EditRefused("your code goes by the names of the tool's parameters")


def _keys_in(schema: Node) -> set[tuple[frozenset[str], ...]]:
    found = set()

    def note(node: Node) -> Node:
        found.add(tuple(frozenset(node.get(key, ())) for key in ("properties", "required")))
        return node

    transform(schema, note)
    return {each for each in found if any(each)}


def _docstrings_in(schema: Node) -> list[str | None]:
    return [each.get("description") for each in schema.get("$defs", {}).values()]


def _is_in_signature(text: str, function: Site, name: str) -> bool:
    own = next(each for each in parameters_of(function) if each.name == name)
    nodes = (node for part in (own.annotation, own.value) if part for node in ast.walk(part.node))
    return any(same_words(text_of(node), text) for node in nodes)


def _check_same(field: Field, sent: str) -> None:
    if sent and field.description and not same_words(field.description, sent):
        raise EditRefused(f"the source has another description of {field.name} than the request")


def _edits(field: Field, old: tuple[str, Node, Node], new: tuple[str, Node, Node]) -> list[Edit]:
    """The edits between two forms of a field, each given as its key, its schema and the root."""
    node, wanted = (_inlined(*each[1:]) for each in (old, new))
    place = field.owner, field.name
    edits: list[Edit] = []
    if (text := new[1].get("description") or "") != (old[1].get("description") or ""):
        edits.append(Describe(*place, text))
    for before, after in zip(parts(node), parts(wanted), strict=False):
        if after.get("pattern") not in (None, before.get("pattern")):
            edits.append(SetPattern(*place, after["pattern"]))
        is_own = not choices(before) or "Literal" in field.annotation  # Others may use an Enum.
        if choices(before) != choices(after) and is_own:
            labels = tuple(each for each in choices(after) if each is not None)
            edits.append((SetLabels if choices(before) else NarrowToLabels)(*place, labels))
    for edit in edits:
        edit.change(node, {})
    if without(node, "description") != without(wanted, "description"):
        raise EditRefused(f"that change to {field.owner}.{field.name} can't be written")
    return edits + [Rename(*place, new[0])] * (old[0] != new[0])


def _inlined(node: Node, root: Node) -> Node:
    """A copy without references, titles or the fields of the objects in it."""
    left_out = "title", "properties", "required"
    return transform(node, lambda part: without(resolve(part, root), *left_out))


def _objects(node: Node, root: Node) -> list[Node]:
    resolved = (resolve(part, root) for part in parts(node))
    return [each for each in resolved if "properties" in each]


def _position(node: Any) -> tuple[int, ...]:
    """A node comes ahead of those inside it. Discovery may read only the start of a class."""
    end = () if isinstance(node, ast.ClassDef) else (-node.end_lineno, -node.end_col_offset)
    return node.lineno, node.col_offset, *end


def _of_kind(text: str, like: ast.AST) -> list[Any]:
    nodes = (node for top in index_of(text).statements for node in ast.walk(top))
    return sorted((node for node in nodes if type(node) is type(like)), key=_position)
