"""Moved to `schemalint.compare.result`."""

from schemalint.compare.comparison import Comparison as Holdout
from schemalint.compare.comparison import Disagreements
from schemalint.compare.result import (
    CallFigures,
    EditEvidence,
    ItemPair,
    LeaderboardRow,
    OptimizeResult,
    Progress,
    TeacherLabels,
    call_figures,
    confirmed_result,
)
from schemalint.scoring.outcome import Regression

__all__ = [
    "CallFigures",
    "Disagreements",
    "EditEvidence",
    "Holdout",
    "ItemPair",
    "LeaderboardRow",
    "OptimizeResult",
    "Progress",
    "Regression",
    "TeacherLabels",
    "call_figures",
    "confirmed_result",
]
