"""Moved."""

from schemalint.compare.contest import Settings

__all__ = ["Settings"]
