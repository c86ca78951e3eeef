"""Read a class, or a call that makes one, as a schema."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from schemalint.discovery.annotations import TypeReader, keywords_of
from schemalint.discovery.fields import (
    Declaration,
    declarations,
    generated_alias,
    is_field_call,
    read_field,
)
from schemalint.discovery.json_nodes import entries
from schemalint.discovery.kinds import has_unknown_base, kind_of
from schemalint.discovery.module import Site, last_name, source_of
from schemalint.discovery.validators import validators_of
from schemalint.discovery.values import Values, type_arguments
from schemalint.schema.model import Attribute, Field, Schema, SchemaKind, Type

_SCHEMA_HOOKS = ("model_json_schema", "__get_pydantic_json_schema__", "schema", "__modify_schema__")


class ClassReader:
    def __init__(self, values: Values, link: Callable[[Site], None]) -> None:
        self._values = values
        self._link = link

    def read(self, site: Site) -> Schema | None:
        return self._class(site) if site.is_class else self._made(site)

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
        """The class and its ancestors, in the order in which they contribute fields."""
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
