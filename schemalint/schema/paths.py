"""Dotted paths into JSON data, in which `*` stands for every entry of a list.

A name matches in camelCase and snake_case alike, since Google's APIs take both.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

Path = tuple[str | int, ...]


def find(data: Any, pattern: str, at: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each value that the pattern reaches, but null, with its exact path."""
    step, _, rest = pattern.partition(".")
    if not step:
        if data is not None:
            yield at, data
    elif step == "*" and isinstance(data, list):
        for index, entry in enumerate(data):
            yield from find(entry, rest, (*at, index))
    elif step == "*":  # a list of one may be written as its entry
        yield from find(data, rest, at)
    elif isinstance(data, dict):
        for key in data:
            if plain(key) == plain(step):
                yield from find(data[key], rest, (*at, key))


def every(data: Any, *patterns: str) -> list[Any]:
    return [value for pattern in patterns for _, value in find(data, pattern)]


def first(data: Any, *patterns: str) -> Any:
    return next((value for pattern in patterns for _, value in find(data, pattern)), None)


def count(data: Any, *patterns: str) -> int:
    return int(first(data, *patterns) or 0)


def with_value(data: Any, path: Path, value: Any) -> Any:
    """A copy with one value replaced. Every key keeps its place."""
    if not path:
        return value
    copy = data.copy()
    copy[path[0]] = with_value(data[path[0]], path[1:], value)
    return copy


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    return name.replace("_", "").lower()
