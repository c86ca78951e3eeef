"""Rules on tools: whether the model can tell them apart, and can fill in their parameters."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import Any, NamedTuple

from schemalint.discovery.catalog import rulebook
from schemalint.discovery.values import COMPUTED
from schemalint.rules import prose, providers, roles
from schemalint.rules.context import Context, Hit
from schemalint.rules.graph import Graph
from schemalint.schema.model import Call, Field, Schema
from schemalint.schema.vocabulary import head, stems, words

LARGEST_EXACT_NUMBER = 2**53  # A JSON parser that reads numbers as doubles rounds any above it.

_PLAIN_LETTERS = ("q", "n", "k")  # These explain themselves.
_EMPTY_NAMES = {"data", "payload", "info", "arg", "param", "val", "var", "obj", "thing", "stuff"}
# The keys of these mappings are the caller's to choose, or are common knowledge.
_OPEN_MAPPINGS = {"header", "cookie", "env", "environment", "metadata", "tag", "label", "variable"}
_SHOWS_KEYS = re.compile(r"""[{:,'"`(]|\b(?:keys?|e\.g|such as|map(?:s|ping)?|any)\b""", re.I)
_NAMES_A_TOOL = re.compile(r"""(?i)\b(?:use|using|call) the [`'"]?(\w+)[`'"]? tool\b""")
_SHOWS_A_BASE = re.compile(
    r"(?i)\b(?:[01]|zero|one)[- ](?:based|index)|\b(?:from|at|with|is) (?:[01]|zero|one)\b"
    r"|\b[01] (?:is|for|=)|\bdefault\D{0,6}[01]\b"
)

# A sign, a word in another language or a range from 0 to 1 may stand in for a unit.
_SHOWS_A_SCALE = re.compile(
    r"[%$]|[^\x00-\x7f\u2010-\u201f]|\b0(?:\.0)?\W+(?:to\W+|and\W+)?1(?:\.0)?\b"
)

_HAS_LEADING_ZEROS = re.compile(
    r"(?:^|_)(?:(?:tele)?phone|mobile|zip|zipcode|postcode|iban|isbn|ssn|barcode|ean|upc|imei|otp"
    r"|cvv)(?:_(?:number|code|no))?$"
    r"|(?:^|_)(?:postal|sort|verification)_code$|(?:card|account|routing|tracking)_(?:number|no)$"
)
_HAS_LONG_IDS = re.compile(
    r"discord|snowflake|guild|tweet|twitter|64.bit|\b(?:1[6-9]|[2-9]\d).digit|\d{16}", re.I
)


class _Tool(NamedTuple):
    schema: Schema
    call: Call
    name: str | None  # It is None if source does not spell it out.
    description: str | None  # It is "" if there is one, but it is computed.


def _tools_of(schema: Schema) -> Iterator[_Tool]:
    """A tool comes once for each place that it is handed to."""
    for call in schema.calls:
        if call.channel != "tool" or call.nested or "structured" in call.via:
            continue
        options = dict(call.options)
        is_json = call.as_json or schema.kind == "json"
        # A class of arguments and the method of a tool class lend their tool no name or text.
        if schema.kind == "function":
            is_whole = not call.via.startswith("subclass")
        else:
            is_whole = not is_json and call.via.endswith(("tools=)", "functions=)", "(model=)"))
        name = call.name or (schema.name if is_whole and "name" not in options else None)
        given = options.get("description")
        if isinstance(given, str) and given.strip():
            description: str | None = "" if given == COMPUTED else given
        elif schema.docstring is None and " " in (call.name or ""):
            description = ""  # Some decorators take the description first.
        elif is_whole or (is_json and call.name and options.get("strict") != COMPUTED):
            description = schema.docstring
        else:
            description = ""
        yield _Tool(schema, call, name, description)


class _Toolsets:
    """Knows which tools are offered together."""

    def __init__(self, graph: Graph) -> None:
        self._members: dict[Hashable, list[_Tool]] = defaultdict(list)
        self._first: dict[Hashable, _Tool] = {}
        for place in sorted(graph.by_place):
            for tool in _tools_of(graph.by_place[place]):
                for key in _keys(tool):
                    self._members[key].append(tool)
                    self._first.setdefault((key, "name", tool.name), tool)
                    self._first.setdefault((key, "description", _wording(tool)), tool)

    def first_named(self, tool: _Tool) -> _Tool:
        """The first tool of the same name that is sure to be offered with it."""
        return self._first.get((tool.call.toolset, "name", tool.name), tool)

    def first_described(self, tool: _Tool) -> _Tool:
        """The first tool of the same description that is likely to be offered with it."""
        return self._first.get((self._likeliest(tool), "description", _wording(tool)), tool)

    def is_alone(self, tool: _Tool) -> bool:
        return self._likeliest(tool) is None

    def _likeliest(self, tool: _Tool) -> Hashable:
        def has_others(key: Hashable) -> bool:
            return any(other.name != tool.name for other in self._members[key])

        return next(filter(has_others, _keys(tool)), None)


def _keys(tool: _Tool) -> list[Hashable]:
    """The sets that a tool is in, surest first. Tools that a file defines alike are likely one."""
    if tool.call.toolset is not None:
        return [tool.call.toolset]
    if _is_inner(tool.schema) and not tool.call.via.startswith("subclass"):
        return []
    return [(tool.schema.path, tool.call.place), (tool.schema.path, tool.call.via)]


def _is_inner(schema: Schema) -> bool:
    """Code often chooses among closures or methods, or gives them their texts as it runs."""
    return schema.kind == "function" and schema.place.column > 1


def _wording(tool: _Tool) -> str:
    return " ".join(words(tool.description or ""))


_toolsets = lru_cache(maxsize=1)(_Toolsets)


def duplicate_tool_name(schema: Schema, context: Context) -> Iterator[Hit]:
    for tool in _tools_of(schema):
        first = _toolsets(context.graph).first_named(tool)
        # Two functions of one name in one file are alternatives, unless a decorator adds each.
        is_redefined = (first.schema.path, first.schema.name) == (schema.path, schema.name)
        is_redefined &= schema.kind == "function" and not tool.call.via.startswith("@")
        if tool.name and first.schema.place != schema.place and not is_redefined:
            yield Hit(
                f"another tool of the same set is called `{tool.name}`, "
                "so the set is refused or one of them can never be called",
                "Give each tool its own name",
                place=tool.call.name_place,
                call=tool.call,
            )


def same_tool_description(schema: Schema, context: Context) -> Iterator[Hit]:
    for tool in _tools_of(schema):
        first = _toolsets(context.graph).first_described(tool)
        names = {re.sub(r"^a(?:sync_)?|_?a?sync$", "", each.name or "") for each in (first, tool)}
        if _wording(tool) and len(names) > 1 and all(names):  # A blocking twin is no rival.
            yield Hit(
                f"`{tool.name}` has the same description as `{first.name}`",
                "Say what each one does, and when to choose it over the other",
                call=tool.call,
            )


def undescribed_tool(schema: Schema, context: Context) -> Iterator[Hit]:
    tools = list(_tools_of(schema))
    remedy = "Add one that tells the model when to use the tool"
    cause = ""
    if schema.false_docstring:
        cause = ": an f-string or any other computed text is no docstring"
        remedy = "Pass the text as the tool's description, or write it as a plain string"
    if refusals := list(providers.refused_by("undescribed-tool")(schema, context)):
        yield from (Hit(hit.message + cause, remedy, call=hit.call) for hit in refusals)
    elif tools and all(tool.description is None for tool in tools):
        if schema.kind == "function":
            is_sure = schema.false_docstring or not _is_inner(schema)
            among = (t for t in tools if is_sure or (t.call.library and "@" in t.call.via))
        else:  # A schema that goes alone as a tool is mostly a way to get a structured reply.
            among = (tool for tool in tools if not _toolsets(context.graph).is_alone(tool))
        if tool := next(among, None):
            message = f"the tool `{tool.name or schema.name}` has no description{cause}"
            is_a_demo = schema.path.suffix.lower() == ".ipynb" and not cause
            yield Hit(message, remedy, call=tool.call, severity="warning", opt_in=is_a_demo)


def tool_not_offered(schema: Schema, context: Context) -> Iterator[Hit]:
    """Only a fixed list of JSON tools is known in full. Its first tool gets the finding."""
    for call in (tool.call for tool in _tools_of(schema) if tool.call.toolset == tool.call.place):
        together = context.graph.sent_at(call.place)
        if together[0].place != schema.place or any(each.kind != "json" for each in together):
            continue
        offered = {tool.name for each in together for tool in _tools_of(each)}
        lists = (set(each.items) for each in prose.listings(call.prompt))
        named = set().union(*(each for each in lists if 2 * len(each & offered) > len(each)))
        named.update(_NAMES_A_TOOL.findall(call.prompt))
        named -= offered | {field.name for each in together for field in each.fields}
        lacking = [f"`{name}`" for name in sorted(named) if re.fullmatch(r"[a-z]+_\w+", name)]
        if lacking and None not in offered:
            yield Hit(
                f"the prompt names {', '.join(lacking)} as a tool, and the call has no such tool",
                "Add the tool, or take it out of the prompt",
                call=call,
            )


def stale_parameter(schema: Schema, context: Context) -> Iterator[Hit]:
    for name in schema.stale_parameters:
        yield Hit(
            f"the docstring of `{schema.name}` describes `{name}`, which is none of its parameters",
            "Remove the entry, or give it the parameter's name",
        )


def reserved_parameter(schema: Schema, context: Context) -> Iterator[Hit]:
    for call, route in context.routes:
        for pattern, effect in () if call.nested else route.reserved.items():
            for field in schema.fields:
                # With a default, a private parameter that is left out is meant to be.
                is_hidden = effect == "leaves it out" and not field.required
                if fnmatchcase(field.name, pattern) and not is_hidden:
                    message = f"{route.name} reserves the name `{field.name}`, and {effect}"
                    yield Hit(message, "Rename the parameter", field, call=call)


def vague_parameter(schema: Schema, context: Context) -> Iterator[Hit]:
    tools = list(_tools_of(schema))
    if not tools or schema.custom_json_schema or any(tool.description == "" for tool in tools):
        return
    told = _description_around(schema)
    for field in schema.fields:
        name = re.escape(field.wire_name)
        if field.description == "" or re.search(rf"\b{name}(?:[`'\"]|\s*[:(=])", told):
            continue
        if _is_free_form(field) and _hides_keys(field) and "{" not in told:
            yield Hit(
                f"`{field.wire_name}` takes any keys, and nothing tells the model which to write",
                "Give it a type with named fields, or list the keys in its description",
                field,
            )
        elif field.description is None and _has_untyped_items(field):
            yield Hit(
                f"`{field.wire_name}` is a list, and nothing tells the model what its items are",
                "Give the items a type",
                field,
            )
        elif field.description is None and _is_unexplained(field, schema, told):
            yield Hit(
                f"`{field.wire_name}` does not tell the model what to pass",
                "Name it for what it holds, or describe it",
                field,
            )


def _has_untyped_items(field: Field) -> bool:
    return roles.is_list(field) and all(item.kind == "any" for item in field.type.core.args)


def _has_an_empty_name(field: Field) -> bool:
    parts = stems(field.wire_name)
    return len(parts) == 1 and parts[0] in _EMPTY_NAMES


def _hides_keys(field: Field) -> bool:
    if field.description is None:
        return head(field.wire_name) not in _OPEN_MAPPINGS
    return _has_an_empty_name(field) and not _SHOWS_KEYS.search(field.description)


def _is_unexplained(field: Field, schema: Schema, told: str) -> bool:
    name = field.wire_name.lower()
    is_mentioned = name != "a" and set(stems(name)) <= set(stems(told))
    if is_mentioned or roles.item_type(field).kind not in ("str", "int", "float", "any", "unknown"):
        return False
    if len(name) > 1 or not name.isascii():
        return _has_an_empty_name(field) and roles.item_type(field).kind != "unknown"
    # Several letters mostly go together, as `x` and `y` do.
    is_alone = sum(len(other.wire_name) == 1 for other in schema.fields) == 1
    return is_alone and name not in _PLAIN_LETTERS


def _is_free_form(field: Field) -> bool:
    core = field.type.core
    item = core.args[0].core if core.kind == "list" and core.args else core
    return item.kind == "dict" and all(value.kind == "any" for value in item.args)


def unstated_unit(schema: Schema, context: Context) -> Iterator[Hit]:
    yield from _unstated_base(schema, context)
    has_unit_field = any(head(f.wire_name) in ("unit", "currency") for f in schema.fields)
    if has_unit_field or schema.custom_json_schema:
        return
    is_nested = all(call.nested for call in schema.calls)
    for field in filter(_is_a_number, schema.fields):
        name = field.wire_name
        noun = "duration" if re.match(r"how long\b", field.description or "", re.I) else head(name)
        quantity = _quantities().get(noun)
        if quantity is None or field.description == "":
            continue
        passages = (passage.text for passage in context.passages(field))
        told = " ".join((name, *passages, _description_around(schema)))
        said = words(re.sub(r"['\u2019]s\b|\(s\)", "", told))
        if _SHOWS_A_SCALE.search(told) or any(re.fullmatch(quantity["units"], w) for w in said):
            continue
        yield Hit(
            f"`{name}` has no unit, so it may come as {quantity['readings']}",
            f"Put the unit in its description, or in its name, as in `{name}_{quantity['suffix']}`",
            field,
            opt_in=noun in quantity.get("vague", ()) or (is_nested and not field.required),
        )


def _unstated_base(schema: Schema, context: Context) -> Iterator[Hit]:
    """An index mostly repeats a number of the input, so only a tool's lines count by default."""
    names = {f: "_".join(stems(f.wire_name)) for f in filter(_is_a_number, schema.fields)}
    lines = [f for f in names if re.fullmatch(r"(?:start|from|insert)_line|line_start", names[f])]
    indices = [f for f in names if head(names[f]) in ("index", "idx", "indice")]
    for field in (*lines, *indices)[:1]:
        texts = (f.description for f in schema.fields)
        told = " ".join(filter(None, (*texts, _description_around(schema), *context.prompts)))
        has_base = field.constraints or (field.default and field.default.value in (0, 1))
        if not (has_base or field.description == "" or _SHOWS_A_BASE.search(told)):
            yield Hit(
                f"nothing says whether `{field.wire_name}` counts from 0 or from 1",
                "Say where counting starts, and whether a range includes its end",
                field,
                opt_in=not (lines and context.is_action),
            )


@cache
def _quantities() -> dict[str, dict[str, Any]]:
    tables = rulebook("units")["quantity"]
    return {name: t for t in tables for name in (*t.get("names", ()), *t.get("vague", ()))}


def _is_a_number(field: Field) -> bool:
    kinds = {option.kind for option in roles.item_type(field).options} - {"none"}
    return bool(kinds) and kinds <= {"int", "float"}


def _description_around(schema: Schema) -> str:
    texts = (schema.docstring, *(tool.description for tool in _tools_of(schema)))
    return " ".join(dict.fromkeys(filter(None, texts)))


def identifier_as_number(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in filter(_is_a_number, schema.fields):
        name = field.wire_name
        if _HAS_LEADING_ZEROS.search("_".join(words(name))):
            harm = "which has no room for a leading zero or plus sign"
        elif head(name) == "id" and _is_long(field, schema):
            harm = "which many JSON parsers round past 15 digits"
        else:
            continue
        yield Hit(f"`{name}` is an identifier sent as a number, {harm}", "Make it a string", field)


def _is_long(field: Field, schema: Schema) -> bool:
    given = (*field.constraints.values(), field.default and field.default.value)
    if any(isinstance(value, int) and value > LARGEST_EXACT_NUMBER for value in given):
        return True
    told = (field.wire_name, field.description or "", schema.name, _description_around(schema))
    return bool(_HAS_LONG_IDS.search(" ".join(told)))
