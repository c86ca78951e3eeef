"""Edits: plain data about one schema. Rules propose them, the search combines them.

`model` is the name of the class that owns the field. `field` and `before` are attribute
names, which no edit changes. Edits apply in the order given.
"""

import dataclasses
import inspect
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from textwrap import TextWrapper, shorten
from typing import TYPE_CHECKING, ClassVar, Literal, Self, cast

from schemalint.errors import SchemalintError
from schemalint.schema.json_tree import Node, alternatives, choices, parts, resolve, update

if TYPE_CHECKING:
    from schemalint.schema.wire import WireObject

Label = str | int | float | bool

# In free text under `NameNull`, these mean null, whatever their case or final full stop.
NO_VALUE = ("", "n/a", "none", "null", "unknown", "not mentioned", "not specified")

_NULL = {"type": "null"}
_NEW_TYPES: dict[str, Node] = {
    "str": {"type": "string"},
    "list[str]": {"items": {"type": "string"}, "type": "array"},
    "float": {"type": "number"},
}
_BOUNDS = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}
# The width leaves room for an indent and the quotes.
_DOCSTRING = TextWrapper(width=78, break_long_words=False, break_on_hyphens=False)
_ABOUT_THE_FIELD = {"default", "deprecated", "description", "examples", "readOnly", "title"}


def spelling_of(text: str) -> str:
    """The form in which a text is compared with the names for null."""
    return text.strip(" .").lower()


class EditRefused(SchemalintError):
    """The edit can't be expressed on this schema, or would break it."""


class Effect(Enum):
    """What an edit may change for the model, and for the code that uses the schema."""

    ORDER = auto()  # The fields come in another order.
    WIRE_NAME = auto()  # The key in a reply changes, and the attribute stays.
    NEW_FIELD = auto()  # A required field is added, at any position.
    REMOVED_FIELD = auto()
    REQUIRED = auto()  # A default goes.
    OPTIONAL = auto()  # A reply may leave the key out.
    FEWER_VALUES = auto()  # A value that was valid may no longer be.
    MORE_VALUES = auto()  # Null or a new label becomes valid.
    LABEL_ORDER = auto()
    WIRE_LABEL = auto()  # A label in a reply changes, and the validated value stays.
    TEXT = auto()  # A description changes.


@dataclass(frozen=True)
class _Edit:
    """What each kind of edit defines. `arrange` and `change` refuse one that does not apply."""

    model: str
    field: str
    effects: ClassVar[frozenset[Effect]]  # An edit of this kind may have any of these.

    def shorthand(self) -> str:
        """A word or two for a table, where `summary` is a sentence."""
        return f"{cast(Edit, self).kind} {self.field}"

    def arrange(self, owner: "WireObject") -> "WireObject":
        """The object's fields afterwards. This needs only their names, and none of their types."""
        return owner.with_field(owner[self.field])

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        """Change a copy of the field's JSON Schema in place, or replace one of `definitions`."""

    def change_owner(self, node: Node) -> None:
        """Change the keywords of the object's own JSON Schema in place."""

    def effects_on(self, owner: "WireObject") -> frozenset[Effect]:
        return self.effects

    def keeps(self, value: object) -> bool:
        """Whether a value that the field took before still reaches the user's code as it is."""
        return True

    def merged_with(self, earlier: "Edit") -> "Edit | None":
        """One edit in place of an earlier one on the same field and this one, if there is one."""
        return None

    def anchored(self, old: str | None, new: str | None) -> Self:
        """The same edit, but placing its field ahead of `new` if it was ahead of `old`."""
        return self

    def reworded(self, old: str, new: str) -> Self:
        """The same edit, but adding to the description `new` if it added to `old`."""
        return self

    @property
    def new_key(self) -> str | None:
        """The name that it gives a field, if any."""
        return None

    @property
    def null_name(self) -> str | None:
        """What it has the model say in the place of null, if anything."""
        return None

    @property
    def path(self) -> str:
        return f"{self.model}.{self.field}" if self.field else self.model


