"""Keeps keys out of all that is shown or saved: requests, addresses and providers' errors."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator
from pydantic.alias_generators import to_snake

from schemalint.llm.records import Request
from schemalint.schema.paths import Path, with_value

HIDDEN = "[redacted]"
_LEAST_LENGTH = 6  # A shorter text may stand in an error by chance.
_SECRET_NAME = re.compile(
    r"(^|_)(authori[sz]ation|auth|bearer|cookie|credentials?|jwt|pass(word|wd|phrase)|pwd|secret"
    r"|signature|token|connection_string|dsn|(api|access)?key(_id|_string)?)s?(_?\d+)?$"
)
# Every text under such a name is taken for a secret, whatever its own name is.
_SECRET_GROUP = re.compile(
    r"(^|_)(auth|authentication|authori[sz]ation|auth_config|credentials?|headers|secrets|env)$"
)
# These look like a key under any name: a header's value, a provider's key, and a JWT.
_SECRET_VALUE = re.compile(
    r"Bearer \S{8,}|Basic (?=\S*[\d=])[\w+/=]{8,}|eyJ[\w-]+\.[\w-]+\.[\w-]*"
    r"|((sk|pk|gsk|gh[pous]|xox[abp]|hf)[-_]|AIza)[\w-]{16,}"
)
_HARMLESS_NAMES = {"type", "prompt_cache_key"}
# The model reads these, so they hold no key, and a field in them may well be called "token".
_FOR_THE_MODEL = {
    *("messages", "contents", "input", "system", "instructions", "prompt"),
    *("schema", "input_schema"),
}
# A server's address may hold its key as a password, in its path or in its query.
_ADDRESS = re.compile(r"([a-z][a-z0-9+.-]*://)(?:[^/@\s]*@)?([^/?#\s]*)(\S*)", re.I)
_PLAIN_PATH = re.compile(r"(/[a-z][a-z_.-]{0,19}\d?)*/?")
_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSWORD")
_SECRET_TEXT = re.compile(
    r"\b(?:sk-|AIza)[\w*.-]{6,}|(?<=Bearer )[\w.~+/=-]{8,}|(?<=key=)[\w-]+|(?<=://)[^/@\s]+(?=@)"
)


def hide_secrets(request: Request) -> Request:
    """A copy that is fit to show. The request is returned as it is if it holds no secret."""
    for path, _, shown in _secrets(request):
        request = with_value(request, path, shown)
    return request


# A request in a result or a preview.
ShownRequest = Annotated[Request, AfterValidator(hide_secrets)]


def without_secrets(text: str, request: Request) -> str:
    """A provider's error may repeat the request that caused it."""
    for _, secret, _ in _secrets(request):
        if len(secret) >= _LEAST_LENGTH:
            text = text.replace(secret.removeprefix("Bearer "), HIDDEN)
    return text


def redact(text: str) -> str:
    """Providers echo a bad key, whole or in part, and an address may hold a password."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(secret := value.strip()) >= 8:
            text = text.replace(secret, HIDDEN)
    return _SECRET_TEXT.sub(HIDDEN, text)


def _secrets(
    data: Any, path: Path = (), name: str = "", in_group: bool = False
) -> Iterator[tuple[Path, str, str]]:
    """Each secret's place, its text, and what is shown for it. A JSON Schema holds none."""
    if isinstance(data, dict) and not {"type", "properties"} <= data.keys():
        for key, value in data.items():
            name = to_snake(str(key))
            if in_group or key not in _FOR_THE_MODEL:
                is_group = in_group or bool(_SECRET_GROUP.search(name))
                yield from _secrets(value, (*path, key), name, is_group)
    elif isinstance(data, list):
        for index, value in enumerate(data):
            yield from _secrets(value, (*path, index), name, in_group)
    elif isinstance(data, str) and data and name not in _HARMLESS_NAMES:
        is_secret = in_group or _SECRET_NAME.search(name) or _SECRET_VALUE.fullmatch(data)
        shown = HIDDEN if is_secret or _is_json_with_secrets(data) else _shown_address(data)
        if shown != data:
            yield path, data, shown


def _is_json_with_secrets(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return text.lstrip().startswith(("{", "[")) and any(_secrets(json.loads(text)))
    return False


def _shown_address(text: str) -> str:
    if not (found := _ADDRESS.fullmatch(text)):
        return text
    scheme, host, rest = found.groups()
    return scheme + host + (rest if _PLAIN_PATH.fullmatch(rest) else f"/{HIDDEN}")
