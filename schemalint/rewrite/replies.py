"""Recognises the expressions that plainly hold a class, a reply in it, or a dump of one.

This is no proof. It reads assignments, annotations and calls by name, and goes no further.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache, lru_cache
from typing import Any, NamedTuple

from schemalint.rewrite.bindings import Function
from schemalint.rewrite.classes import fields_of, header_names, lineage_of
from schemalint.rewrite.repository import (
    File,
    Repository,
    ancestors,
    definition_of,
    file_of,
    is_store,
    name_of,
    parent,
    scope_of,
    text_of,
)

MOST_FILES = 100  # that are parsed for one class
_MOST_STEPS = 60  # of one lookup, which keeps it inside Python's recursion limit
_MOST_HOPS = 2  # from a file that names the class, through functions that take or return a reply
_DUMPS = {"model_dump", "dict", "asdict", "vars", "_asdict", "dump_python", "jsonable_encoder"}
_FIELD_LISTS = {"model_fields", "__fields__", "__annotations__", "__dict__", "__dataclass_fields__"}
_SCHEMAS = {"model_json_schema", "json_schema", "schema", "schema_json", "get_type_hints"}
_ENVELOPES = {"choices", "message", "parsed", "output_parsed", "parsed_output", "output", "data"}
_ENVELOPES |= {"final_output", "pydantic"}
_TEXTS = {"content", "text", "output_text", "arguments", "raw", "response"}
_READERS = {"open", "read_text", "read_bytes", "fetchone", "fetchall"}
_LISTS = {"list", "List", "Sequence", "Iterable", "Iterator", "tuple", "set", "dict", "Dict"}
_UNCHANGED = {"copy", "deepcopy", "model_copy", "sorted", "reversed", "list", "tqdm", "wait_for"}
_TRIMMING = {"strip", "lstrip", "rstrip", "removeprefix", "removesuffix", "replace", "splitlines"}
_TRIMMING |= {"encode", "decode", "read", "readlines"}
_RUNNING = re.compile("invoke|^a?run|batch|kickoff|validate_|parse|predict|^with_|^bind")


class Holds(Enum):
    CLASS = auto()
    REPLY = auto()  # an instance, or a library's object that was given the class
    DUMP = auto()  # a dict of an instance's values, or of the class's fields
    SOME_DUMP = auto()  # a dump of something that is not recognised
    DUMPED_TEXT = auto()
    RAW_TEXT = auto()  # what a model wrote
    RAW = auto()  # the same, parsed into a dict
    SOME_JSON = auto()  # parsed from text that is not recognised
    STORED = auto()  # what was read from a file or a database
    LITERAL = auto()  # a dict that the source spells out


_WHOLE = (Holds.STORED, Holds.SOME_JSON)


class Held(NamedTuple):
    what: Holds
    depth: int = 0  # It lies inside this many lists or dicts.
    literal: ast.Dict | None = None


class Replies:
    """A class with its subclasses and the models that nest it, and the files that deal with them.

    Those are the files that name one of the classes, the files that call a function which returns
    a reply, and the files that define a function which is given a dump.
    """

    def __init__(self, repository: Repository, owner: ast.ClassDef) -> None:
        self.fields = fields_of(lineage_of(owner))
        self.family, self.holders = [owner], list[ast.ClassDef]()
        self.mentions: dict[Any, ast.ClassDef] = {}
        self.files: list[File] = []
        self._known: dict[Any, frozenset[Held]] = {}
        self.is_complete = True
        self._met: set[File] = set()
        self._steps = 0
        self.callee, self._bound = cache(self._callee), cache(self._all_assigned)
        for each in (pending := [owner]):
            for file in self._within_limit(repository.importers(file_of(each), each.name)):
                for node in _mentions(file, each):
                    self.mentions[node] = each
                    self.files += [file] * (file not in self.files)
                    pending += self._add_relative(node, each in self.family)
        newest = self.files
        for _ in range(_MOST_HOPS):
            near = (other for file in newest for other in self._neighbours(file, repository))
            newest = [file for file in dict.fromkeys(near) if file not in self.files]
            if newest:
                self.files = [*self.files, *newest]
                self._known.clear()
                self._bound.cache_clear()
                self.callee.cache_clear()

    def _within_limit(self, files: list[File]) -> list[File]:
        """The files, unless reading them too would pass the limit."""
        if not self.is_complete or len(self._met.union(files)) > MOST_FILES:
            self.is_complete = False
            return files[:1]
        self._met.update(files)
        return files

    def _add_relative(self, mention: Any, is_family: bool) -> list[ast.ClassDef]:
        """Note the class that derives from the mentioned one, or that has it as a field's type."""
        chain = [mention, *ancestors(mention)]
        outer = next((each for each in chain if isinstance(each, ast.ClassDef)), None)
        if outer is None or outer in (*self.family, *self.holders):
            return []
        is_base = any(base in chain for base in outer.bases)
        is_field = any(field.annotation in chain for field in fields_of([outer]).values())
        if not is_base and not (is_field and header_names(lineage_of(outer)) - {"TypedDict"}):
            return []
        (self.family if is_base and is_family else self.holders).append(outer)
        return [outer]

    def _neighbours(self, file: File, repository: Repository) -> Iterator[File]:
        for node in file.nodes:
            if not self.is_complete:
                return
            if isinstance(node, Function) and any(map(_is_ours, self._results(node))):
                name = name_of(parent(node)) or node.name  # A method goes by its class.
                top = file.definition(name)
                for other in self._within_limit(repository.importers(file, name)) if top else ():
                    if any(definition_of(each) is top for each in other.named(name)):
                        yield other
            elif isinstance(node, ast.Call):
                given = self._of_all([*node.args, *(each.value for each in node.keywords)])
                if any(map(_is_ours, given)) and (callee := self.callee(node)):
                    yield from self._within_limit([file_of(callee)])

    def holds(self, node: Any) -> set[Holds]:
        """What an expression may itself be, leaving aside what it contains."""
        return {each.what for each in self.of(node) if each.depth == 0}

    def of(self, node: Any) -> frozenset[Held]:
        if node not in self._known and self._steps < _MOST_STEPS:
            self._known[node] = frozenset()
            self._steps += 1
            self._known[node] = frozenset(each for each in self._read(node) if each.depth < 4)
            self._steps -= 1
        return self._known.get(node, frozenset())

    def _callee(self, call: ast.Call) -> Function | None:
        """The function that is called. A method is found by its name, in the class if known."""
        if file_of(call) not in self.files:
            return None
        found = definition_of(call.func)
        if found is None and isinstance(call.func, ast.Attribute):
            receiver = definition_of(call.func.value) or call.func.value
            owner = definition_of(receiver.func) if isinstance(receiver, ast.Call) else None
            files = [file_of(owner)] if owner else self.files
            named = (each for file in files for each in file.named(call.func.attr))
            methods = (each for each in named if isinstance(parent(each), ast.ClassDef))
            outside = (each for each in methods if each not in ancestors(call))
            found = next((each for each in outside if isinstance(each, Function)), None)
        return found if isinstance(found, Function) else None

    def _of_all(self, nodes: Iterable[Any], deeper: int = 0) -> set[Held]:
        return _nested((each for node in nodes if node for each in self.of(node)), deeper)

    def _read(self, node: Any) -> Iterable[Held]:
        if node in self.mentions:
            return [Held(Holds.CLASS)] * (self.mentions[node] in self.family)
        match node:
            case ast.Name():
                return self._variable(node)
            case ast.Attribute(value, name):
                return self._member(value, name)
            case ast.Subscript(value, ast.Slice()) | ast.Await(value) | ast.NamedExpr(_, value):
                return self.of(value)
            case ast.Subscript(value, key):
                envelope = self.of(value) & {Held(Holds.REPLY)} if not text_of(key) else ()
                member = self._member(value, text_of(key)) if text_of(key) else ()
                return {*self._of_all([value], -1), *envelope, *member}
            case ast.Call():
                return self._call(node)
            case ast.IfExp(_, first, second) | ast.BinOp(first, ast.BitOr(), second):
                return self._of_all([first, second])
            case ast.BoolOp(_, values):
                return self._of_all(values)
            case ast.List(items) | ast.Tuple(items):
                return self._of_all(items, 1)
            case ast.ListComp(item) | ast.GeneratorExp(item) | ast.DictComp(_, item):
                return self._of_all([item], 1)
            case ast.Dict(keys, values):
                merged = [value for key, value in zip(keys, values, strict=True) if key is None]
                own = [Held(Holds.LITERAL, 0, node)] * all(map(text_of, keys))
                return {*self._of_all(merged), *self._of_all({*values} - {*merged}, 1), *own}
        return ()

    def _member(self, value: Any, name: str) -> Iterable[Held]:
        inner = self.holds(value)
        if name in _FIELD_LISTS and (inner or not isinstance(definition_of(value), ast.ClassDef)):
            return [Held(Holds.DUMP if inner & {Holds.CLASS, Holds.REPLY} else Holds.SOME_DUMP)]
        if name in ("properties", "required", "__class__"):
            return self.of(value)
        if name in self.fields:
            return ()
        if name in _TEXTS:
            return [Held(Holds.RAW_TEXT)]
        if name in ("args", "input") and re.search("call|tool|block|content", ast.unparse(value)):
            return [Held(Holds.RAW)]
        if name in _ENVELOPES and Holds.REPLY in inner:
            return [Held(Holds.REPLY)]
        declared = (fields_of([each]).get(name) for each in self.holders)
        found = {held for field in declared if field for held in self._typed(field.annotation)}
        return found | self._bound(file_of(value), name, None)

    def _variable(self, name: ast.Name) -> Iterable[Held]:
        file = file_of(name)
        scope = next((each for each in ancestors(name) if each in _binders(file, name.id)), None)
        if scope:
            return self._bound(file, name.id, scope)
        return self._of_all([definition_of(name)] if file in self.files else [])

    def _all_assigned(self, file: File, name: str, scope: Any) -> set[Held]:
        """What is put into the variable of a scope, or without a scope into an attribute."""
        sites = [each for each in file.named(name) if hasattr(each, "attr") == (scope is None)]
        if scope:
            inside = (each for each in sites if scope in ancestors(each))
            sites = [each for each in inside if scope_of(each) is scope or not is_store(each)]
        return set().union(*map(self._assigned, sites))

    def _assigned(self, target: Any) -> set[Held]:
        """What one place puts into a variable or an attribute."""
        match parent(target), parent(parent(target)):
            case ast.arguments(), function if isinstance(target, ast.arg):
                return self._parameter(target, function)
            case ast.Attribute(_, "append" | "add"), ast.Call(_, [item]):
                return self._of_all([item], 1)
            case ast.Subscript() as entry, ast.Assign(_, value) if is_store(entry):
                return self._of_all([value] * (entry.value is target), 1)
            case _ if not is_store(target):
                return set()
            case ast.AnnAssign(_, annotation, value), _:
                return self._typed(annotation) | self._of_all([value])
            case ((ast.Assign(_, value) | ast.NamedExpr(_, value) | ast.withitem(value)), _):
                return self._of_all([value])
            case ((ast.For(_, items) | ast.AsyncFor(_, items) | ast.comprehension(_, items)), _):
                return self._of_all([items], -1)
            case ast.Tuple(targets), ast.Assign(_, ast.Tuple(values)):
                return self._of_all(values[targets.index(target) :][:1])
            case ast.Tuple(targets), (ast.For(_, items) | ast.comprehension(_, items)):
                match items:
                    case ast.Call(ast.Name("zip"), columns):
                        return self._of_all(columns[targets.index(target) :][:1], -1)
                    case ast.Call(ast.Name("enumerate"), [rows, *_]) | ast.Call(
                        ast.Attribute(rows, "items")
                    ) if target is targets[-1]:
                        return self._of_all([rows], -1)
        return set()

    def _parameter(self, parameter: ast.arg, function: Any) -> set[Held]:
        if parameter.arg in ("self", "cls"):
            what = Holds.REPLY if parameter.arg == "self" else Holds.CLASS
            lineage = (base for each in self.family for base in lineage_of(each))
            return {Held(what)} if parent(function) in lineage else set()
        named = (each for file in self.files for each in file.named(name_of(function) or "?"))
        calls = [parent(each) for each in named if getattr(parent(each), "func", None) is each]
        given = (each for call in calls for each in (*call.args, *(k.value for k in call.keywords)))
        passed = [each for each in given if parameter_for(each, function) is parameter]
        return self._typed(parameter.annotation) | self._of_all(passed)

    def _typed(self, annotation: Any) -> set[Held]:
        """What a value with this annotation holds."""
        if annotation is None or name_of(annotation) in ("type", "Type", "Callable"):
            return set()
        if self.mentions.get(annotation) in self.family:
            is_list = re.match(r"[Ll]ist\[", text_of(annotation))
            return {Held(Holds.REPLY, bool(is_list))}
        inner = (held for part in ast.iter_child_nodes(annotation) for held in self._typed(part))
        return _nested(inner, name_of(annotation) in _LISTS)

    def _results(self, function: Function) -> set[Held]:
        returns = (each for each in ast.walk(function) if isinstance(each, ast.Return))
        values = [each.value for each in returns if scope_of(each) is function]
        return self._typed(function.returns) | self._of_all(values)

    def _call(self, call: ast.Call) -> Iterable[Held]:
        name, receiver = name_of(call), getattr(call.func, "value", None)
        first = call.args[0] if call.args else receiver
        subject = self.holds(first) if first else set()
        if name in _DUMPS or name in _SCHEMAS:
            is_ours = subject & {Holds.REPLY, Holds.CLASS, Holds.DUMP}
            is_dump = name in _DUMPS and (name != "dict" or receiver)
            return [Held(Holds.DUMP)] if is_ours else [Held(Holds.SOME_DUMP)] * bool(is_dump)
        if name in ("model_dump_json", "json", "dumps", "str", "repr"):
            return [Held(Holds.DUMPED_TEXT)] * bool(subject & {Holds.REPLY, Holds.DUMP})
        if name in ("loads", "load", "safe_load") and not self.callee(call):
            parsed = {Holds.RAW_TEXT: Holds.RAW, Holds.DUMPED_TEXT: Holds.DUMP}
            return [Held(parsed.get(each, each)) for each in subject or [Holds.SOME_JSON]]
        if name in _READERS and not self.callee(call):
            return [Held(Holds.STORED)]
        if name in _TRIMMING:
            return self._of_all([receiver])
        if name in _UNCHANGED:
            return self._of_all([first])
        if name in ("next", "max", "min"):
            return self._of_all([first], -1)
        if name in ("get", "pop") or (name == "values" and not call.args):
            return _nested(self._of_all([receiver], -1), name == "values")
        if name == "type":
            return [Held(Holds.CLASS)] * (Holds.REPLY in subject)
        if (callee := self.callee(call)) and (results := self._results(callee)):
            return results
        given = self._of_all([*call.args, *(each.value for each in call.keywords), call.func])
        made = self.holds(receiver) if receiver else set()
        is_given = Holds.CLASS in made or any(each.what is Holds.CLASS for each in given)
        is_given |= name == "with_structured_output" and Holds.DUMP in subject
        is_run = _RUNNING.search(name) and Holds.REPLY in made | subject
        is_reply = (is_given or is_run) and name not in ("isinstance", "issubclass")
        return [Held(Holds.REPLY, "batch" in name)] * bool(is_reply)


