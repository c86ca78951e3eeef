"""Read a class, or a call that makes one, as a schema: its fields, settings and validators."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from schemalint.discovery.annotations import (
    TypeReader,
    comment_after,
    constraints_in,
    keywords_of,
    refined,
    string_in,
)
from schemalint.discovery.json_schemas import entries
from schemalint.discovery.module import Module, Site, followed_by, is_dotted
from schemalint.discovery.names import parameters
from schemalint.discovery.syntax import last_name, source_of
from schemalint.discovery.values import Values, has_unknown_base, kind_of, type_arguments, unquoted
from schemalint.schema.model import (
    DYNAMIC,
    Attribute,
    Default,
    Field,
    Schema,
    SchemaKind,
    Type,
    Validator,
)
from schemalint.schema.vocabulary import ends_in

_SCHEMA_HOOKS = ("model_json_schema", "__get_pydantic_json_schema__", "schema", "__modify_schema__")

_FIELD_CALLS = ("Field", "field")
_NOT_SHOWN = ("ClassVar", "SkipJsonSchema", "KW_ONLY")

_DECORATORS = ("field_validator", "validator", "model_validator", "root_validator")

_MAX_READERS = 12  # A class that more files name is only sought in its own.
LONGEST_STUB = 2  # statements, with the docstring
_GIVES_A_REPLY = re.compile(r"(?:final_)?output|(?:output_)?parsed|a?invoke|a?parse|create")
_IS_TESTED = followed_by(r"""["']?[\])]?(?:\.\w+\(\))*\s*(?:[=!]=|in\b|not in\b|:\s*case\b)""")


class Declaration(NamedTuple):
    name: str
    statement: Site  # gives the field its place
    annotation: Site | None
    value: Site | None
    docstring: str | None = None


