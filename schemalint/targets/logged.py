"""The schema in a logged request, together with the source that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from schemalint.edits import Edit
from schemalint.finding import Finding
from schemalint.rewrite.repository import Use
from schemalint.schema.json_tree import Node
from schemalint.targets.fingerprints import digest
from schemalint.targets.json_objects import JsonObjects, check_schema, named_like
from schemalint.targets.json_target import JsonVariant
from schemalint.targets.shapes import Shapes
from schemalint.targets.variant import Changes, Target, Variant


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
