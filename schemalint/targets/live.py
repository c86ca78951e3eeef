"""Gives a class in memory an edited schema, through subclasses that inherit its validators.

This runs in the project's interpreter, so it is given the schema as plain data.
"""

import dataclasses
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import chain, takewhile
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Optional, Union, get_args, get_origin

from annotated_types import Ge, Gt, Le, Lt, MaxLen, MinLen
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    PydanticUserError,
    StringConstraints,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic_core import CoreSchema, SchemaError, core_schema

from schemalint.targets.interpreter import at_home
from schemalint.targets.loading import LoadError
from schemalint.targets.models import Node, Reader, function_of, is_from_library, is_model, types_in

_TYPES = {"string": str, "number": float, "integer": int, "boolean": bool}
_LIMITS = {
    "minLength": MinLen,
    "maxLength": MaxLen,
    "minItems": MinLen,
    "maxItems": MaxLen,
    "minimum": Ge,
    "maximum": Le,
    "exclusiveMinimum": Gt,
    "exclusiveMaximum": Lt,
}
_SETTINGS = list(inspect.signature(Field).parameters)


@dataclass(frozen=True)
class SentField:
    """What a `WireField` says under the same names."""

    name: str = ""
    keys: tuple[str, ...] = ()
    required: bool = True
    added: bool = False
    nullable: bool = False
    kind: str = "text"
    node: Node = dataclasses.field(default_factory=dict)
    value: Node = dataclasses.field(default_factory=dict)
    label_lists: list[list[Any]] = dataclasses.field(default_factory=list)
    renamed_labels: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    null_spellings: tuple[str, ...] = ()


Fields = Mapping[str, SentField]
Objects = Mapping[str, tuple[str | None, Fields]]  # Each has its description and its fields.


@at_home
def edited_reader(reader: Reader, before: Objects, after: Objects) -> Reader:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Reader(_edited_class(reader.classes, before, after))
    except (PydanticUserError, SchemaError, TypeError) as error:
        raise LoadError(str(error)) from error


def _edited_class(
    models: Mapping[str, type[BaseModel]], before: Objects, after: Objects
) -> type[BaseModel]:
    """`models` holds the root, then those nested in it. None of them is changed."""
    subclasses: dict[type[BaseModel], type[BaseModel]] = {}
    replacements: dict[Any, Any] = dict(_relabelled_enums(models, before, after))
    for model in models.values():
        # Looked up late, since models may refer to each other.
        late = GetPydanticSchema(lambda base, handler: handler.generate_schema(subclasses[base]))
        replacements[model] = Annotated[model, late]

    def replaced(part: Any) -> Any:
        return replacements.get(part) if is_model(part) or _is_enum(part) else None

    for name, model in models.items():
        same = None, {each: SentField(each) for each in model.model_fields}
        (was, old), (doc, new) = (before[name], after[name]) if name in after else (same, same)
        subclasses[model] = _subclass(
            model, old, new, model.__doc__ if doc == was else doc, replaced
        )
    root = next(iter(subclasses.values()))
    root.model_rebuild(force=True)
    return root


@at_home
def code_that_may_notice(
    reader: Reader, owner: str, edited: str, effects: Set[str], before: list[str], after: list[str]
) -> str | None:
    """Names a function that the edit of a field could break, in a class with no source to read.

    It is given the names of the edit's effects, and those of the fields before and after it.
    """
    model = reader.classes[owner]
    is_removal, is_null = "REMOVED_FIELD" in effects, effects == {"MORE_VALUES"}
    validators = _field_validators(model.__pydantic_core_schema__, model)
    for field, name, sees_earlier, is_early in validators:
        gets_label = is_early and "WIRE_LABEL" in effects
        is_its_own = field == edited and (is_removal or is_null or gets_label)
        if is_its_own or (sees_earlier and not _ahead(field, before) <= _ahead(field, after)):
            return name
    declared = model.__pydantic_decorators__
    whole: dict[str, Any] = {**declared.model_validators, **declared.root_validators}
    modes = {name: each.info.mode for name, each in whole.items()}
    modes |= {"__init__": "before", "model_post_init": "after"}
    for cls in (cls for cls in model.__mro__ if not is_from_library(cls)):
        for name, member in vars(cls).items():
            function = function_of(member)
            if not function or is_from_library(function) or name.startswith("__annotate"):
                continue
            sees_keys = modes.get(name, "after") != "after"
            if (
                (is_removal and name not in declared.field_validators)
                or (is_null and name in modes)
                or (sees_keys and effects & {"WIRE_NAME", "WIRE_LABEL"})
            ):
                return str(name)
    return None


