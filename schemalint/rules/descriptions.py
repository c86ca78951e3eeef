"""Rules on guidance that never reaches the model, and on notes that do."""

import difflib
import re
from collections.abc import Iterator

from schemalint.edits import Describe, Edit, MakeRequired
from schemalint.rules import prose, roles, wording
from schemalint.rules.context import Context, Hit
from schemalint.schema.model import Field, Schema, Validator
from schemalint.schema.vocabulary import mentions, words

_DEVELOPER_NOTE = re.compile(
    r"\b(?:TODO|FIXME|HACK|XXX)\b(?=\s*[:(]|\s+[a-z]+ [a-z]+)|^\s*>>> |# ?noqa\b|\bpylint:"
    r"|^\s*\.\. (?:deprecated|versionadded|versionchanged|code-block|todo)::"
    r"|(?i:\b(?:note (?:to|for) (?:self|devs?|developers|maintainers)|internal note|dev note)\b)"
    r"|\bNOTE\(\w+\)|\b[Ss]ee (?:ticket|issue|PR) (?:[A-Z]+-|#)?\d+\b",
    re.MULTILINE,
)
_TOOL_COMMENT = re.compile(r"\b(?:noqa|type:|pyright:|pylint:|schemalint:|fmt:|TODO|FIXME)")
_ANNOTATED_TEXT = re.compile(
    r"""Annotated\[.*,\s*(?:Doc\()?(["'])([^"']+ [^"']+)\1\)?,?\s*\]$""", re.S
)
_DESCRIPTION_SYNONYMS = ("desc", "doc", "help", "help_text", "describe", "prompt", "comment")
_GENERATOR = re.compile(
    r"uuid|ulid|\b(?:utc_?)?now\b|\btoday\b|\btime\.time|token_hex|ObjectId", re.I
)
_STATES_A_FORM = re.compile(r"\d|format|e\.g\.|such as|must|only|case\b|capital|one of", re.I)
_BOUNDS = {"gt", "ge", "lt", "le", "min_length", "max_length"}


def description_dropped(schema: Schema, context: Context) -> Iterator[Hit]:
    if schema.kind == "json" or schema.custom_json_schema:
        return
    for field in schema.fields:
        if field.description is None and (lost := _lost_description(field, schema)):
            where, text = lost
            yield Hit(
                f"the {where} of `{field.name}` is not sent as its description",
                "Pass the text as `Field(description=...)`",
                field,
                edits=_describe(schema, field, text) if where == "docstring" else (),
            )