@dataclass(frozen=True)
class Move(_Edit):
    """Put a field just ahead of another, or last when `before` is None."""

    before: str | None
    kind: Literal["move"] = "move"
    effects = frozenset({Effect.ORDER})

    def summary(self) -> str:
        return f"move {self.path} {_place(self.before)}"

    def arrange(self, owner: "WireObject") -> "WireObject":
        moved = owner[self.field]
        if self.before == self.field:
            return owner
        return owner.without(self.field).inserted(moved, self.before)

    def anchored(self, old: str | None, new: str | None) -> Self:
        return replace(self, before=new) if self.before == old else self


@dataclass(frozen=True)
class Rename(_Edit):
    """Change the name that the LLM sees, and keep the attribute."""

    name: str
    kind: Literal["rename"] = "rename"
    effects = frozenset({Effect.WIRE_NAME})

    @property
    def new_key(self) -> str:
        return self.name

    def summary(self) -> str:
        return f"rename {self.path} to {self.name}"

    def shorthand(self) -> str:
        return f"{self.field}→{self.name}"

    def arrange(self, owner: "WireObject") -> "WireObject":
        old = owner[self.field]
        _check_free(self, self.name, owner)
        follows = not old.titled and old.node.get("title") == _title(old.wire_name)
        node = old.node | {"title": _title(self.name)} if follows else old.node
        return owner.with_field(replace(old, keys=(self.name, *old.keys), node=node))

    def merged_with(self, earlier: "Edit") -> "Edit | None":
        if isinstance(earlier, AddField):
            return replace(earlier, field=self.name)
        return self if isinstance(earlier, Rename) else None


@dataclass(frozen=True)
class AddField(_Edit):
    """Add a required field ahead of another, or last when `before` is None."""

    before: str | None
    type: Literal["str", "list[str]", "float"] = "str"
    description: str | None = None
    min_length: int | None = None
    max_length: int | None = None
    kind: Literal["add"] = "add"
    effects = frozenset({Effect.NEW_FIELD})

    @property
    def new_key(self) -> str:
        return self.field

    def summary(self) -> str:
        details = [self.type, _lengths(self), "described" if self.description else ""]
        return f"add {self.path} ({', '.join(filter(None, details))}) {_place(self.before)}"

    def shorthand(self) -> str:
        traits = [_lengths(self) and "bounded", self.description and "described"]
        listed = ", ".join(filter(None, traits))
        return f"+{self.field}" + (f" ({listed})" if listed else "")

    def arrange(self, owner: "WireObject") -> "WireObject":
        if self.field in owner.names:
            raise EditRefused(f"{self.path} exists already")
        if not _is_field_name(self.field):
            raise EditRefused(f"{self.field!r} can't be the name of a field")
        new = owner.new_field(self.field)
        for key in (self.field, new.wire_name):
            _check_free(self, key, owner)
        return owner.inserted(replace(new, node={"title": _title(new.wire_name)}), self.before)

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        update(node, **_NEW_TYPES[self.type], description=self.description)
        if _lengths(self):
            _bound(self, node)

    def anchored(self, old: str | None, new: str | None) -> Self:
        return replace(self, before=new) if self.before == old else self


@dataclass(frozen=True)
class RemoveField(_Edit):
    kind: Literal["remove"] = "remove"
    effects = frozenset({Effect.REMOVED_FIELD})

    def summary(self) -> str:
        return f"remove {self.path}"

    def arrange(self, owner: "WireObject") -> "WireObject":
        if owner.fields == (owner[self.field],):
            raise EditRefused(f"{self.path} is the only field")
        return owner.without(self.field)


@dataclass(frozen=True)
class Describe(_Edit):
    """An empty description removes the one that is there."""

    description: str
    kind: Literal["describe"] = "describe"
    effects = frozenset({Effect.TEXT})

    def summary(self) -> str:
        return _describing(self)

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        update(node, description=self.description or None)

    def reworded(self, old: str, new: str) -> Self:
        return replace(self, description=self.description.replace(old, new, 1))

    def merged_with(self, earlier: "Edit") -> "Edit | None":
        if isinstance(earlier, AddField):
            return replace(earlier, description=self.description or None)
        return None


