"""What a loaded class says of its fields, of the classes nested in it and of its code.

A model is a subclass of `BaseModel`. A record is a dataclass or a TypedDict.
"""

import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass, replace
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType
from typing import Annotated, Any, Literal, TypeGuard, get_args, get_origin, get_type_hints

from pydantic import (
    AliasChoices,
    AliasGenerator,
    AliasPath,
    BaseModel,
    PydanticUndefinedAnnotation,
    RootModel,
    TypeAdapter,
)
from typing_extensions import is_typeddict

from schemalint.schema.json_tree import Node, reached, update, without
from schemalint.schema.wire import WireField, WireObject, WireSchema


def is_model(annotation: object) -> TypeGuard[type[BaseModel]]:
    is_class = isinstance(annotation, type) and get_origin(annotation) is None
    return is_class and isinstance(annotation, type) and issubclass(annotation, BaseModel)


def is_record(value: object) -> bool:
    return is_typeddict(value) or (isinstance(value, type) and is_dataclass(value))


def rebuild(_model: type[BaseModel], /) -> None:
    """Resolve forward references. Pydantic also looks among its caller's locals: here are none."""
    _model.model_rebuild()


def parts_of(annotation: Any) -> tuple[Any, ...]:
    """The types that an annotation is made of, one level down."""
    if get_origin(annotation) is Literal:
        return ()
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[:1]
    if type(annotation).__name__ == "TypeAliasType":
        return (annotation.__value__,)
    if is_typeddict(annotation) or is_dataclass(annotation):
        return tuple(annotation.__annotations__.values())
    return get_args(annotation)


def types_in(annotation: Any) -> Iterator[Any]:
    """An annotation and its parts at any depth, without entering models."""
    pending = [annotation]
    seen: list[Any] = []
    while pending:
        current = pending.pop()
        if not any(current is other for other in seen):
            seen.append(current)
            yield current
            pending += reversed(parts_of(current))


def nested_models(root: type[BaseModel]) -> dict[str, type[BaseModel]]:
    """The root and the models within it. Of two with one name, only the first is listed."""
    found = [root]
    for model in found:
        with suppress(PydanticUndefinedAnnotation):
            rebuild(model)
        for field in model.model_fields.values():
            for part in types_in(field.annotation):
                if is_model(part) and part not in found:
                    found.append(part)
    by_name: dict[str, type[BaseModel]] = {}
    for model in found:
        by_name.setdefault(model.__name__, model)
    return by_name


def wire_schema(root: type[BaseModel], json_schema: Node) -> WireSchema:
    """`json_schema` is the class's own. An object that is no model is listed, but not editable."""
    models = nested_models(root)
    definitions = json_schema.get("$defs", {})
    is_recursive = "$ref" in json_schema and not issubclass(root, RootModel)
    top = json_schema["$ref"].rpartition("/")[2] if is_recursive else None
    nested = {re.sub(r"[^\w.-]", "_", name): name for name in list(models)[1:]}
    keys = [key for key, node in definitions.items() if "properties" in node and key != top]
    names = {top: root.__name__} | {key: nested.get(key, key) for key in keys}
    others = without(definitions, *filter(None, names))

    def linked(field: WireField) -> WireField:
        held = tuple(names[key] for key in reached(field.node, others) if key in names)
        return replace(field, objects=held, definitions=definitions)

    objects = {}
    for key, name in names.items():
        node = json_schema if key is None else definitions[key]
        model = models.get(name)
        if model is None:  # It is a record, or one of two models with one name.
            unaliased = root.model_json_schema(by_alias=False)["$defs"].get(key, node)
            pairs = zip(unaliased["properties"], node["properties"], strict=False)
            fields = [_field(attribute, [sent], node) for attribute, sent in pairs]
        elif issubclass(model, RootModel):
            fields = [WireField("root", ("root",), without(node, "$defs"), sent=False)]
        else:
            fields = [
                _field(attribute, accepted_keys(model, attribute), node, titled=bool(info.title))
                for attribute, info in model.model_fields.items()
            ]
        editable = bool(model and "properties" in node and not issubclass(model, RootModel))
        new_key = partial(generated_name, model or root)
        objects[name] = WireObject(name, tuple(map(linked, fields)), key, editable, new_key)
    return WireSchema(json_schema, objects)


def _field(name: str, keys: list[str], owner: Node, *, titled: bool = False) -> WireField:
    node, required = owner.get("properties", {}).get(keys[0]), keys[0] in owner.get("required", [])
    return WireField(name, tuple(keys), node or {}, required, node is not None, titled=titled)


def accepted_keys(model: type[BaseModel], field: str) -> list[str]:
    """The keys that a reply may give a field under. The first is the one in the schema."""
    alias = model.model_fields[field].validation_alias
    if not model.model_config.get("validate_by_alias", True):
        return [field]
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    paths = [choice.path if isinstance(choice, AliasPath) else [choice] for choice in choices]
    return [path[0] for path in paths if len(path) == 1 and isinstance(path[0], str)] or [field]


def generated_name(model: type[BaseModel], field: str) -> str:
    """The name that a new field would have on the wire."""
    generator: Any = model.model_config.get("alias_generator")
    if isinstance(generator, AliasGenerator):
        generator = generator.validation_alias or generator.alias
    name = generator(field) if generator else field
    return name if isinstance(name, str) else field


def classes_in(adapter: TypeAdapter[Any], root: type) -> dict[str, type]:
    """A record and the classes within it, by name."""
    kinds = ("model", "dataclass", "typed-dict")
    nodes = (node for node in core_nodes(adapter.core_schema) if node.get("type") in kinds)
    return {root.__name__: root} | {n["cls"].__name__: n["cls"] for n in nodes if "cls" in n}


def core_nodes(schema: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a Pydantic core schema."""
    if isinstance(schema, dict):
        yield schema
        schema = [part for key, part in schema.items() if key != "metadata" or "type" in part]
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from core_nodes(part)


def record_schema(adapter: TypeAdapter[Any], root: type) -> Node:
    """Pydantic's JSON Schema, with descriptions from LangChain's `Annotated[T, ..., "text"]`."""
    schema = adapter.json_schema()
    for name, cls in classes_in(adapter, root).items():
        node = schema.get("$defs", {}).get(name, schema if cls is root else {})
        hints = get_type_hints(cls, include_extras=True) if is_typeddict(cls) else {}
        for field, hint in hints.items():
            parts: list[Any] = [
                getattr(each, "__metadata__", ()) for each in (hint, *get_args(hint)[:1])
            ]
            texts = [each[1] for each in parts if len(each) == 2 and isinstance(each[1], str)]
            if texts and field in node.get("properties", ()):
                update(node["properties"][field], description=texts[0])
    return schema


def function_of(member: Any) -> FunctionType | None:
    """The plain function behind a method, a property or a decorator."""
    if isinstance(member, classmethod | staticmethod | MethodType):
        member = member.__func__
    elif isinstance(member, property):
        member = member.fget
    elif isinstance(member, cached_property | partial):
        member = member.func
    member = inspect.unwrap(member) if isinstance(member, FunctionType) else None
    return member if isinstance(member, FunctionType) else None


def codes_in(function: FunctionType) -> list[CodeType]:
    """A function's code, and that of the functions inside it."""
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return codes


def is_from_library(defined: Any) -> bool:
    """Whether a class or a function comes from Python or from an installed package."""
    module = defined.__module__ or ""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in sys.stdlib_module_names or "-packages" in file
