"""A Pydantic model, a dataclass or a TypedDict as a target."""

import dataclasses
import inspect
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import (
    BaseModel,
    PydanticUndefinedAnnotation,
    PydanticUserError,
    RootModel,
    TypeAdapter,
    ValidationError,
)
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, core_schema, to_jsonable_python

from schemalint.edits import Edit, EditRefused
from schemalint.errors import SchemalintError
from schemalint.finding import Finding
from schemalint.rewrite.editor import FileEditor
from schemalint.rewrite.files import read_source
from schemalint.rewrite.repository import Repository, Use
from schemalint.rewrite.uses import uses_at_risk
from schemalint.rules.linter import lint_class, lint_json
from schemalint.schema.wire import WireSchema
from schemalint.targets.fingerprints import (
    FREE_KEYWORDS,
    fingerprint,
    source_fingerprint,
    without_free_values,
)
from schemalint.targets.json_objects import JsonObjects, named_like
from schemalint.targets.live import code_that_may_notice, edited_class
from schemalint.targets.loading import (
    Definition,
    LoadedClass,
    LoadError,
    describe,
    load_class,
    split_spec,
)
from schemalint.targets.mending import Mends
from schemalint.targets.models import classes_in, is_record, nested_models, wire_schema
from schemalint.targets.shapes import MEMBER_NAMES, SENT_LABELS, Shape, Shapes
from schemalint.targets.variant import BrokenUse, Changes, Target, Variant

Reader = type[BaseModel] | TypeAdapter[Any]  # A dataclass or a TypedDict needs an adapter.
Steps = Sequence[tuple[Edit, WireSchema]]  # Each edit comes with the schema that it is made to.


@dataclass(frozen=True, eq=False)
class PydanticVariant(Variant):
    model: Reader

    @cached_property
    def shapes(self) -> Shapes:
        model = self.model
        generate = model.json_schema if isinstance(model, TypeAdapter) else model.model_json_schema
        for_labels = generate(schema_generator=_LabelSchema)
        return Shapes(replace(self.schema, json_schema=for_labels))

    def validate(self, data: Any) -> dict[str, Any]:
        model = self.model
        read = model.validate_json if isinstance(model, TypeAdapter) else model.model_validate_json
        try:
            instance = read(json.dumps(data))
        except (ValidationError, SchemalintError):
            raise
        except Exception as error:  # A validator that trips over a reply has rejected it.
            cause = {"error": ValueError(describe(error))}
            raise ValidationError.from_exception_data(
                self.name, [{"type": "value_error", "input": data, "ctx": cause}]
            ) from error
        return _fields_of(instance) if isinstance(instance, BaseModel) else dict(_plain(instance))


