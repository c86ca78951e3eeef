"""Loads a class or a function from a file without running the rest of the file."""

from schemalint.targets.loading.loaded import (
    KINDS,
    Definition,
    Loaded,
    LoadedClass,
    load_class,
    load_function,
    split_spec,
)
from schemalint.targets.loading.modules import LoadError, describe

__all__ = [
    "KINDS",
    "Definition",
    "LoadError",
    "Loaded",
    "LoadedClass",
    "describe",
    "load_class",
    "load_function",
    "split_spec",
]
