"""The uses in a repository that an edit may break, by the short rules of docs/fixes.md.

`--fix` withholds an edit that has any. The search and `apply` refuse one that is known to break.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from schemalint.discovery.catalog import known_calls
from schemalint.edits import Edit, EditRefused, Effect
from schemalint.rewrite.bindings import Function, bound_names
from schemalint.rewrite.classes import (
    VALIDATORS,
    aliases_of,
    class_uses,
    fields_of,
    header_names,
    lineage_of,
)
from schemalint.rewrite.replies import MOST_FILES, Holds, Replies, is_annotation, parameter_for
from schemalint.rewrite.repository import (
    File,
    Repository,
    Use,
    ancestors,
    definition_of,
    file_of,
    is_store,
    name_of,
    parent,
    scope_of,
    text_of,
)
from schemalint.rewrite.values import default_of, is_kept, value_uses

_FIELDS = {Effect.NEW_FIELD, Effect.REMOVED_FIELD}
_DICTS = {Holds.DUMP, Holds.SOME_DUMP, Holds.RAW}
DATA_FILES = (".csv", ".tsv", ".jsonl", ".ndjson", ".log", ".lock", ".patch", ".diff")
_NOT_CODE = (*DATA_FILES, ".json", ".md", ".rst", ".txt", ".toml")
_PROMPT_FILES = (".txt", ".j2", ".jinja", ".jinja2", ".prompt", ".tmpl")
_IN_ORDER = {"list", "tuple", "iter", "zip", "enumerate", "reversed", "join", "map", "writerow"}
_IN_ORDER |= {"namedtuple", "make_dataclass"}
_IN_ANY_ORDER = {"all", "any", "sum", "len", "min", "max", "set", "frozenset", "sorted", "dict"}
_BY_POSITION = {"astuple", "fields", "signature", "hash", "md5", "sha1", "sha256", "blake2b"}
_TABLE_BY_POSITION = (
    r"\.(iloc|iat|to_numpy|itertuples)\b|\.values\b(?!\()|\.columns *=|header=|mode=.a"
)
_ROUTES = ("get", "post", "put", "patch", "route", "api_route", "add_api_route")
_PARSERS = {"model_validate", "model_validate_json", "model_construct", "parse_obj", "parse_raw"}
_PARSERS |= {"validate_python", "validate_json", "parse_file"}
_FIELDS_SET = {"model_fields_set", "__fields_set__"}
_UNSET_FLAGS = {"exclude_unset", "exclude_defaults"}
_ABOUT_THE_CLASS = {"model_json_schema", "schema", "schema_json", "model_rebuild", "__name__"}
_PLAIN_DECORATORS = {"staticmethod", "classmethod", "property", "override", "cache", "lru_cache"}
_PLAIN_DECORATORS |= {"abstractmethod", "fixture", "retry", "traceable", "observe", *VALIDATORS}

_replies = lru_cache(maxsize=8)(Replies)


def uses_at_risk(
    repository: Repository,
    path: Path,
    class_name: str,
    class_line: int | None,
    edit: Edit,
    earlier: Sequence[Edit] = (),
    effects: frozenset[Effect] | None = None,
) -> Iterator[Use]:
    """The uses of a class that an edit, made after the `earlier` ones, may break.

    `effects` narrows the edit's own, for a caller that knows the labels.
    """
    owner = repository.class_at(path, class_name, class_line)
    if owner is None:
        raise EditRefused(f"{path.name} has no class {class_name}")
    effects = edit.effects if effects is None else effects
    yield from class_uses(lineage_of(owner), edit, earlier)
    if effects <= {Effect.TEXT}:
        return
    replies = _replies(repository, owner)
    if not replies.is_complete:
        yield Use.at(owner, f"has a class that more than {MOST_FILES} files use")
    for subclass in replies.family[1:]:
        if Effect.NEW_FIELD in effects and edit.field in fields_of([subclass]):
            yield Use.at(subclass, f"overrides `{edit.field}` in `{subclass.name}`")
        else:
            yield from class_uses(lineage_of(subclass), edit, earlier)
    check = _Check(repository, replies, edit, effects)
    if effects & {Effect.ORDER, *_FIELDS}:
        yield from check.positions()
    if effects & {Effect.REQUIRED, Effect.FEWER_VALUES, Effect.WIRE_NAME, *_FIELDS}:
        yield from check.mentions()
    if effects & _FIELDS:
        yield from check.spreads()
    if Effect.REMOVED_FIELD in effects:
        yield from check.reads_of_removed()
    if effects & {Effect.WIRE_NAME, Effect.WIRE_LABEL, Effect.OPTIONAL}:
        yield from check.raw_reads()
    if effects & {Effect.REQUIRED, Effect.OPTIONAL} or edit.null_name:
        yield from check.unset_fields()
    if effects & {Effect.WIRE_NAME, Effect.REMOVED_FIELD}:
        yield from check.spellings()
    if effects & {Effect.MORE_VALUES, Effect.FEWER_VALUES, Effect.WIRE_NAME}:
        yield from check.reads_of_values()
    if Effect.LABEL_ORDER in effects:
        yield from check.lists_of_labels()


def key_uses(repository: Repository, key: str, edit: Edit | None = None) -> Iterator[Use]:
    """The uses of a JSON Schema's key that may break if it goes, or under an `edit`.

    For an edit that adds a field, `key` is another key of the same object.
    """
    effects = edit.effects if edit else {Effect.REMOVED_FIELD}
    for file in repository.files_with(key):
        strings = [node for node in file.nodes if text_of(node) == key]
        reads = [parent(node) for node in strings if _looked_up_in(node)]
        spreads = any(isinstance(node, ast.keyword) and node.arg is None for node in file.nodes)
        parameters = [node for node in file.named(key) if spreads and isinstance(node, ast.arg)]
        if effects & {Effect.WIRE_NAME, Effect.REMOVED_FIELD, Effect.OPTIONAL}:
            yield from _reads_in_text(file, key)
            for node in strings:
                is_tested = isinstance(parent(node), ast.Compare | ast.MatchMapping)
                yield Use.at(node, f"has the key `{key}`", is_tested or parent(node) in reads)
            yield from (Use.at(node, f"takes `{key}` by keyword", True) for node in parameters)
        elif edit and Effect.NEW_FIELD in effects:
            for node in parameters:
                names = map(name_of, ast.iter_child_nodes(parent(node)))
                if parent(node).kwarg is None and edit.field not in names:
                    yield Use.at(node, f"takes `{key}` by keyword, but not `{edit.field}`", True)
        elif edit:
            yield from (use for read in reads for use in value_uses(read, edit, True))


class _Check:
    """One edit, held against the files that deal with its class."""

    def __init__(
        self, repository: Repository, replies: Replies, edit: Edit, effects: frozenset[Effect]
    ) -> None:
        self._repository, self._replies = repository, replies
        self._edit, self._effects = edit, effects
        self._name = replies.family[0].name
        self._field = replies.fields.get(edit.field)
        aliases = aliases_of(self._field) if self._field else []
        camel = re.sub("_(.)", lambda found: found[1].upper(), edit.field)
        self._keys = list(dict.fromkeys([edit.field, *(aliases or [camel])]))
        self._nodes = [node for file in replies.files for node in file.nodes]
        self._default = default_of(self._field) if self._field else None

    def positions(self) -> Iterator[Use]:
        """Code that takes the fields, an instance or a dump by position, and doctests."""
        for node in self._nodes:
            if isinstance(node, ast.expr) and not is_store(node):
                held = self._replies.holds(node)
                if held and (way := self._by_position(node, held)):
                    breaks = "order" not in way and "tool" not in way and held != {Holds.SOME_DUMP}
                    yield Use.at(node, f"takes the fields of `{self._name}` {way}", breaks)
                is_row = any(each.what in _DICTS for each in self._replies.of(node))
                if is_row and name_of(parent(node)) == "DataFrame":
                    reason = "takes the columns of a table of replies by position"
                    yield from file_of(node).search(_TABLE_BY_POSITION, reason)
        named = self._repository.importers(file_of(self._replies.family[0]), self._name)
        for file in dict.fromkeys([*self._replies.files, *named]):
            if file.is_python and not file.nodes:
                yield from file.search(rf"\b{self._name}\b", "is in a file that can't be parsed")
            shown = rf"""(?m)^[ \t]*>>> (?:.+\n)+?.*\b{re.escape(self._edit.field)}(?:=|["']:)"""
            yield from file.search(shown, f"has a doctest that shows `{self._edit.field}`")

    def _by_position(self, node: ast.expr, held: set[Holds]) -> str | None:
        outer, is_dict, is_reply = parent(node), held & _DICTS, Holds.REPLY in held
        is_text = held & {Holds.RAW_TEXT, Holds.DUMPED_TEXT}
        match outer, parent(outer):
            case ast.Attribute(_, "values" | "popitem"), ast.Call() as call if is_dict or is_reply:
                return None if _is_in_any_order(call) else "by position"
            case ast.Attribute(_, "items" | "keys"), ast.Call() as call if is_dict:
                return _way_of_listing(call)
            case ast.Attribute(_, "split" | "partition"), ast.Call(_, [mark, *_]) if is_text:
                return "by their layout" if text_of(mark).strip() in (",", '",') else None
            case ast.Call(ast.Attribute(ast.Name("re")), [pattern, *_]), _ if is_text:
                is_keyed = any(name in text_of(pattern) for name in self._replies.fields)
                return "by their layout" if is_keyed else None
            case _ if Holds.CLASS in held and "args_schema" in _given_as(node):
                return "by position, as a tool does that is called with one string"
            case ast.Call(ast.Attribute(_, "writerow")), _ if "DictWriter" in file_of(node).text:
                return None
            case ast.Compare(_, [ast.Eq() | ast.NotEq()]), _ if Holds.DUMPED_TEXT in held:
                return "by their layout"
            case ast.Call() | ast.MatchClass(), _ if Holds.CLASS in held and (
                node is getattr(outer, "func", None) or node is getattr(outer, "cls", None)
            ):
                placed = getattr(outer, "args", None) or getattr(outer, "patterns", None)
                return "by position, as positional arguments" if placed else None
            case ast.Call(), _ if name_of(outer) in _BY_POSITION:
                is_ours = held & {Holds.CLASS, Holds.REPLY, Holds.DUMPED_TEXT}
                return f"by position, with `{name_of(outer)}`" if is_ours else None
            case ast.Assign([ast.Tuple(targets) | ast.List(targets)]), _ if is_dict or is_reply:
                # A library's call may return a reply and its cost.
                is_pair = isinstance(node, ast.Call | ast.Await) and not is_dict
                is_pair |= held == {Holds.RAW}  # Parsed JSON may be a list.
                takes_pairs = any(isinstance(each, ast.Tuple) for each in targets)
                return None if is_pair and not takes_pairs else "by position, to unpack them"
        if is_reply and not isinstance(getattr(outer, "target", None), ast.Tuple):
            is_listed = isinstance(outer, ast.Starred) or name_of(outer) in ("list", "tuple")
            is_named = isinstance(node, ast.Name | ast.Attribute) and not hasattr(outer, "slice")
            return "by position" if is_listed and is_named else None
        return _way_of_listing(node) if is_reply or held & {Holds.DUMP, Holds.SOME_DUMP} else None

    def mentions(self) -> Iterator[Use]:
        """Each mention that is no import, no annotation and no part of an LLM call."""
        is_bound = self._effects <= {Effect.FEWER_VALUES, Effect.WIRE_LABEL}
        for node, owner in self._replies.mentions.items():
            uses = self._mention(node, owner, ())
            yield from (use for use in uses if use.breaks or not is_bound)
        for owner in () if is_bound else (*self._replies.family, *self._replies.holders):
            name, reason = owner.name, f"names `{owner.name}` in text that may be run"
            near = self._repository.importers(file_of(owner), name)
            in_string = rf"""[.:]{name}["']"""
            as_code = (
                rf"\b{name}(?:\(|\.[a-z_]+\()|\w[.:]{name}\b(?! \w)|\bimport [\w(, ]*\b{name}\b"
            )
            for file in self._repository.files_with(name):
                if file.is_python and file not in near and not re.search(in_string, file.text):
                    continue
                if not file.nodes and file.path.suffix not in DATA_FILES:
                    yield from file.search(as_code, reason)
                for node in file.nodes:
                    is_code = text_of(node) == name and _looked_up_in(node) is not None
                    if (is_code or re.search(as_code, text_of(node))) and not is_annotation(node):
                        yield Use.at(node, reason)
        own = file_of(self._replies.family[0])
        lookup = rf"getattr\(\s*{re.escape(own.path.stem)}\s*,|__subclasses__"
        for file in () if is_bound else (own, *self._repository.files_with(own.path.stem)):
            pattern = lookup + r"|globals\(\)" * (file is own)
            yield from file.search(pattern, f"may look `{self._name}` up in its module")

    def _mention(self, node: Any, owner: ast.ClassDef, seen: tuple[Any, ...]) -> Iterator[Use]:
        outer, call = parent(node), _call_given(node)
        callee = call and self._replies.callee(call)
        is_removal = Effect.REMOVED_FIELD in self._effects
        if is_annotation(node):
            decorators = getattr(scope_of(node), "decorator_list", [])
            is_header = not isinstance(next(_statements(node)), ast.AnnAssign)
            for each in decorators if is_header else ():
                is_own = definition_of(getattr(each, "func", each))
                if name_of(each) not in _PLAIN_DECORATORS and not is_own:
                    yield Use.at(node, f"shows `{owner.name}` to `@{name_of(each)}`", is_removal)
        elif getattr(outer, "func", None) is node and name_of(node) != "TypeAdapter":
            yield from self._construction(outer, owner)
        elif isinstance(outer, ast.Attribute) and outer.attr in _PARSERS:
            yield from self._construction(parent(outer), owner)
        elif isinstance(outer, ast.Call) and name_of(outer) == "TypeAdapter":
            yield from self._mention(outer, owner, seen)
        elif isinstance(outer, ast.MatchClass) or getattr(outer, "attr", "") in _ABOUT_THE_CLASS:
            pass
        elif call and isinstance(callee, Function):
            # The user's own function stands for the LLM call if all its uses of the class do.
            parameter = parameter_for(node, callee) if call in (outer, parent(outer)) else None
            if parameter is None or parameter in seen:
                yield Use.at(node, f"passes `{owner.name}` to `{callee.name}`")
                return
            for each in file_of(callee).named(parameter.arg):
                if isinstance(each, ast.Name) and callee in ancestors(each):
                    yield from self._mention(each, owner, (*seen, parameter))
        elif not (call and (_is_llm_call(call, node) or name_of(call) == "isinstance")):
            is_route = call in getattr(parent(call), "decorator_list", ())
            reason = f"uses `{owner.name}` outside an import, an annotation or the LLM call"
            yield Use.at(node, reason, breaks=is_removal and is_route)
        elif re.search(r"JsonOutput|\.stream$", ast.unparse(call.func)):
            yield Use.at(node, f"gets the raw reply for `{owner.name}`, as a dict")

    def _construction(self, call: Any, owner: ast.ClassDef) -> Iterator[Use]:
        """A call that builds an instance: of what a model wrote, of literals, or of other data."""
        if not isinstance(call, ast.Call):
            yield Use.at(call, f"passes on a parser of `{owner.name}`")
            return
        spread = [each.value for each in call.keywords if each.arg is None]
        is_parser = name_of(call) in _PARSERS and name_of(call) != "model_construct"
        sources = call.args[:1] if is_parser else spread
        if owner in self._replies.holders and not is_parser:
            sources = [each.value for each in call.keywords if self._nests(owner, each.arg)]
        elif not sources:
            yield from self._literal(call)
        for source in sources:
            held = self._replies.of(source)
            is_nested = owner in self._replies.holders
            dicts = (each.literal for each in held if is_nested or each.depth == 0)
            literals = [each for each in dicts if each and (not is_nested or self._is_ours(each))]
            for literal in literals:
                yield from self._literal(literal)
            kinds = {each.what for each in held} - {Holds.LITERAL}
            options = source.values if isinstance(source, ast.BoolOp) else [source]
            is_known = all(self._replies.of(n) or isinstance(n, ast.Constant) for n in options)
            is_fresh = is_known and kinds <= {Holds.RAW, Holds.RAW_TEXT, Holds.REPLY}
            if not (is_fresh and (kinds or literals)):
                needs_more = bool(self._effects & {Effect.NEW_FIELD, Effect.REQUIRED})
                lacks_key = bool(text_of(source)) and self._edit.field not in text_of(source)
                is_old = lacks_key or Holds.STORED in kinds or self._is_constant(call)
                reason = f"builds `{owner.name}` from data that no model was asked for"
                is_stricter = self._effects == {Effect.FEWER_VALUES} and Holds.STORED in kinds
                yield Use.at(call, reason, breaks=(needs_more and is_old) or is_stricter)

    def _is_constant(self, call: ast.Call) -> bool:
        """Whether a call runs on import, in a file that never asks a model for the class."""
        if any(isinstance(each, Function | ast.Lambda | ast.If) for each in ancestors(call)):
            return False
        mentions = (each for each in self._replies.mentions if file_of(each) is file_of(call))
        return not any(_call_given(n) or "schema" in name_of(parent(n)) for n in mentions)

    def _nests(self, holder: ast.ClassDef, keyword: str | None) -> bool:
        field = fields_of(lineage_of(holder)).get(keyword or "")
        return not field or any(each in self._replies.mentions for each in ast.walk(field))

    def _is_ours(self, literal: ast.Dict) -> bool:
        fields = self._replies.fields
        keys = {*fields, *(alias for field in fields.values() for alias in aliases_of(field))}
        return bool(literal.keys) and keys.issuperset(map(text_of, literal.keys))

    def _literal(self, data: ast.Call | ast.Dict) -> Iterator[Use]:
        edit, effects = self._edit, self._effects
        if isinstance(data, ast.Call):
            given = {each.arg: each.value for each in data.keywords}
        else:
            given = dict(zip(map(text_of, data.keys), data.values, strict=True))
        value = next((given[key] for key in self._keys if key in given), None)
        lead = f"constructs `{self._name}`"
        if value is None and effects & {Effect.NEW_FIELD, Effect.REQUIRED}:
            is_placed = bool(getattr(data, "args", ()))
            if Effect.NEW_FIELD in effects or not is_placed:
                mendable = None if is_placed else data
                yield Use.at(data, f"{lead} without `{edit.field}`", True, mendable)
        elif value is not None and Effect.REMOVED_FIELD in effects:
            yield Use.at(data, f"{lead} with `{edit.field}`", True)
        elif value is not None and not is_kept(value, edit):
            yield Use.at(data, f"{lead} with a value that `{edit.field}` could not hold", True)

    def spreads(self) -> Iterator[Use]:
        """Code that passes on all of a reply's fields, whichever they are."""
        for node in self._nodes:
            outer = parent(node)
            held = self._replies.holds(node) if isinstance(node, ast.expr) else set()
            if held & _DICTS and isinstance(outer, ast.keyword) and outer.arg is None:
                call = parent(outer)
                if not self._replies.holds(call.func) and call.func not in self._replies.mentions:
                    breaks = held != {Holds.SOME_DUMP} and self._is_particular(call)
                    yield Use.at(call, f"spreads a reply into `{name_of(call)}`", breaks)
            elif held & {Holds.DUMP, Holds.RAW} and name_of(outer) == "writerow":
                is_open = re.search("extrasaction|model_fields", file_of(node).text)
                breaks = Effect.NEW_FIELD in self._effects and not is_open
                yield Use.at(outer, "writes a reply into fixed columns", breaks)
            elif held & {Holds.DUMP, Holds.DUMPED_TEXT, Holds.RAW} and not isinstance(
                node, ast.Name
            ):
                is_schema = "schema" in ast.unparse(node)
                is_parsed = isinstance(outer, ast.Assign) or name_of(outer) in (*_PARSERS, "get")
                if (
                    not is_schema
                    and not (is_parsed and held == {Holds.RAW})
                    and not text_of(getattr(outer, "slice", None))
                ):
                    yield Use.at(node, f"dumps every field of `{self._name}`")
            elif Holds.REPLY in held and (
                isinstance(outer, ast.FormattedValue) or name_of(outer) == "print"
            ):
                yield Use.at(node, f"shows every field of `{self._name}`")

    def _is_particular(self, call: ast.Call) -> bool:
        """Whether a callee would fail with one keyword more, or one fewer, as the edit has it."""
        callee = definition_of(call.func) or self._replies.callee(call)
        if isinstance(callee, ast.ClassDef):
            lineage = lineage_of(callee)
            text = " ".join(map(ast.unparse, lineage))
            takes = {name for each in lineage for part in each.body for name in bound_names(part)}
            takes.update(fields_of(lineage))
            takes_any = "BaseModel" in header_names(lineage) and "forbid" not in text
        elif isinstance(callee, Function):
            takes = {each.arg for each in ast.walk(callee.args) if isinstance(each, ast.arg)}
            takes_any = callee.args.kwarg is not None
        else:
            is_method = isinstance(call.func, ast.Attribute) and call.func.attr.islower()
            takes, takes_any = set(), name_of(call) == "dict" or is_method
        if callee and takes.isdisjoint(self._replies.fields) and not takes_any:
            return False  # It is given some other reply.
        if callee is None and self._is_variable(call.func):
            return False
        if Effect.NEW_FIELD not in self._effects:
            return self._edit.field in takes or name_of(call) == "format" or not takes_any
        return not takes_any and self._edit.field not in takes

    def _is_variable(self, node: ast.expr) -> bool:
        """Whether a name is a parameter or is assigned, so that it may hold the class itself."""
        sites = file_of(node).named(node.id) if isinstance(node, ast.Name) else ()
        return any(is_store(each) or isinstance(each, ast.arg) for each in sites)

    def reads_of_removed(self) -> Iterator[Use]:
        """A read of the name counts wherever it is, since nothing says whose field it reads."""
        for key in self._keys:
            word = re.escape(key)
            in_template = rf"""\{{[^{{}}\n"']*\b{word}\b|[$:(]{word}\b|^{word}$"""
            for file in self._repository.files_with(key):
                yield from _reads_in_text(file, key)
                in_string = rf"\b{word}\b" if file in self._replies.files else in_template
                for node in file.nodes:
                    is_read = isinstance(node, ast.Attribute) and node.attr == key
                    is_read |= key in getattr(node, "kwd_attrs", ())
                    if isinstance(node, ast.keyword) and node.arg == key:
                        is_read = any(
                            map(self._replies.mentions.get, getattr(parent(node), "args", ()))
                        )
                    elif key in text_of(node) and not self._is_in_class(node):
                        is_docstring = isinstance(parent(node), ast.Expr)
                        pattern = rf">>> .*\b{word}\b" if is_docstring else in_string
                        is_read = bool(re.search(pattern, node.value))
                    if is_read:
                        yield Use.at(node, f"reads `{key}`", breaks=True)
        for node in self._nodes:
            if isinstance(node, ast.expr) and self._replies.holds(node) & {Holds.REPLY, Holds.DUMP}:
                outer, decorators = parent(node), getattr(scope_of(node), "decorator_list", ())
                if isinstance(outer, ast.Return) and any(name_of(d) in _ROUTES for d in decorators):
                    yield Use.at(node, "returns a reply to the clients of a route", breaks=True)
                elif isinstance(outer, ast.Call) and name_of(outer) in _PARSERS:
                    other = definition_of(getattr(outer.func, "value", outer.func))
                    if isinstance(other, ast.ClassDef) and self._edit.field in fields_of([other]):
                        yield Use.at(node, f"fills `{other.name}` from a reply", breaks=True)

    def raw_reads(self) -> Iterator[Use]:
        """Code that looks the field up in the model's own JSON, where no alias maps it back."""
        mentions = self._replies.mentions
        senders = {file_of(each) for each in mentions if "schema" in name_of(parent(each))}
        is_typed = "TypedDict" in header_names(lineage_of(self._replies.family[0]))
        is_validated = any(
            name_of(parent(each)) in _PARSERS or getattr(parent(each), "func", None) is each
            for each in mentions
        )
        for node in self._nodes:
            if isinstance(node, ast.keyword) and node.arg is None:
                callee = parent(node).func
                is_ours = callee in self._replies.mentions or self._replies.holds(callee)
                if Holds.RAW in self._replies.holds(node.value) and not is_ours:
                    reason = f"spreads the raw reply into `{name_of(callee)}`"
                    yield Use.at(node, reason, self._is_particular(parent(node)))
            elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Name):
                if Holds.RAW in self._replies.holds(node.value):
                    yield Use.at(node, "reads the raw reply by a computed key")
            elif isinstance(node, ast.Return) and node.value and not is_validated:
                if Holds.RAW in self._replies.holds(node.value) and file_of(node) in senders:
                    yield Use.at(node, "returns the raw reply", breaks=True)
            elif text_of(node) in self._keys and (mapping := _looked_up_in(node)):
                held = self._replies.holds(mapping)
                is_raw = Holds.RAW in held or (Holds.SOME_JSON in held and file_of(node) in senders)
                is_raw |= Holds.DUMP in held and "schema" in ast.unparse(mapping)
                is_dict = Holds.REPLY in held and name_of(parent(node)) != "getattr"
                if is_raw or is_dict:
                    reason = f"reads `{text_of(node)}` from the raw reply"
                    yield Use.at(node, reason, breaks=is_raw or not is_typed)
            elif any(f'"{key}"' in text_of(node) for key in self._keys):
                given = getattr(parent(node), "args", ()) if name_of(parent(node)) else ()
                if any(Holds.RAW_TEXT in self._replies.holds(each) for each in given):
                    yield Use.at(node, "searches the raw reply for a key", breaks=True)

    def unset_fields(self) -> Iterator[Use]:
        """Code that tells a field that was left out from one that was given, as an update does."""
        if self._edit.null_name and self._default is None:
            return  # The field is always given.
        inside = [node for each in self._replies.family for node in ast.walk(each)]
        for node in (*self._nodes, *inside):
            if not isinstance(node, ast.Attribute):
                continue
            keywords = getattr(parent(node), "keywords", ())
            flags = {each.arg for each in keywords if ast.unparse(each.value) != "False"}
            hides_null = "exclude_none" in flags and self._default in (None, "None")
            if node.attr in _FIELDS_SET or (flags & _UNSET_FLAGS and not hides_null):
                is_ours = node in inside or Holds.REPLY in self._replies.holds(node.value)
                reason = f"passes over the fields that are unset, as `{self._edit.field}` may be"
                yield Use.at(node, reason, is_ours)

    def spellings(self) -> Iterator[Use]:
        """Strings and text files that name a key which the model will no longer see."""
        is_removal = Effect.REMOVED_FIELD in self._effects
        for key in self._keys:
            word, reason = re.escape(key), f"has text that names `{key}`"
            set_off = rf"""["'`]{word}["'`]|\b{word}(?::| field| key)|field {word}\b"""
            in_prose = set_off if key.isalpha() and key.islower() else rf"\b{word}\b"
            for file in self._repository.files_with(key):
                if not file.is_python and file.path.suffix not in DATA_FILES:
                    is_prompt = is_removal and file.path.suffix in _PROMPT_FILES
                    yield from file.search(in_prose, reason, breaks=is_prompt)
                is_near = file in self._replies.files
                for node in file.nodes if is_near or re.search(in_prose, file.text) else ():
                    is_key = text_of(node) == key and is_near
                    is_prose = " " in text_of(node) and re.search(in_prose, text_of(node))
                    if is_prose or (is_key and not self._is_in_class(node)):
                        yield Use.at(node, reason)

    def reads_of_values(self) -> Iterator[Use]:
        """Reads of a field that may now hold None, or other labels."""
        if self._effects == {Effect.MORE_VALUES} and self._default == "None":
            return
        is_near_only = self._effects.isdisjoint({Effect.MORE_VALUES})
        named = self._repository.files_with(self._edit.field)
        for file in self._replies.files if is_near_only else named:
            for node in file.named(self._edit.field):
                if isinstance(node, ast.Attribute) and not is_store(node):
                    is_near = file in self._replies.files
                    is_ours = is_near and (
                        Holds.REPLY in self._replies.holds(node.value)
                        or isinstance(scope_of(node), ast.Lambda)
                    )
                    yield from value_uses(node, self._edit, is_ours, self._effects)

    def lists_of_labels(self) -> Iterator[Use]:
        """An Enum or an alias is edited where it is defined, so its other users see the change."""
        for part in ast.walk(self._field.annotation) if self._field else ():
            labels = definition_of(part) if isinstance(part, ast.Name | ast.Attribute) else None
            for file in self._repository.files_with(name_of(part)) if labels else ():
                for node in file.named(name_of(part)):
                    is_listed = _way_of_listing(node) or name_of(parent(node)) == "get_args"
                    if is_listed and definition_of(node) is labels:
                        yield Use.at(node, f"lists the labels of `{name_of(part)}` in order", True)

    def _is_in_class(self, node: Any) -> bool:
        """Whether a string is among the class's own settings, such as an alias."""
        statement = next(_statements(node))
        is_header = isinstance(statement, ast.AnnAssign | Function)
        return is_header and parent(statement) in self._replies.family


def _reads_in_text(file: File, key: str) -> Iterator[Use]:
    """A read of a key in a template, or in another language's code."""
    word = re.escape(key)
    in_template = rf"""\{{[^{{}}\n"']*\b{word} *[|}}]|>>> .*\.{word}\b"""
    in_code = rf"""\.{word}\b|["']{word}["']|[\s(]:{word}\b|- {word}\n|{in_template}"""
    if not file.nodes and file.path.suffix not in DATA_FILES:
        pattern = in_template if file.path.suffix in _NOT_CODE else in_code
        yield from file.search(pattern, f"reads `{key}`", breaks=True)


def _statements(node: Any) -> Iterator[ast.stmt]:
    return (each for each in ancestors(node) if isinstance(each, ast.stmt))


def _looked_up_in(key: Any) -> Any:
    """The mapping or object in which a string is looked up, if it is."""
    match parent(key):
        case ast.Subscript(mapping) as entry if not is_store(entry) and entry.slice is key:
            return None if name_of(mapping) == "Literal" else mapping
        case ast.Call(ast.Attribute(mapping, "get" | "pop"), [first, *_]) if first is key:
            return mapping
        case ast.Call(ast.Name("getattr"), [mapping, *_]):
            return mapping
    return None


def _is_in_any_order(items: Any) -> bool:
    outer = parent(items)
    if isinstance(outer, ast.comprehension):
        made = parent(outer)
        return isinstance(made, ast.DictComp | ast.SetComp) or _is_in_any_order(made)
    return isinstance(outer, ast.Compare) or name_of(outer) in _IN_ANY_ORDER


def _way_of_listing(items: Any) -> str | None:
    """How code that goes through some keys or pairs relies on their order, if it does."""
    outer = parent(items)
    is_loop = getattr(outer, "iter", None) is items
    is_listed = isinstance(outer, ast.Call) and name_of(outer) in _IN_ORDER and items in outer.args
    if isinstance(outer, ast.Starred) or (is_loop and _is_row(parent(outer))):
        return None if _is_in_any_order(items) else "by position"
    if is_listed:
        return "by position" if name_of(outer) in ("zip", "writerow") else "in their order"
    is_columns = isinstance(outer, ast.keyword) and outer.arg in ("fieldnames", "columns")
    return "in their order" if is_columns or (is_loop and not _is_in_any_order(items)) else None


def _given_as(node: Any) -> list[str]:
    """The keyword or the variables that an expression is given to."""
    outer = parent(node)
    targets = getattr(outer, "targets", None) or [getattr(outer, "target", None)]
    return [getattr(outer, "arg", ""), *map(name_of, targets)]


def _is_row(node: Any) -> bool:
    """Whether a comprehension makes a list of bare keys or values."""
    return isinstance(node, ast.ListComp) and isinstance(node.elt, ast.Name)


def _call_given(node: Any) -> ast.Call | None:
    """The call that is given an expression, alone or inside a type, a list or a dict."""
    wrappers = ast.keyword | ast.Subscript | ast.BinOp | ast.List | ast.Tuple | ast.Dict
    outer = next(each for each in ancestors(node) if not isinstance(each, wrappers))
    is_callee = getattr(outer, "func", None) in (node, *ancestors(node))
    return outer if isinstance(outer, ast.Call) and not is_callee else None


def _is_llm_call(call: ast.Call, node: Any) -> bool:
    chain = [node, *ancestors(node)]
    keys: list[str | int] = [each.arg or "" for each in call.keywords if each in chain]
    keys += [at for at, each in enumerate(call.args) if each in chain]
    dotted = ast.unparse(call.func)
    return name_of(call) not in _ROUTES and any(
        known.has_function(dotted) and known.argument_for(keys) is not None
        for known in known_calls(())
    )
