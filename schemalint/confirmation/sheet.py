"""Moved."""

from schemalint.confirmation.confirming import export_rows

__all__ = ["export_rows"]
