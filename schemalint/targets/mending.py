"""Gives a field that has become required a value in the calls and dicts that lack it."""

import ast
import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from schemalint.atomic import FileChanged
from schemalint.edits import Edit, Effect
from schemalint.finding import relative
from schemalint.rewrite.files import SourceFile, read_source, split_lines
from schemalint.rewrite.repository import Use, file_of, text_of
from schemalint.schema.wire import WireField, WireSchema
from schemalint.targets.models import Reader
from schemalint.targets.variant import BrokenUse, Changes


class Mends:
    """Collects the mends of one rewrite. A mend only ever adds: what code passes stays."""

    def __init__(self, old: Reader, new: Reader, edited: WireSchema) -> None:
        self._old, self._new, self._edited = old, new, edited
        self._entries: dict[Path, dict[Any, dict[str, str]]] = defaultdict(dict)

    @staticmethod
    def may_mend(edit: Edit, use: Use) -> bool:
        return use.data is not None and bool(edit.effects & {Effect.NEW_FIELD, Effect.REQUIRED})

    def made_for(self, edit: Edit, use: Use) -> Iterator[Use]:
        """The use as it is listed for the user. Raises `BrokenUse` if no value is known to fit."""
        if not self.may_mend(edit, use):
            yield use
            return
        owner = self._edited.objects.get(edit.model)
        if owner is None or edit.field not in owner.names:  # A later edit has removed it.
            return
        field = owner[edit.field]
        key = field.name if field.name in field.keys else field.wire_name
        text = repr(_placeholder(field)) if field.added else None
        if not (text := text or self._old.default_of(edit.model, field.name)):
            raise BrokenUse(edit, use)
        given = _spelt_out(use.data) | {key: ast.literal_eval(text)}
        if not key.isidentifier() or not self._new.accepts(edit.model, given, field.keys):
            raise BrokenUse(edit, use)
        self._entries[use.path].setdefault(use.data, {})[key] = text
        yield dataclasses.replace(use, reason=f"mended: now passes {key}={text}")

    def added_to(self, changes: Changes, loaded: Mapping[Path, SourceFile]) -> Changes:
        files = {old.path: (old, new) for old, new in changes}
        for path, entries in self._entries.items():
            old = loaded.get(path) or read_source(path)
            new = files.get(path, (old, old))[1]
            files[path] = old, new.with_text(_with_entries(new.text, entries))
        return list(files.values())


def _spelt_out(data: Any) -> dict[str, Any]:
    """The entries of a call or a dict whose values are literals."""
    if isinstance(data, ast.Call):
        nodes = {each.arg or "": each.value for each in data.keywords}
    else:
        nodes = dict(zip(map(text_of, data.keys), data.values, strict=True))
    values = {}
    for key, node in nodes.items():
        with suppress(ValueError, TypeError):
            values[key] = ast.literal_eval(node)
    return values


def _placeholder(field: WireField) -> object:
    node = field.value
    if field.kind == "list":
        return ["..."] * node.get("minItems", 0)
    if field.kind == "number":
        return 0.0
    return ("." * max(node.get("minLength", 0), 3))[: node.get("maxLength")]


def _with_entries(text: str, entries: Mapping[Any, Mapping[str, str]]) -> str:
    """Add entries to calls and dict literals. Other code in `text` may have been edited since."""
    file = file_of(next(iter(entries)))
    old, new = _literals(file.nodes[0]), _literals(ast.parse(text))
    lines = split_lines(text)
    quote = "'" if text.count("'") > text.count('"') else '"'

    def offset(line: int, column: int) -> int:
        return sum(map(len, lines[: line - 1])) + len(lines[line - 1].encode()[:column].decode())

    insertions = []
    for literal, values in entries.items():
        dump = ast.dump(literal)
        if len(new.get(dump, ())) != len(old[dump]):
            raise FileChanged(f"{relative(file.path)} has just changed: try again")
        node = new[dump][old[dump].index(literal)]
        first = next(iter(node.keywords if isinstance(node, ast.Call) else node.keys), None)
        close = offset(node.end_lineno, node.end_col_offset) - 1
        start = offset(first.lineno, first.col_offset) if first else close
        gap = re.findall(r"(\r?\n[ \t]*)?\Z", text[:start][-200:])[0] or " "
        written = [
            (f"{key}=" if isinstance(node, ast.Call) else f"{quote}{key}{quote}: ")
            + (value if "\\" in value or '"' in value else value.replace("'", quote))
            for key, value in reversed(list(values.items()))
        ]
        insertions.append((start, f",{gap}".join([*written, ""]) if first else ", ".join(written)))
    for start, inserted in sorted(insertions, reverse=True):
        text = text[:start] + inserted + text[start:]
    return text


def _literals(tree: ast.AST) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call | ast.Dict):
            found.setdefault(ast.dump(node), []).append(node)
    return found
