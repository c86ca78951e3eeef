"""Turns a schema that the user wrote by hand into edits of the target."""

import json
from collections.abc import Iterator
from typing import Any

from schemalint.edits import (
    AddField,
    BoundLength,
    Describe,
    DescribeClass,
    Edit,
    EditRefused,
    Effect,
    MakeNullable,
    MakeRequired,
    Move,
    NarrowToLabels,
    RemoveField,
    Rename,
    SetLabels,
)
from schemalint.schema import json_tree
from schemalint.schema.tool_lists import ToolList
from schemalint.schema.wire import WireField, WireObject, WireSchema
from schemalint.targets.equivalence import computed_from, differences
from schemalint.targets.target import Target
from schemalint.targets.tools import ToolsTarget

_Pairs = dict[tuple[str, str], tuple[str, str]]  # The other's class and field, by the target's.


def edits_towards(target: Target, other: Target) -> tuple[list[Edit], list[str]]:
    """The edits, and the parts in which the two still differ after them."""
    edits, differing, _ = _approach(target, other)
    return edits, differing


def exact_edits(target: Target, other: Target) -> tuple[list[Edit], str]:
    """The edits that turn the target into all of the other. If there are none, it says why."""
    edits, differing, refusals = _approach(target, other)
    made, measured = (
        json.dumps(each if isinstance(each, list) else json_tree.without(each, "title"))
        for each in (target.variant(edits).json_schema, other.variant().json_schema)
    )
    if made == measured and not differing:
        return edits, ""
    cause = f"edits can't make {', '.join(differing) or 'the schema'} just as in {other.name}"
    return [], (
        f"There is no patch, since it could not hold all that was measured: "
        f"{next(iter(refusals), cause)}. To use {other.name}, put it in {target.name}'s place."
    )


def _approach(target: Target, other: Target) -> tuple[list[Edit], list[str], list[EditRefused]]:
    ours, theirs = target.schema, other.schema
    edits: list[Edit] = []
    computed: list[str] = []
    refusals = []
    pairs: _Pairs = {}
    tools = [name for name in target.variant().shapes.tools if name in theirs.objects]
    roots = [(ours[name], theirs[name]) for name in tools] or [(ours.root, theirs.root)]
    wanted = [edit for old, new in roots for edit in _object_edits(ours, theirs, old, new, pairs)]
    for (model, field), (their_model, their_field) in pairs.items():
        # An edit holds a value, so it would freeze what the other computes each time it loads.
        if computed_from(other, their_model, their_field) != computed_from(target, model, field):
            computed.append(f"the computed parts of {their_field or their_model}")
            wanted = [edit for edit in wanted if not _holds_value_of(edit, model, field)]
    for edit in wanted:
        try:
            target.variant([*edits, edit])
            edits.append(edit)
        except EditRefused as refusal:
            refusals.append(refusal)
    if isinstance(target, ToolsTarget) and isinstance(other, ToolsTarget):
        made = ToolList(list(target.variant(edits).json_schema)).tools
        odd = (t["name"] for t in (*made, *other.tools) if t not in made or t not in other.tools)
        return edits, list(dict.fromkeys(odd)), refusals
    now, then = (
        {f.wire_name: _plain(s, f.node) for f in s.root.fields}
        for s in (ours.edited(edits), theirs)
    )
    differing = [name for name in now | then if now.get(name) != then.get(name)]
    is_aligned = list(now) == list(then) and not differing
    code = differences(target, edits, other) if is_aligned else []
    return edits, [*computed, *differing, *code], refusals


def _holds_value_of(edit: Edit, model: str, field: str) -> bool:
    effects = {Effect.NEW_FIELD, Effect.TEXT, Effect.FEWER_VALUES, Effect.LABEL_ORDER}
    return bool(edit.effects & effects) and (edit.model, edit.field) == (model, field)


def _object_edits(
    ours: WireSchema, theirs: WireSchema, old: WireObject, new: WireObject, pairs: _Pairs
) -> Iterator[Edit]:
    """It adds to `pairs` each class and field that it matches."""
    matched = _match(old, new)
    pairs[old.name, ""] = new.name, ""
    pairs |= {(old.name, matched.get(name, name)): (new.name, name) for name in new.names}
    order = [name for name in old.names if name in matched.values()]
    yield from (RemoveField(old.name, name) for name in old.names if name not in order)
    following = None
    for field in reversed(new.fields):
        name = matched.get(field.name)
        if name is None:
            name = field.name
            yield from _added(old.name, field, following)
        elif [*order, None][order.index(name) + 1] != following:
            order.remove(name)
            yield Move(old.name, name, following)
        if name not in order:
            order.insert(order.index(following) if following else len(order), name)
        following = name
    if (text := theirs.description_of(new.name) or "") != (ours.description_of(old.name) or ""):
        yield DescribeClass(old.name, text)
    for field in (field for field in new.fields if field.name in matched):
        own = old[matched[field.name]]
        yield from _field_edits(old.name, own, field)
        for inner, their_inner in zip(own.objects, field.objects, strict=False):
            if (inner, "") not in pairs:
                yield from _object_edits(ours, theirs, ours[inner], theirs[their_inner], pairs)


def _match(old: WireObject, new: WireObject) -> dict[str, str]:
    """The target's name for each of the other's fields: by name, or as the only one of its kind."""
    names = {key: field.name for field in old.fields for key in (field.wire_name, field.name)}
    matched = {
        f.name: names[key] for f in new.fields for key in (f.wire_name, f.name) if key in names
    }
    spare = [field for field in old.fields if field.name not in matched.values()]
    unmatched = [field for field in new.fields if field.name not in matched]
    for field in unmatched:
        here, there = (
            [f for f in side if (f.kind, f.is_reasoning) == (field.kind, field.is_reasoning)]
            for side in (spare, unmatched)
        )
        if len(here) == len(there):
            matched[field.name] = here[there.index(field)].name
    return matched


def _added(model: str, field: WireField, before: str | None) -> Iterator[Edit]:
    kinds: dict[str, Any] = {"text": "str", "list": "list[str]", "number": "float"}
    if field.kind in kinds and not field.objects:
        yield AddField(
            model, field.name, before, kinds[field.kind], field.description, *_bounds(field)
        )


def _field_edits(model: str, old: WireField, new: WireField) -> Iterator[Edit]:
    place = model, old.name
    if new.wire_name != old.wire_name:
        yield Rename(*place, new.wire_name)
    if new.description != old.description:
        yield Describe(*place, new.description or "")
    if len(new.label_lists) == 1 and new.label_lists != old.label_lists:
        labels = tuple(new.label_lists[0])
        yield SetLabels(*place, labels) if old.label_lists else NarrowToLabels(*place, labels)
    if _bounds(new) != _bounds(old):
        yield BoundLength(*place, *_bounds(new))
    if new.nullable and not old.nullable:
        yield MakeNullable(*place)
    if new.required and not old.required:
        yield MakeRequired(*place)


def _bounds(field: WireField) -> tuple[int | None, int | None]:
    unit = "Items" if field.kind == "list" else "Length"
    return field.value.get(f"min{unit}"), field.value.get(f"max{unit}")


def _plain(schema: WireSchema, node: json_tree.Node) -> str:
    """With the definitions that it uses, and without the names of classes."""
    definitions = schema.json_schema.get("$defs", {})
    parts = [node, *(definitions[name] for name in json_tree.reached(node, definitions))]
    bare = [json_tree.transform(p, lambda n: json_tree.without(n, "title", "$ref")) for p in parts]
    return json.dumps(bare)