@dataclass(frozen=True)
class DescribeClass(_Edit):
    """Set the class's docstring, or remove it with an empty one."""

    field: str = dataclasses.field(default="", kw_only=True)
    description: str
    kind: Literal["docstring"] = "docstring"
    effects = frozenset({Effect.TEXT})

    @property
    def text(self) -> str:
        """As it is sent. A docstring keeps its line breaks and loses its indent."""
        lines = self.description.strip().splitlines()
        return inspect.cleandoc("\n".join(_DOCSTRING.fill(line).rstrip() for line in lines))

    def summary(self) -> str:
        return _describing(self)

    def shorthand(self) -> str:
        return f"describe {self.model}"

    def arrange(self, owner: "WireObject") -> "WireObject":
        return owner

    def change_owner(self, node: Node) -> None:
        update(node, description=self.text or None)


@dataclass(frozen=True)
class BoundLength(_Edit):
    """Set both bounds on the length of a text or a list; None removes one."""

    min_length: int | None
    max_length: int | None
    kind: Literal["bound"] = "bound"
    effects = frozenset({Effect.FEWER_VALUES})

    def summary(self) -> str:
        return f"give {self.path} {_lengths(self) or 'any length'}"

    def arrange(self, owner: "WireObject") -> "WireObject":
        return _check_unmapped(self, owner)

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        _bound(self, node)
        if not self.keeps(node.get("default")):
            raise EditRefused(f"the default of {self.path} is not within the bounds")

    def keeps(self, value: object) -> bool:
        return not isinstance(value, str | list) or (
            (self.min_length or 0) <= len(value) <= (self.max_length or len(value))
        )

    def merged_with(self, earlier: "Edit") -> "Edit | None":
        if isinstance(earlier, AddField):
            return replace(earlier, min_length=self.min_length, max_length=self.max_length)
        return None


@dataclass(frozen=True)
class SetLabels(_Edit):
    """Reorder a closed label list, or extend it. No label may be dropped."""

    labels: tuple[Label, ...]
    kind: Literal["labels"] = "labels"
    effects = frozenset({Effect.LABEL_ORDER, Effect.MORE_VALUES})

    def summary(self) -> str:
        return f"list the labels of {self.path} as {_listed(self.labels)}"

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        lists = []
        for part in parts(node):
            if (name := part.get("$ref", "").rpartition("/")[2]) in definitions:
                part = definitions[name] = dict(definitions[name])
            lists += [part] if choices(part) else []
        if len(lists) != 1:
            raise EditRefused(f"{self.path} does not have one list of labels")
        present = choices(lists[0])
        nulls = [None] if None in present and "null" in _types(lists[0]) else []
        self.check([label for label in present if label not in nulls])
        if len(self.labels) > 1:
            update(lists[0], const=None, enum=[*self.labels, *nulls])

    def check(self, present: Sequence[object]) -> None:
        if len(set(self.labels)) < len(self.labels):
            raise EditRefused(f"a label of {self.path} is listed twice")
        for label in present:
            if label not in self.labels:
                raise EditRefused(f"the label {label!r} of {self.path} can't be dropped")
        if {type(label) for label in self.labels} != {type(label) for label in present}:
            raise EditRefused(f"a new label of {self.path} is not of the others' type")

    def effects_on(self, owner: "WireObject") -> frozenset[Effect]:
        present = [label for labels in owner[self.field].label_lists for label in labels]
        adds = any(label not in present for label in self.labels)
        return self.effects if adds else self.effects - {Effect.MORE_VALUES}


