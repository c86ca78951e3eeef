"""What the text of a class and of its bases declares, and which edits it can't survive."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from schemalint.edits import Edit, Effect
from schemalint.rewrite.bindings import Function, bound_names, read_names
from schemalint.rewrite.repository import Use, definition_of, name_of, text_of
from schemalint.schema.wire import WireObject

Lineage = Sequence[ast.ClassDef]  # A class comes first, and then its bases.

VALIDATORS = ("field_validator", "validator", "model_validator", "root_validator")
_EARLY = ("BeforeValidator", "WrapValidator", "PlainValidator")


def lineage_of(node: ast.ClassDef) -> list[ast.ClassDef]:
    lineage = [node]
    for each in lineage:
        bases = map(definition_of, each.bases)
        lineage += [b for b in bases if isinstance(b, ast.ClassDef) and b not in lineage]
    return lineage


def header_names(lineage: Lineage) -> set[str]:
    """The decorators and metaclasses, and the bases that the repository does not define."""
    parts = [part for each in lineage for part in (*each.decorator_list, *each.bases)]
    parts += [k.value for each in lineage for k in each.keywords if k.arg == "metaclass"]
    return {name_of(part) for part in parts if definition_of(part) not in lineage}


def fields_of(lineage: Lineage) -> dict[str, ast.AnnAssign]:
    return {
        part.target.id: part
        for each in reversed(lineage)
        for part in each.body
        if isinstance(part, ast.AnnAssign) and isinstance(part.target, ast.Name)
        if not part.target.id.startswith(("_", "model_config"))
        if "ClassVar" not in ast.unparse(part.annotation)
    }


def aliases_of(field: ast.AST) -> list[str]:
    settings = {k.arg: k.value for k in ast.walk(field) if isinstance(k, ast.keyword)}
    alias = settings.get("validation_alias") or settings.get("alias")
    return list(filter(None, map(text_of, ast.walk(alias)))) if alias else []


def wire_object(lineage: Lineage, name: str) -> WireObject:
    return WireObject.of(name, {key: aliases_of(node) for key, node in fields_of(lineage).items()})


def class_uses(lineage: Lineage, edit: Edit, earlier: Sequence[Edit] = ()) -> Iterator[Use]:
    """The parts of a class that don't survive an edit, which is made after the `earlier` ones."""
    effects, owner = edit.effects, lineage[0]
    parts = [part for each in lineage for part in each.body]
    for part in parts:
        is_own = Effect.NEW_FIELD not in effects and edit.field in _claimed_names(part)
        if edit.new_key in _claimed_names(part) and not is_own:
            what = "method or class" if isinstance(part, Function | ast.ClassDef) else "field"
            reason = f"shows that `{edit.new_key}` is taken by a {what} of `{owner.name}`"
            yield Use.at(part, reason, breaks=True)
            return
    before = wire_object(lineage, edit.model)
    for done in earlier:
        if done.model == edit.model and done.new_key not in before.names:
            before = done.arrange(before)
    after = edit.arrange(before)
    for part, name, reader in _readers(parts):
        if reader.is_broken_by(edit, before, after):
            reason = f"has code that reads `{edit.field}` as it is: {name} depends on it"
            yield Use.at(part, reason, breaks=True)
        elif Effect.NEW_FIELD in effects and "*" in reader.validates:
            yield Use.at(part, f'runs `{name}` on every field ("*"), so on `{edit.field}` too')
    for call in (node for part in parts for node in ast.walk(part) if isinstance(node, ast.Call)):
        is_named = any(each.arg for each in call.keywords)
        is_placed = any(not isinstance(each, ast.Starred) for each in call.args)
        is_hurt = (is_named and before.names != after.names and Effect.ORDER not in effects) or (
            (is_placed and before.names != after.names) or (is_named and Effect.REQUIRED in effects)
        )
        if name_of(call) == "__init__" and is_hurt:
            yield Use.at(call, f"passes the fields of `{owner.name}` to `__init__`", breaks=True)
    yield from _body_uses(owner, edit, before.names, after.names)
    for each in lineage:
        settings = [part for part in each.body if isinstance(part, ast.Assign | ast.AnnAssign)]
        text = " ".join(map(ast.unparse, [*each.decorator_list, *each.keywords, *settings]))
        if Effect.ORDER in effects and re.search(r"\border=True|InitVar|KW_ONLY", text):
            yield Use.at(each, f"makes `{each.name}` compare or take its fields by position", True)
        if Effect.WIRE_NAME in effects and "alias_generator" in text and each is not owner:
            yield Use.at(each, "has an alias generator, which names the fields")