class ClassReader:
    def __init__(self, values: Values, link: Callable[[Site], None]) -> None:
        self._values = values
        self._link = link

    def read(self, site: Site) -> Schema | None:
        schema = self._class(site) if site.is_class else self._made(site)
        return schema and with_tests(self._values, schema, site)

    def _class(self, owner: Site) -> Schema | None:
        kind = kind_of(self._values, owner)
        if kind is None:
            return None
        lineage = self._lineage(owner, kind)
        config = {k: v for each in lineage for k, v in self._config(each).items()}
        is_v1 = any("v1." in base for base in self._values.outside_bases(owner))
        fields = self._fields(lineage, kind, config, is_v1)
        root = self._root(lineage, fields)
        methods = {site.node.name for each in lineage for site in each.body if site.is_function}
        return Schema(
            name=owner.node.name,
            kind=kind,
            place=owner.place,
            end_line=owner.body[-1].node.end_lineno,
            fields=() if root else tuple(fields.values()),
            docstring=ast.get_docstring(owner.node),
            config=config,
            bases=tuple(map(source_of, owner.node.bases)),
            complete=not has_unknown_base(self._values, owner),
            root=root,
            type_parameters=_type_parameters(owner),
            unannotated=tuple(_unannotated(owner, fields)),
            validators=tuple(v for each in lineage for v in validators_of(self._values, each)),
            custom_json_schema=not methods.isdisjoint(_SCHEMA_HOOKS) or _edits_schema(config),
            pydantic_v1=is_v1,
        )

    def _lineage(self, owner: Site, kind: SchemaKind) -> list[Site]:
        """Return the class and its ancestors, in the order in which they contribute fields."""
        order: dict[Site, None] = {}
        entered: set[Site] = set()

        def visit(each: Site) -> None:
            entered.add(each)
            bases = self._values.bases(each)
            for base in bases if kind == "typeddict" else reversed(bases):
                if base in known and base not in entered and isinstance(base, Site):
                    visit(base)
            order[each] = None

        known = self._values.classes(owner)
        visit(owner)
        return list(order)

    def _fields(
        self, lineage: list[Site], kind: SchemaKind, config: dict[str, Any], is_v1: bool
    ) -> dict[str, Field]:
        fields: dict[str, Field] = {}
        for each in lineage:
            for declared in declarations(each):
                name = declared.name
                is_private = name.startswith("_") and name != "__root__" and kind == "pydantic"
                if is_private or name == "model_config" or not (declared.annotation or is_v1):
                    continue
                field = read_field(self._values, self._link, declared, each.node.name)
                if field is None:
                    fields.pop(name, None)
                    continue
                is_inherited = each != lineage[-1] or name in fields
                field = _with_presence(field, kind, each, is_v1)
                fields[name] = _configured(replace(field, inherited=is_inherited), config)
        return fields

    def _config(self, owner: Site) -> dict[str, Any]:
        found = {k: v for k, v in keywords_of(self._values, owner).items() if k != "total"}
        settings = [(k.arg, owner.child(k).child(k.value)) for k in owner.node.keywords]
        for inner in owner.body:
            if inner.is_class and inner.node.name == "Config":
                settings += [(d.name, d.value) for d in declarations(inner) if d.value]
        for declared in declarations(owner):
            if declared.name in ("model_config", "__pydantic_config__") and declared.value:
                settings += entries(self._values.literal(declared.value))
        return found | self._settings(settings)

    def _settings(self, settings: list[tuple[Any, Site]]) -> dict[str, Any]:
        found = {}
        for key, site in settings:
            if key == "alias_generator":
                found[key] = source_of(site.node)
            elif key == "extra" and isinstance(site.node, ast.Attribute):  # `Extra.forbid`
                found[key] = site.node.attr
            elif key not in (None, "total"):
                found[key] = self._values.constant(site)
        return found

    def _root(self, lineage: list[Site], fields: dict[str, Field]) -> Type | None:
        if "__root__" in fields:
            return fields["__root__"].type
        for each in lineage:
            for base in each.node.bases:
                if last_name(base) == "RootModel" and "root" in fields:
                    return fields["root"].type
                if last_name(base) == "RootModel" and isinstance(base, ast.Subscript):
                    reader = TypeReader(self._values, self._link)
                    return reader.read(each.child(base).child(base.slice))
        return None

    def _made(self, call: Site) -> Schema | None:
        """`create_model("Name", field=(type, default))` or `TypedDict("Name", {...})`."""
        arguments = [call.child(node) for node in call.node.args]
        given = self._values.constant(arguments[0]) if arguments else None
        name = given if isinstance(given, str) else last_name(call.node)
        is_dict = last_name(call.node) == "TypedDict"
        given_fields = list(entries(arguments[1] if is_dict and len(arguments) > 1 else call))
        base_site = call.keyword("__base__")
        base_class = base_site and self._values.literal(base_site)
        base = self._class(base_class) if base_class and base_class.is_class else None
        fields = {f.name: replace(f, inherited=True) for f in (base.fields if base else ())}
        for key, value in given_fields:
            if key and not key.startswith("__"):
                field = read_field(self._values, self._link, _declared(key, value), name)
                fields |= {key: field} if field else {}
        options = keywords_of(self._values, call)
        config_site = call.keyword("__config__")
        config = self._settings(list(entries(self._values.literal(config_site or call))))
        if not fields:
            return None
        return Schema(
            name=name,
            kind="create_model",
            place=call.place,
            end_line=call.node.end_lineno,
            fields=tuple(fields.values()),
            docstring=doc if isinstance(doc := options.get("__doc__"), str) else None,
            config={**(base.config if base else {}), **(config if config_site else {})},
            complete=all(key for key, _ in given_fields)
            and (base.complete if base else not base_site),
            validators=base.validators if base else (),
        )


def _declared(name: str, value: Site) -> Declaration:
    statement = value.parent if isinstance(value.parent.node, ast.keyword) else value
    if isinstance(value.node, ast.Tuple) and len(value.node.elts) == 2:
        annotation, default = map(value.child, value.node.elts)
        return Declaration(name, statement, annotation, default)
    return Declaration(name, statement, value, None)


def _with_presence(field: Field, kind: SchemaKind, owner: Site, is_v1: bool) -> Field:
    if kind == "typeddict":
        total = owner.keyword("total")
        is_total = not total or getattr(total.node, "value", True)
        stated = "Required[" in field.annotation
        return replace(
            field, required="NotRequired[" not in field.annotation and (is_total or stated)
        )
    return replace(field, required=False) if is_v1 and field.type.nullable else field


def _configured(field: Field, config: dict[str, Any]) -> Field:
    has_alias = "alias" in field.keywords or "validation_alias" in field.keywords
    if "alias_generator" in config and not has_alias:
        field = replace(field, wire_name=generated_alias(config["alias_generator"], field.name))
    if config.get("use_attribute_docstrings") is True and field.description is None:
        field = replace(field, description=field.docstring)
    return field


def _edits_schema(config: dict[str, Any]) -> bool:
    extra = config.get("json_schema_extra", config.get("schema_extra", {}))
    return not isinstance(extra, dict) or not extra.keys().isdisjoint(("properties", "required"))


