"""The schemas that `benchmarks.experiments` compares. No docstrings: the model would see them."""

from pydantic import BaseModel, Field


class Bare(BaseModel):
    answer: int


class Reasoning(BaseModel):
    reasoning: str
    answer: int


class AnswerFirst(BaseModel):
    answer: int
    reasoning: str


class FinalChoice(BaseModel):
    reasoning: str
    potential_final_choices: list[str] = Field(max_length=4)
    final_choice: int


class Answer(BaseModel):
    reasoning: str
    potential_final_answers: list[str] = Field(max_length=4)
    answer: int


class Assumptions(BaseModel):
    assumptions: str
    answer: int


class Steps(BaseModel):
    steps: list[str] = Field(max_length=4)
    answer: int


class UpTo50(BaseModel):
    reasoning: str = Field(max_length=50)
    answer: int


class From50To700(BaseModel):
    reasoning: str = Field(min_length=50, max_length=700)
    answer: int
