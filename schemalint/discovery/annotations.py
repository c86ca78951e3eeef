"""Read an annotation as a type tree."""

import ast
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from schemalint.discovery.module import Site
from schemalint.discovery.names import External, Variable
from schemalint.discovery.syntax import last_name, source_of
from schemalint.discovery.values import (
    Values,
    assigned_value,
    is_enum,
    kind_of,
    latest_first,
    type_arguments,
    unquoted,
)
from schemalint.schema.model import DYNAMIC, Label, Type, TypeKind

MAX_TYPE_DEPTH = 12
MAX_TYPE_NODES = 2000
UNKNOWN = Type("unknown")
CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")
_OLD_NAMES = {"min_items": "min_length", "max_items": "max_length", "regex": "pattern"}
_MARKERS = {"Gt": "gt", "Ge": "ge", "Lt": "lt", "Le": "le", "MultipleOf": "multiple_of"}
_MARKERS |= {"MinLen": "min_length", "MaxLen": "max_length", "Discriminator": "discriminator"}
_TRANSPARENT = ("Required", "NotRequired", "ReadOnly", "Final", "SerializeAsAny", "SkipValidation")

_KINDS: dict[TypeKind, str] = {
    "str": "str StrictStr constr LiteralString",
    "int": "int StrictInt conint",
    "float": "float StrictFloat FiniteFloat confloat",
    "bool": "bool StrictBool",
    "none": "NoneType",
    "any": "Any object JsonValue",
    "list": "list List Sequence MutableSequence Iterable deque Deque conlist",
    "set": "set Set frozenset FrozenSet AbstractSet conset confrozenset",
    "tuple": "tuple Tuple",
    "dict": "dict Dict Mapping MutableMapping OrderedDict defaultdict DefaultDict Counter",
}
_FORMATS = {
    "date-time": "datetime AwareDatetime NaiveDatetime PastDatetime FutureDatetime",
    "date": "date PastDate FutureDate",
    "time": "time",
    "duration": "timedelta",
    "email": "EmailStr",
    "name-email": "NameEmail",
    "uri": "AnyUrl AnyHttpUrl HttpUrl FileUrl",
    "uuid": "UUID",
    "uuid4": "UUID4",
    "ipv4": "IPv4Address",
    "ipv6": "IPv6Address",
    "ipvanyaddress": "IPvAnyAddress",
    "path": "Path",
    "file-path": "FilePath",
    "binary": "bytes",
    "password": "SecretStr",
}
_SIGNS = {"Positive": "gt", "Negative": "lt", "NonNegative": "ge", "NonPositive": "le"}
_NAMED = {name: Type(kind) for kind, names in _KINDS.items() for name in names.split()}
_NAMED |= {
    name: Type("str", name=name, format=form)
    for form, names in _FORMATS.items()
    for name in names.split()
}
_NAMED |= dict.fromkeys(("Decimal", "condecimal"), Type("float", name="Decimal"))
_NAMED |= {
    sign + number: replace(_NAMED[number.lower()], constraints={bound: 0})
    for sign, bound in _SIGNS.items()
    for number in ("Int", "Float")
}


def union_of(options: list[Type]) -> Type:
    flat = [inner for option in options for inner in _spread(option)]
    return flat[0] if len(flat) == 1 else Type("union", tuple(flat))


def constraints_in(keywords: Mapping[str, Any]) -> dict[str, Any]:
    renamed = {_OLD_NAMES.get(key, key): value for key, value in keywords.items()}
    return {key: v for key, v in renamed.items() if key in CONSTRAINTS and v is not None}


def refined(base: Type, keywords: Mapping[str, Any]) -> Type:
    """Return the type with the constraints and the discriminator among `keywords`."""
    tag = keywords.get("discriminator")
    if tag is not None:
        base = replace(base, discriminator=tag if isinstance(tag, str) else "")
    return replace(base, constraints={**base.constraints, **constraints_in(keywords)})


def keywords_of(values: Values, call: Site) -> dict[str, Any]:
    found = {
        keyword.arg: values.constant(call.child(keyword).child(keyword.value))
        for keyword in call.node.keywords
        if keyword.arg
    }
    if (marker := _MARKERS.get(last_name(call.node))) and call.node.args:
        found[marker] = values.constant(call.child(call.node.args[0]))
    return found


def string_in(statement: ast.stmt | None) -> str | None:
    match statement:
        case ast.Expr(ast.Constant(str() as text)):
            return inspect.cleandoc(text)
    return None


def comment_after(statement: Site) -> str | None:
    node = statement.node
    rest = statement.module.line(node.end_lineno)[node.end_col_offset :].lstrip(b", \t")
    return rest[1:].decode(errors="replace").strip() if rest.startswith(b"#") else None