def _unannotated(owner: Site, fields: dict[str, Field]) -> Iterator[Attribute]:
    for name, statement, annotation, value, _ in declarations(owner):
        is_public = not name.startswith("_") and name != "model_config"
        if value and is_public and not annotation and name not in fields:
            yield Attribute(name, statement.place, is_field_call(value.node))


def _type_parameters(owner: Site) -> tuple[str, ...]:
    names = [parameter.name for parameter in getattr(owner.node, "type_params", ())]
    for base in owner.node.bases:
        if isinstance(base, ast.Subscript) and last_name(base) == "Generic":
            names += [last_name(each.node) for each in type_arguments(owner.child(base))]
    return tuple(names)


def is_field_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node) in _FIELD_CALLS


def declarations(owner: Site) -> list[Declaration]:
    """Return the public names that a class body annotates or assigns."""
    found = []
    body = [statement.node for statement in owner.body]
    for node, following in zip(body, [*body[1:], None], strict=True):
        if not isinstance(node, ast.AnnAssign | ast.Assign):
            continue
        target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
        if isinstance(target, ast.Name):
            statement = owner.child(node)
            annotation = statement.child(node.annotation) if hasattr(node, "annotation") else None
            value = statement.child(node.value) if node.value else None
            found.append(Declaration(target.id, statement, annotation, value, string_in(following)))
    return found


def read_field(
    values: Values, link: Callable[[Site], None], declared: Declaration, owner: str
) -> Field | None:
    """Return None for a field that the LLM is not shown."""
    annotation = declared.annotation and unquoted(declared.annotation)
    if annotation and last_name(annotation.node) in _NOT_SHOWN:
        return None
    reader = TypeReader(values, link)
    declared_type = reader.read(annotation) if annotation else _type_of(values, declared.value)
    if any(last_name(site.node) == "SkipJsonSchema" for site in reader.metadata):
        return None
    calls = [site for site in reader.metadata if is_field_call(site.node)]
    value = declared.value
    if value and is_field_call(values.literal(value).node):
        calls, value = [*calls, values.literal(value)], None
    keywords = {key: item for call in calls for key, item in keywords_of(values, call).items()}
    default = _plain_default(values, value) or next(
        filter(None, (_default_in(values, call) for call in reversed(calls))), None
    )
    field_type = refined(declared_type, {"discriminator": keywords.get("discriminator")})
    limits = {**field_type.core.constraints, **field_type.constraints, **constraints_in(keywords)}
    description = _description(keywords)
    field = Field(
        name=declared.name,
        wire_name=_alias(values, calls) or declared.name,
        type=field_type,
        place=declared.statement.place,
        end_line=declared.statement.node.end_lineno,
        owner=owner,
        annotation=source_of(annotation.node) if annotation else "",
        required=default is None,
        default=default,
        description=description,
        description_source=_description_source(values, calls) if description == "" else "",
        docstring=declared.docstring,
        comment=comment_after(declared.statement),
        constraints=limits,
        keywords=keywords,
    )
    function = declared.statement.parent.parent
    is_parameter = isinstance(declared.statement.node, ast.arg) and function.is_function
    return _as_parameter(values, field, function) if is_parameter else field


def generated_alias(generator: str, name: str) -> str:
    """Return the alias that a usual generator gives. Any other is taken to keep the name."""
    if case := re.search("camel|pascal|snake", generator.lower()):
        from pydantic import alias_generators

        return str(getattr(alias_generators, f"to_{case[0]}")(name))
    return name.upper() if re.search(r"\.upper\b", generator) else name


def _type_of(values: Values, value: Site | None) -> Type:
    kinds = {str: Type("str"), int: Type("int"), float: Type("float"), bool: Type("bool")}
    return kinds.get(type(value and values.constant(value)), Type("unknown"))


def _plain_default(values: Values, value: Site | None, positional: bool = False) -> Default | None:
    if value is None or getattr(value.node, "value", None) is Ellipsis:
        return None
    return Default(source_of(value.node), values.constant(value), positional=positional)


def _default_in(values: Values, call: Site) -> Default | None:
    if factory := call.keyword("default_factory"):
        empty: dict[str, Any] = {"list": [], "set": [], "tuple": [], "dict": {}, "str": ""}
        source = source_of(factory.node)
        return Default(source, empty.get(source, DYNAMIC), factory=True)
    if call.node.args:
        return _plain_default(values, call.child(call.node.args[0]), positional=True)
    return _plain_default(values, call.keyword("default"))