@dataclass(frozen=True)
class RenameLabels(_Edit):
    """Send each label under a name, and map the reply back. `labels` lists them all."""

    labels: tuple[Label, ...]
    names: tuple[str, ...]
    kind: Literal["label-names"] = "label-names"
    effects = frozenset({Effect.WIRE_LABEL})

    @property
    def renamed(self) -> dict[str, Label]:
        """The label behind each new name."""
        pairs = zip(self.names, self.labels, strict=False)
        return {name: label for name, label in pairs if name != label}

    def summary(self) -> str:
        changes = _listed([f"{label} as {name}" for name, label in self.renamed.items()])
        return f"rename labels of {self.path}, sending {changes}"

    def arrange(self, owner: "WireObject") -> "WireObject":
        old, names = owner[self.field], {name for name in self.names if name.strip()}
        if not len(names) == len(self.names) == len(self.labels) > 1:
            raise EditRefused(f"each label of {self.path} needs a name of its own")
        if not self.renamed or old.renamed_labels:
            raise EditRefused(f"the labels of {self.path} have their names already")
        for name, label in self.renamed.items():
            # The user's code still builds instances from the old labels.
            if name in map(str, self.labels) and name != str(label):
                raise EditRefused(f"the name {name} is another label of {self.path}")
        return owner.with_field(replace(old, renamed_labels=self.renamed))

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        value = _only_value(self, node)
        present = choices(resolve(value, {"$defs": definitions}))
        if sorted(map(repr, present)) != sorted(map(repr, self.labels)):
            raise EditRefused(f"the labels of {self.path} are not those that were named")
        update(value, **{"$ref": None}, enum=list(self.names), type="string")


@dataclass(frozen=True)
class NameNull(_Edit):
    """Send a name in place of null, and map the reply back.

    A closed list gains the name as a label. A boolean becomes the labels "yes", "no" and the name.
    Free text is sent as a plain string, in which the name and `NO_VALUE` are read as null.
    """

    name: str
    kind: Literal["null-name"] = "null-name"
    effects = frozenset({Effect.WIRE_LABEL, Effect.FEWER_VALUES})

    @property
    def null_name(self) -> str:
        return self.name

    def sent(self, values: Sequence[Label]) -> dict[str, Label | None]:
        """The value behind each name, given the field's closed list of values, if it has one."""
        names = (("no", "yes")[each] if isinstance(each, bool) else str(each) for each in values)
        return {**dict(zip(names, values, strict=True)), self.name: None}

    @property
    def spellings(self) -> tuple[str, ...]:
        """What is read as null in free text, once that is in lower case and stripped."""
        return tuple(dict.fromkeys([*NO_VALUE, spelling_of(self.name)]))

    def effects_on(self, owner: "WireObject") -> frozenset[Effect]:
        is_text = not owner[self.field].closed_values
        return self.effects if is_text else self.effects - {Effect.FEWER_VALUES}

    def keeps(self, value: object) -> bool:
        """This holds for free text. A closed list keeps all its values."""
        return not isinstance(value, str) or spelling_of(value) not in self.spellings

    def summary(self) -> str:
        if self.name == "null":
            return f'read the text "null" as null in {self.path}'
        return f'send "{self.name}" in place of null for {self.path}'

    def shorthand(self) -> str:
        return f"{self.field}: {self.name}"

    def arrange(self, owner: "WireObject") -> "WireObject":
        old = owner[self.field]
        if old.renamed_labels:
            raise EditRefused(f"the labels of {self.path} have their names already")
        sent = self.sent(old.closed_values)
        if not self.name.strip() or len(sent) <= len(old.closed_values):
            raise EditRefused(f"null needs a name of its own in {self.path}")
        return owner.with_field(replace(old, renamed_labels=sent))

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        options = alternatives(node, {"$defs": definitions})
        others = [each for each in options if each.get("type") != "null"]
        if len(others) != 1 or not (len(options) > 1 or None in choices(others[0])):
            raise EditRefused(f"{self.path} is not one type or null")
        value = others[0]
        values = closed_values(value)
        is_text = value.get("type") == "string" and value.keys() - _ABOUT_THE_FIELD == {"type"}
        if not (values or is_text):
            raise EditRefused(f"{self.path} is not a list of labels, a boolean or free text")
        if not (values or self.keeps(node.get("default"))):
            raise EditRefused(f"the default of {self.path} would be read as null")
        gone = dict.fromkeys(node.keys() & {"anyOf", "oneOf", "$ref", "const"})
        update(node, **gone, enum=list(self.sent(values)) if values else None, type="string")