def _ahead(field: str, names: list[str]) -> set[str]:
    return set(takewhile(lambda name: name != field, names))


def _field_validators(
    node: object, model: type, owner: object = None, field: str = ""
) -> Iterator[tuple[str, str, bool, bool]]:
    """Each validator's field and name, and whether it sees earlier fields, and the raw value."""
    for part in node if isinstance(node, list) else ():
        yield from _field_validators(part, model, owner, field)
    if isinstance(node, dict):
        owner, kind = node.get("cls", owner), str(node.get("type"))
        if field and owner is model and node.get("default_factory_takes_data"):
            yield field, f"the default of {field}", True, False
        if field and owner is model and isinstance(call := node.get("function"), dict):
            name = getattr(call.get("function"), "__name__", f"a validator of {field}")
            yield field, name, call.get("type") == "with-info", kind != "function-after"
        for key, part in node.items():
            is_field = isinstance(part, dict) and part.get("type") == "model-field"
            yield from _field_validators(part, model, owner, key if is_field else field)


def _subclass(
    model: type[BaseModel],
    old: Fields,
    new: Fields,
    doc: str | None,
    replaced: Callable[[Any], Any],
) -> type[BaseModel]:
    fields: dict[str, Any] = dict.fromkeys(old.keys() - new.keys(), (ClassVar[Any], None))
    for field in new.values():
        if field.added:
            info, was = FieldInfo.from_annotation(_annotation(field.value)), SentField()
        else:
            info, was = model.model_fields[field.name], old[field.name]
        if field != was or any(map(replaced, types_in(info.annotation))):
            fields[field.name] = _declaration(info, was, field, replaced)
    # Fields take their order from the last base that names them.
    order = type("Order", (), {"__annotations__": dict.fromkeys(new, Any), "__slots__": ()})
    subclass = create_model(
        model.__name__,
        __base__=(model, order),
        __module__=model.__module__,
        __doc__=doc,
        __cls_kwargs__={"defer_build": True},
        **fields,
    )
    subclass.__qualname__ = model.__qualname__
    return subclass


def _declaration(
    info: FieldInfo, old: SentField, new: SentField, replaced: Callable[[Any], Any]
) -> tuple[Any, Any]:
    """A field's annotation and `Field(...)`, with what differs between `old` and `new` changed."""
    settings = {
        name: value for name in _SETTINGS if (value := getattr(info, name, None)) is not None
    }
    settings["default"] = info.default
    if new.keys != old.keys:
        alias = info.validation_alias
        paths = alias.choices if isinstance(alias, AliasChoices) else [alias] if alias else []
        settings |= {"validation_alias": AliasChoices(*new.keys, *paths), "alias_priority": 2}
    if new.required and not old.required:
        settings |= {"default": ..., "default_factory": None}
    if old.required and not new.required:
        settings["default"] = None
    for keyword in ("description", "examples"):
        if new.node.get(keyword) != old.node.get(keyword):
            settings[keyword] = new.node.get(keyword)

    metadata = info.metadata
    for keyword, limit in _LIMITS.items():
        if (value := new.value.get(keyword)) != old.value.get(keyword):
            metadata = [each for each in metadata if not isinstance(each, limit)]
            metadata += [] if value is None else [limit(value)]
    if (pattern := new.value.get("pattern")) != old.value.get("pattern"):
        metadata = [*metadata, StringConstraints(pattern=pattern)]

    annotation = info.annotation
    if labels := _new_labels(old, new):
        literal = _distinct(Literal.__getitem__(labels))
        is_old = _is_literal if old.label_lists else lambda part: part is str
        annotation = _substituted(annotation, lambda part: literal if is_old(part) else None)
    if None in new.renamed_labels.values():
        metadata = [*metadata, _null_mapped_back(new)]
    elif new.renamed_labels != old.renamed_labels:
        annotation = _substituted(annotation, partial(_mapped_back, new))
    annotation = _substituted(annotation, replaced)
    if (new.nullable or None in new.renamed_labels.values()) and not old.nullable:
        optional: Any = Optional
        annotation = optional[_distinct(annotation)]
    return _distinct(annotation, *metadata), Field(**settings)


