"""What a loaded class says of its fields, of the classes nested in it and of its code.

A model is a subclass of `BaseModel`. A record is a dataclass or a TypedDict.
This runs in the project's interpreter, whose Pydantic may be as old as 2.7.
"""

import ast
import dataclasses
import inspect
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType
from typing import Annotated, Any, Literal, TypeGuard, get_args, get_origin, get_type_hints

from pydantic import (
    AliasChoices,
    AliasGenerator,
    AliasPath,
    BaseModel,
    PydanticUndefinedAnnotation,
    PydanticUserError,
    RootModel,
    TypeAdapter,
    ValidationError,
)
from pydantic.dataclasses import is_pydantic_dataclass
from pydantic.json_schema import GenerateJsonSchema
from pydantic.version import version_short
from pydantic_core import core_schema
from typing_extensions import is_typeddict

from schemalint.errors import SchemalintError
from schemalint.targets.interpreter import Resident, plain
from schemalint.targets.loading.modules import LoadError, describe

Node = dict[str, Any]
Problem = tuple[str, tuple[int | str, ...], str]  # the kind, place and message of an error
MEMBER_NAMES = "x-member-names"
SENT_LABELS = "x-sent-labels"
_WRAPS_REFERENCES = version_short() in {f"2.{minor}" for minor in range(9)}


class Reader(Resident):
    """Reads replies with a class, and answers what a run asks of it and of those within it."""

    def __init__(self, model: Any) -> None:
        self.model, self.name = model, model.__name__
        self._adapter = _adapter(model) if is_record(model) else None

    @staticmethod
    def built(model: Any) -> "Reader":
        """Raises `NameError` for a forward reference that can't be resolved."""
        if is_model(model):
            rebuild(model)
        return Reader(model)

    @cached_property
    def classes(self) -> dict[str, Any]:
        """The classes that edits can be made to, by name. The root comes first."""
        return classes_in(self._adapter, self.model) if self._adapter else nested_models(self.model)

    @property
    def records(self) -> list[str]:
        return [name for name, cls in self.classes.items() if is_record(cls)]

    @property
    def core_schema(self) -> Any:
        return (self._adapter or _adapter(self.model)).core_schema

    def json_schema(self) -> Node:
        if self._adapter:
            return record_schema(self._adapter, self.model)
        try:
            return self._generated()
        except PydanticUserError as error:
            raise LoadError(f"{self.name} has no JSON Schema: {describe(error)}") from error

    def unaliased_schema(self) -> Node:
        return self._generated(by_alias=False)

    def label_schema(self) -> Node:
        """The schema of the values that validation gives, which labels are compared with."""
        return self._generated(schema_generator=_LabelSchema)

    def declared(self) -> dict[str, list[tuple[str, list[str], bool]] | None]:
        """Each field's attribute, keys, and whether it has a title. A `RootModel` has None."""
        return {
            name: None
            if issubclass(model, RootModel)
            else [
                (n, accepted_keys(model, n), bool(f.title)) for n, f in model.model_fields.items()
            ]
            for name, model in self.classes.items()
        }

    def new_key(self, owner: str, field: str) -> str:
        """The name that a new field would have on the wire."""
        generator: Any = self.classes.get(owner, self.model).model_config.get("alias_generator")
        if isinstance(generator, AliasGenerator):
            generator = generator.validation_alias or generator.alias
        name = generator(field) if generator else field
        return name if isinstance(name, str) else field

    def lineage(self, owner: str) -> list[str]:
        return [base.__name__ for base in getattr(self.classes.get(owner), "__mro__", ())]

    def validate(self, data: Any) -> dict[str, Any] | list[Problem]:
        read = self._adapter.validate_json if self._adapter else self.model.model_validate_json
        try:
            instance = read(json.dumps(data))
        except ValidationError as error:
            return [(each["type"], each["loc"], each["msg"]) for each in error.errors()]
        except SchemalintError:
            raise
        except Exception as error:  # A validator that trips over a reply has rejected it.
            return [("value_error", (), f"Value error, {describe(error)}")]
        return dict(plain({"root": instance} if isinstance(instance, RootModel) else instance))

    def default_of(self, owner: str, name: str) -> str | None:
        """The literal that a field was when it was left out, or None if that is computed."""
        model = self.classes[owner]
        declared = getattr(model, "model_fields" if is_model(model) else "__dataclass_fields__", {})
        field = declared.get(name)
        factory: Any = getattr(field, "default_factory", None)
        if factory not in (None, dataclasses.MISSING):
            return repr(factory()) if factory in (list, dict) else None
        with suppress(ValueError, SyntaxError):
            ast.literal_eval(text := repr(getattr(field, "default", dataclasses.MISSING)))
            return text
        return None

    def accepts(self, owner: str, values: dict[str, Any], keys: Sequence[str]) -> bool:
        """Whether a class takes the value of the field with these keys. Others may be missing."""
        model = self.classes[owner]
        if not (is_model(model) or is_pydantic_dataclass(model)):
            return True  # its constructor checks nothing
        try:
            TypeAdapter(model).validate_python(values)
        except ValidationError as error:
            places = (each["loc"][:1] for each in error.errors())
            return not any(place in ((), *((key,) for key in keys)) for place in places)
        except Exception:  # from one of the user's validators
            return False
        return True

    def compiled(self) -> list[object]:
        """The fields and functions of each class, which stand in for a source that it lacks."""
        return [(list(each.model_fields), _compiled(each)) for each in self.classes.values()]

    def _generated(self, **options: Any) -> Node:
        generate = self._adapter.json_schema if self._adapter else self.model.model_json_schema
        schema: Node = _as_data(generate(**options))
        return schema


