"""Runs an `eval` in this process, on a simulated model that sorts numbered cases."""

import asyncio
import json
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

from pydantic import BaseModel

from schemalint.compare.grid import run_grid
from schemalint.compare.options import Grid
from schemalint.compare.plan import open_grid
from schemalint.runs.flags import flags_of
from schemalint.runs.options import RunOptions
from schemalint.stored import digest
from schemalint.targets.target import target_of
from tests.direct import DirectClient

TEAMS = ["billing", "delivery", "returns"]


class Ticket(BaseModel):
    team: str
    urgent: bool


class Renamed(BaseModel):
    queue: str
    urgent: bool


def cases(numbers):
    return [{"text": f"Case {n}", "team": TEAMS[n % 3], "urgent": n % 2 == 0} for n in numbers]


class Model(DirectClient):
    """`wrong(number, field)` says where it errs."""

    def __init__(self, wrong=lambda number, field: False):
        super().__init__(self._answer)
        self.wrong = wrong

    def _answer(self, request):
        number = int(request["messages"][-1]["content"].split()[-1])
        fields = request["response_format"]["json_schema"]["schema"]["properties"]
        shifted = {field: number + bool(self.wrong(number, field)) for field in fields}
        return {f: n % 2 == 0 if f == "urgent" else TEAMS[n % 3] for f, n in shifted.items()}

    def prepare(self):
        pass

    def close(self):
        pass


@contextmanager
def planned(model, rows, *schemas, under=None, **settings):
    """`under` is the folder for default run directories. With neither it nor `out`, in memory."""
    grid = Grid(**{name: settings.pop(name) for name in flags_of(Grid) if name in settings})
    options = RunOptions(model=model.model, **settings)
    targets = [target_of(schema) for schema in schemas or [Ticket]]
    default = under and (lambda settings: Path(under, f"eval-Ticket-{digest(settings)[:8]}"))
    with (
        patch("schemalint.runs.task.client_for", lambda *_: nullcontext(model)),
        open_grid(targets, rows, options, grid, default_out=default) as plan,
    ):
        yield plan


def evaluate(model, rows, *schemas, **settings):
    with planned(model, rows, *schemas, **settings) as plan:
        return asyncio.run(run_grid(plan))


def asked(model):
    """The cases that it has been asked since this was last called."""
    requests, model.requests = model.requests, []
    assert len(set(map(json.dumps, requests))) == len(requests)
    return sorted(int(request["messages"][-1]["content"].split()[-1]) for request in requests)