@dataclass(frozen=True)
class SetPattern(_Edit):
    """Hold a text to a regular expression."""

    pattern: str
    kind: Literal["pattern"] = "pattern"
    effects = frozenset({Effect.FEWER_VALUES})

    def summary(self) -> str:
        return f"give {self.path} the pattern {self.pattern}"

    def arrange(self, owner: "WireObject") -> "WireObject":
        return _check_unmapped(self, owner)

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        options = [option for option in node.get("anyOf", [node]) if option != _NULL]
        fixed = {"enum", "const", "format", "pattern"}
        if len(options) != 1 or _type_of(options[0]) != "string" or options[0].keys() & fixed:
            raise EditRefused(f"{self.path} is not free text")
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise EditRefused(f"the pattern for {self.path} is not valid: {error}") from None
        if not self.keeps(node.get("default")):
            raise EditRefused(f"the default of {self.path} does not match the pattern")
        update(options[0], pattern=self.pattern)

    def keeps(self, value: object) -> bool:
        return not isinstance(value, str) or bool(re.search(self.pattern, value))


@dataclass(frozen=True)
class NarrowToLabels(_Edit):
    """Turn free text, or the entries of a list of it, into a closed list of labels."""

    labels: tuple[str, ...]
    kind: Literal["narrow"] = "narrow"
    effects = frozenset({Effect.FEWER_VALUES})

    def summary(self) -> str:
        return f"narrow {self.path} to {_listed(self.labels)}"

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        value = _only_value(self, node)
        if _type_of(value) != "string" or value.keys() - _ABOUT_THE_FIELD != {"type"}:
            raise EditRefused(f"{self.path} is not free text")
        if not len(set(self.labels)) == len(self.labels) > 1:
            raise EditRefused(f"{self.path} needs two or more labels, each listed once")
        if not self.keeps(node.get("default")):
            raise EditRefused(f"the default of {self.path} is not among the labels")
        update(value, enum=[*self.labels, *([None] if "null" in _types(value) else [])])

    def keeps(self, value: object) -> bool:
        entries = value if isinstance(value, list) else [value]
        return all(each in (None, *self.labels) for each in entries)


@dataclass(frozen=True)
class MakeNullable(_Edit):
    kind: Literal["nullable"] = "nullable"
    effects = frozenset({Effect.MORE_VALUES})

    def summary(self) -> str:
        return f"allow null for {self.path}"

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        value = {key: node[key] for key in node if key not in _ABOUT_THE_FIELD}
        options = value["anyOf"] if list(value) == ["anyOf"] else [value]
        if value and not any("null" in _types(each) or None in choices(each) for each in options):
            update(node, **{**dict.fromkeys(value), "anyOf": [*options, dict(_NULL)]})


@dataclass(frozen=True)
class MakeRequired(_Edit):
    """Drop a field's default."""

    kind: Literal["required"] = "required"
    effects = frozenset({Effect.REQUIRED})

    def summary(self) -> str:
        return f"make {self.path} required"

    def arrange(self, owner: "WireObject") -> "WireObject":
        return owner.with_field(replace(owner[self.field], required=True))

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        update(node, default=None)


@dataclass(frozen=True)
class MakeOptional(_Edit):
    """Give a required field that may be null the default None."""

    kind: Literal["optional"] = "optional"
    effects = frozenset({Effect.OPTIONAL})

    def summary(self) -> str:
        return f"make {self.path} optional"

    def arrange(self, owner: "WireObject") -> "WireObject":
        old = owner[self.field]
        if old.node and not (
            old.required and (old.nullable or None in old.renamed_labels.values())
        ):
            raise EditRefused(f"{self.path} is not both required and nullable")
        return owner.with_field(replace(old, required=False))

    def change(self, node: Node, definitions: dict[str, Node]) -> None:
        update(node, default="")  # This finds the keyword's place, since None would remove it.
        node["default"] = None


