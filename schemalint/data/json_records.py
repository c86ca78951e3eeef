"""Find the records in a JSON, JSON Lines or YAML file."""

import json
import re
from collections.abc import Iterator, Sequence, Set
from itertools import chain, islice
from typing import Any, ClassVar

from schemalint.data import hugging_face
from schemalint.data.conversations import is_conversation
from schemalint.data.tables import MAX_ROWS, Table, check_height, from_records, listed
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import fold

_BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff]|//.*)*")
_YAML_VALUES = {
    "null": "null|Null|NULL|~|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?",
    "merge": "<<",
}


def read_json(name: str, text: str, wanted: Set[str]) -> Table:
    values = islice(_json_values(name, text), MAX_ROWS + 1)
    first = list(islice(values, 2))
    if len(first) != 1:
        table = from_records(name, chain(first, values))
    elif hugging_face.is_page_of_rows(document := first[0][1]):
        table = hugging_face.read_page(name, document)
    else:
        table = from_records(name, enumerate(_unwrap(name, document, wanted), 1))
    check_height(name, len(table.rows))
    return table


def read_yaml(name: str, text: str, wanted: Set[str]) -> Table:
    """Plain values are typed as in JSON, so that `NO`, `010` and `12:30` stay text."""
    import yaml

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    for tag, pattern in _YAML_VALUES.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})$"), None)
    try:
        documents = [each for each in yaml.load_all(text, Loader) if each is not None]
        # This gives every key as text, and refuses an alias that holds itself.
        return read_json(
            name, "\n".join(json.dumps(each, default=str) for each in documents), wanted
        )
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise SchemalintError(f"{name}: invalid YAML: {' '.join(str(error).split())}") from error


def _json_values(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line, whether or not it is on a line of its own."""
    decoder = json.JSONDecoder(strict=False)
    line, previous, end = 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", previous, gap.end())
        previous = gap.end()
        try:
            value, end = decoder.raw_decode(text, previous)
        except json.JSONDecodeError as error:
            place = line if text.startswith('{"', previous) else error.lineno
            raise SchemalintError(f"{name}, line {place}: invalid JSON: {error.msg}") from error
        except (ValueError, RecursionError) as error:
            raise SchemalintError(f"{name}, line {line}: a value is too long or deep") from error
        yield line, value


def _unwrap(name: str, document: Any, wanted: Set[str]) -> Sequence[Any]:
    """The records of a JSON document: a list, a list under a key, or one of pandas' layouts."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    parts = list(document.values())
    lists = [key for key, part in document.items() if _is_list_of(dict, part)]
    if any(fold(key) in wanted for key in lists) and not _is_list_of(list, parts):
        return [document]  # The list is a label of the only row.
    if key := next((key for key in ("cases", "tests") if key in lists), None):
        return list(document[key])  # pydantic-evals and promptfoo keep other lists beside these
    if _is_one_record(document, lists):
        return [document]
    if _is_list_of(str, document.get("columns")) and _is_list_of(list, document.get("data")):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if _is_list_of(list, parts) and len(lists) < len(parts) and len(set(map(len, parts))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if len(lists) > 1:
        raise SchemalintError(f"{name} holds several lists ({listed(lists)}): save one of them")
    if lists:
        return list(document[lists[0]])
    if not _is_list_of(dict, parts):
        return [document]
    if all(key.isdigit() for key in parts[0]):
        return [{key: part.get(index) for key, part in document.items()} for index in parts[0]]
    return parts


def _is_one_record(document: dict[str, Any], lists: list[str]) -> bool:
    """A file of one row, whose lists are its turns or its annotations and not the rows."""
    for key in ("inputs", "item", "vars"):
        if isinstance(document.get(key), dict):
            return not any(map(str.isdigit, document[key]))  # pandas keys a column by row
    if isinstance(document.get("data"), dict) and "annotations" in document:
        return True
    # Rows may have a `role` and a `content` too, but then they also have a label.
    return any(is_conversation(document[key]) and len(document[key][0]) == 2 for key in lists)


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)
