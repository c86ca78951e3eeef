"""The built-in search space, read from the TOML files that ship in the package."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel

from schemalint.schema.wire import Kind


class Bound(BaseModel):
    min_length: int | None = None
    max_length: int | None = None


class Template(Bound):
    name: str
    type: Literal["str", "list[str]"] = "str"
    suits: list[Kind] | None = None


class Prior(BaseModel):
    mean: float
    shared: float
    own: float


class Catalog(BaseModel):
    vocabulary: dict[Kind, list[str]]
    patterns: dict[Kind, list[str]]
    plainer: dict[str, str]
    template: list[Template]
    bound: list[Bound]
    descriptions: dict[str, list[str]]
    priors: dict[str, Prior]


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((files("schemalint.searchspace") / f"{name}.toml").read_text("utf-8"))


@cache
def catalog() -> Catalog:
    return Catalog(
        **_read("names"),
        **_read("reasoning"),
        descriptions=_read("descriptions"),
        priors=_read("priors"),
    )