Edit = (
    Move
    | Rename
    | AddField
    | RemoveField
    | Describe
    | DescribeClass
    | BoundLength
    | SetLabels
    | RenameLabels
    | NarrowToLabels
    | MakeNullable
    | MakeRequired
    | MakeOptional
    | NameNull
    | SetPattern
)


def summarize(edit: Edit) -> str:
    """Say in a few words of plain text what an edit does."""
    return edit.summary()


def extended(description: str | None, addition: str) -> str:
    """The user's own words stay: they may hold what no label shows."""
    own = (description or "").rstrip()
    return f"{own}{'' if own.endswith(tuple('.!?:')) else '.'} {addition}" if own else addition


def closed_values(node: Node) -> tuple[Label, ...]:
    """The labels of a closed list, or the two values of a boolean."""
    labels = tuple(each for each in choices(node) if isinstance(each, Label))
    return labels or ((True, False) if node.get("type") == "boolean" else ())


def _place(before: str | None) -> str:
    return "last" if before is None else f"before {before}"


def _describing(edit: Describe | DescribeClass) -> str:
    if not edit.description:
        return f"remove the description of {edit.path}"
    start = shorten(edit.description, 60, placeholder="...")
    return f'describe {edit.path} as "{start}"'


def _listed(labels: Sequence[Label]) -> str:
    return shorten(", ".join(map(str, labels)), 60, placeholder=" ...")


def _only_value(edit: _Edit, node: Node) -> Node:
    """The part of a field's JSON Schema that is neither null, a union nor a list."""
    found = [part for part in parts(node) if part != _NULL and not part.keys() & {"anyOf", "items"}]
    if len(found) != 1:
        raise EditRefused(f"{edit.path} holds values of several types")
    return found[0]


def _type_of(node: Node) -> str:
    """Its one type other than null, or nothing."""
    types = {*_types(node)} - {"null"}
    return types.pop() if len(types) == 1 else ""


def _types(node: Node) -> list[str]:
    given = node.get("type", [])
    return given if isinstance(given, list) else [given]


def _lengths(edit: AddField | BoundLength) -> str:
    low, high = edit.min_length, edit.max_length
    if low is None:
        return "" if high is None else f"length up to {high}"
    return f"length from {low}" if high is None else f"length {low} to {high}"


def _bound(edit: AddField | BoundLength, node: Node) -> None:
    low, high = edit.min_length, edit.max_length
    if not 0 <= (low or 0) <= (float("inf") if high is None else high):
        raise EditRefused(f"no length is within the bounds given for {edit.path}")
    options = [option for option in node.get("anyOf", [node]) if option != _NULL]
    if len(options) != 1 or (held := _type_of(options[0])) not in _BOUNDS:
        raise EditRefused(f"{edit.path} is neither text nor a list")
    update(options[0], **dict(zip(_BOUNDS[held], (low, high), strict=True)))


def _check_unmapped(edit: _Edit, owner: "WireObject") -> "WireObject":
    """Pydantic would apply a constraint after the mapping, and so to None as well."""
    if None in owner[edit.field].renamed_labels.values():
        raise EditRefused(f"{edit.path} sends a name in place of null, so it takes no constraint")
    return owner


def _check_free(edit: _Edit, name: str, owner: "WireObject") -> None:
    """Pydantic silently merges two fields that answer to one key."""
    if not name.strip():
        raise EditRefused(f"{edit.path} can't have an empty name")
    for other in owner.fields:
        if other.name != edit.field and name in (other.name, *other.keys):
            raise EditRefused(f"the name {name} is taken by {edit.model}.{other.name}")


def _is_field_name(name: str) -> bool:
    reserved = keyword.iskeyword(name) or name.startswith(("_", "model_"))
    hides_a_method = name in {"construct", "copy", "dict", "json", "schema", "validate"}
    return name.isidentifier() and name.isascii() and not reserved and not hides_a_method


def _title(name: str) -> str:
    return name.title().replace("_", " ").strip()
