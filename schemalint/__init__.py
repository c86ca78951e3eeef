"""Lint and optimize the schemas that LLMs answer in."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from schemalint.errors import SchemalintError

if TYPE_CHECKING:
    from schemalint.api import confirm, evaluate, label, lint, optimize

__version__ = "0.2.0"
__all__ = ["SchemalintError", "confirm", "evaluate", "label", "lint", "optimize"]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the linter starts quickly."""
    if name in __all__:
        return getattr(import_module("schemalint.api"), name)
    raise AttributeError(f"module 'schemalint' has no attribute {name!r}")