def _alias(values: Values, calls: list[Site]) -> str | None:
    for keyword in ("validation_alias", "alias"):
        for site in filter(None, (call.keyword(keyword) for call in reversed(calls))):
            is_choice = isinstance(site.node, ast.Call) and last_name(site.node) == "AliasChoices"
            options = [site.child(node) for node in site.node.args] if is_choice else [site]
            for alias in map(values.constant, options):
                if isinstance(alias, str):
                    return alias
    return None


def _description(keywords: dict[str, Any]) -> str | None:
    extra = keywords.get("json_schema_extra") or keywords.get("metadata")
    text = keywords.get("description") or (isinstance(extra, dict) and extra.get("description"))
    if text:
        return text if isinstance(text, str) else ""
    return None


def _description_source(values: Values, calls: list[Site]) -> str:
    given = filter(None, (call.keyword("description") for call in reversed(calls)))
    return next((source_of(values.literal(site).node) for site in given), "")


def with_tests(values: Values, schema: Schema, origin: Site) -> Schema:
    """Note what labels are compared with, and what is overwritten, in the files that may get it."""
    if not any(_may_be_tested(f) or (origin.is_class and f.default) for f in schema.fields):
        return schema
    project, modules = values.names.project, [origin.module]
    if origin.is_class and project.is_rare(schema.name, _MAX_READERS):
        modules = list(map(project.module, project.files_with(schema.name)))
    # Elsewhere, a variable of the same name may hold anything.
    kinds = (ast.Attribute,) if origin.is_class else (ast.Name, ast.Constant)

    def tested(field: Field) -> tuple[str, ...]:
        reads = (site for module in modules for site in module.sites(field.name, where=_IS_TESTED))
        return _compared(values, (site for site in reads if isinstance(site.node, kinds)))

    def is_overwritten(field: Field) -> bool:
        stores = (m.sites(field.name, where=_is_stored) for m in modules if field.default)
        return origin.is_class and any(_overwrites(site) for sites in stores for site in sites)

    fields = (replace(f, tested=tested(f)) if _may_be_tested(f) else f for f in schema.fields)
    fields = (replace(f, is_overwritten=True) if is_overwritten(f) else f for f in fields)
    return replace(schema, fields=tuple(fields))


def _is_stored(module: Module, at: int, end: int) -> bool:
    return module.text.startswith(b" = ", end) and is_dotted(module, at)


def _overwrites(site: Site) -> bool:
    """Say whether it is `reply.field = ...`, in the same block as the call that gave the reply."""
    match site.parent.node:
        case ast.Assign([ast.Attribute(ast.Name(holder))], value) if site.scope.is_function:
            block = getattr(site.parent.parent.node, "body", ())
            is_kept = holder in map(last_name, ast.walk(value)) or site.parent.node not in block
            made = (each.parent for each in site.module.declarations(site.scope, holder))
            given = (getattr(s.node, "value", None) for s in made if s.parent is site.parent.parent)
            calls = (node.value if isinstance(node, ast.Await) else node for node in given if node)
            return not is_kept and any(_GIVES_A_REPLY.fullmatch(last_name(n)) for n in calls)
    return False


def _may_be_tested(field: Field) -> bool:
    return field.type.core.kind == "str" and ends_in(field.name, "label")


def _compared(values: Values, reads: Iterable[Site]) -> tuple[str, ...]:
    found: list[Any] = []
    for site in reads:
        is_key = isinstance(site.node, ast.Constant)
        while last_name(site.parent.node) in ("lower", "upper", "strip") or is_key:
            site, is_key = site.parent, False
        match site.parent.node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], [right]):
                value = values.constant(site.parent.child(right)) if left is site.node else None
                found += value if isinstance(value, list | dict) else [value]
            case ast.Match(_, cases):
                nodes = (node for case in cases for node in ast.walk(case.pattern))
                found += (node.value for node in nodes if isinstance(node, ast.Constant))
    return tuple(dict.fromkeys(value for value in found if value and isinstance(value, str)))


def _as_parameter(values: Values, field: Field, function: Site) -> Field:
    """Note what a tool's body does with a parameter. A stub is expected to read none."""

    def reads(name: str) -> list[Site]:
        sites = function.module.sites(name, function)
        return [site for site in sites if isinstance(site.node, ast.Name)]

    own = reads(field.name)
    if own:
        return replace(field, tested=_compared(values, own)) if _may_be_tested(field) else field
    others = (p.arg for p in parameters(function) if p.arg not in ("self", "cls"))
    is_written = len(function.node.body) > LONGEST_STUB and any(map(reads, others))
    is_wrapped = len(function.node.decorator_list) > 1  # The other decorator may read it.
    return replace(field, is_unread=is_written and not (is_wrapped or reads("locals")))


