"""What discovery knows about a schema, read from source without running it.

Paths are absolute. Lines and columns start at 1. Whatever source does not spell out is None,
or `DYNAMIC` where None is a value of its own.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, Literal

Label = str | int | float | bool | None
SchemaKind = Literal[
    "pydantic",
    "dataclass",
    "typeddict",
    "create_model",
    "json",
    "function",  # a tool function: its parameters are the fields
    "signature",  # a DSPy signature: its outputs are the fields
    "prompt",  # a JSON shape that a prompt spells out
]
TypeKind = Literal[
    "str",
    "int",
    "float",
    "bool",
    "none",
    "any",  # Any, object, or a JSON Schema without a type
    "list",  # args: the item type; none for a bare `list`
    "set",  # args: the item type
    "tuple",  # args: one type a position; `tuple[X, ...]` is a list
    "dict",  # args: the value type; none for a bare `dict`
    "literal",  # labels
    "enum",  # labels, name
    "schema",  # schema, name; args are the type arguments of a generic
    "union",  # args, flattened; `Optional[X]` is a union with "none"
    "unknown",  # a name that source does not explain
]


class _Dynamic(Enum):
    DYNAMIC = "dynamic"


DYNAMIC = _Dynamic.DYNAMIC
"""Stands for a value that is computed at run time."""


@dataclass(frozen=True, order=True)
class Place:
    path: Path
    line: int
    column: int = 1


@dataclass(frozen=True)
class Type:
    """One node of a field's type.

    `constraints` has Pydantic 2's names, whatever the source used: gt, ge, lt, le,
    multiple_of, min_length, max_length (of text and of lists) and pattern.
    """

    kind: TypeKind
    args: tuple["Type", ...] = ()
    labels: tuple[Label, ...] = ()  # empty when they are computed
    name: str | None = None  # as written, such as "HttpUrl" or "Verdict"
    format: str | None = None  # JSON Schema's format, such as "uri" or "date-time"
    schema: Place | None = None  # a key of `Discovery.by_place`
    constraints: Mapping[str, Any] = field(default_factory=dict, hash=False)
    discriminator: str | None = None  # on a union that is sent as `oneOf`
    docstring: str | None = None  # of an enum
    member_docstrings: tuple[str, ...] = ()  # the string literals under an enum's members
    member_comments: tuple[str, ...] = ()  # the comments that end their lines

    @property
    def nullable(self) -> bool:
        return any(option.kind == "none" or None in option.labels for option in self.options)

    @property
    def options(self) -> tuple["Type", ...]:
        """The members of a union, or the type itself."""
        return self.args if self.kind == "union" else (self,)

    @property
    def core(self) -> "Type":
        """`X` for `X | None`, and otherwise the type itself."""
        others = [option for option in self.options if option.kind != "none"]
        return others[0] if len(others) == 1 else self

    def walk(self) -> Iterator["Type"]:
        """This node and all below it. Nested schemas are not entered."""
        yield self
        for arg in self.args:
            yield from arg.walk()


@dataclass(frozen=True)
class Default:
    source: str  # the expression, or the factory, as written
    value: Any = field(default=DYNAMIC, hash=False)
    factory: bool = False
    positional: bool = False  # given as `Field("...")`


@dataclass(frozen=True)
class Field:
    name: str  # the attribute
    wire_name: str  # what the LLM sees, after aliases and alias generators
    type: Type
    place: Place  # in the class that last declares it
    end_line: int
    owner: str  # the name of that class
    inherited: bool = False  # a base class decides its position
    annotation: str = ""  # as written
    required: bool = True  # as declared, before any SDK repair
    default: Default | None = None
    description: str | None = None  # "" when there is one, but it is computed
    description_source: str = ""  # the expression of a computed description
    docstring: str | None = None  # the string literal under the attribute
    comment: str | None = None  # the comment that ends its line
    constraints: Mapping[str, Any] = field(default_factory=dict, hash=False)  # as on `Type`
    keywords: Mapping[str, Any] = field(default_factory=dict, hash=False)  # all of `Field(...)`
    tested: tuple[str, ...] = ()  # the strings that the program compares a free string with
    is_unread: bool = False  # it is a parameter that the tool's body never reads
    is_needed: bool = False  # it is optional, and the tool's handler fails without it
    is_overwritten: bool = False  # the program always replaces what the model wrote


@dataclass(frozen=True)
class Attribute:
    """A public class attribute with no annotation, which is therefore no field."""

    name: str
    place: Place
    is_field_call: bool  # its value is `Field(...)`


@dataclass(frozen=True)
class Validator:
    name: str
    place: Place
    fields: tuple[str, ...]  # the fields it checks; empty for one on the whole model
    mode: str  # "before", "after", "wrap" or "plain"
    reads: tuple[str, ...] = ()  # fields read from `info.data` or `values`; "*" if unclear
    raises: bool = False  # it has a `raise` or an `assert`
    allowed: tuple[Label, ...] = ()  # the literal collection that it tests membership of
    bounds: tuple[int | float, ...] = ()  # the numbers that it compares with


@dataclass(frozen=True)
class JsonNode:
    """A literal JSON value with its place: that of its key, if it has one."""

    place: Place
    value: Any = field(default=DYNAMIC, hash=False)  # plain data, which may hold DYNAMIC
    members: Mapping[str, "JsonNode"] = field(default_factory=dict, hash=False)  # of an object
    items: tuple["JsonNode", ...] = ()  # of an array
    partial: bool = False  # it has `**more` or `*more` that source does not explain
    source: str = ""  # the expression of a computed value


# Who changes a schema on its way: a key of `[repair]` in rules/providers.toml, "framework" (in a
# way that is not known) or "none".
Repair = str


@dataclass(frozen=True)
class Call:
    """A place where a schema is handed to an LLM library, or is declared to be."""

    place: Place
    via: str  # such as "parse(response_format=)", "prompt", "comment" or "config"
    library: str | None = None  # such as "openai", "instructor" or "langchain"
    provider: str | None = None
    model: str | None = None  # the model's name, when it is a literal
    repair: Repair = "framework"
    strict: bool | None = None  # whether decoding is constrained to the schema
    channel: Literal["response", "tool", "prompt"] = "response"
    in_prompt: bool = False  # the JSON Schema is also put into a prompt
    name: str | None = None  # the name given in a tool or response format dict
    name_place: Place | None = None
    misplaced_strict: Place | None = None  # a `strict` key where the API does not read it
    list_root: bool = False  # sent as `list[Schema]`
    union_root: bool = False  # sent as `Schema | Other`
    generic_root: bool = False  # sent as `Schema[Argument]`
    nested: bool = False  # it is a field type of the schema that was sent
    as_json: bool = False  # it goes as JSON Schema, and not as a class or a function
    client: str = ""  # the dotted names of the callee and of the objects in its settings
    options: tuple[tuple[str, Label], ...] = ()  # settings that are given; "?" if computed
    prompt: str = ""  # the words sent with the schema, where `{name}` is computed
    toolset: Place | None = None  # the server, agent or list whose tools are sure to go together
    function: str | None = None  # the plain top-level function that makes it and returns a value


@dataclass(frozen=True)
class Schema:
    """What an LLM fills in. An object inside a JSON Schema or a shape is a nested schema."""

    name: str
    kind: SchemaKind
    place: Place  # of `class` or `def`, the `create_model` call or the opening brace
    end_line: int
    fields: tuple[Field, ...]  # in the order sent; those hidden from the LLM are left out
    calls: tuple[Call, ...] = ()  # empty when it is presumed; a nested one has its parent's
    docstring: str | None = None  # of a JSON Schema, its description
    config: Mapping[str, Any] = field(default_factory=dict, hash=False)  # inherited keys too
    bases: tuple[str, ...] = ()  # as written
    complete: bool = True  # False if a base or `**fields` may add fields that are not listed
    root: Type | None = None  # of a RootModel, or a JSON Schema that is no object
    type_parameters: tuple[str, ...] = ()
    unannotated: tuple[Attribute, ...] = ()
    stale_parameters: tuple[str, ...] = ()  # a function's docstring has them, and it does not
    undeclared: tuple[str, ...] = ()  # a tool's handler reads them, and it does not offer them
    false_docstring: bool = False  # an expression such as an f-string stands in its place
    validators: tuple[Validator, ...] = ()  # inherited ones too
    custom_json_schema: bool = False  # it overrides how its JSON Schema is made
    pydantic_v1: bool = False
    json: JsonNode | None = None  # the literal, for kind "json"
    parents: tuple[Place, ...] = ()  # the schemas found that have it as a field type
    unused: bool = False  # it is presumed, nothing uses it, and the project has LLM calls

    @property
    def path(self) -> Path:
        return self.place.path

    @property
    def line(self) -> int:
        return self.place.line

    @property
    def sent(self) -> bool:
        return bool(self.calls)


@dataclass(frozen=True)
class Problem:
    """A file that may hold or send a schema, but can't be read."""

    place: Place
    message: str


@dataclass(frozen=True)
class Unresolved:
    """A response format or a tool whose schema can't be found in source."""

    source: str  # the argument, as written
    place: Place
    call: Call


@dataclass(frozen=True)
class Discovery:
    schemas: tuple[Schema, ...]  # those defined in the paths asked for, by place
    problems: tuple[Problem, ...] = ()
    by_place: Mapping[Place, Schema] = field(default_factory=dict, hash=False)  # nested ones too
    files: tuple[Path, ...] = ()  # the files that were checked
    unresolved: tuple[Unresolved, ...] = ()
