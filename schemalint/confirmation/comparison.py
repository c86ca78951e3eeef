"""Moved."""

from schemalint.compare.asking import Side
from schemalint.compare.contest import Contest as Comparison
from schemalint.compare.contest import digest_of

__all__ = ["Comparison", "Side", "digest_of"]
