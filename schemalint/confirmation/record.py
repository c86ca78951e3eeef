"""Moved."""

from schemalint.compare.record import FOLDER, Sample, forget_verdicts, read

__all__ = ["FOLDER", "Sample", "forget_verdicts", "read"]