class PydanticTarget(Target):
    """A variant exists only if the rewritten class has exactly the edited JSON Schema."""

    def __init__(self, model: Any, loaded: LoadedClass | None) -> None:
        super().__init__()
        self.model, self.name = model, model.__name__
        self.spec = f"{loaded.path}:{loaded.name}" if loaded else None
        if loaded and is_record(model):
            self.models, self.schema = _classes_of(loaded), _record_schema(loaded)
        else:
            self.models = nested_models(model)
            self.schema = wire_schema(model, loaded.json_schema if loaded else _schema_of(model))
        self.fingerprint = fingerprint(model, self.schema.json_schema, loaded)
        reader = loaded.adapter if loaded and is_record(model) else model
        self._variants[()] = PydanticVariant((), self.schema, reader)
        self._rewrites: dict[tuple[Edit, ...], tuple[Changes, list[tuple[Edit, Use]]]] = {}
        self.source: ClassSource | None = None
        if loaded and (definition := loaded.definition(loaded.model)):
            self.path, self.qualified_name = definition.path, definition.qualified_name
            self.source_fingerprint = source_fingerprint(loaded)
            self.source = ClassSource(loaded, self.schema)

    @classmethod
    def from_spec(cls, spec: str) -> "PydanticTarget":
        loaded = load_class(*split_spec(spec))
        return cls(loaded.model, loaded)

    @classmethod
    def from_class(cls, model: type[BaseModel]) -> "PydanticTarget":
        """Replies go through this very class's validators. Its file, if any, gives the patch."""
        schema, loaded = json.dumps(_schema_of(model)), loaded_again(model)
        return cls(model, loaded if loaded and json.dumps(loaded.json_schema) == schema else None)

    def changes(self, edits: Sequence[Edit]) -> Changes:
        self.variant(edits)
        return self._rewrites.get(tuple(edits), ([], []))[0]

    def places(self, edits: Sequence[Edit], first: int = 0) -> list[Use]:
        self.variant(edits)
        uses = self._rewrites.get(tuple(edits), ([], []))[1]
        return [use for edit, use in uses if edit in edits[first:]]

    def fingerprint_after(self, edits: Sequence[Edit], changes: Changes) -> str:
        assert self.source is not None
        rewritten = self.source.load(changes)
        rewritten.prepare_validators()
        return source_fingerprint(rewritten)

    def findings(self) -> list[Finding]:
        if self.path is not None:
            return lint_class(self.path, self.name)
        return lint_json(json.dumps(self.schema.json_schema, indent=1), self.name)

    def _build(self, edits: tuple[Edit, ...]) -> Variant:
        schema, steps = self.schema, []
        for edit in edits:
            before, schema = schema, schema.edited([edit])
            if json.dumps(schema.json_schema) != json.dumps(before.json_schema):
                steps.append((edit, before))
        try:
            with warnings.catch_warnings(action="ignore"):
                return PydanticVariant(edits, schema, self._reader(edits, steps, schema))
        except (LoadError, PydanticUserError, SchemaError, SyntaxError, TypeError) as error:
            raise EditRefused(f"the rewritten class does not load: {error}") from error

    def _reader(self, edits: tuple[Edit, ...], steps: Steps, edited: WireSchema) -> Reader:
        if self.source:
            uses = list(self.source.uses(steps))
            changes = self.source.rewritten(steps)
            loaded = self.source.load(changes)
            self.source.check(loaded, edited)
            mends = Mends(self.source.classes, _classes_of(loaded), edited)
            listed = [(edit, each) for edit, use in uses for each in mends.made_for(edit, use)]
            self._rewrites[edits] = mends.added_to(changes, self.source.files), listed
            if self.model is self.source.loaded.model:
                return loaded.adapter if is_record(self.model) else loaded.model
        if is_record(self.model):
            raise EditRefused(f"{self.name} has no class statement to rewrite")
        for edit, before in () if self.source else steps:
            for name in code_that_may_notice(self.models[edit.model], edit, before[edit.model]):
                raise EditRefused(f"can't {edit.summary()}: {name} may depend on it")
        model = edited_class(self.models, self.schema, edited)
        _check_same(model.model_json_schema(), edited.json_schema)
        return model


class ClassSource:
    """The files of a loaded class as they were on loading, so later saves don't upset a run."""

    def __init__(self, loaded: LoadedClass, schema: WireSchema) -> None:
        self.loaded, self.classes, self._schema = loaded, _classes_of(loaded), schema
        self.files = {path: read_source(path) for path in loaded.files}
        self._repository = Repository(loaded.path, {p: file.text for p, file in self.files.items()})
        self._uses: dict[tuple[Edit, ...], list[Use]] = {}

    def uses(self, steps: Steps) -> Iterator[tuple[Edit, Use]]:
        """The uses that the edits may affect. One that can't be mended raises `BrokenUse`."""
        edits = tuple(edit for edit, _ in steps)
        for at, (edit, before) in enumerate(steps):
            if (key := edits[: at + 1]) not in self._uses:
                owner = self._definition(edit.model)
                place = owner.path, owner.qualified_name, owner.line
                found = uses_at_risk(
                    self._repository, *place, edit, edits[:at], before.effects(edit)
                )
                self._uses[key] = list(dict.fromkeys(found))
            for use in self._uses[key]:
                if use.breaks and not Mends.may_mend(edit, use):
                    raise BrokenUse(edit, use)
                yield edit, use

    def rewritten(self, steps: Steps) -> Changes:
        editors = {path: FileEditor(file.text) for path, file in self.files.items()}
        for edit, before in steps:
            definition, owner = self._definition(edit.model), self._schema[edit.model]
            editor = editors[definition.path]
            field = owner[edit.field] if edit.field in owner.names else owner.new_field(edit.field)
            present = next((f for f in before[edit.model].fields if f.name == edit.field), field)
            editor.apply(
                edit,
                editor.index.find_class(definition.qualified_name, definition.line),
                field.keys,
                list(editors.values()),
                plain=is_record(self.classes[edit.model]),
                described=self._schema.description_at(edit),
                values=present.closed_values,
            )
        pairs = [(old, old.with_text(editors[path].text())) for path, old in self.files.items()]
        return [(old, new) for old, new in pairs if old != new]

    def load(self, changes: Changes) -> LoadedClass:
        return self.loaded.revised({new.path: new.text for _, new in changes})

    def check(self, rewritten: LoadedClass, edited: WireSchema) -> None:
        """Refuse a rewrite whose class would send another schema than the edited one."""
        written, wanted = rewritten.json_schema, edited.json_schema
        if written != wanted:
            written, wanted = (without_free_values(s, self._changing) for s in (written, wanted))
        _check_same(written, wanted)

    @cached_property
    def _changing(self) -> set[str]:
        """The keywords whose values differ from load to load, as with `default=datetime.now()`."""
        loads = self._schema.json_schema, self.load([]).json_schema
        return {
            keyword
            for keyword in FREE_KEYWORDS
            for others in [FREE_KEYWORDS - {keyword}]
            if without_free_values(loads[0], others) != without_free_values(loads[1], others)
        }

    def _definition(self, model: str) -> Definition:
        definition = self.loaded.definition(self.classes[model])
        if definition is None:
            raise EditRefused(f"{model} has no class statement in the project")
        return definition