def label_notes_dropped(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in () if schema.custom_json_schema else schema.fields:
        enum = roles.item_type(field)
        notes = [n for n in enum.member_docstrings or enum.member_comments if len(words(n)) > 1]
        if 2 * len(notes) < max(len(enum.labels), 3) or field.description == "":
            continue
        told = (field.description, enum.docstring, *(each.text for each in context.surroundings))
        text = " ".join(filter(None, told))
        if 2 * sum(prose.explains(text, str(label)) for label in enum.labels) >= len(enum.labels):
            continue
        is_opaque = all(len(str(label)) < 3 for label in enum.labels)
        yield Hit(
            f"the {'docstrings' if enum.member_docstrings else 'comments'} on the members of "
            f"`{enum.name}` are not sent, so the model sees only the values of `{field.wire_name}`",
            "Explain the labels in the field's description, or in the enum's own docstring",
            field,
            opt_in=not (enum.member_docstrings or is_opaque or context.prompts),
        )


def _lost_description(field: Field, schema: Schema) -> tuple[str, str] | None:
    if field.docstring and not schema.config.get("use_attribute_docstrings"):
        return "docstring", field.docstring
    for keyword, value in field.keywords.items():
        is_typo = difflib.get_close_matches(keyword, ["description"], cutoff=0.8)
        if keyword != "description" and (is_typo or keyword in _DESCRIPTION_SYNONYMS):
            return f"`{keyword}=`", str(value)
    # LangChain reads such strings on a TypedDict.
    if schema.kind == "pydantic" and (match := _ANNOTATED_TEXT.search(field.annotation)):
        return "string in `Annotated`", match[2]
    return None


def _describe(schema: Schema, field: Field, text: str) -> tuple[Edit, ...]:
    return (
        ()
        if _DEVELOPER_NOTE.search(text)
        else (Describe(schema.name, field.name, " ".join(text.split())),)
    )


def comment_not_sent(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in schema.fields:
        comment = (field.comment or "").lstrip("# ")
        is_undescribed = field.description is None and not field.docstring
        if is_undescribed and len(words(comment)) > 1 and not _TOOL_COMMENT.search(comment):
            yield Hit(
                f"only a comment explains `{field.name}`, and the model never sees comments",
                "Pass the text as `Field(description=...)`",
                field,
                edits=_describe(schema, field, comment),
            )


def description_as_default(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in schema.fields:
        default = field.default
        if default is None or not default.positional or not isinstance(default.value, str):
            continue
        takes_text = any(
            option.kind in ("str", "any", "unknown", "literal", "enum")
            for option in field.type.options
        )
        is_sentence = len(default.value.split()) >= (3 if takes_text else 2)
        if (
            is_sentence
            and field.description is None
            and default.value not in field.type.core.labels
        ):
            edits = (
                Describe(schema.name, field.name, default.value),
                MakeRequired(schema.name, field.name),
            )
            yield Hit(
                f"the text given to `Field` is the default of `{field.name}`, not its description",
                "Pass it as `description=`, or as `default=` if that is meant",
                field,
                edits=edits if default.source == repr(default.value) else (),  # It is a literal.
            )


def schema_not_shown(schema: Schema, context: Context) -> Iterator[Hit]:
    if not any(field.description for field in schema.fields):
        return
    for call, route in context.routes:
        if route.hides_schema and not call.in_prompt:
            yield Hit(
                f"{route.name} only constrains the reply: "
                f"the model never sees the descriptions of `{schema.name}`",
                "Put the JSON Schema into the prompt as well",
                call=call,
            )
            return


def developer_notes(schema: Schema, context: Context) -> Iterator[Hit]:
    remedy = "Move the note into a comment"
    notes = _DEVELOPER_NOTE.finditer(schema.docstring or "")
    # An example call shows the model how to use a tool.
    if note := next((n for n in notes if schema.kind != "function" or ">>>" not in n[0]), None):
        what = "description" if schema.kind == "json" else "docstring"
        yield Hit(f"the {what} of `{schema.name}` sends a developer's note {_quote(note)}", remedy)
    for field in schema.fields:
        if note := _DEVELOPER_NOTE.search(field.description or ""):
            message = f"the description of `{field.name}` sends a developer's note {_quote(note)}"
            yield Hit(message, remedy, field)


def _quote(note: re.Match[str]) -> str:
    return f"(`{note[0].strip()}`) to the model"


def docstring_about_code(schema: Schema, context: Context) -> Iterator[Hit]:
    docstring = schema.docstring or ""
    if not _DEVELOPER_NOTE.search(docstring) and (phrase := wording.about_the_code(docstring)):
        yield Hit(
            f'`{schema.name}` is described to the model with a note on the code ("{phrase}")',
            "Say there what the model should write, and move the rest into a comment",
        )


def hidden_constraint(schema: Schema, context: Context) -> Iterator[Hit]:
    for field in schema.fields:
        checks = (v for v in schema.validators if v.raises and v.fields and field.name in v.fields)
        for validator in checks:
            if hidden := _hidden_by(validator, field, schema):
                what, remedy = hidden
                yield Hit(
                    f"`{validator.name}` rejects `{field.name}` outside {what} "
                    "that the schema does not state",
                    remedy,
                    field,
                )
                break


def _hidden_by(validator: Validator, field: Field, schema: Schema) -> tuple[str, str] | None:
    item = roles.item_type(field)
    if field.description == "" or roles.is_closed(item):
        return None
    told = f"{field.description or ''} {schema.docstring or ''}".lower()
    if len(validator.allowed) > 1 and not all(str(v).lower() in told for v in validator.allowed):
        return "a set of values", "Declare the values with `Literal[...]`"
    limits = [bound for bound in validator.bounds if bound not in (0, 1) or roles.is_number(item)]
    is_stated = _BOUNDS & {*field.constraints, *item.constraints} or re.search(r"\d", told)
    if any(limits) and not is_stated:
        return "bounds", "Declare the bounds in `Field(...)`, or state them in the description"
    return None


def unexplained_validator(schema: Schema, context: Context) -> Iterator[Hit]:
    checked_by = {
        name: validator
        for validator in schema.validators
        if validator.raises and not (validator.allowed or any(validator.bounds))
        for name in validator.fields
    }
    for field in schema.fields:
        if field.name not in checked_by or field.constraints or field.description == "":
            continue
        if not (roles.is_closed(field.type) or _STATES_A_FORM.search(field.description or "")):
            yield Hit(
                f"`{checked_by[field.name].name}` can reject `{field.name}`, "
                "and the schema does not say what it requires",
                "State it with `pattern=` or in the description",
                field,
            )


def unannotated_field(schema: Schema, context: Context) -> Iterator[Hit]:
    for attribute in schema.unannotated:
        fails = schema.kind == "pydantic" and not schema.pydantic_v1
        if attribute.is_field_call or (fails and not schema.config.get("ignored_types")):
            effect = "Pydantic refuses the class" if fails else "it is not a typed field"
            yield Hit(
                f"`{attribute.name}` has no type annotation, so {effect}",
                "Annotate it with its type, or with `ClassVar` if it is no field",
                place=attribute.place,
            )


def generated_field_exposed(schema: Schema, context: Context) -> Iterator[Hit]:
    if schema.custom_json_schema or schema.kind == "function":
        return
    for field in schema.fields:
        default = field.default
        if default is None:
            continue
        makes_ids = default.factory and mentions(default.source, "generated")
        is_generated = not isinstance(default.value, str) and _GENERATOR.search(default.source)
        if makes_ids or is_generated or field.is_overwritten:
            yield Hit(
                f"`{field.name}` is meant to be generated by code, "
                "but the model sees it and will make one up",
                "Hide it with `SkipJsonSchema[...]`, or keep it out of the response model",
                field,
            )