class TypeReader:
    """Reads one annotation. `link` is told of each class that it names."""

    def __init__(self, values: Values, link: Callable[[Site], None]) -> None:
        self._values = values
        self._link = link
        self._nodes_left = MAX_TYPE_NODES
        self._aliases: list[Site] = []
        self.metadata: list[Site] = []  # the calls in the outermost `Annotated`

    def read(self, annotation: Site, depth: int = 0) -> Type:
        self._nodes_left -= 1
        if depth > MAX_TYPE_DEPTH or self._nodes_left < 0:
            return UNKNOWN
        site = unquoted(annotation)
        match site.node:
            case ast.Constant(None):
                return Type("none")
            case ast.BinOp(op=ast.BitOr()):
                return self._union(_alternatives(site), depth)
            case ast.Subscript():
                return self._generic(site, depth)
            case ast.Call(_, arguments) if last_name(site.node).startswith("con"):
                base = _NAMED.get(last_name(site.node), UNKNOWN)
                items = tuple(self.read(site.child(node), depth + 1) for node in arguments[:1])
                return refined(replace(base, args=items), keywords_of(self._values, site))
            case ast.Name() | ast.Attribute():
                return self._named(site, depth)
        return UNKNOWN

    def _union(self, options: list[Site], depth: int) -> Type:
        shown = [option for option in options if last_name(option.node) != "SkipJsonSchema"]
        return union_of([self.read(option, depth + 1) for option in shown or options])

    def _named(self, site: Site, depth: int) -> Type:
        names = self._values.names
        for referent in names.referents(site):
            if isinstance(referent, External):
                name = referent.dotted.rpartition(".")[2]
                return _NAMED.get(name) or Type("unknown", name=name)
            bindings = names.bindings(referent) if isinstance(referent, Variable) else []
            for binding in latest_first(bindings, site):
                if binding.is_class:
                    return self._class(binding)
                if value := assigned_value(binding):
                    return self._alias(value, last_name(site.node), depth)
        inner = self._values.literal(site)  # as in `Outer.Inner`
        return self._class(inner) if inner.is_class else Type("unknown", name=source_of(site.node))

    def _alias(self, value: Site, name: str, depth: int) -> Type:
        if isinstance(value.node, ast.Call):
            maker, arguments = last_name(value.node), value.node.args
            if maker in ("create_model", "TypedDict"):
                self._link(value)
                return Type("schema", name=name, schema=value.place)
            if maker.endswith("Enum"):
                return Type("enum", name=name)
            if maker in ("NewType", "TypeAliasType") and len(arguments) > 1:
                value = value.child(arguments[1])
        if value in self._aliases or len(self._aliases) > MAX_TYPE_DEPTH:
            return Type("unknown", name=name)
        self._aliases.append(value)
        found = self.read(value, depth)
        self._aliases.pop()
        return replace(found, name=name) if found == UNKNOWN else found

    def _class(self, owner: Site) -> Type:
        name = owner.node.name
        if is_enum(self._values, owner):
            return self._enum(owner)
        if kind_of(self._values, owner) is None:
            return Type("unknown", name=name)
        self._link(owner)
        return Type("schema", name=name, schema=owner.place)

    def _enum(self, enum: Site) -> Type:
        pairs = zip(enum.body, [*enum.body[1:], None], strict=True)
        members = [(site, after) for site, after in pairs if isinstance(site.node, ast.Assign)]
        docstrings = (string_in(after.node if after else None) for _, after in members)
        return Type(
            "enum",
            labels=self._members(enum),
            name=enum.node.name,
            docstring=ast.get_docstring(enum.node),
            member_docstrings=tuple(filter(None, docstrings)),
            member_comments=tuple(filter(None, (comment_after(site) for site, _ in members))),
        )

    def _members(self, enum: Site) -> tuple[Label, ...]:
        labels: list[Any] = []
        is_text = "StrEnum" in map(last_name, enum.node.bases)
        for node in (statement.node for statement in enum.body):
            if isinstance(node, ast.Assign) and not last_name(node.targets[0]).startswith("_"):
                if last_name(node.value) == "auto":
                    labels.append(
                        last_name(node.targets[0]).lower() if is_text else len(labels) + 1
                    )
                elif isinstance(node.value, ast.Constant | ast.UnaryOp | ast.Name):
                    labels.append(self._values.constant(enum.child(node).child(node.value)))
                else:
                    return ()
        return _labels(labels)

    def _generic(self, site: Site, depth: int) -> Type:
        base = self._named(site.child(site.node.value), depth + 1)
        name, arguments = base.name, type_arguments(site)
        if not arguments:
            return base
        if name == "Literal":
            return Type("literal", labels=_labels(self._literals(arguments)))
        if name in ("Union", "Optional"):
            options = self._union(arguments, depth)
            return union_of([options, Type("none")]) if name == "Optional" else options
        if name == "Annotated":
            return self._annotated(arguments, depth)
        if name in _TRANSPARENT:
            return self.read(arguments[0], depth)
        if base.kind == "tuple" and getattr(arguments[-1].node, "value", None) is Ellipsis:
            base, arguments = Type("list"), arguments[:1]
        if base.kind not in ("list", "set", "tuple", "dict", "schema"):
            return base
        arguments = arguments[-1:] if base.kind == "dict" else arguments
        return replace(base, args=tuple(self.read(each, depth + 1) for each in arguments))

    def _literals(self, arguments: list[Site]) -> list[Any]:
        found: list[Any] = []
        for site in arguments:
            if isinstance(site.node, ast.Starred):
                site = site.child(site.node.value)
            value = self._values.constant(site)
            found += value if isinstance(value, list) else [value]
        return found

    def _annotated(self, arguments: list[Site], depth: int) -> Type:
        found = self.read(arguments[0], depth if len(self.metadata) < MAX_TYPE_DEPTH else depth + 1)
        for site in map(self._values.literal, arguments[1:]):
            if depth == 0:
                self.metadata.append(site)
            if isinstance(site.node, ast.Call):
                if last_name(site.node) == "WithJsonSchema":
                    return UNKNOWN
                found = refined(found, keywords_of(self._values, site))
        return found


def _spread(option: Type) -> tuple[Type, ...]:
    is_plain_union = option.discriminator is None and not option.constraints
    return option.options if is_plain_union else (option,)


def _alternatives(union: Site) -> list[Site]:
    found = []
    while isinstance(union.node, ast.BinOp) and isinstance(union.node.op, ast.BitOr):
        found.append(union.child(union.node.right))
        union = union.child(union.node.left)
    return [union, *reversed(found)]


def _labels(values: list[Any]) -> tuple[Label, ...]:
    plain = all(v is not DYNAMIC and isinstance(v, str | int | float | None) for v in values)
    return tuple(values) if plain else ()