class _LabelSchema(GenerateJsonSchema):
    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Shape:
        return {"type": "number"}

    def enum_schema(self, schema: core_schema.EnumSchema) -> Shape:
        shape = super().enum_schema(schema)
        names = [member.name for member in schema["members"]]
        return shape | {MEMBER_NAMES: dict(zip(names, shape.get("enum", []), strict=False))}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Shape:
        """Where labels are sent under other names, the data still holds the labels."""
        sent: Any = schema.get("json_schema_input_schema", {})
        function: Any = schema["function"]["function"]
        with suppress(Exception):  # The function is the user's, so it may raise anything.
            names = ["N/A"] if sent.get("type") == "str" else sent.get("expected", ())
            labels = {name: _plain(function(name)) for name in names}
            is_mapped = sent.get("type") != "str" or None in labels.values()
            if is_mapped and list(labels) != list(labels.values()):
                return self.generate_inner(schema["schema"]) | {SENT_LABELS: [*labels.items()]}
        return super().function_before_schema(schema)


def _fields_of(instance: BaseModel) -> dict[str, Any]:
    # `model_dump` won't do, since it obeys `exclude`, serializers and aliases.
    return {name: _plain(value) for name, value in instance}


def _plain(value: Any) -> Any:
    if isinstance(value, RootModel):
        return _plain(value.root)
    if isinstance(value, BaseModel):
        return _fields_of(value)
    if dataclasses.is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        value = {key: _plain(item) for key, item in value.items()}
    elif isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    return to_jsonable_python(value, fallback=str)


def _classes_of(loaded: LoadedClass) -> Mapping[str, Any]:
    """The classes that edits can be made to, by name."""
    if is_record(loaded.model):
        return classes_in(loaded.adapter, loaded.model)
    return nested_models(loaded.model)


def _check_same(rewritten: dict[str, Any], edited: dict[str, Any]) -> None:
    if json.dumps(rewritten) != json.dumps(edited):
        raise EditRefused("the rewritten class would not have the edited JSON Schema")


def _schema_of(model: type[BaseModel]) -> dict[str, Any]:
    try:
        return model.model_json_schema()
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        raise LoadError(f"{model.__name__} has no JSON Schema: {describe(error)}") from error


def _record_schema(loaded: LoadedClass) -> WireSchema:
    name = loaded.model.__name__
    unaliased = JsonObjects(loaded.adapter.json_schema(by_alias=False), name).schema
    return named_like(JsonObjects(loaded.json_schema, name).schema, unaliased)


def loaded_again(cls: type) -> LoadedClass | None:
    """A class in memory as its file defines it, if it has a file in the project."""
    if "<locals>" in cls.__qualname__:
        return None
    try:
        path = Path(inspect.getfile(cls))
        return None if "site-packages" in path.parts else load_class(path, cls.__qualname__)
    except (LoadError, OSError, TypeError):
        return None
