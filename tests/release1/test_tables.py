"""Requests and identities come out as in the first release, key order included."""

import json

import pytest

from schemalint.compare import plan
from tests.release1.shop import HERE
from tests.release1.tables import MODELS, MODES, READINGS, first_request, identity

FROZEN = json.loads((HERE / "tables.json").read_text())


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_requests(model, project, provider, monkeypatch):
    # A run of the first release keeps its draw by position, which test_stored.py shows.
    draw = plan.draw
    monkeypatch.setattr(plan, "draw", lambda *a, **k: draw(*a, **k | {"by_columns": None}))
    for mode in MODES:
        request = first_request(model, mode, provider.url)
        assert json.dumps(request, indent=1) == json.dumps(FROZEN[f"{model} {mode}"], indent=1), (
            mode
        )


@pytest.mark.parametrize("reading", READINGS)
def test_identities(reading, project, provider):
    provider.answer = lambda _: {}
    assert identity(reading) == FROZEN[reading]
