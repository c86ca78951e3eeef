"""A Pydantic model, a dataclass or a TypedDict as a target."""

import ast
import dataclasses
import inspect
import json
import platform
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PydanticUndefinedAnnotation, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from schemalint.edits import Edit, EditRefused, NameNull
from schemalint.errors import SchemalintError
from schemalint.finding import Finding, relative
from schemalint.rewrite.editor import FileEditor
from schemalint.rewrite.files import read_source
from schemalint.rewrite.repository import Repository, Use
from schemalint.rewrite.uses import uses_at_risk
from schemalint.rules.linter import lint_class, lint_json
from schemalint.schema.json_tree import Node, reached, without
from schemalint.schema.wire import WireField, WireObject, WireSchema
from schemalint.targets.fingerprints import (
    FREE_KEYWORDS,
    fingerprint,
    source_fingerprint,
    without_free_values,
)
from schemalint.targets.json_objects import JsonObjects, named_like
from schemalint.targets.live import Objects, SentField, code_that_may_notice, edited_reader
from schemalint.targets.loading import (
    Definition,
    LoadedClass,
    LoadError,
    describe,
    load_class,
    split_spec,
)
from schemalint.targets.mending import Mends
from schemalint.targets.models import Reader
from schemalint.targets.shapes import Shapes
from schemalint.targets.variant import BrokenUse, Changes, Target, Variant

Steps = Sequence[tuple[Edit, WireSchema]]  # Each edit comes with the schema that it is made to.


@dataclass(frozen=True, eq=False)
class PydanticVariant(Variant):
    reader: Reader

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes(replace(self.schema, json_schema=self.reader.label_schema()))

    def validate(self, data: Any) -> dict[str, Any]:
        if isinstance(read := self.reader.validate(data), dict):
            return read
        errors: list[InitErrorDetails] = [
            {"type": PydanticCustomError(kind, message), "loc": place, "input": data}
            for kind, place, message in read
        ]
        raise ValidationError.from_exception_data(self.name, errors)


class PydanticTarget(Target):
    """A variant exists only if the rewritten class has exactly the edited JSON Schema."""

    def __init__(self, model: Any, loaded: LoadedClass | None) -> None:
        """`model` is a class in memory. With None, it is the one that was loaded."""
        super().__init__()
        is_loaded = loaded is not None and (model is None or model is loaded.model)
        self.reader = reader = reader_of(loaded) if loaded and is_loaded else Reader(model)
        self.name = reader.name
        self.spec = f"{loaded.path}:{loaded.name}" if loaded else None
        self._is_record = self.name in reader.records
        json_schema = loaded.json_schema if loaded else _schema_of(model)
        self.schema = (_record_schema if self._is_record else _wire_schema)(reader, json_schema)
        self.fingerprint = fingerprint(reader, self.schema.json_schema, loaded)
        self._variants[()] = PydanticVariant((), self.schema, reader)
        self._rewrites: dict[tuple[Edit, ...], tuple[Changes, list[tuple[Edit, Use]]]] = {}
        self.source: ClassSource | None = None
        if loaded and (definition := loaded.definition_of()):
            self.path, self.qualified_name = definition.path, definition.qualified_name
            self.source_fingerprint = source_fingerprint(loaded)
            self.source = ClassSource(loaded, self.schema)

    @classmethod
    def from_spec(cls, spec: str) -> "PydanticTarget":
        return cls(None, load_class(*split_spec(spec)))

    @classmethod
    def from_class(cls, model: type[BaseModel]) -> "PydanticTarget":
        """Replies go through this very class's validators. Its file, if any, gives the patch."""
        schema, loaded = json.dumps(_schema_of(model)), loaded_again(model)
        return cls(model, loaded if loaded and json.dumps(loaded.json_schema) == schema else None)

    @property
    def model(self) -> Any:
        """The class itself, which only our own interpreter can give."""
        return self.reader.model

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
        except (LoadError, SyntaxError, TypeError) as error:
            raise EditRefused(f"the rewritten class does not load: {error}") from error

    def _reader(self, edits: tuple[Edit, ...], steps: Steps, edited: WireSchema) -> Reader:
        if self.source:
            uses = list(self.source.uses(steps))
            changes = self.source.rewritten(steps)
            loaded = self.source.load(changes)
            self.source.check(loaded, edited)
            mends = Mends(self.source.reader, reader_of(loaded), edited)
            listed = [(edit, each) for edit, use in uses for each in mends.made_for(edit, use)]
            self._rewrites[edits] = mends.added_to(changes, self.source.files), listed
            if self.reader is self.source.reader:
                return reader_of(loaded)
        if self._is_record:
            raise EditRefused(f"{self.name} has no class statement to rewrite")
        for edit, before in () if self.source else steps:
            owner, effects = before[edit.model], {effect.name for effect in edit.effects}
            orders = owner.names, edit.arrange(owner).names
            if name := code_that_may_notice(self.reader, edit.model, edit.field, effects, *orders):
                raise EditRefused(f"can't {edit.summary()}: {name} may depend on it")
        reader = edited_reader(self.reader, sent_objects(self.schema), sent_objects(edited))
        _check_same(reader.json_schema(), edited.json_schema)
        return reader


