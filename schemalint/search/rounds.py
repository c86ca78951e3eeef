"""The plan for one round: plain data that every worker, and every resume, agrees on."""

from pydantic import BaseModel

from schemalint.search.space import Choices


class NewTrial(BaseModel):
    choices: Choices
    origin: str


class Round(BaseModel):
    """The active trials all answer one batch of items. New trials get the next free numbers."""

    new: list[NewTrial] = []
    active: list[int] = []
    pruned: list[int] = []
    items: list[int] = []
    is_final: bool = False
    keep_calls: int = 0
    keep_cost: float = 0.0
    calls_before: int = 0
    leader: int = 0
    keys_sorted: bool = False
    derives: bool = False  # whether edits are derived from the mistakes afterwards