def _mapped_back(field: SentField, part: Any) -> Any:
    if not (_is_literal(part) or _is_enum(part)):
        return None
    validator = BeforeValidator(
        lambda name: field.renamed_labels.get(str(name), name),
        json_schema_input_type=Literal.__getitem__(tuple(field.label_lists[0])),
    )
    return _distinct(part, validator)


def _null_mapped_back(field: SentField) -> BeforeValidator:
    *names, _ = sent = field.renamed_labels
    if names:
        offered = Literal.__getitem__(tuple(sent))
        return BeforeValidator(lambda name: sent.get(str(name), name), offered)
    spellings = field.null_spellings
    return BeforeValidator(
        lambda text: None if str(text).strip(" .").lower() in spellings else text, str
    )


def _annotation(node: Node) -> Any:
    generic: Any = list
    return generic[_annotation(node["items"])] if "items" in node else _TYPES[node["type"]]


def _distinct(annotation: Any, *metadata: Any) -> Any:
    """`typing` would answer `Optional[Literal[2, 1]]` with an earlier `Optional[Literal[1, 2]]`."""
    return Annotated[(annotation, *metadata, object())]


def _new_labels(old: SentField, new: SentField) -> tuple[Any, ...]:
    if new.renamed_labels != old.renamed_labels:  # The names that are sent decide the order.
        if not new.label_lists or old.kind == "flag":
            return ()  # A boolean or a text has only had a name given to its null.
        labels = [new.renamed_labels.get(name, name) for name in new.label_lists[0]]
        labels = [each for each in labels if each is not None or None in chain(*old.label_lists)]
        return () if [set(labels)] == list(map(set, old.label_lists)) else tuple(labels)
    changed = [labels for labels in new.label_lists if labels not in old.label_lists]
    return tuple(changed[0]) if changed else ()


def _relabelled_enums(
    models: Mapping[str, type[BaseModel]], before: Objects, after: Objects
) -> Iterator[tuple[Any, Any]]:
    for name in models.keys() & after.keys():
        for new in after[name][1].values():
            if not new.added and (labels := _new_labels(before[name][1][new.name], new)):
                annotation = models[name].model_fields[new.name].annotation
                for enum in filter(_is_enum, types_in(annotation)):
                    yield enum, Annotated[enum, _Relabelled(enum, labels)]


def _substituted(annotation: Any, replacement: Callable[[Any], Any]) -> Any:
    if (replaced := replacement(annotation)) is not None:
        return replaced
    origin, parts = get_origin(annotation), get_args(annotation)
    new_parts = tuple(_substituted(part, replacement) for part in parts)
    if all(new is old for new, old in zip(new_parts, parts, strict=True)):
        return annotation
    generic: Any = Union if origin is UnionType else origin
    return generic[new_parts]


def _is_literal(annotation: object) -> bool:
    return get_origin(annotation) is Literal


def _is_enum(annotation: object) -> bool:
    return isinstance(annotation, type(Enum))


@dataclass(frozen=True)
class _Relabelled:
    """Lists an Enum's labels anew, and keeps its members, which validators may compare with."""

    enum: type[Enum]
    labels: tuple[Any, ...]

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        known = [member.value for member in self.enum]
        added = [label for label in self.labels if label not in known]
        return core_schema.no_info_wrap_validator_function(
            lambda value, as_member: value if value in added else as_member(value), handler(source)
        )

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        reference = handler(schema)
        if "$ref" in reference:  # Otherwise the field sends its own names for the labels.
            handler.resolve_ref_schema(reference)["enum"] = list(self.labels)
        return reference
