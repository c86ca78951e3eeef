"""Rules on what names and numbers mean to the model."""

import re
from collections.abc import Iterator

from schemalint.edits import Edit, Rename
from schemalint.rules import prose, roles
from schemalint.rules.context import Context, Hit
from schemalint.rules.tools import duplicate_tool_name
from schemalint.schema.model import Field, Schema
from schemalint.schema.vocabulary import ends_in, group, head, mentions, stems

NEIGHBOURS = 20  # how many of a schema's fields may explain a terse name

_SAYS_WHICH = re.compile(r"\d|\bbased\b|\bitself\b|\bhow (?:many|much)\b", re.IGNORECASE)
_STATES_A_SCALE = re.compile(
    r"\d|%|percent|\b(?:zero|one|five|ten|hundred|probability|fraction)\b", re.IGNORECASE
)
_LETTER_SETS = (set("xyzwh"), set("rgba"), set("abcd"), set("qa"))


def ambiguous_name(schema: Schema, context: Context) -> Iterator[Hit]:
    lists = [field for field in schema.fields if roles.is_list(field)][:NEIGHBOURS]
    content = [field for field in schema.fields if not roles.is_reasoning(field)]
    for field in content:
        if field.inherited and schema.custom_json_schema:
            continue  # the usual way for a subclass to drop a field
        options = _options_for(field, lists) if roles.is_number(roles.item_type(field)) else None
        if _is_position_or_value(field, options):
            of_what = f"a position in `{options.wire_name}`" if options else "a position"
            yield Hit(
                f"`{field.wire_name}` can be read as {of_what} or as the value itself",
                "Call it `answer` if it is the value; if it is a position, "
                "put `index` in its name and say where counting starts",
                field,
                edits=_rename_to_answer(field, options, schema),
            )
        elif not context.is_action and _says_nothing(field, content[:NEIGHBOURS], schema):
            yield Hit(
                f"`{field.wire_name}` does not tell the model what to write",
                "Name it for what it holds, or describe it",
                field,
            )


def _options_for(field: Field, lists: list[Field]) -> Field | None:
    """The list that a field might point into."""
    lists = [other for other in lists if other is not field]
    own_words = set(stems(field.wire_name)) - group("best")
    related = [other for other in lists if own_words & set(stems(other.wire_name))]
    offered = [other for other in lists if mentions(other.wire_name, "options")]
    return next(iter(related + offered), None)


def _is_position_or_value(field: Field, options: Field | None) -> bool:
    name, description = field.wire_name, field.description or ""
    if not roles.is_number(roles.item_type(field)) or field.description == "":
        return False
    if mentions(name, "position") or ends_in(name, "quantity"):
        return False
    if mentions(description, "position", "quantity") or _SAYS_WHICH.search(description):
        return False
    if roles.is_limit(field) or (roles.is_list(field) and not mentions(name, "picked")):
        return False
    if ends_in(name, "pick"):
        return True
    if options is None:
        return False
    if head(name) == head(options.wire_name) and mentions(name, "pick", "best"):
        return True
    return ends_in(name, "options", "element", "best") or mentions("".join(stems(name)[:1]), "pick")


def _rename_to_answer(field: Field, options: Field | None, schema: Schema) -> tuple[Edit, ...]:
    """Call a lone pick `answer`, and a list of `choices` ahead of it `answers`."""
    picks = [other for other in schema.fields if ends_in(other.wire_name, "pick")]
    if [pick for pick in picks if not roles.is_list(pick)] != [field]:
        return ()
    renames = [Rename(schema.name, field.name, "answer")]
    if options is not None and options.wire_name.endswith("_choices"):
        name = options.wire_name.removesuffix("choices") + "answers"
        renames.append(Rename(schema.name, options.name, name))
    taken = {name for other in schema.fields for name in (other.name, other.wire_name)}
    return () if any(rename.name in taken for rename in renames) else tuple(renames)


def _says_nothing(field: Field, neighbours: list[Field], schema: Schema) -> bool:
    parts = stems(field.wire_name)
    is_scalar = field.type.core.kind in ("str", "int", "float", "bool")
    if len(parts) != 1 or not is_scalar or field.description is not None:
        return False
    if schema.docstring and re.search(
        rf"\b{re.escape(field.wire_name)}\b\s*[:(]", schema.docstring
    ):
        return False
    [word] = parts
    others = [other for other in neighbours if other is not field]
    if len(word) == 1 and word.isascii():
        letters = {word} | {part for f in others for part in stems(f.wire_name) if len(part) == 1}
        return len(letters) == 1 or not any(letters <= known for known in _LETTER_SETS)
    if word in group("generic"):
        return not others or field.wire_name[-1].isdigit()
    # Among telling names, `field` is the subject of a filter and `data` is its payload.
    has_telling_neighbours = any(not ends_in(f.wire_name, "empty") for f in others)
    is_explained = word in ("field", "param", "arg", "col", "prop") and has_telling_neighbours
    return word in group("empty") and (field.wire_name[-1].isdigit() or not is_explained)


def score_without_scale(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in schema.fields:
        name, item = field.wire_name, roles.item_type(field)
        is_score = ends_in(name, "score", "confidence") or head(name) in ("level", "intensity")
        if not is_score or not roles.is_number(item) or field.description == "":
            continue
        bounds = {*field.constraints, *item.constraints}
        if bounds & {"le", "lt"} or _STATES_A_SCALE.search(f"{name} {field.description or ''}"):
            continue
        if any(_STATES_A_SCALE.search(each.text) for each in context.passages(field)):
            continue
        # A prompt may give the scale in words of its own, and one that was not found may too.
        has_scale = any(any(prose.limits(prompt)) for prompt in context.prompts)
        is_asked = any(each.source == "prompt" for each in context.passages(field))
        is_sure = (
            is_asked
            and item.kind != "union"
            and not (has_scale or schema.kind == "signature" or roles.is_copied(field))
        )
        yield Hit(
            f"`{name}` has no scale: it may come back out of 1, 10 or 100",
            "Bound it, and say in its description what each end means",
            field,
            opt_in=not (is_sure and head(name) in ("score", "rating")),
        )


def unnamed_labels(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in schema.fields:
        item = roles.item_type(field)
        is_numbered = item.labels and all(type(label) is int for label in item.labels)
        if item.kind == "enum" and is_numbered and not re.search(r"\d", field.description or ""):
            yield Hit(
                f"the model sees only the numbers of `{item.name}`, and none of its members' names",
                "Give the members string values, or explain each number in the description",
                field,
            )


def duplicate_name(schema: Schema, context: Context) -> Iterator[Hit]:
    first_with: dict[str, Field] = {}
    for field in schema.fields:
        first = first_with.setdefault(field.wire_name, field)
        if first is not field:
            yield Hit(
                f"`{first.name}` and `{field.name}` are both sent as `{field.wire_name}`, "
                "so they become one property",
                "Give each its own alias",
                field,
            )
    yield from duplicate_tool_name(schema, context)