class _LabelSchema(GenerateJsonSchema):
    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Node:
        return {"type": "number"}

    def enum_schema(self, schema: core_schema.EnumSchema) -> Node:
        shape = super().enum_schema(schema)
        names = [member.name for member in schema["members"]]
        return shape | {MEMBER_NAMES: dict(zip(names, shape.get("enum", []), strict=False))}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Node:
        """Where labels are sent under other names, the data still holds the labels."""
        sent: Any = schema.get("json_schema_input_schema", {})
        function: Any = schema["function"]["function"]
        with suppress(Exception):  # The function is the user's, so it may raise anything.
            names = ["N/A"] if sent.get("type") == "str" else sent.get("expected", ())
            labels = {name: plain(function(name)) for name in names}
            is_mapped = sent.get("type") != "str" or None in labels.values()
            if is_mapped and list(labels) != list(labels.values()):
                return self.generate_inner(schema["schema"]) | {SENT_LABELS: [*labels.items()]}
        return super().function_before_schema(schema)


def _as_data(schema: Any) -> Any:
    """Before 2.9, Pydantic puts a reference into `allOf` once it has a description beside it."""
    if isinstance(schema, list):
        return [_as_data(part) for part in schema]
    if not isinstance(schema, dict):
        return schema.value if isinstance(schema, Enum) else schema
    match schema:
        case {"allOf": [{"$ref": _} as reference], **rest} if _WRAPS_REFERENCES:
            schema = {key: rest[key] for key in rest.keys() & {"$defs"}} | reference | rest
    return {key: _as_data(part) for key, part in schema.items()}


def _adapter(_record: type, /) -> TypeAdapter[Any]:
    _made: TypeAdapter[Any] = TypeAdapter(_record)
    if hasattr(_made, "rebuild"):  # From 2.10, an adapter puts off what it can't resolve.
        _made.rebuild()
    return _made


def is_readable(value: object) -> bool:
    return is_record(value) or (is_model(value) and value is not BaseModel)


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


def accepted_keys(model: type[BaseModel], field: str) -> list[str]:
    """The keys that a reply may give a field under. The first is the one in the schema."""
    alias = model.model_fields[field].validation_alias
    if not model.model_config.get("validate_by_alias", True):
        return [field]
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    paths = [choice.path if isinstance(choice, AliasPath) else [choice] for choice in choices]
    return [path[0] for path in paths if len(path) == 1 and isinstance(path[0], str)] or [field]


def classes_in(adapter: TypeAdapter[Any], root: type) -> dict[str, type]:
    """A record and the classes within it, by name."""
    kinds = ("model", "dataclass", "typed-dict")
    nodes = (node for node in core_nodes(adapter.core_schema) if node.get("type") in kinds)
    found = (n.get("cls") or n.get("metadata", {}).get("pydantic_typed_dict_cls") for n in nodes)
    return {root.__name__: root} | {cls.__name__: cls for cls in found if cls}


def core_nodes(schema: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a Pydantic core schema."""
    if isinstance(schema, dict):
        yield schema
        schema = [part for key, part in schema.items() if key != "metadata" or "type" in part]
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from core_nodes(part)


def record_schema(adapter: TypeAdapter[Any], root: type) -> Node:
    """Pydantic's JSON Schema, with descriptions from LangChain's `Annotated[T, ..., "text"]`."""
    schema: Node = _as_data(adapter.json_schema())
    for name, cls in classes_in(adapter, root).items():
        node = schema.get("$defs", {}).get(name, schema if cls is root else {})
        hints = get_type_hints(cls, include_extras=True) if is_typeddict(cls) else {}
        for field, hint in hints.items():
            parts: list[Any] = [
                getattr(each, "__metadata__", ()) for each in (hint, *get_args(hint)[:1])
            ]
            texts = [each[1] for each in parts if len(each) == 2 and isinstance(each[1], str)]
            if texts and field in node.get("properties", ()):
                old = node["properties"][field]
                new = old | {"description": texts[0]}
                order = sorted(new) if list(old) == sorted(old) else new  # Pydantic sorts them.
                node["properties"][field] = {keyword: new[keyword] for keyword in order}
    return schema


def _compiled(model: type[BaseModel]) -> list[object]:
    members = [
        member
        for cls in model.__mro__
        if cls.__module__.partition(".")[0] not in ("pydantic", "builtins", "typing")
        for member in vars(cls).values()
    ]
    for field in model.model_fields.values():
        given = [getattr(item, "func", None) for item in field.metadata]
        takes_data = getattr(field, "default_factory_takes_validated_data", False)
        given += [field.default_factory] if takes_data else []
        members += [each for each in given if isinstance(each, FunctionType)]
    return [
        (
            code.co_code.hex(),
            code.co_names,
            [each for each in code.co_consts if isinstance(each, str | int | float)],
        )
        for function in filter(None, map(function_of, members))
        for code in codes_in(function)
    ]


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
