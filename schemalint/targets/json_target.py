"""A JSON Schema as a target: from a file, a dict, or a logged request."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from schemalint.edits import Edit, EditRefused, Effect
from schemalint.finding import Finding
from schemalint.rewrite.repository import Repository, Use
from schemalint.rewrite.uses import key_uses
from schemalint.rules.linter import lint_json
from schemalint.schema.json_tree import Node
from schemalint.targets.fingerprints import digest
from schemalint.targets.json_objects import JsonObjects, check_schema, named_like
from schemalint.targets.json_source import JsonSource
from schemalint.targets.shapes import Shapes
from schemalint.targets.variant import BrokenUse, Changes, Target, Variant

_UNSEEN_BY_CODE = {Effect.TEXT, Effect.ORDER, Effect.LABEL_ORDER, Effect.REQUIRED}


@dataclass(frozen=True, eq=False)
class JsonVariant(Variant):
    sent: Node

    @property
    def json_schema(self) -> Node:
        return self.sent

    def validate(self, data: Any) -> dict[str, Any]:
        """The schema has passed it already, and there is no code that could refuse it."""
        root = self.schema.root
        if not root.fields[0].sent or not isinstance(data, dict):
            data = {root.fields[0].name: data}
        absent = {each.name: each.node.get("default") for each in root.fields}
        return absent | dict(self.shapes.by_attribute(data, self.shapes.root))


class JsonTarget(Target):
    """A field goes by its original key. Nothing maps a new key back for the user's code."""

    keeps_names = False

    def __init__(self, schema: Node, name: str, source: JsonSource | None = None) -> None:
        super().__init__()
        self.name = re.sub(r"[^\w-]+", "_", name)
        check_schema(schema, self.name)
        self.source = source
        self._objects = JsonObjects(schema, self.name)
        self.schema = self._objects.schema
        self.fingerprint = self.source_fingerprint = digest(schema)
        if source:
            self.path, self.qualified_name = source.file.path, source.name
            self.spec = f"{self.path}:{source.name}"

    @classmethod
    def of(cls, source: JsonSource) -> "JsonTarget":
        return cls(source.wrapped.schema, source.wrapped.name or source.name, source)

    @property
    def settings(self) -> Any:
        """What its source says around the schema, such as `strict` or a tool's description."""
        return self.source.wrapped.with_schema({}) if self.source else {}

    def changes(self, edits: Sequence[Edit]) -> Changes:
        return self._changes(self.variant(edits).json_schema)

    def places(self, edits: Sequence[Edit], first: int = 0) -> list[Use]:
        return [use for edit, use in self._uses(edits) if edit in edits[first:]]

    def fingerprint_after(self, edits: Sequence[Edit], changes: Changes) -> str:
        return digest(self.variant(edits).json_schema)

    def findings(self) -> list[Finding]:
        return lint_json(json.dumps(self._objects.original, indent=1), self.name)

    def _build(self, edits: tuple[Edit, ...]) -> Variant:
        if any(Effect.WIRE_LABEL in edit.effects for edit in edits):
            raise EditRefused("a JSON Schema can't map a label's new name back for your code")
        edited = self.schema.edited(edits)
        sent = self._objects.sent(edited)
        if self._changes(sent):
            for edit, use in self._uses(edits):
                if use.breaks:
                    raise BrokenUse(edit, use)
        return JsonVariant(edits, edited, sent)

    def _uses(self, edits: Sequence[Edit]) -> Iterator[tuple[Edit, Use]]:
        for edit in edits:
            if edit.model in self.schema.objects:
                owner = self.schema[edit.model]
                if edit.field in owner.names:
                    keys = [edit.field] if edit.effects_on(owner) - _UNSEEN_BY_CODE else []
                else:  # A new key arrives wherever all the old ones do.
                    keys = owner.names[:1] if Effect.NEW_FIELD in edit.effects else []
                yield from (
                    (edit, u) for key in keys for u in key_uses(self._repository, key, edit)
                )

    @cached_property
    def _repository(self) -> Repository:
        assert self.source is not None
        return Repository(self.source.file.path, {self.source.file.path: self.source.file.text})

    def _changes(self, sent: Node) -> Changes:
        if self.source is None or json.dumps(sent) == json.dumps(self._objects.original):
            return []
        return [(self.source.file, self.source.rewritten(sent))]


@dataclass(frozen=True, eq=False)
class LoggedVariant(JsonVariant):
    written: Variant

    @property
    def shapes(self) -> Shapes:
        return self.written.shapes

    def validate(self, data: Any) -> dict[str, Any]:
        return self.written.validate(data)


class LoggedTarget(Target):
    """The schema in a logged request, together with the source that it came from.

    An SDK changes a schema on its way out, so each edit is made to both forms.
    """

    def __init__(self, logged: Node, written: Target) -> None:
        super().__init__()
        check_schema(logged, written.name)
        self._written = written
        self.name, self.path, self.schema = written.name, written.path, written.schema
        self.spec, self.source_fingerprint = written.spec, written.source_fingerprint
        self.fingerprint = digest([logged, written.fingerprint])
        self._objects = JsonObjects(logged, written.name)
        self._logged = named_like(self._objects.schema, written.schema)

    @property
    def written(self) -> Target:
        return self._written

    def changes(self, edits: Sequence[Edit]) -> Changes:
        return self.written.changes(edits)

    def places(self, edits: Sequence[Edit], first: int = 0) -> list[Use]:
        return self.written.places(edits, first)

    def fingerprint_after(self, edits: Sequence[Edit], changes: Changes) -> str:
        return self.written.fingerprint_after(edits, changes)

    def findings(self) -> list[Finding]:
        return self.written.findings()

    def _build(self, edits: tuple[Edit, ...]) -> Variant:
        written, sent = self.written.variant(edits), self._logged.edited(edits)
        return LoggedVariant(edits, written.schema, self._objects.sent(sent), written)