@dataclass(frozen=True)
class _FieldCode:
    """Code of a class that reads its fields: a validator, a default factory or a method."""

    mentions: Collection[str]  # These are the attributes and strings in it and in its helpers.
    validates: Collection[str] = ()  # It runs on these fields, or on "*".
    sees_earlier_fields: bool = False
    sees_wire_names: bool = False
    is_validator: bool = True
    is_early: bool = False  # It runs before the field's own validation.

    def is_broken_by(self, edit: Edit, before: WireObject, after: WireObject) -> bool:
        effects = edit.effects
        reads = edit.field in {*self.mentions, *self.validates}
        keys = before[edit.field].keys if edit.field in before.names else ()
        gets_null = Effect.MORE_VALUES in effects and Effect.LABEL_ORDER not in effects
        reads_key = self.sees_wire_names and any(key in self.mentions for key in keys)
        gets_label = (self.is_early or self.sees_wire_names) and (reads or "*" in self.validates)
        return (
            (Effect.REMOVED_FIELD in effects and reads)
            or (gets_null and self.is_validator and (reads or "*" in self.validates))
            or (Effect.WIRE_NAME in effects and reads_key)
            or (Effect.WIRE_LABEL in effects and gets_label)
            or (Effect.ORDER in effects and self._inputs(before.names) != self._inputs(after.names))
        )

    def _inputs(self, order: list[str]) -> set[tuple[str, str]]:
        """The pairs of a validated field and an earlier one that the validator may read."""
        read = {*self.mentions}.intersection(order) - {*self.validates} or set(order)
        return {
            (field, earlier)
            for position, field in enumerate(order)
            if self.sees_earlier_fields and (field in self.validates or "*" in self.validates)
            for earlier in read.intersection(order[:position])
        }


def _claimed_names(part: ast.stmt) -> list[str]:
    if isinstance(part, ast.AnnAssign):
        return [name_of(part.target), *aliases_of(part)]
    return list(bound_names(part))


def _body_uses(
    owner: ast.ClassDef, edit: Edit, before: list[str], after: list[str]
) -> Iterator[Use]:
    """A class's body runs from the top, and its statements see the names bound above them."""
    body = owner.body
    places = {name_of(p.target): at for at, p in enumerate(body) if isinstance(p, ast.AnnAssign)}
    own = places.get(edit.field)
    for part in body:
        if edit.field in read_names(part):
            yield Use.at(part, f"reads the name `{edit.field}` in the class's body")
    if own is not None and Effect.ORDER in edit.effects:
        moved = [places[a] for a, b in zip(before, after, strict=True) if a != b and a in places]
        for part in body[min([own, *moved]) : max([own, *moved]) + 1]:
            for name in bound_names(part) & read_names(body[own]):
                yield Use.at(part, f"defines `{name}`, which `{edit.field}` reads")


def _readers(parts: list[ast.stmt]) -> Iterator[tuple[ast.stmt, str, _FieldCode]]:
    for part in parts:
        if isinstance(part, ast.ClassDef | ast.Expr):
            continue
        nodes = _with_helpers(part, parts)
        mentions = {*map(text_of, nodes), *(n.attr for n in nodes if isinstance(n, ast.Attribute))}
        functions = [node for node in nodes if isinstance(node, Function | ast.Lambda)]
        sees_earlier = "data" in mentions or any(
            each.arg == "values" for node in functions for each in node.args.args[1:]
        )
        name = next(iter(_claimed_names(part)), "")
        declared = part.decorator_list if isinstance(part, Function) else [part]
        calls = [n for each in declared for n in ast.walk(each) if name_of(n) in VALIDATORS]
        is_early = any(re.search("'before'|'wrap'|'plain'|pre=True", ast.unparse(c)) for c in calls)
        is_early |= not calls and any(name_of(node) in _EARLY for node in nodes)
        if calls and name_of(calls[0]).startswith(("model", "root")):
            yield part, name, _FieldCode(mentions, sees_wire_names=is_early)
        elif calls:
            fields = [text_of(each) or "*" for each in getattr(calls[0], "args", ())] or ["*"]
            yield part, name, _FieldCode(mentions, fields, sees_earlier, is_early=is_early)
        elif isinstance(part, Function):
            is_validator = name in ("__init__", "__post_init__", "model_post_init")
            yield part, name, _FieldCode(mentions, (), False, name == "__init__", is_validator)
        elif isinstance(part, ast.AnnAssign) and (is_early or any(f.args.args for f in functions)):
            is_factory = any(getattr(node, "arg", "") == "default_factory" for node in nodes)
            reader = _FieldCode(mentions, [name], sees_earlier or is_factory, is_early=is_early)
            yield part, f"the declaration of {name}", reader


def _with_helpers(part: ast.stmt, siblings: list[ast.stmt]) -> list[Any]:
    """The nodes of a statement, and of the functions and constants that it refers to."""
    methods = {each.name: each for each in reversed(siblings) if isinstance(each, Function)}
    pending: list[Any] = [part]
    for current in pending:
        for node in ast.walk(current):
            if isinstance(node, ast.Name | ast.Attribute):
                helper = methods.get(getattr(node, "attr", "")) or definition_of(node)
                if helper and helper not in pending and not isinstance(helper, ast.ClassDef):
                    pending.append(helper)
    return [node for each in pending for node in ast.walk(each)]