def parameter_for(argument: Any, function: Any) -> ast.arg | None:
    """The parameter that takes an argument of a call."""
    listed = [*function.args.posonlyargs, *function.args.args]
    placed = [each for each in listed if each.arg not in ("self", "cls")]
    if isinstance(outer := parent(argument), ast.keyword):
        return next((p for p in (*placed, *function.args.kwonlyargs) if p.arg == outer.arg), None)
    return next(iter(placed[outer.args.index(argument) :]), None)


@lru_cache(maxsize=4096)
def _binders(file: File, name: str) -> set[Any]:
    """The scopes that have a variable of this name."""
    sites = (each for each in file.named(name) if not isinstance(each, ast.Attribute))
    return {scope_of(each) for each in sites if is_store(each) or isinstance(each, ast.arg)}


def _mentions(file: File, owner: ast.ClassDef) -> Iterator[Any]:
    """The names and quoted annotations in a file, unless they stand for something else."""
    imports = [node for node in file.nodes if isinstance(node, ast.alias)]
    aliases = [each for each in imports if each.name == owner.name]
    own, known = file_of(owner), file.definition(owner.name)
    home = (own.path.stem, own.path.parent.name)
    modules = {str(getattr(parent(each), "module", "")).rpartition(".")[2] for each in aliases}
    is_librarys = not known and modules and modules.isdisjoint(home)
    for node in (n for name in {owner.name, *map(name_of, aliases)} for n in file.named(name)):
        if isinstance(node, ast.Name | ast.Attribute) and not is_store(node):
            if found := definition_of(node):
                is_ours = file_of(found) is own
            elif isinstance(node, ast.Attribute):
                is_ours = isinstance(node.value, ast.Call) or name_of(node.value) in home
                is_ours |= file is own or bool(_binders(file, name_of(node.value)))
            else:
                is_ours = not is_librarys
            if is_ours:
                yield node
    if not is_librarys and (not known or file_of(known) is own):
        quoted = (node for node in file.nodes if owner.name in text_of(node))
        for node in quoted:
            if re.search(rf"\b{owner.name}\b", node.value) and is_annotation(node):
                yield node


def is_annotation(node: Any) -> bool:
    slots = ("annotation", "returns")
    return any(getattr(parent(n), s, None) is n for n in (node, *ancestors(node)) for s in slots)


def _is_ours(held: Held) -> bool:
    return held.what in (Holds.CLASS, Holds.REPLY, Holds.DUMP, Holds.RAW)


def _nested(values: Iterable[Held], deeper: int) -> set[Held]:
    """The same values inside more or fewer containers. Any part of stored data is stored data."""
    moved = (v if v.what in _WHOLE else v._replace(depth=v.depth + deeper) for v in values)
    return {each for each in moved if each.depth >= 0}