class ClassSource:
    """The files of a loaded class as they were on loading, so later saves don't upset a run."""

    def __init__(self, loaded: LoadedClass, schema: WireSchema) -> None:
        self.loaded, self.reader, self._schema = loaded, reader_of(loaded), schema
        self.files = {path: read_source(path) for path in loaded.files}
        self._repository = Repository(loaded.path, {p: file.text for p, file in self.files.items()})
        self._uses: dict[tuple[Edit, ...], list[Use]] = {}

    def uses(self, steps: Steps) -> Iterator[tuple[Edit, Use]]:
        """The uses that the edits may affect. One that can't be mended raises `BrokenUse`."""
        edits = tuple(edit for edit, _ in steps)
        if edits and (path := self._too_new):
            raise SchemalintError(
                f"schemalint runs on Python {platform.python_version()}, which is too old to "
                f"rewrite {relative(path)}. Install it again with your project's version or a "
                "later one, as with `uv tool install --python 3.14`"
            )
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
                plain=edit.model in self.reader.records,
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
    def _too_new(self) -> Path | None:
        """A file that the project's Python has read, and ours can't."""
        for path, file in self.files.items():
            try:
                ast.parse(file.text)
            except SyntaxError:
                return path
        return None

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
        definition = self.loaded.definition_of(model)
        if definition is None:
            raise EditRefused(f"{model} has no class statement in the project")
        return definition


def reader_of(loaded: LoadedClass) -> Reader:
    if (reader := loaded.reader) is None:
        raise LoadError(f"{loaded.name} is no class")
    return reader


def sent_objects(schema: WireSchema) -> Objects:
    def sent(field: WireField) -> SentField:
        nulls = [name for name, label in field.renamed_labels.items() if label is None]
        names = (each.name for each in dataclasses.fields(SentField) if hasattr(field, each.name))
        spellings = NameNull("", field.name, nulls[0]).spellings if nulls else ()
        return SentField(**{name: getattr(field, name) for name in names}, null_spellings=spellings)

    return {
        name: (schema.description_of(name), {field.name: sent(field) for field in owner.fields})
        for name, owner in schema.objects.items()
    }


def _check_same(rewritten: dict[str, Any], edited: dict[str, Any]) -> None:
    if json.dumps(rewritten) != json.dumps(edited):
        raise EditRefused("the rewritten class would not have the edited JSON Schema")


def _schema_of(model: type[BaseModel]) -> Node:
    try:
        return Reader(model).json_schema()
    except PydanticUndefinedAnnotation as error:
        raise LoadError(f"{model.__name__} has no JSON Schema: {describe(error)}") from error


def _record_schema(reader: Reader, json_schema: Node) -> WireSchema:
    unaliased = JsonObjects(reader.unaliased_schema(), reader.name).schema
    return named_like(JsonObjects(json_schema, reader.name).schema, unaliased)


def _wire_schema(reader: Reader, json_schema: Node) -> WireSchema:
    """`json_schema` is the class's own. An object that is no model is listed, but not editable."""
    root, models = reader.name, reader.declared()
    definitions = json_schema.get("$defs", {})
    is_recursive = "$ref" in json_schema and models[root] is not None
    top = json_schema["$ref"].rpartition("/")[2] if is_recursive else None
    nested = {re.sub(r"[^\w.-]", "_", name): name for name in list(models)[1:]}
    keys = [key for key, node in definitions.items() if "properties" in node and key != top]
    names = {top: root} | {key: nested.get(key, key) for key in keys}
    others = without(definitions, *filter(None, names))

    def linked(field: WireField) -> WireField:
        held = tuple(names[key] for key in reached(field.node, others) if key in names)
        return replace(field, objects=held, definitions=definitions)

    objects = {}
    for key, name in names.items():
        node = json_schema if key is None else definitions[key]
        declared = models.get(name)
        if name not in models:  # It is a record, or one of two models with one name.
            unaliased = reader.unaliased_schema()["$defs"].get(key, node)
            pairs = zip(unaliased["properties"], node["properties"], strict=False)
            fields = [_field(attribute, [sent], node) for attribute, sent in pairs]
        elif declared is None:
            fields = [WireField("root", ("root",), without(node, "$defs"), sent=False)]
        else:
            fields = [_field(each, keys, node, titled=titled) for each, keys, titled in declared]
        editable = declared is not None and "properties" in node
        new_key = partial(reader.new_key, name)
        objects[name] = WireObject(name, tuple(map(linked, fields)), key, editable, new_key)
    return WireSchema(json_schema, objects)


def _field(name: str, keys: list[str], owner: Node, *, titled: bool = False) -> WireField:
    node, required = owner.get("properties", {}).get(keys[0]), keys[0] in owner.get("required", [])
    return WireField(name, tuple(keys), node or {}, required, node is not None, titled=titled)


def loaded_again(cls: type) -> LoadedClass | None:
    """A class in memory as its file defines it, if it has a file in the project."""
    if "<locals>" in cls.__qualname__:
        return None
    try:
        path = Path(inspect.getfile(cls))
        return None if "site-packages" in path.parts else load_class(path, cls.__qualname__)
    except (LoadError, OSError, TypeError):
        return None