def validators_of(values: Values, owner: Site) -> Iterator[Validator]:
    for function in owner.body:
        for decorator in function.node.decorator_list if function.is_function else ():
            if last_name(decorator) in _DECORATORS:
                yield _validator(values, function, function.child(decorator))


def field_validators(values: Values, owner: Site) -> Iterator[tuple[Site, list[Any]]]:
    """Yield each field validator with the fields that it names."""
    for function in owner.body:
        if fields := validated_fields(values, function):
            yield function, fields


def validated_fields(values: Values, function: Site) -> list[Any]:
    decorators = map(function.child, getattr(function.node, "decorator_list", ()))
    named = (each for each in decorators if last_name(each.node) in _DECORATORS)
    return [
        values.constant(each.child(n)) for each in named for n in getattr(each.node, "args", ())
    ]


def _validator(values: Values, function: Site, decorator: Site) -> Validator:
    is_call = isinstance(decorator.node, ast.Call)
    named = [values.constant(decorator.child(n)) for n in decorator.node.args] if is_call else []
    options = {
        k.arg: getattr(k.value, "value", None) for k in getattr(decorator.node, "keywords", ())
    }
    sites = list(_below(function))
    compared = [
        (operator, values.constant(site.child(operand)))
        for site in sites
        if isinstance(site.node, ast.Compare) and _tests_value(site.node, function)
        for operator, operand in _operands(site.node)
    ]
    return Validator(
        name=function.node.name,
        place=function.place,
        fields=tuple(name for name in named if isinstance(name, str)),
        mode=str(options.get("mode") or ("before" if options.get("pre") else "after")),
        reads=tuple(dict.fromkeys(_fields_read(function, sites))) if named else (),
        raises=any(isinstance(site.node, ast.Raise | ast.Assert) for site in sites),
        allowed=next((tuple(value) for op, value in compared if _is_label_test(op, value)), ()),
        bounds=tuple(value for op, value in compared if _is_bound(op, value)),
    )


def _below(function: Site) -> Iterator[Site]:
    pending = [function.child(node) for node in reversed(function.node.body)]
    while pending:
        site = pending.pop()
        yield site
        pending += map(site.child, reversed(list(ast.iter_child_nodes(site.node))))


def _tests_value(comparison: ast.Compare, function: Site) -> bool:
    """Say whether one side is the validated value, its length, or a method's result on it."""
    names = [p.arg for p in parameters(function) if p.arg != "cls"][:1]
    for side in (comparison.left, *comparison.comparators):
        while isinstance(side, ast.Call | ast.Attribute):
            if isinstance(side, ast.Attribute):
                side = side.value
            else:
                side = side.args[0] if last_name(side) == "len" and side.args else side.func
        if isinstance(side, ast.Name) and side.id in names:
            return True
    return False


def _operands(comparison: ast.Compare) -> Iterator[tuple[ast.cmpop, ast.expr]]:
    yield comparison.ops[0], comparison.left
    yield from zip(comparison.ops, comparison.comparators, strict=True)


def _is_label_test(operator: ast.cmpop, value: Any) -> bool:
    is_labels = isinstance(value, list | dict) and all(isinstance(v, str | int) for v in value)
    return isinstance(operator, ast.In | ast.NotIn) and is_labels


def _is_bound(operator: ast.cmpop, value: Any) -> bool:
    return isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE) and type(value) in (int, float)


def _fields_read(function: Site, sites: list[Site]) -> Iterator[str]:
    """Earlier fields come in `info.data`, or in Pydantic 1's `values`."""
    extras = {parameter.arg for parameter in parameters(function)[2:]}
    for site in sites:
        match site.node:
            case ast.Attribute(ast.Name(name), "data") if name in extras:
                yield _key_read(site.parent)
            case ast.Name("values") if "values" in extras and last_name(site.parent.node) != "data":
                yield _key_read(site.parent)


def _key_read(use: Site) -> str:
    match use.node, use.parent.node:
        case (
            (ast.Subscript(_, ast.Constant(str() as key)), _)
            | (ast.Compare(ast.Constant(str() as key)), _)
            | (ast.Attribute(_, "get"), ast.Call(_, [ast.Constant(str() as key), *_]))
        ):
            return key
    return "*"
