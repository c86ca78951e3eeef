"""How stored values get their names, and how they are written."""

import hashlib
import json
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from schemalint.atomic import write_whole
from schemalint.errors import SchemalintError


def digest(value: object) -> str:
    """A fingerprint of JSON data, in which the order of keys matters."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def to_json(content: BaseModel, indent: int | None = None) -> str:
    """Strict JSON, whatever a reply held. Pydantic's own encoder fails on half an emoji."""
    lenient = json.dumps(content.model_dump(), default=to_jsonable_python)
    return json.dumps(json.loads(lenient, parse_constant=lambda _: None), indent=indent)


def write_json(path: Path, content: BaseModel) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, to_json(content, indent=1) + "\n")
    except OSError as error:
        raise SchemalintError(f"cannot write {path}: {error.strerror}") from None
