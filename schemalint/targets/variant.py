"""A target is a schema that can be edited and measured. A variant is one under some edits."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from schemalint.edits import Edit, EditRefused
from schemalint.finding import Finding
from schemalint.rewrite.files import SourceFile
from schemalint.rewrite.repository import Use
from schemalint.schema.wire import WireSchema
from schemalint.targets.shapes import Shapes

Changes = list[tuple[SourceFile, SourceFile]]  # Each changed file is listed before and after.


class BrokenUse(EditRefused):
    """The edit could be written, but the user's program would no longer work."""

    def __init__(self, edit: Edit, use: Use) -> None:
        super().__init__(f"can't {edit.summary()}: {use}")
        self.edit, self.use = edit, use


@dataclass(frozen=True, eq=False)
class Variant(ABC):
    """What is sent under some edits, and how the replies to it are read."""

    edits: tuple[Edit, ...]
    schema: WireSchema

    @property
    def name(self) -> str:
        return self.schema.root.name

    @property
    def json_schema(self) -> dict[str, Any]:
        return self.schema.json_schema

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes(self.schema)

    def wire_name(self, model: str, field: str) -> str:
        return self.schema[model][field].wire_name

    @abstractmethod
    def validate(self, data: Any) -> dict[str, Any]:
        """A reply's JSON data under the attribute names. Raises Pydantic's `ValidationError`."""

    def to_wire(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values under the names and in the order of the schema. Absent ones stay absent."""
        return dict(self.shapes.to_wire(values, self.shapes.root))


class Target(ABC):
    name: str
    schema: WireSchema  # This is the schema before any edit.
    fingerprint: str  # It covers all that a measurement depends on.
    spec: str | None = None  # With this, `load_target` finds the target again.
    # These three are set if it has source to rewrite.
    path: Path | None = None
    qualified_name = ""
    source_fingerprint: str | None = None
    keeps_names = True  # The user's code goes on reading a renamed field by its old name.

    def __init__(self) -> None:
        self._variants: dict[tuple[Edit, ...], Variant] = {}
        self.left_out: dict[tuple[str, str], BrokenUse] = {}  # It is keyed by field and kind.

    @property
    def written(self) -> "Target":
        """The target in the form that the project's source has."""
        return self

    def objection_to(self, edit: Edit) -> str | None:
        """Why no edit of this kind can be made there, if that is known without trying it."""
        return None

    def variant(self, edits: Sequence[Edit] = ()) -> Variant:
        """Raises `EditRefused` unless the edits can be written as measured, and break nothing."""
        key = tuple(edits)
        if key not in self._variants:
            try:
                self._variants[key] = self._build(key)
            except BrokenUse as refusal:
                self.left_out.setdefault((refusal.edit.path, refusal.edit.kind), refusal)
                raise
        return self._variants[key]

    @abstractmethod
    def changes(self, edits: Sequence[Edit]) -> Changes:
        """The files that the edits change, with the constructors that they mend."""

    @abstractmethod
    def places(self, edits: Sequence[Edit], first: int = 0) -> list[Use]:
        """The uses that the edits from `first` on mend or may affect."""

    @abstractmethod
    def fingerprint_after(self, edits: Sequence[Edit], changes: Changes) -> str:
        """What `source_fingerprint` will be once the changes are written."""

    @abstractmethod
    def findings(self) -> list[Finding]:
        """What the default rules say of the schema, taken as sent to an LLM."""

    @abstractmethod
    def _build(self, edits: tuple[Edit, ...]) -> Variant: ...
