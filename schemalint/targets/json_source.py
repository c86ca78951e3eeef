"""A JSON Schema as a project holds it: in a .json file or a Python dict, bare or wrapped."""

import ast
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from schemalint.edits import EditRefused
from schemalint.errors import SchemalintError
from schemalint.rewrite.files import SourceFile, read_source
from schemalint.rewrite.literals import rewrite_json, rewrite_python
from schemalint.schema.gemini import Spelling, is_gemini, json_schema_of
from schemalint.schema.json_tree import Node, schemas_in
from schemalint.schema.paths import Path as Place
from schemalint.schema.paths import with_value
from schemalint.targets.loading import LoadedClass, LoadError

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Wrapped:
    """A schema inside a response format, a tool, a list of tools or nothing."""

    document: Any
    place: Place
    name: str | None
    written: Node

    @property
    def schema(self) -> Node:
        return json_schema_of(self.written) if is_gemini(self.written) else self.written

    def with_schema(self, schema: Node) -> Any:
        written = Spelling(self.written).of(schema) if is_gemini(self.written) else schema
        return with_value(self.document, self.place, written)


def unwrap(document: Any, what: str, name: str | None = None) -> Wrapped:
    """The only schema in a document, or else the one called `name`."""
    try:
        document = json.loads(json.dumps(document, allow_nan=False))
        found = [Wrapped(document, *each) for each in schemas_in(document)]
    except (TypeError, ValueError, RecursionError) as error:
        raise SchemalintError(f"{what} is not JSON data: {error}") from None
    if not found:
        raise SchemalintError(f"{what} holds no JSON Schema: nothing in it has `properties`")
    chosen = found if len(found) == 1 else [each for each in found if name and each.name == name]
    if len(chosen) != 1:
        names = ", ".join(each.name or "one with no name" for each in found)
        raise SchemalintError(f"{what} holds several schemas ({names}): name one, as {what}:NAME")
    return chosen[0]


def read_json(path: Path) -> tuple[SourceFile, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 1_000_000} MB")
        data = path.read_bytes()
        encoding = json.detect_encoding(data)
        file = SourceFile(path.resolve(), data.decode(encoding), encoding)
        return file, json.loads(file.text)
    except OSError as error:
        raise LoadError(f"can't read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise LoadError(f"can't read {path} as JSON: {error}") from None


@dataclass(frozen=True)
class JsonSource:
    file: SourceFile
    name: str  # This follows the colon in the target's name.
    wrapped: Wrapped
    write: Callable[[Any], str]  # It gives the file's text for another document.
    read: Callable[[str], Any]
    statements: Sequence[ast.stmt] = ()  # These compute a dict.

    @classmethod
    def of_file(cls, path: Path, name: str | None) -> "JsonSource":
        file, document = read_json(path)
        wrapped = unwrap(document, str(path), name)
        name = wrapped.name or path.name.partition(".")[0]
        return cls(
            file, name, wrapped, lambda new: rewrite_json(file.text, document, new), json.loads
        )

    @classmethod
    def of_dict(cls, loaded: LoadedClass, tool: str | None) -> "JsonSource":
        path, own = loaded.assignment
        file = read_source(path)
        wrapped = unwrap(loaded.document, f"{loaded.path.name}:{loaded.name}", tool)
        return cls(
            file,
            f"{loaded.name}:{tool}" if tool else loaded.name,
            wrapped,
            lambda new: rewrite_python(file.text, loaded.name, own, wrapped.document, new),
            lambda text: loaded.revised({file.path: text}).document,
            loaded.statements,
        )

    def rewritten(self, schema: Node) -> SourceFile:
        """Raises `EditRefused` unless the new text gives exactly this schema."""
        document = self.wrapped.with_schema(schema)
        new = self.file.with_text(self.write(document))
        try:
            is_same = json.dumps(self.read(new.text)) == json.dumps(document)
        except (LoadError, SyntaxError, ValueError):
            is_same = False
        if not is_same:
            raise EditRefused(f"that part of {self.name} is computed, or shared with other code")
        return new
