"""Moved."""

from schemalint.compare.labelling import Labelling, Question

__all__ = ["Labelling", "Question"]
